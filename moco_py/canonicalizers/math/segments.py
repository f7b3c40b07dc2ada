"""Reductions over the rows that share an id, and histograms."""

from __future__ import annotations

from typing import Any

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import DType, Size, Value, known
from canonical.ir.types import F64, I32, I64, highest, lowest, merge_shapes
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.indexing import positions_of, true_positions
from moco_py.canonicalizers.helpers.ragged import read_splits, value_places
from moco_py.canonicalizers.helpers.scattering import (
    count_to_hold,
    reduce_segments,
    segment_lengths,
)
from moco_py.canonicalizers.helpers.sizing import align_leading, flatten, merge_leading
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

_COMBINERS = {"Sum": "add", "Prod": "mul", "Min": "min", "Max": "max"}


def _reduce_listed(
    b: Builder, rows: Value, ids: Value, count: Size, combine: str = "add", start: Any = 0
) -> Value:
    """Like `reduce_segments`, but drops the rows whose id is out of range."""
    ids = positions_of(b, ids)
    spare = b.scalar(count, ids.dtype)
    listed = b.less(-1, ids) & b.less(ids, spare)
    if (verdicts := known(listed)) is not None and verdicts.all():
        return reduce_segments(b, rows, ids, count, combine, start)
    # The other rows go to one extra segment, which is then cut off.
    results = reduce_segments(b, rows, b.select(listed, ids, spare), count + 1, combine, start)
    return b.slice(results, 0, 0, count)


def _finite_identity(combine: str, dtype: DType) -> Any:
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return {"add": 0, "mul": 1, "min": limits.max, "max": limits.min}[combine]


def _segment_ops(name: str, combine: str) -> None:
    @canonicalizer(f"UnsortedSegment{name}", f"Segment{name}V2")
    def counted(b: Builder, op: TFOp) -> Value:
        x, ids, _ = op.inputs
        merge_shapes(x.shape[: ids.rank], ids.shape)
        rows = merge_leading(b, x, ids.rank)
        start = _finite_identity(combine, x.dtype)
        return _reduce_listed(b, rows, flatten(b, ids), op.size(2), combine, start)

    @canonicalizer(f"Segment{name}")
    def uncounted(b: Builder, op: TFOp) -> Value:
        x, ids = op.inputs
        check_rank(ids, 1, 1)
        count = count_to_hold(b, ids)
        if combine in ("add", "mul"):
            return reduce_segments(b, x, ids, count, combine, int(combine == "mul"))
        start = highest(x.dtype) if combine == "min" else lowest(x.dtype)
        extremes = reduce_segments(b, x, ids, count, combine, start)
        filled = b.less(0, segment_lengths(b, ids, count))
        return b.select(align_leading(b, filled, x.rank), extremes, 0)


for _name, _combine in _COMBINERS.items():
    _segment_ops(_name, _combine)


def _divisors(b: Builder, ids: Value, count: Size, totals: Value) -> Value:
    lengths = b.maximum(segment_lengths(b, ids, count), 1)
    return align_leading(b, b.cast(lengths, totals.dtype), totals.rank)


@canonicalizer("SegmentMean")
def segment_mean(b: Builder, op: TFOp) -> Value:
    x, ids = op.inputs
    check_rank(ids, 1, 1)
    count = count_to_hold(b, ids)
    totals = reduce_segments(b, x, ids, count)
    return totals / _divisors(b, ids, count, totals)


def _sparse_segment_ops(name: str) -> None:
    plain = f"SparseSegment{name}"

    @canonicalizer(plain, f"{plain}WithNumSegments", ignores=["sparse_gradient"])
    def pool_rows(b: Builder, op: TFOp) -> Value:
        x, positions, ids = op.inputs[:3]
        check_rank(ids, 1, 1)
        count = count_to_hold(b, ids) if op.type == plain else op.size(3)
        totals = reduce_segments(b, b.gather(x, positions, 0), ids, count)
        if name == "Sum":
            return totals
        lengths = _divisors(b, ids, count, totals)
        return totals / (lengths if name == "Mean" else b.emit(ops.Sqrt, lengths))


for _name in ("Sum", "Mean", "SqrtN"):
    _sparse_segment_ops(_name)


