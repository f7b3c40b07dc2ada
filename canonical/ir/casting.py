"""Turns the values that a user gives into a tensor, if its dtype can hold them."""

from __future__ import annotations

import numbers
import reprlib
from typing import Any

import numpy as np

from canonical.ir.strings import as_strings
from canonical.ir.types import NUMBERS_AND_BOOL, STRING, Array, DType, highest, lowest


def checked_cast(value: Any, dtype: DType, *, may_underflow: bool = False) -> Array:
    """Floats may be rounded, but not to infinity. Raises ValueError with the reason."""
    if dtype == STRING:
        return as_strings(value)
    if dtype.kind not in NUMBERS_AND_BOOL:
        raise ValueError("only tensors of real numbers or strings can be given")
    given = _numbers(value, dtype)
    if given.dtype == dtype:
        return given
    with np.errstate(all="ignore"):
        if dtype.kind != "f":
            _refuse(given, given % 1 != 0, "is not a whole number")
            low, high = int(lowest(dtype)), int(highest(dtype))
            # Compared as Python integers, since a float cannot tell 2⁶³ − 1 from 2⁶³.
            for end in (given.min(), given.max()) if given.size else ():
                if not low <= int(end) <= high:
                    raise ValueError(f"{reprlib.repr(int(end))} is not between {low} and {high}")
            return given.astype(dtype)
        try:
            array = given.astype(dtype)
        except OverflowError:
            raise ValueError("an integer is too large for any float") from None
        _refuse(given, np.isinf(array) & (given != array), "would become infinite")
        if not may_underflow:
            _refuse(given, (array == 0) & (given != 0), "would become zero")
    return array


def _numbers(value: Any, dtype: DType) -> Array:
    try:
        given = np.asarray(value)
    except ValueError:
        raise ValueError("its rows differ in length, or are nested too deeply") from None
    if isinstance(value, list | tuple) and given.dtype.kind == "f" and dtype.kind != "f":
        # NumPy rounds large integers that share a list with floats.
        given = np.array(value, object)
    # Integers beyond 64 bits arrive as Python objects.
    holds_reals = given.dtype.hasobject and all(isinstance(x, numbers.Real) for x in given.ravel())
    if given.dtype.kind not in NUMBERS_AND_BOOL and not holds_reals:
        raise ValueError("it is not made of real numbers")
    return given


def _refuse(given: Array, misfits: Any, reason: str) -> None:
    if np.any(misfits):
        raise ValueError(f"{reprlib.repr(given[misfits].item(0))} {reason}")
