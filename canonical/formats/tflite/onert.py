"""What Circle files do without, because onert lacks the kernel or gets it wrong."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.integer_ends import is_integer_only
from canonical.analysis.quantization import QuantizedValue, dequantized, stored_weights
from canonical.builder import Builder
from canonical.formats.tflite.backend import avoids
from canonical.formats.tflite.file.schema import CIRCLE
from canonical.formats.tflite.ops.activations import clamp_each_side
from canonical.formats.tflite.ops.elementwise import in_fewer_axes
from canonical.formats.tflite.ops.layout import pad_axis_by_axis
from canonical.formats.tflite.ops.linear import (
    by_patches,
    dilated,
    group_by_group,
    is_dense_layer,
    simplify_matmul,
    spans,
)
from canonical.formats.tflite.ops.reductions import reduce_axis_by_axis
from canonical.formats.tflite.ops.slicing import slice_axis_by_axis
from canonical.formats.tflite.ranks import merged
from canonical.ir import OPS, Node, Value
from canonical.ir.types import F32, I8, I16, I64, U8
from canonical.ops.linear import is_depthwise
from canonical.rewrite.legalize import expand
from canonical.rewrite.passes import Replacement

_MAX_AXES = 4
_BROADCASTING = [
    op for op in OPS.values() if issubclass(op, (ops.Binary, ops.Select)) and op is not ops.Atan2
]


def _has_unknown_sizes(node: Node) -> bool:
    return node.inputs[0].static_shape is None


def _has_many_axes(node: Node) -> bool:
    """Many kernels read only the first four axes."""
    return node.output.rank > _MAX_AXES


def _is_float(node: Node) -> bool:
    return node.output.dtype == F32


def _is_uneven(split: Node) -> bool:
    """SPLIT_V leaves its results unwritten."""
    return split.output.dtype == I64 or len({y.shape for y in split.outputs}) > 1


avoids(CIRCLE, ops.HardSwish, ops.LocalResponseNorm, ops.MirrorPad, ops.PRelu)(expand)
avoids(CIRCLE, ops.DepthToSpace, ops.LogSoftmax, ops.SpaceToDepth, when=_has_unknown_sizes)(expand)
avoids(CIRCLE, ops.BatchToSpace, ops.SpaceToBatch, when=lambda node: node.output.rank < 4)(expand)
avoids(CIRCLE, ops.Resize, when=lambda node: node["method"] == "nearest")(expand)
avoids(CIRCLE, ops.OneHot, when=lambda node: node.inputs[0].dtype == I64)(expand)
avoids(CIRCLE, ops.Split, when=_is_uneven)(expand)
avoids(CIRCLE, ops.Clamp, when=lambda node: node["high"] != 6)(clamp_each_side)
avoids(CIRCLE, ops.Pad, when=_has_many_axes)(pad_axis_by_axis)
avoids(CIRCLE, ops.Slice, when=_has_many_axes)(slice_axis_by_axis)


@avoids(CIRCLE, *_BROADCASTING, when=_has_many_axes)
def broadcast_in_four_axes(b: Builder, node: Node) -> Value:
    return in_fewer_axes(b, node, _MAX_AXES)


@avoids(CIRCLE, ops.Ceil)
def ceil(b: Builder, node: Node) -> Value:
    return -b.emit(ops.Floor, -node.inputs[0])


@avoids(CIRCLE, ops.ReduceMin, when=_is_float)
def reduce_min(b: Builder, node: Node) -> Value:
    return -b.emit(ops.ReduceMax, -node.inputs[0], **node.attributes)


def _reduces_unusual_axes(node: Node) -> bool:
    rank = node.inputs[0].rank
    return rank > _MAX_AXES or (rank == 4 and not node["keep_dims"] and node["axes"] != (1, 2))


@avoids(
    CIRCLE, ops.ReduceMax, ops.ReduceMean, ops.ReduceProd, ops.ReduceSum, when=_reduces_unusual_axes
)
def reduce_usual_axes(b: Builder, node: Node) -> Replacement:
    if node.inputs[0].rank > _MAX_AXES:
        return reduce_axis_by_axis(b, node)
    return b.squeeze(b.like(node, keep_dims=True), node["axes"])


@avoids(CIRCLE, ops.Sign, when=_is_float)
def sign(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return b.select(b.less(0, x), 1, b.select(b.less(x, 0), -1, x))


def _filter_by_channel(product: Node) -> QuantizedValue | None:
    """The weights of an integer dense layer, if each output has a scale of its own."""
    weights = stored_weights(product.inputs[1]) if dequantized(product.inputs[0]) else None
    return weights if weights and not weights.is_per_tensor else None


def _is_unusual_product(node: Node) -> bool:
    x, y = node.inputs[:2]
    if is_dense_layer(node):
        return x.rank > 2 or bool(_filter_by_channel(node))
    return _has_many_axes(node) or (x.data is not None and y.data is None)


@avoids(CIRCLE, ops.MatMul, when=_is_unusual_product)
def usual_product(b: Builder, node: Node) -> Replacement:
    """BATCH_MATMUL takes four axes at most, and no constant on the left."""
    if is_dense_layer(node):
        return _dense_layer_on_rows(b, node)
    if _has_many_axes(node):
        return simplify_matmul(b, node)
    flags = {"transpose_x": not node["transpose_y"], "transpose_y": not node["transpose_x"]}
    return b.move_axis(b.like(node, *node.inputs[::-1], **flags), -2, -1)


def _dense_layer_on_rows(b: Builder, node: Node) -> Value:
    """FULLY_CONNECTED ignores keep_num_dims, and takes one scale where CONV_2D takes many."""
    x, _, *bias = node.inputs
    if weights := _filter_by_channel(node):
        q, scale, zero = weights
        if node["transpose_y"]:
            q, scale, zero = b.transpose(q, [1, 0]), *(np.atleast_2d(n).T for n in (scale, zero))
        pixels = merged(b, x, [range(x.rank - 1), [], [], [x.rank - 1]])
        rows = b.conv(pixels, QuantizedValue(b.unsqueeze(q, [0, 1]), scale, zero).real(b), *bias)
    else:
        rows = b.like(node, merged(b, x, [range(x.rank - 1), [x.rank - 1]]))
    return b.reshape(rows, [*b.sizes(x)[:-1], b.size(rows, rows.rank - 1)])


def _is_signed(quantizer: Node) -> bool:
    """From floats, QUANTIZE writes u8 values whatever the type of its result."""
    source = dequantized(quantizer.inputs[0])
    converts_bytes = is_integer_only(quantizer.output.graph) and source and source.q.dtype == U8
    return quantizer.output.dtype in (I8, I16) and not converts_bytes


avoids(CIRCLE, ops.Quantize, when=_is_signed)(expand)


def _widens_signed_rows(cast: Node) -> bool:
    gather = cast.inputs[0].produced_by(ops.Gather)
    is_table = gather is not None and gather.inputs[0].data is not None
    return is_table and (cast.inputs[0].dtype, cast.output.dtype) == (I8, F32)


@avoids(CIRCLE, ops.Cast, when=_widens_signed_rows)
def widen_the_table(b: Builder, node: Node) -> Value:
    """Neither GATHER nor CAST takes i8. DEQUANTIZE does, so the table stays small in the file."""
    gather = node.inputs[0].node
    assert gather is not None
    return b.like(gather, QuantizedValue(gather.inputs[0], np.ones(()), np.zeros(())).real(b))


def _is_3d_or_grouped(conv: Node) -> bool:
    return _has_many_axes(conv) or (conv["groups"] > 1 and not is_depthwise(conv))


@avoids(CIRCLE, ops.Conv, when=_is_3d_or_grouped)
def plain_convolutions(b: Builder, node: Node) -> Value:
    """CONV_2D reads a grouped filter as an ordinary one."""
    return group_by_group(b, node) if node["groups"] > 1 else by_patches(b, node)


@avoids(CIRCLE, ops.ConvTranspose)
def convolve_the_spread_input(b: Builder, node: Node) -> Value:
    """The same as convolving, with the flipped filter, an input with zeros between its pixels."""
    x, weights, *bias = node.inputs
    crops = zip(spans(node), node["crops"], strict=True)
    padding = tuple((span - 1 - low, span - 1 - high) for span, (low, high) in crops)
    flipped = b.slices(weights, dict.fromkeys(range(x.rank - 2), slice(None, None, -1)))
    return b.conv(dilated(b, x, (1, *node["strides"])), flipped, *bias, padding=padding)
