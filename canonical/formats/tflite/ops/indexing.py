"""Ops that read or write at computed positions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.tflite.backend import (
    COMPARABLE,
    MAX_AXES,
    MOVABLE,
    NUMERIC,
    WORDS,
    fallback,
    writes,
)
from canonical.formats.tflite.file.schema import TENSOR_TYPES
from canonical.formats.tflite.ranks import merged
from canonical.formats.tflite.writer import Port, Writer
from canonical.ir import Dim, Node, Op, OpKind, Shape, Size, TensorType, Trait, Value
from canonical.ir.types import BOOL, I8, I32, I64, highest


class UpdateSlice(Op, abstract=True):
    """A copy of x that holds `update`, of the same rank, from the i32 coordinates `start` on."""

    traits = (Trait.VOLATILE,)  # It has no kernel to be folded with.

    @staticmethod
    def infer(x: Value, update: Value, start: Value) -> TensorType:
        return x.type


class Sums(Op, abstract=True):
    """Zeros of `shape`, with `updates` added as by ScatterND."""

    traits = (Trait.VOLATILE,)
    sizes = ("shape",)

    @staticmethod
    def infer(updates: Value, positions: Value, *, shape: Shape) -> TensorType:
        return TensorType(updates.dtype, shape)


class Segments(Op, abstract=True):
    """`count` rows, each of which combines the rows that have its number."""

    traits = (Trait.VOLATILE,)
    sizes = ("count",)

    @staticmethod
    def infer(rows: Value, numbers: Value, *, count: Dim, builtin: str) -> TensorType:
        return TensorType(rows.dtype, (count, *rows.shape[1:]))


_SEGMENT_SUM = "UNSORTED_SEGMENT_SUM"
_COMBINERS: dict[str, tuple[str, OpKind]] = {
    "max": ("UNSORTED_SEGMENT_MAX", ops.Maximum),
    "min": ("UNSORTED_SEGMENT_MIN", ops.Minimum),
    "mul": ("UNSORTED_SEGMENT_PROD", ops.Mul),
}


@writes(ops.Gather, dtypes=MOVABLE)
def gather(w: Writer, node: Node) -> None:
    w.emit("GATHER", node.inputs, node.outputs, axis=node["axis"])


@writes(ops.GatherND, dtypes=MOVABLE)
def gather_nd(w: Writer, node: Node) -> None:
    w.emit("GATHER_ND", node.inputs, node.outputs)


@writes(Sums, dtypes=NUMERIC)
def sums(w: Writer, node: Node) -> None:
    updates, positions = node.inputs
    w.emit("SCATTER_ND", [positions, updates, w.sizes(node["shape"])], node.outputs)


@writes(UpdateSlice, dtypes=NUMERIC)
def update_slice(w: Writer, node: Node) -> None:
    w.emit("DYNAMIC_UPDATE_SLICE", node.inputs, node.outputs)


@writes(Segments, dtypes=WORDS)
def segments(w: Writer, node: Node) -> None:
    w.emit(node["builtin"], [*node.inputs, w.size(node["count"])], node.outputs)


@fallback(ops.ScatterND)
def replace_one_slice(b: Builder, node: Node) -> Value | None:
    x, positions, updates = node.inputs
    is_one_position = all(dim == 1 for dim in positions.shape[:-1])
    if node["combine"] != "replace" or not is_one_position or x.rank > MAX_AXES:
        return None
    rest = b.sizes(updates)[positions.rank - 1 :]
    start = b.reshape(b.cast(positions, I32), [x.rank - len(rest)])
    update = b.reshape(updates, [1] * (x.rank - len(rest)) + rest)
    if not isinstance(x.shape[0], int) and b.graph.is_region:
        # A loop's body is prepared even if it never runs, as over a list without rows.
        update = b.slice(update, 0, 0, b.size(x, 0))
    return b.emit(UpdateSlice, x, update, b.pad(start, [(0, len(rest))]))


@fallback(ops.ScatterND)
def scatter_then_combine(b: Builder, node: Node) -> Value | None:
    x, positions, updates = node.inputs
    combine = node["combine"]
    slice_rank = updates.rank - (positions.rank - 1)
    depth = x.rank - slice_rank  # How many coordinates each position has.
    if positions.rank == 1:
        return b.like(node, x, b.unsqueeze(positions, [0]), b.unsqueeze(updates, [0]))
    sizes = b.sizes(x)

    def summed(terms: Value, shape: Sequence[Size]) -> Value:
        return b.emit(Sums, terms, b.cast(positions, I32), shape=shape)

    if combine == "add":
        # OpenVINO's SCATTER_ND keeps only one of the updates for a position.
        by_segments = x.dtype in WORDS and _may_repeat(positions)
        total = _by_segments(b, node, _SEGMENT_SUM) if by_segments else summed(updates, sizes)
        return total if x.scalar == 0 else x + total
    hits = summed(b.full(b.sizes(positions)[:-1], 1, I32), sizes[:depth])
    touched = b.unsqueeze(b.less(0, hits), range(depth, x.rank))
    if combine == "replace":
        return b.select(touched, summed(updates, sizes), x)
    if x.dtype not in WORDS:
        return None
    builtin, combiner = _COMBINERS[combine]
    # An empty segment holds the lowest finite number, which would beat an infinity in x.
    return b.select(touched, b.emit(combiner, x, _by_segments(b, node, builtin)), x)


def _may_repeat(positions: Value) -> bool:
    if positions.data is None:
        return True
    rows = positions.data.reshape(math.prod(positions.data.shape[:-1]), positions.data.shape[-1])
    return len(np.unique(rows, axis=0)) < len(rows)


def _by_segments(b: Builder, scatter: Node, builtin: str) -> Value:
    """The combined updates, in the shape of the scatter's result."""
    x, positions, updates = scatter.inputs
    leading, sizes = positions.rank - 1, b.sizes(x)
    depth = x.rank - (updates.rank - leading)
    if depth == 1:
        column = positions.produced_by(ops.Reshape, ops.Unsqueeze)
        numbers = b.cast(column.inputs[0] if column else positions, I32)
    else:
        strides = b.vector([b.product(sizes[axis + 1 : depth]) for axis in range(depth)])
        numbers = b.reduce(ops.ReduceSum, b.cast(positions, I32) * strides, [-1])
    rows = merged(b, updates, [range(leading), *([axis] for axis in range(leading, updates.rank))])
    count = b.product(sizes[:depth])
    combined = b.emit(Segments, rows, b.reshape(numbers, [-1]), count=count, builtin=builtin)
    return b.reshape(combined, sizes)


