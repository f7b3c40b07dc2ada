"""The signature and notes of a TFLite or Circle file, whose schemas agree on them."""

from __future__ import annotations

import importlib
import json
from pathlib import Path
from typing import Any

from canonical.errors import RunError
from canonical.formats import C_SUFFIXES, c_array
from canonical.formats.tflite.file.encoding import NOTES_ENTRY
from canonical.ir import TensorType, dims
from canonical.runtimes import packages
from canonical.runtimes.session import Session, Settings

# By suffix: the module of the format's own reader, and the file's identifier.
_SCHEMAS = {
    ".tflite": ("ai_edge_litert.schema_py_generated", b"TFL3"),
    ".circle": ("circle_schema.v0_10.circle.Model", b"CIR0"),
}


class FlatbufferSession(Session):
    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        is_source = path.suffix.lower() in C_SUFFIXES
        self._suffix = ".tflite" if is_source else path.suffix.lower()
        schema_module, identifier = _SCHEMAS[self._suffix]
        packages.require(schema_module.partition(".")[0], f"to read a {path.suffix} file")
        self._content = data = c_array.read_bytes(path) if is_source else path.read_bytes()
        if data[4:8] != identifier:
            raise RunError(f"'{path.name}' is not a {self._suffix} file")
        self._model = importlib.import_module(schema_module).Model.GetRootAs(data)
        self._read_signature(0, NOTES_ENTRY)

    def _read_signature(self, subgraph: int, notes_entry: str) -> None:
        model, graph = self._model, self._model.Subgraphs(subgraph)
        inputs = list(map(graph.Inputs, range(graph.InputsLength())))
        outputs = list(map(graph.Outputs, range(graph.OutputsLength())))
        names = {index: graph.Tensors(index).Name().decode() for index in inputs + outputs}
        names |= self._names_in_signature(subgraph)
        self.notes = {}
        for entry in map(model.Metadata, range(model.MetadataLength())):
            if entry.Name() == notes_entry.encode():
                self.notes = json.loads(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes())
        types = {names[index]: _tensor_type(graph.Tensors(index)) for index in inputs}
        self._output_types = [_tensor_type(graph.Tensors(index)) for index in outputs]
        self._set_ends(types, [names[index] for index in outputs])

    def _names_in_signature(self, subgraph: int) -> dict[int, str]:
        """By tensor. Signatures may share a name, which tensors may not."""
        ends: list[Any] = []
        for one in map(self._model.SignatureDefs, range(self._model.SignatureDefsLength())):
            if one.SubgraphIndex() == subgraph:
                ends += map(one.Inputs, range(one.InputsLength()))
                ends += map(one.Outputs, range(one.OutputsLength()))
        return {end.TensorIndex(): end.Name().decode() for end in ends}


def _tensor_type(tensor: Any) -> TensorType:
    from canonical.formats.tflite.file.schema import TENSOR_TYPES

    (dtype,) = (dtype for dtype, code in TENSOR_TYPES.items() if code == tensor.Type())
    size = tensor.ShapeSignature if tensor.ShapeSignatureLength() else tensor.Shape
    sizes = map(size, range(tensor.ShapeLength()))
    return TensorType(dtype, dims.from_sizes(map(int, sizes)))
