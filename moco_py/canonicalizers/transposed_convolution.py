"""Transposed convolutions, which TensorFlow writes as the gradient of a convolution or a pool."""

from __future__ import annotations

import math
from collections.abc import Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Size, Value, as_dim
from canonical.ir.types import merge_shapes
from canonical.ops.checks import check_sizes
from canonical.ops.windows import Amounts, Steps, extents, slid_shape
from moco_py.canonicalizers import geometry
from moco_py.canonicalizers.convolution import GPU_HINTS, depthwise_filter, group_count
from moco_py.canonicalizers.pooling import window_and_strides
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp


@canonicalizer(
    "Conv2DBackpropInput",
    "Conv2DBackpropInputV2",
    "Conv3DBackpropInput",
    "Conv3DBackpropInputV2",
    "DepthwiseConv2dNativeBackpropInput",
    ignores=GPU_HINTS,
)
def conv_transpose(b: Builder, op: TFOp) -> Value:
    """The requested size decides the result: it is the input of the convolution being undone."""
    weights = geometry.images(op, 1)
    x = geometry.to_channels_last(b, op, geometry.images(op, 2))
    takes_example = op.type in ("Conv2DBackpropInputV2", "Conv3DBackpropInput")
    wanted = b.sizes(op.input(0)) if takes_example else op.sizes(0)
    if len(wanted) == x.rank - 2:
        wanted = [b.size(x, 0), *wanted, b.size(weights, -2)]
    else:
        wanted = geometry.in_channels_last_order(op, "input_sizes", wanted, x.rank)
    if op.type.startswith("Depthwise"):
        op.choice("dilations", (1, 1, 1, 1))  # TensorFlow's CPU kernel ignores any others.
        merge_shapes([as_dim(wanted[-1])], [weights.shape[2]])
        wanted[-1], weights = b.size(weights, 2), depthwise_filter(b, weights)
    strides, dilations = (geometry.steps(op, attr, x.rank) for attr in ("strides", "dilations"))
    return geometry.to_own_layout(b, op, _undo(b, op, x, weights, wanted, strides, dilations))


@canonicalizer("AvgPoolGrad", "AvgPool3DGrad")
def avg_unpool(b: Builder, op: TFOp) -> Value:
    """Each value is shared among the pixels of its window."""
    x = geometry.to_channels_last(b, op, geometry.images(op, 1))
    *outer, channels = geometry.in_channels_last_order(op, "sizes", op.sizes(0), x.rank)
    (channels,) = merge_shapes([as_dim(channels)], x.shape[-1:])
    if not isinstance(channels, int):
        raise UnsupportedError("needs a known number of channels")
    window, strides = window_and_strides(op, op["ksize"], op["strides"], x.rank)
    ones = b.full([1, *outer[1:], 1], 1, x.dtype)
    padding = geometry.padding(op, ones.shape[1:-1], window, strides)
    if padding == "same" or any(map(any, padding)):
        attrs = {"window": window, "strides": strides, "padding": padding}
        x = x / b.emit(ops.AvgPool, ones, counts_padding=True, **attrs)
    weights = b.full([*window, 1, channels], 1 / math.prod(window), x.dtype)
    y = _undo(b, op, x, weights, [*outer, channels], strides, (1,) * len(window))
    return geometry.to_own_layout(b, op, y)


def _undo(
    b: Builder,
    op: TFOp,
    x: Value,
    weights: Value,
    wanted: Sequence[Size],
    strides: Steps,
    dilations: Steps,
) -> Value:
    """The transpose of the convolution by `weights` that takes the sizes `wanted` to x's."""
    batch, *dims, channels = map(as_dim, wanted)
    check_sizes([batch, *dims, channels], "the sizes")
    groups = group_count(channels, weights.shape[-2])
    merge_shapes([batch, channels], [x.shape[0], weights.shape[-2] * groups])
    spans = extents(geometry.known_window(weights.shape[:-2]), dilations)
    padding = geometry.padding(op, dims, spans, strides)
    counts = merge_shapes(x.shape[1:-1], slid_shape(dims, spans, strides, padding))
    surplus = [(n - 1) * s + k - m for n, s, k, m in zip(counts, strides, spans, dims, strict=True)]

    def spread(crops: Amounts) -> Value:
        if groups > 1:
            return _spread_groups(b, x, weights, groups, strides, dilations, crops)
        flipped = b.move_axis(weights, -1, -2)
        return b.emit(
            ops.ConvTranspose, x, flipped, strides=strides, dilations=dilations, crops=crops
        )

    if padding != "same" and all(isinstance(extra, int) for extra in surplus):
        y = spread(tuple((low, n - low) for (low, _), n in zip(padding, surplus, strict=True)))
    else:  # The crops depend on sizes at run time: make the largest result, and cut from it.
        y = spread(tuple((0, 1 - stride) for stride in strides))
        cuts = {}
        for axis, (size, span, stride) in enumerate(zip(wanted[1:-1], spans, strides, strict=True)):
            amounts = (
                geometry.same_amounts(b, size, span, stride) if padding == "same" else padding[axis]
            )
            cuts[axis + 1] = slice(amounts[0], amounts[0] + size)
        y = b.slices(y, cuts)
    return b.assume(y, [y.shape[0], *dims, y.shape[-1]])


def _spread_groups(
    b: Builder,
    x: Value,
    weights: Value,
    groups: int,
    strides: Steps,
    dilations: Steps,
    crops: Amounts,
) -> Value:
    """ConvTranspose has no groups, so this puts zeros between the pixels and convolves."""
    *window, inputs, outputs = geometry.known_window(weights.shape)
    require(outputs % groups == 0, f"cannot make {groups} groups of {outputs} channels")
    backwards = b.slice(
        b.reshape(weights, [-1, inputs, groups, outputs // groups]), 0, None, None, -1
    )
    backwards = b.transpose(backwards, [0, 3, 2, 1])
    backwards = b.reshape(backwards, [*window, outputs // groups, groups * inputs])

    margins = []
    axes = zip(extents(window, dilations), strides, crops, strict=True)
    for axis, (span, stride, (low, high)) in enumerate(axes, start=1):
        if stride > 1:
            sizes = b.sizes(x)
            rows = b.reshape(x, [b.product(sizes[: axis + 1]), 1, b.product(sizes[axis + 1 :])])
            sizes[axis] *= stride
            x = b.reshape(b.pad(rows, [(0, 0), (0, stride - 1), (0, 0)]), sizes)
        margins.append((span - 1 - low, span - stride - high))
    padding = tuple((max(low, 0), max(high, 0)) for low, high in margins)
    y = b.conv(x, backwards, dilations=dilations, padding=padding, groups=groups)
    cuts = (slice(max(-low, 0), min(high, 0) or None) for low, high in margins)
    return b.slices(y, dict(enumerate(cuts, start=1)))
