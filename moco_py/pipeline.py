"""The stages of a conversion, in order: import, infer, canonicalize and optimize."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from canonical import Graph, Knobs, Progress, ops, optimize
from canonical.analysis.effects import volatile_nodes
from canonical.ir.mapping import reads_weights
from moco_py import plugins
from moco_py.importer import to_dialect
from moco_py.importer.examples import FEATURES_NOTE
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, settle_interface
from moco_py.inference import infer_dtypes, infer_shapes
from moco_py.input_shapes import with_found_shapes
from moco_py.lowering import leftovers
from moco_py.lowering.bfloat16 import has_excess_precision
from moco_py.lowering.driver import lower
from moco_py.options.knobs import resolve_knobs
from moco_py.options.recipe import Recipe
from moco_py.options.request import Request
from moco_py.options.tensor_names import Inputs
from moco_py.reader.model import Model, Source
from moco_py.renaming import rename_ends
from moco_py.sources import open_model

if TYPE_CHECKING:
    from canonical.calibration.samples import Source as Samples

MAX_NAMES_SHOWN = 8


def convert(
    model: Source | Model,
    *,
    inputs: Inputs | None = None,
    outputs: str | Sequence[str] | None = None,
    fix: Mapping[str, Any] | None = None,
    info: str | os.PathLike[str] | None = None,
    customop: str | os.PathLike[str] | None = None,
    signature: str | None = None,
    knobs: Mapping[str, Any] | None = None,
    target: str = "canon",
    stop_after: str | None = None,
    progress: Progress | None = None,
    tags: str | Sequence[str] | None = None,
    plain_names: bool = False,
    rename: Mapping[str, str] | None = None,
    runtime: str | None = None,
    calibrate: Samples | None = None,
    activation_bits: int = 8,
    min_snr: float | None = None,
    keep_float: str | Sequence[str] = (),
) -> Graph:
    """Runs every stage on a model, from a path, a GraphDef, a Keras model or a tf.function.

    The arguments mean what the flags of `moco convert` do; `target` picks the knobs' defaults.
    """
    plugins.load_installed()
    progress = progress or Progress()
    recipe = Recipe(
        knobs=knobs,
        target=target,
        runtime=runtime,
        stop_after=stop_after,
        plain_names=plain_names,
        rename=rename,
        calibrate=calibrate,
        activation_bits=activation_bits,
        min_snr=min_snr,
        keep_float=keep_float,
    )
    request = Request(inputs, outputs, fix, info, customop, signature, tags)
    return ImportedModel(model, request, progress).convert(recipe, progress)


class ImportedModel:
    """A model in the TF dialect, which can be converted for any number of targets."""

    def __init__(self, model: Source | Model, request: Request, progress: Progress) -> None:
        index, interface = open_request(model, request, progress)
        self._model, self._request = index.model, request
        with self._model.unchanged(), progress.stage("import"):
            self.graph = to_dialect(index, interface)
        request.note_choices(self.graph)

    def convert(self, recipe: Recipe, progress: Progress) -> Graph:
        with self._model.unchanged():
            graph = run_stages_after_import(self.graph, recipe.knobs, progress, recipe.stop_after)
        self._request.check_outputs(graph, progress)
        return finish(graph, recipe, progress)


def finish(graph: Graph, recipe: Recipe, progress: Progress) -> Graph:
    """The steps that follow the optimizer."""
    rename_ends([graph], recipe.plain_names, recipe.rename)
    warn_of_random_ops(graph, progress)
    return recipe.calibrated(graph, progress)


def import_graph(
    model: Source,
    *,
    inputs: Inputs | None = None,
    outputs: str | Sequence[str] | None = None,
    fix: Mapping[str, Any] | None = None,
    info: str | os.PathLike[str] | None = None,
    customop: str | os.PathLike[str] | None = None,
    signature: str | None = None,
    progress: Progress | None = None,
    tags: str | Sequence[str] | None = None,
) -> Graph:
    """The nodes that the outputs need, in the TF dialect. Only the inputs have types yet."""
    plugins.load_installed()
    request = Request(inputs, outputs, fix, info, customop, signature, tags)
    return ImportedModel(model, request, progress or Progress()).graph


@reads_weights
def infer(graph: Graph, *, progress: Progress | None = None) -> Graph:
    """Gives the TF nodes their dtypes and shapes, in place, and returns the graph."""
    plugins.load_installed()
    with (progress or Progress()).stage("infer"):
        infer_dtypes(graph)
        infer_shapes(graph)
    return graph


@reads_weights
def canonicalize(
    graph: Graph,
    *,
    knobs: Knobs | Mapping[str, Any] | None = None,
    partial: bool = False,
    progress: Progress | None = None,
) -> Graph:
    """A new graph of canonical ops, not yet optimized.

    A TF node that cannot be converted is an error. With `partial` it stays in the graph.
    """
    plugins.load_installed()
    progress = progress or Progress()
    settings = knobs if isinstance(knobs, Knobs) else resolve_knobs(knobs, "canon")
    (result,) = lower_together([graph], settings, partial, progress)
    warn_of_random_ops(result, progress)
    return result


def open_request(
    model: Source | Model, request: Request, progress: Progress
) -> tuple[NodeIndex, Interface]:
    """Reads the model, and settles its inputs and outputs."""
    with progress.stage("read"):
        opened = open_model(
            model, signature=request.signature, tags=request.tags, shapes=request.shapes
        )
        index = NodeIndex(opened, request.custom_ops)
        with index.model.unchanged():
            interface = settle_interface(index, request.inputs, request.outputs, request.fix)
            interface = with_found_shapes(index, interface)
    if others := [f"'{tensor}'" for tensor in interface.passed_over]:
        progress.warn(f"the outputs are a guess; --outputs could also name {_listed(others)}")
    return index, interface


def run_stages(
    index: NodeIndex,
    interface: Interface,
    knobs: Knobs,
    progress: Progress,
    stop_after: str | None = None,
) -> Graph:
    with progress.stage("import"):
        graph = to_dialect(index, interface)
    return run_stages_after_import(graph, knobs, progress, stop_after)


def run_stages_after_import(
    graph: Graph, knobs: Knobs, progress: Progress, stop_after: str | None = None
) -> Graph:
    """From canonicalization on, the result is a new graph."""
    if progress.tracer:
        progress.tracer.imported(graph)
    if stop_after == "import":
        return graph
    if stop_after == "infer":
        return infer(graph, progress=progress)

    (graph,) = lower_together([graph], knobs, stop_after == "canonicalize", progress)
    if stop_after == "canonicalize":
        return graph

    with progress.stage("optimize"):
        return optimize(graph, knobs, progress)


def lower_together(
    graphs: Sequence[Graph], knobs: Knobs, partial: bool, progress: Progress
) -> list[Graph]:
    """Canonicalizes the signatures of one model."""
    with progress.stage("infer"):
        for graph in graphs:
            infer_dtypes(graph)  # The canonicalizers find the shapes as they build.
    with progress.stage("canonicalize"):
        lowerings = lower(graphs, knobs, progress)
    for graph, lowering in zip(graphs, lowerings, strict=True):
        if not partial and (left := lowering.leftovers()):
            raise leftovers.report(left, graph)
        if progress.tracer:
            progress.tracer.lowered(lowering.lowered, lowering.graph)
    if widened := [one.graph for one in lowerings if has_excess_precision(one.lowered)]:
        progress.warn("bfloat16 is computed in float32, and such inputs and outputs are float32")
        for graph in widened:
            graph.notes["lossy"] = "bfloat16"
    for graph in graphs:
        _warn_of_features(graph, progress)
    return [lowering.graph for lowering in lowerings]


def _warn_of_features(graph: Graph, progress: Progress) -> None:
    if keys := json.loads(graph.notes.get(FEATURES_NOTE, "{}")):
        listed = _listed([f"'{key}'" for key in keys.values()])
        progress.warn(
            f"in place of serialized Examples, the file takes their features: {listed}; "
            "feed a feature's default where an Example lacks it"
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_NAMES_SHOWN]) + (", …" if len(names) > MAX_NAMES_SHOWN else "")


def warn_of_random_ops(graph: Graph, progress: Progress) -> None:
    if random := [node.name for node in volatile_nodes(graph) if node.op is not ops.Custom]:
        progress.warn(f"'{random[0]}' draws random numbers; if it is dropout, use --fix")
