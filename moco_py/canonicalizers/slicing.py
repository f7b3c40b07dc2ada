"""Slices and reversals."""

from __future__ import annotations

from typing import NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Size, Value, as_dim
from canonical.ir.types import I32, highest, normalize_axis
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp


@canonicalizer("Slice")
def slice_by_size(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    cuts, lengths = {}, {}
    for axis, (start, length) in enumerate(
        zip(op.sizes(1, x.rank), op.sizes(2, x.rank), strict=True)
    ):
        if isinstance(length, Value) and (
            length.contents is None or length.contents.item() is None
        ):
            length = b.select(b.less(length, 0), b.size(x, axis) - start, length)
        cuts[axis] = slice(start, None if length == -1 else start + length)
        lengths[axis] = x.shape[axis] - as_dim(start) if length == -1 else as_dim(length)
    # TensorFlow fails where Python would clamp, so the lengths are as given.
    return b.assume(b.slices(x, cuts), list(lengths.values()))


class SliceSpec(NamedTuple):
    """A StridedSlice in terms of the tensor's own axes."""

    cuts: dict[int, slice]
    shrunk: list[int]
    # Counted in the result.
    inserted: list[int]


def read_slice_spec(b: Builder, op: TFOp, rank: int) -> SliceSpec:
    """Inputs 1 to 3 and the masks, whose bits count entries of the spec and not axes."""
    steps = op.numbers(3)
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
                first, last = None if "begin" in entry else start, None if "end" in entry else stop
                spec.cuts[axis] = slice(first, last, step)
            axis += 1
    return spec


def _after(b: Builder, position: Size) -> Size | None:
    """The stop that takes one element: after −1 comes the end, not 0."""
    if isinstance(position, int):
        return position + 1 or None
    return b.select(b.equal(position, -1), highest(I32), position + 1)


@canonicalizer("StridedSlice")
def strided_slice(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    spec = read_slice_spec(b, op, x.rank)
    y = b.slices(x, spec.cuts)
    for axis in spec.shrunk:
        require(y.shape[axis] != 0, f"indexes beyond axis {axis} of {x.type}")
    if y is not x:
        b.assume(y, [1 if axis in spec.shrunk else dim for axis, dim in enumerate(y.shape)])
    return b.unsqueeze(b.squeeze(y, spec.shrunk), spec.inserted)


@canonicalizer("ReverseV2", "Reverse")
def reverse(b: Builder, op: TFOp) -> Value:
    x, axes = op.input(0), op.numbers(1)
    if op.type == "Reverse":
        axes = [axis for axis, chosen in enumerate(axes) if chosen]
    return b.slices(x, {normalize_axis(axis, x.rank): slice(None, None, -1) for axis in axes})


@canonicalizer("ReverseSequence")
def reverse_sequence(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.ReverseSequence, *op.inputs, axis=op["seq_dim"], batch_axis=op["batch_dim"])
