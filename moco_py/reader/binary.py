"""Parses a binary GraphDef, leaving the bytes of its large constants where they lie."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from moco_py.reader.schema import GraphDef

LARGE_NODE_BYTES = 2048

# The way from a node to its constant's bytes: attr, the map entry's value, tensor, tensor_content.
_NODE, _ATTR, _ENTRY_KEY, _ENTRY_VALUE, _TENSOR, _CONTENT = 1, 5, 1, 2, 8, 4
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


class _Field(NamedTuple):
    number: int
    whole: memoryview
    # Empty unless the field has a length.
    payload: memoryview


def parse_binary(data: memoryview) -> tuple[Any, dict[str, memoryview]]:
    """The GraphDef, and by node name each tensor_content that it then lacks."""
    graph_def, contents = GraphDef(), {}
    parsed = 0
    for number, start, middle, end in _spans(data):
        if number == _NODE and end - middle > LARGE_NODE_BYTES:
            graph_def.MergeFromString(data[parsed:start])
            node = graph_def.node.add()
            if (content := _parse_node(node, data[middle:end])) is not None:
                contents[node.name] = content
            parsed = end
    graph_def.MergeFromString(data[parsed:])
    return graph_def, contents


def _parse_node(node: Any, data: memoryview) -> memoryview | None:
    content = None
    for field in _fields(data):
        tensor = _constant_in(field.payload) if field.number == _ATTR else None
        if tensor is None:
            node.MergeFromString(field.whole)
            continue
        node.attr["value"].tensor.SetInParent()
        for part in _fields(tensor):
            if part.number == _CONTENT:
                content = part.payload
            else:
                node.attr["value"].tensor.MergeFromString(part.whole)
    return content


def _constant_in(entry: memoryview) -> memoryview | None:
    """The TensorProto of an attribute that is named "value"."""
    fields = {field.number: field.payload for field in _fields(entry)}
    if bytes(fields.get(_ENTRY_KEY, b"")) != b"value" or _ENTRY_VALUE not in fields:
        return None
    held = _fields(fields[_ENTRY_VALUE])
    return held[0].payload if [field.number for field in held] == [_TENSOR] else None


def _fields(data: memoryview) -> list[_Field]:
    return [_Field(n, data[start:end], data[middle:end]) for n, start, middle, end in _spans(data)]


def _spans(data: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where it starts, where its payload starts, and where it ends."""
    end, size = 0, len(data)
    while end < size:
        start = end
        tag, middle = _varint(data, start)
        if tag & 7 == _BYTES:
            length, middle = _varint(data, middle)
            end = middle + length
        elif tag & 7 == _VARINT:
            end = middle = _varint(data, middle)[1]
        elif tag & 7 in (_FIXED32, _FIXED64):
            end = middle = middle + (4 if tag & 7 == _FIXED32 else 8)
        else:
            raise DecodeError("a field is of no known kind")
        if end > size:
            raise DecodeError(f"it ends {end - size:,} bytes too early")
        yield tag >> 3, start, middle, end


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise DecodeError("it ends too early")
