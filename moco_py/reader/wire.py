"""Finds the fields of a protobuf message without parsing or copying them."""

from __future__ import annotations

from collections.abc import Iterator

from google.protobuf.message import DecodeError

_VARINT, _FIXED64, BYTES, _FIXED32 = 0, 1, 2, 5


def split_field(data: memoryview, number: int) -> tuple[list[memoryview], list[memoryview]]:
    """The payloads of a field that holds messages or bytes, and the runs of fields around them."""
    payloads, others = [], []
    tag, taken = number << 3 | BYTES, 0
    for start, middle, end in whole_spans(data):
        if read_varint(data, start)[0] == tag:
            payloads.append(data[middle:end])
            others.append(data[taken:start])
            taken = end
    return payloads, [run for run in (*others, data[taken:]) if run]


def first_field(data: memoryview, number: int) -> memoryview:
    """The first payload of such a field, or no bytes. Reads nothing after it."""
    tag = number << 3 | BYTES
    if data and data[0] == tag < 0x80:  # It usually comes first.
        length, middle = read_varint(data, 1)
        if middle + length <= len(data):
            return data[middle : middle + length]
    for start, middle, end in whole_spans(data):
        if read_varint(data, start)[0] == tag:
            return data[middle:end]
    return data[:0]


def whole_spans(data: memoryview) -> Iterator[tuple[int, int, int]]:
    for span in spans(data):
        if span[2] > len(data):
            raise DecodeError(f"it ends {span[2] - len(data):,} bytes too early")
        yield span


def spans(data: memoryview) -> Iterator[tuple[int, int, int]]:
    """Where each field starts, where its payload starts, and where it claims to end.

    Stops at a group or a broken varint, which leaves the rest to the library.
    """
    end, size = 0, len(data)
    while end < size:
        start = end
        # Most fields, such as a graph's nodes, have one byte for the tag and one for the length.
        if start + 1 < size and data[start] & 0x87 == BYTES and data[start + 1] < 0x80:
            end = start + 2 + data[start + 1]
            yield start, start + 2, end
            continue
        try:
            tag, middle = read_varint(data, start)
            if tag & 7 == BYTES:
                length, middle = read_varint(data, middle)
                end = middle + length
            elif tag & 7 == _VARINT:
                end = middle = read_varint(data, middle)[1]
            elif tag & 7 in (_FIXED32, _FIXED64):
                end = middle = middle + (4 if tag & 7 == _FIXED32 else 8)
            else:
                return
        except DecodeError:
            return
        yield start, middle, end


def read_varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number at `position`, and where it ends."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise DecodeError("it ends too early")
