"""Lookup tables. The importer has put a ConstantTable in the place of each table's op."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.interpreter import evaluate
from canonical.ir import Array, Value
from canonical.ir.types import I32, I64, STRING
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import BlockedError, Bundle, TFOp
from moco_py.reader.table_ops import DENSE_TABLES, STATIC_TABLES


class Table(Bundle):
    """Distinct keys, and a row of `values` for each."""

    noun = "a lookup table"

    def __init__(self, keys: Array, values: Array, kind: str) -> None:
        self.keys = keys
        self.values = values
        # The op that created it.
        self.kind = kind

    def parts(self) -> Sequence[Value]:
        return ()

    def with_parts(self, parts: Sequence[Value]) -> Self:
        return self

    @property
    def form(self) -> object:
        """No tensor tells two tables apart, so a conditional cannot choose between them."""
        return self

    @functools.cached_property
    def positions(self) -> Array:
        return np.arange(len(self.keys), dtype=I32)


@canonicalizer("ConstantTable")
def constant_table(b: Builder, op: TFOp) -> Table:
    count, kind = op["N"], op["kind"]
    arrays = [op.constant(position) for position in range(len(op.arguments))]
    keys = np.concatenate([array.ravel() for array in arrays[:count]])
    values = np.concatenate([array.ravel() for array in arrays[count : 2 * count]])
    reserved = arrays[2 * count :]
    if any(key.ndim for key in reserved):
        raise UnsupportedError("is a table whose keys are vectors")
    shape = len(keys), *op["value_shape"]
    require(min(shape) >= 0 and values.size == math.prod(shape), "needs one value for each key")
    values = values.reshape(shape)
    for key in reserved:  # A dense table is saved with its empty and deleted buckets.
        is_entry = keys != key
        keys, values = keys[is_entry], values[is_entry]
    may_overwrite = kind not in STATIC_TABLES
    return Table(*_distinct(keys, values, may_overwrite, op["vocabulary"]), kind)


def _distinct(
    keys: Array, values: Array, may_overwrite: bool, vocabulary: str
) -> tuple[Array, Array]:
    """The last entry for each key."""
    # Sorting hashes is several times as fast as filling a set.
    hashes = np.fromiter(map(hash, keys), I64, len(keys)) if keys.dtype == STRING else keys
    if np.diff(np.sort(hashes)).all():
        return keys, values
    listed = keys.tolist()
    last = {key: position for position, key in enumerate(listed)}
    if not may_overwrite:
        for position, key in enumerate(listed):
            if position != last[key] and values[position] != values[last[key]]:
                lines = f", in lines {position + 1} and {last[key] + 1} of '{vocabulary}'"
                message = f"has two values for the key {key!r:.40}"
                raise InvalidGraphError(message + lines if vocabulary else message)
    kept = list(last.values())
    return keys[kept], values[kept]


def _table(op: TFOp) -> Table:
    table = op.arguments[0]
    if isinstance(table, Table):
        return table
    if isinstance(table, Value) and not table.ranked:
        raise BlockedError
    raise UnsupportedError("cannot tell which table it reads")


@canonicalizer("LookupTableSizeV2", "LookupTableSize")
def table_size(b: Builder, op: TFOp) -> Value:
    return b.const(len(_table(op).keys), I64)


@canonicalizer("LookupTableFindV2", "LookupTableFind")
def table_find(b: Builder, op: TFOp) -> Value:
    table, x, default = _table(op), op.input(1), op.input(2)
    size, *value_shape = table.values.shape
    is_shared = list(default.shape) == value_shape
    if not is_shared and table.kind in STATIC_TABLES | DENSE_TABLES:
        raise UnsupportedError(f"needs one default for all keys, not {default.type}")
    if not size:
        return b.broadcast(default, [*b.sizes(x), *value_shape])

    def look_up(values: Array, missing: int) -> Value:
        return b.emit(ops.Lookup, x, b.const(table.keys), b.const(values), default=missing)

    constant_default = evaluate(default) if is_shared else None
    if constant_default is None:
        positions = look_up(table.positions, -1)
        found = b.gather(b.const(table.values), b.maximum(positions, 0), 0)
        is_missing = b.unsqueeze(b.less(positions, 0), range(x.rank, found.rank))
        return b.select(is_missing, default, found)
    if table.values.dtype in (I32, I64) and not value_shape:
        return look_up(table.values, int(constant_default))
    rows = np.concatenate([table.values, constant_default[np.newaxis]])
    return b.gather(b.const(rows), look_up(table.positions, size), 0)
