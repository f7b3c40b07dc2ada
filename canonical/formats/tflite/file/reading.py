"""Reads the signatures, metadata and operators of a TFLite or Circle file."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import flatbuffers
from flatbuffers import number_types

from canonical.analysis.integer_ends import Quantization, integer_ends
from canonical.formats.exported import ExportedFile, Signature
from canonical.formats.tflite.file import tables
from canonical.formats.tflite.file.encoding import NOTES_ENTRY, RELEASE_ENTRY
from canonical.formats.tflite.file.other_codes import OTHER_BUILTINS, OTHER_TENSOR_TYPES
from canonical.formats.tflite.file.schema import BUILTINS, OPTIONS, SCHEMAS, TENSOR_TYPES
from canonical.ir import TensorType, dims
from canonical.ir.types import I8, I16, U8, foreign_dtype

_I8, _I32, _I64 = number_types.Int8Flags, number_types.Int32Flags, number_types.Int64Flags
_U8, _U64, _F32 = number_types.Uint8Flags, number_types.Uint64Flags, number_types.Float32Flags

_BUILTIN_NAMES = {builtin.code: name for name, builtin in BUILTINS.items()} | OTHER_BUILTINS
_DTYPES = {number: dtype for dtype, number in TENSOR_TYPES.items()}
# In a file over 2 GB, a buffer's bytes lie after the flatbuffer.
BUFFER_FIELDS = (*tables.Buffer._fields, "offset", "size")
# A vtable starts with its own size and its table's.
_VTABLE_HEADER_BYTES, _VTABLE_ENTRY_BYTES, _OFFSET_BYTES = 4, 2, 4


class FlatbufferFile(ExportedFile):
    def __init__(self, data: bytes, format: str) -> None:
        if data[4:8] != SCHEMAS[f".{format}"].identifier:
            raise ValueError("the identifier differs")
        self.format, self.data = format, data
        self._model = model = _Table(data, int.from_bytes(data[:4], "little"), tables.Model._fields)
        self._subgraphs = model.tables("subgraphs", tables.SubGraph._fields)
        self._buffers = model.tables("buffers", BUFFER_FIELDS)
        self._metadata = {
            entry.text("name"): self._buffers[entry.number("buffer", _I32)]
            for entry in model.tables("metadata", tables.Metadata._fields)
        }
        self.producer = model.text("description")
        release = self._metadata_text(RELEASE_ENTRY).rstrip("\0")
        self.versions = {RELEASE_ENTRY: release} if release else {}

        defined = model.tables("signature_defs", tables.SignatureDef._fields)
        defined.sort(key=lambda one: one.number("subgraph_index", _I32))
        self.signatures = {one.text("signature_key"): self._signature(one) for one in defined}
        # Files from before TensorFlow 2.5, and those made from frozen graphs, define none.
        self.signatures = self.signatures or {"": self._signature(None)}

    def operators(self) -> Counter[str]:
        return Counter(name for graph in self._subgraphs for name, _ in self._operators(graph))

    def parameters(self) -> int:
        sizes = {
            tensor.number("buffer", _I32): math.prod(tensor.numbers("shape", _I32))
            for graph in self._subgraphs
            for tensor in _tensors(graph)
        }
        return sum(size for index, size in sizes.items() if _has_data(self._buffers[index]))

    def variables(self) -> dict[str, TensorType]:
        """Resource variables, and the tensors in which fused recurrent operators keep state."""
        found: dict[str, TensorType] = {}
        for graph in self._subgraphs:
            tensors, handles = _tensors(graph), {}
            found |= {x.text("name"): _type(x) for x in tensors if x.number("is_variable", _U8)}
            for name, operator in self._operators(graph):
                if name == "VAR_HANDLE":
                    fields = OPTIONS["VarHandleOptions"].fields.split()
                    options = operator.table("builtin_options", fields)
                    (handle,) = operator.numbers("outputs", _I32)
                    handles[handle] = options.text("shared_name") if options else ""
                elif name == "ASSIGN_VARIABLE":
                    handle, value = operator.numbers("inputs", _I32)
                    if handle in handles:  # Else it is an argument of a loop or a branch.
                        found.setdefault(handles[handle], _type(tensors[value]))
        return found

    def _operators(self, graph: _Table) -> list[tuple[str, _Table]]:
        codes = self._model.tables("operator_codes", tables.OperatorCode._fields)
        names = list(map(_operator_name, codes))
        operators = graph.tables("operators", tables.Operator._fields)
        return [(names[one.number("opcode_index", _I32)], one) for one in operators]

    def _metadata_text(self, name: str) -> str:
        buffer = self._metadata.get(name)
        return buffer.text("data") if buffer else ""

    def _signature(self, defined: _Table | None) -> Signature:
        index = defined.number("subgraph_index", _I32) if defined else 0
        suffix = f"/{defined.text('signature_key')}" if defined and index else ""
        notes = dict(json.loads(self._metadata_text(NOTES_ENTRY + suffix) or "{}"))
        graph = self._subgraphs[index]
        inputs, outputs = (_ends(graph, defined, kind) for kind in ("inputs", "outputs"))
        quantization = integer_ends(notes)
        if self.producer != "moco":  # Ours may keep the integers of the model's own interface.
            scaled = {name: _quantization(x) for name, x in (inputs | outputs).items()}
            quantization = {name: one for name, one in scaled.items() if one}
        input_types = {name: _type(x) for name, x in inputs.items()}
        output_types = {name: _type(x) for name, x in outputs.items()}
        return Signature(input_types, output_types, notes, quantization)


def _ends(graph: _Table, defined: _Table | None, kind: str) -> dict[str, _Table]:
    """A subgraph's inputs or outputs in order, under the signature's names if it has any."""
    entries = defined.tables(kind, tables.TensorMap._fields) if defined else []
    names: dict[int, list[str]] = {}
    for entry in entries:
        names.setdefault(entry.number("tensor_index", _I32), []).append(entry.text("name"))
    ends: dict[str, _Table] = {}
    for position, index in enumerate(graph.numbers(kind, _I32)):
        tensor = graph.table_at("tensors", index, tables.Tensor._fields)
        name = names[index].pop(0) if names.get(index) else tensor.text("name")
        ends[name if name and name not in ends else f"{name or kind}_{position}"] = tensor
    return ends


def _tensors(graph: _Table) -> list[_Table]:
    return graph.tables("tensors", tables.Tensor._fields)


def _has_data(buffer: _Table) -> bool:
    return buffer.length("data") > 0 or buffer.number("size", _U64) > 1


def _operator_name(code: _Table) -> str:
    """Old files have only the deprecated field."""
    number = code.number("builtin_code", _I32) or code.number("deprecated_builtin_code", _I8)
    return code.text("custom_code") or _BUILTIN_NAMES.get(number, f"BUILTIN_{number}")


def _type(tensor: _Table) -> TensorType:
    number = tensor.number("type", _I8)
    other = foreign_dtype(OTHER_TENSOR_TYPES.get(number, f"type {number}"))
    sizes = tensor.numbers("shape_signature", _I32) or tensor.numbers("shape", _I32)
    return TensorType(_DTYPES.get(number, other), dims.from_sizes(sizes))


def _quantization(tensor: _Table) -> Quantization | None:
    stored = tensor.table("quantization", tables.QuantizationParameters._fields)
    if stored is None or _type(tensor).dtype not in (I8, U8, I16):
        return None
    scales, zero_points = stored.numbers("scale", _F32), stored.numbers("zero_point", _I64)
    if len(scales) != 1 or not scales[0] > 0:
        return None
    return Quantization(scales[0], zero_points[0] if zero_points else 0)


class _Table:
    """A table whose fields are read by name. One that is left out is zero or empty."""

    def __init__(self, data: bytes, position: int, fields: Sequence[str]) -> None:
        self._table, self._fields = flatbuffers.Table(data, position), fields

    def number(self, field: str, type: Any) -> int:
        offset = self._offset(field)
        return int(self._table.Get(type, self._table.Pos + offset)) if offset else 0

    def numbers(self, field: str, type: Any) -> list[Any]:
        offset = self._offset(field)
        return list(self._table.GetVectorAsNumpy(type, offset).tolist()) if offset else []

    def text(self, field: str) -> str:
        offset = self._offset(field)
        stored: bytes = self._table.String(self._table.Pos + offset) if offset else b""
        return stored.decode(errors="replace")

    def length(self, field: str) -> int:
        offset = self._offset(field)
        return int(self._table.VectorLen(offset)) if offset else 0

    def table(self, field: str, fields: Sequence[str]) -> _Table | None:
        offset = self._offset(field)
        return self._pointed_to(self._table.Pos + offset, fields) if offset else None

    def table_at(self, field: str, index: int, fields: Sequence[str]) -> _Table:
        start = self._table.Vector(self._offset(field))
        return self._pointed_to(start + index * _OFFSET_BYTES, fields)

    def tables(self, field: str, fields: Sequence[str]) -> list[_Table]:
        return [self.table_at(field, index, fields) for index in range(self.length(field))]

    def _pointed_to(self, position: int, fields: Sequence[str]) -> _Table:
        return _Table(self._table.Bytes, self._table.Indirect(position), fields)

    def _offset(self, field: str) -> int:
        slot = _VTABLE_HEADER_BYTES + _VTABLE_ENTRY_BYTES * self._fields.index(field)
        return int(self._table.Offset(slot))
