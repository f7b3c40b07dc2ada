"""Finds the stateless random ops whose numbers repeat, so that fresh ones cannot stand for them.

A seed must change from call to call, and from step to step of each loop around its op. No other op
may draw from it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from canonical.ir import Graph, Node, Value
from canonical.ir.evaluate import SHORT
from moco_py.importer.dialect import behind_identities, tf_name
from moco_py.importer.regions import CALLS, CASES, IFS, WHILES

SAME_IN_EACH_CALL = "draws the same numbers in each call, from its seed"
SAME_IN_EACH_STEP = "draws the same numbers in each step of a loop, from its seed"
SHARED = "shares its seed with another op, so their numbers are related"

_DRAWS_FRESH = re.compile(r"RngReadAndSkip|Random|Stateful|TruncatedNormal|Multinomial")
_DRAWS_FROM_SEED = re.compile(r"Stateless(?!RandomGet)")
_PASSES_ON = re.compile(
    r"Identity|ReadVariableOp|StopGradient|Cast|TFPu(ll|sh)|StatelessRandomGetKeyCounter"
)

# For each conditional around an op, the branch that the op lies in.
Branches = dict[object, int]


class _Traced(NamedTuple):
    # The same object for values that are computed alike.
    identity: object
    # When the value changes: 0 stands for each call, and n for each step of the loop at depth n.
    changes: frozenset[int] = frozenset()


def seed_position(op: str) -> int:
    return 2 if op == "StatelessMultinomial" else 1


def repeating_draws(graph: Graph) -> dict[Node, str]:
    """For each such op of a graph in the TF dialect, how its numbers repeat."""
    advancing = set(graph.state)
    while True:
        tracer = _Tracer()
        inputs = {
            name: _Traced(object(), frozenset([0] if name in advancing else []))
            for name in graph.input_names
        }
        results = tracer.trace(graph, list(inputs.values()), 0, {})
        outputs = dict(zip(graph.output_names, results, strict=True))
        updates = {name: outputs[graph.state[name].output] for name in advancing}
        still = {name for name, new in updates.items() if not new.changes or new == inputs[name]}
        if not still:
            return tracer.faults
        advancing -= still


class _Tracer:
    def __init__(self) -> None:
        self.faults: dict[Node, str] = {}
        self._identities: dict[Hashable, object] = defaultdict(object)
        self._draws: dict[object, list[tuple[Node, Branches]]] = defaultdict(list)

    def trace(
        self, graph: Graph, arguments: Sequence[_Traced], depth: int, branches: Branches
    ) -> list[_Traced]:
        """A call of the wrong arity is refused elsewhere, so here a value may be missing."""
        values: dict[Value, _Traced] = defaultdict(lambda: _Traced(object()))
        values.update(zip(graph.inputs, arguments, strict=False))
        for node in graph.nodes:
            results = self._results(node, [values[x] for x in node.inputs], depth, branches)
            values.update(zip(node.outputs, results, strict=False))
        return [values[output] for output in graph.outputs]

    def _results(
        self, node: Node, inputs: list[_Traced], depth: int, branches: Branches
    ) -> list[_Traced]:
        op = tf_name(node)
        if op in CALLS:
            return self.trace(node.attrs["f"], inputs, depth, branches)
        if op in WHILES:
            return self._loop(node, inputs, depth, branches)
        if op in IFS or op in CASES:
            return self._conditional(node, inputs, depth, branches)
        if _PASSES_ON.match(op):
            return inputs
        if _DRAWS_FRESH.match(op):
            return [_Traced(object(), frozenset(range(depth + 1))) for _ in node.outputs]
        if _DRAWS_FROM_SEED.match(op) and len(inputs) > seed_position(op):
            self._draw(node, inputs[seed_position(op)], depth, branches)
        key = op, _attributes(node), *(x.identity for x in inputs)
        ports = range(len(node.outputs))
        return [_Traced(self._identities[key, port], _changes(inputs)) for port in ports]

    def _conditional(
        self, node: Node, inputs: list[_Traced], depth: int, branches: Branches
    ) -> list[_Traced]:
        this = object()
        results = [
            self.trace(region, inputs[1:], depth, branches | {this: number})
            for number, region in enumerate(node.regions)
        ]
        return [
            choices[0] if len(set(choices)) == 1 else _Traced(object(), _changes(choices))
            for choices in zip(*results, strict=False)
        ]

    def _loop(
        self, node: Node, inputs: list[_Traced], depth: int, branches: Branches
    ) -> list[_Traced]:
        body, inner = node.attrs["body"], depth + 1
        carried = [
            first if behind_identities(new) is old else _Traced(object(), first.changes | {inner})
            for first, old, new in zip(inputs, body.inputs, body.outputs, strict=False)
        ]
        self.trace(node.attrs["cond"], carried, inner, branches)
        results = self.trace(body, carried, inner, branches)
        return [
            first if last == first else _Traced(object(), _changes([first, last]) - {inner})
            for first, last in zip(inputs, results, strict=False)
        ]

    def _draw(self, node: Node, seed: _Traced, depth: int, branches: Branches) -> None:
        for other, its_branches in self._draws[seed.identity]:
            if all(branches.get(choice, n) == n for choice, n in its_branches.items()):
                self.faults[node] = SHARED
                self.faults.setdefault(other, SHARED)
        self._draws[seed.identity].append((node, branches))
        if 0 not in seed.changes:
            self.faults[node] = SAME_IN_EACH_CALL
        elif not seed.changes.issuperset(range(depth + 1)):
            self.faults[node] = SAME_IN_EACH_STEP


def _changes(values: Sequence[_Traced]) -> frozenset[int]:
    return frozenset().union(*(x.changes for x in values))


def _attributes(node: Node) -> Hashable:
    """Weights are not compared, as no seed is that long."""
    return node if getattr(node.attrs.get("value"), "size", 0) > SHORT else repr(node.attrs)
