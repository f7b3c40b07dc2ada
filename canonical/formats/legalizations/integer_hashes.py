"""The hash of an integer's digits, as Keras's Hashing takes it, by integer arithmetic alone."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node, Size, Value
from canonical.ir.types import I32, I64, U64
from canonical.ops.hashes import SHORT_FARMHASHES
from canonical.ops.words import Word


def hashed_integers(node: Node, strings: Value) -> Value | None:
    """The integers, if the node is a FarmHash and the strings are their plain digits."""
    writer = strings.produced_by(ops.AsString)
    if node.op is not ops.StringHash or node["function"] != "farmhash" or writer is None:
        return None
    (x,) = writer.inputs
    return x if writer["format"] == "%d" and x.dtype != U64 else None


def farmhash_of_digits(b: Builder, x: Value) -> Value:
    """Computes the formula for each range of lengths, and selects one."""
    text = _Digits(b, x)
    result, shorter = None, 0
    for longest, formula in SHORT_FARMHASHES.items():
        if shorter < text.capacity:
            bits = formula(text).bits
            result = b.select(b.less(shorter, text.length), bits, result) if result else bits
        shorter = longest
    assert result
    return b.reshape(result, b.sizes(x))


class _Digits:
    """Integers in decimal, as a `Text` with an element for each."""

    def __init__(self, b: Builder, x: Value) -> None:
        self._b = b
        place_count = len(str(np.iinfo(x.dtype).max))
        self.capacity = place_count + 1  # For a minus sign.
        numbers = b.reshape(b.cast(x, I64), [-1, 1])
        is_negative = b.less(numbers, 0)
        # Not the magnitude but its negative, which even the lowest integer has.
        leading = b.select(is_negative, numbers, -numbers) / 10 ** np.arange(place_count)
        digits = -b.cast(leading % -10, I32)
        is_written = b.less(leading, np.array([1] + [0] * (place_count - 1)))
        minus = b.const(ord("-"), I32)
        backwards = b.pad(b.select(is_written, digits + ord("0"), minus), [(0, 0), (0, 1)], minus)
        self._backwards = b.reshape(backwards, [-1])
        self._starts = b.unsqueeze(b.iota(b.size(numbers, 0)) * self.capacity, [1])
        counted = b.cast(b.concat([is_written, is_negative], 1), I32)
        self.length = b.reduce(ops.ReduceSum, counted, [1])

    def word(self, number: Value) -> Word:
        return Word(self._b, self._b.cast(number, I64))

    def read(self, start: Size, count: int = 8) -> Word:
        """A formula for other lengths may read beyond the text, but is not selected."""
        b = self._b
        places = b.unsqueeze(self.length - start - 1, [1]) - np.arange(count)
        places = b.minimum(b.maximum(places, 0), self.capacity - 1)
        octets = b.cast(b.gather(self._backwards, self._starts + places, 0), I64)
        return Word(b, b.reduce(ops.ReduceSum, octets * 256 ** np.arange(count), [1]))
