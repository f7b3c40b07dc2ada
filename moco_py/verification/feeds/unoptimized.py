"""The graph from which the inputs for a file are worked out."""

from __future__ import annotations

from canonical import Error, Graph
from canonical.passes.quantization.float_ends import restore_float_ends
from moco_py.importer import to_dialect
from moco_py.importer.dialect import tf_name
from moco_py.verification.feeds.branches.decisions import DECIDING_OPS, TFNodes
from moco_py.verification.trial import Trial


def unoptimized(trial: Trial, optimized: Graph) -> Graph:
    """The model with the file's inputs. Passes would fold away what tells of their ranges."""
    if not optimized.inputs or not optimized.outputs:
        return optimized
    try:
        knobs = trial.knobs | {"Optimize": False, "ConstantFolding": True}
        graph = trial.convert(trial.outputs, knobs)
        restore_float_ends(graph)
    except Error:  # A knob may rely on the passes before it.
        return optimized
    return graph if graph.ends().inputs.keys() == optimized.ends().inputs.keys() else optimized


def tf_nodes(trial: Trial, graph: Graph) -> TFNodes:
    """In functions too. There are none if the graph makes no choice."""
    if not any(node.op in DECIDING_OPS for node in graph.all_nodes()):
        return ()
    with trial.index.model.unchanged():
        imported = to_dialect(trial.index, trial.interface(trial.outputs))
    return {(node.name, tf_name(node)) for node in imported.all_nodes()}
