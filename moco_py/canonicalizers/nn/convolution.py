"""Convolutions."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Dim, Value
from canonical.ir.types import merge_shapes
from canonical.ops.checks import check_rank
from canonical.ops.windows import extents
from moco_py.canonicalizers.helpers import geometry
from moco_py.canonicalizers.helpers.resizing import source_images, target_size
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

GPU_HINTS = ["use_cudnn_on_gpu"]


def group_count(channels: Dim, per_group: Dim) -> int:
    """A filter with fewer channels than the image implies groups."""
    if isinstance(channels, int) and isinstance(per_group, int) and 0 < per_group < channels:
        return channels // per_group
    return 1


def depthwise_filter(b: Builder, weights: Value) -> Value:
    """The filter as one with a group for each channel."""
    height, width, channels, multiplier = b.sizes(weights)
    if not isinstance(channels, int):
        raise UnsupportedError("needs a known number of channels")
    return b.reshape(weights, [height, width, 1, channels * multiplier])


def convolve(b: Builder, op: TFOp, x: Value, weights: Value, groups: int | None = None) -> Value:
    """The convolution that the op's attributes describe, in the op's own layout."""
    x = geometry.to_channels_last(b, op, x)
    strides = geometry.steps(op, "strides", x.rank)
    dilations = geometry.steps(op, "dilations", x.rank)
    spans = extents(weights.shape[:-2], dilations)
    padding = geometry.padding(op, x.shape[1:-1], spans, strides)
    groups = group_count(x.shape[-1], weights.shape[-2]) if groups is None else groups
    y = b.conv(x, weights, strides=strides, dilations=dilations, padding=padding, groups=groups)
    return geometry.to_own_layout(b, op, y)


@canonicalizer("Conv2D", "Conv3D", ignores=GPU_HINTS)
def conv(b: Builder, op: TFOp) -> Value:
    return convolve(b, op, geometry.images(op, 0), geometry.images(op, 1))


@canonicalizer("Conv")
def conv_with_batch_axes(b: Builder, op: TFOp) -> Value:
    x, weights = op.inputs
    check_rank(weights, 4, 5)
    count = op["batch_dims"]
    require(0 <= count == x.rank - weights.rank + 1, f"batch_dims={count} does not fit {x.type}")
    batch, image = b.sizes(x)[:count], b.sizes(x)[count:]
    y = convolve(b, op, b.reshape(x, [b.product(batch), *image]), weights, op["groups"])
    return b.reshape(y, [*batch, *b.sizes(y)[1:]])


@canonicalizer("DepthwiseConv2dNative")
def depthwise_conv(b: Builder, op: TFOp) -> Value:
    x, weights = geometry.images(op, 0), geometry.images(op, 1)
    (channels,) = merge_shapes([x.shape[op.channel_axis]], [weights.shape[2]])
    return convolve(b, op, x, depthwise_filter(b, weights), group_count(channels, 1))


@canonicalizer("FusedPadConv2D", "FusedResizeAndPadConv2D")
def mirror_padded_conv(b: Builder, op: TFOp) -> Value:
    """What optimize_for_inference makes of a convolution after MirrorPad or ResizeBilinear.

    Each image gets its own result, although TensorFlow's kernel may repeat the first one's.
    """
    x = source_images(op)
    if "Resize" in op.type:
        coordinates = "align_corners" if op["resize_align_corners"] else "asymmetric"
        x = b.emit(
            ops.Resize, x, shape=target_size(op, 1), method="linear", coordinates=coordinates
        )
    amounts = op.sizes(-2, 8)
    mode = op.choice("mode", "REFLECT", "SYMMETRIC").lower()
    if any(amounts):
        x = b.emit(ops.MirrorPad, x, before=amounts[::2], after=amounts[1::2], mode=mode)
    weights = geometry.images(op, -1)
    # Where two pixels or more go unread at the far edge, TensorFlow's kernel shifts the windows.
    window = geometry.known_window(weights.shape[:2])
    for size, stride in zip(window, geometry.steps(op, "strides", 4), strict=True):
        if stride > (size + 1 if op["padding"] == "SAME" else 3):
            raise UnsupportedError(f"does not support a stride of {stride} with this filter")
    return convolve(b, op, x, weights, groups=1)
