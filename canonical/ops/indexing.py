"""Ops that read or write at computed positions. A position is never negative or out of range."""

from __future__ import annotations

from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError, RunError, require
from canonical.ir import Array, Dim, DType, Op, Shape, TensorType, Value
from canonical.ir.axes import inverse
from canonical.ir.dims import unknown
from canonical.ir.types import ANY, I32, I64, NUMBERS, NUMBERS_AND_BOOL, STRINGS, merge_shapes
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import check_axes, check_choice, check_rank, check_sizes, common_dtype
from canonical.ops.elementwise import Equal


def _check_positions(positions: Value) -> None:
    if positions.dtype not in (I32, I64):
        raise InvalidGraphError(f"positions must be i32 or i64, not {positions.type}")


def _in_range(positions: Array, limits: Any) -> Array:
    if ((positions < 0) | (positions >= np.asarray(limits))).any():
        raise RunError(f"a position lies outside a size of {limits}")
    return positions


def _addressed_shape(x: Value, positions: Value) -> Shape:
    """The shape of the slices that rows of coordinates pick from x."""
    _check_positions(positions)
    check_rank(positions, 1)
    depth = positions.shape[-1]
    if not isinstance(depth, int) or not 1 <= depth <= x.rank:
        raise InvalidGraphError(f"cannot address {x.type} by rows of {depth} coordinates")
    return positions.shape[:-1] + x.shape[depth:]


def _coordinates(x: Array, positions: Array) -> tuple[Array, ...]:
    """Rows of coordinates as the index that NumPy takes: one array for each axis."""
    checked = _in_range(positions, x.shape[: positions.shape[-1]])
    return tuple(np.moveaxis(checked, -1, 0))


class Gather(Op):
    """The slices of x at `positions` along `axis`, as `tf.gather` gives them."""

    @staticmethod
    def infer(x: Value, positions: Value, *, axis: int) -> TensorType:
        _check_positions(positions)
        check_axes([axis], x.rank)
        return TensorType(x.dtype, x.shape[:axis] + positions.shape + x.shape[axis + 1 :])

    @staticmethod
    def run(x: Array, positions: Array, *, axis: int) -> Any:
        return x.take(_in_range(positions, x.shape[axis]), axis)

    @staticmethod
    def track(x: Array, positions: Array, *, axis: int) -> Any:
        settled = all(isinstance(position, int) for position in positions.flat)
        return Gather.run(x, positions.astype(I64), axis=axis) if settled else None


class GatherND(Op):
    """The slices of x whose leading coordinates are the rows of `positions`."""

    @staticmethod
    def infer(x: Value, positions: Value) -> TensorType:
        return TensorType(x.dtype, _addressed_shape(x, positions))

    @staticmethod
    def run(x: Array, positions: Array) -> Any:
        return x[_coordinates(x, positions)]


class ScatterND(Op):
    """A copy of x with `updates` combined into the slices that GatherND would read.

    `combine` is replace, add, mul, min or max. A position may be repeated, except with replace.
    """

    @staticmethod
    def infer(x: Value, positions: Value, updates: Value, *, combine: str) -> TensorType:
        check_choice("combine", combine, "replace", *_COMBINERS)
        merge_shapes(_addressed_shape(x, positions), updates.shape)
        kinds = ANY if combine == "replace" else NUMBERS
        return TensorType(common_dtype(kinds, x, updates), x.shape)

    @staticmethod
    def run(x: Array, positions: Array, updates: Array, *, combine: str) -> Array:
        result = x.copy()
        if combine == "replace":
            result[_coordinates(x, positions)] = updates
        else:
            _COMBINERS[combine].at(result, _coordinates(x, positions), updates)
        return result


_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


