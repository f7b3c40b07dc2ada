"""XlaGather and XlaScatter, which read and write a window of the operand for each index vector."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Size, Value, as_dim
from canonical.ir.axes import inverse
from canonical.ir.dims import may_equal
from canonical.ir.types import I32
from moco_py.canonicalizers.helpers.scattering import overwrite, scatter_rows
from moco_py.canonicalizers.helpers.sizing import align_leading
from moco_py.canonicalizers.xla.computations import Computation
from moco_py.canonicalizers.xla.dimension_numbers import (
    check_named_axes,
    dimension_numbers,
    other_axes,
)
from moco_py.canonicalizers.xla.slicing import check_fit
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

_COMBINE = {ops.Add: "add", ops.Mul: "mul", ops.Minimum: "min", ops.Maximum: "max"}


class Windows(NamedTuple):
    """Where the windows lie in the operand."""

    # The shape of the indices without their vectors. There is a window for each element.
    batch: list[Size]
    # By the operand's axis, starts that broadcast to `batch`. On other axes the start is 0.
    starts: dict[int, Value]
    # On each of the operand's axes.
    lengths: Sequence[Size]
    # The operand's axes that a window keeps. On the others its length is 1.
    kept: Sequence[int]


def _starts(
    b: Builder,
    x: Value,
    indices: Value,
    vector_axis: int,
    indexed: Sequence[int],
    batching: tuple[Sequence[int], Sequence[int]],
) -> tuple[list[Size], dict[int, Value]]:
    """The `batch` and `starts` of Windows. `batching` pairs axes of x with axes of the indices."""
    if vector_axis == indices.rank:
        indices = b.unsqueeze(indices, [vector_axis])
    x_batching, index_batching = batching
    check_named_axes(x.rank, [*indexed, *x_batching])
    check_named_axes(indices.rank, [vector_axis, *index_batching])
    fits = may_equal(len(indexed), indices.shape[vector_axis])
    require(fits, f"its dimension_numbers need vectors of {len(indexed)}, not {indices.type}")
    require(len(x_batching) == len(index_batching), "has a batching axis without a partner")
    vectors = b.move_axis(indices, vector_axis, -1)
    batch = b.sizes(vectors)[:-1]
    starts = {
        axis: b.squeeze(b.slice(vectors, -1, place, place + 1), [-1])
        for place, axis in enumerate(indexed)
    }
    for axis, index_axis in zip(x_batching, index_batching, strict=True):
        place = index_axis - (index_axis > vector_axis)
        units = [other for other in range(len(batch)) if other != place]
        starts[axis] = b.unsqueeze(b.iota(batch[place]), units)
    return batch, starts


def _clamped(b: Builder, x: Value, windows: Windows) -> dict[int, Value]:
    """The nearest starts at which the windows lie within x."""
    clamped = {}
    for axis, start in windows.starts.items():
        last = b.scalar(b.size(x, axis) - windows.lengths[axis], start.dtype)
        clamped[axis] = b.minimum(b.maximum(start, 0), last)
    return clamped


def _positions(
    b: Builder, x: Value, windows: Windows, starts: Mapping[int, Value], axes: Sequence[int]
) -> Value:
    """Each window's elements, as positions in `axes` merged into one.

    The shape is the batch, followed by the windows' lengths on those of `axes` that they keep.
    """
    kept = [axis for axis in axes if axis in windows.kept]
    shape = [*windows.batch, *(windows.lengths[axis] for axis in kept)]
    terms = []
    for place, axis in enumerate(axes):
        stride = b.count(x, axes[place + 1 :])
        along = [align_leading(b, b.cast(starts[axis], I32), len(shape))] if axis in starts else []
        if axis in kept:
            offsets = b.iota(windows.lengths[axis])
            along.append(b.along_axis(offsets, kept.index(axis), len(kept)))
        terms += [term if stride == 1 else term * stride for term in along]
    return b.broadcast(functools.reduce(Value.__add__, terms) if terms else b.scalar(0), shape)


def _merged(b: Builder, x: Value, before: list[int], axes: list[int], after: list[int]) -> Value:
    """x in that order, with `axes` as one."""
    sizes = b.sizes(x)
    shape = [*(sizes[a] for a in before), b.count(x, axes), *(sizes[a] for a in after)]
    return b.reshape(b.transpose(x, [*before, *axes, *after]), shape)


@canonicalizer("XlaGather", ignores=["indices_are_sorted"])
def gather(b: Builder, op: TFOp) -> Value:
    """One Gather, from x with its indexed axes merged. Starts are clamped."""
    x, indices = op.input(0), op.input(1)
    n = dimension_numbers(op, "GatherDimensionNumbers")
    lengths = op.sizes(2, x.rank)
    check_fit(lengths, x)
    dropped = [*n.collapsed_slice_dims, *n.operand_batching_dims]
    kept = other_axes(x.rank, dropped)
    require(all(lengths[axis] == 1 for axis in dropped), "a collapsed axis needs a slice of 1")
    require(len(n.offset_dims) == len(kept), f"needs {len(kept)} offset_dims")
    batching = n.operand_batching_dims, n.start_indices_batching_dims
    batch, starts = _starts(b, x, indices, n.index_vector_dim, n.start_index_map, batching)
    windows = Windows(batch, starts, lengths, kept)

    # Where a window fills its axis, any start is clamped to 0.
    filled = [axis for axis in kept if as_dim(lengths[axis]) == x.shape[axis]]
    merged = sorted({*starts, *dropped} - set(filled))
    others = other_axes(x.rank, merged)
    before = [axis for axis in others if merged and axis < merged[0]]
    after = others[len(before) :]
    positions = _positions(b, x, windows, _clamped(b, x, windows), merged)
    x = b.slices(x, {axis: slice(lengths[axis]) for axis in others})
    x = b.assume(x, [as_dim(lengths[a]) if a in others else d for a, d in enumerate(x.shape)])
    y = b.gather(_merged(b, x, before, merged, after), positions, len(before))

    # The place in the result of each of y's axes.
    places = dict(zip(kept, n.offset_dims, strict=True))
    batch_places = other_axes(y.rank, n.offset_dims)
    later = [places[axis] for axis in (*merged, *after) if axis in kept]
    return b.transpose(y, inverse([*(places[axis] for axis in before), *batch_places, *later]))


@canonicalizer("XlaScatter", ignores=["indices_are_sorted"])
def scatter(b: Builder, op: TFOp) -> Value:
    """One ScatterND, into x with its indexed axes merged.

    A window that does not lie wholly within x is dropped. It goes to a spare row at the end.
    """
    x, indices, updates = op.inputs
    n = dimension_numbers(op, "ScatterDimensionNumbers")
    kept = other_axes(x.rank, [*n.inserted_window_dims, *n.input_batching_dims])
    require(len(n.update_window_dims) == len(kept), f"needs {len(kept)} update_window_dims")
    batch_places = other_axes(updates.rank, n.update_window_dims)
    places = dict(zip(kept, n.update_window_dims, strict=True))
    lengths = [b.size(updates, places[axis]) if axis in kept else 1 for axis in range(x.rank)]
    check_fit(lengths, x)
    batching = n.input_batching_dims, n.scatter_indices_batching_dims
    indexed = n.scatter_dims_to_operand_dims
    batch, starts = _starts(b, x, indices, n.index_vector_dim, indexed, batching)
    windows = Windows(batch, starts, lengths, kept)

    filled = [axis for axis in kept if as_dim(lengths[axis]) == x.shape[axis]]
    merged = other_axes(x.rank, filled)
    clamped, row_count = _clamped(b, x, windows), b.count(x, merged)
    positions = _positions(b, x, windows, clamped, merged)
    for axis in indexed:
        is_inside = align_leading(b, b.equal(starts[axis], clamped[axis]), positions.rank)
        positions = b.select(is_inside, positions, row_count)

    rows = b.pad(_merged(b, x, [], merged, filled), [(0, 1)] + [(0, 0)] * len(filled))
    window_places = [places[axis] for axis in (*merged, *filled) if axis in kept]
    updates = b.transpose(updates, [*batch_places, *window_places])
    rows = b.slice(_update_rows(b, op, rows, positions, updates), 0, None, -1)
    order = [*merged, *filled]
    return b.transpose(b.reshape(rows, [b.size(x, axis) for axis in order]), inverse(order))


def _update_rows(b: Builder, op: TFOp, rows: Value, positions: Value, updates: Value) -> Value:
    computation = Computation(b, op, "update_computation", [rows.dtype] * 2, [rows.dtype])
    if computation.results == computation.arguments[1:]:
        return overwrite(b, rows, b.unsqueeze(positions, [-1]), updates)
    if (binary := computation.binary_op) and binary in _COMBINE:
        return scatter_rows(b, rows, positions, updates, _COMBINE[binary])
    raise UnsupportedError("its update_computation must be a replacement, sum, product, min or max")
