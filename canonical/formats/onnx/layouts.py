"""How a canonical value may lie in an ONNX tensor.

A layout lists the value's axes in the order that the tensor has them: (0, 3, 1, 2) holds an NHWC
value as NCHW. Axes of size 1 do not affect where the elements lie, so the order of the others is
all that tells a Transpose from a mere Reshape.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from canonical.formats.onnx.model import Tensor
from canonical.ir import Dim, Shape
from canonical.ir.dims import product

Layout: TypeAlias = tuple[int, ...]
Order: TypeAlias = tuple[int, ...]
T = TypeVar("T")


class Form(NamedTuple):
    """A tensor of `shape` that holds a value's elements, its axes nested in `order`.

    The shape need not be the value's: a Reshape is only written once an operator needs it. With
    several unknown sizes, though, it differs from the ordered value's only in axes of size 1.
    """

    tensor: Tensor
    order: Order
    shape: Shape


def natural(rank: int) -> Layout:
    return tuple(range(rank))


def channels_first(rank: int) -> Layout:
    return (0, rank - 1, *range(1, rank - 1))


def permuted(items: Sequence[T], layout: Sequence[int]) -> tuple[T, ...]:
    return tuple([items[axis] for axis in layout])


def order_of(shape: Shape, layout: Layout) -> Order:
    return tuple([axis for axis in layout if shape[axis] != 1])


def without_ones(shape: Sequence[Dim]) -> Shape:
    return tuple([dim for dim in shape if dim != 1])


def without_axes(layout: Layout, axes: Sequence[int]) -> Layout:
    """The layout that is left when a value loses `axes`."""
    return tuple([a - sum(gone < a for gone in axes) for a in layout if a not in axes])


def layout_of(shape: Shape, form: Form) -> Layout:
    """A layout with the form's order: if possible, one in which its tensor fits as it is."""
    rank = len(shape)
    for usual in (natural(rank), channels_first(rank)) if rank > 2 else ():
        if order_of(shape, usual) == form.order and permuted(shape, usual) == form.shape:
            return usual
    fits = len(form.shape) == rank and without_ones(form.shape) == permuted(shape, form.order)
    reordered = list(form.order) != sorted(form.order)
    if reordered and not fits and order_of(shape, channels_first(rank)) == form.order:
        return channels_first(rank)
    ones, others = (axis for axis in range(rank) if shape[axis] == 1), iter(form.order)
    return tuple([next(ones if dim == 1 else others) for dim in (form.shape if fits else shape)])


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
        wanted = product(permuted(old, stretch))
        piece = pieces[stretch[0]] = []
        while product(permuted(new, piece)) != wanted:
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
