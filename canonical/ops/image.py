"""Ops on images and boxes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from canonical.errors import RunError, require
from canonical.ir import Array, Dim, Op, Shape, Size, TensorType, Value
from canonical.ir.dims import unknown
from canonical.ir.types import ANY, F32, FLOATS, I32, merge_shapes
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import check_choice, check_rank, check_sizes, common_dtype
from canonical.ops.elementwise import Ceil, Floor, LessEqual


def source_positions(old: int, new: int, coordinates: str, method: str) -> Array:
    """Where Resize samples each result pixel, in single precision as TensorFlow computes it.

    Nearest takes the pixel at the floor of the position.
    """
    aligned = coordinates == "align_corners" and new > 1
    scale = np.float32(old - aligned) / np.float32(new - aligned)
    pixels = np.arange(new, dtype=F32)
    if coordinates == "half_pixel":
        positions = (pixels + 0.5) * scale - (0.5 if method == "linear" else 0)
    else:
        positions = pixels * scale + (0.5 if aligned and method == "nearest" else 0)
    return np.asarray(np.clip(positions, 0, old - 1), F32)


class Resize(Op):
    """Resamples the spatial axes of a channels-last tensor to `shape`, without antialiasing.

    `method` is nearest or linear. `coordinates` is asymmetric, align_corners or half_pixel,
    each as in TensorFlow's ResizeNearestNeighbor and ResizeBilinear.
    """

    sizes = ("shape",)

    @staticmethod
    def infer(x: Value, *, shape: Shape, method: str, coordinates: str) -> TensorType:
        check_choice("method", method, "nearest", "linear")
        check_choice("coordinates", coordinates, "asymmetric", "align_corners", "half_pixel")
        check_rank(x, len(shape) + 2, len(shape) + 2)
        check_sizes(shape, "the sizes")
        dtype = common_dtype(ANY if method == "nearest" else FLOATS, x)
        return TensorType(dtype, (x.shape[0], *shape, x.shape[-1]))

    @staticmethod
    def run(x: Array, *, shape: tuple[int, ...], method: str, coordinates: str) -> Array:
        for axis, new in reversed(list(enumerate(shape, start=1))):
            positions = source_positions(x.shape[axis], new, coordinates, method)
            below = x.take(positions.astype(I32), axis)
            if method == "linear":
                above = x.take(np.ceil(positions).astype(I32), axis)
                share = (positions % 1).reshape(-1, *[1] * (x.ndim - axis - 1))
                below = below + (above - below) * share
            x = below
        return x

    @staticmethod
    def expand(
        b: AbstractBuilder, x: Value, *, shape: tuple[Size, ...], method: str, coordinates: str
    ) -> Value:
        for axis, new in reversed(list(enumerate(shape, start=1))):
            old = b.size(x, axis)
            if old == new:
                continue
            positions = build_positions(b, old, new, coordinates, method)
            floors = b.emit(Floor, positions)
            below = b.gather(x, b.cast(floors, I32), axis)
            if method == "linear":
                above = b.gather(x, b.minimum(b.cast(floors, I32) + 1, old - 1), axis)
                share = b.along_axis(b.cast(positions - floors, x.dtype), axis, x.rank)
                below = below + (above - below) * share
            x = below
        return x


def build_positions(
    b: AbstractBuilder, old: Size, new: Size, coordinates: str, method: str
) -> Value:
    """`source_positions`, for sizes that may be unknown."""
    if isinstance(old, int) and isinstance(new, int):
        return b.const(source_positions(old, new, coordinates, method))
    source, target = (b.scalar(size, F32) for size in (old, new))
    pixels = b.iota(new, F32)
    if coordinates == "align_corners":
        positions = pixels * ((source - 1) / b.maximum(target - 1, 1))
        positions = positions + 0.5 if method == "nearest" else positions
    elif coordinates == "half_pixel":
        positions = (pixels + 0.5) * (source / target)
        positions = b.maximum(positions - 0.5, 0) if method == "linear" else positions
    else:
        positions = pixels * (source / target)
    return b.minimum(positions, source - 1)


class NonMaxSuppression(Op):
    """The i32 positions of at most `limit` boxes [n, 4], picked greedily by score.

    A box is two opposite corners, (y, x, y, x). It is dropped unless its score exceeds the scalar
    `min_score`, or if its intersection over union with a picked box exceeds `max_overlap`.
    """

    sizes = ("limit",)

    @staticmethod
    def infer(
        boxes: Value, scores: Value, max_overlap: Value, min_score: Value, *, limit: Dim
    ) -> TensorType:
        common_dtype(FLOATS, boxes, scores, max_overlap, min_score)
        check_rank(scores, 1, 1)
        merge_shapes(boxes.shape, (*scores.shape, 4))
        require(not max_overlap.rank and not min_score.rank, "thresholds must be scalars")
        return TensorType(I32, (unknown(),))

    @staticmethod
    def run(
        boxes: Array, scores: Array, max_overlap: Array, min_score: Array, *, limit: int
    ) -> Array:
        low = np.minimum(boxes[:, :2], boxes[:, 2:])
        high = np.maximum(boxes[:, :2], boxes[:, 2:])
        areas = (high - low).prod(1)
        order = np.argsort(-scores, kind="stable")
        left: Any = order[scores[order] > min_score]
        picked: list[int] = []
        while left.size and len(picked) < limit:
            best, left = left[0], left[1:]
            picked.append(best)
            sides = np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])
            shared = np.maximum(sides, 0).prod(1)
            overlaps = shared / (areas[best] + areas[left] - shared)
            left = left[~(overlaps > max_overlap)]  # Two empty boxes give NaN, and both stay.
        return np.array(picked, I32)


class CropAndResize(Op):
    """For each box, a grid of `shape` samples from the image that `sources` names.

    A box is (y, x, y, x), where 0 and 1 are the centres of the outermost pixels. `method` is
    nearest or linear. A sample outside the image is `fill`. For a box that touches the edge,
    rounding decides which samples are outside. That is why this is one op: no pass can reorder its
    arithmetic.
    """

    sizes = ("shape",)

    @staticmethod
    def infer(
        x: Value, boxes: Value, sources: Value, *, shape: Shape, method: str, fill: float
    ) -> TensorType:
        check_choice("method", method, "nearest", "linear")
        check_rank(x, 4, 4)
        check_rank(sources, 1, 1)
        check_sizes(shape, "the sizes")
        require(sources.dtype == I32 and len(shape) == 2, "needs i32 sources and two sizes")
        count, _ = merge_shapes(boxes.shape, (*sources.shape, 4))
        return TensorType(common_dtype(FLOATS, x, boxes), (count, *shape, x.shape[-1]))

    @staticmethod
    def run(
        x: Array, boxes: Array, sources: Array, *, shape: tuple[int, ...], method: str, fill: float
    ) -> Any:
        def positions(axis: int) -> tuple[Array, Array]:
            low, high = boxes[:, [axis]], boxes[:, [axis + 2]]
            last, count = x.shape[axis + 1] - 1, shape[axis]
            gap = (high - low) * last / (count - 1)
            spread = low * last + np.arange(count, dtype=x.dtype) * gap
            centre = (low + high) * 0.5 * last
            at = np.expand_dims(spread if count > 1 else centre, 2 - axis)
            inside = (at >= 0) & (at <= last)
            return np.where(inside, at, 0), inside

        def read(rows: Array, columns: Array) -> Any:
            return x[sources[:, None, None], rows.astype(I32), columns.astype(I32)]

        def between(at: Array, sample: Callable[[Array], Any]) -> Any:
            if method == "nearest":
                return sample(at + 0.5)
            below = sample(at)
            return below + (sample(np.ceil(at)) - below) * (at % 1)[..., None]

        if ((sources < 0) | (sources >= len(x))).any():
            raise RunError(f"a box names none of the {len(x)} images")
        ys, rows_inside = positions(0)
        xs, columns_inside = positions(1)
        samples = between(ys, lambda rows: between(xs, lambda columns: read(rows, columns)))
        return np.where((rows_inside & columns_inside)[..., None], samples, fill)

    @staticmethod
    def expand(
        b: AbstractBuilder,
        x: Value,
        boxes: Value,
        sources: Value,
        *,
        shape: tuple[Size, ...],
        method: str,
        fill: float,
    ) -> Value:
        corners = b.split(boxes, 1, [1] * 4)
        _, height, width, channels = b.sizes(x)
        pixels = b.reshape(x, [b.count(x, [0, 1, 2]), channels])

        def positions(axis: int) -> tuple[Value, Value]:
            """Where each box is sampled along one axis, and whether that is in the image."""
            low, high = corners[axis::2]
            count = shape[axis]
            last = b.scalar(b.size(x, axis + 1) - 1, x.dtype)
            gaps = b.scalar(count - 1, x.dtype)
            at = (low + high) * 0.5 * last  # A single sample lies at the centre.
            if count != 1:
                spread = low * last + b.iota(count, x.dtype) * ((high - low) * last / gaps)
                at = spread if isinstance(count, int) else b.select(b.less(0, gaps), spread, at)
            at = b.unsqueeze(at, [2 - axis])
            inside = b.emit(LessEqual, 0, at) & b.emit(LessEqual, at, last)
            return b.select(inside, at, 0), inside

        def read(rows: Value, columns: Value) -> Value:
            images = b.unsqueeze(sources, [1, 2])
            return b.gather(pixels, (images * height + rows) * width + columns, 0)

        def interpolator(at: Value) -> Callable[[Callable[[Value], Value]], Value]:
            if method == "nearest":
                return lambda sample: sample(b.cast(at + 0.5, I32))
            ends = b.cast(at, I32), b.cast(b.emit(Ceil, at), I32)
            share = b.unsqueeze(at - b.emit(Floor, at), [3])

            def between(sample: Callable[[Value], Value]) -> Value:
                below, above = map(sample, ends)
                return below + (above - below) * share

            return between

        ys, rows_inside = positions(0)
        xs, columns_inside = positions(1)
        down, across = interpolator(ys), interpolator(xs)
        samples = down(lambda rows: across(lambda columns: read(rows, columns)))
        return b.select(b.unsqueeze(rows_inside & columns_inside, [3]), samples, fill)
