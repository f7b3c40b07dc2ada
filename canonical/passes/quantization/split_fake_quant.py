"""Takes a FakeQuant apart into a Quantize and a Dequantize."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.quantization import (
    QuantizedValue,
    dequantized,
    narrowed,
    parameters_of,
    quantized,
    whole,
)
from canonical.ir import Node, Value
from canonical.ir.types import I8, I16, U8, U16, highest, lowest
from canonical.passes.quantization.switches import quantization_pass
from canonical.rewrite import Phase, Rewriter

SplitFakeQuant = quantization_pass(
    "SplitFakeQuant",
    "Turns a FakeQuant into a Quantize to integers and a Dequantize.",
    [Phase.QUANTIZE],
)


@SplitFakeQuant.rule(ops.FakeQuant)
def split_fake_quant(b: Rewriter, node: Node) -> Value | None:
    """
    Before: FQ(x)
    After:  D(Q(x))

    The scale is known, the zero point is a whole number, and the quantized values fit 16 bits. ONNX
    and TFLite need one scale and 8 bits, or the 16 that calibration gives. A clamp is added if FQ
    does not use the whole range of the integer type.
    """
    if (parameters := parameters_of(node)) is None:
        return None
    origin, step, scale, zero = parameters
    if not (step > 0).all() or not (scale > 0).all():
        return None
    zero_in = whole(-origin * step if node["inverted"] else -origin / step)
    if zero_in is None or (node["rounding"] != "up" and (zero_in != zero).any()):
        return None
    low, high = node["low"], node["high"]
    # Every quantized value and zero point is shifted by `base`, so that none is negative.
    base = int(min(low, zero_in.min(), zero.min()))
    top = max(high, zero_in.max(), zero.max()) - base
    dtype = U8 if top <= highest(U8) else U16
    is_per_tensor = not any(array.ndim for array in parameters)
    is_calibrated = node["rounding"] == "any" and not zero.any() and is_per_tensor
    signed = I8 if dtype == U8 else I16
    wants_no_zero_point = is_calibrated and (signed == I16 or not b.target.has_zero_points)
    if wants_no_zero_point and lowest(signed) <= low and high <= highest(signed):
        dtype, base = signed, 0
    elif top > highest(dtype) or (b.target.fuses_qdq and (dtype != U8 or not is_per_tensor)):
        return None
    attrs = {"dtype": dtype, "rounding": node["rounding"], "inverted": node["inverted"]}
    q = b.emit(ops.Quantize, node.inputs[0], step, narrowed(zero_in - base), **attrs)
    result = QuantizedValue(q, scale, zero - base)
    if (low, high) == (base + lowest(dtype), base + highest(dtype)):
        return result.real(b)
    if not is_per_tensor:
        return result._replace(q=b.emit(ops.Clamp, q, low=low - base, high=high - base)).real(b)
    least = float(np.float32((low - zero) * scale)) if low > base + lowest(dtype) else -np.inf
    most = float(np.float32((high - zero) * scale)) if high < base + highest(dtype) else np.inf
    return b.emit(ops.Clamp, result.real(b), low=least, high=most)


@SplitFakeQuant.rule(ops.Quantize)
def cancel_round_trip(b: Rewriter, node: Node) -> Value | None:
    """
    Before: Q(D(q))
    After:  q

    Both have the same scale and zero point.
    """
    before = dequantized(node.inputs[0])
    after = quantized(node) if before else None
    return before.q if before and after and before.has_parameters_of(after) else None
