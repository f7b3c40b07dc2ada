"""Numbers as text and back, as C writes and reads them."""

from __future__ import annotations

import math
import re

import numpy as np

from canonical.errors import RunError
from canonical.ir import DType
from canonical.ir.types import F32, dtype_name, highest, lowest

# One conversion of printf.
FORMAT = re.compile(r"%(?P<flag>[-+ #0]?)(?P<width>\d{0,6})(\.\d{1,4})?[defgs]")

# What TensorFlow reads as a number. RE2, with which ONNX matches, takes these patterns too.
_SPACES = r"[ \t\n\v\f\r]*"
_DECIMAL = r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_HEXADECIMAL = r"0x([\da-f]+\.?[\da-f]*|\.[\da-f]+)(p[-+]?\d+)?"
_NOT_FINITE = r"inf|infinity|nan(\(\w*\))?"
NUMERALS = {
    "f": rf"(?i){_SPACES}[-+]?({_DECIMAL}|{_HEXADECIMAL}|{_NOT_FINITE}){_SPACES}",
    "i": rf"{_SPACES}[-+]?\d+{_SPACES}",
    "u": rf"{_SPACES}\+?\d+{_SPACES}",
}


def formatted(value: float | bytes, format: str) -> bytes:
    """Python's % pads infinity with zeros, and drops the sign of NaN."""
    if isinstance(value, float) and not math.isfinite(value):
        parts = FORMAT.fullmatch(format)
        assert parts
        flag = parts["flag"]
        sign = "-" if math.copysign(1, value) < 0 else flag if flag in "+ " else ""
        aligned = str.ljust if flag == "-" else str.rjust
        return aligned(f"{sign}{abs(value)}", int(parts["width"] or 0)).encode()
    return format.encode() % value


def parsed(string: bytes, dtype: DType) -> float:
    if re.fullmatch(NUMERALS[dtype.kind].encode(), string):
        if dtype.kind == "f":
            return _parsed_float(string.decode().strip().lower(), dtype)
        if lowest(dtype) <= (number := int(string)) <= highest(dtype):
            return number
    raise RunError(f"cannot read {string!r:.60} as {dtype_name(dtype)}")


def _parsed_float(text: str, dtype: DType) -> float:
    if "nan" in text:
        return float(text.partition("(")[0])
    if "x" in text:
        try:
            return float.fromhex(text)
        except OverflowError:
            return -math.inf if text.startswith("-") else math.inf
    number = float(text)
    # Rounding to a double may land halfway between two floats. Then the digits decide.
    below, above = (math.nextafter(number, side) for side in (-math.inf, math.inf))
    low, high = float(np.float32(below)), float(np.float32(above))
    if dtype == F32 and low < high and low + high == 2 * number:
        from decimal import Decimal  # Imported here to keep start-up short.

        if Decimal(text) != number:
            return high if Decimal(text) > number else low
    return number
