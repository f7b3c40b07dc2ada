"""Keeps only the state that matters: the variables that change, and that some result depends on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from canonical import Builder, Graph, UnsupportedError
from canonical.analysis.dependence import inputs_behind_outputs
from moco_py.importer.reach import reachable


def unchanged_state(graphs: Sequence[Graph]) -> set[str]:
    """The state that is only passed on, as when its write lies in a branch that is never taken."""
    names = {name for graph in graphs for name in graph.state}
    for graph in graphs:
        names -= {name for name, old, new in graph.state_values() if old is not new}
    return names


def unused_state(graphs: Sequence[Graph]) -> set[str]:
    """The state that no result of these graphs depends on, in this call or a later one."""
    read_by_results: list[str] = []
    read_for: dict[str, list[str]] = defaultdict(list)
    for graph in graphs:
        if not graph.state:
            continue
        updates = {state.output: name for name, state in graph.state.items()}
        for output, positions in zip(graph.output_names, inputs_behind_outputs(graph), strict=True):
            read = [graph.input_names[position] for position in positions]
            readers = read_for[updates[output]] if output in updates else read_by_results
            readers += [name for name in read if name in graph.state]
    return {name for graph in graphs for name in graph.state} - reachable(read_by_results, read_for)


def drop_state(graph: Graph, names: Collection[str]) -> None:
    """Removes these writes. Where a loop still carries such a variable, it starts as a constant."""
    dropped = {name: graph.state.pop(name) for name in names if name in graph.state}
    if not dropped:
        return
    b = Builder(graph)
    inputs = dict(zip(graph.input_names, graph.inputs, strict=True))
    for name, state in dropped.items():
        value = inputs.pop(name)
        graph.redirect(value, b.const(state.initial), list(value.users))
    outputs = dict(zip(graph.output_names, graph.outputs, strict=True))
    for state in dropped.values():
        del outputs[state.output]
    graph.inputs, graph.input_names = list(inputs.values()), list(inputs)
    b.finish(outputs)


def check_state(graph: Graph) -> None:
    for name, old, new in graph.state_values():
        if new.ranked and not old.type.admits(new.type):
            raise UnsupportedError(
                f"the variable '{name}' is {old.type}, but is given {new.type}",
                hint="create it with None for each size that changes; its rank cannot",
            )
