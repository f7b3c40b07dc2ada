"""Quantized patterns that OpenVINO gets wrong as it looks for integer kernels."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Array, Node, Trait, Value
from canonical.ops.linear import LAYERS


def _unpacked(x: Value) -> Array | None:
    """The weights that x dequantizes, with one operator or with arithmetic."""
    node = x.produced_by(ops.Dequantize, ops.Widen, ops.Cast, ops.Sub, ops.Mul)
    if node is None or any(one.data is None for one in node.inputs[1:]):
        return x.data
    stored = _unpacked(node.inputs[0])
    parameters = [one.data for one in node.inputs[1:]]
    return None if stored is None else node.op.run(stored, *parameters, **node.attrs)


def has_scales_along_its_depth(product: Node) -> bool:
    scaling = product.inputs[1].produced_by(ops.Dequantize, ops.Mul)
    if scaling is None:
        return False
    depth = -1 if product["transpose_y"] else -2
    varies = (1, 1, *scaling.inputs[1].shape)[depth] != 1
    return varies and _unpacked(product.inputs[1]) is not None


def multiply_by_float_weights(b: Builder, product: Node) -> Value:
    """It takes the scales of int8 weights to be those of the output's channels."""
    x, weights, *bias = product.inputs
    return b.like(product, x, b.const(_unpacked(weights), weights.dtype), *bias)


def scales_a_shared_layer(node: Node) -> bool:
    """It merges the factor into the layer's scale, which changes what the other readers get."""
    x, *factors = node.inputs
    layer = x.produced_by(*LAYERS)
    is_quantized = layer is not None and layer.inputs[0].produced_by(ops.Dequantize) is not None
    return is_quantized and len(x.users) > 1 and all(one.data is not None for one in factors)


def clamps_quantized_values(clamp: Node) -> bool:
    """It clamps the integers instead, at bounds that it has rounded."""
    reached = [clamp.inputs[0]]
    for x in reached:
        if x.produced_by(ops.Dequantize):
            return True
        keeps_integers = x.produced_by(ops.MaxPool, ops.Pad, ops.Relu)
        if x.node and (keeps_integers or Trait.MOVES in x.node.op.traits):
            reached += [one for one in x.node.inputs if one not in reached]
    return False


def clamps_quantized_values_to_floats(clamp: Node) -> bool:
    """Before a quantizer, a TFLite file has an integer operator for it."""
    is_quantized_again = all(user.op is ops.Quantize for user in clamp.output.users)
    return not is_quantized_again and clamps_quantized_values(clamp)


def clamp_by_maxima(b: Builder, clamp: Node) -> Value:
    """It would make a Clamp again of a maximum and a minimum."""
    x, low, high = clamp.inputs[0], clamp["low"], clamp["high"]
    return -b.maximum(-b.maximum(x, low), -high)


def fills_around_quantized_values(pad: Node) -> bool:
    """It makes the Pad part of the next convolution, which pads with zeros."""
    return len(pad.inputs) > 1 and bool(pad.inputs[0].produced_by(ops.Dequantize))


def requantizes_a_concat(quantize: Node) -> bool:
    """It crashes as it loads such a file."""
    dequantize = quantize.inputs[0].produced_by(ops.Dequantize)
    earlier = dequantize and dequantize.inputs[0].produced_by(ops.Quantize)
    return bool(earlier and earlier.inputs[0].produced_by(ops.Concat))
