"""Arithmetic on sizes and axes, which are integers or else known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Dim, Size, Value, as_dim, known
from canonical.ir.types import normalize_axis
from moco_py.lowering.tf_op import TFOp


def choose(b: Builder, condition: Value, m: Size, n: Size) -> Size:
    """The size m if the condition holds at run time, and otherwise n."""
    return m if as_dim(m) == as_dim(n) else b.select(condition, b.scalar(m), b.scalar(n))


def plus(size: Size, offset: Size) -> Size:
    """size + offset, without a node for an offset of 0."""
    return size + offset if offset else size


def is_opaque(size: Size) -> bool:
    """Whether a size comes from data rather than from shapes, so that it may be a −1."""
    return isinstance(size, Value) and (size.contents is None or size.contents.item() is None)


def replace_wildcard(b: Builder, size: Size, inferred: Size) -> Size:
    """`inferred` if the size is −1, whether that is known now or only at run time."""
    if is_opaque(size):
        return choose(b, b.less(size, 0), inferred, size)
    return inferred if size == -1 else size


def merge_leading(b: Builder, x: Value, count: int) -> Value:
    """x with its first `count` axes as one."""
    if count == 1:
        return x
    return b.reshape(x, [b.count(x, range(count)), *b.sizes(x)[count:]])


def flatten(b: Builder, x: Value) -> Value:
    return b.reshape(x, [-1])


def align_leading(b: Builder, x: Value, rank: int) -> Value:
    """x shaped to broadcast against the leading axes of a tensor of that rank."""
    return b.unsqueeze(x, range(x.rank, rank))


def fixed_size(x: Value, axis: int) -> int:
    """A size that must be known when converting, because the rank of a result depends on it."""
    size = x.shape[axis]
    if not isinstance(size, int):
        raise UnsupportedError(f"its rank depends on an unknown size of {x.type}")
    return size


def is_constant(op: TFOp, position: int) -> bool:
    return known(op.input(position)) is not None


def repeated_element(x: Value) -> Value | None:
    """A value that holds x's one element, if it has no other, as after tf.zeros or tf.fill."""
    while x.node and x.node.op in (ops.Broadcast, ops.Reshape, ops.Unsqueeze):
        x = x.node.inputs[0]
    return x if not x.rank or x.scalar is not None else None


def are_whole(lengths: Value, dim: Dim) -> bool:
    """Whether every length is that of the whole axis, as Keras makes them without a mask."""
    length = repeated_element(lengths)
    if length is None:
        return False
    return bool(dim == (as_dim(length) if length.scalar is None else length.scalar))


def read_axes(b: Builder, op: TFOp, position: int, rank: int) -> Sequence[Size]:
    """An input that lists axes, counted from the front."""
    if is_constant(op, position):
        return [normalize_axis(axis, rank) for axis in op.numbers(position)]
    axes = op.sizes(position)
    if rank <= 1:  # There is at most one axis to choose.
        return [normalize_axis(0, rank) for _ in axes]
    return [axis % rank for axis in axes]


def read_axis(b: Builder, op: TFOp, position: int, rank: int) -> Size:
    axes = read_axes(b, op, position, rank)
    require(len(axes) == 1, f"needs one axis, not {len(axes)}")
    return axes[0]


def fold_around(b: Builder, x: Value, axis: Value) -> Value:
    """x as [before, along, after], which brings an axis chosen at run time to a fixed place."""
    sizes = b.sizes(x)
    before = [choose(b, b.less(a, axis), size, 1) for a, size in enumerate(sizes[:-1])]
    after = [choose(b, b.less(axis, a), size, 1) for a, size in enumerate(sizes) if a]
    outer = b.product(before)
    length = b.gather(b.vector(sizes), axis, 0)
    return b.reshape(x, [outer, length, b.product(after)])


def splice(
    b: Builder, sizes: Sequence[Size], axis: Value, new: Sequence[Size], removed: int = 1
) -> list[Size]:
    """sizes[:axis] + new + sizes[axis + removed:], for an axis that is chosen at run time."""
    places = range(len(sizes) + 1 - removed)
    layouts = [[*sizes[:place], *new, *sizes[place + removed :]] for place in places]
    spliced = []
    for options in zip(*layouts, strict=True):
        all_equal = len({as_dim(size) for size in options}) == 1
        spliced.append(options[0] if all_equal else b.gather(b.vector(options), axis, 0))
    return spliced


def unfold_around(b: Builder, y: Value, x: Value, axis: Value) -> Value:
    """Gives the first and last axis of y the shapes that `fold_around` took from x."""
    return b.reshape(y, splice(b, b.sizes(x), axis, b.sizes(y)[1:-1]))


def along(b: Builder, x: Value, axis: Size, build: Callable[[Value, int], Value]) -> Value:
    """`build(x, axis)`, even if the axis is chosen at run time. `build` must change no other."""
    if isinstance(axis, int):
        return build(x, axis)
    folded = fold_around(b, x, axis)
    y = build(folded, 1)
    return b.reshape(y, b.sizes(x)) if y.shape == folded.shape else unfold_around(b, y, x, axis)
