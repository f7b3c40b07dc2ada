"""Ops that quantize, dequantize or do both.

Each follows the arithmetic of TensorFlow's kernel step by step, since in any other order some
values would round the other way. A range may be computed at run time.
"""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import DType, Operand, Value
from canonical.ir.types import F32, highest, lowest, merge_shapes, normalize_axis
from canonical.ops.checks import check_rank
from canonical.ops.quantization import build_rounded
from moco_py.canonicalizers.quantization.ranges import Range, quantize
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

ROUNDINGS = {"HALF_TO_EVEN": "even", "HALF_UP": "up", "HALF_AWAY_FROM_ZERO": "away"}


def _against(b: Builder, parameter: Value, x: Value, axis: int) -> Value:
    """A parameter shaped to broadcast against x. TensorFlow's axis −1 means the whole tensor."""
    if axis == -1:
        return b.reshape(parameter, [])
    merge_shapes(parameter.shape, [x.shape[normalize_axis(axis, x.rank)]])
    return b.along_axis(parameter, axis, x.rank)


def _given_range(b: Builder, op: TFOp, axis: int) -> tuple[Value, Value]:
    x = op.input(0)
    return _against(b, op.input(1), x, axis), _against(b, op.input(2), x, axis)


def _symmetric_gains(
    b: Builder, low: Value, high: Value, first: int, last: int
) -> tuple[Value, Value]:
    """The factors that take `low` to the quantized value `first`, and `high` to `last`."""
    unlimited = np.finfo(low.dtype).max

    def gain(end: Value, quantized: float) -> Value:
        same_sign = b.less(0, end * quantized)
        return b.select(same_sign, quantized / end, unlimited)

    return gain(low, float(first)), gain(high, float(last))


@canonicalizer(
    "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"
)
def fake_quant(b: Builder, op: TFOp) -> Value:
    """The range is nudged so that 0.0 stays exact. A range from 0 to 0 gives zeros."""
    x, bits = op.input(0), op["num_bits"]
    first = 1 if op["narrow_range"] else 0
    require(2 <= bits <= 16, f"needs 2 to 16 bits, not {bits}")
    if op.type.endswith("Args"):
        require(op["min"] < op["max"], "its min must be below its max")
        low, high = b.const(op["min"], F32), b.const(op["max"], F32)
    elif op.type.endswith("PerChannel"):
        check_rank(x, 1)
        low, high = _given_range(b, op, x.rank - 1)
    else:
        low, high = _given_range(b, op, -1)
    steps = 2**bits - 1 - first
    scale = (high - low) / steps
    width = b.select(b.equal(low, high), 1, high - low)
    nudged = b.emit(ops.Clamp, first - low / (width / steps), low=first, high=first + steps)
    zero = build_rounded(b, nudged, "away") - first
    inverted = not op.type.endswith("Vars")
    step = steps / width if inverted else width / steps
    attrs = {"low": 0, "high": steps, "rounding": "up", "inverted": inverted}
    return b.emit(ops.FakeQuant, x, 0 - zero * scale, step, scale, zero, **attrs)


@canonicalizer(
    "QuantizeAndDequantize",
    "QuantizeAndDequantizeV2",
    "QuantizeAndDequantizeV3",
    "QuantizeAndDequantizeV4",
)
def quantize_and_dequantize(b: Builder, op: TFOp) -> Value:
    x, axis, signed = op.input(0), op.get("axis", -1), op["signed_input"]
    bits = op.number(3) if op.type.endswith("V3") else op["num_bits"]
    require(0 < bits < 63 - signed, f"cannot have {bits} bits")
    narrow = op.get("narrow_range", False)
    if signed:
        first, last = narrow - 2 ** (bits - 1), 2 ** (bits - 1) - 1
    else:
        first, last = 0, 2**bits - 1
    rounding = "even"
    if op.get("round_mode") is not None:
        rounding = ROUNDINGS[op.choice("round_mode", "HALF_TO_EVEN", "HALF_UP")]
    low, high = _range_to_cover(b, op, axis)
    from_low, from_high = _symmetric_gains(b, low, high, first, last)
    gain = b.minimum(from_low, from_high)
    scale = b.select(b.less(from_low, from_high), low / float(first), high / float(last))
    # Without a given range TensorFlow does not clamp, which shows if only one sign fits the range.
    if not op["range_given"] and 0 in (first, last):
        return build_rounded(b, x * gain, rounding) * scale
    attrs = {"low": first, "high": last, "rounding": rounding, "inverted": True}
    return b.emit(ops.FakeQuant, x, 0, gain, scale, 0, **attrs)


