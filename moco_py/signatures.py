"""Converts several signatures of a SavedModel together, since they may share state."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from canonical import Graph, Progress, UnsupportedError, UsageError, optimize
from canonical.targets import target_named
from moco_py import plugins
from moco_py.importer import to_dialect
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, settle_interface
from moco_py.importer.specs import Tensor
from moco_py.importer.tables.writers import Writers
from moco_py.input_shapes import with_found_shapes
from moco_py.options.knobs import resolve_knobs
from moco_py.options.request import Request
from moco_py.options.tensor_names import InputRequest, Inputs
from moco_py.pipeline import lower_together, warn_of_random_ops
from moco_py.reader.model import Model
from moco_py.renaming import rename_ends
from moco_py.sources import open_signatures


def convert_signatures(
    model: str | os.PathLike[str],
    signatures: Sequence[str],
    *,
    inputs: Inputs | None = None,
    fix: Mapping[str, Any] | None = None,
    knobs: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    tags: str | Sequence[str] | None = None,
    plain_names: bool = False,
    rename: Mapping[str, str] | None = None,
    runtime: str | None = None,
    target: str = "tflite",
) -> dict[str, Graph]:
    """A graph for each signature's key, which `canonical.save` writes to one TFLite file.

    `inputs`, `fix` and `rename` apply to every signature that has a tensor of that name.
    """
    plugins.load_installed()
    progress = progress or Progress()
    settings = resolve_knobs(knobs, target_named(target, runtime).name)
    keys = list(dict.fromkeys(signatures))
    requests = [Request(inputs, fix=fix, signature=key, tags=tags) for key in keys]
    if isinstance(signatures, str) or not requests:
        raise UsageError("give the keys of the signatures as a list")

    with progress.stage("read"):
        indexes = _indexes(open_signatures(model, keys, requests[0].tags))
    with ExitStack() as guards:
        for index in indexes:
            guards.enter_context(index.model.unchanged())
        with progress.stage("import"):
            _check_names(indexes, requests[0])
            graphs = _import_together(
                indexes, [_interface(index, requests[0]) for index in indexes]
            )
        graphs = lower_together(graphs, settings, False, progress)
        with progress.stage("optimize"):
            graphs = [optimize(graph, settings, progress) for graph in graphs]

    for request, graph in zip(requests, graphs, strict=True):
        request.note_choices(graph)
        warn_of_random_ops(graph, progress)
    rename_ends(graphs, plain_names, rename or {})
    return dict(zip(keys, graphs, strict=True))


def _indexes(models: Sequence[Model]) -> list[NodeIndex]:
    """In TF1 all signatures lie in one graph, which is indexed once."""
    first = NodeIndex(models[0])
    return [
        first.for_signature(one) if one.graph_def is first.model.graph_def else NodeIndex(one)
        for one in models
    ]


def _check_names(indexes: Sequence[NodeIndex], request: Request) -> None:
    inputs = {name for index in indexes for name in index.model.inputs or ()}
    for one in request.inputs or ():
        if str(Tensor.parse(one.name)) not in inputs:
            hint = f"their inputs are: {', '.join(sorted(inputs))}"
            raise UsageError(f"none of the signatures has the input '{one.name}'", hint=hint)
    for name in request.fix:
        if not any(Tensor.parse(name).node in index.node_defs for index in indexes):
            raise UsageError(f"none of the signatures has the tensor '{name}' to fix")


def _interface(index: NodeIndex, request: Request) -> Interface:
    """The signature's own inputs and outputs, with any sizes and values that the user gave."""
    fix = {n: value for n, value in request.fix.items() if Tensor.parse(n).node in index.node_defs}
    fixed = set(map(Tensor.parse, fix))
    sized = {Tensor.parse(one.name): one for one in request.inputs or ()}
    own = [tensor for tensor in map(Tensor.parse, index.model.inputs or ()) if tensor not in fixed]
    inputs = [sized.get(tensor, InputRequest(str(tensor))) for tensor in own]
    return with_found_shapes(index, settle_interface(index, inputs, None, fix))


def _import_together(indexes: Sequence[NodeIndex], interfaces: Sequence[Interface]) -> list[Graph]:
    """A variable that one signature writes is no constant in the others."""
    for index in indexes if len(indexes) > 1 else ():
        if index.has_tables:
            _refuse_table_writes(index)
    graphs = list(map(to_dialect, indexes, interfaces))
    written = {Tensor.parse(name).node for graph in graphs for name in graph.state}
    if not written:
        return graphs
    return [to_dialect(*pair, written) for pair in zip(indexes, interfaces, strict=True)]


def _refuse_table_writes(index: NodeIndex) -> None:
    """The other signatures would never see them."""
    for writer in Writers(index).while_serving(index.model.outputs or ()).values():
        signature = index.model.signature
        raise UnsupportedError(f"in the signature '{signature}', {writer} writes a lookup table")
