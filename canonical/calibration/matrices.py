"""Every layer as a matrix product: rows [groups, count, depth] by [groups, depth, columns].

The depth lists a group's input channels, each with all the taps of its window. A transposed
convolution multiplies single pixels, and has a column for each tap of each output channel.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from canonical import ops
from canonical.ir import Array, Node
from canonical.ops.windows import extents, same_padding, slid_shape

# Covariances are kept within blocks of this much depth, which bounds their memory and time.
MAX_BLOCK = 512


def _sizes(layer: Node) -> tuple[int, int, int, int]:
    """The groups, the taps, and a group's input and output channels."""
    shape: Any = layer.inputs[1].shape
    if layer.op is ops.MatMul:
        inputs, outputs = shape[::-1] if layer["transpose_y"] else shape
        return 1, 1, inputs, outputs
    groups = layer.attrs.get("groups", 1)
    return groups, math.prod(shape[:-2]), shape[-2], shape[-1] // groups


def as_matrices(layer: Node, weights: Array) -> Array:
    groups, taps, inputs, outputs = _sizes(layer)
    if layer.op is ops.MatMul:
        return (weights.T if layer["transpose_y"] else weights)[None]
    split = weights.reshape(taps, inputs, groups, outputs)
    if layer.op is ops.ConvTranspose:
        return split.transpose(2, 1, 3, 0).reshape(1, inputs, outputs * taps)
    return split.transpose(2, 1, 0, 3).reshape(groups, inputs * taps, outputs)


def as_weights(layer: Node, matrices: Array) -> Array:
    groups, taps, inputs, outputs = _sizes(layer)
    if layer.op is ops.MatMul:
        weights = matrices[0].T if layer["transpose_y"] else matrices[0]
    elif layer.op is ops.ConvTranspose:
        weights = matrices.reshape(inputs, outputs, taps).transpose(2, 0, 1)
    else:
        weights = matrices.reshape(groups, inputs, taps, outputs).transpose(2, 1, 0, 3)
    return np.ascontiguousarray(weights).reshape(layer.inputs[1].static_shape or ())


def along_depth(layer: Node, by_input: Array) -> Array:
    """[groups, depth], from one number or one for each input channel."""
    groups, taps, inputs, _ = _sizes(layer)
    spread = np.broadcast_to(by_input, groups * inputs).reshape(groups, inputs)
    return spread.repeat(1 if layer.op is ops.ConvTranspose else taps, 1)


def along_columns(layer: Node, by_output: Array) -> Array:
    """[groups, 1, columns], from one number or one for each output channel."""
    groups, taps, _, outputs = _sizes(layer)
    spread = np.broadcast_to(by_output, groups * outputs).reshape(groups, 1, outputs)
    return spread.repeat(taps if layer.op is ops.ConvTranspose else 1, 2)


def by_output(layer: Node, by_column: Array) -> Array:
    """[outputs, n], from [groups, columns]: the n columns of each output channel."""
    groups, _, _, outputs = _sizes(layer)
    return by_column.reshape(groups * outputs, -1)


def mean_by_output(layer: Node, by_column: Array) -> Array:
    """What the columns add to an output pixel. A transposed convolution spreads them out."""
    spread = math.prod(layer["strides"]) if layer.op is ops.ConvTranspose else 1
    return np.asarray(by_output(layer, by_column).sum(1) / spread)


def blocks_of(layer: Node) -> list[slice]:
    _, taps, inputs, _ = _sizes(layer)
    taps = 1 if layer.op is ops.ConvTranspose else taps
    count = math.ceil(inputs * taps / MAX_BLOCK)
    size = math.ceil(inputs / count) * taps if taps <= MAX_BLOCK else MAX_BLOCK
    return [slice(at, min(at + size, inputs * taps)) for at in range(0, inputs * taps, size)]


def sampled_rows(layer: Node, x: Array, count: int, random: np.random.Generator) -> Array:
    """At most `count` of the rows that the layer multiplies, given its input."""
    groups, taps, inputs, _ = _sizes(layer)
    pixels = x.reshape(-1, groups * inputs)
    if layer.op is not ops.Conv:
        return pixels[_some(len(pixels), count, random)][None]
    window: Any = layer.inputs[1].shape[:-2]
    spatial, strides = x.shape[1:-1], layer["strides"]
    spans = extents(window, layer["dilations"])
    padding: Any = layer["padding"]
    padding = same_padding(spatial, spans, strides) if padding == "same" else padding
    places: Any = (len(x), *slid_shape(spatial, spans, strides, padding))
    if not math.prod(places):
        return np.zeros((groups, 0, inputs * taps), x.dtype)
    image, *corners = np.unravel_index(_some(math.prod(places), count, random), places)
    offsets = np.indices(window).reshape(len(window), taps)

    index, is_inside = image[:, None], np.True_
    for axis, corner in enumerate(corners):
        at = corner[:, None] * strides[axis] + offsets[axis] * layer["dilations"][axis]
        at -= padding[axis][0]
        is_inside = is_inside & (at >= 0) & (at < spatial[axis])
        index = index * spatial[axis] + at
    patches = pixels[np.where(is_inside, index, 0)]
    patches[~is_inside] = 0
    split = patches.reshape(-1, taps, groups, inputs).transpose(2, 0, 3, 1)
    return split.reshape(groups, -1, inputs * taps)


def _some(total: int, count: int, random: np.random.Generator) -> Array:
    return np.arange(total) if total <= count else random.integers(total, size=count)
