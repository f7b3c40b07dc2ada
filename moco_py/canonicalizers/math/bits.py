"""Bitwise ops, and reading the bits of one type as another."""

from __future__ import annotations

import math

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import DType, Value, known
from canonical.ir.types import F16, F32, FLOATS, I16, I32, NUMBERS, U8, lowest, merge_shapes
from canonical.ops.checks import common_dtype
from moco_py.canonicalizers.helpers.registration import one_to_one
from moco_py.importer.dialect import tf_name
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

one_to_one(ops.Or, "BitwiseOr")
one_to_one(ops.Xor, "BitwiseXor")
one_to_one(ops.Not, "Invert")


def _signed(byte_count: int) -> DType:
    return np.dtype(f"i{byte_count}")


def _shift_of(b: Builder, op: TFOp) -> Value:
    """TensorFlow clamps a shift to the width of the type."""
    shift = op.input(1)
    return b.cast(b.maximum(b.minimum(shift, 8 * shift.dtype.itemsize - 1), 0), I32)


def _power_of_two(b: Builder, exponent: Value, dtype: DType) -> Value:
    powers = np.ones((), dtype) << np.arange(8 * dtype.itemsize, dtype=dtype)
    return b.gather(b.const(powers), exponent, 0)


@canonicalizer("LeftShift")
def left_shift(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    return x * _power_of_two(b, _shift_of(b, op), x.dtype)


@canonicalizer("RightShift")
def right_shift(b: Builder, op: TFOp) -> Value:
    """The highest power of two is beyond a signed type, so that shift takes two divisions."""
    x, shift = op.input(0), _shift_of(b, op)
    first = b.minimum(shift, 8 * x.dtype.itemsize - 2)
    x //= _power_of_two(b, first, x.dtype)
    rest = shift - first
    return x if rest.scalar == 0 else x // _power_of_two(b, rest, x.dtype)


def _split_words(b: Builder, x: Value, byte_count: int) -> Value:
    """x shifted right by 0, 1, 2, … words, on a new last axis. The caller drops the high bits."""
    scales = [256**start for start in range(0, x.dtype.itemsize, byte_count)]
    return b.unsqueeze(x, [-1]) // b.const(scales, x.dtype)


def _join_words(b: Builder, words: Value, dtype: DType) -> Value:
    """The last axis holds signed words, the lowest first."""
    count = dtype.itemsize // words.dtype.itemsize
    base = 256**words.dtype.itemsize
    merge_shapes(words.shape[-1:], [count])
    *lower, result = b.split(b.cast(words, dtype), -1, [1] * count)
    for word in reversed(lower):
        result = result * base + word % base
    return b.squeeze(result, [-1])


@canonicalizer("PopulationCount")
def population_count(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    signed = b.cast(x, _signed(x.dtype.itemsize))
    octets = b.cast(_split_words(b, signed, 1), I32) % 256
    bits_in_octet = b.const([n.bit_count() for n in range(256)], I32)
    counts = b.gather(bits_in_octet, octets, 0)
    return b.cast(b.reduce(ops.ReduceSum, counts, [-1]), U8)


class FloatFormat:
    """Converts between floats and their IEEE 754 bits, by arithmetic that is exact."""

    def __init__(self, b: Builder, dtype: DType) -> None:
        limits = np.finfo(dtype)
        self.b, self.dtype = b, dtype
        # The dtypes to compute in.
        self.floats = F32 if dtype == F16 else dtype
        self.integers = _signed(self.floats.itemsize)
        # What the lowest bit of the exponent field is worth.
        self.unit = 1 << limits.nmant
        self.bias = limits.maxexp - 1
        # The exponent field of the infinities and NaNs.
        self.top_field = 2 * limits.maxexp - 1
        self.sign_bit = int(lowest(_signed(dtype.itemsize)))

    def _scale(self, field: Value) -> Value:
        """What the implied leading digit is worth, for an exponent field."""
        powers = [2.0 ** (max(n, 1) - self.bias) for n in range(self.top_field)]
        return self.b.gather(self.b.const([*powers, math.inf], self.floats), field, 0)

    def _field(self, size: Value) -> Value:
        """The exponent field of a finite size, or 1 for zero and the subnormals.

        It is found by binary search, since runtimes round a logarithm differently.
        """
        b = self.b
        field = b.const(0, I32)
        for bit in reversed(range(self.top_field.bit_length())):
            higher = field + (1 << bit)
            field = b.select(b.less(size, self._scale(higher)), field, higher)
        return b.cast(b.maximum(field, 1), self.integers)

    def decode(self, bits: Value) -> Value:
        b = self.b
        bits = b.cast(bits, self.integers)
        field = bits // self.unit % (self.top_field + 1)
        fraction = bits % self.unit
        digits = b.cast(fraction + b.minimum(field, 1) * self.unit, self.floats)
        size = digits / self.unit * self._scale(field)
        size = b.select(b.equal(field, self.top_field) & b.less(0, fraction), math.nan, size)
        return b.cast(b.select(b.less(bits, 0), -size, size), self.dtype)

    def encode(self, x: Value) -> Value:
        """Arithmetic cannot tell NaNs apart, so each gives the bits of the usual quiet one."""
        b = self.b
        x = b.cast(x, self.floats)
        is_finite = b.less(b.emit(ops.Abs, x), math.inf)
        size = b.select(is_finite, b.emit(ops.Abs, x), 0)
        field = self._field(size)
        digits = b.cast(size / self._scale(field) * self.unit, self.integers)
        quiet_bit = b.cast(b.emit(ops.NotEqual, x, x), self.integers) * (self.unit // 2)
        special = quiet_bit + self.top_field * self.unit
        bits = b.select(is_finite, (field - 1) * self.unit + digits, special)
        is_negative = b.less(x, 0) | b.less(1 / x, 0)  # The second test finds −0.
        bits = b.select(is_negative, bits + self.sign_bit, bits)
        return b.cast(bits, I16) if self.dtype == F16 else bits


@canonicalizer("NextAfter")
def next_after(b: Builder, op: TFOp) -> Value:
    """Neighbouring floats have neighbouring bits."""
    x, goal = op.inputs
    layout = FloatFormat(b, common_dtype(FLOATS, x, goal))
    is_negative = b.less(b.select(b.equal(x, 0), goal, x), 0)
    grows = b.select(is_negative, b.less(goal, x), b.less(x, goal))
    bits = b.cast(layout.encode(b.emit(ops.Abs, x)), layout.integers)
    size = layout.decode(b.select(grows, bits + 1, bits - 1))
    moved = b.select(is_negative, -size, size)
    differs = b.less(x, goal) | b.less(goal, x)
    goal_unless_nan = b.select(b.equal(x, x), goal, x)
    return b.select(differs, moved, goal_unless_nan)


@canonicalizer("Bitcast")
def bitcast(b: Builder, op: TFOp) -> Value:
    """The bytes are in little-endian order."""
    op.refuse_bfloat16()
    x, dtype = op.input(0), op.dtype("type")
    source = common_dtype(NUMBERS, x)
    require(dtype.kind in NUMBERS, f"cannot give {dtype}")
    if dtype == source:
        return x
    if (array := known(x)) is not None and dtype.itemsize == source.itemsize:
        return b.const(array.view(dtype))
    bits = FloatFormat(b, source).encode(x) if source.kind == "f" else x
    bits = b.cast(bits, _signed(source.itemsize))
    if dtype.itemsize < source.itemsize:
        bits = b.cast(_split_words(b, bits, dtype.itemsize), _signed(dtype.itemsize))
    elif dtype.itemsize > source.itemsize:
        bits = _join_words(b, bits, _signed(dtype.itemsize))
    return FloatFormat(b, dtype).decode(bits) if dtype.kind == "f" else b.cast(bits, dtype)


@canonicalizer("BitwiseAnd")
def bitwise_and(b: Builder, op: TFOp) -> Value:
    """Keras's argmax asks for a float's sign bit, which takes none of the work on its others."""
    bits, mask = op.inputs
    is_sign_mask = mask.dtype == I32 and not mask.rank and mask.scalar == lowest(I32)
    if is_sign_mask and _reads_encoded_floats(op) and (signed := bits.produced_by(ops.Select)):
        is_negative = signed.inputs[0]  # That Select is the last step of `FloatFormat.encode`.
        return b.select(is_negative, mask, b.const(0, I32))
    return b.emit(ops.And, bits, mask)


def _reads_encoded_floats(op: TFOp) -> bool:
    source = op.node.inputs[0].node
    if source is None or not source.op.is_foreign:
        return False
    return tf_name(source) == "Bitcast" and source.inputs[0].dtype == F32
