"""Quantized patterns that OpenVINO gets wrong as it looks for integer kernels."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.axes import behind_selections
from canonical.analysis.neighbours import MAX_VISITED, reaches
from canonical.builder import Builder
from canonical.formats.legalizations.copies import read_copies_of
from canonical.ir import Array, Node, Trait, Value
from canonical.ir.types import I16, U16
from canonical.ops.linear import LAYERS

_UNPACKING = (ops.Dequantize, ops.Widen, ops.Cast, ops.Sub, ops.Mul)


def is_constant(x: Value) -> bool:
    """Compressed constants count too."""
    for _ in range(len(_UNPACKING)):
        node = x.produced_by(*_UNPACKING)
        if node is None or any(one.data is None for one in node.inputs[1:]):
            break
        x = node.inputs[0]
    return x.data is not None


def merged_into(node: Node) -> Node | None:
    """The op that comes before a chain of elementwise steps. OpenVINO merges them into it."""
    source: Node | None = node
    for _ in range(MAX_VISITED):
        if source is None or {Trait.ELEMENTWISE, Trait.RESHAPES}.isdisjoint(source.op.traits):
            return source
        computed = [x for x in source.inputs if not is_constant(x)]
        source = computed[0].node if len(computed) == 1 else None
    return None


def _unpacked(x: Value) -> Array | None:
    """The weights that x dequantizes, with one operator or with arithmetic."""
    node = x.produced_by(*_UNPACKING)
    if node is None or any(one.data is None for one in node.inputs[1:]):
        return x.data
    stored = _unpacked(node.inputs[0])
    parameters = [one.data for one in node.inputs[1:]]
    return None if stored is None else node.op.run(stored, *parameters, **node.attrs)


def behind_wide_quantizers(x: Value) -> Value:
    """It drops quantizers of 16 bits, and so finds the patterns that they interrupt."""
    while dequantize := x.produced_by(ops.Dequantize):
        quantize = dequantize.inputs[0].produced_by(ops.Quantize)
        if quantize is None or quantize.output.dtype not in (I16, U16):
            break
        x = quantize.inputs[0]
    return x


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


def reads_quantized_values(node: Node) -> bool:
    """Whether it would run the node on the integers, and dequantize afterwards."""
    reached = [node.inputs[0]]
    for x in reached:
        if x.produced_by(ops.Dequantize):
            return True
        keeps_integers = x.produced_by(ops.MaxPool, ops.Pad, ops.Relu)
        if x.node and (keeps_integers or Trait.MOVES in x.node.op.traits):
            reached += [one for one in x.node.inputs if one not in reached]
    return False


def clamp_by_maxima(b: Builder, clamp: Node) -> Value:
    """It rounds the bounds of a Clamp on integers, and makes a Clamp of a maximum and a minimum."""
    x, low, high = clamp.inputs[0], clamp["low"], clamp["high"]
    return -b.maximum(-b.maximum(x, low), -high)


def quantizes_an_extreme(quantize: Node) -> bool:
    """It keeps the running extreme in the quantizer's dtype, which may not be that of the input."""
    reduction = merged_into(quantize)
    if reduction is None or reduction.op not in (ops.ReduceMax, ops.ReduceMin):
        return False
    is_output = quantize.output in map(behind_selections, quantize.output.graph.outputs)
    return is_output or not reads_quantized_values(reduction)


def misplaces_a_border(pad: Node) -> bool:
    """It loses the fill, or gives the border zero points that do not move with it into blocks."""
    is_at_risk = len(pad.inputs) > 1 or reaches(pad.output, _moves_blocks, _keeps_zero_points)
    return is_at_risk and reads_quantized_values(pad)


def _moves_blocks(node: Node, _: Value) -> bool:
    return node.op in (ops.SpaceToDepth, ops.DepthToSpace)


def _keeps_zero_points(node: Node) -> bool:
    return node.op in (ops.Quantize, ops.Dequantize) or Trait.MOVES in node.op.traits


def has_computed_weights(layer: Node) -> bool:
    """It fails to load the file unless it can fold all that leads to their quantizer."""
    dequantize = layer.inputs[1].produced_by(ops.Dequantize)
    return bool(dequantize and dequantize.inputs[0].produced_by(ops.Quantize))


def copy_the_weights(b: Builder, layer: Node) -> list[Value]:
    return read_copies_of(b, layer, [layer.inputs[1]])


def requantizes_a_concat(quantize: Node) -> bool:
    """It crashes as it loads such a file."""
    dequantize = quantize.inputs[0].produced_by(ops.Dequantize)
    earlier = dequantize and dequantize.inputs[0].produced_by(ops.Quantize)
    return bool(earlier and earlier.inputs[0].produced_by(ops.Concat))
