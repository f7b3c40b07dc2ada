"""Ops that copy elements to other places."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from canonical import ops
from canonical.formats.tflite.ops.indexing import Segments, Sums, UpdateSlice
from canonical.formats.tflite.portable import pad_by_concatenating
from canonical.formats.tflite.ranks import around, merged
from canonical.formats.tflite.tailoring.substitutes.table import has, is_static, substitutes
from canonical.ir import Node, OpKind, Value
from canonical.ir.types import I32, highest, lowest
from canonical.rewrite import Rewriter

# A tile or a gather becomes a concatenation of at most this many parts.
MAX_PARTS = 64
# A scatter compares each position with each place, in a tensor of at most this many elements.
MAX_COMPARED = 2**22

_SEGMENT_REDUCTIONS: dict[str, OpKind] = {
    "UNSORTED_SEGMENT_MAX": ops.ReduceMax,
    "UNSORTED_SEGMENT_MIN": ops.ReduceMin,
    "UNSORTED_SEGMENT_PROD": ops.ReduceProd,
    "UNSORTED_SEGMENT_SUM": ops.ReduceSum,
}


@substitutes(ops.Pad)
def pad_with_a_fill(b: Rewriter, node: Node) -> Value | None:
    return pad_by_concatenating(b, node) if node.inputs[1:] else None


@substitutes(ops.Broadcast)
def broadcast_by_tiling(b: Rewriter, node: Node) -> Value | None:
    (x,), shape = node.inputs, node.output.static_shape
    if shape is None or x.static_shape is None or has(b, "BROADCAST_TO"):
        return None
    old = (1,) * (len(shape) - x.rank) + x.static_shape
    repeats = tuple(new if size == 1 else 1 for size, new in zip(old, shape, strict=True))
    return b.emit(ops.Tile, b.reshape(x, old), repeats=repeats)


@substitutes(ops.Tile)
def tile_axis_by_axis(b: Rewriter, node: Node) -> Value | None:
    (x,) = node.inputs
    for axis, count in enumerate(node["repeats"]):
        if count == 1:
            continue
        if has(b, "BROADCAST_TO"):
            before, after = b.count(x, range(axis)), b.count(x, range(axis, x.rank))
            copies = b.broadcast(b.reshape(x, [before, 1, after]), [before, count, after])
            x = b.reshape(copies, [n * count if i == axis else n for i, n in enumerate(b.sizes(x))])
        elif isinstance(count, int) and 0 < count <= MAX_PARTS:
            x = b.concat([x] * count, axis)
        else:
            return None
    return x


@substitutes(ops.Slice)
def slice_by_gathering(b: Rewriter, node: Node) -> Value | None:
    """For a backward step."""
    (x,) = node.inputs
    if not is_static(node) or node.has_runtime_sizes or min(node["steps"]) > 0:
        return None
    for axis, cut in enumerate(zip(node["starts"], node["stops"], node["steps"], strict=True)):
        size: Any = x.shape[axis]
        if cut[2] > 0:
            x = b.slice(x, axis, *cut)
        else:
            x = b.gather(x, np.arange(size, dtype=I32)[slice(*cut)], axis)
    return x


@substitutes(ops.Gather)
def gather_known_positions(b: Rewriter, node: Node) -> Value | None:
    (x, positions), axis, shape = node.inputs, node["axis"], node.output.static_shape
    if positions.data is None or shape is None or not is_static(node):
        return None
    listed = positions.data.ravel()
    if has(b, "GATHER") and len(listed) > 1 and (positions.rank != 1 or x.rank > 4):
        return b.reshape(b.gather(around(b, x, axis), listed, 1), shape)
    # Neighbours that count up by one are one slice.
    groups = itertools.groupby(enumerate(listed.tolist()), lambda pair: pair[1] - pair[0])
    runs = [[position for _, position in run] for _, run in groups]
    if len(runs) > MAX_PARTS:
        return None
    return b.reshape(b.concat([b.slice(x, axis, r[0], r[-1] + 1) for r in runs], axis), shape)


@substitutes(UpdateSlice)
def update_known_rows(b: Rewriter, node: Node) -> Value | None:
    x, update, start = node.inputs
    if start.data is None or not is_static(node) or update.shape[1:] != x.shape[1:]:
        return None
    first = int(start.data[0])
    parts = [b.slice(x, 0, None, first), update, b.slice(x, 0, first + b.size(update, 0), None)]
    return b.concat([part for part in parts if part.shape[0]], 0)


@substitutes(UpdateSlice)
def update_by_selecting(b: Rewriter, node: Node) -> Value | None:
    """The update has the size of x on each axis, or else the size 1."""
    x, update, start = node.inputs
    inside = b.const(True)
    for axis in range(x.rank):
        if update.shape[axis] != x.shape[axis]:
            places = b.along_axis(b.iota(b.size(x, axis)), axis, x.rank)
            here = b.equal(places, b.gather(start, b.const(axis, I32), 0))
            inside = here if inside.scalar else inside & here
    return b.assume(b.select(inside, update, x), x.shape)


def _combined(b: Rewriter, op: OpKind, rows: Value, numbers: Value, count: int) -> Value | None:
    """For each number below `count`, the reduction of the rows that have it."""
    if rows.static_shape is None or count * math.prod(rows.static_shape) > MAX_COMPARED:
        return None
    is_float = rows.dtype.kind == "f"
    low, high = (-math.inf, math.inf) if is_float else (lowest(rows.dtype), highest(rows.dtype))
    neutral: dict[OpKind, float] = {
        ops.ReduceSum: 0,
        ops.ReduceProd: 1,
        ops.ReduceMax: low,
        ops.ReduceMin: high,
    }
    hits = b.equal(b.unsqueeze(b.iota(count), [1, 2]), b.unsqueeze(numbers, [0, 2]))
    return b.reduce(op, b.select(hits, b.unsqueeze(rows, [0]), neutral[op]), [1])


@substitutes(Segments)
def segments_by_comparing(b: Rewriter, node: Node) -> Value | None:
    rows, numbers = node.inputs
    op = _SEGMENT_REDUCTIONS[node["builtin"]]
    if not is_static(node):
        return None
    combined = _combined(b, op, merged(b, rows, [[0], range(1, rows.rank)]), numbers, node["count"])
    return combined and b.reshape(combined, [node["count"], *b.sizes(rows)[1:]])


@substitutes(Sums)
def sums_by_comparing(b: Rewriter, node: Node) -> Value | None:
    (updates, positions), shape = node.inputs, node.output.static_shape
    if shape is None or not is_static(node):
        return None
    leading = positions.rank - 1
    depth = len(shape) - (updates.rank - leading)
    coordinates = b.split(merged(b, positions, [range(leading), [leading]]), 1, [1] * depth)
    numbers = coordinates[0]
    for size, coordinate in zip(shape[1:], coordinates[1:], strict=False):
        numbers = numbers * size + coordinate
    rows = merged(b, updates, [range(leading), range(leading, updates.rank)])
    sums = _combined(b, ops.ReduceSum, rows, b.reshape(numbers, [-1]), math.prod(shape[:depth]))
    return sums and b.reshape(sums, shape)
