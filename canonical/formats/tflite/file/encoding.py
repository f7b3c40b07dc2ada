"""Turns a model into the tables of its schema."""

from __future__ import annotations

import functools
import itertools
import json
from array import array
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from canonical.formats.state import STATE_ENTRY
from canonical.formats.tflite.file import tables
from canonical.formats.tflite.file.flatbuffer import Table
from canonical.formats.tflite.file.model import Operator, Quantization, Subgraph, Tensor
from canonical.formats.tflite.file.names import unique_names
from canonical.formats.tflite.file.releases import min_runtime_version
from canonical.formats.tflite.file.schema import BUILTINS, OPTIONS, TENSOR_TYPES, TFLITE, Schema
from canonical.formats.tflite.file.versions import version
from canonical.ir import Array, Shape
from canonical.ir.memory import view_key
from canonical.ir.types import I16, I32, STRING, U8

NOTES_ENTRY = "moco_notes"
RELEASE_ENTRY = "min_runtime_version"
# Tools overwrite that entry in place, and expect this many bytes.
RELEASE_BYTES = 16
# The code's old field has one byte. This value there says that the code is in the new field.
PLACEHOLDER_FOR_GREATER_OP_CODES = 127
# Constants up to this size share a buffer when they are equal, and longer ones by address.
MAX_COMPARED_BYTES = 256
# The buffer of every tensor that has no data.
EMPTY_BUFFER = 0
# In place of a tensor's index, for an optional input that is left out.
NO_TENSOR = -1
UNKNOWN_SIZE = -1


def model_table(
    subgraphs: Sequence[Subgraph], notes: Mapping[str, Mapping[str, str]], schema: Schema
) -> tables.Model:
    """The root table. `notes` has those of each signature, whose subgraphs come first."""
    encoder = _Encoder(unique_names(subgraphs), compares_weights=len(notes) > 1)
    encoded = [encoder.subgraph(subgraph) for subgraph in subgraphs]
    entries = _metadata(notes)
    if schema is TFLITE:
        release = min_runtime_version((builtin, version) for builtin, _, version in encoder.codes)
        entries[RELEASE_ENTRY] = release.ljust(RELEASE_BYTES, "\0")
    metadata = [
        tables.Metadata(name, encoder.buffer(np.frombuffer(text.encode(), np.uint8)))
        for name, text in entries.items()
    ]
    return tables.Model(
        version=schema.version,
        operator_codes=[_operator_code(*key) for key in encoder.codes],
        subgraphs=encoded,
        description="moco",
        buffers=encoder.buffers,
        metadata=metadata or None,
        signature_defs=[
            _signature(key, index, subgraphs[index], encoded[index])
            for index, key in enumerate(notes)
        ],
    )


