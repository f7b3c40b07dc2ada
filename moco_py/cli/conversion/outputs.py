"""The files that a command is to write, each with the flags that apply to its format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canonical import Graph, UsageError, formats
from canonical.formats.files import OutputFiles
from canonical.formats.state import state_path
from canonical.targets import CANON, RUNTIMES, Target, find_target, target_named
from moco_py.cli.arguments import Arguments
from moco_py.cli.shared_flags import EVERY_IMAGE
from moco_py.options.tensor_names import parse_names

_FORMAT_FLAGS = ("opset", "inputs_as_nchw", "outputs_as_nchw", "state", "runtime")


class Output(NamedTuple):
    # None for a graph that is not written to a file.
    path: Path | None = None
    target: Target = CANON
    # For the format's writer.
    options: Mapping[str, Any] = {}

    def paths(self) -> list[Path]:
        """The file, and those that its writer may put beside it."""
        if self.path is None:
            return []
        paths = [self.path]
        if self.path.suffix.lower() in formats.C_SUFFIXES:
            from canonical.formats.c_array import header_path

            paths.append(header_path(self.path))
        if self.target.format == "onnx":
            paths.append(Path(f"{self.path}.data"))
        if self.target.format != "canon":
            paths.append(state_path(self.path))
        return paths

    def write(self, graphs: Mapping[str, Graph], files: OutputFiles) -> None:
        """`graphs` are by signature, as `Converted` has them."""
        if self.path is not None:
            first = next(iter(graphs.values()))
            content = graphs if len(graphs) > 1 else first
            formats.write(content, self.path, files, **_with_names(self.options, first))


def output_for(path: Path, arguments: Arguments) -> Output:
    format = formats.format_of(path)
    options = {name: value for name, value in _given(arguments).items() if name in format.options}
    if arguments.runtime not in (None, *RUNTIMES):
        target_named(format.target, arguments.runtime)  # It refuses the name, and suggests one.
    tailored = find_target(f"{format.target}/{options.get('runtime')}")
    if tailored is None:
        options.pop("runtime", None)
    return Output(path, tailored or target_named(format.target), options)


def refuse_unused_flags(outputs: Sequence[Output], arguments: Arguments) -> None:
    """Each flag of a format must apply to one of the outputs at least."""
    suffixes = dict.fromkeys(one.path.suffix if one.path else ".txt" for one in outputs)
    for name, value in _given(arguments).items():
        if any(name in output.options for output in outputs):
            continue
        if name == "runtime":
            target_named(outputs[-1].target.format, value)  # It says which format that loads.
        raise UsageError(f"--{name} does not apply to a {' or '.join(suffixes)} file")


def _given(arguments: Arguments) -> dict[str, Any]:
    values = {name: getattr(arguments, name) for name in _FORMAT_FLAGS}
    return {name: value for name, value in values.items() if value is not None}


def _with_names(options: Mapping[str, Any], graph: Graph) -> dict[str, Any]:
    named = dict(options)
    for kind, values in graph.ends()._asdict().items():
        if (given := options.get(f"{kind}_as_nchw")) is not None:
            images = [name for name, value in values.items() if value.rank == 4]
            named[f"{kind}_as_nchw"] = images if given == EVERY_IMAGE else parse_names(given)
    return named
