"""What `convert` tells the user about its results, on the standard error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from canonical import Graph, Value
from canonical.analysis.integer_ends import integer_ends
from canonical.formats.state import state_path
from moco_py.cli.arguments import Arguments
from moco_py.cli.conversion.converter import Converted
from moco_py.cli.conversion.outputs import Output


def what_was_detected(converted: Converted, arguments: Arguments) -> Iterator[str]:
    for key, graph in converted.graphs.items():
        of = f" of {key}" if key else ""
        for kind, values in graph.ends()._asdict().items():
            if getattr(arguments, kind) is None and arguments.info is None:
                yield f"detected {kind}{of}: {_listed(values)}"


def how_to_use(output: Output, converted: Converted, arguments: Arguments) -> Iterator[str]:
    """What whoever loads this file must know."""
    for graph in converted.graphs.values():
        yield from _scales(graph)
    if figures := converted.figures:
        yield str(figures)
    yield from _where_state_is(output, converted)
    if converted.progress.rewrites["FixUnknownBatch"]:
        yield f"{arguments.runtime} needs fixed sizes, so the batch size is 1; --batch=N sets it"
    if arguments.runtime and not output.target.runtime and output.target.format != "canon":
        yield f"{arguments.runtime} does not load this format, so the file is not tailored to it"


def _scales(graph: Graph) -> Iterator[str]:
    inputs, outputs = graph.ends()
    for name, (scale, zero_point) in integer_ends(graph.notes).items():
        role, value = ("input", inputs[name]) if name in inputs else ("output", outputs[name])
        yield f"{role} {name} is {value.dtype}, with scale {scale:.9g} and zero point {zero_point}"


def _where_state_is(output: Output, converted: Converted) -> Iterator[str]:
    graphs = converted.graphs.values()
    state = {name: value for graph in graphs for name, value, _ in graph.state_values()}
    if not state:
        return
    yield f"the model keeps state from one call to the next: {_listed(state)}"
    target = output.target
    if target.format == "tflite" and target.has_variables and output.options.get("state") != "io":
        yield "the file holds it in variables; --state=io makes inputs and outputs of it"
    elif output.path is not None and target.format != "canon":
        first = state_path(output.path)
        yield f"feed it first from '{first}', then from the outputs that the metadata 'state' names"


def _listed(values: Mapping[str, Value]) -> str:
    typed = [f"{name} {value.type}" if value.ranked else name for name, value in values.items()]
    return ", ".join(typed) or "none"
