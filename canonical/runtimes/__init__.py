"""Loads a written file in the runtime that its users would deploy it on."""

from __future__ import annotations

from pathlib import Path

import canonical
from canonical.errors import UsageError
from canonical.formats import format_of
from canonical.formats.exported import is_exported, read_exported
from canonical.runtimes import packages
from canonical.runtimes.interpreter import InterpreterSession
from canonical.runtimes.isolated import (
    ENGINES,
    ONERT,
    IsolatedFlatbufferSession,
    IsolatedOnnxSession,
)
from canonical.runtimes.litert import LiteRtSession
from canonical.runtimes.onnx_runtime import OnnxRuntimeSession
from canonical.runtimes.session import Feeds, Session, Settings, failing_as
from canonical.targets import target_named

__all__ = ["Feeds", "Session", "load", "load_signatures", "modules_to_run", "why_unavailable"]

_OWN_MODULES = {"onnx": ["onnxruntime"], "tflite": ["ai_edge_litert"], "circle": [ONERT.module]}


def load(
    path: Path,
    *,
    threads: int | None = None,
    guarded: bool = True,
    runtime: str | None = None,
    in_file_layout: bool = False,
) -> Session:
    """The file in `runtime`. `Settings` explains the other arguments.

    By default that is the runtime which the file was tailored to, if it can run here, and otherwise
    its format's own: moco's interpreter, ONNX Runtime, LiteRT or onert.
    """
    settings = Settings(threads, guarded, in_file_layout)
    with failing_as(f"cannot load '{path.name}'"):
        path.open("rb").close()  # Runtimes are vague about a file that they cannot open.
        format = format_of(path).target
        if runtime is None:
            runtime = _tailored_to(path)
        else:
            target_named(format, runtime)  # It refuses a runtime that does not load the format.
            if reason := why_unavailable(runtime):
                raise UsageError(reason)
        return _session(path, format, runtime, settings)


def load_signatures(
    path: Path, *, threads: int | None = None, guarded: bool = True, runtime: str | None = None
) -> dict[str, Session]:
    """A session for each signature's key, all with one state. A lone signature's key is empty."""
    session = load(path, threads=threads, guarded=guarded, runtime=runtime)
    with failing_as(f"cannot load '{path.name}'"):
        return session.signatures()


def modules_to_run(path: Path, runtime: str | None = None) -> list[str]:
    """The optional packages that `load` needs for this file."""
    with failing_as(f"cannot load '{path.name}'"):
        path.open("rb").close()
        engine = ENGINES.get(runtime or _tailored_to(path) or "")
    return [engine.module] if engine else _OWN_MODULES.get(format_of(path).target, [])


def why_unavailable(runtime: str) -> str | None:
    """What keeps a runtime of --runtime from running a file here."""
    if runtime == "onnxruntime":
        return None
    if runtime not in ENGINES:
        return f"moco cannot run a file in {runtime}"
    engine = ENGINES[runtime]
    if not packages.is_installed(engine.module):
        return f"{engine.title} is not installed (pip install {engine.package})"
    return None


def _tailored_to(path: Path) -> str | None:
    if not is_exported(path):
        return None
    runtime = next(iter(read_exported(path).signatures.values())).notes.get("runtime")
    return None if runtime is None or why_unavailable(runtime) else runtime


def _session(path: Path, format: str, runtime: str | None, settings: Settings) -> Session:
    engine = ONERT if format == "circle" else ENGINES.get(runtime or "")
    if format == "canon":
        return InterpreterSession(canonical.load(path), path)
    if format == "onnx":
        if engine is None:
            return OnnxRuntimeSession(path, settings)
        return IsolatedOnnxSession(path, settings, engine)
    if engine is None:
        return LiteRtSession(path, settings)
    return IsolatedFlatbufferSession(path, settings, engine)
