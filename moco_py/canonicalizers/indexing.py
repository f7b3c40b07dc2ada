"""Gathers, scatters and searches."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Value
from canonical.ir.types import I32, I64, normalize_axis
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp


def positions_of(b: Builder, x: Value) -> Value:
    return x if x.dtype in (I32, I64) else b.cast(x, I32)


@canonicalizer("GatherV2", "Gather", ignores=["validate_indices"])
def gather(b: Builder, op: TFOp) -> Value:
    axis = op.number(2) if op.type == "GatherV2" else 0
    return b.gather(op.input(0), positions_of(b, op.input(1)), axis)


@canonicalizer("GatherNd")
def gather_nd(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.GatherND, op.input(0), positions_of(b, op.input(1)))


@canonicalizer("OneHot")
def one_hot(b: Builder, op: TFOp) -> Value:
    positions, _, on, off = op.inputs
    axis = normalize_axis(op["axis"], positions.rank + 1)
    return b.emit(ops.OneHot, positions_of(b, positions), on, off, depth=op.size(1), axis=axis)


@canonicalizer("Where")
def where(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.NonZero, *op.inputs, dtype=I64)
