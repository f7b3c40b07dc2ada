"""Writes ONNX files, without the `onnx` package: importing it takes longer than most conversions.

The modules of `ops` fill the table in `backend`, by which the graph is legalized. Each node is
then written into a `scope`, which also assigns layouts, and the model is streamed to the file.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from canonical.analysis.quantization import DYNAMIC_RANGE_NOTE
from canonical.errors import UnsupportedError, UsageError, suggestion
from canonical.formats.files import OutputFiles
from canonical.formats.onnx import ops as ops
from canonical.formats.onnx.backend import BACKEND
from canonical.formats.onnx.file.encoding import save_model
from canonical.formats.onnx.file.model import Model, Port, Tensor
from canonical.formats.onnx.file.schema import IR_VERSIONS
from canonical.formats.onnx.layouts import Layout, channels_first, natural
from canonical.formats.onnx.ops.dynamic_range import with_dynamic_products
from canonical.formats.onnx.runtimes.dtypes import check_ends
from canonical.formats.onnx.runtimes.missing_operators import check_operators
from canonical.formats.onnx.runtimes.opencv_ends import as_computed, read_every_input
from canonical.formats.onnx.scope import Scope
from canonical.formats.state import notes_with_state, write_initial_state
from canonical.ir import Graph, Value
from canonical.ir.axes import pick
from canonical.targets import target_named


def write(
    graph: Graph,
    path: Path,
    files: OutputFiles,
    opset: int | None = None,
    inputs_as_nchw: Sequence[str] = (),
    outputs_as_nchw: Sequence[str] = (),
    state: str = "io",
    runtime: str | None = None,
) -> None:
    if state != "io":
        raise UsageError("an ONNX file holds no variables, so its state can only be io")
    if opset is None:
        opset = BACKEND.default_opset(graph)
    if opset not in IR_VERSIONS:
        hint = f"choose one from {min(IR_VERSIONS)} to {max(IR_VERSIONS)}"
        raise UsageError(f"cannot write opset {opset}", hint=hint)
    nchw_inputs = _nchw_names("input", inputs_as_nchw, graph.input_names, graph.inputs)
    nchw_outputs = _nchw_names("output", outputs_as_nchw, graph.output_names, graph.outputs)
    for name, one in graph.state.items():
        if name in nchw_inputs or one.output in nchw_outputs:
            raise UsageError(f"the state '{name}' cannot be made channels-first")
    target = target_named("onnx", runtime)
    if target.has_dynamic_range_kernels and DYNAMIC_RANGE_NOTE in graph.notes:
        graph = with_dynamic_products(graph)
    graph = BACKEND.for_target(target).legalize(graph, opset, name=f"ONNX opset {opset}")
    check_ends(graph, target, f"ONNX for {runtime}")

    model = Model(opset, target, reserved=[*graph.input_names, *graph.output_names])
    model.notes = notes_with_state(graph) | ({"runtime": runtime} if runtime else {})
    for key, names in (("inputs_as_nchw", nchw_inputs), ("outputs_as_nchw", nchw_outputs)):
        if names:
            model.notes[key] = json.dumps(names)
    _write_main_graph(model, graph, nchw_inputs, nchw_outputs)
    model.prune()
    if target.needs_opencv_forms:
        read_every_input(model)
    check_operators(model, f"ONNX for {runtime}")
    save_model(model, path, files)
    write_initial_state([graph], path, files)


def _nchw_names(
    role: str, given: Sequence[str], names: Sequence[str], values: Sequence[Value]
) -> list[str]:
    """The full names of the inputs or outputs that the user wants channels-first."""
    by_name = dict(zip(names, values, strict=True))
    chosen: dict[str, None] = {}
    for name in given:
        full = name if name in by_name else f"{name}:0"
        if full not in by_name:
            hint = suggestion(name, names) or f"the {role}s are: {', '.join(names) or 'none'}"
            raise UsageError(f"{role}s_as_nchw names '{name}', which is no {role}", hint=hint)
        if by_name[full].rank != 4:
            raise UsageError(f"{role}s_as_nchw needs rank 4, but '{full}' is {by_name[full].type}")
        chosen[full] = None
    return list(chosen)


def _write_main_graph(
    model: Model, graph: Graph, nchw_inputs: list[str], nchw_outputs: list[str]
) -> None:
    def layout_of(name: str, value: Value, nchw: list[str]) -> Layout:
        return channels_first(4) if name in nchw else natural(value.rank)

    g = Scope(model, model.body)
    named: dict[str, Tensor] = {}
    for name, value in zip(graph.input_names, graph.inputs, strict=True):
        layout = layout_of(name, value, nchw_inputs)
        named[name] = Tensor(name)
        g.bind(value, named[name], layout)
        model.body.inputs.append(Port(named[name], value.dtype, pick(value.shape, layout)))

    outputs = list(zip(graph.output_names, graph.outputs, strict=True))
    layouts = [layout_of(name, value, nchw_outputs) for name, value in outputs]
    g.write_nodes(graph, layouts)
    for (name, value), layout in zip(outputs, layouts, strict=True):
        g.origin = name.partition(":")[0]
        tensor = g.read(value, layout)
        if value.data is not None and g.target.needs_opencv_forms:
            tensor = as_computed(g, value, layout)
        if name not in named:
            named[name] = g.result(tensor)
            named[name].name = name
        elif name in graph.input_names and tensor is not named[name]:
            hint = "list it in both of inputs_as_nchw and outputs_as_nchw, or in neither"
            raise UnsupportedError(f"'{name}' names an input and a different output", hint=hint)
        model.body.outputs.append(Port(named[name], value.dtype, pick(value.shape, layout)))
