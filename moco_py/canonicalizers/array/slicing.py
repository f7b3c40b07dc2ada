"""Slices and reversals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Size, Value, as_dim
from canonical.ir.types import I32, highest
from moco_py.canonicalizers.helpers.scattering import scatter_rows
from moco_py.canonicalizers.helpers.sizing import (
    along,
    are_whole,
    choose,
    flatten,
    is_opaque,
    read_axes,
)
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


@canonicalizer("Slice")
def slice_by_size(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    cuts, lengths = {}, {}
    starts, sizes = op.sizes(1, x.rank), op.sizes(2, x.rank)
    for axis, (start, length) in enumerate(zip(starts, sizes, strict=True)):
        require(not isinstance(start, int) or start >= 0, f"cannot begin at {start}")
        if is_opaque(length):
            length = b.select(b.less(length, 0), b.size(x, axis) - start, length)
        cuts[axis] = slice(start, None if length == -1 else start + length)
        lengths[axis] = x.shape[axis] - as_dim(start) if length == -1 else as_dim(length)
    # TensorFlow fails where Python would clamp, so the lengths are as given.
    return b.assume(b.slices(x, cuts), list(lengths.values()))


class SliceSpec(NamedTuple):
    """A StridedSlice in terms of the tensor's own axes."""

    cuts: dict[int, slice]
    # The axes of the input that are dropped.
    shrunk: list[int]
    # The axes of the result that are new.
    inserted: list[int]


def read_slice_spec(b: Builder, op: TFOp, rank: int) -> SliceSpec:
    """Reads begin, end, strides and the masks. Bit i of a mask is for entry i, not for axis i."""
    steps = op.sizes(3)
    starts, stops = op.sizes(1, len(steps)), op.sizes(2, len(steps))
    masks = {
        name: op[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    }
    flags = [{name for name, mask in masks.items() if mask >> i & 1} for i in range(len(steps))]
    indexed = sum(not entry & {"ellipsis", "new_axis"} for entry in flags)
    require(indexed <= rank, f"indexes {indexed} axes of a tensor of rank {rank}")
    require(sum("ellipsis" in entry for entry in flags) <= 1, "has more than one ellipsis")

    spec, axis = SliceSpec({}, [], []), 0
    for start, stop, step, entry in zip(starts, stops, steps, flags, strict=True):
        if "ellipsis" in entry:
            axis += rank - indexed
        elif "new_axis" in entry:
            spec.inserted.append(axis - len(spec.shrunk) + len(spec.inserted))
        else:
            if "shrink_axis" in entry:
                spec.cuts[axis] = slice(start, _after(b, start))
                spec.shrunk.append(axis)
            else:
                first = None if "begin" in entry else start
                last = None if "end" in entry else stop
                spec.cuts[axis] = slice(first, last, step)
            axis += 1
    return spec


def _after(b: Builder, position: Size) -> Size | None:
    """The stop that takes one element: after −1 comes the end, not 0."""
    if isinstance(position, int):
        return position + 1 or None
    return b.select(b.equal(position, -1), highest(I32), position + 1)


def _stepped_positions(b: Builder, cut: slice, length: Size) -> Value:
    """range(length)[cut], for a step that is known only at run time."""
    backward = b.less(cut.step, 0)
    low = -b.cast(backward, I32)
    high = low + length

    def position(bound: Size | None, default: Size) -> Size:
        if bound is None:
            return default
        from_front = b.cast(b.less(b.scalar(bound), 0), I32) * length + bound
        return b.minimum(b.maximum(from_front, low), high)

    start = position(cut.start, choose(b, backward, high, low))
    stop = position(cut.stop, choose(b, backward, low, high))
    count = b.maximum(-((start - stop) // cut.step), 0)  # ⌈(stop − start)/step⌉
    positions: Value = b.iota(count) * cut.step + start
    return positions


def _take(b: Builder, x: Value, spec: SliceSpec) -> Value:
    stepped = {axis: cut for axis, cut in spec.cuts.items() if isinstance(cut.step, Value)}
    y = b.slices(x, {axis: cut for axis, cut in spec.cuts.items() if axis not in stepped})
    for axis in spec.shrunk:
        require(y.shape[axis] != 0, f"indexes beyond axis {axis} of {x.type}")
    if y is not x:
        b.assume(y, [1 if axis in spec.shrunk else dim for axis, dim in enumerate(y.shape)])
    for axis, cut in stepped.items():
        y = b.gather(y, _stepped_positions(b, cut, b.size(y, axis)), axis)
    return b.unsqueeze(b.squeeze(y, spec.shrunk), spec.inserted)


def _put(b: Builder, x: Value, spec: SliceSpec, updates: Value) -> Value:
    """x with the slice replaced. The same slice of the flat indices says where the updates go."""
    flat_indices = b.reshape(b.iota(b.count(x, range(x.rank))), b.sizes(x))
    places = _take(b, flat_indices, spec)
    updates = b.squeeze(updates, range(updates.rank - places.rank))
    updates = b.broadcast(updates, b.sizes(places))
    written = scatter_rows(b, flatten(b, x), flatten(b, places), flatten(b, updates), "replace")
    return b.reshape(written, b.sizes(x))


@canonicalizer("StridedSlice")
def strided_slice(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    return _take(b, x, read_slice_spec(b, op, x.rank))


@canonicalizer("TensorStridedSliceUpdate")
def update_slice(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    return _put(b, x, read_slice_spec(b, op, x.rank), op.input(4))


@canonicalizer("StridedSliceGrad")
def slice_into_zeros(b: Builder, op: TFOp) -> Value:
    updates = op.input(4)
    zeros = b.full(op.sizes(0), 0, updates.dtype)
    return _put(b, zeros, read_slice_spec(b, op, zeros.rank), updates)


def _flip(b: Builder, x: Value, axes: Sequence[Size]) -> Value:
    x = b.slices(x, {axis: slice(None, None, -1) for axis in axes if isinstance(axis, int)})
    for axis in axes:
        if isinstance(axis, Value):
            x = along(b, x, axis, lambda x, axis: b.slice(x, axis, None, None, -1))
    return x


@canonicalizer("ReverseV2")
def reverse(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    axes = read_axes(b, op, 1, x.rank)
    require(len(set(axes)) == len(axes), "names an axis twice")
    return _flip(b, x, axes)


@canonicalizer("Reverse")
def reverse_by_flags(b: Builder, op: TFOp) -> Value:
    x, flags = op.input(0), op.numbers(1)
    require(len(flags) == x.rank, f"needs a flag for each axis of {x.type}")
    return _flip(b, x, [axis for axis, chosen in enumerate(flags) if chosen])


@canonicalizer("ReverseSequence")
def reverse_sequence(b: Builder, op: TFOp) -> Value:
    x, lengths = op.inputs
    axes = {"axis": op["seq_dim"], "batch_axis": op["batch_dim"]}
    ops.ReverseSequence.infer(x, lengths, **axes)  # Checks the axes and the shapes.
    if are_whole(lengths, x.shape[axes["axis"]]):
        return b.slice(x, axes["axis"], None, None, -1)
    return b.emit(ops.ReverseSequence, x, lengths, **axes)
