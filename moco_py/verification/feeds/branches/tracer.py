"""Runs as much of a model on NumPy as it takes to see which branches a call takes."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from canonical import Graph, RunError, ops
from canonical.ir import Array, Node, Value
from canonical.ir.evaluate import run_kernel
from canonical.ir.graph import dependencies
from moco_py.verification.feeds.branches.decisions import Branch
from moco_py.verification.feeds.branches.margins import margin_of, plain_margin
from moco_py.verification.feeds.cost import node_work

# If the inputs keep a loop going for longer, it may never end.
MAX_STEPS = 1000


@dataclass
class Trace:
    """The way that one call went."""

    # For each branch whose node was reached, the best margin. It is positive if it was taken.
    margins: dict[Branch, float] = field(default_factory=dict)
    # What the call leaves for the next.
    state: dict[str, Array] = field(default_factory=dict)
    has_failed: bool = False
    is_endless: bool = False
    work: int = 0

    def margin(self, branch: Branch) -> float:
        return self.margins.get(branch, -math.inf)


class _Tensor(NamedTuple):
    array: Array
    # Only for one of bools.
    margin: Array | None = None


class BranchTracer:
    def __init__(self, graph: Graph, deciding: Collection[Node], carries_state: bool) -> None:
        self._graph, self._deciding = graph, set(deciding)
        self._updates = {name: y for name, _, y in graph.state_values() if carries_state}
        self._choices = {
            one: [n for n in one.nodes if n in self._deciding and n.op is not ops.While]
            for one in graph.graphs()
        }
        wanted = [*self._updates.values(), *(node.inputs[0] for node in self._choices[graph])]
        for node in graph.nodes:
            inner = (one for region in node.regions for one in region.all_nodes())
            is_watched_loop = node.op is ops.While and node in self._deciding
            if is_watched_loop or not self._deciding.isdisjoint(inner):
                wanted.append(node.output)
        self._needed = dependencies(wanted)

    def trace(self, feeds: Mapping[str, Array], state: Mapping[str, Array]) -> Trace:
        graph, trace = self._graph, Trace()
        given = {name: one.initial for name, one in graph.state.items()} | {**state, **feeds}
        pairs = zip(graph.input_names, graph.inputs, strict=True)
        inputs = [_tensor(np.asarray(given[name], x.dtype)) for name, x in pairs]
        try:
            updates = self._run(trace, graph, inputs, list(self._updates.values()))
            trace.state = {name: y.array for name, y in zip(self._updates, updates, strict=True)}
        except RunError:
            trace.has_failed = True
        return trace

    def _run(
        self, trace: Trace, graph: Graph, inputs: Sequence[_Tensor], wanted: Sequence[Value]
    ) -> list[_Tensor]:
        tensors = dict(zip(graph.inputs, inputs, strict=True))
        for node in self._needed if graph is self._graph else graph.nodes:
            results = self._run_node(trace, node, [tensors[x] for x in node.operands])
            tensors.update(zip(node.outputs, results, strict=True))
            trace.work += node_work(node, lambda x: tensors[x].array.shape)
        for node in self._choices[graph]:
            _note(trace, node, tensors[node.inputs[0]])
        return [tensors[y] for y in wanted]

    def _run_node(self, trace: Trace, node: Node, operands: list[_Tensor]) -> list[_Tensor]:
        if node.op is ops.Const:
            assert node.output.data is not None
            return [_tensor(node.output.data)]
        if node.op is ops.If:
            region = node["then"] if operands[0].array else node["otherwise"]
            return self._run(trace, region, operands[1:], region.outputs)
        if node.op is ops.While:
            return self._run_loop(trace, node, operands)
        arrays, count = [one.array for one in operands], len(node.inputs)
        results = run_kernel(node.op, arrays[:count], node.attrs, arrays[count:], node.outputs)
        if len(results) > 1 or results[0].dtype != bool:
            return list(map(_tensor, results))
        margins = [one.margin for one in operands if one.margin is not None]
        return [_Tensor(results[0], margin_of(node, arrays, margins, results[0]))]

    def _run_loop(self, trace: Trace, node: Node, values: list[_Tensor]) -> list[_Tensor]:
        (test, body), steps = node.regions, 0
        while True:
            (goes_on,) = self._run(trace, test, values, test.outputs)
            if node in self._deciding and not steps:
                _note(trace, node, goes_on)
            if not goes_on.array:
                return values[: len(body.outputs)]
            if node in self._deciding and steps == MAX_STEPS:
                trace.is_endless = True
                raise RunError(f"'{node.name}' does not end")
            values[: len(body.outputs)] = self._run(trace, body, values, body.outputs)
            steps += 1


def _tensor(array: Array) -> _Tensor:
    return _Tensor(array, plain_margin(array) if array.dtype == bool else None)


def _note(trace: Trace, node: Node, condition: _Tensor) -> None:
    assert condition.margin is not None
    for outcome, sign in ((True, 1), (False, -1)):
        branch = Branch(node, outcome)
        trace.margins[branch] = max(trace.margin(branch), sign * condition.margin.item())
