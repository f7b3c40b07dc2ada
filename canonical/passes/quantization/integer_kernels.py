"""Makes convolutions and matrix products take integers."""

from __future__ import annotations

import math

import numpy as np

from canonical import ops
from canonical.analysis.layers import weight_axes
from canonical.analysis.quantization import (
    QuantizedValue,
    dequantized,
    narrowed,
    quantized,
    stored_weights,
    varying_axes,
)
from canonical.ir import Array, Node, Value
from canonical.ir.types import F32, I8, I32, highest, lowest
from canonical.ops.linear import LAYERS
from canonical.passes.quantization.switches import quantization_pass
from canonical.rewrite import Phase, Rewriter

# Leaves the other half of an i32 accumulator to the products.
LARGEST_BIAS = 2**30

RoundForIntegerKernels = quantization_pass(
    "RoundForIntegerKernels",
    "Rounds biases to int32, and lets integer kernels round halves in either direction.",
    [Phase.EXPAND],
    lossy=True,
)
LowerToIntegerKernels = quantization_pass(
    "LowerToIntegerKernels",
    "Makes a layer between quantized operands compute in integers.",
    [Phase.EXPAND],
)


def _operands(layer: Node) -> tuple[QuantizedValue, QuantizedValue] | None:
    """Both factors, if they are integers with one scale and zero point along each summed axis."""
    x = dequantized(layer.inputs[0])
    weights = dequantized(layer.inputs[1]) if x else None
    if not (x and weights and x.is_per_tensor and x.is_integral and weights.is_integral):
        return None
    rank = weights.q.rank
    is_regular = varying_axes(rank, weights.scale, weights.zero) <= {rank + weight_axes(layer)[1]}
    return (x, weights) if is_regular else None


def _product_scale(x: QuantizedValue, weights: QuantizedValue) -> Array:
    """s₁·s₂, computed in f32 as the runtimes do, since they check the scale of the bias by it."""
    return narrowed((x.scale.astype(F32) * weights.scale.astype(F32)).ravel()).astype(float)


@RoundForIntegerKernels.rule(ops.Quantize)
def leave_halves_to_runtime(b: Rewriter, node: Node) -> Value | None:
    """
    Before: Q(x), which rounds halves as TensorFlow does
    After:  Q(x), which may round a half either way

    The kernels of ONNX Runtime and TFLite need this freedom.
    """
    result = quantized(node) if node["rounding"] != "any" and b.target.fuses_qdq else None
    if result is None or not result.is_activation:
        return None
    # A scale computed as 1/gain may differ in its last digit from that of the D, so take the D's.
    following = next(iter(node.output.users))
    after = dequantized(following.output) if following.op is ops.Dequantize else None
    scale = after.scale if after and after.has_parameters_of(result) else result.scale
    return b.like(node, node.inputs[0], scale, rounding="any", inverted=False)


@RoundForIntegerKernels.rule(*LAYERS)
def fit_layer_to_kernel(b: Rewriter, layer: Node) -> Value | None:
    """
    Before: layer(D(q), D(W)) + b
    After:  layer(D(q), D(W)) + D(round(b/(s₁·s₂))), with a 32-bit bias

    TFLite's i8 kernels also need weights without a zero point, and no kernel takes a bias that
    overflows. The weights of such a channel are quantized again, with a scale that fits.
    """
    operands = _operands(layer)
    bias = layer.inputs[2].data if layer.inputs[2:] else np.zeros(())
    if not operands or bias is None or not b.knobs[LowerToIntegerKernels]:
        return None
    (x, weights), axis = operands, weight_axes(layer)[1]
    channels = layer.output.shape[-1]
    if not x.is_activation or not isinstance(channels, int) or not np.isfinite(bias).all():
        return None
    # With a smaller scale for the weights of a channel, its bias would overflow.
    least_scale = np.abs(bias) / (x.scale * LARGEST_BIAS)
    least_scale = least_scale.reshape(-1, 1) if axis == -2 else least_scale.ravel()
    is_asymmetric = b.target.needs_symmetric_filters and x.q.dtype == I8 and weights.zero.any()
    are_bytes = stored_weights(layer.inputs[1]) and weights.q.dtype.itemsize == 1
    if are_bytes and (is_asymmetric or (weights.scale < least_scale).any()):
        weights = _rounded_again(b, weights, axis, least_scale * 2)
    if (weights.scale < least_scale).any():
        return None
    inputs = layer.inputs[:2]
    if weights is not operands[1]:
        inputs[1] = weights.real(b)
    # TFLite's convolutions always have a bias, and Circle may get one in place of a product.
    needs_bias = layer.op is ops.Conv or (layer.op is ops.MatMul and are_bytes)
    if layer.inputs[2:] or (b.target.needs_integer_bias and needs_bias):
        scale = _product_scale(x, weights)
        q = np.rint(bias / scale) + np.zeros(channels)
        inputs.append(QuantizedValue(b.const(q, I32), scale, np.zeros(())).real(b))
    return b.like(layer, *inputs) if inputs != layer.inputs else None


def _rounded_again(
    b: Rewriter, weights: QuantizedValue, axis: int, least_scale: Array
) -> QuantizedValue:
    """The weights quantized symmetrically by output channel. One that fits keeps its scale."""
    offsets, dtype = weights.offsets(), weights.q.dtype
    others = tuple(i for i in range(offsets.ndim) if i != offsets.ndim + axis)
    reach = np.abs(offsets).max(others, keepdims=True)
    scale = np.maximum(weights.scale * np.maximum(reach / 127, 1), least_scale).astype(F32)
    zero = lowest(dtype) + 128
    q = b.const(np.rint(offsets * (weights.scale / scale)) + zero, dtype)
    return QuantizedValue(q, narrowed(scale).astype(float), np.asarray(zero, float))


@LowerToIntegerKernels.rule(*LAYERS)
def lower_to_integer_kernel(b: Rewriter, layer: Node) -> Value | None:
    """
    Before: layer(D(q), D(W))
    After:  s₁·s₂·layer(q − z₁, W − z₂), summed in i32

    No sum can overflow, and the scales are constant along the axes summed over. A bias joins the
    sum if it is an integer with the scale s₁·s₂. This is for .canon only: ONNX Runtime and the
    TFLite writer take the step themselves.
    """
    operands = None if b.target.fuses_qdq else _operands(layer)
    shape = layer.inputs[1].static_shape
    if operands is None or shape is None:
        return None
    x, weights = operands
    depth = shape[weight_axes(layer)[0]] if layer.op is ops.MatMul else math.prod(shape[:-1])
    # The dialect has ConvTranspose only for floats, which hold whole numbers as well.
    dtype = F32 if layer.op is ops.ConvTranspose else I32
    if depth * _reach(x) * _reach(weights) >= LARGEST_BIAS:
        return None
    scale, biases = _product_scale(x, weights), layer.inputs[2:]
    inputs = [x.centred(b, dtype), weights.centred(b, dtype)]
    bias = dequantized(biases[0]) if biases else None
    if bias and bias.is_integral and np.array_equal(bias.scale, scale):
        inputs.append(bias.centred(b, dtype))
        biases = []
    sums = b.emit(layer.op, *inputs, **layer.attributes)
    y = QuantizedValue(sums, scale, np.zeros(())).real(b)
    return y + biases[0] if biases else y


def _reach(x: QuantizedValue) -> float:
    """The largest that |q − zero| can be."""
    return float(max(highest(x.q.dtype) - x.zero.min(), x.zero.max() - lowest(x.q.dtype)))