def _range_to_cover(b: Builder, op: TFOp, axis: int) -> tuple[Value, Value]:
    x = op.input(0)
    listed_low, listed_high = op.get("input_min"), op.get("input_max")
    if not op["range_given"]:
        kept = None if axis == -1 else normalize_axis(axis, x.rank)
        axes = [other for other in range(x.rank) if other != kept]
        low = b.reduce(ops.ReduceMin, x, axes, keep_dims=axis != -1)
        high = b.reduce(ops.ReduceMax, x, axes, keep_dims=axis != -1)
        return low, high
    if len(op.arguments) == 1:
        return b.const(listed_low, x.dtype), b.const(listed_high, x.dtype)
    return _given_range(b, op, axis)


@canonicalizer("QuantizeV2")
def quantize_v2(b: Builder, op: TFOp) -> list[Value]:
    """The range is widened to hold zero, and to have a width."""
    x, dtype, axis, narrow = op.input(0), op.dtype("T"), op["axis"], op["narrow_range"]
    mode = op.choice("mode", "MIN_COMBINED", "MIN_FIRST", "SCALED")
    modes = ["HALF_AWAY_FROM_ZERO"]
    if mode == "SCALED":
        modes.append("HALF_TO_EVEN")
    rounding = ROUNDINGS[op.choice("round_mode", *modes)]
    low, high = _given_range(b, op, axis)
    magnitude = b.maximum(b.maximum(b.emit(ops.Abs, low), b.emit(ops.Abs, high)), 1)
    low = b.minimum(low, 0)
    high = b.maximum(b.maximum(high, low + magnitude * op["ensure_minimum_range"]), 0)
    if mode == "SCALED":
        first, last = lowest(dtype) + narrow, highest(dtype)
        gain = b.minimum(*_symmetric_gains(b, low, high, first, last))
        low, high = float(first) / gain, float(last) / gain
        quantized = quantize(b, b.maximum(x, low) if narrow else x, gain, 0, dtype, rounding)
    elif mode == "MIN_FIRST":
        quantized = Range(b, low, high, dtype).quantize(x)
    else:
        quantized = _quantize_from_minimum(b, x - low, Range(b, low, high, dtype).gain, dtype)
    shape = [] if axis == -1 or x.shape[axis] == 1 else [-1]
    return [quantized, b.reshape(low, shape), b.reshape(high, shape)]


def _quantize_from_minimum(b: Builder, excess: Value, gain: Operand, dtype: DType) -> Value:
    if dtype.kind == "u":
        return quantize(b, excess, gain, 0, dtype, "up")
    return quantize(b, excess * gain + float(lowest(dtype)), 1, 0, dtype, "away")


@canonicalizer("Dequantize")
def dequantize(b: Builder, op: TFOp) -> Value:
    quantized, narrow = op.input(0), op["narrow_range"]
    mode = op.choice("mode", "MIN_COMBINED", "MIN_FIRST", "SCALED")
    low, high = _given_range(b, op, op["axis"])
    first, last = lowest(quantized.dtype), highest(quantized.dtype)
    span = Range(b, low, high, quantized.dtype)
    if mode == "MIN_FIRST":
        return span.dequantize(quantized)
    if mode == "MIN_COMBINED":
        return b.emit(ops.Dequantize, quantized, span.scale, b.const(first, F32)) + low
    scale = high / float(last)
    if first:
        scale = b.maximum(low / float(first + narrow), scale)
    return b.emit(ops.Dequantize, quantized, scale, b.const(0, F32))


def _scale_and_zero_point(b: Builder, op: TFOp) -> tuple[Value, Value]:
    scale, zero = _given_range(b, op, op["quantization_axis"])
    return scale, b.cast(zero, F32)


@canonicalizer("UniformQuantize")
def uniform_quantize(b: Builder, op: TFOp) -> Value:
    scale, zero = _scale_and_zero_point(b, op)
    dtype, low, high = op.dtype("Tout"), op["quantization_min_val"], op["quantization_max_val"]
    quantized = quantize(b, op.input(0), 1 / scale, zero, dtype, "up")
    if low <= lowest(dtype) and high >= highest(dtype):
        return quantized
    return b.emit(ops.Clamp, quantized, low=max(low, lowest(dtype)), high=min(high, highest(dtype)))


@canonicalizer("UniformDequantize", ignores=["quantization_min_val", "quantization_max_val"])
def uniform_dequantize(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.Dequantize, op.input(0), *_scale_and_zero_point(b, op))
