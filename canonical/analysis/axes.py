"""What becomes of a tensor's axes under transposes and reshapes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Dim, Node, Shape, Size, Trait, Value
from canonical.ir.axes import Axes, inverse, non_unit_axes, non_unit_dims, pick

RESHAPES = (ops.Reshape, ops.Squeeze, ops.Unsqueeze)
_ALONG_AXES = {
    *(ops.Concat, ops.Split, ops.Gather, ops.CumSum, ops.ArgMax, ops.ArgMin),
    *(ops.Softmax, ops.LogSoftmax, ops.Normalize, ops.L2Normalize),
}
# The attributes that hold one entry for each axis.
PER_AXIS_ATTRIBUTES = {
    ops.Slice: ("starts", "stops", "steps"),
    ops.Pad: ("before", "after"),
    ops.MirrorPad: ("before", "after"),
    ops.Tile: ("repeats",),
}


def moves_only_unit_axes(reshape: Node) -> bool:
    return non_unit_dims(reshape.inputs[0].shape) == non_unit_dims(reshape.output.shape)


def swap_last_axes(rank: int) -> Axes:
    return (*range(rank - 2), rank - 1, rank - 2)


def keeps_order(perm: Sequence[int], result: Sequence[Dim]) -> bool:
    """Whether a transpose that gives the shape `result` leaves the elements in order."""
    moved = pick(perm, non_unit_axes(result))
    return list(moved) == sorted(moved)


def permute(b: Builder, x: Value, perm: Sequence[int]) -> Value:
    """A transpose that merges with one before it, and is a reshape where that will do."""
    if inner := x.produced_by(ops.Transpose):
        x, perm = inner.inputs[0], pick(inner["perm"], perm)
    shape = pick(x.shape, perm)
    if keeps_order(perm, shape) and (reshaped := b.reshape_to(x, shape)):
        return reshaped
    return b.transpose(x, perm)


def reshape_sizes(reshape: Node) -> Sequence[Size] | None:
    """The sizes that give the result of a reshape, where they are at hand."""
    if reshape.op is ops.Reshape:
        return list(reshape["shape"])
    inner = reshape.inputs[0].produced_by(ops.Reshape)
    if inner is None:
        return None
    sizes: list[Size] = list(inner["shape"])
    if reshape.op is ops.Squeeze:
        return [size for axis, size in enumerate(sizes) if axis not in reshape["axes"]]
    for axis in reshape["axes"]:
        sizes.insert(axis, 1)
    return sizes


def reshape_like(b: Builder, x: Value, reshape: Node) -> Value | None:
    """x in the shape that a reshape gives to as many elements."""
    if reshaped := b.reshape_to(x, reshape.output.shape):
        return reshaped
    sizes = reshape_sizes(reshape)
    return None if sizes is None else b.reshape(x, sizes)


def axis_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """For a reshape, the shortest runs of old and new non-unit axes that hold the same elements."""
    before, after = non_unit_axes(old), non_unit_axes(new)
    cuts = {(0, 0), (len(before), len(after))}
    if 0 not in old:
        # An unknown size hides the cuts beyond it, so look from both ends.
        cuts.update(_equal_starts(non_unit_dims(old), non_unit_dims(new)))
        ends = _equal_starts(non_unit_dims(old)[::-1], non_unit_dims(new)[::-1])
        cuts.update((len(before) - i, len(after) - j) for i, j in ends)
    edges = list(itertools.pairwise(sorted(cuts)))
    if any(j > n for (_, j), (_, n) in edges):
        return [(before, after)]
    return [(before[i:m], after[j:n]) for (i, j), (m, n) in edges]


def _equal_starts(a: Sequence[Dim], b: Sequence[Dim]) -> list[tuple[int, int]]:
    """Each (m, n) for which the first m sizes of `a` have the product of the first n of `b`."""
    lengths = {size: n for n, size in enumerate(itertools.accumulate(b, operator.mul), start=1)}
    starts = enumerate(itertools.accumulate(a, operator.mul), start=1)
    return [(m, lengths[size]) for m, size in starts if size in lengths]


def regrouped_axes(axes: Axes, old: Shape, new: Shape) -> Axes | None:
    """The non-unit axes of `new` that span just what `axes` span in `old`."""
    result: list[int] = []
    for before, after in axis_groups(old, new):
        inside = [axis in axes for axis in before]
        if any(inside):
            if not all(inside):
                return None
            result += after
    return tuple(result)


def regrouped_constant(b: Builder, c: Value, old: Shape, new: Shape) -> Value | None:
    """A constant that broadcasts to `old`, shaped to meet the same elements in `new`."""
    if c.data is None or c.rank > len(old):
        return None
    padded = (1,) * (len(old) - c.rank) + c.shape
    varying = tuple(non_unit_axes(padded))
    axes = regrouped_axes(varying, old, new)
    if axes is None or pick(padded, varying) != pick(old, varying):
        return None
    dims = [dim if axis in axes else 1 for axis, dim in enumerate(new)]
    if not all(isinstance(dim, int) for dim in dims):
        return None
    return b.reshape_to(c, dims[axes[0] :] if axes else ())


def is_view_of(node: Node, x: Value) -> bool:
    """Whether the node is a transpose or a reshape of x."""
    return (node.op is ops.Transpose or Trait.RESHAPES in node.op.traits) and node.inputs[0] is x


def axis_after(view: Node, axis: int | None) -> int | None:
    """Where a view puts an axis, counted from the end; None if it is merged or split."""
    before, after = view.inputs[0].shape, view.output.shape
    if axis is None:
        return None
    if view.op is ops.Transpose:
        return int(view["perm"].index(axis + len(before))) - len(before)
    return axis if before[axis:] == after[axis:] else None


def behind_unit_axis(x: Value) -> tuple[Value, int | None]:
    """x before a spatial axis of size 1 was inserted, and that axis; or else x and None.

    TensorFlow inserts one to compute a 1-D convolution or pool as a 2-D one.
    """
    if x.node is not None and Trait.RESHAPES in x.node.op.traits:
        source = x.node.inputs[0]
        for axis in range(1, x.rank - 1):
            if x.shape == (*source.shape[:axis], 1, *source.shape[axis:]):
                return source, axis
    return x, None


def behind_reshapes(value: Value) -> Value:
    """The value before any reshapes that made it."""
    while value.node is not None and Trait.RESHAPES in value.node.op.traits:
        value = value.node.inputs[0]
    return value


def behind_selections(value: Value) -> Value:
    """The value before any ops that only move or pick its elements."""
    while (node := value.node) and (Trait.MOVES in node.op.traits or node.op is ops.MaxPool):
        value = node.inputs[0]
    return value


def source_axes(reshape: Node) -> dict[int, int]:
    """For a reshape that `moves_only_unit_axes`, where each non-unit axis of its result was."""
    old, new = reshape.inputs[0].shape, reshape.output.shape
    return dict(zip(non_unit_axes(new), non_unit_axes(old), strict=True))


def axis_moves(node: Node | None) -> dict[int, int] | None:
    """The new place of each axis, for a transpose or a reshape that moves only unit axes."""
    if node is not None and node.op is ops.Transpose:
        return {old: new for new, old in enumerate(node["perm"])}
    if node is None or Trait.RESHAPES not in node.op.traits or node.has_runtime_sizes:
        return None
    if not moves_only_unit_axes(node):
        return None
    return {old: new for new, old in source_axes(node).items()}


def aligned_inputs(node: Node) -> list[Value]:
    """The leading inputs whose axes line up with one another."""
    if Trait.ELEMENTWISE in node.op.traits or node.op in (ops.Concat, ops.Normalize):
        return node.inputs
    return node.inputs[:1]


def perm_after(node: Node, perm: Axes) -> Axes | None:
    """How the results are transposed if the node is computed before a transpose of its inputs.

    That is q in f(transpose(x, perm)) = transpose(f′(x), q), or None if there is no such f′.
    """
    op = node.op
    if op in RESHAPES:
        return _perm_after_reshape(node, perm)
    if Trait.ELEMENTWISE in op.traits or op in PER_AXIS_ATTRIBUTES:
        return perm if node.output.rank == len(perm) else None
    if op not in _ALONG_AXES and Trait.REDUCES not in op.traits:
        return None
    if node.inputs[0].rank != len(perm) or (op is ops.Gather and node.inputs[1].rank > 1):
        return None
    if node.output.rank == len(perm):
        return perm
    dropped = node["axes"] if "axes" in node.attrs else (node["axis"],)
    remaining = [source for axis, source in enumerate(perm) if axis not in dropped]
    # Inverting twice numbers the remaining axes from 0, and keeps their order.
    return inverse(inverse(remaining))


def _perm_after_reshape(reshape: Node, perm: Axes) -> Axes | None:
    """Axes that the reshape merges must be neighbours, in the same order, in the source too."""
    old, new = reshape.inputs[0].shape, reshape.output.shape
    if reshape.op is not ops.Reshape and not moves_only_unit_axes(reshape):
        return None
    groups = axis_groups(old, new)
    if not all(before and after for before, after in groups):
        return None
    groups.sort(key=lambda group: perm[group[0][0]])
    sources = [perm[axis] for before, _ in groups for axis in before]
    if sources != sorted(sources):
        return None
    order = list(range(len(new)))
    moved = (axis for _, after in groups for axis in after)
    for place, axis in zip(non_unit_axes(new), moved, strict=True):
        order[place] = axis
    return inverse(order)
