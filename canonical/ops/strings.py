"""Ops that make or read the bytes of strings."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from canonical.errors import RunError, require
from canonical.ir import Array, DType, Op, TensorType, Trait, Value
from canonical.ir.dims import unknown
from canonical.ir.strings import as_bytes, as_strings, map_elements
from canonical.ir.types import I32, I64, NUMBERS, STRING, STRINGS, broadcast_shapes
from canonical.ops import hashes, numerals
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import check_choice, check_rank, common_dtype
from canonical.ops.reductions import ReduceMax

_UTF8_CONTINUATIONS = bytes(range(0x80, 0xC0))
_LETTERS = {"i": "d", "u": "d", "f": "efg", STRINGS: "s"}


def _for_each_string(x: Value, dtype: DType) -> TensorType:
    common_dtype(STRINGS, x)
    return TensorType(dtype, x.shape)


class ChangeCase(Op, abstract=True):
    traits = (Trait.ELEMENTWISE,)
    # Of both bytes and text.
    method: ClassVar[str]

    @staticmethod
    def infer(x: Value, *, encoding: str) -> TensorType:
        check_choice("encoding", encoding, "ascii", "utf-8")
        return _for_each_string(x, STRING)

    @classmethod
    def run(cls, x: Array, *, encoding: str) -> Array:
        change = operator.methodcaller(cls.method)

        def as_unicode(string: bytes) -> Any:
            return change(string.partition(b"\0")[0].decode(errors="replace")).encode()

        return map_elements(change if encoding == "ascii" else as_unicode, STRING, x)


class StringLower(ChangeCase):
    """Lower case. With the `encoding` ascii, only A to Z change.

    With utf-8, a string ends at its first NUL, and what is not UTF-8 becomes U+FFFD.
    """

    method = "lower"


class StringUpper(ChangeCase):
    """Upper case, with an `encoding` as in StringLower."""

    method = "upper"


class StringStrip(Op):
    """Removes ASCII whitespace from both ends of each string."""

    traits = (Trait.ELEMENTWISE,)

    @staticmethod
    def infer(x: Value) -> TensorType:
        return _for_each_string(x, STRING)

    @staticmethod
    def run(x: Array) -> Array:
        return map_elements(bytes.strip, STRING, x)


class StringLength(Op):
    """The i32 number of bytes, or if `unit` is character, of those that begin one in UTF-8."""

    traits = (Trait.ELEMENTWISE,)

    @staticmethod
    def infer(x: Value, *, unit: str) -> TensorType:
        check_choice("unit", unit, "byte", "character")
        return _for_each_string(x, I32)

    @staticmethod
    def run(x: Array, *, unit: str) -> Array:
        uncounted = _UTF8_CONTINUATIONS if unit == "character" else b""
        return map_elements(lambda string: len(string.translate(None, uncounted)), I32, x)


class StringConcat(Op):
    """Each string of x, followed by that of y."""

    traits = (Trait.ELEMENTWISE,)

    @staticmethod
    def infer(x: Value, y: Value) -> TensorType:
        return TensorType(common_dtype(STRINGS, x, y), broadcast_shapes(x.shape, y.shape))

    @staticmethod
    def run(x: Array, y: Array) -> Array:
        return map_elements(operator.add, STRING, x, y)


class StringSplit(Op):
    """Cuts each string of a vector at any of the `separators`, or without any, into its bytes.

    It gives all the pieces as a vector, and i32 splits: string i has the pieces from splits[i] up
    to splits[i + 1]. With `skip_empty`, separators at the start or after another do not count, and
    an empty last piece is dropped. After `max_splits` cuts, unless that is none, the rest is one
    more piece, even if it is empty. Two separators must not be able to overlap.
    """

    @staticmethod
    def infer(
        x: Value, *, separators: tuple[str, ...], skip_empty: bool, max_splits: int | None
    ) -> list[TensorType]:
        common_dtype(STRINGS, x)
        check_rank(x, 1, 1)
        require(all(separators), "a separator must not be empty")
        is_limit = max_splits is None or (separators and max_splits > 0)
        require(is_limit, "max_splits must be positive, and needs a separator")
        return [TensorType(STRING, (unknown(),)), TensorType(I32, (x.shape[0] + 1,))]

    @staticmethod
    def run(
        x: Array, *, separators: tuple[str, ...], skip_empty: bool, max_splits: int | None
    ) -> list[Array]:
        pattern = b"|".join(re.escape(as_bytes(separator)) for separator in separators)
        gap = re.compile(b"(?:%s)+" % pattern if skip_empty else pattern)

        def pieces_of(string: bytes) -> list[bytes]:
            if not separators:
                return [bytes([byte]) for byte in string]
            if skip_empty and (leading := gap.match(string)):
                string = string[leading.end() :]
            pieces = gap.split(string, max_splits or 0)
            if skip_empty and not pieces[-1]:
                pieces.pop()
            # TensorFlow takes the end of the string for the last cut, if just one is missing.
            return [*pieces, b""] if skip_empty and len(pieces) == max_splits else pieces

        rows = [pieces_of(string) for string in x.tolist()]
        splits = np.cumsum([0, *map(len, rows)])
        return [as_strings(list(itertools.chain.from_iterable(rows))), splits]


class RaggedJoin(Op):
    """Joins rows of pieces, which are given as StringSplit gives them, with the `separator`."""

    @staticmethod
    def infer(pieces: Value, splits: Value, *, separator: str) -> TensorType:
        common_dtype(STRINGS, pieces)
        check_rank(pieces, 1, 1)
        check_rank(splits, 1, 1)
        require(splits.dtype == I32 and splits.shape != (0,), "needs i32 splits, at least one")
        return TensorType(STRING, (splits.shape[0] - 1,))

    @staticmethod
    def run(pieces: Array, splits: Array, *, separator: str) -> Array:
        if (np.diff(splits, prepend=0, append=len(pieces)) < 0).any():
            raise RunError(f"the splits must ascend, from 0 to at most {len(pieces)}")
        listed, join = pieces.tolist(), as_bytes(separator).join
        return as_strings([join(listed[start:stop]) for start, stop in itertools.pairwise(splits)])

    @staticmethod
    def expand(b: AbstractBuilder, pieces: Value, splits: Value, *, separator: str) -> Value:
        """Appends one piece to every row at each step. A row that has run out gets an empty one."""
        starts, stops = b.slice(splits, 0, None, -1), b.slice(splits, 0, 1, None)
        longest = b.reduce(ReduceMax, stops - starts, [0])
        nothing, count = b.const([b""]), b.size(pieces, 0)
        firsts = laters = b.concat([pieces, nothing], 0)
        if separator:
            laters = b.concat([b.emit(StringConcat, separator, pieces), nothing], 0)

        def column(source: Value, number: Value | int) -> Value:
            places = starts + number
            return b.gather(source, b.select(b.less(places, stops), places, count), 0)

        def append(number: Value, joined: Value) -> list[Value]:
            return [number + 1, b.emit(StringConcat, joined, column(laters, number))]

        state = [b.scalar(1), column(firsts, 0)]
        return b.loop(lambda number, _: b.less(number, longest), append, state)[1]


class AsString(Op):
    """Each element as C's printf writes it with `format`, such as %d or %08.3f."""

    traits = (Trait.ELEMENTWISE,)

    @staticmethod
    def infer(x: Value, *, format: str) -> TensorType:
        letters = _LETTERS[common_dtype(NUMBERS + STRINGS, x).kind]
        fits = numerals.FORMAT.fullmatch(format) and format[-1] in letters
        require(fits, f"cannot write {x.type} as {format!r:.40}")
        return TensorType(STRING, x.shape)

    @staticmethod
    def run(x: Array, *, format: str) -> Array:
        return map_elements(functools.partial(numerals.formatted, format=format), STRING, x)