class OneHot(Op):
    """Scalar `on` where a new `axis` of size `depth` meets the position, and `off` elsewhere.

    Here a position may be out of range, and then gives only `off`.
    """

    sizes = ("depth",)

    @staticmethod
    def infer(positions: Value, on: Value, off: Value, *, depth: Dim, axis: int) -> TensorType:
        _check_positions(positions)
        check_axes([axis], positions.rank + 1)
        check_sizes([depth], "the depth")
        require(not on.rank and not off.rank, "on and off must be scalars")
        shape = (*positions.shape[:axis], depth, *positions.shape[axis:])
        return TensorType(common_dtype(ANY, on, off), shape)

    @staticmethod
    def run(positions: Array, on: Array, off: Array, *, depth: int, axis: int) -> Array:
        is_hot = positions[..., None] == np.arange(depth)
        return np.moveaxis(np.where(is_hot, on, off), -1, axis)

    @staticmethod
    def expand(
        b: AbstractBuilder, positions: Value, on: Value, off: Value, *, depth: Any, axis: int
    ) -> Value:
        classes = b.along_axis(b.iota(depth, positions.dtype), axis, positions.rank + 1)
        return b.select(b.emit(Equal, b.unsqueeze(positions, [axis]), classes), on, off)


class ReverseSequence(Op):
    """Reverses the first lengths[i] steps along `axis` of each entry i along `batch_axis`."""

    @staticmethod
    def infer(x: Value, lengths: Value, *, axis: int, batch_axis: int) -> TensorType:
        _check_positions(lengths)
        check_axes(sorted([axis, batch_axis]), x.rank)
        merge_shapes(lengths.shape, [x.shape[batch_axis]])
        return x.type

    @staticmethod
    def run(x: Array, lengths: Array, *, axis: int, batch_axis: int) -> Array:
        rows = np.moveaxis(x, (batch_axis, axis), (0, 1))
        steps = np.arange(rows.shape[1])
        lengths = _in_range(lengths, rows.shape[1] + 1)[:, None]
        sources = np.where(steps < lengths, lengths - 1 - steps, steps)
        entries = np.arange(len(rows))[:, None]
        return np.moveaxis(rows[entries, sources], (0, 1), (batch_axis, axis))

    @staticmethod
    def expand(
        b: AbstractBuilder, x: Value, lengths: Value, *, axis: int, batch_axis: int
    ) -> Value:
        perm = [batch_axis, axis, *(a for a in range(x.rank) if a not in (axis, batch_axis))]
        batch, count = b.size(x, batch_axis), b.size(x, axis)
        steps = b.iota(count)
        lengths = b.unsqueeze(b.cast(lengths, I32), [1])
        sources = b.select(b.less(steps, lengths), lengths - 1 - steps, steps)
        entries = b.broadcast(b.unsqueeze(b.iota(batch), [1]), [batch, count])
        rows = b.emit(GatherND, b.transpose(x, perm), b.stack([entries, sources], 2))
        return b.transpose(rows, inverse(perm))


class NonZero(Op):
    """The coordinates of the true elements, one row each, in row-major order."""

    @staticmethod
    def infer(x: Value, *, dtype: DType) -> TensorType:
        common_dtype(NUMBERS_AND_BOOL, x)
        require(dtype in (I32, I64), "coordinates are i32 or i64")
        return TensorType(dtype, (unknown(), x.rank))

    @staticmethod
    def run(x: Array, *, dtype: DType) -> Array:
        return np.argwhere(x)


class Unique(Op):
    """A vector's distinct elements in order of appearance, and each element's i32 index there."""

    @staticmethod
    def infer(x: Value) -> list[TensorType]:
        check_rank(x, 1, 1)
        return [
            TensorType(common_dtype(NUMBERS + STRINGS, x), (unknown(),)),
            TensorType(I32, x.shape),
        ]

    @staticmethod
    def run(x: Array) -> list[Array]:
        _, firsts, places = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
        # NumPy numbers the distinct elements in sorted order, and TensorFlow by first appearance.
        renumbered = firsts.argsort().argsort()
        return [x[np.sort(firsts)], renumbered[places]]
