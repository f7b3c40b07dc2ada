"""Rows of different lengths, as flat values and the i32 splits between the rows."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Value
from canonical.ir.types import I32, I64
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.indexing import true_positions
from moco_py.canonicalizers.helpers.scattering import segment_lengths


def _running_sums(b: Builder, x: Value) -> Value:
    return b.emit(ops.CumSum, x, axis=0, exclusive=False, reverse=False)


def splits_of(b: Builder, lengths: Value) -> Value:
    return _running_sums(b, b.pad(lengths, [(1, 0)]))


def read_splits(b: Builder, splits: Value) -> Value:
    check_rank(splits, 1, 1)
    return b.cast(splits, I32)


def lengths_of(b: Builder, splits: Value) -> Value:
    return b.slice(splits, 0, 1, None) - b.slice(splits, 0, None, -1)


def value_places(b: Builder, splits: Value) -> tuple[Value, Value]:
    """The row and the column of each value."""
    count = b.reduce(ops.ReduceMax, splits, [0])
    rows_begun = _running_sums(b, segment_lengths(b, splits, count + 1))
    rows = b.slice(rows_begun, 0, None, -1) - 1
    return rows, b.iota(b.size(rows, 0)) - b.gather(splits, rows, 0)


def masked(b: Builder, values: Value, splits: Value, mask: Value) -> tuple[Value, Value]:
    """The values where the mask is true, and their splits."""
    kept_before = splits_of(b, b.cast(mask, I32))
    return b.gather(values, true_positions(b, mask), 0), b.gather(kept_before, splits, 0)


def as_sparse(b: Builder, values: Value, splits: Value) -> list[Value]:
    """The coordinates, values and shape of a sparse matrix whose rows start at the left."""
    coordinates = b.stack(value_places(b, splits), 1)
    longest = b.maximum(b.reduce(ops.ReduceMax, lengths_of(b, splits), [0]), 0)
    shape = b.vector([b.size(splits, 0) - 1, longest])
    return [b.cast(coordinates, I64), values, b.cast(shape, I64)]