def _metadata(notes: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The entries of each signature but the first end in a slash and its key."""
    entries = {}
    for index, (key, own) in enumerate(notes.items()):
        suffix = f"/{key}" if index else ""
        if own:
            entries[NOTES_ENTRY + suffix] = json.dumps(own, sort_keys=True)
        if STATE_ENTRY in own:
            entries[STATE_ENTRY + suffix] = own[STATE_ENTRY]
    return entries


def _signature(
    key: str, index: int, subgraph: Subgraph, encoded: tables.SubGraph
) -> tables.SignatureDef:
    """It has the model's own names, also where a tensor had to be numbered."""

    def by_name(tensors: Sequence[Tensor], indices: Sequence[int]) -> list[tables.TensorMap]:
        return [tables.TensorMap(x.name, index) for x, index in zip(tensors, indices, strict=True)]

    inputs = by_name(subgraph.inputs, encoded.inputs)
    outputs = by_name(subgraph.outputs, encoded.outputs)
    return tables.SignatureDef(inputs, outputs, key, subgraph_index=index or None)


def _operator_code(builtin: str, custom_code: str | None, version: int) -> tables.OperatorCode:
    code = BUILTINS[builtin].code
    return tables.OperatorCode(
        deprecated_builtin_code=min(code, PLACEHOLDER_FOR_GREATER_OP_CODES),
        custom_code=custom_code,
        version=version,
        builtin_code=code,
    )


class _Encoder:
    """Numbers the operator codes and buffers, which all subgraphs share."""

    def __init__(self, names: Mapping[Tensor, str], compares_weights: bool) -> None:
        """Signatures are optimized apart, so their equal weights may be separate arrays."""
        self._names = names
        self._compares_weights = compares_weights
        self.codes: dict[tuple[str, str | None, int], int] = {}
        self.buffers: list[Table] = [()]  # That one is EMPTY_BUFFER.
        self._buffer_indices: dict[Hashable, int] = {}
        self._string_buffers: dict[Hashable, Array] = {}

    def subgraph(self, subgraph: Subgraph) -> tables.SubGraph:
        indices: dict[Tensor, int] = {}

        def indexed(tensors: Sequence[Tensor | None]) -> array[int]:
            """A tensor gets the next index when it is first met."""
            found = array("i")
            for x in tensors:
                found.append(indices.setdefault(x, len(indices)) if x else NO_TENSOR)
            return found

        inputs = indexed(subgraph.inputs)
        operators = [
            self._operator(operator, indexed(operator.inputs), indexed(operator.outputs))
            for operator in subgraph.operators
        ]
        outputs = indexed(subgraph.outputs)
        tensors = [self._tensor(tensor) for tensor in indices]
        return tables.SubGraph(tensors, inputs, outputs, operators, subgraph.name)

    def buffer(self, data: Array) -> int:
        key = data.tobytes() if data.nbytes <= MAX_COMPARED_BYTES else view_key(data)
        if self._compares_weights and data.nbytes > MAX_COMPARED_BYTES:
            import hashlib

            key = "digest", hashlib.sha256(np.ascontiguousarray(data).data).digest()
        if key not in self._buffer_indices:
            self._buffer_indices[key] = len(self.buffers)
            self.buffers.append(tables.Buffer(data))
        return self._buffer_indices[key]

    def _string_buffer(self, strings: Array) -> Array:
        """Made once, so that the tensors of one vocabulary share a buffer."""
        if (key := view_key(strings)) not in self._string_buffers:
            self._string_buffers[key] = _string_buffer(strings)
        return self._string_buffers[key]

    def _operator(
        self, operator: Operator, inputs: array[int], outputs: array[int]
    ) -> tables.Operator:
        builtin = BUILTINS[operator.builtin]
        key = operator.builtin, operator.custom_code, version(operator)
        index = self.codes.setdefault(key, len(self.codes))
        if builtin.options is None:
            return tables.Operator(index, inputs, outputs, custom_options=operator.custom_options)
        options = operator.options
        if operator.builtin in ("ADD", "SUB") and operator.outputs[0].dtype == I16:
            # Else scales that happen to be powers of two pick an old kernel, which may reject them.
            options = {**options, "pot_scale_int16": False}
        number, names = _options_table(builtin.options, *options)
        values = tuple(map(options.get, names))
        return tables.Operator(index, inputs, outputs, number, values)

    def _tensor(self, tensor: Tensor) -> tables.Tensor:
        shape, signature = _shape_and_signature(tuple(tensor.shape))
        data = tensor.data
        if data is not None and data.dtype == STRING:
            data = self._string_buffer(data)
        return tables.Tensor(
            shape=shape,
            type=TENSOR_TYPES[tensor.dtype],
            buffer=self.buffer(data) if data is not None and data.size else EMPTY_BUFFER,
            name=self._names[tensor],
            quantization=_quantization(tensor.quantization) if tensor.quantization else None,
            shape_signature=signature,
        )


@functools.cache
def _options_table(table: str, *given: str) -> tuple[int, list[str]]:
    """Its number and the names of its fields, of which each given option must be one."""
    names = OPTIONS[table].fields.split()
    assert set(given) <= set(names), (table, given)
    return OPTIONS[table].number, names


@functools.lru_cache(maxsize=512)
def _shape_and_signature(dims: Shape) -> tuple[array[int], array[int] | None]:
    """An unknown size is 1 in the shape, and the signature then marks it."""
    sizes = array("i", [dim if isinstance(dim, int) else UNKNOWN_SIZE for dim in dims])
    if UNKNOWN_SIZE not in sizes:
        return sizes, None
    return array("i", [1 if size == UNKNOWN_SIZE else size for size in sizes]), sizes


def _string_buffer(strings: Array) -> Array:
    """In i32: the count, the offset of each string and that of the end. Then the strings."""
    listed = strings.ravel().tolist()
    header_bytes = I32.itemsize * (len(listed) + 2)
    offsets = itertools.accumulate(map(len, listed), initial=header_bytes)
    return np.frombuffer(np.array([len(listed), *offsets], I32).tobytes() + b"".join(listed), U8)


def _quantization(quantization: Quantization) -> tables.QuantizationParameters:
    return tables.QuantizationParameters(
        scale=array("f", quantization.scales),
        zero_point=array("q", quantization.zero_points),
        quantized_dimension=quantization.axis,
    )