def _bins(b: Builder, ids: Value, weights: Value, count: Size, by_row: bool) -> Value:
    """Sums the weights by id, and drops those of ids from `count` on."""
    sizes = [count]
    if by_row:
        check_rank(ids, 0, 2)
        sizes.insert(0, b.size(ids, 0))
        starts = b.cast(b.unsqueeze(b.iota(sizes[0]) * count, [1]), ids.dtype)
        ids = b.select(b.less(ids, b.scalar(count, ids.dtype)), ids + starts, -1)
    return b.reshape(_reduce_listed(b, weights, flatten(b, ids), b.product(sizes)), sizes)


def _weights_or_ones(b: Builder, ids: Value, weights: Value, binary: bool) -> Value:
    """One for each id, as a vector. Empty weights stand for ones."""
    weights, total = flatten(b, weights), b.count(ids, range(ids.rank))
    if binary or weights.shape == (0,):
        return b.full([total], 1, weights.dtype)
    if weights.static_shape is None:
        return b.pad(weights, [(0, total - b.size(weights, 0))], b.const(1, weights.dtype))
    return weights


@canonicalizer("Bincount", "DenseBincount")
def bincount(b: Builder, op: TFOp) -> Value:
    """DenseBincount counts each row of a matrix by itself."""
    ids, binary = op.input(0), op.get("binary_output", False)
    weights = _weights_or_ones(b, ids, op.input(2), binary)
    bins = _bins(b, ids, weights, op.size(1), op.type == "DenseBincount" and ids.rank > 1)
    return b.minimum(bins, 1) if binary else bins


@canonicalizer("RaggedBincount")
def ragged_bincount(b: Builder, op: TFOp) -> Value:
    splits, ids, count = read_splits(b, op.input(0)), flatten(b, op.input(1)), op.size(2)
    weights = _weights_or_ones(b, ids, op.input(3), op["binary_output"])
    starts = b.cast(value_places(b, splits)[0] * count, ids.dtype)
    places = b.select(b.less(ids, b.scalar(count, ids.dtype)), ids + starts, -1)
    sizes = [b.size(splits, 0) - 1, count]
    bins = b.reshape(_reduce_listed(b, weights, places, b.product(sizes)), sizes)
    return b.minimum(bins, 1) if op["binary_output"] else bins


@canonicalizer("DenseCountSparseOutput")
def sparse_bincount(b: Builder, op: TFOp) -> list[Value]:
    """A bin is listed if its id occurs, even where its weights sum to 0."""
    ids, binary = op.input(0), op["binary_output"]
    check_rank(ids, 1, 2)
    count, least = op["maxlength"], max(op["minlength"], 1)
    if count < 0:
        count = b.as_size(b.maximum(b.scalar(count_to_hold(b, ids), I32), least))
    ones = b.full([b.count(ids, range(ids.rank))], 1, I32)
    occurs = b.less(0, _bins(b, ids, ones, count, ids.rank == 2))
    sums = _bins(b, ids, _weights_or_ones(b, ids, op.input(1), binary), count, ids.rank == 2)
    values = b.gather(flatten(b, sums), true_positions(b, flatten(b, occurs)), 0)
    indices, shape = b.emit(ops.NonZero, occurs, dtype=I64), b.cast(b.vector(b.sizes(sums)), I64)
    return [indices, b.minimum(values, 1) if binary else values, shape]


@canonicalizer("HistogramFixedWidth")
def histogram(b: Builder, op: TFOp) -> Value:
    """TensorFlow divides in double precision, which decides the values on a bin's edge."""
    values = b.cast(flatten(b, op.input(0)), F64)
    count = op.size(2)
    require(not isinstance(count, int) or count > 0, "needs at least one bin")
    low, high = b.split(b.cast(flatten(b, op.input(1)), F64), 0, [1, 1])
    bins = b.scalar(count, F64)
    places = (values - low) / (high / bins - low / bins)
    # A NaN must not reach the cast. Select turns it into 0 in every runtime, and Maximum does not.
    places = b.minimum(b.select(b.less(0, places), places, 0), bins - 1)
    return b.cast(segment_lengths(b, b.cast(places, I32), count), op.dtype("dtype"))
