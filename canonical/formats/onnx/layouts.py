"""How a canonical value may lie in an ONNX tensor.

A layout lists the value's axes in the order that the tensor has them: (0, 3, 1, 2) holds an NHWC
value as NCHW. Axes of size 1 do not affect where the elements lie, so the order of the others is
all that tells a Transpose from a mere Reshape.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from canonical.formats.onnx.file.model import Tensor
from canonical.ir import Shape
from canonical.ir.axes import non_unit_dims, pick
from canonical.ir.dims import product

Layout: TypeAlias = tuple[int, ...]
# A layout without the axes of size 1.
Order: TypeAlias = tuple[int, ...]

# A model has few shapes, and every node asks about them.
REMEMBERED_SHAPES = 512


class Form(NamedTuple):
    """A tensor of `shape` that holds a value's elements, its axes nested in `order`.

    The shape need not be the value's, since a Reshape is only written once an operator needs it.
    If the value has several unknown sizes, the two shapes differ only in order and in unit axes.
    """

    tensor: Tensor
    order: Order
    shape: Shape


@functools.cache
def natural(rank: int) -> Layout:
    return tuple(range(rank))


@functools.cache
def channels_first(rank: int) -> Layout:
    return (0, rank - 1, *range(1, rank - 1))


def order_of(shape: Shape, layout: Layout) -> Order:
    return tuple([axis for axis in layout if shape[axis] != 1])


def without_axes(layout: Layout, axes: Sequence[int]) -> Layout:
    """The layout that is left when a value loses `axes`."""
    kept = [axis for axis in layout if axis not in axes]
    in_order = sorted(kept)
    return tuple([in_order.index(axis) for axis in kept])


@functools.lru_cache(REMEMBERED_SHAPES)
def layout_of(shape: Shape, order: Order, held: Shape) -> Layout:
    """A layout with that order: if possible, one in which the value has the shape `held`."""
    rank = len(shape)
    for usual in (natural(rank), channels_first(rank)) if rank > 2 else ():
        if order_of(shape, usual) == order and pick(shape, usual) == held:
            return usual
    fits = len(held) == rank and non_unit_dims(held) == pick(shape, order)
    is_permuted = list(order) != sorted(order)
    if not fits and is_permuted and order_of(shape, channels_first(rank)) == order:
        return channels_first(rank)
    # The unit axes go where the tensor has them, or else stay where the value has them.
    template = held if fits else shape
    unit_axes = (axis for axis in range(rank) if shape[axis] == 1)
    other_axes = iter(order)
    return tuple([next(unit_axes if dim == 1 else other_axes) for dim in template])


@functools.lru_cache(REMEMBERED_SHAPES)
def placement(shape: Shape, layout: Layout) -> tuple[Layout, Order, Shape]:
    """Where a value lies in a layout: its own layout, its order, and its tensor's shape.

    The layout may have a higher rank, as for a bias. The tensor then gets the axes of size 1 that
    make it broadcast against a tensor of that rank in that layout.
    """
    extra = len(layout) - len(shape)
    own = tuple([axis - extra for axis in layout if axis >= extra])
    first = layout.index(own[0] + extra) if own else len(layout)
    return own, order_of(shape, own), pick((1,) * extra + shape, layout[first:])


def reshaped_order(old: Shape, order: Order, new: Shape) -> Order | None:
    """The order of the same memory after a Reshape, unless that merges axes which lie apart."""
    old_axes, new_axes = order_of(old, natural(len(old))), order_of(new, natural(len(new)))
    if order == old_axes:
        return new_axes
    result: list[int] = []
    # The new axes that each stretch of adjacent old ones becomes, by its first axis.
    pieces: dict[int, list[int]] = {}
    targets = iter(new_axes)
    for stretch in sorted(_stretches(order, old_axes)):
        wanted = product(pick(old, stretch))
        piece = pieces[stretch[0]] = []
        while product(pick(new, piece)) != wanted:
            if (target := next(targets, None)) is None:
                return None
            piece.append(target)
    for axis in order:
        result += pieces.get(axis, ())
    return tuple(result) if len(result) == len(new_axes) else None


def _stretches(order: Order, axes: Order) -> list[list[int]]:
    """Cuts `order` wherever it departs from the sequence of `axes`."""
    stretches: list[list[int]] = []
    for axis in order:
        if stretches and axes.index(axis) == axes.index(stretches[-1][-1]) + 1:
            stretches[-1].append(axis)
        else:
            stretches.append([axis])
    return stretches
