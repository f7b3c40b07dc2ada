"""Normalizations."""

from __future__ import annotations

from typing import Any

import numpy as np

from canonical.errors import require
from canonical.ir import Array, Op, TensorType, Value
from canonical.ir.axes import Axes
from canonical.ir.types import FLOATS
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import check_axes, check_rank, check_within, common_dtype, widened
from canonical.ops.elementwise import Pow, Rsqrt, Sqrt
from canonical.ops.reductions import ReduceMean, ReduceSum


class L2Normalize(Op):
    """x/√max(Σx², epsilon) over `axes`, or x/√(Σx² + epsilon) if `adds_epsilon`."""

    expanded_by = "ExpandNorms"

    @staticmethod
    def infer(x: Value, *, axes: Axes, epsilon: float, adds_epsilon: bool) -> TensorType:
        check_axes(axes, x.rank)
        return TensorType(common_dtype(FLOATS, x), x.shape)

    @staticmethod
    def run(x: Array, *, axes: Axes, epsilon: float, adds_epsilon: bool) -> Any:
        total = ReduceSum.run(np.square(widened(x)), axes=axes, keep_dims=True)
        return x / np.sqrt(total + epsilon if adds_epsilon else np.maximum(total, epsilon))

    @staticmethod
    def expand(
        b: AbstractBuilder, x: Value, *, axes: Axes, epsilon: float, adds_epsilon: bool
    ) -> Value:
        total = b.reduce(ReduceSum, x * x, axes, keep_dims=True)
        return x * b.emit(Rsqrt, total + epsilon if adds_epsilon else b.maximum(total, epsilon))


class Normalize(Op):
    """(x − μ)/√(v + epsilon) with the mean and variance over `axes`, then ·scale + shift.

    `affine` is the scale and the shift, or nothing. Both must broadcast to the shape of x. Unless
    `epsilon_inside`, the divisor is √v + epsilon.
    """

    expanded_by = "ExpandNorms"

    @staticmethod
    def infer(
        x: Value, *affine: Value, axes: Axes, epsilon: float, epsilon_inside: bool
    ) -> TensorType:
        check_axes(axes, x.rank)
        require(len(affine) in (0, 2), "takes both a scale and a shift, or neither")
        check_within(x, "scale and shift", *affine)
        return TensorType(common_dtype(FLOATS, x, *affine), x.shape)

    @staticmethod
    def run(x: Array, *affine: Array, axes: Axes, epsilon: float, epsilon_inside: bool) -> Any:
        x = widened(x)
        centred = x - ReduceMean.run(x, axes=axes, keep_dims=True).astype(x.dtype)
        variance = ReduceMean.run(np.square(centred), axes=axes, keep_dims=True).astype(x.dtype)
        spread = np.sqrt(variance + epsilon) if epsilon_inside else np.sqrt(variance) + epsilon
        return _scaled_and_shifted(centred / spread, affine)

    @staticmethod
    def expand(
        b: AbstractBuilder,
        x: Value,
        *affine: Value,
        axes: Axes,
        epsilon: float,
        epsilon_inside: bool,
    ) -> Value:
        centred = x - b.reduce(ReduceMean, x, axes, keep_dims=True)
        variance = b.reduce(ReduceMean, centred * centred, axes, keep_dims=True)
        if epsilon_inside:
            normal = centred * b.emit(Rsqrt, variance + epsilon)
        else:
            normal = centred / (b.emit(Sqrt, variance) + epsilon)
        result: Value = _scaled_and_shifted(normal, affine)
        return result


def _scaled_and_shifted(x: Any, affine: tuple[Any, ...]) -> Any:
    if not affine:
        return x
    scale, shift = affine
    return x * scale + shift


class LocalResponseNorm(Op):
    """x/(bias + alpha·Σx²)^beta, summing over the channels within `radius`."""

    expanded_by = "ExpandNorms"

    @staticmethod
    def infer(x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> TensorType:
        check_rank(x, 4, 4)
        require(radius >= 0, "the radius must not be negative")
        return TensorType(common_dtype(FLOATS, x), x.shape)

    @staticmethod
    def run(x: Array, *, radius: int, bias: float, alpha: float, beta: float) -> Any:
        radius = min(radius, x.shape[-1])
        squares = np.pad(np.square(widened(x)), [(0, 0)] * 3 + [(radius, radius)])
        total = sum(squares[..., i : i + x.shape[-1]] for i in range(2 * radius + 1))
        return x / (bias + alpha * total) ** beta

    @staticmethod
    def expand(
        b: AbstractBuilder, x: Value, *, radius: int, bias: float, alpha: float, beta: float
    ) -> Value:
        if isinstance(channels := x.shape[-1], int):
            radius = min(radius, channels)
        squares = b.pad(x * x, [(0, 0)] * 3 + [(radius, radius)])
        total = b.slice(squares, 3, 2 * radius, None)
        for start in range(2 * radius):
            total = total + b.slice(squares, 3, start, start - 2 * radius)
        total = b.assume(total, x.shape)
        return x * b.emit(Pow, total * alpha + bias, -beta)
