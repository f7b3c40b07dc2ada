"""Ops that quantize and dequantize, and ops that unpack compressed weights.

Scales and zero points are float inputs that broadcast to the shape of x, so they may be per tensor
or per channel. `rounding` says how halves are rounded: up, even, away (from zero), or any, which
leaves the choice to the runtime.

Dividing by a scale and multiplying by its reciprocal can round differently, and TensorFlow does
both. With `inverted`, an op takes the reciprocal of the scale, and multiplies by it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from canonical.errors import require
from canonical.ir import Array, DType, Op, TensorType, Trait, Value
from canonical.ir.dims import ceil_div
from canonical.ir.types import FLOATS, I32, NUMBERS, U8
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.activations import Clamp
from canonical.ops.checks import check_choice, check_within, common_dtype
from canonical.ops.elementwise import Abs, Cast, Floor, Round, Sign


def _check_parameters(x: Value, *parameters: Value) -> DType:
    check_within(x, "the scale and zero point", *parameters)
    return common_dtype(FLOATS, *parameters)


def _just_under_half(dtype: DType) -> Any:
    """Adding ½ itself would carry the number just below ½ up to 1."""
    return np.nextafter(dtype.type(0.5), dtype.type(0))


def rounded(x: Any, rounding: str) -> Any:
    if rounding == "up":
        return np.floor(x + 0.5)
    if rounding == "away":
        return np.sign(x) * np.floor(np.abs(x) + _just_under_half(x.dtype))
    return np.rint(x)


def build_rounded(b: AbstractBuilder, x: Value, rounding: str) -> Value:
    if rounding == "up":
        return b.emit(Floor, x + 0.5)
    if rounding == "away":
        return b.emit(Sign, x) * b.emit(Floor, b.emit(Abs, x) + _just_under_half(x.dtype))
    return b.emit(Round, x)


def _minus(x: Value, y: Value) -> Value:
    return x if y.scalar == 0 else x - y


def _scaled(x: Value, factor: Value, multiplies: bool = True) -> Value:
    if factor.scalar == 1:
        return x
    return x * factor if multiplies else x / factor


def _saturation(integers: DType, floats: DType) -> tuple[float, float]:
    """The lowest and highest float that can be cast to `integers` without overflow."""
    limits = np.iinfo(integers)
    high = floats.type(limits.max)
    if int(high) > limits.max:  # The limit was rounded up.
        high = np.nextafter(high, 0)
    return float(limits.min), float(high)


class FakeQuant(Op):
    """Quantizes x and dequantizes it: round(clamp((x − origin)/step, low, high) − zero)·scale.

    `low`, `high` and the elements of `zero` are whole numbers.
    """

    traits = (Trait.ELEMENTWISE, Trait.KEEPS_CONSTANTS)
    expanded_by = "ExpandFakeQuant"

    @staticmethod
    def infer(
        x: Value,
        origin: Value,
        step: Value,
        scale: Value,
        zero: Value,
        *,
        low: int,
        high: int,
        rounding: str,
        inverted: bool,
    ) -> TensorType:
        check_choice("rounding", rounding, "up", "even", "away", "any")
        require(low <= high, "low must not exceed high")
        return TensorType(_check_parameters(x, x, origin, step, scale, zero), x.shape)

    @staticmethod
    def run(
        x: Array,
        origin: Array,
        step: Array,
        scale: Any,
        zero: Array,
        *,
        low: int,
        high: int,
        rounding: str,
        inverted: bool,
    ) -> Any:
        steps = (x - origin) * step if inverted else (x - origin) / step
        return rounded(np.clip(steps, float(low), float(high)) - zero, rounding) * scale

    @staticmethod
    def expand(
        b: AbstractBuilder,
        x: Value,
        origin: Value,
        step: Value,
        scale: Value,
        zero: Value,
        *,
        low: int,
        high: int,
        rounding: str,
        inverted: bool,
    ) -> Value:
        steps = _scaled(_minus(x, origin), step, inverted)
        steps = b.emit(Clamp, steps, low=float(low), high=float(high))
        return _scaled(build_rounded(b, _minus(steps, zero), rounding), scale)


class Quantize(Op):
    """round(x/scale) + zero, saturated to the integer `dtype`. The zero point is a whole number."""

    traits = (Trait.ELEMENTWISE,)

    @staticmethod
    def infer(
        x: Value, scale: Value, zero: Value, *, dtype: DType, rounding: str, inverted: bool
    ) -> TensorType:
        check_choice("rounding", rounding, "up", "even", "away", "any")
        require(dtype.kind in "iu", "quantized values are integers")
        _check_parameters(x, x, scale, zero)
        return TensorType(dtype, x.shape)

    @staticmethod
    def run(
        x: Array, scale: Array, zero: Array, *, dtype: DType, rounding: str, inverted: bool
    ) -> Any:
        quantized = rounded(x * scale if inverted else x / scale, rounding) + zero
        return np.clip(quantized, *_saturation(dtype, x.dtype))

    @staticmethod
    def expand(
        b: AbstractBuilder,
        x: Value,
        scale: Value,
        zero: Value,
        *,
        dtype: DType,
        rounding: str,
        inverted: bool,
    ) -> Value:
        quantized = build_rounded(b, _scaled(x, scale, inverted), rounding)
        low, high = _saturation(dtype, x.dtype)
        quantized = quantized if zero.scalar == 0 else quantized + zero
        return b.cast(b.emit(Clamp, quantized, low=low, high=high), dtype)


class Dequantize(Op):
    """The real number (quantized − zero)·scale, in the dtype of the scale.

    The quantized values may be floats, as they are after an average.
    """

    traits = (Trait.ELEMENTWISE, Trait.KEEPS_CONSTANTS)

    @staticmethod
    def infer(quantized: Value, scale: Value, zero: Value) -> TensorType:
        common_dtype(NUMBERS, quantized)
        return TensorType(_check_parameters(quantized, scale, zero), quantized.shape)

    @staticmethod
    def run(quantized: Array, scale: Array, zero: Array) -> Any:
        return (quantized.astype(scale.dtype) - zero) * scale

    @staticmethod
    def expand(b: AbstractBuilder, quantized: Value, scale: Value, zero: Value) -> Value:
        if quantized.data is None:
            floats = b.cast(quantized, scale.dtype)
        else:  # A Cast would be folded, and the file would hold the weights as floats.
            floats = b.emit(Widen, quantized, dtype=scale.dtype)
        return _scaled(_minus(floats, zero), scale)


class Widen(Op):
    """A Cast that is never folded, so that a constant keeps its smaller dtype in the file."""

    traits = (Trait.ELEMENTWISE, Trait.KEEPS_CONSTANTS)
    infer = staticmethod(Cast.infer)
    run = staticmethod(Cast.run)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, dtype: DType) -> Value:
        return b.cast(x, dtype)


class UnpackSigns(Op):
    """A tensor of `shape` from a u8 vector: +1 for each set bit, else −1; lowest bits first."""

    traits = (Trait.KEEPS_CONSTANTS,)

    @staticmethod
    def infer(bits: Value, *, shape: tuple[int, ...], dtype: DType) -> TensorType:
        wanted = TensorType(U8, (ceil_div(math.prod(shape), 8),))
        require(bits.type == wanted, f"needs {wanted}, not {bits.type}")
        require(dtype.kind in "fi", "the result must be signed")
        return TensorType(dtype, shape)

    @staticmethod
    def run(bits: Array, *, shape: tuple[int, ...], dtype: DType) -> Any:
        unpacked = np.unpackbits(bits, count=math.prod(shape), bitorder="little")
        return unpacked.reshape(shape).astype(dtype) * 2 - 1

    @staticmethod
    def expand(b: AbstractBuilder, bits: Value, *, shape: tuple[int, ...], dtype: DType) -> Value:
        every_byte = UnpackSigns.run(np.arange(256, dtype=U8), shape=(256, 8), dtype=dtype)
        signs = b.gather(b.const(every_byte), b.emit(Widen, bits, dtype=I32), 0)
        used = b.slice(b.reshape(signs, [-1]), 0, 0, math.prod(shape))
        return b.reshape(used, shape)
