"""Reads and writes graphs. A path's suffix picks the format, which is imported only when used."""

from __future__ import annotations

import importlib
import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from canonical.errors import UnsupportedError, UsageError
from canonical.formats.files import OutputFiles
from canonical.ir import Graph
from canonical.ir.mapping import unchanged_weights
from canonical.targets import CANON, TARGETS


class Format(NamedTuple):
    module: str
    # Whose defaults the knobs take. A name that is not in TARGETS counts as "canon".
    target: str
    options: tuple[str, ...] = ()

    def check_options(self, path: Path, options: Iterable[str]) -> None:
        for option in options:
            if option not in self.options:
                raise UsageError(f"{option} does not apply to a {path.suffix} file")


DEFAULT_SIGNATURE = "serving_default"
C_SUFFIXES = (".cc", ".cpp", ".c")
FORMATS = {
    ".canon": Format("canon", "canon"),
    ".txt": Format("text", "canon"),
    ".onnx": Format(
        "onnx", "onnx", ("opset", "inputs_as_nchw", "outputs_as_nchw", "state", "runtime")
    ),
    ".tflite": Format("tflite", "tflite", ("state", "runtime")),
    ".circle": Format("tflite", "circle", ("state",)),
    **dict.fromkeys(C_SUFFIXES, Format("c_array", "tflite", ("state", "runtime"))),
}


def format_of(path: Path, options: Sequence[str] = ()) -> Format:
    """The format that the suffix names, which must take `options`."""
    format = FORMATS.get(path.suffix.lower())
    if format is None:
        hint = f"end the name with one of {', '.join(FORMATS)}"
        raise UsageError(f"cannot tell the format of '{path}'", hint=hint)
    format.check_options(path, options)
    return format if format.target in TARGETS else format._replace(target=CANON.name)


def write(
    graph: Graph | Mapping[str, Graph], path: Path, files: OutputFiles, **options: Any
) -> None:
    """Writes one graph, or one for each signature's key."""
    format = format_of(path, list(options))
    module = importlib.import_module(f"{__name__}.{format.module}")
    if not isinstance(graph, Graph) and (format.target != "tflite" or not graph):
        raise UsageError("only a .tflite file holds several signatures, and it needs one at least")
    try:
        with ExitStack() as guards:
            for one in [graph] if isinstance(graph, Graph) else graph.values():
                guards.enter_context(unchanged_weights(one))
            writer = module.write if isinstance(graph, Graph) else module.write_signatures
            writer(graph, path, files, **options)
    except (OverflowError, struct.error) as error:  # Only the format's fields have a bound.
        raise UnsupportedError(f"a size is too large for a {path.suffix} file: {error}") from error
