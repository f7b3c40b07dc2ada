"""The stages of a conversion, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from canonical import Graph, Knobs, Progress, optimize
from canonical.errors import UsageError
from moco_py import leftovers
from moco_py.importer import import_graph
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import settle_interface
from moco_py.inference import ShapeInferencePass, TypeInferencePass
from moco_py.lowering import Lowering
from moco_py.reader.model import Source, read_model
from moco_py.reader.requests import Inputs, parse_inputs, parse_names

STAGES = ("import", "infer", "canonicalize")


def convert(
    model: Source,
    *,
    inputs: Inputs | None = None,
    outputs: str | Sequence[str] | None = None,
    fix: Mapping[str, Any] | None = None,
    knobs: Mapping[str, Any] | None = None,
    target: str = "canon",
    stop_after: str | None = None,
    progress: Progress | None = None,
) -> Graph:
    """Converts a frozen GraphDef, given as a path, bytes or a message, to a canonical graph."""
    if stop_after not in (None, *STAGES):
        raise UsageError(f"unknown stage '{stop_after}'", hint=f"use {', '.join(STAGES)}")
    settings = Knobs(knobs, target)
    progress = progress or Progress()

    with progress.stage("read"):
        index = NodeIndex(read_model(model))

    with progress.stage("import"):
        requests = None if inputs is None else parse_inputs(inputs)
        names = None if outputs is None else parse_names(outputs)
        graph = import_graph(index, settle_interface(index, requests, names, fix or {}))
    if stop_after == "import":
        return graph

    with progress.stage("infer"):
        TypeInferencePass().run(graph)
        if stop_after == "infer":  # Otherwise the next stage finds the shapes as it builds.
            ShapeInferencePass().run(graph)
            return graph

    with progress.stage("canonicalize"):
        lowering = Lowering(graph, settings, progress)
    if stop_after == "canonicalize":
        return lowering.graph
    if left := lowering.leftovers():
        raise leftovers.report(left, graph.output_names)

    with progress.stage("optimize"):
        return optimize(lowering.graph, settings, progress)
