"""Deletes the channels that structured pruning has set to zero."""

from __future__ import annotations

import math

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.zero_channels import kept_channels
from canonical.builder import Builder
from canonical.ir import Array, Node, Trait, Value
from canonical.ir.types import compact
from canonical.ops.linear import LAYERS, is_depthwise
from canonical.rewrite import Knob, Pass, Phase, Rewriter, only_with


def _threshold(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError("it must be a finite number, 0 or more")
    return float(text)


RemoveZeroChannels = Pass(
    "RemoveZeroChannels",
    "Deletes channels that are always zero from the layers that make and read them.",
    phases=[Phase.RESTRUCTURE],
)
FindZeroChannels = Pass(
    "FindZeroChannels",
    "Finds the channels that are always zero. Without it, RemoveZeroChannels deletes nothing.",
    phases=[],
    example=("conv(x, W), where W[..., 3] is zero", "the same, with channel 3 marked as zero"),
    default=False,
    follows=RemoveZeroChannels,
)
ZeroChannelThreshold = Knob(
    "ZeroChannelThreshold",
    "Lossy: a channel counts as zero if none of its weights is larger than this.",
    parse=_threshold,
)


@RemoveZeroChannels.sweep
@only_with(*LAYERS)
def remove_zero_channels(b: Rewriter) -> None:
    """
    Before: conv(relu(conv(x, V)), W), where some filters of V are zero
    After:  the same, without those filters of V and those input channels of W

    The channel reaches every layer as zeros. It may pass through elementwise ops, depthwise
    convolutions, pools, concats and flattening. Any other op, and a graph output, keeps the
    channels that it reads.
    """
    if not b.knobs[FindZeroChannels]:
        return
    kept = kept_channels(b.graph, b.knobs[ZeroChannelThreshold] or 0)
    if not kept:
        return
    narrowed: dict[Value, Value] = {}
    replacements: dict[Value, Value] = {}
    for node in b.graph.nodes:
        if any(x in kept for x in (*node.inputs, *node.outputs)):
            b.origin = node.origin
            result = _narrowed(b, node, [narrowed.get(x, x) for x in node.inputs], kept)
            if node.output in kept:
                narrowed[node.output] = result
            else:
                replacements[node.output] = result
    b.replace(layers.with_links_renewed(b, replacements))


def _narrowed(b: Builder, node: Node, inputs: list[Value], kept: dict[Value, Array]) -> Value:
    reads, writes = kept.get(node.inputs[0]), kept.get(node.output)
    changes = {}
    if node.op in LAYERS:
        in_axis, out_axis = layers.weight_axes(node)
        if is_depthwise(node):
            changes["groups"] = inputs[0].shape[-1]
        else:
            inputs[1] = _cut(b, inputs[1], reads, in_axis)
        inputs[1] = _cut(b, inputs[1], writes, out_axis)
        inputs[2:] = [_cut(b, bias, writes, -1) for bias in inputs[2:]]
    elif Trait.ELEMENTWISE in node.op.traits:
        inputs = [x if x.shape[-1:] in ((), (1,)) else _cut(b, x, writes, -1) for x in inputs]
    elif node.op is ops.Reshape and writes is not None:
        return b.reshape(inputs[0], [*node["shape"][:-1], int(writes.sum())])
    return b.like(node, *inputs, **changes)


def _cut(b: Builder, x: Value, keep: Array | None, axis: int) -> Value:
    """A constant without the deleted channels. Any other value has already lost them."""
    if keep is None or x.data is None:
        return x
    if compact(x.data).shape[axis] == 1:
        return b.slice(x, axis, 0, int(keep.sum()))
    return b.const(x.data.compress(keep, axis))
