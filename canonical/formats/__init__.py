"""Reads and writes graphs. A path's suffix picks the format, which is imported only when used."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canonical.errors import Error, UsageError
from canonical.formats.files import OutputFiles
from canonical.ir import Graph


class Format(NamedTuple):
    module: str
    # Whose defaults the knobs take.
    target: str
    options: tuple[str, ...] = ()


FORMATS = {
    ".canon": Format("canon", "canon"),
    ".txt": Format("text", "canon"),
    ".onnx": Format("onnx", "onnx", ("opset", "inputs_as_nchw", "outputs_as_nchw")),
    ".tflite": Format("flatbuffer", "tflite"),
    ".circle": Format("flatbuffer", "circle"),
}


def format_of(path: Path, options: Sequence[str] = ()) -> Format:
    """The format that the suffix names, which must take `options`."""
    format = FORMATS.get(path.suffix.lower())
    if format is None:
        hint = f"end the name with one of {', '.join(FORMATS)}"
        raise UsageError(f"cannot tell the format of '{path}'", hint=hint)
    for option in options:
        if option not in format.options:
            raise UsageError(f"{option} does not apply to a {path.suffix} file")
    return format


def write(graph: Graph, path: Path, files: OutputFiles, **options: Any) -> None:
    module = importlib.import_module(f"{__name__}.{format_of(path, list(options)).module}")
    module.write(graph, path, files, **options)


def save(
    graph: Graph,
    path: str | os.PathLike[str],
    *,
    opset: int | None = None,
    inputs_as_nchw: Sequence[str] = (),
    outputs_as_nchw: Sequence[str] = (),
) -> None:
    """Writes the graph, leaving it as it is. The options are for ONNX."""
    options = {"opset": opset, "inputs_as_nchw": inputs_as_nchw, "outputs_as_nchw": outputs_as_nchw}
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    with OutputFiles() as files:
        write(graph, Path(path), files, **given)


def load(path: str | os.PathLike[str]) -> Graph:
    """Reads a .canon file, or the text form from a .txt file."""
    from canonical.formats import canon, text

    path = Path(path)
    try:
        path.open("rb").close()
        return text.read(path) if path.suffix.lower() == ".txt" else canon.read(path)
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror or error}") from error
    except Error as error:
        raise type(error)(f"'{path}': {error.message}", hint=error.hint) from error
