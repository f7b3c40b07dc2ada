"""Unsigned 64-bit arithmetic in a graph, on i64, since few runtimes compute in u64."""

from __future__ import annotations

from canonical.ir import Value
from canonical.ir.types import I64, highest
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.elementwise import Xor


class Word:
    """An i64 value with the operators of a NumPy array of u64, so that a hash takes either."""

    def __init__(self, b: AbstractBuilder, bits: Value | int) -> None:
        self._b = b
        if isinstance(bits, int):
            bits = b.const((bits + 2**63) % 2**64 - 2**63, I64)
        self.bits: Value = bits

    def _bits_of(self, other: Word | int) -> Value:
        return (other if isinstance(other, Word) else Word(self._b, other)).bits

    def __add__(self, other: Word | int) -> Word:
        return Word(self._b, self.bits + self._bits_of(other))

    def __mul__(self, other: Word | int) -> Word:
        return Word(self._b, self.bits * self._bits_of(other))

    def __xor__(self, other: Word | int) -> Word:
        return Word(self._b, self._b.emit(Xor, self.bits, self._bits_of(other)))

    def __rshift__(self, count: int) -> Word:
        """By 2 to 62 places. The remainder drops the copies of the sign."""
        return Word(self._b, self.bits // 2**count % 2 ** (64 - count))

    def __mod__(self, divisor: int) -> Word:
        """By a positive i64. Negative bits stand for a number that is 2⁶⁴ more."""
        assert 0 < divisor <= highest(I64)
        b, rest = self._b, self.bits % divisor
        carried = (rest + (2**64 % divisor - divisor)) % divisor
        return Word(b, b.select(b.less(self.bits, 0), carried, rest))
