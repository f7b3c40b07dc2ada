"""The optimizer: a folder for each family of passes, and their order in pipeline.py."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from canonical import ops
from canonical.errors import InvalidGraphError
from canonical.ir import Graph, copy_graph
from canonical.ir.mapping import reads_weights
from canonical.passes.interface.origins import TrackOrigins, strip_origins
from canonical.passes.pipeline import built_in_passes, passes_in_order
from canonical.passes.quantization.float_ends import restore_float_ends
from canonical.passes.quantization.switches import Quantized
from canonical.rewrite import Knobs, Phase, Progress
from canonical.rewrite.driver import run_passes
from canonical.rewrite.knobs import find_knob
from canonical.rewrite.passes import PASSES, note_loss
from canonical.targets import CANON

# A pass that runs only in one of these phases is an edit that the user asked for. `retarget` must
# not repeat it: reversing the channels a second time would undo the first.
_EDITING_PHASES = ([Phase.EDIT], [Phase.PRECISION])


@reads_weights
def optimize(
    graph: Graph, knobs: Knobs | Mapping[str, Any] | None = None, progress: Progress | None = None
) -> Graph:
    """Rewrites the graph in place with the passes that are on, and returns it.

    Unless `knobs` is a `Knobs`, the defaults are those of the target that the graph was made for.
    """
    if not isinstance(knobs, Knobs):
        knobs = Knobs(knobs, (graph.target or CANON).name)
    if noted := noted_knobs(graph) | knobs.departures():
        graph.notes["knobs"] = json.dumps(noted, sort_keys=True)
    progress = progress or Progress()
    if knobs[Quantized]:
        _warn_if_float(graph, progress)
    _run(graph, knobs, progress)
    return graph


@reads_weights
def retarget(graph: Graph, target: str) -> Graph:
    """The graph as the same knobs make it for `target`: a copy, if it was made for another."""
    if graph.target is None or graph.target.name == target:
        return graph
    edits = _without_edits()
    graph = copy_graph(graph)
    # These two are made again, since each target has its own integers and its own layers.
    restore_float_ends(graph)
    del edits["IoType"], edits["QuantizeWeights"]
    _run(graph, _knobs_of(graph, target, edits), Progress())
    return graph


def optimize_further(graph: Graph, knobs: Mapping[str, Any], progress: Progress) -> None:
    """Optimizes in place once more, with these knobs added to those that made the graph."""
    target = (graph.target or CANON).name
    graph.notes["knobs"] = json.dumps(
        noted_knobs(graph) | Knobs(knobs, target).departures(), sort_keys=True
    )
    edits = {name: False for name in _without_edits() if not Knobs(knobs, target).is_on(name)}
    _run(graph, _knobs_of(graph, target, edits), progress)


@reads_weights
def optimize_again(graph: Graph, knobs: Knobs, progress: Progress) -> None:
    """Optimizes a finished graph in place, for the target of `knobs` and with those added.

    An edit that the graph already has is not repeated, even if `knobs` asks for it.
    """
    noted, target = noted_knobs(graph), knobs.target
    added = {name: value for name, value in knobs.written.items() if noted.get(name) != value}
    is_new_target = graph.target != knobs.target_record
    if not added and not is_new_target:
        return
    graph.notes.pop("knobs", None)
    if departures := Knobs(noted | added, target).departures():
        graph.notes["knobs"] = json.dumps(departures, sort_keys=True)
    new_knobs = Knobs(added, target)
    if new_knobs[Quantized]:
        _warn_if_float(graph, progress)
    edits = {name: False for name in _without_edits() if not new_knobs.is_on(name)}
    restore_float_ends(graph)
    edits.pop("IoType", None)
    if is_new_target:
        edits.pop("QuantizeWeights", None)
    _run(graph, Knobs(noted | added | edits, target), progress)


def _without_edits() -> dict[str, bool]:
    passes = [*built_in_passes(), *PASSES]
    return {one.name: False for one in passes if list(one.phases) in _EDITING_PHASES}


def _warn_if_float(graph: Graph, progress: Progress) -> None:
    if not any(node.op in (ops.FakeQuant, ops.Dequantize) for node in graph.all_nodes()):
        progress.warn(
            "--quantized does nothing here, since the model has no quantization ranges; "
            "use --calibrate=SAMPLES for int8, or --quantize_weights if you have no samples"
        )


def _run(graph: Graph, knobs: Knobs, progress: Progress) -> None:
    was_in_integers = graph.target is not None and not graph.target.fuses_qdq
    if was_in_integers and knobs.target_record.fuses_qdq and knobs.is_on("SplitFakeQuant"):
        # Imported here to keep start-up short: few conversions need it.
        from canonical.passes.quantization.qdq import restore_qdq

        restore_qdq(graph)
    before = progress.rewrites.copy()
    run_passes(graph, passes_in_order(knobs), knobs, progress)
    graph.target = knobs.target_record
    for one in PASSES:
        if one.lossy and progress.rewrites[one.name] > before[one.name]:
            note_loss(graph, one)
    if not knobs[TrackOrigins]:
        strip_origins(graph)


def _knobs_of(graph: Graph, target: str, changes: dict[str, bool]) -> Knobs:
    """The knobs that the graph was made with, less those of the front end, whose work is done."""
    noted = {name: value for name, value in noted_knobs(graph).items() if find_knob(name)}
    return Knobs(noted | changes, target)


def noted_knobs(graph: Graph) -> dict[str, Any]:
    try:
        return dict(json.loads(graph.notes.get("knobs", "{}")))
    except (TypeError, ValueError) as error:
        raise InvalidGraphError("the graph's note 'knobs' is not a JSON object") from error
