"""Convolutions and matrix products."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.formats.tflite.onert import convolve_the_spread_input
from canonical.formats.tflite.ops.linear import by_patches, group_by_group, is_dense_layer, spans
from canonical.formats.tflite.ranks import broadcast_sizes
from canonical.formats.tflite.tailoring.substitutes.table import has, is_static, substitutes
from canonical.ir import Node, Value
from canonical.ops.windows import is_unpadded
from canonical.rewrite import Rewriter
from canonical.sliding import crop_afterwards, padded, unpadded


@substitutes(ops.Conv)
def conv_without_groups(b: Rewriter, node: Node) -> Value | None:
    """A filter with zeros between its groups is one operator, where splitting would be many."""
    (x, weights, *_), groups = node.inputs, node["groups"]
    if groups == 1:
        return None
    if weights.data is None:
        return group_by_group(b, node)
    *window, inputs, outputs = weights.data.shape
    blocks = np.kron(np.eye(groups, dtype=bool), np.ones((inputs, outputs // groups), bool))
    dense = np.where(blocks, np.tile(weights.data, (*[1] * len(window), groups, 1)), 0)
    return b.like(node, x, b.const(dense, x.dtype), groups=1)


@substitutes(ops.Conv)
def pad_before_a_dilated_conv(b: Rewriter, node: Node) -> Value | None:
    x = node.inputs[0]
    if max(node["dilations"]) == 1 or is_unpadded(node["padding"]):
        return None
    x = padded(b, x, spans(node), node["strides"], node["padding"])
    return b.like(node, x, padding=unpadded(x.rank))


@substitutes(ops.Conv)
def volume_by_patches(b: Rewriter, node: Node) -> Value | None:
    return by_patches(b, node) if node.output.rank > 4 else None


@substitutes(ops.ConvTranspose)
def transposed_by_spreading(b: Rewriter, node: Node) -> Value | None:
    is_missing = node.output.rank > 4 or not has(b, "TRANSPOSE_CONV")
    return convolve_the_spread_input(b, node) if is_missing else None


@substitutes(ops.ConvTranspose)
def crop_the_full_result(b: Rewriter, node: Node) -> Value | None:
    return None if is_unpadded(node["crops"]) else crop_afterwards(b, node)


@substitutes(ops.MatMul)
def product_of_plain_stacks(b: Rewriter, node: Node) -> Value | None:
    """Both factors become [1, count, rows, columns], with no transposition left to the kernel."""
    x, y = node.inputs[:2]
    if is_dense_layer(node) or not is_static(node):
        return None
    batch = broadcast_sizes(b, [x, y], skipped=2)
    stacks = []
    for z, is_transposed in (x, node["transpose_x"]), (y, node["transpose_y"]):
        z = b.move_axis(z, -2, -1) if is_transposed else z
        matrix = b.sizes(z)[-2:]
        stacks.append(b.reshape(b.broadcast(z, batch + matrix), [1, b.product(batch), *matrix]))
    if stacks == [x, y]:
        return None
    return b.reshape(b.matmul(*stacks), node.output.static_shape or ())
