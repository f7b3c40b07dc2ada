"""Weights that are views of a mapped file."""

from __future__ import annotations

import mmap

import numpy as np

from canonical.ir.types import U8, Array

_LEAST_RELEASED_BYTES = 1 << 16


def release_pages(array: Array) -> None:
    """Gives back the memory of weights that are done with. Reading them again reloads them."""
    whole = array.base if isinstance(array.base, np.ndarray) else array
    if whole.nbytes < _LEAST_RELEASED_BYTES or not isinstance(whole.base, memoryview):
        return
    file = whole.base.obj
    if isinstance(file, mmap.mmap) and whole.base.readonly and hasattr(mmap, "MADV_DONTNEED"):
        start = whole.ctypes.data - np.frombuffer(file, U8).ctypes.data
        file.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, whole.nbytes)
