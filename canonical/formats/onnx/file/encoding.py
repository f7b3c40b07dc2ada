"""Writes a model as the messages of onnx.proto."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from canonical.formats.files import OutputFiles
from canonical.formats.onnx.file.model import Body, Initializer, Model, Operator, Port
from canonical.formats.onnx.file.schema import (
    ELEMENT_TYPES,
    IR_VERSIONS,
    AttributeProto,
    AttributeType,
    DataLocation,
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
from canonical.formats.onnx.file.wire import (
    integer,
    integers,
    length,
    nested,
    real,
    streamed,
    strings,
    text,
)
from canonical.formats.streaming import Chunk, write_chunks
from canonical.ir import Dim, DType, Expr
from canonical.ir.types import STRING

# Protobuf parses no message of 2 GiB. ONNX Runtime needs room to add to what it has read.
MAX_FILE_BYTES = 2_000_000_000
# Shape inference reads small tensors, and cannot follow them to another file.
MAX_INLINE_BYTES = 1024
# External tensors start on a page, so that a runtime can map them.
PAGE_BYTES = 4096


def save_model(model: Model, path: Path, files: OutputFiles) -> None:
    structure = _graph(model.body, {})
    chunks = _model(model, structure, [_inline(one) for one in model.body.initializers])
    if length(chunks) > MAX_FILE_BYTES:
        data_path = path.with_name(f"{path.name}.data")
        tensors, data = _externalized(model.body.initializers, data_path.name)
        with files.open(data_path) as file:
            write_chunks(file, data)
        chunks = _model(model, structure, tensors)
    with files.open(path) as file:
        write_chunks(file, chunks)


def _model(model: Model, structure: bytes, tensors: Sequence[list[Chunk]]) -> list[Chunk]:
    graph = [structure, *_initializers(tensors)]
    return [
        integer(ModelProto.IR_VERSION, IR_VERSIONS[model.opset]),
        text(ModelProto.PRODUCER_NAME, "moco"),
        *streamed(ModelProto.GRAPH, graph),
        *(_opset_import(domain, version) for domain, version in model.domains.items()),
        *(_entry(ModelProto.METADATA_PROPS, key, value) for key, value in model.notes.items()),
    ]


def _initializers(tensors: Sequence[list[Chunk]]) -> list[Chunk]:
    return [chunk for tensor in tensors for chunk in streamed(GraphProto.INITIALIZER, tensor)]


def _opset_import(domain: str, version: int) -> bytes:
    opset = text(OperatorSetIdProto.DOMAIN, domain) + integer(OperatorSetIdProto.VERSION, version)
    return nested(ModelProto.OPSET_IMPORT, opset)


def _entry(field: int, key: str, value: str) -> bytes:
    entry = text(StringStringEntryProto.KEY, key) + text(StringStringEntryProto.VALUE, value)
    return nested(field, entry)


def _tensor_header(name: str, dtype: DType, shape: Sequence[int]) -> bytes:
    dims = b"".join([integer(TensorProto.DIMS, size) for size in shape])
    data_type = integer(TensorProto.DATA_TYPE, ELEMENT_TYPES[dtype])
    return dims + data_type + text(TensorProto.NAME, name)


def _inline(initializer: Initializer) -> list[Chunk]:
    tensor, array, shape = initializer
    header = _tensor_header(tensor.name, array.dtype, shape)
    if array.dtype == STRING:
        return [header, strings(TensorProto.STRING_DATA, array.ravel().tolist())]
    return [header, *streamed(TensorProto.RAW_DATA, [array])]


def _external(initializer: Initializer, location: str, offset: int) -> list[Chunk]:
    tensor, array, shape = initializer
    place = {"location": location, "offset": str(offset), "length": str(array.nbytes)}
    return [
        _tensor_header(tensor.name, array.dtype, shape),
        *(_entry(TensorProto.EXTERNAL_DATA, key, value) for key, value in place.items()),
        integer(TensorProto.DATA_LOCATION, DataLocation.EXTERNAL),
    ]


def _externalized(
    initializers: Sequence[Initializer], location: str
) -> tuple[list[list[Chunk]], list[Chunk]]:
    """The tensors' messages, and the contents of the file that the large ones point into."""
    tensors: list[list[Chunk]] = []
    data: list[Chunk] = []
    end = 0
    for initializer in initializers:
        array = initializer.array
        if array.nbytes <= MAX_INLINE_BYTES or array.dtype == STRING:
            tensors.append(_inline(initializer))
            continue
        gap = -end % PAGE_BYTES
        tensors.append(_external(initializer, location, end + gap))
        data += [bytes(gap), array]
        end += gap + array.nbytes
    return tensors, data


