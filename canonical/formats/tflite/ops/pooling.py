"""Max and average pooling."""

from __future__ import annotations

import functools
import math

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.empty_windows import empty_result, is_empty
from canonical.formats.tflite.backend import fallback, fuses, legalizes, writes
from canonical.formats.tflite.file.schema import PADDINGS
from canonical.formats.tflite.ranks import merged, restored
from canonical.formats.tflite.windows import by_axis, padding_mode, with_height
from canonical.formats.tflite.writer import Port, Writer
from canonical.ir import Node, Value
from canonical.ir.types import F32, lowest
from canonical.ops.windows import is_unpadded
from canonical.sliding import padded, sliced_taps, unpadded

legalizes(ops.MaxPool, ops.AvgPool, when=is_empty)(empty_result)


def _mode(node: Node) -> str | None:
    mode = padding_mode(node.inputs[0], node["window"], node["strides"], node["padding"])
    return None if mode == "SAME" and node.attrs.get("counts_padding") else mode


def _obstacle(node: Node) -> str | None:
    return None if node.output.rank == 4 and _mode(node) else "has no kernel for its geometry"


@writes(ops.MaxPool, ops.AvgPool, unless=_obstacle)
def pool(w: Writer, node: Node) -> None:
    height, width = node["window"]
    w.emit(
        "MAX_POOL_2D" if node.op is ops.MaxPool else "AVERAGE_POOL_2D",
        node.inputs,
        node.outputs,
        padding=PADDINGS[_mode(node) or ""],
        filter_height=height,
        filter_width=width,
        **by_axis("stride", node["strides"]),
    )


@fuses(ops.MaxPool, ops.AvgPool)
def subsample(w: Writer, node: Node) -> bool:
    """XNNPACK takes no pool of one pixel, but takes the depthwise filter that does the same.

    It pads that filter with zeros, which make NaN of infinity. A slice does not, but is not taken.
    """
    channels = node.output.shape[-1]
    if node["window"] != (1, 1) or not isinstance(channels, int):
        return False
    if w.target.has_xnnpack and node.inputs[0] in w.masked:
        bounds, steps = w.constant([0] * 4), w.constant([1, *node["strides"], 1])
        inputs: list[Port] = [*node.inputs, bounds, bounds, steps]
        w.emit("STRIDED_SLICE", inputs, node.outputs, begin_mask=0b1111, end_mask=0b1111)
        return True
    ones, zeros = np.ones((1, 1, 1, channels), F32), np.zeros(channels, F32)
    w.emit(
        "DEPTHWISE_CONV_2D",
        [*node.inputs, w.constant(ones, F32), w.constant(zeros, F32)],
        node.outputs,
        padding=PADDINGS["VALID"],
        depth_multiplier=1,
        **by_axis("stride", node["strides"]) | by_axis("dilation", (1, 1)),
    )
    return True


@fallback(ops.MaxPool, ops.AvgPool)
def simplify_pool(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    geometry = node["window"], node["strides"], node["padding"]
    if x.dtype != F32:
        x = padded(b, x, *geometry, lowest(x.dtype))
        seen = sliced_taps(b, x, node["window"], node["strides"], (1,) * (x.rank - 2))
        return functools.reduce(b.maximum, seen)
    if x.rank == 3:
        return with_height(b, node)
    if x.rank > 4:
        return _axis_by_axis(b, node)

    def pooled(terms: Value, fill: float) -> Value:
        return b.like(node, padded(b, terms, *geometry, fill), padding=unpadded(4))

    if node.op is ops.MaxPool:
        return pooled(x, -math.inf)
    if node["counts_padding"]:
        return pooled(x, 0)
    means = pooled(x, 0)
    ones = b.full([1, b.size(x, 1), b.size(x, 2), 1], 1, F32)
    return means / pooled(ones, 0)


def _axis_by_axis(b: Builder, node: Node) -> Value:
    """Both pools are separable. The last two spatial axes go together, and then each other one."""
    (x,), padding = node.inputs, node["padding"]

    def pooled(images: Value, axes: slice, extra: int) -> Value:
        steps = {name: node[name][axes] + (1,) * extra for name in ("window", "strides")}
        amounts = padding if padding == "same" else padding[axes] + ((0, 0),) * extra
        if set(steps["window"] + steps["strides"]) == {1} and is_unpadded(amounts):
            return images
        return b.like(node, images, padding=amounts, **steps)

    outer = x.rank - 3
    images = merged(b, x, [range(outer), [outer], [outer + 1], [outer + 2]])
    y = pooled(images, slice(-2, None), 0)
    x = b.reshape(y, b.sizes(x)[:outer] + b.sizes(y)[1:])
    for axis in range(1, outer):
        images = merged(b, x, [range(axis), [axis], [], range(axis + 1, x.rank)])
        x = restored(b, pooled(images, slice(axis - 1, axis), 1), x, axis)
    return x
