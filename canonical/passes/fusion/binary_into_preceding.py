"""Folds arithmetic with constants into the weights and bias of the layer before it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.affine import STEPS, Affine, channel_step, is_rounded, step_input
from canonical.analysis.axes import axis_after, is_view_of
from canonical.analysis.cancellation import can_move_shift
from canonical.analysis.layers import MAX_CROSSED
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ops.linear import LAYERS
from canonical.rewrite import Pass, Phase

FuseBinaryIntoPreceding = Pass(
    "FuseBinaryIntoPreceding",
    "Folds biases, batch norms and scalings into the convolution or product before them.",
    phases=[Phase.FOLD, Phase.RESTRUCTURE],
)


class Tail(NamedTuple):
    """All the arithmetic after a layer as one map, and the reshapes and transposes among it."""

    end: Value
    affine: Affine
    views: list[Node]


@FuseBinaryIntoPreceding.rule(*LAYERS)
def fuse_binary_into_preceding(b: Builder, layer: Node) -> dict[Value, Value] | None:
    """
    Before: (layer(x, W) + b)·c + d
    After:  layer(x, W·c) + (b·c + d)

    c and d are scalars or have one value for each output channel. Sub, Div and Neg fold in the same
    way. Large weights that several layers share are scaled only if all scale them alike. As in
    FuseAffineChain, b·c must be so small that it costs no precision.
    """
    if not _may_have_tail(layer) or not layers.is_float_layer(layer):
        return None
    weights = layer.inputs[1]
    tails: dict[Node, Tail] | None
    if layers.owns_weights(layer):
        if not (tail := _tail(layer, may_scale=True)):
            return None
        tails = {layer: tail}
    else:
        is_first = weights.data is not None and next(iter(weights.users)) is layer
        tails = _tails_that_scale_alike(weights) if is_first else None
    if tails and (fused := _fuse(b, tails)):
        return fused
    tail = _tail(layer, may_scale=False)
    return _fuse(b, {layer: tail}) if tail else None


def _may_have_tail(layer: Node) -> bool:
    user = layer.output.only_user
    return user is not None and (user.op in STEPS or is_view_of(user, layer.output))


def _tail(layer: Node, may_scale: bool) -> Tail | None:
    tail, total = None, Affine.identity()
    value, bias = layer.output, layers.bias_of(layer)
    views: list[Node] = []
    axis: int | None = -1
    while node := value.only_user:
        if step_input(node) is value:
            step = channel_step(node, axis)
            if step is None or (not may_scale and step.scales):
                break
            # With the reciprocal in the weights, 3.0 may become 2.9999998, which rounds down to 2.
            if node.op is ops.Div and is_rounded(value, node.output):
                break
            if not can_move_shift(total.applied_to(bias), *step, node.output):
                break
            total = total.then(step)
            tail = Tail(node.output, total, list(views))
        elif len(views) < MAX_CROSSED and is_view_of(node, value):
            axis = axis_after(node, axis)
            views.append(node)
        else:
            break
        value = node.output
    return tail


def _tails_that_scale_alike(weights: Value) -> dict[Node, Tail] | None:
    tails: dict[Node, Tail] = {}
    for layer in weights.users:
        is_alike = layers.is_float_layer(layer) and layer.inputs[1] is weights
        tail = _tail(layer, may_scale=True) if is_alike else None
        if tail is None:
            return None
        first, model = next(iter(tails.items()), (layer, tail))
        if layers.weight_axes(first) != layers.weight_axes(layer):
            return None
        if not np.array_equal(tail.affine.scale, model.affine.scale):
            return None
        tails[layer] = tail
    return tails


def _fuse(b: Builder, tails: dict[Node, Tail]) -> dict[Value, Value] | None:
    first, model = next(iter(tails.items()))
    weights = first.inputs[1]
    if model.affine.scales:
        data = layers.scaled_by_output(first, model.affine.scale)
        if data is None:
            return None
        weights = b.const(data)
    fused: dict[Value, Value] = {}
    for layer, (end, affine, views) in tails.items():
        bias = affine.applied_to(layers.bias_of(layer))
        y = layers.with_bias(b, layer, weights, bias)
        if y is None:
            return None
        for view in views:
            y = layers.rebuilt(b, view, view.inputs[0], y)
        fused[end] = y
    return layers.with_links_renewed(b, fused)
