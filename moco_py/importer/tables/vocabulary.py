"""Reads a vocabulary file as TensorFlow's InitializeTableFromTextFile does, quirks and all.

So a byte order mark or a trailing space is part of its word, and an empty line is an error.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.ir import Array, DType
from canonical.ir.strings import as_bytes
from canonical.ir.types import I32, I64, STRING
from moco_py.reader.dtypes import spoken
from moco_py.reader.files import LFS_POINTER, part_data

# In place of a column's number.
LINE_NUMBER = -1
WHOLE_LINE = -2
# In place of a vocabulary's size.
EVERY_LINE = -1


def read_vocabulary(
    path: Path, attrs: Mapping[str, Any], key_dtype: DType, value_dtype: DType
) -> tuple[Array, Array]:
    """The keys and values. `attrs` are the initializer's."""
    data = bytes(part_data(path, refused=[LFS_POINTER]))  # Its first word may well be <html>.
    try:
        require(len(as_bytes(attrs["delimiter"])) == 1, "needs a delimiter of one byte")
        lines = _lines(data, attrs["vocab_size"])
        keys = _column(lines, attrs["key_index"], key_dtype, attrs)
        return keys, _column(lines, attrs["value_index"], value_dtype, attrs)
    except InvalidGraphError as error:
        hint = "TensorFlow cannot load it either; use the file that the model was saved with"
        raise InvalidGraphError(f"the vocabulary '{path}' {error.message}", hint=hint) from error


def _lines(data: bytes, size: int) -> list[bytes]:
    lines = data.replace(b"\r\n", b"\n").removesuffix(b"\r").split(b"\n")
    if not lines[-1]:
        lines.pop()
    require(lines, "is empty")
    if size != EVERY_LINE:
        require(size > 0, f"cannot be cut to {size} lines")
        require(len(lines) >= size, f"has {len(lines):,} lines, but the table needs {size:,}")
        del lines[size:]
    if b"" in lines:
        raise InvalidGraphError(f"has nothing in line {lines.index(b'') + 1}")
    return lines


def _column(lines: list[bytes], index: int, dtype: DType, attrs: Mapping[str, Any]) -> Array:
    require(index >= WHOLE_LINE, f"has no column {index}")
    if index == LINE_NUMBER:
        require(dtype == I64, f"cannot give line numbers as {spoken(dtype)}")
        return np.asarray(np.arange(len(lines), dtype=I64) + attrs["offset"])
    fields = lines if index == WHOLE_LINE else _fields(lines, index, as_bytes(attrs["delimiter"]))
    if dtype == STRING:
        return np.fromiter(fields, STRING, len(fields))
    if dtype.kind not in "if":
        raise UnsupportedError(f"a vocabulary cannot hold {spoken(dtype)}")
    require(index != WHOLE_LINE or dtype.kind == "i", f"cannot give whole lines as {spoken(dtype)}")
    numbers = _numbers(fields, dtype)
    if dtype == I32:  # TensorFlow adds the offset to such a column, and to no other.
        numbers += np.array(attrs["offset"]).astype(I32)
    return numbers


def _fields(lines: list[bytes], index: int, delimiter: bytes) -> list[bytes]:
    fields = []
    for number, line in enumerate(lines, start=1):
        columns = line.split(delimiter)
        if index >= len(columns):
            raise InvalidGraphError(f"has no column {index} in line {number}")
        fields.append(columns[index])
    return fields


def _numbers(fields: list[bytes], dtype: DType) -> Array:
    parse: Callable[[bytes], float] = float if dtype.kind == "f" else int
    if re.search(rb"[\0_(xX]", b"".join(fields)):
        parse = _float_as_in_c if dtype.kind == "f" else _integer_as_in_c
    numbers = np.empty(len(fields), dtype)
    with np.errstate(over="ignore"):  # A float that is too large is infinite.
        for place, field in enumerate(fields):
            try:
                numbers[place] = parse(field)
            except (ValueError, OverflowError) as error:
                found = f"{field.decode(errors='replace')!r:.40} in line {place + 1}"
                raise InvalidGraphError(f"has {found}, which is no {spoken(dtype)}") from error
    return numbers


def _integer_as_in_c(field: bytes) -> int:
    return int(_as_c_string(field))


def _float_as_in_c(field: bytes) -> float:
    """It may be hexadecimal, and a NaN may have a remark, as in Windows' `-nan(ind)`."""
    text = re.sub(rb"(?i)(?<=nan)\(\w*\)", b"", _as_c_string(field))
    return float.fromhex(text.decode("ascii")) if b"x" in text.lower() else float(text)


def _as_c_string(field: bytes) -> bytes:
    text = field.partition(b"\0")[0]
    if b"_" in text:
        raise ValueError("only Python takes underscores between digits")
    return text
