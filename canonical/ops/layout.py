"""Ops that move elements without changing them."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError, RunError, require
from canonical.ir import Array, Dim, Op, Shape, Size, TensorType, Trait, Value
from canonical.ir.axes import Axes, pick
from canonical.ir.dims import ceil_div, exact_quotient, may_equal, never_negative, product, unknown
from canonical.ir.types import ANY, STRING, format_shape, merge_shapes, with_dim
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import check_axes, check_choice, check_sizes, common_dtype

Bounds = tuple[Any, ...]


class Reshape(Op):
    """The same elements in another shape. One size may be −1, for whatever is left; 0 means 0."""

    traits = (Trait.MOVES, Trait.RESHAPES)
    sizes = ("shape",)

    @staticmethod
    def infer(x: Value, *, shape: Shape) -> TensorType:
        given = [size for size in shape if size != -1]
        check_sizes(given, "the sizes")
        result = shape
        if len(given) == len(shape) - 1:
            result = with_dim(shape, shape.index(-1), exact_quotient(x.shape, given))
        if len(given) < len(shape) - 1 or not may_equal(product(x.shape), product(result)):
            raise InvalidGraphError(f"cannot reshape {x.type} to {format_shape(shape)}")
        return TensorType(x.dtype, result)

    @staticmethod
    def run(x: Array, *, shape: tuple[int, ...]) -> Array:
        return x.reshape(shape)

    track = run


class Squeeze(Op):
    """Drops `axes`, each of size 1. Used where a Reshape would need sizes at run time."""

    traits = (Trait.MOVES, Trait.RESHAPES)

    @staticmethod
    def infer(x: Value, *, axes: Axes) -> TensorType:
        check_axes(axes, x.rank)
        for axis in axes:
            require(may_equal(x.shape[axis], 1), f"cannot squeeze axis {axis} of {x.type}")
        return TensorType(x.dtype, tuple(d for axis, d in enumerate(x.shape) if axis not in axes))

    @staticmethod
    def run(x: Array, *, axes: Axes) -> Array:
        return x.squeeze(axes)


class Unsqueeze(Op):
    """Inserts axes of size 1, which are `axes` of the result. It is the inverse of Squeeze."""

    traits = (Trait.MOVES, Trait.RESHAPES)

    @staticmethod
    def infer(x: Value, *, axes: Axes) -> TensorType:
        check_axes(axes, x.rank + len(axes))
        shape = list(x.shape)
        for axis in axes:
            shape.insert(axis, 1)
        return TensorType(x.dtype, tuple(shape))

    @staticmethod
    def run(x: Array, *, axes: Axes) -> Array:
        return np.expand_dims(x, axes)


class Transpose(Op):
    """Axis i of the result is axis perm[i] of x."""

    traits = (Trait.MOVES,)

    @staticmethod
    def infer(x: Value, *, perm: Axes) -> TensorType:
        if sorted(perm) != list(range(x.rank)):
            raise InvalidGraphError(f"{list(perm)} does not permute the axes of {x.type}")
        return TensorType(x.dtype, pick(x.shape, perm))

    @staticmethod
    def run(x: Array, *, perm: Axes) -> Array:
        return x.transpose(perm)

    track = run


class Concat(Op):
    """Joins any number of inputs along `axis`."""

    traits = (Trait.MOVES,)

    @staticmethod
    def infer(first: Value, *others: Value, axis: int) -> TensorType:
        check_axes([axis], first.rank)
        shape, length = with_dim(first.shape, axis, 1), first.shape[axis]
        for other in others:
            try:
                require(other.rank == first.rank, "ranks differ")
                shape = merge_shapes(shape, with_dim(other.shape, axis, 1))
            except InvalidGraphError:
                message = f"cannot join {first.type} and {other.type} along axis {axis}"
                raise InvalidGraphError(message) from None
            length = length + other.shape[axis]
        return TensorType(common_dtype(ANY, first, *others), with_dim(shape, axis, length))

    @staticmethod
    def run(*parts: Array, axis: int) -> Array:
        return np.concatenate(parts, axis)

    track = run


class Split(Op):
    """Cuts x along `axis` into one result for each of `lengths`, which add up to all of it."""

    traits = (Trait.MOVES,)
    sizes = ("lengths",)

    @staticmethod
    def infer(x: Value, *, axis: int, lengths: Shape) -> list[TensorType]:
        check_axes([axis], x.rank)
        check_sizes(lengths, "the lengths")
        if not lengths or not may_equal(sum(lengths), x.shape[axis]):
            message = f"cannot split axis {axis} of {x.type} into {format_shape(lengths)}"
            raise InvalidGraphError(message)
        return [TensorType(x.dtype, with_dim(x.shape, axis, length)) for length in lengths]

    @staticmethod
    def run(x: Array, *, axis: int, lengths: tuple[int, ...]) -> list[Array]:
        if sum(lengths) != x.shape[axis] or min(lengths) < 0:
            raise RunError(f"cannot split {x.shape[axis]} elements into {list(lengths)}")
        return np.split(x, list(itertools.accumulate(lengths[:-1])), axis)

    track = run

    @staticmethod
    def expand(
        b: AbstractBuilder, x: Value, *, axis: int, lengths: tuple[Size, ...]
    ) -> list[Value]:
        edges: list[Size] = [0, *itertools.accumulate(lengths)]
        return [b.slice(x, axis, start, stop) for start, stop in itertools.pairwise(edges)]


class Slice(Op):
    """x[start:stop:step] on each axis. As in Python, a bound may be negative, too big or none."""

    traits = (Trait.MOVES,)
    sizes = ("starts", "stops")

    @staticmethod
    def infer(x: Value, *, starts: Bounds, stops: Bounds, steps: tuple[int, ...]) -> TensorType:
        require(len(starts) == len(stops) == len(steps) == x.rank, "needs a slice for each axis")
        require(all(steps), "a step must not be 0")
        return TensorType(x.dtype, tuple(map(_sliced_length, x.shape, starts, stops, steps)))

    @staticmethod
    def run(x: Array, *, starts: Bounds, stops: Bounds, steps: tuple[int, ...]) -> Any:
        return x[tuple(map(slice, starts, stops, steps))]

    track = run


def _sliced_length(length: Dim, start: Dim | None, stop: Dim | None, step: int) -> Dim:
    if isinstance(length, int) and all(isinstance(bound, int | None) for bound in (start, stop)):
        return len(range(*slice(start, stop, step).indices(length)))
    if start is None and stop is None:
        return ceil_div(length, abs(step))
    first, last = _position(start, length, 0), _position(stop, length, length)
    # The length is a formula only if 0 ≤ first ≤ last ≤ length, so that nothing is clamped.
    if step > 0 and all(map(never_negative, (first, last - first, length - last))):
        return ceil_div(last - first, step)
    return unknown()


def _position(bound: Dim | None, length: Dim, default: Dim) -> Dim:
    if bound is None:
        return default
    return length + bound if isinstance(bound, int) and bound < 0 else bound


class Pad(Op):
    """Adds `before` and `after` elements on each axis, equal to the scalar fill or else zero."""

    sizes = ("before", "after")

    @staticmethod
    def infer(x: Value, fill: Value | None = None, *, before: Shape, after: Shape) -> TensorType:
        require(len(before) == len(after) == x.rank, f"needs amounts for each axis of {x.type}")
        require(fill is None or not fill.rank, "the fill must be a scalar")
        check_sizes(before + after, "the amounts")
        shape = tuple(lo + dim + hi for lo, dim, hi in zip(before, x.shape, after, strict=True))
        return TensorType(common_dtype(ANY, x, fill), shape)

    @staticmethod
    def run(x: Array, fill: Any = None, *, before: Bounds, after: Bounds) -> Array:
        if fill is None:
            fill = b"" if x.dtype == STRING else 0
        amounts = list(zip(before, after, strict=True))
        return np.pad(x, amounts, constant_values=fill) if amounts else x


class MirrorPad(Op):
    """Pads with one reflection of x, which repeats the edge if `mode` is symmetric."""

    traits = (Trait.MOVES,)
    sizes = ("before", "after")

    @staticmethod
    def infer(x: Value, *, before: Shape, after: Shape, mode: str) -> TensorType:
        check_choice("mode", mode, "reflect", "symmetric")
        type = Pad.infer(x, before=before, after=after)
        for amount, dim in zip(before + after, x.shape * 2, strict=True):
            spare = dim - amount - (mode == "reflect")
            fits = amount == 0 or not isinstance(spare, int) or spare >= 0
            require(fits, f"cannot mirror {amount} elements of {x.type}")
        return type

    @staticmethod
    def run(x: Array, *, before: Bounds, after: Bounds, mode: Any) -> Any:
        return np.pad(x, list(zip(before, after, strict=True)), mode) if x.ndim else x

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, before: Bounds, after: Bounds, mode: str) -> Value:
        edge = int(mode == "reflect")
        for axis, (low, high) in enumerate(zip(before, after, strict=True)):
            flipped = b.slice(x, axis, None, None, -1)
            length = b.size(x, axis)
            head = [b.slice(flipped, axis, length - edge - low, length - edge)] if low else []
            tail = [b.slice(flipped, axis, edge, high + edge)] if high else []
            x = b.concat([*head, x, *tail], axis)
        return x


class Broadcast(Op):
    """Repeats x to exactly `shape`, as NumPy's broadcast_to does."""

    traits = (Trait.MOVES,)
    sizes = ("shape",)

    @staticmethod
    def infer(x: Value, *, shape: Shape) -> TensorType:
        check_sizes(shape, "the sizes")
        pairs = zip(reversed(x.shape), reversed(shape), strict=False)
        if x.rank > len(shape) or not all(m == 1 or may_equal(m, n) for m, n in pairs):
            raise InvalidGraphError(f"cannot broadcast {x.type} to {format_shape(shape)}")
        return TensorType(x.dtype, shape)

    @staticmethod
    def run(x: Array, *, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(x, shape)

    track = run


class Tile(Op):
    """Joins copies of x end to end, `repeats` of them along each axis."""

    traits = (Trait.MOVES,)
    sizes = ("repeats",)

    @staticmethod
    def infer(x: Value, *, repeats: Shape) -> TensorType:
        require(len(repeats) == x.rank, f"needs a count for each axis of {x.type}")
        check_sizes(repeats, "the counts")
        return TensorType(x.dtype, tuple(m * n for m, n in zip(x.shape, repeats, strict=True)))

    @staticmethod
    def run(x: Array, *, repeats: tuple[int, ...]) -> Array:
        return np.tile(x, repeats)

    track = run
