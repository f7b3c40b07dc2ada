"""Reads the inputs, outputs, metadata and operators of an ONNX file."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from canonical.analysis.integer_ends import integer_ends
from canonical.formats.exported import ExportedFile, Signature
from canonical.formats.onnx.file import wire
from canonical.formats.onnx.file.schema import (
    ELEMENT_TYPES,
    AttributeProto,
    DimensionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    StringStringEntryProto,
    TensorProto,
    TensorShapeProto,
    TensorTypeProto,
    TypeProto,
    ValueInfoProto,
)
from canonical.ir import Dim, TensorType, dims
from canonical.ir.types import foreign_dtype

# Element types, and fields of a TypeProto, that only other converters write.
OTHER_ELEMENT_TYPES = {
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8e4m3fn",
    18: "float8e4m3fnuz",
    19: "float8e5m2",
    20: "float8e5m2fnuz",
    21: "uint4",
    22: "int4",
}
OTHER_KINDS = {4: "sequence", 5: "map", 7: "opaque", 8: "sparse_tensor", 9: "optional"}

_DTYPES = {number: dtype for dtype, number in ELEMENT_TYPES.items()}
_DEFAULT_DOMAINS = ("", "ai.onnx")
_FIXED64 = 1
_FIXED_BYTES = {wire.FIXED32: 4, _FIXED64: 8}
# Some exporters store an unknown size as −1, which a varint holds as its two's complement.
_FIRST_NEGATIVE = 2**63


class OnnxFile(ExportedFile):
    format = "onnx"

    def __init__(self, data: bytes) -> None:
        model = _Message(memoryview(data))
        (self._graph,) = model.messages(ModelProto.GRAPH)
        self.producer = model.text(ModelProto.PRODUCER_NAME)
        self.versions = dict(map(_opset, model.messages(ModelProto.OPSET_IMPORT)))
        notes = {
            entry.text(StringStringEntryProto.KEY): entry.text(StringStringEntryProto.VALUE)
            for entry in model.messages(ModelProto.METADATA_PROPS)
        }
        # Before IR version 4, every weight was listed as an input too.
        weights = {x.text(TensorProto.NAME) for x in self._graph.messages(GraphProto.INITIALIZER)}
        inputs = {n: type for n, type in self._ends(GraphProto.INPUT).items() if n not in weights}
        outputs = self._ends(GraphProto.OUTPUT)
        self.signatures = {"": Signature(inputs, outputs, notes, integer_ends(notes))}

    def operators(self) -> Counter[str]:
        nodes = (node for graph in self._graphs() for node in graph.messages(GraphProto.NODE))
        return Counter(map(_operator, nodes))

    def parameters(self) -> int:
        tensors = []
        for graph in self._graphs():
            tensors += graph.messages(GraphProto.INITIALIZER)
            for node in graph.messages(GraphProto.NODE):
                if _operator(node) == "Constant":
                    tensors += _attributes(node, AttributeProto.T)
        return sum(math.prod(tensor.numbers(TensorProto.DIMS)) for tensor in tensors)

    def _ends(self, field: int) -> dict[str, TensorType]:
        values = self._graph.messages(field)
        return {x.text(ValueInfoProto.NAME): _type(x.message(ValueInfoProto.TYPE)) for x in values}

    def _graphs(self) -> list[_Message]:
        graphs = [self._graph]
        for graph in graphs:
            for node in graph.messages(GraphProto.NODE):
                graphs += _attributes(node, AttributeProto.G)
        return graphs


def _opset(entry: _Message) -> tuple[str, str]:
    domain = entry.text(OperatorSetIdProto.DOMAIN)
    name = "opset" if domain in _DEFAULT_DOMAINS else f"opset of {domain}"
    return name, str(entry.number(OperatorSetIdProto.VERSION))


def _operator(node: _Message) -> str:
    domain, name = node.text(NodeProto.DOMAIN), node.text(NodeProto.OP_TYPE)
    return name if domain in _DEFAULT_DOMAINS else f"{domain}.{name}"


def _attributes(node: _Message, field: int) -> list[_Message]:
    return [held for one in node.messages(NodeProto.ATTRIBUTE) for held in one.messages(field)]


def _type(type: _Message) -> TensorType:
    for field, kind in OTHER_KINDS.items():
        if field in type:
            return TensorType(foreign_dtype(kind), (), ranked=False)
    tensor = type.message(TypeProto.TENSOR_TYPE)
    number = tensor.number(TensorTypeProto.ELEM_TYPE)
    other = foreign_dtype(OTHER_ELEMENT_TYPES.get(number, f"type {number}"))
    sizes = tensor.message(TensorTypeProto.SHAPE).messages(TensorShapeProto.DIM)
    is_ranked = TensorTypeProto.SHAPE in tensor
    return TensorType(_DTYPES.get(number, other), tuple(map(_dim, sizes)), is_ranked)


def _dim(dim: _Message) -> Dim:
    size, name = dim.number(DimensionProto.DIM_VALUE), dim.text(DimensionProto.DIM_PARAM)
    if DimensionProto.DIM_VALUE in dim and size < _FIRST_NEGATIVE:
        return size
    return dims.named(name) if name.isidentifier() and name != "None" else dims.unknown()


class _Message:
    """The fields of one protobuf message. Those inside it are decoded only when asked for."""

    def __init__(self, data: memoryview) -> None:
        self._fields: defaultdict[int, list[Any]] = defaultdict(list)
        position = 0
        while position < len(data):
            tag, position = _varint(data, position)
            field, wire_type = divmod(tag, 1 << wire.WIRE_TYPE_BITS)
            value: int | memoryview
            if wire_type == wire.VARINT:
                value, position = _varint(data, position)
            elif wire_type == wire.LENGTH_DELIMITED:
                length, start = _varint(data, position)
                value, position = data[start : start + length], start + length
            else:
                length = _FIXED_BYTES[wire_type]
                value, position = data[position : position + length], position + length
            self._fields[field].append(value)
        if position > len(data):
            raise ValueError("the message is cut short")

    def __contains__(self, field: int) -> bool:
        return bool(self._fields[field])

    def messages(self, field: int) -> list[_Message]:
        return list(map(_Message, self._fields[field]))

    def message(self, field: int) -> _Message:
        return _Message(self._last(field, memoryview(b"")))

    def text(self, field: int) -> str:
        return str(self._last(field, b""), "utf-8", "replace")

    def number(self, field: int) -> int:
        return int(self._last(field, 0))

    def numbers(self, field: int) -> Iterator[int]:
        """A repeated field, packed or not."""
        for value in self._fields[field]:
            if isinstance(value, int):
                yield value
                continue
            position = 0
            while position < len(value):
                number, position = _varint(value, position)
                yield number

    def _last(self, field: int, default: Any) -> Any:
        return self._fields[field][-1] if field in self else default


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = 0
    for shift in range(0, 64, 7):
        more, digit = divmod(data[position], 0x80)
        number, position = number | digit << shift, position + 1
        if not more:
            return number, position
    raise ValueError("the varint is too long")