@writes(ops.OneHot, dtypes=NUMERIC | {BOOL})
def one_hot(w: Writer, node: Node) -> None:
    positions: Port = node.inputs[0]
    on, off = node.inputs[1:]
    if positions.dtype == I64:  # The kernel reads only the low 32 bits.
        for builtin, bound in ("MAXIMUM", -1), ("MINIMUM", highest(I32)):
            operands = [positions, w.constant(bound, I64)]
            positions = w.compute(builtin, operands, I64, positions.shape)
    w.emit("ONE_HOT", [positions, w.size(node["depth"]), on, off], node.outputs, axis=node["axis"])


@writes(ops.ReverseSequence, dtypes=COMPARABLE - {I8})
def reverse_sequence(w: Writer, node: Node) -> None:
    axes = {"seq_dim": node["axis"], "batch_dim": node["batch_axis"]}
    w.emit("REVERSE_SEQUENCE", node.inputs, node.outputs, **axes)


def _narrow_coordinates(node: Node) -> str | None:
    return None if node["dtype"] == I64 else "gives only i64"


@writes(ops.NonZero, dtypes=NUMERIC | {BOOL}, unless=_narrow_coordinates)
def non_zero(w: Writer, node: Node) -> None:
    w.emit("WHERE", node.inputs, node.outputs)


@fallback(ops.NonZero)
def narrow_afterwards(b: Builder, node: Node) -> Value | None:
    return b.cast(b.like(node, dtype=I64), I32) if node["dtype"] == I32 else None


@writes(ops.Unique, dtypes=COMPARABLE)
def unique(w: Writer, node: Node) -> None:
    w.emit("UNIQUE", node.inputs, node.outputs, idx_out_type=TENSOR_TYPES[I32])
