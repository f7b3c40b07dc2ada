"""Folds a shift into the bias of the layers that read it."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.affine import channel_step, step_input
from canonical.analysis.cancellation import can_distribute_shift
from canonical.analysis.constants import fitted
from canonical.analysis.layers import MAX_CROSSED
from canonical.builder import Builder
from canonical.ir import Array, Node, Value
from canonical.ir.types import F32
from canonical.ops.linear import LAYERS
from canonical.rewrite import Pass, Phase, only_with

FuseAddIntoFollowing = Pass(
    "FuseAddIntoFollowing",
    "Folds a shift into the bias of the dense layers or convolutions that read it.",
    phases=[Phase.RESTRUCTURE],
)


@FuseAddIntoFollowing.rule(ops.Add, ops.Sub)
@only_with(*LAYERS)
def fuse_add_into_following(b: Builder, node: Node) -> dict[Value, Value] | None:
    """
    Before: layer(x + d, W) + b
    After:  layer(x, W) + (layer(d, W) + b)

    x is float32, and d is a scalar or has one value for each channel. Only dense layers and
    convolutions without padding read the sum, and a pool, a mean or a reshape may stand in between.
    d and d·W must be so small that they cost no precision.
    """
    x = step_input(node)
    if x is None or x.dtype != F32 or not x.rank or not (plan := _path_to_layers(node.output)):
        return None
    step = channel_step(node)
    # A product's new bias may be an operator of its own, and there must not be more than before.
    new_biases = sum(one.op is ops.MatMul and len(one.inputs) == 2 for one in plan)
    if step is None or step.scales or new_biases > 1:
        return None
    unshifted, fused = {node.output: x}, {}
    for reader in plan:
        old = reader.inputs[0]
        if reader.op not in LAYERS:
            unshifted[reader.output] = layers.rebuilt(b, reader, old, unshifted[old])
            continue
        bias = _bias_with_shift(reader, step.shift)
        if bias is None:
            return None
        layer = b.emit(reader.op, unshifted[old], reader.inputs[1], bias, **reader.attributes)
        fused[reader.output] = layers.standing_for(b, reader, layer)
    return fused


def _path_to_layers(value: Value) -> list[Node] | None:
    """The nodes from `value` to the layers that could take over its shift, readers last."""
    plan: list[Node] = []
    pending = [(value, 0)]
    for x, depth in pending:
        for user in x.users:
            if depth < MAX_CROSSED and _carries_shift(user):
                pending.append((user.output, depth + 1))
            elif not layers.sees_only_channels_of(user, x):
                return None
            plan.append(user)
    return plan


def _carries_shift(node: Node) -> bool:
    """Whether f(x + d) = f(x) + d, with d repeated if the channels are flattened."""
    if node.op in (ops.ReduceMean, ops.ReduceMax):
        return node.inputs[0].rank - 1 not in node["axes"]
    return layers.commutes_with_shift(node) or layers.keeps_channels_whole(node)


def _bias_with_shift(layer: Node, shift: Array) -> Array | None:
    channels = layer.inputs[0].shape[-1]
    repeated = np.resize(shift, channels) if isinstance(channels, int) else shift
    if not can_distribute_shift(repeated, layers.response_norm(layer, repeated), layer.output):
        return None
    return fitted(layers.response(layer, repeated) + layers.bias_of(layer), F32)
