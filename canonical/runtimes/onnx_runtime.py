"""An ONNX file in ONNX Runtime."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from canonical.errors import RunError
from canonical.ir import Array, Dim, TensorType, dims
from canonical.ir.strings import as_strings, map_elements
from canonical.ir.types import STRING
from canonical.runtimes import packages
from canonical.runtimes.session import Feeds, Session, Settings

_LOG_ONLY_FATAL_ERRORS = 4


class OnnxRuntimeSession(Session):
    runtime = "ONNX Runtime"

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        packages.require_all(["onnx", "onnxruntime"], "to run an ONNX file")
        import onnx

        model = onnx.load(path, load_external_data=False)
        self.notes = {entry.key: entry.value for entry in model.metadata_props}
        self.notes["opset"] = str(next(o.version for o in model.opset_import if not o.domain))
        self._nchw_inputs = json.loads(self.notes.get("inputs_as_nchw", "[]"))
        self._nchw_outputs = json.loads(self.notes.get("outputs_as_nchw", "[]"))
        inputs = {value.name: self._input_type(value) for value in model.graph.input}
        self._set_ends(inputs, [value.name for value in model.graph.output])
        self.native = self._open(str(path))

    def _input_type(self, value: Any) -> TensorType:
        import onnx

        tensor = value.type.tensor_type
        shape = [_dim(dim) for dim in tensor.shape.dim]
        if value.name in self._nchw_inputs:
            shape.append(shape.pop(1))
        return TensorType(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), tuple(shape))

    def _open(self, model: str | bytes) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
        if self._settings.threads is not None:
            options.intra_op_num_threads = self._settings.threads
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def _invoke(self, native: Any, feeds: Feeds) -> Any:
        moved = {name: np.moveaxis(feeds[name], -1, 1) for name in self._nchw_inputs}
        fed = {name: _as_fed(name, feed) for name, feed in {**feeds, **moved}.items()}
        results = self._call_native(lambda: native.run(None, fed))
        return [as_strings(y) if y.dtype == STRING else y for y in results]

    def _run(self, feeds: Feeds) -> list[Array]:
        results = zip(self._all_outputs, self._invoke(self.native, feeds), strict=True)
        return [np.moveaxis(y, 1, -1) if name in self._nchw_outputs else y for name, y in results]

    def _trace(self, feeds: Feeds) -> dict[str, Array]:
        import onnx

        model = onnx.load(self._path)
        del model.graph.output[:]
        for node in model.graph.node:
            model.graph.output.add(name=node.output[0])
        results = self._invoke(self._open(model.SerializeToString()), feeds)
        return {node.name: x for node, x in zip(model.graph.node, results, strict=True)}


def _as_fed(name: str, feed: Array) -> Array:
    """ONNX Runtime's Python API takes strings as text, and would store the repr of bytes."""
    if feed.dtype != STRING:
        return feed
    try:
        return map_elements(bytes.decode, STRING, as_strings(feed))
    except UnicodeDecodeError as error:
        raise RunError(
            f"ONNX Runtime's Python API takes only UTF-8, which '{name}' is not"
        ) from error


def _dim(dim: Any) -> Dim:
    if dim.HasField("dim_value"):
        return int(dim.dim_value)
    return dims.named(dim.dim_param) if dim.dim_param.isidentifier() else dims.unknown()
