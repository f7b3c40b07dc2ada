"""Reads a float tensor as quantized values with a known scale and zero point.

Q stands for a Quantize, and D for a Dequantize.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis.neighbours import reaches
from canonical.builder import Builder
from canonical.ir import Array, DType, Node, Trait, Value, known
from canonical.ir.types import F32, F64, I8, I16, I32, U8, U16, highest, lowest
from canonical.ops.linear import LAYERS

# Zero points are worked out in single precision, so they are whole numbers only to within this.
WHOLE_TOLERANCE = 0.01
# A number that is within this share of a step of a quantized value counts as that value.
STEP_TOLERANCE = 1e-4
# In a graph with this note, a layer on int8 weights may round its float input as it runs.
DYNAMIC_RANGE_NOTE = "dynamic_range"
AVERAGES = (ops.AvgPool, ops.ReduceMean, ops.Resize)
_KEEP_PARAMETERS = (
    *AVERAGES,
    ops.Pad,
    ops.Relu,
    ops.Clamp,
    ops.MaxPool,
    ops.ReduceMax,
    ops.ReduceMin,
)


class QuantizedValue(NamedTuple):
    """Stands for (q − zero)·scale.

    The scale and the zero point are its "parameters". They are float64, and broadcast against q.
    """

    q: Value
    scale: Array
    zero: Array

    @property
    def is_per_tensor(self) -> bool:
        return not self.scale.ndim and not self.zero.ndim

    @property
    def is_integral(self) -> bool:
        """Whether q is of an integer type that also holds the zero point."""
        dtype, zero = self.q.dtype, self.zero
        if dtype.kind == "f":
            return False
        is_whole = zero == np.rint(zero)
        is_in_range = (lowest(dtype) <= zero) & (zero <= highest(dtype))
        return bool((is_whole & is_in_range).all())

    @property
    def is_plain(self) -> bool:
        """Whether the kernels of every target take this as an activation."""
        return self.is_per_tensor and self.is_integral and self.q.dtype.itemsize == 1

    @property
    def is_activation(self) -> bool:
        """Whether it is plain, or of the 16 bits without a zero point that some kernels take."""
        is_wide = self.q.dtype == I16 and self.is_per_tensor and not self.zero.any()
        return is_wide or self.is_plain

    @property
    def span(self) -> tuple[Any, Any]:
        """The lowest and highest real numbers that the integer type of q can stand for."""
        dtype = self.q.dtype
        return (lowest(dtype) - self.zero) * self.scale, (highest(dtype) - self.zero) * self.scale

    def has_parameters_of(self, other: QuantizedValue) -> bool:
        return (
            self.q.dtype == other.q.dtype
            and np.array_equal(self.zero, other.zero)
            and self.scale.shape == other.scale.shape
            and bool((np.abs(self.scale - other.scale) <= 1e-6 * other.scale).all())
        )

    def is_constant_along(self, axes: Iterable[int]) -> bool:
        return not varying_axes(self.q.rank, self.scale, self.zero).intersection(axes)

    def offsets(self) -> Array:
        """q − zero as an array, for a constant q."""
        assert self.q.data is not None
        return np.asarray(self.q.data.astype(I32) - self.zero.astype(I32))

    def cast(self, b: Builder, dtype: DType) -> Value:
        """q in a wider dtype. A constant stays narrow in the file."""
        if self.q.data is None or self.q.dtype == dtype:
            return b.cast(self.q, dtype)
        return b.emit(ops.Widen, self.q, dtype=dtype)

    def centred(self, b: Builder, dtype: DType) -> Value:
        """q − zero, computed in `dtype`."""
        q = self.cast(b, dtype)
        return q - self.zero if self.zero.any() else q

    def mapped(self, factor: Array, shift: Array) -> QuantizedValue | None:
        """The same q, standing for factor·x + shift, for a positive factor and no epsilon."""
        if not (factor > 0).all():
            return None
        scale = self.scale * factor
        if is_epsilon(shift / scale):
            return None
        zero = self.zero - shift / scale
        # Rounding the zero point may change the result by no more than float rounding would.
        nearest = whole(zero, STEP_TOLERANCE)
        return QuantizedValue(
            self.q, narrowed(scale), narrowed(zero if nearest is None else nearest)
        )

    def real(self, b: Builder) -> Value:
        """The real numbers, from a Dequantize."""
        if self.q.dtype == F32 and (self.scale == 1).all() and not self.zero.any():
            return self.q
        return b.emit(ops.Dequantize, self.q, b.const(self.scale, F32), b.const(self.zero, F32))

    def round_trip(self, b: Builder, x: Value) -> Value:
        """D(Q(x)), with this dtype, scale and zero point."""
        attrs = {"dtype": self.q.dtype, "rounding": "any", "inverted": False}
        q = b.emit(ops.Quantize, x, self.scale, self.zero, **attrs)
        return self._replace(q=q).real(b)


def narrowed(array: Array) -> Array:
    """The smallest array that broadcasts to the same effect."""
    array = np.asarray(array)
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if (array == first).all():
            array = first
    while array.shape[:1] == (1,):
        array = array[0, ...]
    return array


def varying_axes(rank: int, *arrays: Array) -> set[int]:
    """The axes of a tensor of this rank along which any of the broadcast arrays varies."""
    return {rank - x.ndim + axis for x in arrays for axis, n in enumerate(x.shape) if n != 1}


def is_epsilon(steps: Array) -> bool:
    """Whether a number that is not zero would count as zero. It may keep a divisor from that."""
    return bool(((steps != 0) & (np.abs(steps) <= STEP_TOLERANCE)).any())


def whole(numbers: Array, tolerance: float = WHOLE_TOLERANCE) -> Array | None:
    """The nearest whole numbers, if all are within the tolerance."""
    nearest = np.asarray(np.rint(numbers))
    return nearest if (np.abs(numbers - nearest) <= tolerance).all() else None


def parameters_of(node: Node) -> list[Array] | None:
    """The inputs after the first in float64, if they are known, finite and f32.

    They are the scale and zero point of a Q or a D, and the origin, step, scale and zero point of a
    FakeQuant.
    """
    parameters = []
    for operand in node.inputs[1:]:
        array = known(operand)
        if array is None or array.dtype != F32 or not array.size or not np.isfinite(array).all():
            return None
        parameters.append(narrowed(array).astype(F64))
    return parameters


def dequantized(value: Value) -> QuantizedValue | None:
    """What the value was dequantized from, if the scale is known and positive."""
    node = value.produced_by(ops.Dequantize)
    if node is None or not (parameters := parameters_of(node)):
        return None
    scale, zero = parameters
    return QuantizedValue(node.inputs[0], scale, zero) if (scale > 0).all() else None


def quantized(node: Node | None) -> QuantizedValue | None:
    """The result of a Q with a known, positive scale."""
    if node is None or node.op is not ops.Quantize or not (parameters := parameters_of(node)):
        return None
    scale, zero = parameters
    if not (scale > 0).all():
        return None
    if node["inverted"]:
        scale = np.asarray(1 / scale)
    return QuantizedValue(node.output, scale, zero)


def stored_weights(value: Value) -> QuantizedValue | None:
    """What the value was dequantized from, if that is constant integers of 8 or 16 bits."""
    weights = dequantized(value)
    if weights is None or weights.q.data is None:
        return None
    return weights if weights.q.dtype.itemsize <= 2 and weights.is_integral else None


def store(b: Builder, offsets: Array, scale: Array) -> Value | None:
    """offsets·scale, as a Dequantize of the narrowest integers. The scale may be 0 or negative.

    Kernels are fastest with no zero point, then with one for the tensor, then one for each channel.
    """
    if (scale <= 0).any():
        offsets = offsets * np.sign(scale).astype(I32)
        scale = np.where(scale == 0, np.abs(scale).max() or 1, np.abs(scale))
    if scale.min() < np.finfo(F32).tiny or scale.max() > np.finfo(F32).max:
        return None
    scale = narrowed(scale)
    shared = tuple(set(range(offsets.ndim)) - varying_axes(offsets.ndim, scale))
    for signed, unsigned in (I8, U8), (I16, U16):
        if np.abs(offsets).max() <= highest(signed):
            return QuantizedValue(b.const(offsets, signed), scale, np.zeros(())).real(b)
        for axes in (None, shared):
            zero = -offsets.min(axes, keepdims=True, initial=0)
            if (q := offsets + zero).max() <= highest(unsigned):
                return QuantizedValue(b.const(q, unsigned), scale, narrowed(zero)).real(b)
    return None


def lacks_quantizer(y: Value, wanted: QuantizedValue) -> bool:
    """Whether y is needed as integers, and is not yet quantized with the `wanted` parameters."""
    following = quantized(y.only_user)
    return not (following and following.has_parameters_of(wanted)) and feeds_integers(y)


def feeds_integers(value: Value) -> bool:
    """Whether a layer or a quantizer soon reads the value, through ops that can take integers."""

    def needs_integers(node: Node, _: Value) -> bool:
        return node.op in (*LAYERS, ops.Quantize, ops.FakeQuant)

    def passes_integers_on(node: Node) -> bool:
        is_arithmetic = node.op in (ops.Add, ops.Sub, ops.Mul)
        return is_arithmetic or node.op in _KEEP_PARAMETERS or Trait.MOVES in node.op.traits

    return reaches(value, goal=needs_integers, through=passes_integers_on)
