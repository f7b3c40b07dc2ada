"""Tensors of strings, which are NumPy arrays of `bytes` objects.

NumPy's own fixed-width strings drop trailing NULs. It makes one of any bare `bytes` that it is
handed, as in `array == b"a"` or `np.full`, so pass such a value through `as_strings` first.
"""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from canonical.ir.types import STRING, U8, U32, Array, DType, compact


def as_strings(data: Any) -> Array:
    """Bytes or text, in any nesting, as a tensor. Raises ValueError for anything else."""
    array = np.asarray(data, STRING)
    if set(map(type, compact(array).flat)) <= {bytes}:
        return array
    return map_elements(as_bytes, STRING, array)


def as_bytes(element: Any) -> bytes:
    if isinstance(element, str):
        return element.encode(errors="surrogateescape")
    if isinstance(element, bytes):
        return bytes(element)
    raise ValueError(f"{reprlib.repr(element)} is not a string")


def as_text(string: bytes) -> str:
    """Decodes UTF-8. Other bytes become lone surrogates, which `as_strings` turns back."""
    return string.decode(errors="surrogateescape")


def is_utf8(text: str) -> bool:
    """Whether the bytes that `as_text` made it from are UTF-8."""
    return text.encode(errors="ignore") == as_bytes(text)


def map_elements(function: Callable[..., Any], dtype: DType, *arrays: Array) -> Array:
    """Calls the function on Python values, for each element of the arrays as they broadcast."""
    broadcast = np.broadcast_arrays(*arrays)
    results = map(function, *(array.ravel().tolist() for array in broadcast))
    return np.fromiter(results, dtype, broadcast[0].size).reshape(broadcast[0].shape)


def elements_key(array: Array) -> Hashable:
    """Equal for arrays of one dtype that hold the same. `tobytes` gives strings' addresses."""
    return tuple(array.flat) if array.dtype == STRING else array.tobytes()


def packed(array: Array) -> Array:
    """The strings as one run of bytes: every length as a u32, and then every string."""
    strings = array.ravel().tolist()
    lengths = np.fromiter(map(len, strings), U32, len(strings))
    return np.frombuffer(lengths.tobytes() + b"".join(strings), U8)


def unpacked(data: Any, shape: Sequence[int]) -> Array:
    """Undoes `packed`. Raises ValueError if the bytes do not fit the shape."""
    run, count = bytes(data), int(np.prod(shape))
    lengths = np.frombuffer(run, U32, count)
    edges = list(itertools.accumulate(lengths.tolist(), initial=lengths.nbytes))
    if edges[-1] != len(run):
        raise ValueError("the lengths of the strings do not add up")
    strings = (run[start:stop] for start, stop in itertools.pairwise(edges))
    return np.fromiter(strings, STRING, count).reshape(shape)