def _graph(body: Body, labels: dict[Expr, str] | None) -> bytes:
    """Without `labels`, unknown sizes stay nameless: in a loop they may differ at each step."""
    parts = [nested(GraphProto.NODE, _node(operator)) for operator in body.operators]
    parts.append(text(GraphProto.NAME, body.name))
    for field, ports in (
        (GraphProto.INPUT, body.inputs),
        (GraphProto.OUTPUT, body.outputs),
        (GraphProto.VALUE_INFO, body.annotations),
    ):
        parts += [nested(field, _value_info(port, labels)) for port in ports]
    return b"".join(parts)


def _subgraph(body: Body) -> bytes:
    file = io.BytesIO()
    file.write(_graph(body, None))
    write_chunks(file, _initializers([_inline(one) for one in body.initializers]))
    return file.getvalue()


def _value_info(port: Port, labels: dict[Expr, str] | None) -> bytes:
    dims = [nested(TensorShapeProto.DIM, _dimension(dim, labels)) for dim in port.shape]
    shape = nested(TensorTypeProto.SHAPE, b"".join(dims))
    element_type = integer(TensorTypeProto.ELEM_TYPE, ELEMENT_TYPES[port.dtype])
    tensor_type = nested(TypeProto.TENSOR_TYPE, element_type + shape)
    return text(ValueInfoProto.NAME, port.tensor.name) + nested(ValueInfoProto.TYPE, tensor_type)


def _dimension(dim: Dim, labels: dict[Expr, str] | None) -> bytes:
    if not isinstance(dim, Expr):
        return integer(DimensionProto.DIM_VALUE, dim)
    if labels is None:
        return b""
    if dim not in labels:
        name = str(dim)
        labels[dim] = name if name.isidentifier() else f"unk__{len(labels)}"
    return text(DimensionProto.DIM_PARAM, labels[dim])


def _node(operator: Operator) -> bytes:
    parts = []
    for tensor in operator.inputs:
        parts.append(text(NodeProto.INPUT, tensor.name if tensor else ""))
    for tensor in operator.outputs:
        parts.append(text(NodeProto.OUTPUT, tensor.name))
    parts += [text(NodeProto.NAME, operator.name), text(NodeProto.OP_TYPE, operator.kind)]
    for name, value in operator.attributes.items():
        kind, payload = _attribute(value)
        attribute = text(AttributeProto.NAME, name) + payload + integer(AttributeProto.TYPE, kind)
        parts.append(nested(NodeProto.ATTRIBUTE, attribute))
    if operator.domain:
        parts.append(text(NodeProto.DOMAIN, operator.domain))
    return b"".join(parts)


def _attribute(value: Any) -> tuple[int, bytes]:
    """The Python type picks the attribute's, so a float attribute must be given a float."""
    if isinstance(value, list | tuple) and set(map(type, value)) <= {int}:
        return AttributeType.INTS, integers(AttributeProto.INTS, value)
    if isinstance(value, int | np.integer):
        return AttributeType.INT, integer(AttributeProto.I, int(value))
    if isinstance(value, float | np.floating):
        return AttributeType.FLOAT, real(AttributeProto.F, float(value))
    if isinstance(value, str):
        return AttributeType.STRING, text(AttributeProto.S, value)
    if isinstance(value, bytes):
        return AttributeType.STRING, nested(AttributeProto.S, value)
    if isinstance(value, np.dtype):
        return AttributeType.INT, integer(AttributeProto.I, ELEMENT_TYPES[value])
    if isinstance(value, np.ndarray):
        header = _tensor_header("", value.dtype, value.shape)
        if value.dtype == STRING:
            data = strings(TensorProto.STRING_DATA, value.ravel().tolist())
        else:
            data = nested(TensorProto.RAW_DATA, value.tobytes())
        return AttributeType.TENSOR, nested(AttributeProto.T, header + data)
    if isinstance(value, Body):
        return AttributeType.GRAPH, nested(AttributeProto.G, _subgraph(value))
    if any(isinstance(item, bytes) for item in value):
        return AttributeType.STRINGS, strings(AttributeProto.STRINGS, value)
    if any(isinstance(item, str) for item in value):
        return AttributeType.STRINGS, b"".join([text(AttributeProto.STRINGS, x) for x in value])
    if any(isinstance(item, float) for item in value):
        return AttributeType.FLOATS, b"".join([real(AttributeProto.FLOATS, x) for x in value])
    return AttributeType.INTS, integers(AttributeProto.INTS, value)
