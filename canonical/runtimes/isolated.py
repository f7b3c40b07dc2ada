"""Sessions whose runtime is in a worker process: onert, OpenCV, OpenVINO and TFLite Micro."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from canonical.errors import RunError
from canonical.ir import Array, TensorType
from canonical.ir.types import static_shape
from canonical.runtimes import packages
from canonical.runtimes.flatbuffer import FlatbufferSession
from canonical.runtimes.onnx_file import OnnxSession
from canonical.runtimes.session import Feeds, Session, Settings
from canonical.runtimes.worker import Engine, Worker

ONERT = Engine("onert", "onert", "onert", "onert")
# By the name that --runtime gives each.
ENGINES = {
    "opencv": Engine("OpenCV", "cv2", "opencv-python-headless", "opencv"),
    "openvino": Engine("OpenVINO", "openvino", "openvino", "openvino"),
    "micro": Engine("TFLite Micro", "tflite_micro", "tflite-micro", "micro"),
}


class IsolatedOnnxSession(OnnxSession):
    def __init__(self, path: Path, settings: Settings, engine: Engine) -> None:
        super().__init__(path, settings)
        self.runtime = engine.title
        self._file = _LoadedFile(engine, path, self._all_outputs, settings)

    def _run_as_stored(self, feeds: Feeds) -> list[Array]:
        results = self._file.run({name: feeds[name] for name in self._all_inputs})
        return as_declared(results, self._output_types)


class IsolatedFlatbufferSession(FlatbufferSession):
    def __init__(self, path: Path, settings: Settings, engine: Engine) -> None:
        super().__init__(path, settings)
        self.runtime = engine.title
        # onert reads the file again for each new size, by when the original may be gone.
        folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder)
        copy = folder / f"model.{self._flatbuffer.format}"
        copy.write_bytes(self._flatbuffer.data)
        self._file = _LoadedFile(engine, copy, self._all_outputs, settings)

    def signatures(self) -> dict[str, Session]:
        if len(self._flatbuffer.signatures) > 1:
            raise RunError(f"{self.runtime} runs only the first signature of '{self._path.name}'")
        return super().signatures()

    def _run(self, feeds: Feeds) -> list[Array]:
        results = self._file.run({name: feeds[name] for name in self._all_inputs})
        return as_declared(results, self._output_types)


class _LoadedFile:
    def __init__(self, engine: Engine, path: Path, outputs: list[str], settings: Settings) -> None:
        packages.require(engine.module, f"to run a file in {engine.title}")
        self._engine, self._request = engine, (path, outputs, settings.threads)
        self.worker: Worker | None = self._start()

    def _start(self) -> Worker:
        worker = Worker(self._engine)
        worker.load(*self._request)
        return worker

    def run(self, feeds: Feeds) -> list[Array]:
        worker = self.worker or self._start()
        self.worker = None  # A worker that fails is gone, and the next run starts another.
        results = worker.run(feeds)
        self.worker = worker
        return results


def as_declared(results: Sequence[Array], types: Sequence[TensorType]) -> list[Array]:
    """OpenCV gives integers in other dtypes, and adds axes of size 1 to scalars and vectors."""
    restored = []
    for result, type in zip(map(np.asarray, results), types, strict=True):
        shape = static_shape(type.shape) if type.ranked else None
        if shape is not None and result.squeeze().shape == tuple(n for n in shape if n != 1):
            result = result.reshape(shape)
        cast = result.astype(type.dtype)
        restored.append(cast if type.dtype.kind == "f" or np.array_equal(cast, result) else result)
    return restored
