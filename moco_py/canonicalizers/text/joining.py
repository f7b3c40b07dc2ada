"""Ops that join strings."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value
from canonical.ir.types import I32, merge_shapes, normalize_axis
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.ragged import (
    lengths_of,
    masked,
    read_splits,
    splits_of,
    value_places,
)
from moco_py.canonicalizers.helpers.scattering import segment_lengths
from moco_py.canonicalizers.helpers.sizing import flatten
from moco_py.canonicalizers.helpers.sorting import ascending_order
from moco_py.canonicalizers.helpers.strings import joined
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


@canonicalizer("StringJoin")
def string_join(b: Builder, op: TFOp) -> Value:
    require(op.inputs, "has nothing to join")
    return joined(b, op.inputs, op["separator"])


@canonicalizer("ReduceJoin")
def reduce_join(b: Builder, op: TFOp) -> Value:
    """The first of the axes is joined first, so it varies fastest in the result."""
    x = op.input(0)
    axes = [normalize_axis(axis, x.rank) for axis in op.numbers(1)]
    require(len(set(axes)) == len(axes), f"the axes {axes} repeat")
    kept = [axis for axis in range(x.rank) if axis not in axes]
    pieces = flatten(b, b.transpose(x, [*kept, *reversed(axes)]))
    splits = b.iota(b.count(x, kept) + 1) * b.count(x, axes)
    rows = b.emit(ops.RaggedJoin, pieces, splits, separator=op["separator"])
    y = b.reshape(rows, [b.size(x, axis) for axis in kept])
    return b.unsqueeze(y, axes) if op["keep_dims"] else y


@canonicalizer("UnsortedSegmentJoin")
def segment_join(b: Builder, op: TFOp) -> Value:
    """TensorFlow puts no separator after what is still empty, so leading empty strings vanish."""
    x, ids, count = op.input(0), b.cast(op.input(1), I32), op.size(2)
    merge_shapes(x.shape[: ids.rank], ids.shape)
    inner_sizes = b.sizes(x)[ids.rank :]
    inner = b.product(inner_sizes)
    targets = flatten(b, b.unsqueeze(ids, [-1]) * inner + b.iota(inner))
    order = ascending_order(b, targets)
    splits = splits_of(b, segment_lengths(b, targets, count * inner))
    pieces = b.gather(flatten(b, x), order, 0)
    filled_before = splits_of(b, b.cast(b.emit(ops.NotEqual, pieces, b""), I32))
    before_row = b.gather(filled_before, b.gather(splits, b.gather(targets, order, 0), 0), 0)
    has_begun = b.less(before_row, b.slice(filled_before, 0, 1, None))
    separator, _, _ = op["separator"].partition("\0")  # The kernel takes it as a C string.
    rows = b.emit(ops.RaggedJoin, *masked(b, pieces, splits, has_begun), separator=separator)
    return b.reshape(rows, [count, *inner_sizes])


@canonicalizer("StringNGrams")
def ngrams(b: Builder, op: TFOp) -> list[Value]:
    """Each row has a run of n-grams for each width. Each n-gram is a row of tokens to join."""
    tokens, splits = op.input(0), read_splits(b, op.input(1))
    check_rank(tokens, 1, 1)
    lengths = b.unsqueeze(lengths_of(b, splits), [1])
    widths, margins, counts = _ngram_runs(b, op, lengths)
    # Padding alone makes n-grams too, unless there is no token in any row.
    counts = counts * b.minimum(b.scalar(b.size(tokens, 0)), 1)
    runs, numbers = value_places(b, splits_of(b, flatten(b, counts)))

    def of_each_ngram(by_run: Value) -> Value:
        return b.gather(flatten(b, b.broadcast(by_run, b.sizes(counts))), runs, 0)

    ngram_splits = splits_of(b, of_each_ngram(widths))
    owners, offsets = value_places(b, ngram_splits)
    columns = b.gather(numbers - of_each_ngram(margins), owners, 0) + offsets
    starts = b.gather(of_each_ngram(b.unsqueeze(b.slice(splits, 0, None, -1), [1])), owners, 0)
    inside = b.less(columns, b.gather(of_each_ngram(lengths), owners, 0))
    padded = b.concat([b.const([op["left_pad"], op["right_pad"]]), tokens], 0)
    places = b.select(b.less(columns, 0), 0, b.select(inside, starts + columns + 2, 1))
    pieces = b.gather(padded, places, 0)
    results = b.emit(ops.RaggedJoin, pieces, ngram_splits, separator=op["separator"])
    row_splits = splits_of(b, b.reduce(ops.ReduceSum, counts, [1]))
    return [results, b.cast(row_splits, op.input(1).dtype)]


def _ngram_runs(b: Builder, op: TFOp, lengths: Value) -> tuple[Value, Value, Value]:
    """For each row and width: that width, the padding on either side, and the count of n-grams."""
    listed, padding = op["ngram_widths"], op["pad_width"]
    require(all(width > 0 for width in listed), "the widths must be positive")
    widths = b.const(listed, I32)
    margins = widths - 1 if padding < 0 else b.minimum(widths - 1, padding)
    counts = b.maximum(lengths + (margins * 2 - widths + 1), 0)
    if not op["preserve_short_sequences"] or padding < 0:
        return widths, margins, counts
    # A row that has tokens but no n-gram becomes a single one.
    has_none = b.equal(b.reduce(ops.ReduceSum, counts, [1], keep_dims=True), 0)
    is_short = b.cast(has_none & b.less(0, lengths), I32)
    widths = b.concat([b.broadcast(widths, b.sizes(counts)), lengths + 2 * padding], 1)
    return widths, b.concat([margins, b.vector([padding])], 0), b.concat([counts, is_short], 1)
