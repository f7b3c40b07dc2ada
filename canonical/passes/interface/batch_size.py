"""Changes the number of samples that a graph takes."""

from __future__ import annotations

from collections.abc import Container

from canonical.errors import UnsupportedError
from canonical.ir import Dim, Graph
from canonical.rewrite import Knobs, Pass, Phase
from canonical.rewrite.rebuilder import Rebuilder

# The note with the fixed batch size that the model had, in which TensorFlow must be fed.
OLD_BATCH_NOTE = "old_batch"


def _batch_size(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) < 2**31:
        raise ValueError("it must be a whole number from 1 to 2,147,483,647")
    return int(text)


ChangeBatchSize = Pass(
    "ChangeBatchSize",
    "Sets the batch size of every input, and of the tensors computed from them.",
    phases=[Phase.EDIT],
    default=False,
    parse=_batch_size,
    aliases=("Batch",),
)
# It runs after the edits, so that a batch size which the user gave comes first.
FixUnknownBatch = Pass(
    "FixUnknownBatch",
    "Sets an unknown batch size to 1, for a runtime that needs every size.",
    phases=[Phase.RECOGNIZE],
    default=lambda target: not target.has_dynamic_shapes,
)


@ChangeBatchSize.transform
def change_batch_size(graph: Graph, knobs: Knobs) -> int:
    """
    Before: inputs of shape [old, …]
    After:  inputs of shape [new, …]

    Scalars stay as they are. An unknown batch size is simply set. A fixed one changes only if the
    samples are independent: each then gets the result that the original graph gives it, with random
    numbers of its own. An op that mixes samples, or is not known to keep them apart, is refused.
    """
    new: int = knobs[ChangeBatchSize]
    goal = f"change the batch size to {new}"
    if graph.state:
        hint = "each sample needs state of its own, so export the model at that batch size"
        raise UnsupportedError(f"cannot {goal}: '{next(iter(graph.state))}' is state", hint=hint)
    leading = {x.shape[0] for x in graph.inputs if x.rank}
    fixed = {dim for dim in leading if isinstance(dim, int)}
    if not leading or 0 in fixed or (fixed - {new} and len(leading) > 1):
        pairs = zip(graph.input_names, graph.inputs, strict=True)
        listed = ", ".join(f"'{name}' {x.type}" for name, x in pairs) or "none"
        raise UnsupportedError(
            f"cannot {goal}: the inputs share no first size ({listed})",
            hint="give their sizes with --inputs, or make constants of some with --fix",
        )
    if fixed - {new}:
        # Imported here to keep start-up short: few conversions need it.
        from canonical.passes.interface.rebatching import Rebatcher

        rebatcher = Rebatcher(goal, fixed.pop(), new)
        graph.notes.setdefault(OLD_BATCH_NOTE, str(rebatcher.old))
        shapes = [(new, *x.shape[1:]) if x.rank else () for x in graph.inputs]
        inputs = rebatcher.inputs(graph, shapes)
        rebatcher.axes |= {x: 0 for x in inputs if x.rank}
        rebatcher.install(graph, rebatcher.region(graph, inputs))
    else:
        _set_sizes(graph, leading - fixed, new, goal)
    graph.notes["batch"] = str(new)
    return 1


@FixUnknownBatch.transform
def fix_unknown_batch(graph: Graph, knobs: Knobs) -> int:
    """
    Before: inputs of shape [?, …]
    After:  inputs of shape [1, …]

    State keeps its first size, which is not a batch size: a cache may grow along it.
    """
    named = zip(graph.input_names, graph.inputs, strict=True)
    fed = [x for name, x in named if name not in graph.state]
    unknown = {x.shape[0] for x in fed if x.rank and not isinstance(x.shape[0], int)}
    if unknown:
        _set_sizes(graph, unknown, 1, "fix the batch size at 1")
    return len(unknown)


def _set_sizes(graph: Graph, unknown: Container[Dim], size: int, goal: str) -> None:
    hint = "try --relax_fixed_shapes, or give --inputs the batch size that it was made for"
    rebuilder = Rebuilder(goal, hint)
    shapes = [tuple(size if dim in unknown else dim for dim in x.shape) for x in graph.inputs]
    inputs = rebuilder.inputs(graph, shapes)
    rebuilder.install(graph, rebuilder.region(graph, inputs))
