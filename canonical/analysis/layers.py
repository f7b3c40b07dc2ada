"""What the passes share about layers: the ops that take (x, weights) and perhaps a bias."""

from __future__ import annotations

import math

import numpy as np

from canonical import ops
from canonical.analysis.constants import fitted, scaled
from canonical.builder import Builder
from canonical.ir import Array, Node, Operand, Trait, Value
from canonical.ir.types import F64, is_splat
from canonical.ops.linear import LAYERS
from canonical.ops.windows import is_unpadded

# Weights of up to this many elements are cheaper to copy than an op is to keep.
MAX_COPIED_WEIGHTS = 1024
# How many ops may stand between a layer and the arithmetic that it absorbs.
MAX_CROSSED = 4


def is_float_layer(node: Node) -> bool:
    """Whether the node is a layer with a known number of outputs and no computed bias."""
    return (
        node.op in LAYERS
        and node.output.dtype.kind == "f"
        and isinstance(node.output.shape[-1], int)
        and (len(node.inputs) == 2 or node.inputs[2].data is not None)
    )


def weight_axes(layer: Node) -> tuple[int, int]:
    """The weights' axes for input and for output channels."""
    return (-1, -2) if layer.op is ops.MatMul and layer["transpose_y"] else (-2, -1)


def reads_as_channels(layer: Node, x: Value) -> bool:
    """Whether the node is a layer with constant weights that contracts the last axis of x."""
    return (
        layer.op in LAYERS
        and layer.inputs[0] is x
        and layer.inputs[1].data is not None
        and x not in layer.inputs[2:]
        and not (layer.op is ops.MatMul and layer["transpose_x"])
    )


def owns_weights(layer: Node) -> bool:
    """Whether the weights are constants that can be rewritten without leaving a large copy."""
    weights = layer.inputs[1]
    data = weights.data
    return data is not None and (
        len(weights.users) == 1 or data.size <= MAX_COPIED_WEIGHTS or is_splat(data)
    )


def bias_of(layer: Node) -> Array:
    """The bias of a float layer in float64; zero if it has none."""
    return np.asarray(layer.inputs[2].data if len(layer.inputs) == 3 else 0, F64)


def with_bias(b: Builder, layer: Node, weights: Operand, bias: Array) -> Value | None:
    """The float layer again, unless the float64 bias does not fit its type."""
    channels, stored = layer.output.shape[-1], fitted(bias, layer.output.dtype)
    assert isinstance(channels, int)
    if stored is None:
        return None
    vector = stored if stored.shape == (channels,) else np.full(channels, stored)
    biases = [b.const(vector)] if np.count_nonzero(stored) else []
    result = b.emit(layer.op, layer.inputs[0], weights, *biases, **layer.attributes)
    return standing_for(b, layer, result)


def scaled_by_output(layer: Node, scale: Array) -> Array | None:
    """The layer's weights times one factor, or one for each output channel."""
    weights = layer.inputs[1].data
    assert weights is not None
    _, output_axis = weight_axes(layer)
    return scaled(weights, scale.reshape(-1, 1) if output_axis == -2 else scale.ravel())


def scaled_by_input(layer: Node, scale: Array) -> Array | None:
    """The layer's weights times one factor, or one for each input channel."""
    weights = layer.inputs[1].data
    assert weights is not None
    if weight_axes(layer)[0] == -1 or scale.size == 1:
        return scaled(weights, scale.ravel())
    groups = layer.attrs.get("groups", 1)
    by_group = scale.reshape(groups, -1).T
    outputs_in_group = weights.shape[-1] // groups if groups > 1 else 1
    return scaled(weights, by_group.repeat(outputs_in_group, axis=1))


def sees_only_channels_of(layer: Node, x: Value) -> bool:
    """Whether the node is a float layer on x with constant weights, none of which meets padding."""
    if not (reads_as_channels(layer, x) and is_float_layer(layer)):
        return False
    if layer.op is ops.Conv:
        return is_unpadded(layer["padding"])
    return layer.op is ops.MatMul and layer.inputs[1].rank == 2


def response(layer: Node, channels: Array) -> Array:
    """What the weights make of an input that has these channels at every pixel."""
    return _sum_over_inputs(layer, channels, power=1)


def response_norm(layer: Node, channels: Array) -> Array:
    """The Euclidean norm of the terms that `response` adds, with which its rounding error grows."""
    return np.sqrt(_sum_over_inputs(layer, channels, power=2))


def _sum_over_inputs(layer: Node, channels: Array, power: int) -> Array:
    weights, groups = layer.inputs[1].data, layer.attrs.get("groups", 1)
    assert weights is not None
    weights = np.moveaxis(weights, weight_axes(layer), (-2, -1))
    *window, inputs, outputs = weights.shape
    taps = weights.reshape(math.prod(window), inputs, groups, outputs // groups)
    factors = np.broadcast_to(channels, groups * inputs).reshape(groups, inputs).astype(F64)
    # einsum converts a block at a time, where a product would copy all the weights to float64.
    formula = ",".join(["tigo,gi"] * power) + "->go"
    return np.asarray(np.einsum(formula, *[taps, factors] * power).ravel())


def commutes_with_shift(pool: Node) -> bool:
    return pool.op is ops.MaxPool or (pool.op is ops.AvgPool and not pool["counts_padding"])


def pads_pixels_with_zeros(node: Node) -> bool:
    """Whether the node is a Pad with zeros that spares the last axis."""
    is_zero_pad = node.op is ops.Pad and len(node.inputs) == 1
    return is_zero_pad and node["before"][-1:] == (0,) and node["after"][-1:] == (0,)


def keeps_channels_whole(node: Node) -> bool:
    """Whether the node is a reshape whose last axis is one or more runs of all the channels."""
    if Trait.RESHAPES not in node.op.traits or not (node.inputs[0].rank and node.output.rank):
        return False
    before, after = node.inputs[0].shape[-1], node.output.shape[-1]
    if not (isinstance(before, int) and isinstance(after, int)):
        return False
    return before > 0 and after % before == 0


def rebuilt(b: Builder, node: Node, old: Value, new: Value) -> Value:
    """The node again, reading `new` where it read `old`, for a result of the same shape."""
    result = b.like(node, *[new if x is old else x for x in node.inputs])
    return standing_for(b, node, result)


def standing_for(b: Builder, node: Node, result: Value) -> Value:
    """Gives a result just built the shape and the origin of the node whose place it takes."""
    if result.node is not None and result.node in b.created[-1:]:
        result.node.origin = node.origin
    return b.assume(result, node.output.shape)


def with_links_renewed(b: Builder, replacements: dict[Value, Value]) -> dict[Value, Value]:
    """Makes the new nodes read the replacements, where they read values that are to be replaced."""
    if len(replacements) > 1:
        built = set(b.created)
        for old, new in replacements.items():
            b.graph.redirect(old, new, [user for user in old.users if user in built])
    return replacements


def is_pointwise(conv: Node) -> bool:
    """Whether the convolution is one matrix that is applied to every pixel."""
    sizes = {*conv.inputs[1].shape[:-2], *conv["strides"], conv["groups"]}
    return sizes == {1} and is_unpadded(conv["padding"])
