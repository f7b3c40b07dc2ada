"""Writes weights a piece at a time, so that no second copy of them is ever in memory."""

from __future__ import annotations

from collections.abc import Iterable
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


def write_chunks(file: BinaryIO, chunks: Iterable[Chunk]) -> None:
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
