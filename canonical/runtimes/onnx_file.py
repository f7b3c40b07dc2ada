"""An ONNX file, whatever runs it."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from canonical.formats.exported import read_exported
from canonical.ir import Array, TensorType
from canonical.runtimes.session import Feeds, Session, Settings


class OnnxSession(Session):
    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        file = read_exported(path)
        (signature,) = file.signatures.values()
        notes = signature.notes | {k: v for k, v in file.versions.items() if k == "opset"}
        moved = {} if settings.in_file_layout else notes
        self._nchw_inputs = json.loads(moved.get("inputs_as_nchw", "[]"))
        self._nchw_outputs = json.loads(moved.get("outputs_as_nchw", "[]"))
        inputs = {name: self._input_type(name, type) for name, type in signature.inputs.items()}
        self._set_signature(signature._replace(inputs=inputs, notes=notes))

    def _input_type(self, name: str, stored: TensorType) -> TensorType:
        if name not in self._nchw_inputs:
            return stored
        batch, channels, *spatial = stored.shape
        return TensorType(stored.dtype, (batch, *spatial, channels))

    def _as_stored(self, feeds: Feeds) -> Feeds:
        return {**feeds, **{name: np.moveaxis(feeds[name], -1, 1) for name in self._nchw_inputs}}

    def _run(self, feeds: Feeds) -> list[Array]:
        results = zip(self._all_outputs, self._run_as_stored(self._as_stored(feeds)), strict=True)
        return [np.moveaxis(y, 1, -1) if name in self._nchw_outputs else y for name, y in results]

    def _run_as_stored(self, feeds: Feeds) -> list[Array]:
        """Feeds and results are in the file's own layout."""
        raise NotImplementedError
