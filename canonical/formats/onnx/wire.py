"""The protobuf wire format, for messages whose large fields are never in memory at once."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np

from canonical.ir import Array

# A piece of a message. An array stands for its elements in row-major order.
Chunk = bytes | Array

# An array that needs reordering is written in slabs that fit the processor's cache.
SLAB_BYTES = 1 << 19

_VARINT, _DELIMITED, _FIXED32 = 0, 2, 5


def varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return number.to_bytes()
    number &= (1 << 64) - 1
    digits = bytearray()
    while number >= 0x80:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)


def integer(field: int, number: int) -> bytes:
    return varint(field << 3 | _VARINT) + varint(number)


def real(field: int, number: float) -> bytes:
    with np.errstate(over="ignore"):
        return varint(field << 3 | _FIXED32) + struct.pack("<f", np.float32(number))


def nested(field: int, payload: bytes) -> bytes:
    return varint(field << 3 | _DELIMITED) + varint(len(payload)) + payload


def text(field: int, string: str) -> bytes:
    return nested(field, string.encode())


def streamed(field: int, chunks: Sequence[Chunk]) -> list[Chunk]:
    """Like `nested`, but leaves the chunks as they are."""
    return [varint(field << 3 | _DELIMITED) + varint(length(chunks)), *chunks]


def length(chunks: Iterable[Chunk]) -> int:
    return sum(len(chunk) if isinstance(chunk, bytes) else chunk.nbytes for chunk in chunks)


def write_chunks(file: BinaryIO, chunks: Iterable[Chunk]) -> None:
    for chunk in chunks:
        if isinstance(chunk, bytes):
            file.write(chunk)
        elif chunk.size:
            _write_array(file, chunk)


def _write_array(file: BinaryIO, array: Array) -> None:
    if array.flags.c_contiguous:
        file.write(array.reshape(-1).data)
        return
    array = array.squeeze()
    # Fewer rows of a transposed matrix would use only a part of each cache line fetched.
    rows = max(SLAB_BYTES // (math.prod(array.shape[1:]) * array.itemsize), 16)
    for start in range(0, len(array), rows):
        # The first copy packs the slab in its own order, so that the second stays in the cache.
        file.write(np.ascontiguousarray(array[start : start + rows].copy("K")).data)
