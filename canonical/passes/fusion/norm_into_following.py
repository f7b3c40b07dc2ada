"""Takes the scale and shift out of a normalization."""

from __future__ import annotations

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.cancellation import can_move_shift
from canonical.analysis.constants import fitted, varies_only_along
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.types import F32, compact
from canonical.rewrite import Pass, Phase

# It is off by default. ONNX's operators scale and shift for free as they normalize, and LiteRT
# gains too little to pay for rewriting the weights while converting.
FuseNormIntoFollowing = Pass(
    "FuseNormIntoFollowing",
    "Folds the scale and shift of a layer norm into the dense layers that read it.",
    phases=[Phase.RESTRUCTURE],
    default=False,
)


@FuseNormIntoFollowing.rule(ops.Normalize)
def fuse_norm_into_following(b: Builder, norm: Node) -> dict[Value, Value] | None:
    """
    Before: layer(normalize(x)·γ + β, W) + b
    After:  layer(normalize(x), W·γ) + (layer(β, W) + b)

    x is float32, and γ and β are constants along the channels. Every reader is a dense layer, or a
    convolution without padding or groups.
    """
    x, *affine = norm.inputs
    factors = [y.data for y in affine if y.data is not None and varies_only_along(y.data, -1)]
    readers = list(norm.output.users)
    if len(factors) != 2 or x.dtype != F32 or not all(_absorbs(n, norm.output) for n in readers):
        return None
    scale, shift = (compact(factor).ravel() for factor in factors)
    normal, fused = b.emit(ops.Normalize, x, **norm.attributes), {}
    for layer in readers:
        weights = layers.scaled_by_input(layer, scale)
        response, own = layers.response(layer, shift), layers.bias_of(layer)
        bias = fitted(response + own, F32)
        if weights is None or bias is None or not can_move_shift(response, 1, own, layer.output):
            return None
        fused[layer.output] = b.emit(layer.op, normal, weights, bias, **layer.attributes)
    return fused


def _absorbs(layer: Node, x: Value) -> bool:
    is_dense = layers.sees_only_channels_of(layer, x) and layer.attrs.get("groups", 1) == 1
    return is_dense and layers.owns_weights(layer)
