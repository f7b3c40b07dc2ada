"""Writes TFLite and Circle files. The two share one writer, and the suffix picks the schema."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from canonical.analysis.integer_ends import is_integer_only
from canonical.analysis.quantization import DYNAMIC_RANGE_NOTE
from canonical.errors import UnsupportedError, UsageError
from canonical.formats import DEFAULT_SIGNATURE
from canonical.formats.files import OutputFiles
from canonical.formats.state import notes_with_state, write_initial_state
from canonical.formats.tflite import ops as ops
from canonical.formats.tflite import portable as portable
from canonical.formats.tflite.backend import BACKEND
from canonical.formats.tflite.file.encoding import model_table
from canonical.formats.tflite.file.flatbuffer import write_flatbuffer
from canonical.formats.tflite.file.model import Subgraph
from canonical.formats.tflite.file.schema import CIRCLE, SCHEMAS
from canonical.formats.tflite.writer import subgraphs_of
from canonical.ir import Graph, Shape
from canonical.targets import Target, target_named

if TYPE_CHECKING:
    from canonical.formats.tflite.tailoring import Tailor

# Sizes are stored as i32, and the kernels count elements in one.
MAX_ELEMENTS = 2**31 - 1


def write(
    graph: Graph,
    path: Path,
    files: OutputFiles,
    state: str | None = None,
    runtime: str | None = None,
) -> None:
    write_signatures({DEFAULT_SIGNATURE: graph}, path, files, state, runtime)


def write_signatures(
    graphs: Mapping[str, Graph],
    path: Path,
    files: OutputFiles,
    state: str | None = None,
    runtime: str | None = None,
) -> None:
    """One subgraph for each graph. They share their weights, and state of the same name."""
    schema = SCHEMAS[path.suffix.lower()]
    target = target_named(schema.name.lower(), runtime)
    if len(graphs) > 1 and not target.has_signatures:
        message = f"{runtime} runs only the first signature of a file"
        raise UnsupportedError(message, hint="convert each --signature to a file of its own")
    is_inside = _keeps_state_inside(state, target) and any(g.state for g in graphs.values())
    subgraphs = final_subgraphs(graphs, target, is_inside)
    if not is_inside:
        write_initial_state(graphs.values(), path, files)
    notes = {key: g.notes if is_inside else notes_with_state(g) for key, g in graphs.items()}
    if runtime:
        notes = {key: entries | {"runtime": runtime} for key, entries in notes.items()}
    with files.open(path) as file:
        write_flatbuffer(model_table(subgraphs, notes, schema), schema.identifier, file)


def final_subgraphs(graphs: Mapping[str, Graph], target: Target, is_inside: bool) -> list[Subgraph]:
    """The operators that the file holds. With `is_inside`, state is kept in variables."""
    # A step that few models need is imported only for those, to keep start-up short.
    if any(map(is_integer_only, graphs.values())):
        from canonical.formats.tflite import integer_only
    if is_inside:
        from canonical.formats.tflite import variables

    schema, tailor = SCHEMAS[f".{target.format}"], _tailor(target)
    names = list(graphs) if len(graphs) > 1 else ["main"]
    entries = [
        (name, integer_only.on_integers(graph, schema) if is_integer_only(graph) else graph)
        for name, graph in zip(names, graphs.values(), strict=True)
    ]
    if is_inside:
        entries.append(("initializer", variables.initial_values(graphs.values())))
    legal = [(name, _legalized(graph, target, tailor)) for name, graph in entries]
    for _, graph in legal:
        _check_sizes(graph, schema.name)
    subgraphs = subgraphs_of(legal, target)
    for subgraph, graph in zip(subgraphs, graphs.values(), strict=False):
        if is_integer_only(graph):
            integer_only.add_scales(subgraph, graph)
    is_dynamic = all(DYNAMIC_RANGE_NOTE in graph.notes for graph in graphs.values())
    if is_dynamic and target.has_dynamic_range_kernels:
        from canonical.formats.tflite.dynamic_range import with_hybrid_kernels

        subgraphs = list(map(with_hybrid_kernels, subgraphs))
    if not target.dequantizes_by_channel:
        from canonical.formats.tflite.single_scales import with_single_scales

        subgraphs = list(map(with_single_scales, subgraphs))

    if is_inside:
        initializer = len(graphs)
        subgraphs[initializer] = variables.as_initializer(subgraphs[initializer], graphs.values())
        for index, graph in enumerate(graphs.values()):
            if graph.state:
                subgraphs[index] = variables.with_variables(subgraphs[index], graph, initializer)
    if tailor:
        subgraphs = list(map(tailor.fit, subgraphs))
    for subgraph, graph in zip(subgraphs, graphs.values(), strict=False):
        if is_integer_only(graph):
            integer_only.refuse_floats(subgraph, schema.name)
    return subgraphs


def _tailor(target: Target) -> Tailor | None:
    if target.kernel_list is None:
        return None
    from canonical.formats.tflite.tailoring import Tailor  # Imported here to keep start-up short.

    return Tailor(target)


def _legalized(graph: Graph, target: Target, tailor: Tailor | None) -> Graph:
    schema = SCHEMAS[f".{target.format}"]
    if schema is CIRCLE:
        from canonical.formats.tflite import onert as onert  # It adds to the table.
    try:
        if tailor:
            return tailor.legalize(graph)
        return BACKEND.for_target(target).legalize(graph, schema, name=schema.name)
    except UnsupportedError as error:
        if "has no kernel for f64" in error.message:
            error.hint = "compute in float32 with --convert_precision=f64:f32"
        raise


def _keeps_state_inside(state: str | None, target: Target) -> bool:
    if state not in (None, "inside", "io"):
        raise UsageError(f"state cannot be '{state}'", hint="use inside or io")
    if state == "inside" and not target.has_variables:
        runtime = target.runtime or "onert"
        raise UsageError(f"{runtime} has no variables, so the file's state can only be io")
    return target.has_variables and state != "io"


@functools.lru_cache(maxsize=512)
def _known_elements(shape: Shape) -> int:
    return math.prod(dim for dim in shape if isinstance(dim, int) and dim != 0)


def _check_sizes(graph: Graph, target: str) -> None:
    names = dict(zip(graph.inputs, graph.input_names, strict=True))
    for region in graph.graphs():
        for value in region.values():
            if _known_elements(value.shape) <= MAX_ELEMENTS:
                continue
            name = value.node.name if value.node else names.get(value, "")
            raise UnsupportedError(
                f"'{name}' is {value.type}, which cannot be written as {target}",
                hint=f"a tensor may have {MAX_ELEMENTS:,} elements; ONNX allows more",
            )
