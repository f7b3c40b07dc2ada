"""Writes a FlatBuffer front to back, so that weights can be streamed after its structure.

The library's builder works back to front, and so needs every weight in memory at once.

A Python value stands for what it most resembles: a tuple is a table, with None for an absent
field; a list is a vector of tables; an `array.array` or bytes is a vector of numbers; a NumPy
array is a vector of bytes that is left for the end of the file.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable
from itertools import compress
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from canonical.errors import UnsupportedError
from canonical.formats.streaming import Chunk, write_chunks
from canonical.ir import Array

Table: TypeAlias = tuple[Any, ...]

ALIGNMENT = 16
MAX_BYTES = 2**31 - 1

_WORD = struct.Struct("<I")
# Every field takes four bytes. They are little-endian, so a narrower one reads the first.
_NUMBERS = {int: "i", bool: "i", float: "f"}


def write_flatbuffer(root: Table, identifier: bytes, file: BinaryIO) -> None:
    encoder = _Encoder(identifier)
    encoder.link(0, encoder.table(root))
    # Each array follows its length, after a gap that aligns its first byte.
    gaps = []
    end = len(encoder.data)
    for _, weights in encoder.weights:
        gaps.append(-(end + _WORD.size) % ALIGNMENT)
        end += gaps[-1] + _WORD.size + weights.nbytes
    if end > MAX_BYTES:
        raise UnsupportedError(
            f"the file would take {end / 2**30:.1f} GiB, and a FlatBuffer holds at most 2 GiB",
            hint="write .onnx or .canon, or convert the model in parts with --inputs and --outputs",
        )
    end = len(encoder.data)
    chunks: list[Chunk] = []
    for gap, (field, weights) in zip(gaps, encoder.weights, strict=True):
        encoder.link(field, end + gap)
        chunks += [bytes(gap) + _WORD.pack(weights.nbytes), weights]
        end += gap + _WORD.size + weights.nbytes
    file.write(encoder.data)
    write_chunks(file, chunks)


class _Encoder:
    """Each method appends an object and gives its position. `data` stays a multiple of 4 long."""

    def __init__(self, identifier: bytes) -> None:
        self.data = bytearray(_WORD.size) + identifier
        # Each array, after the position of the field that must point to it.
        self.weights: list[tuple[int, Array]] = []
        self._layouts: dict[tuple[type, ...], _Layout] = {}

    def link(self, field: int, target: int) -> None:
        _WORD.pack_into(self.data, field, target - field)

    def table(self, fields: Table) -> int:
        data, types = self.data, tuple(map(type, fields))
        layout = self._layouts.get(types)
        if layout is None:
            layout = self._layouts[types] = _Layout(types, len(data))
            data += layout.vtable
        start = len(data)
        data += layout.pack(start - layout.position, *compress(fields, layout.is_number))
        for slot, offset, append in layout.children:
            field = start + offset
            if append is None:
                self.weights.append((field, fields[slot]))
            else:
                _WORD.pack_into(data, field, append(self, fields[slot]) - field)
        return start

    def tables(self, tables: list[Table]) -> int:
        data = self.data
        start = field = len(data)
        data += _WORD.pack(len(tables)) + bytes(_WORD.size * len(tables))
        for table in tables:
            field += _WORD.size
            _WORD.pack_into(data, field, self.table(table) - field)
        return start

    def numbers(self, numbers: array[Any]) -> int:
        data = self.data
        if numbers.itemsize == 8:
            data += bytes((len(data) + _WORD.size) % 8)  # Aligns the elements after the length.
        start = len(data)
        data += _WORD.pack(len(numbers)) + numbers
        return start

    def string(self, string: str | bytes) -> int:
        start, text = len(self.data), string.encode() if isinstance(string, str) else string
        self.data += _WORD.pack(len(text)) + text + bytes(4 - len(text) % 4)  # Ends with a zero.
        return start


def _appender(kind: type) -> Callable[[_Encoder, Any], int] | None:
    """The method that appends a child of this type; None for weights, which come last."""
    if issubclass(kind, np.ndarray):
        return None
    if issubclass(kind, tuple):
        return _Encoder.table
    if kind is list:
        return _Encoder.tables
    return _Encoder.numbers if kind is array else _Encoder.string


class _Layout:
    """Where the fields lie in all tables that have the same types: numbers, then children."""

    def __init__(self, types: tuple[type, ...], position: int) -> None:
        present = [slot for slot, kind in enumerate(types) if kind is not type(None)]
        self.position = position  # Of the vtable, to which each table's first word leads back.
        self.is_number = [kind in _NUMBERS for kind in types]
        numbers = [slot for slot in present if types[slot] in _NUMBERS]
        children = [slot for slot in present if types[slot] not in _NUMBERS]
        offsets = {slot: _WORD.size * n for n, slot in enumerate(numbers + children, start=1)}
        self.children = [(slot, offsets[slot], _appender(types[slot])) for slot in children]
        codes = "".join(_NUMBERS[types[slot]] for slot in numbers)
        self.pack = struct.Struct(f"<i{codes}{_WORD.size * len(children)}x").pack
        # A vtable has 16-bit entries: its own size, the table's, and each field's offset or 0.
        entries = [offsets.get(slot, 0) for slot in range(len(types))]
        if len(entries) % 2:
            entries.append(0)
        vtable = struct.Struct(f"<{2 + len(entries)}H")
        table_bytes = _WORD.size * (1 + len(present))
        self.vtable = vtable.pack(vtable.size, table_bytes, *entries)
