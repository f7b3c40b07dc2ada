"""Writes weights a piece at a time, so that no second copy of them is ever in memory."""

from __future__ import annotations

import io
import itertools
import threading
from bisect import bisect
from collections.abc import Sequence
from typing import BinaryIO, TypeAlias

import numpy as np

from canonical.ir import Array
from canonical.ir.memory import release_pages
from canonical.ir.types import U8

# A part of a file. An array stands for its elements in row-major order.
Chunk: TypeAlias = bytes | Array

# Weights that must be rearranged are copied in pieces of about this size, and never twice it.
PIECE_BYTES = 1 << 19
# Up to this size, one plain copy is quicker than any way to avoid it.
MAX_COPIED_BYTES = 1 << 12
# From this size on, a second thread saves more than it costs.
MIN_HALVED_BYTES = 1 << 23


def size_of(chunk: Chunk) -> int:
    return len(chunk) if isinstance(chunk, bytes) else chunk.nbytes


def write_chunks(file: BinaryIO, chunks: Sequence[Chunk]) -> None:
    """Two threads write a half each, unless the file is small, in memory or a pipe."""
    ends = list(itertools.accumulate(map(size_of, chunks), initial=0))
    middle = bisect(ends, ends[-1] // 2) - 1
    has_halves = ends[-1] >= MIN_HALVED_BYTES and middle > 0
    if not (has_halves and isinstance(file, io.BufferedWriter) and file.seekable()):
        _write_in_order(file, chunks)
        return
    start = file.tell()
    failures: list[Exception] = []

    def write_first_half() -> None:
        try:
            with open(file.name, "r+b") as front:
                front.seek(start)
                _write_in_order(front, chunks[:middle])
        except Exception as error:
            failures.append(error)

    file.seek(start + ends[middle])
    helper = threading.Thread(target=write_first_half)
    helper.start()
    try:
        _write_in_order(file, chunks[middle:])
    finally:
        helper.join()
    if failures:
        raise failures[0]


def _write_in_order(file: BinaryIO, chunks: Sequence[Chunk]) -> None:
    buffer = np.empty(2 * PIECE_BYTES, U8)  # New memory for each piece would cost page faults.
    for chunk in chunks:
        if isinstance(chunk, bytes):
            file.write(chunk)
            continue
        if chunk.nbytes <= MAX_COPIED_BYTES:
            file.write(chunk.tobytes())
        elif chunk.flags.c_contiguous:
            file.write(chunk.reshape(-1).data)
        else:
            _write_rearranged(file, chunk.squeeze(), buffer)
        release_pages(chunk)


def _write_rearranged(file: BinaryIO, array: Array, buffer: Array) -> None:
    row_bytes = array.nbytes // len(array)
    if row_bytes > PIECE_BYTES:
        for row in array:
            _write_rearranged(file, row, buffer)
        return
    # Each piece is gathered in the order of memory first, and then transposed within the cache.
    # An odd count of rows keeps its columns from competing for the same cache lines.
    rows = (PIECE_BYTES // row_bytes) | 1
    for start in range(0, len(array), rows):
        part = array[start : start + rows]
        piece = buffer[: part.nbytes]
        piece.view(array.dtype).reshape(part.shape)[...] = part.copy("K")
        file.write(piece.data)
