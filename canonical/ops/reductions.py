"""Ops that combine or rank the elements along axes."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from canonical.errors import RunError, require
from canonical.ir import Array, Dim, DType, Op, TensorType, Trait, Value
from canonical.ir.axes import Axes
from canonical.ir.types import FLOATS, I32, I64, NUMBERS, highest, lowest
from canonical.ops.checks import check_axes, check_rank, check_sizes, common_dtype, widened


class Reduce(Op, abstract=True):
    """`axes` is sorted and never empty."""

    traits = (Trait.REDUCES,)
    kinds: ClassVar[str] = NUMBERS

    @classmethod
    def infer(cls, x: Value, *, axes: Axes, keep_dims: bool) -> TensorType:
        require(axes, "reduces no axis")
        check_axes(axes, x.rank)
        kept = [(axis, dim) for axis, dim in enumerate(x.shape) if keep_dims or axis not in axes]
        shape = tuple([1 if axis in axes else dim for axis, dim in kept])
        return TensorType(common_dtype(cls.kinds, x), shape)


class ReduceSum(Reduce):
    """The sum over `axes`."""

    @staticmethod
    def run(x: Array, *, axes: Axes, keep_dims: bool) -> Any:
        total = x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=keep_dims)
        return total.astype(x.dtype)


class ReduceMean(Reduce):
    """The mean over `axes`; NaN if they are empty."""

    kinds = FLOATS

    @staticmethod
    def run(x: Array, *, axes: Axes, keep_dims: bool) -> Any:
        return x.sum(axes, np.float64, keepdims=keep_dims) / math.prod(x.shape[a] for a in axes)


class ReduceProd(Reduce):
    """The product over `axes`."""

    @staticmethod
    def run(x: Array, *, axes: Axes, keep_dims: bool) -> Any:
        return widened(x).prod(axes, keepdims=keep_dims).astype(x.dtype)

    @staticmethod
    def track(x: Array, *, axes: Axes, keep_dims: bool) -> Any:
        return None if None in x.ravel().tolist() else x.prod(axes, keepdims=keep_dims)


class ReduceMax(Reduce):
    """The largest over `axes`; the dtype's lowest value if they are empty."""

    @staticmethod
    def run(x: Array, *, axes: Axes, keep_dims: bool) -> Any:
        return x.max(axes, keepdims=keep_dims, initial=lowest(x.dtype))


class ReduceMin(Reduce):
    """The smallest over `axes`; the dtype's highest value if they are empty."""

    @staticmethod
    def run(x: Array, *, axes: Axes, keep_dims: bool) -> Any:
        return x.min(axes, keepdims=keep_dims, initial=highest(x.dtype))


class ReduceAny(Reduce):
    """Whether any is true over `axes`."""

    kinds = "b"

    @staticmethod
    def run(x: Array, *, axes: Axes, keep_dims: bool) -> Any:
        return x.any(axes, keepdims=keep_dims)


class ReduceAll(Reduce):
    """Whether all are true over `axes`."""

    kinds = "b"

    @staticmethod
    def run(x: Array, *, axes: Axes, keep_dims: bool) -> Any:
        return x.all(axes, keepdims=keep_dims)


class ArgMax(Op):
    """The first position of the largest along `axis`, which is dropped. NaN never wins."""

    @staticmethod
    def infer(x: Value, *, axis: int, dtype: DType) -> TensorType:
        common_dtype(NUMBERS, x)
        check_axes([axis], x.rank)
        require(dtype in (I32, I64), "positions are i32 or i64")
        return TensorType(dtype, x.shape[:axis] + x.shape[axis + 1 :])

    @staticmethod
    def run(x: Array, *, axis: int, dtype: DType) -> Any:
        return np.fmax(x, lowest(x.dtype)).argmax(axis)


class ArgMin(Op):
    """The first position of the smallest along `axis`, which is dropped. NaN never wins."""

    infer = staticmethod(ArgMax.infer)

    @staticmethod
    def run(x: Array, *, axis: int, dtype: DType) -> Any:
        return np.fmin(x, highest(x.dtype)).argmin(axis)


class CumSum(Op):
    """Running sums along `axis`, from its end if `reverse`, before each element if `exclusive`."""

    @staticmethod
    def infer(x: Value, *, axis: int, exclusive: bool, reverse: bool) -> TensorType:
        check_axes([axis], x.rank)
        return TensorType(common_dtype(NUMBERS, x), x.shape)

    @staticmethod
    def run(x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Array:
        step = -1 if reverse else 1
        rows = np.moveaxis(x, axis, 0)[::step]
        if exclusive:
            rows = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
        sums = rows.cumsum(0, x.dtype)
        return np.moveaxis(sums[::step], 0, axis)


class TopK(Op):
    """The `k` largest along the last axis, largest first, and their i32 indices. It is stable."""

    sizes = ("k",)

    @staticmethod
    def infer(x: Value, *, k: Dim) -> list[TensorType]:
        check_rank(x, 1)
        check_sizes([k, x.shape[-1] - k], "k and the elements left over")
        shape = (*x.shape[:-1], k)
        return [TensorType(common_dtype(NUMBERS, x), shape), TensorType(I32, shape)]

    @staticmethod
    def run(x: Array, *, k: int) -> list[Array]:
        if not 0 <= k <= x.shape[-1]:
            raise RunError(f"cannot take {k} of {x.shape[-1]} elements")
        # ~x reverses the order of integers too, and unlike −x it cannot overflow.
        descending = -x if x.dtype.kind == "f" else ~x
        positions = np.argsort(descending, axis=-1, kind="stable")[..., :k]
        return [np.take_along_axis(x, positions, -1), positions]