class StringToNumber(Op):
    """Reads each string as a number of `dtype`. Spaces may surround it; all else is an error."""

    traits = (Trait.ELEMENTWISE,)

    @staticmethod
    def infer(x: Value, *, dtype: DType) -> TensorType:
        require(dtype.kind in NUMBERS, "the dtype must be one of numbers")
        return _for_each_string(x, dtype)

    @staticmethod
    def run(x: Array, *, dtype: DType) -> Array:
        return map_elements(functools.partial(numerals.parsed, dtype=dtype), dtype, x)


class StringHash(Op):
    """The 64 bits of each string's hash, as an i64.

    `function` is farmhash for FarmHash's Fingerprint64, murmur for TensorFlow's Hash64, or siphash
    for SipHash-2-4. Only siphash has a `key`, which is two integers.
    """

    traits = (Trait.ELEMENTWISE,)

    @staticmethod
    def infer(x: Value, *, function: str, key: tuple[int, ...]) -> TensorType:
        check_choice("function", function, "farmhash", "murmur", "siphash")
        wanted = 2 if function == "siphash" else 0
        require(len(key) == wanted, f"the key of {function} has {wanted} numbers, not {len(key)}")
        return _for_each_string(x, I64)

    @staticmethod
    def run(x: Array, *, function: str, key: tuple[int, ...]) -> Array:
        functions: dict[str, Callable[[hashes.ByteRows], Array]] = {
            "farmhash": hashes.farmhash,
            "murmur": hashes.murmur,
            "siphash": functools.partial(hashes.siphash, key=key),
        }
        return hashes.hash_each(x, functions[function]).view(I64)
