"""The protobuf wire format, for messages whose large fields are never in memory at once."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Sequence

import numpy as np

from canonical.formats.streaming import Chunk, size_of

# The wire types, which take the low bits of a field's tag.
VARINT = 0
LENGTH_DELIMITED = 2
FIXED32 = 5
WIRE_TYPE_BITS = 3

MAX_LOOPED_INTEGERS = 256

# A varint has seven bits in each byte, and the eighth says that more follow.
_MORE = 0x80


@functools.lru_cache(1024)
def varint(number: int) -> bytes:
    number %= 1 << 64  # A negative number is written as its two's complement.
    digits = bytearray()
    while number >= _MORE:
        number, digit = divmod(number, _MORE)
        digits.append(digit | _MORE)
    digits.append(number)
    return bytes(digits)


@functools.cache
def tag(field: int, wire_type: int) -> bytes:
    return varint(field << WIRE_TYPE_BITS | wire_type)


@functools.lru_cache(1024)
def _head(field: int, length: int) -> bytes:
    """What comes before a payload of this length."""
    return tag(field, LENGTH_DELIMITED) + varint(length)


@functools.lru_cache(1024)
def integer(field: int, number: int) -> bytes:
    return tag(field, VARINT) + varint(number)


def integers(field: int, numbers: Sequence[int]) -> bytes:
    """A repeated field. A long one, such as a table's, is encoded a digit at a time."""
    if len(numbers) <= MAX_LOOPED_INTEGERS:
        return b"".join([integer(field, int(number)) for number in numbers])
    rest = np.array(numbers, np.int64).view(np.uint64)
    columns = [np.full(len(rest), byte, np.uint8) for byte in tag(field, VARINT)]
    is_written = [np.ones(len(rest), bool)] * (len(columns) + 1)
    while is_written[-1].any():
        rest, digits = np.divmod(rest, _MORE)
        is_written.append(rest > 0)
        columns.append(np.where(is_written[-1], digits | _MORE, digits).astype(np.uint8))
    return bytes(np.stack(columns, 1)[np.stack(is_written[:-1], 1)])


def strings(field: int, payloads: Sequence[bytes]) -> bytes:
    """A repeated field."""
    heads = {n: _head(field, n) for n in set(map(len, payloads))}
    return b"".join([heads[len(payload)] + payload for payload in payloads])


def real(field: int, number: float) -> bytes:
    with np.errstate(over="ignore"):
        return tag(field, FIXED32) + struct.pack("<f", np.float32(number))


def nested(field: int, payload: bytes) -> bytes:
    return _head(field, len(payload)) + payload


def text(field: int, string: str) -> bytes:
    payload = string.encode()
    return _head(field, len(payload)) + payload


def streamed(field: int, chunks: Sequence[Chunk]) -> list[Chunk]:
    """Like `nested`, but leaves the chunks as they are."""
    return [_head(field, length(chunks)), *chunks]


def length(chunks: Iterable[Chunk]) -> int:
    return sum(map(size_of, chunks))
