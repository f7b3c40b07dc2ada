"""The inputs, outputs and notes of an ONNX file, whatever runs it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from canonical.ir import Array, Dim, TensorType, dims
from canonical.runtimes import packages
from canonical.runtimes.session import Feeds, Session, Settings


class OnnxSession(Session):
    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        packages.require_all(["onnx", "onnxruntime"], "to run an ONNX file")
        import onnx

        model = onnx.load(path, load_external_data=False)
        self.notes = {entry.key: entry.value for entry in model.metadata_props}
        self.notes["opset"] = str(next(o.version for o in model.opset_import if not o.domain))
        self._nchw_inputs = json.loads(self.notes.get("inputs_as_nchw", "[]"))
        self._nchw_outputs = json.loads(self.notes.get("outputs_as_nchw", "[]"))
        self._output_types = list(map(_stored_type, model.graph.output))
        inputs = {value.name: self._input_type(value) for value in model.graph.input}
        self._set_ends(inputs, [value.name for value in model.graph.output])

    def _input_type(self, value: Any) -> TensorType:
        type = _stored_type(value)
        if value.name not in self._nchw_inputs:
            return type
        batch, channels, *spatial = type.shape
        return TensorType(type.dtype, (batch, *spatial, channels))

    def _as_stored(self, feeds: Feeds) -> Feeds:
        return {**feeds, **{name: np.moveaxis(feeds[name], -1, 1) for name in self._nchw_inputs}}

    def _run(self, feeds: Feeds) -> list[Array]:
        results = zip(self._all_outputs, self._run_as_stored(self._as_stored(feeds)), strict=True)
        return [np.moveaxis(y, 1, -1) if name in self._nchw_outputs else y for name, y in results]

    def _run_as_stored(self, feeds: Feeds) -> list[Array]:
        """Feeds and results are in the file's own layout."""
        raise NotImplementedError


def _stored_type(value: Any) -> TensorType:
    import onnx

    tensor = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return TensorType(dtype, tuple(map(_dim, tensor.shape.dim)))


def _dim(dim: Any) -> Dim:
    if dim.HasField("dim_value"):
        return int(dim.dim_value)
    return dims.named(dim.dim_param) if dim.dim_param.isidentifier() else dims.unknown()
