"""Reductions, arg-max and top-k."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import OpKind, Value
from canonical.ir.types import I32, I64, normalize_axis
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp


def _reduction(name: str, kind: OpKind) -> None:
    canonicalizer(name)(lambda b, op: b.reduce(kind, op.input(0), op.numbers(1), op["keep_dims"]))


_reduction("Sum", ops.ReduceSum)
_reduction("Prod", ops.ReduceProd)
_reduction("Max", ops.ReduceMax)
_reduction("Min", ops.ReduceMin)
_reduction("Any", ops.ReduceAny)
_reduction("All", ops.ReduceAll)


@canonicalizer("Mean")
def mean(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    axes = sorted({normalize_axis(axis, x.rank) for axis in op.numbers(1)})
    if x.dtype.kind == "f" or not axes:
        return b.reduce(ops.ReduceMean, x, axes, op["keep_dims"])
    total = b.reduce(ops.ReduceSum, b.cast(x, I64), axes, op["keep_dims"])
    return b.cast(total / b.cast(b.scalar(b.count(x, axes)), I64), x.dtype)


def _arg_reduction(kind: OpKind) -> None:
    @canonicalizer(kind.name)
    def position(b: Builder, op: TFOp) -> Value:
        x, dtype = op.input(0), op.dtype("output_type")
        axis = normalize_axis(op.number(1), x.rank)
        return b.cast(b.emit(kind, x, axis=axis, dtype=I64 if dtype == I64 else I32), dtype)


_arg_reduction(ops.ArgMax)
_arg_reduction(ops.ArgMin)


@canonicalizer("TopKV2", "TopK", ignores=["sorted"])
def top_k(b: Builder, op: TFOp) -> list[Value]:
    """Where the order is left open, the sorted one serves."""
    k = op["k"] if op.type == "TopK" else op.size(1)
    values, positions = b.emit_all(ops.TopK, op.input(0), k=k)
    return [values, b.cast(positions, op.get("index_type", I32))]
