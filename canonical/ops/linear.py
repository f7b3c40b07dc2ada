"""Convolutions and matrix products.

Each takes (x, weights) and an optional bias vector for the result's last axis. The last axis of
a filter is always its output channels.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError, require
from canonical.ir import Array, Dim, Node, Op, TensorType, Value
from canonical.ir.dims import may_equal
from canonical.ir.types import FLOATS, NUMBERS, broadcast_shapes, merge_shapes
from canonical.ops.checks import check_rank, check_sizes, common_dtype, widened
from canonical.ops.windows import Amounts, Padding, Steps, extents, slid_shape, tap_slices, taps


def _output_channels(count: Dim, bias: Value | None) -> Dim:
    return count if bias is None else merge_shapes([count], bias.shape)[0]


def _check_filter(x: Value, weights: Value, groups: int, dilations: Steps) -> None:
    rank = x.rank
    check_rank(x, 3)
    check_rank(weights, rank, rank)
    require(len(dilations) == rank - 2, "needs a dilation for each spatial axis")
    require(groups > 0 and min(dilations) > 0, "groups and dilations must be positive")
    require(0 not in weights.shape[:-2], "the filter must not be empty")
    inputs, outputs = weights.shape[-2:]
    if not may_equal(x.shape[-1], inputs * groups) or not may_equal(outputs % groups, 0):
        raise InvalidGraphError(f"the filter {weights.type} does not fit the channels of {x.type}")


class Conv(Op):
    """Cross-correlation of any rank, with a filter [*window, channels/groups, outputs].

    Group g reads the g-th run of channels and writes the g-th run of outputs, so a depthwise
    convolution has one group for each channel.
    """

    @staticmethod
    def infer(
        x: Value,
        weights: Value,
        bias: Value | None = None,
        *,
        strides: Steps,
        dilations: Steps,
        padding: Padding,
        groups: int,
    ) -> TensorType:
        _check_filter(x, weights, groups, dilations)
        spans = extents(weights.shape[:-2], dilations)
        spatial = slid_shape(x.shape[1:-1], spans, strides, padding)
        shape = (x.shape[0], *spatial, _output_channels(weights.shape[-1], bias))
        return TensorType(common_dtype(NUMBERS, x, weights, bias), shape)

    @staticmethod
    def run(
        x: Array,
        weights: Array,
        bias: Any = 0,
        *,
        strides: Steps,
        dilations: Steps,
        padding: Padding,
        groups: int,
    ) -> Any:
        *window, inputs, outputs = weights.shape
        seen = list(taps(widened(x), tuple(window), strides, dilations, padding))
        places = seen[0].shape[:-1]
        filters = widened(weights).reshape(len(seen), inputs, groups, outputs // groups)
        if inputs == 1 and groups > 1:  # Depthwise: a weighted sum of the taps.
            result: Any = sum(t[..., None] * w for t, w in zip(seen, filters[:, 0], strict=True))
        else:  # One product of patches and filters for each group.
            count, depth = math.prod(places), len(seen) * inputs
            grouped = [tap.reshape(*places, groups, inputs) for tap in seen]
            patches = np.concatenate(grouped, -1).reshape(count, groups, depth)
            matrices = filters.reshape(depth, groups, outputs // groups).swapaxes(0, 1)
            by_group = patches.swapaxes(0, 1) @ np.ascontiguousarray(matrices)
            result = by_group.swapaxes(0, 1)
        return result.reshape(*places, outputs) + bias


class ConvTranspose(Op):
    """Each input pixel adds its product with the filter [*window, channels, outputs].

    The full result spans (size − 1)·stride + window on each axis. `crops` then trims its two
    ends; a negative crop at the far end extends it with zeros. The bias is added last.
    """

    @staticmethod
    def infer(
        x: Value,
        weights: Value,
        bias: Value | None = None,
        *,
        strides: Steps,
        dilations: Steps,
        crops: Amounts,
    ) -> TensorType:
        _check_filter(x, weights, 1, dilations)
        require(min(strides) > 0, "strides must be positive")
        spans = extents(weights.shape[:-2], dilations)
        axes = zip(x.shape[1:-1], strides, spans, crops, strict=True)
        spatial = [(size - 1) * stride + span - sum(crop) for size, stride, span, crop in axes]
        check_sizes([*spatial, *(low for low, _ in crops)], "the sizes and leading crops")
        shape = (x.shape[0], *spatial, _output_channels(weights.shape[-1], bias))
        return TensorType(common_dtype(FLOATS, x, weights, bias), shape)

    @staticmethod
    def run(
        x: Array, weights: Array, bias: Any = 0, *, strides: Steps, dilations: Steps, crops: Amounts
    ) -> Any:
        x, weights = widened(x), widened(weights)
        spatial, window = x.shape[1:-1], weights.shape[:-2]
        full = np.multiply(np.subtract(spatial, 1), strides) + extents(window, dilations)
        starts = [low for low, _ in crops]
        stops = full - [high for _, high in crops]
        result = np.zeros((len(x), *np.maximum(full, stops), weights.shape[-1]), x.dtype)
        for place in itertools.product(*map(range, window)):
            targets = tap_slices(place, strides, dilations, spatial)
            result[:, *targets] += np.tensordot(x, weights[place], 1)
        return result[:, *map(slice, starts, stops)] + bias


def _matrix_shape(x: Value, transposed: bool) -> tuple[Dim, Dim]:
    rows, columns = x.shape[-2:]
    return (columns, rows) if transposed else (rows, columns)


class MatMul(Op):
    """The product over the last two axes, either pair transposed first. Leading axes broadcast."""

    @staticmethod
    def infer(
        x: Value, y: Value, bias: Value | None = None, *, transpose_x: bool, transpose_y: bool
    ) -> TensorType:
        check_rank(x, 2)
        check_rank(y, 2)
        rows, depth = _matrix_shape(x, transpose_x)
        other_depth, columns = _matrix_shape(y, transpose_y)
        if not may_equal(depth, other_depth):
            raise InvalidGraphError(f"cannot multiply {x.type} by {y.type}")
        batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
        shape = (*batch, rows, _output_channels(columns, bias))
        return TensorType(common_dtype(NUMBERS, x, y, bias), shape)

    @staticmethod
    def run(x: Array, y: Array, bias: Any = 0, *, transpose_x: bool, transpose_y: bool) -> Any:
        return widened(x.mT if transpose_x else x) @ widened(y.mT if transpose_y else y) + bias


LAYERS = (Conv, ConvTranspose, MatMul)


def is_depthwise(layer: Node) -> bool:
    return layer.op is Conv and layer["groups"] > 1 and layer.inputs[1].shape[-2] == 1
