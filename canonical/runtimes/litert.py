"""A TFLite file in LiteRT."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from canonical.ir import Array
from canonical.ir.types import STRING
from canonical.runtimes import packages
from canonical.runtimes.flatbuffer import FlatbufferSession
from canonical.runtimes.session import Feeds, Session, Settings


class LiteRtSession(FlatbufferSession):
    runtime = "LiteRT"

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        packages.require("ai_edge_litert", "to run a TFLite file")
        self.native = self._open()
        self._input_indices = [detail["index"] for detail in self.native.get_input_details()]
        self._output_indices = [detail["index"] for detail in self.native.get_output_details()]
        self._allocated_shapes: list[tuple[int, ...]] | None = None

    def signatures(self) -> dict[str, Session]:
        if len(self._flatbuffer.signatures) < 2:
            return super().signatures()
        state: dict[str, Array] = {}
        return {key: _Signature(self, key, state) for key in self._flatbuffer.signatures}

    def _open(self, **options: bool) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        threads = self._settings.threads
        with packages.silenced():
            return Interpreter(model_content=self._flatbuffer.data, num_threads=threads, **options)

    def _allocate(self, native: Any, arrays: list[Array]) -> None:
        for detail, array in zip(native.get_input_details(), arrays, strict=True):
            if tuple(detail["shape"]) != array.shape:
                # A tensor forgets which of its sizes are unknown once it has held strings.
                strict = array.dtype != STRING
                native.resize_tensor_input(detail["index"], array.shape, strict=strict)
        with packages.silenced():
            native.allocate_tensors()

    def _invoke(self, native: Any, arrays: list[Array]) -> None:
        for index, array in zip(self._input_indices, arrays, strict=True):
            native.set_tensor(index, _as_fed(array))
        self._call_native(native.invoke)

    def _run(self, feeds: Feeds) -> list[Array]:
        arrays = [feeds[name] for name in self._all_inputs]
        shapes = [array.shape for array in arrays]
        if shapes != self._allocated_shapes:
            self._allocated_shapes = None  # In case the allocation fails halfway.
            self._allocate(self.native, arrays)
            self._allocated_shapes = shapes
        self._invoke(self.native, arrays)
        return [_tensor(self.native, index) for index in self._output_indices]

    def _trace(self, feeds: Feeds) -> dict[str, Array]:
        arrays = [feeds[name] for name in self._all_inputs]
        native = self._open(experimental_preserve_all_tensors=True)
        self._allocate(native, arrays)
        self._invoke(native, arrays)
        names = {detail["index"]: detail["name"] for detail in native.get_tensor_details()}
        results = [operator["outputs"][0] for operator in native._get_ops_details()]
        return {names[index]: _tensor(native, index) for index in results}


class _Signature(Session):
    """One of a file's several. They have one interpreter, and carry one `state`."""

    runtime = LiteRtSession.runtime

    def __init__(self, file: LiteRtSession, key: str, state: dict[str, Array]) -> None:
        super().__init__(file._path, file._settings)
        self.native = file.native
        self._set_signature(file._flatbuffer.signatures[key])
        state |= self._state
        self._state = state
        with packages.silenced():
            self._runner = self.native.get_signature_runner(key)

    def _run(self, feeds: Feeds) -> list[Array]:
        fed = {name: _as_fed(feed) for name, feed in feeds.items()}
        results = self._call_native(lambda: self._runner(**fed))
        return [results[name] for name in self._all_outputs]


def _as_fed(feed: Array) -> Array:
    """Of a scalar, LiteRT takes the array's memory as the string, even if that is an address."""
    if feed.dtype != STRING or feed.ndim:
        return feed
    return np.ndarray((), f"S{len(feed.item())}", feed.item())


def _tensor(native: Any, index: int) -> Array:
    try:
        array: Array = native.get_tensor(index)
    except ValueError:  # LiteRT refuses to give a tensor that turned out empty.
        (detail,) = (one for one in native.get_tensor_details() if one["index"] == index)
        if all(detail["shape"]):
            raise
        return np.empty(
            detail["shape"], STRING if detail["dtype"] is np.bytes_ else detail["dtype"]
        )
    return array
