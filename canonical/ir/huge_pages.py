"""Memory for new weights, in pages of 2 MB.

Scaling a filter takes less time than the faults that map its result 4 kB at a time. NumPy asks for
huge pages only for an array of 4 MB or more, so here several filters share them.
"""

from __future__ import annotations

import mmap
import sys
import threading
import weakref
from contextlib import suppress

import numpy as np

from canonical.ir.types import Array

# A block costs only the pages that have been written.
BLOCK_BYTES = 1 << 26
MIN_BYTES = 1 << 16
MAX_BYTES = BLOCK_BYTES // 4


def empty_like(array: Array) -> Array:
    if sys.platform == "linux" and MIN_BYTES <= array.nbytes <= MAX_BYTES:
        with suppress(OSError):  # NumPy then reports it, if there is no memory at all.
            return _ARENA.take(array.nbytes).view(array.dtype).reshape(array.shape)
    return np.empty(array.shape, array.dtype)


class _Arena:
    """Hands out the pages of a block in order. Each array gives its own back when it dies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._block: mmap.mmap | None = None
        self._used = 0

    def take(self, size: int) -> Array:
        with self._lock:
            if self._block is None or self._used + size > BLOCK_BYTES:
                self._block, self._used = _new_block(), 0
            block, start = self._block, self._used
            self._used += size + -size % mmap.PAGESIZE
        array = np.frombuffer(block, np.uint8, size, start)
        weakref.finalize(array, block.madvise, mmap.MADV_DONTNEED, start, size).atexit = False
        return array


def _new_block() -> mmap.mmap:
    block = mmap.mmap(-1, BLOCK_BYTES, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # The kernel may be built without them.
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


_ARENA = _Arena()
