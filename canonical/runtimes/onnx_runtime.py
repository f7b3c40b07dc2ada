"""An ONNX file in ONNX Runtime."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from canonical.errors import RunError, UsageError
from canonical.ir import Array
from canonical.ir.strings import as_strings, map_elements
from canonical.ir.types import STRING
from canonical.runtimes import packages
from canonical.runtimes.onnx_file import OnnxSession
from canonical.runtimes.session import Feeds, Settings

_LOG_ONLY_FATAL_ERRORS = 4


def native_session(
    model: str | bytes, threads: int | None = None, *, spins: bool = True, stands_in: bool = False
) -> Any:
    """Threads that spin between runs answer sooner, but take the processor from other work.

    Where ONNX Runtime `stands_in` for another runtime, it must not round the float input of a
    product with int8 weights, as it otherwise does.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
    if threads is not None:
        options.intra_op_num_threads = threads
    if not spins:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if stands_in:
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxRuntimeSession(OnnxSession):
    runtime = "ONNX Runtime"

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        packages.require("onnxruntime", "to run an ONNX file")
        self.native = self._open(str(path))

    def _open(self, model: str | bytes) -> Any:
        stands_in = self.notes.get("runtime") not in (None, "onnxruntime")
        return native_session(model, self._settings.threads, stands_in=stands_in)

    def _invoke(self, native: Any, feeds: Feeds, outputs: list[str] | None = None) -> list[Array]:
        fed = {name: _as_fed(name, feed) for name, feed in feeds.items()}
        try:
            results = self._call_native(lambda: native.run(outputs, fed))
        except UnicodeDecodeError as error:
            message = "ONNX Runtime's Python API gives only UTF-8, which a result is not"
            raise RunError(message) from error
        return [as_strings(y) if y.dtype == STRING else y for y in results]

    def _run_as_stored(self, feeds: Feeds) -> list[Array]:
        return self._invoke(self.native, feeds, self._all_outputs)  # A file may list one twice.

    def _trace(self, feeds: Feeds) -> dict[str, Array]:
        packages.require("onnx", "to look inside an ONNX file as it runs")
        import onnx

        model = onnx.load(self._path)
        del model.graph.output[:]
        for node in model.graph.node:
            model.graph.output.add(name=node.output[0])
        results = self._invoke(self._open(model.SerializeToString()), self._as_stored(feeds))
        return {node.name: x for node, x in zip(model.graph.node, results, strict=True)}


def _as_fed(name: str, feed: Array) -> Array:
    """ONNX Runtime's Python API takes strings as text, and would store the repr of bytes."""
    if feed.dtype != STRING:
        return feed
    try:
        return map_elements(bytes.decode, STRING, as_strings(feed))
    except UnicodeDecodeError as error:
        message = f"ONNX Runtime's Python API takes only UTF-8, which '{name}' is not"
        raise UsageError(message, hint="save the feed's text as UTF-8") from error
