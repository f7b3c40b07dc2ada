"""Hash buckets, and the crosses of features."""

from __future__ import annotations

import functools
import operator
from typing import NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value
from canonical.ir.types import I32, I64, STRING, highest
from canonical.ops.checks import check_rank
from canonical.ops.hashes import chained
from canonical.ops.words import Word
from moco_py.canonicalizers.helpers.ragged import as_sparse, lengths_of, splits_of, value_places
from moco_py.canonicalizers.helpers.scattering import segment_lengths
from moco_py.canonicalizers.helpers.sizing import flatten
from moco_py.canonicalizers.helpers.strings import constant_text, joined
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

HASHES = {
    "StringToHashBucket": "murmur",
    "StringToHashBucketFast": "farmhash",
    "StringToHashBucketStrong": "siphash",
}


@canonicalizer(*HASHES)
def hash_bucket(b: Builder, op: TFOp) -> Value:
    count: int = op["num_buckets"]
    key = op.get("key", ())
    require(count > 0, "needs at least one bucket")
    if count == 1:  # As for the unknown words of most vocabularies.
        return b.full(b.sizes(op.input(0)), 0, I64)
    bits = b.emit(ops.StringHash, *op.inputs, function=HASHES[op.type], key=key)
    return (Word(b, bits) % count).bits


class Column(NamedTuple):
    """A feature, with any number of values in each row."""

    values: Value
    splits: Value


@canonicalizer("SparseCross", "SparseCrossV2", ignores=["internal_type"])
def cross(b: Builder, op: TFOp) -> list[Value]:
    """A hashed cross takes an integer as its own hash."""
    count, bucket_count, seed = op["N"], op.get("num_buckets"), op.get("hash_key")
    has_separator = op.type == "SparseCrossV2"
    columns = _columns(b, op.inputs[:-1] if has_separator else op.inputs, count)
    if op.get("hashed_output"):
        hashed = [Column(_as_hashes(b, values), splits) for values, splits in columns]
        parts, splits = _combinations(b, hashed)
        word = functools.reduce(chained, (Word(b, part) for part in parts), Word(b, seed))
        return as_sparse(b, (word % (bucket_count or int(highest(I64)))).bits, splits)
    written = [Column(_as_strings(b, values), splits) for values, splits in columns]
    parts, splits = _combinations(b, written)
    separator = constant_text(op, len(op.inputs) - 1) if has_separator else "_X_"
    return as_sparse(b, joined(b, parts, separator), splits)


def _as_hashes(b: Builder, x: Value) -> Value:
    return b.emit(ops.StringHash, x, function="farmhash", key=()) if x.dtype == STRING else x


def _as_strings(b: Builder, x: Value) -> Value:
    return x if x.dtype == STRING else b.emit(ops.AsString, x, format="%d")


def _columns(b: Builder, inputs: list[Value], count: int) -> list[Column]:
    """From the coordinates, values and shapes of `count` sparse matrices, and then dense ones."""
    require(inputs, "has nothing to cross")
    columns = []
    for coordinates, values, shape in (inputs[n : 3 * count : count] for n in range(count)):
        check_rank(coordinates, 2, 2)
        row_count = b.elements(b.reshape(shape, [2]))[0]
        lengths = segment_lengths(b, b.gather(coordinates, 0, 1), row_count)
        columns.append(Column(values, splits_of(b, lengths)))
    for dense in inputs[3 * count :]:
        check_rank(dense, 2, 2)
        splits = b.iota(b.size(dense, 0) + 1, I32) * b.size(dense, 1)
        columns.append(Column(flatten(b, dense), splits))
    return columns


def _combinations(b: Builder, columns: list[Column]) -> tuple[list[Value], Value]:
    """Each column's value in every combination within a row, and the splits between the rows."""
    lengths = [lengths_of(b, column.splits) for column in columns]
    splits = splits_of(b, functools.reduce(operator.mul, lengths))
    rows, numbers = value_places(b, splits)
    parts: list[Value] = []
    # The last column varies fastest.
    for column, length in reversed(list(zip(columns, lengths, strict=True))):
        base = b.gather(length, rows, 0)
        parts.insert(
            0, b.gather(column.values, b.gather(column.splits, rows, 0) + numbers % base, 0)
        )
        numbers = numbers // base
    return parts, splits
