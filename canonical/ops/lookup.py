"""Lookup in a constant table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from canonical.errors import require
from canonical.ir import Array, Op, TensorType, Value
from canonical.ir.types import I32, I64, STRING, highest, lowest
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.elementwise import Equal, FloorMod

# Integer keys index an array directly if it needs no more entries than this. Hashing them would
# take as much memory.
MAX_ENTRIES_PER_KEY = 4
MAX_SPARE_ENTRIES = 1024
# Each of the two hash tables has this many slots for a key. With fewer than one, keys do not fit.
SLOTS_PER_KEY = 1.2
MAX_EVICTION_ROUNDS = 300

_EMPTY = -1


class Lookup(Op):
    """For each element of x, the entry of `values` at its place in `keys`, or else `default`.

    `keys` is a constant vector of distinct integers or strings, and `values` one of integers.
    For values of another type, look up their positions and gather.
    """

    @staticmethod
    def infer(x: Value, keys: Value, values: Value, *, default: int) -> TensorType:
        require(keys.data is not None and values.data is not None, "the table must be constant")
        require(keys.rank == 1 and keys.shape == values.shape, "each key needs one value")
        require(keys.shape != (0,), "the table needs a key")
        require(x.dtype == keys.dtype, f"cannot look for {x.type} in {keys.type}")
        require(keys.dtype in (I32, I64, STRING), "keys are i32, i64 or strings")
        require(values.dtype in (I32, I64), "values are i32 or i64")
        require(lowest(values.dtype) <= default <= highest(values.dtype), "the default overflows")
        return TensorType(values.dtype, x.shape)

    @staticmethod
    def run(x: Array, keys: Array, values: Array, *, default: int) -> Array:
        table = dict(zip(keys.tolist(), values.tolist(), strict=True))
        found = [table.get(key, default) for key in x.ravel().tolist()]
        return np.array(found, values.dtype).reshape(x.shape)

    @staticmethod
    def expand(
        b: AbstractBuilder, x: Value, keys: Value, values: Value, *, default: int
    ) -> Value | None:
        """Takes constant time for each element. Strings have no expansion."""
        assert keys.data is not None and values.data is not None
        if keys.dtype == STRING:
            return None
        below, above = int(keys.data.min()) - 1, int(keys.data.max()) + 1
        is_dense = above - below < MAX_ENTRIES_PER_KEY * keys.data.size + MAX_SPARE_ENTRIES
        if not is_dense or below < lowest(x.dtype) or above > highest(x.dtype):
            return _hashed(b, x, keys, values, default)
        entries = np.full(above - below + 1, default, values.dtype)
        entries[keys.data - below] = values.data
        clamped = b.minimum(b.maximum(x, below), above)
        return b.gather(b.const(entries), clamped - below if below else clamped, 0)


def _hashed(b: AbstractBuilder, x: Value, keys: Value, values: Value, default: int) -> Value:
    """Cuckoo hashing: a key's position is in its slot of the first table or of the second."""
    assert keys.data is not None

    def candidate(slots: Array) -> Value:
        # An empty slot may point at any key, since that key is then compared.
        return b.gather(b.const(slots.clip(0)), b.emit(FloorMod, x, len(slots)), 0)

    def holds_x(position: Value) -> Value:
        return b.emit(Equal, b.gather(keys, position, 0), x)

    first, second = map(candidate, _cuckoo_tables(keys.data))
    position = b.select(holds_x(first), first, second)
    return b.select(holds_x(position), b.gather(values, position, 0), default)


def _cuckoo_tables(keys: Array) -> list[Array]:
    """Two tables of positions in `keys`. A key's slot is its remainder by the table's length."""
    require(np.diff(np.sort(keys)).all(), "the keys of a table must be distinct")
    length = len(keys)
    while True:
        length = math.ceil(length * SLOTS_PER_KEY)
        tables = [np.full(prime, _EMPTY, I32) for prime in itertools.islice(_primes(length), 2)]
        homeless = np.arange(len(keys), dtype=I32)
        for table in itertools.islice(itertools.cycle(tables), MAX_EVICTION_ROUNDS):
            homeless = _insert(table, homeless, keys[homeless] % len(table))
            if not homeless.size:
                return tables


def _insert(table: Array, positions: Array, slots: Array) -> Array:
    """Gives those that were evicted, and those that lost their slot to another new one."""
    occupants = table[slots]
    table[slots] = positions
    has_won = table[slots] == positions
    return np.concatenate([positions[~has_won], occupants[has_won & (occupants != _EMPTY)]])


def _primes(start: int) -> Iterator[int]:
    """A prime length spreads keys that are multiples of a round number."""
    for number in itertools.count(max(start, 2)):
        if all(number % divisor for divisor in range(2, math.isqrt(number) + 1)):
            yield number
