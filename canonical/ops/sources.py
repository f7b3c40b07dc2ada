"""Ops that give sizes, ranges and random numbers, and the user's custom ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from canonical.errors import RunError, require
from canonical.ir import Array, Dim, DType, Op, Shape, TensorType, Trait, Value
from canonical.ir.strings import is_utf8
from canonical.ir.types import I32
from canonical.ops.checks import check_axes, check_sizes


class SizeOf(Op):
    """The size of one axis, as an i32 scalar."""

    @staticmethod
    def infer(x: Value, *, axis: int) -> TensorType:
        check_axes([axis], x.rank)
        return TensorType(I32, ())

    @staticmethod
    def run(x: Array, *, axis: int) -> Any:
        return x.shape[axis]


class Iota(Op):
    """The i32 vector 0, 1, …, length − 1."""

    sizes = ("length",)

    @staticmethod
    def infer(*, length: Dim) -> TensorType:
        check_sizes([length], "the length")
        return TensorType(I32, (length,))

    @staticmethod
    def run(*, length: int) -> Array:
        return np.arange(length, dtype=I32)


class RandomUniform(Op):
    """Uniform random numbers from [low, high). They are not the ones that TensorFlow draws."""

    traits = (Trait.VOLATILE,)
    sizes = ("shape",)

    @staticmethod
    def infer(*, shape: Shape, dtype: DType, low: float, high: float) -> TensorType:
        check_sizes(shape, "the sizes")
        require(dtype.kind == "f", "samples are floats")
        return TensorType(dtype, shape)

    @staticmethod
    def run(*, shape: tuple[int, ...], dtype: DType, low: float, high: float) -> Any:
        samples = np.random.default_rng().uniform(low, high, shape).astype(dtype)
        return np.minimum(samples, np.nextafter(dtype.type(high), dtype.type(low)))


class RandomNormal(Op):
    """Random numbers from the standard normal distribution."""

    traits = (Trait.VOLATILE,)
    sizes = ("shape",)

    @staticmethod
    def infer(*, shape: Shape, dtype: DType) -> TensorType:
        return RandomUniform.infer(shape=shape, dtype=dtype, low=0, high=1)

    @staticmethod
    def run(*, shape: tuple[int, ...], dtype: DType) -> Array:
        return np.random.default_rng().standard_normal(shape)


class Custom(Op):
    """An opaque call to the user's op `kind`, with `options` as (name, number or string) pairs."""

    traits = (Trait.VOLATILE,)

    @staticmethod
    def infer(
        *inputs: Value,
        kind: str,
        dtype: DType,
        shape: tuple[int, ...],
        options: tuple[tuple[str, float | str], ...],
    ) -> TensorType:
        check_sizes(shape, "the sizes")
        for name, option in options:
            require(not isinstance(option, str) or is_utf8(option), f"'{name}' is not UTF-8")
        return TensorType(dtype, shape)

    @staticmethod
    def run(*inputs: Array, kind: str, **_: Any) -> Array:
        raise RunError(f"the custom op '{kind}' has no kernel here")
