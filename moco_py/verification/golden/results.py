"""The numeric half of a golden: inputs, the outputs that they give, and checksums of weights."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from canonical import Graph, RunError, UsageError, ops
from canonical.analysis.calibration_figures import noted_figures
from canonical.analysis.effects import volatile_nodes
from canonical.formats.files import OutputFiles
from canonical.formats.npz import read_arrays, write_arrays
from canonical.ir import Array, Node, Value, copy_graph
from canonical.ir.graph import dependencies
from canonical.passes.quantization.float_ends import restore_float_ends
from moco_py.verification.calibrated import drawn_in_range
from moco_py.verification.golden.subject import Subject
from moco_py.verification.golden.weights import checksums
from moco_py.verification.samples import all_finite, random_feeds, sample_types

_INPUT, _OUTPUT, _WEIGHTS = "input ", "output ", "weights "
# Before the name of an output of the second call, in a model with state.
_AGAIN = "again: "


class Results(NamedTuple):
    """Where there are several signatures, each name starts with its key and a colon."""

    inputs: dict[str, Array]
    outputs: dict[str, Array]
    # The checksums. Goldens of version 1 have none.
    weights: Mapping[str, Array] = {}

    @classmethod
    def read(cls, path: Path) -> Results:
        stored = read_arrays(path)
        return cls(_under(_INPUT, stored), _under(_OUTPUT, stored), _under(_WEIGHTS, stored))

    def write(self, path: Path, files: OutputFiles) -> None:
        arrays = {_INPUT + name: array for name, array in self.inputs.items()}
        arrays |= {_OUTPUT + name: array for name, array in self.outputs.items()}
        arrays |= {_WEIGHTS + name: array for name, array in self.weights.items()}
        write_arrays(arrays, path, files)


def outputs_on(subject: Subject, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Of each signature in turn. With state, each is then called again."""
    sessions = subject.sessions()
    outputs: dict[str, Array] = {}
    has_state = any(graph.state for graph in subject.graphs.values())
    for call in ("", _AGAIN) if has_state else ("",):
        for key, session in sessions.items():
            results = session.call(_under(_prefix(key), inputs))
            outputs |= {call + _prefix(key) + name: results[name] for name in session.outputs}
    return outputs


def weights_of(subject: Subject) -> dict[str, Array]:
    """The canonical format, which every model has, speaks for the others."""
    graphs = subject.graphs if subject.path is None else {}
    return {
        _prefix(key) + name: sums
        for key, graph in graphs.items()
        for name, sums in checksums(graph).items()
    }


def results_to_record(
    subject: Subject, feeds: Mapping[str, Array] | None, earlier: Results | None
) -> Results:
    """On the user's feeds; or else on the inputs of the earlier record, or else on random ones."""
    repeatable = _repeatable_outputs(subject.graphs)
    if not repeatable:
        return Results({}, {})
    if feeds is not None:
        inputs = _for_each_signature(subject.graphs, feeds)
        return _run(subject, inputs, repeatable)

    runs, failure = [], None
    for inputs in _candidates(subject.graphs, earlier):
        try:
            runs.append(_run(subject, inputs, repeatable))
        except RunError as error:
            failure = error
            continue
        if all_finite(list(runs[-1].outputs.values())):
            return runs[-1]
    if failure is not None and not runs:
        hint = "give sizes with --inputs, or real inputs with --feeds"
        raise RunError(f"it does not run on random inputs: {failure.message}", hint=hint)
    return runs[0]


def _run(subject: Subject, inputs: dict[str, Array], kept: Collection[str]) -> Results:
    outputs = outputs_on(subject, inputs).items()
    return Results(inputs, {name: y for name, y in outputs if name.removeprefix(_AGAIN) in kept})


def _prefix(key: str) -> str:
    return f"{key}: " if key else ""


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}


def _for_each_signature(
    graphs: Mapping[str, Graph], feeds: Mapping[str, Array]
) -> dict[str, Array]:
    inputs: dict[str, Array] = {}
    for name, feed in feeds.items():
        keys = [key for key, graph in graphs.items() if {name, f"{name}:0"} & {*graph.input_names}]
        if not keys:
            raise UsageError(f"--feeds has '{name}', which is no input")
        inputs |= {_prefix(key) + name: feed for key in keys}
    return inputs


def _candidates(graphs: Mapping[str, Graph], earlier: Results | None) -> Iterator[dict[str, Array]]:
    if earlier is not None:
        yield earlier.inputs
    for drawn in zip(*map(_random_inputs, graphs.values()), strict=False):
        by_key = zip(graphs, drawn, strict=True)
        yield {_prefix(key) + name: x for key, feeds in by_key for name, x in feeds.items()}


def _random_inputs(graph: Graph) -> Iterator[dict[str, Array]]:
    """As real numbers, which keep their meaning when a scale changes."""
    graph = copy_graph(graph)
    restore_float_ends(graph)
    types, figures = sample_types(graph), noted_figures(graph.notes)
    in_range = drawn_in_range(figures, types, seed=0) if figures else {}
    return (feeds | in_range for feeds in random_feeds(graph, types))


def _repeatable_outputs(graphs: Mapping[str, Graph]) -> set[str]:
    """Those that no random number reaches. No runtime here can load a custom op."""
    volatile = {node for graph in graphs.values() for node in volatile_nodes(graph)}
    if any(node.op is ops.Custom for node in volatile):
        return set()
    states = [state for graph in graphs.values() for state in graph.state_values()]
    is_state_random = any(_depends_on(new, volatile, set()) for _, _, new in states)
    random_state = {old for _, old, _ in states} if is_state_random else set()
    return {
        _prefix(key) + name
        for key, graph in graphs.items()
        for name, output in graph.ends().outputs.items()
        if not volatile or not _depends_on(output, volatile, random_state)
    }


def _depends_on(value: Value, nodes: set[Node], inputs: set[Value]) -> bool:
    outer = dependencies([value])
    inner = [one for node in outer for region in node.regions for one in region.all_nodes()]
    read = [value, *(operand for node in outer for operand in node.operands)]
    return not nodes.isdisjoint([*outer, *inner]) or not inputs.isdisjoint(read)
