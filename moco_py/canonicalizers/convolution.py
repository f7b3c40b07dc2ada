"""Convolutions."""

from __future__ import annotations

from collections.abc import Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.ir import Size, Value, as_dim
from canonical.ir.types import merge_shapes
from canonical.ops.checks import check_rank
from canonical.ops.windows import extents, slid_shape
from moco_py.canonicalizers import geometry
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp

GPU_HINTS = ["use_cudnn_on_gpu"]


def convolve(b: Builder, op: TFOp, x: Value, weights: Value, groups: int) -> Value:
    """The convolution that the op's attributes describe, in the op's own layout."""
    x = geometry.to_channels_last(b, op, x)
    strides, dilations = (geometry.steps(op, attr, x.rank) for attr in ("strides", "dilations"))
    padding = geometry.padding(op, x.shape[1:-1], extents(weights.shape[:-2], dilations), strides)
    y = b.conv(x, weights, strides=strides, dilations=dilations, padding=padding, groups=groups)
    return geometry.to_own_layout(b, op, y)


def _check_ranks(op: TFOp, *values: Value) -> None:
    rank = 5 if "3D" in op.type else 4
    for value in values:
        check_rank(value, rank, rank)


@canonicalizer("Conv2D", "Conv3D", ignores=GPU_HINTS)
def conv(b: Builder, op: TFOp) -> Value:
    x, weights = op.input(0), op.input(1)
    _check_ranks(op, x, weights)
    channels, per_group = x.shape[op.channel_axis], weights.shape[-2]
    groups = 1
    if isinstance(channels, int) and isinstance(per_group, int) and 0 < per_group < channels:
        groups = channels // per_group
    return convolve(b, op, x, weights, groups)


@canonicalizer("DepthwiseConv2dNative")
def depthwise_conv(b: Builder, op: TFOp) -> Value:
    x, weights = op.input(0), op.input(1)
    _check_ranks(op, x, weights)
    height, width, channels, multiplier = b.sizes(weights)
    if not isinstance(channels, int):
        raise UnsupportedError("needs a known number of channels")
    return convolve(
        b, op, x, b.reshape(weights, [height, width, 1, channels * multiplier]), channels
    )


@canonicalizer("Conv2DBackpropInput", "Conv3DBackpropInputV2", ignores=GPU_HINTS)
def conv_transpose(b: Builder, op: TFOp) -> Value:
    """The requested size decides the result: it is the input of the convolution being undone."""
    weights, x = op.input(1), op.input(2)
    _check_ranks(op, x, weights)
    x, wanted = geometry.to_channels_last(b, op, x), op.sizes(0)
    if len(wanted) != x.rank - 2:
        wanted = geometry.in_channels_last_order(op, "input_sizes", wanted, x.rank)
        if isinstance(wanted[-1], int) and wanted[-1] != weights.shape[-2]:
            raise UnsupportedError("does not support groups")
        wanted = wanted[1:-1]
    strides, dilations = (geometry.steps(op, attr, x.rank) for attr in ("strides", "dilations"))
    spans, dims = extents(weights.shape[:-2], dilations), [as_dim(size) for size in wanted]
    if not all(isinstance(span, int) for span in spans):
        raise UnsupportedError("needs a filter of known size")
    padding = geometry.padding(op, dims, spans, strides)
    merge_shapes(slid_shape(dims, spans, strides, padding), x.shape[1:-1])
    surplus = [
        (n - 1) * s + k - m for n, s, k, m in zip(x.shape[1:-1], strides, spans, dims, strict=True)
    ]

    def spread(crops: Sequence[tuple[int, int]]) -> Value:
        flipped = b.move_axis(weights, -1, -2)
        attrs = {"strides": strides, "dilations": dilations, "crops": tuple(crops)}
        return b.emit(ops.ConvTranspose, x, flipped, **attrs)

    if padding != "same" and all(isinstance(extra, int) for extra in surplus):
        y = spread([(low, extra - low) for (low, _), extra in zip(padding, surplus, strict=True)])
        return geometry.to_own_layout(b, op, y)

    # The crops depend on sizes at run time: make the largest result possible, and cut from it.
    y = spread([(0, 1 - stride) for stride in strides])
    cuts = {}
    for axis, (size, stride) in enumerate(zip(wanted, strides, strict=True), start=1):
        if padding == "same":
            start: Size = b.maximum(b.scalar(b.size(y, axis) - (stride - 1) - size), 0) // 2
        else:
            start = padding[axis - 1][0]
        cuts[axis] = slice(start, start + size)
    y = b.assume(b.slices(y, cuts), [y.shape[0], *dims, y.shape[-1]])
    return geometry.to_own_layout(b, op, y)
