"""Runs as much of a model on NumPy as it takes to see a call's branches and hazards."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from canonical import Graph, RunError, ops
from canonical.ir import Array, Node, Value
from canonical.ir.evaluate import run_kernel
from canonical.ir.graph import dependencies
from canonical.runtimes import Feeds
from moco_py.verification.feeds.branches.decisions import Branch
from moco_py.verification.feeds.branches.margins import margin_of, plain_margin
from moco_py.verification.feeds.cost import node_work
from moco_py.verification.feeds.dependence import InputDependence
from moco_py.verification.feeds.hazards import (
    USUAL_LIMITS,
    Limits,
    computed_sizes,
    overflows,
    unclipped_casts,
)

# If the inputs keep a loop going for longer, it may never end.
MAX_STEPS = 1000


@dataclass
class Trace:
    """The way that one call went."""

    limits: Limits
    # For each branch whose node was reached, the best margin. It is positive if it was taken.
    margins: dict[Branch, float] = field(default_factory=dict)
    # What the call leaves for the next.
    state: dict[str, Array] = field(default_factory=dict)
    has_failed: bool = False
    # What passed the limits, in words.
    runaway: str | None = None
    # The casts that were given a value beyond their range.
    overflows: dict[Node, None] = field(default_factory=dict)
    work: int = 0

    def margin(self, branch: Branch) -> float:
        return self.margins.get(branch, -math.inf)


class _Tensor(NamedTuple):
    array: Array
    # Only for one of bools.
    margin: Array | None = None


class _RunawayError(RunError):
    pass


class BranchTracer:
    def __init__(
        self,
        graph: Graph,
        dependence: InputDependence,
        deciding: Collection[Node],
        state: dict[str, Array] | None,
    ) -> None:
        """Each call starts from `state`, or from the first state if that is None."""
        self._graph, self._deciding, self.state = graph, set(deciding), state
        self._updates = {name: y for name, _, y in graph.state_values() if state is not None}
        self._choices = {
            one: [n for n in one.nodes if n in self._deciding and n.op is not ops.While]
            for one in graph.graphs()
        }
        self._sizes = computed_sizes(graph, dependence)
        self._casts = unclipped_casts(graph, dependence)
        self._loops = {node for node in deciding if node.op is ops.While}
        self.has_hazards = bool(self._sizes or self._casts or self._loops)
        wanted = [*self._updates.values(), *(node.inputs[0] for node in self._choices[graph])]
        self._kept = set(wanted)
        self._needed = dependencies([*wanted, *self._watched_values()])
        self._last_readers = {x: node for node in self._needed for x in node.operands}
        self._last: tuple[Feeds, Trace] | None = None

    def _watched_values(self) -> list[Value]:
        """Those of the outermost graph. A region runs whole, or not at all."""
        watched = {*self._deciding, *self._casts, *self._sizes.values()}
        values = []
        for node in self._graph.nodes:
            inner = (one for region in node.regions for one in region.all_nodes())
            if node in self._loops or node in self._casts or not watched.isdisjoint(inner):
                values.append(node.output)
            values += [x for x in node.operands if x in self._sizes]
        return values

    def trace(self, feeds: Feeds, limits: Limits = USUAL_LIMITS) -> Trace:
        if self._last is not None and self._last[0] is feeds:
            last = self._last[1]
            if last.limits == limits or not last.runaway:
                return last
        self._last = feeds, self._new_trace(feeds, limits)
        return self._last[1]

    def advance(self, trace: Trace) -> None:
        """Takes on the state that a call has left."""
        if self.state is not None:
            self.state.update(trace.state)
        self._last = None

    def _new_trace(self, feeds: Feeds, limits: Limits) -> Trace:
        graph, trace = self._graph, Trace(limits)
        given = {name: one.initial for name, one in graph.state.items()}
        given |= {**(self.state or {}), **feeds}
        pairs = zip(graph.input_names, graph.inputs, strict=True)
        inputs = [_tensor(np.asarray(given[name], x.dtype)) for name, x in pairs]
        try:
            updates = self._run(trace, graph, inputs, list(self._updates.values()))
            trace.state = {name: y.array for name, y in zip(self._updates, updates, strict=True)}
        except _RunawayError as error:
            trace.has_failed, trace.runaway = True, error.message
        except RunError:
            trace.has_failed = True
        return trace

    def _run(
        self, trace: Trace, graph: Graph, inputs: Sequence[_Tensor], wanted: Sequence[Value]
    ) -> list[_Tensor]:
        tensors: dict[Value, _Tensor] = {}

        def store(values: Sequence[Value], results: Sequence[_Tensor]) -> None:
            for x, result in zip(values, results, strict=True):
                tensors[x] = result
                if x in self._sizes and (size := int(result.array)) > trace.limits.size:
                    raise _RunawayError(f"'{self._sizes[x].name}' would have a size of {size}")

        store(graph.inputs, inputs)
        for node in self._needed if graph is self._graph else graph.nodes:
            store(node.outputs, self._run_node(trace, node, [tensors[x] for x in node.operands]))
            trace.work += node_work(node, lambda x: tensors[x].array.shape)
            for x in node.operands:
                if self._last_readers.get(x) is node and x not in self._kept:
                    tensors.pop(x, None)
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
        if node in self._casts and overflows(arrays[0], node.output.dtype):
            trace.overflows[node] = None
        results = run_kernel(node.op, arrays[:count], node.attrs, arrays[count:], node.outputs)
        if len(results) > 1 or results[0].dtype != bool:
            return list(map(_tensor, results))
        margins = [one.margin for one in operands if one.margin is not None]
        return [_Tensor(results[0], margin_of(node, arrays, margins, results[0]))]

    def _run_loop(self, trace: Trace, node: Node, values: list[_Tensor]) -> list[_Tensor]:
        (test, body), steps = node.regions, 0
        max_elements = max([trace.limits.elements, *(x.array.size for x in values)])
        while True:
            (goes_on,) = self._run(trace, test, values, test.outputs)
            if node in self._deciding and not steps:
                _note(trace, node, goes_on)
            if not goes_on.array:
                return values[: len(body.outputs)]
            if node in self._loops and steps >= MAX_STEPS and trace.work > trace.limits.work:
                raise _RunawayError(f"the loop '{node.name}' has not ended after {steps} steps")
            if node in self._loops and any(x.array.size > max_elements for x in values):
                raise _RunawayError(f"a tensor in the loop '{node.name}' keeps growing")
            values[: len(body.outputs)] = self._run(trace, body, values, body.outputs)
            steps += 1


def _tensor(array: Array) -> _Tensor:
    return _Tensor(array, plain_margin(array) if array.dtype == bool else None)


def _note(trace: Trace, node: Node, condition: _Tensor) -> None:
    assert condition.margin is not None
    for outcome, sign in ((True, 1), (False, -1)):
        branch = Branch(node, outcome)
        trace.margins[branch] = max(trace.margin(branch), sign * condition.margin.item())
