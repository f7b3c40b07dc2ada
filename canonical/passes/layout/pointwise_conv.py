"""Swaps a 1×1 convolution, which mixes channels, with an op that mixes only pixels."""

from __future__ import annotations

import math

import numpy as np

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.layers import is_pointwise
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.dims import exact_quotient
from canonical.ir.types import F16, static_shape
from canonical.ops.windows import is_unpadded
from canonical.rewrite import Pass, Phase, only_with

# Pooling one more channel costs about as much as convolving it for this many output channels.
MIN_OUTPUTS = 16

PoolBeforeConv = Pass(
    "PoolBeforeConv",
    "Moves an average pool before a 1×1 convolution, which then has fewer pixels.",
    phases=[Phase.RESTRUCTURE],
)
ConvBeforePool = Pass(
    "ConvBeforePool",
    "Moves a 1×1 convolution before an average pool, which then has fewer channels.",
    phases=[Phase.RESTRUCTURE],
)
# In TFLite it adds an operator: the sum, or the activation that the convolution held.
ConvBeforeResize = Pass(
    "ConvBeforeResize",
    "Moves a 1×1 convolution before an upsampling, so that it has fewer pixels.",
    phases=[Phase.RESTRUCTURE],
    default=lambda target: target.prefers_conv_before_resize,
)


def _channels(conv: Node | None) -> tuple[int, ...] | None:
    """The numbers of inputs and outputs of a 1×1 convolution that may be moved."""
    if conv is None or not is_pointwise(conv) or not layers.is_float_layer(conv):
        return None
    weights = conv.inputs[1].data
    # The new order computes other intermediate values, which could overflow in half precision.
    return None if weights is None or weights.dtype == F16 else weights.shape[-2:]


def _keeps_bias(pool: Node) -> bool:
    return not pool["counts_padding"] or is_unpadded(pool["padding"])


@PoolBeforeConv.rule(ops.AvgPool)
def pool_before_conv(b: Builder, pool: Node) -> Value | None:
    """
    Before: avg_pool(conv(x))
    After:  conv(avg_pool(x))

    The convolution is 1×1. The pool has a stride and counts no padding, as between DenseNet's
    blocks.
    """
    conv = pool.inputs[0].produced_only_for_me(ops.Conv)
    if conv is None or max(pool["strides"]) == 1 or not _keeps_bias(pool):
        return None
    if not (channels := _channels(conv)) or channels[1] < min(channels[0], MIN_OUTPUTS):
        return None
    return b.like(conv, b.like(pool, conv.inputs[0]))


@ConvBeforePool.rule(ops.Conv)
@only_with(ops.AvgPool)
def conv_before_pool(b: Builder, conv: Node) -> Value | None:
    """
    Before: conv(avg_pool(x))
    After:  avg_pool(conv(x))

    The convolution is 1×1 and at least halves the channels. The pool keeps the image's size and
    counts no padding, as in Inception's pooling branches.
    """
    pool = conv.inputs[0].produced_only_for_me(ops.AvgPool)
    if pool is None or max(pool["strides"]) > 1 or pool.inputs[0].shape != pool.output.shape:
        return None
    if not (channels := _channels(conv)) or channels[0] < 2 * channels[1] or not _keeps_bias(pool):
        return None
    return b.like(pool, b.like(conv, pool.inputs[0]))


def _upsampling(x: Value) -> Node | None:
    """The resize that makes x for one reader, if it at least doubles the pixels."""
    resize = x.produced_only_for_me(ops.Resize)
    if resize is None:
        return None
    old, new = resize.inputs[0].shape[1:-1], x.shape[1:-1]
    if (before := static_shape(old)) and (after := static_shape(new)):
        return resize if math.prod(after) >= 2 * math.prod(before) else None
    factor = exact_quotient(new, old)
    return resize if isinstance(factor, int) and factor > 1 else None


@ConvBeforeResize.rule(ops.Conv)
@only_with(ops.Resize)
def conv_before_resize(b: Builder, conv: Node) -> Value | None:
    """
    Before: conv(resize(x))
    After:  resize(conv(x))

    The convolution is 1×1 and adds no channels, and the resize at least doubles the pixels.
    """
    resize = _upsampling(conv.inputs[0])
    if resize is None or not (channels := _channels(conv)) or channels[0] < channels[1]:
        return None
    return b.like(resize, b.like(conv, resize.inputs[0]))


@ConvBeforeResize.rule(ops.Conv)
@only_with(ops.Resize)
def conv_before_joined_resize(b: Builder, conv: Node) -> Value | None:
    """
    Before: conv(concat(resize(x), y), concat(V, W))
    After:  resize(conv(x, V)) + conv(y, W)

    The convolution is 1×1, and has at most half as many outputs as x has channels, as at the end of
    a U-Net.
    """
    concat = conv.inputs[0].produced_only_for_me(ops.Concat)
    if concat is None or concat["axis"] != conv.output.rank - 1 or len(concat.inputs) != 2:
        return None
    weights, first = conv.inputs[1].data, concat.inputs[0].shape[-1]
    if weights is None or not _channels(conv) or not layers.owns_weights(conv):
        return None
    if not isinstance(first, int) or concat.inputs[0] is concat.inputs[1]:
        return None
    halves = list(zip(concat.inputs, np.split(weights, [first], -2), strict=True))
    for (x, own), (y, rest) in (halves, halves[::-1]):
        resize = _upsampling(x)
        if resize and own.shape[-2] >= 2 * own.shape[-1]:
            coarse = b.conv(resize.inputs[0], b.const(own))
            return b.like(resize, coarse) + b.like(conv, y, rest)
    return None
