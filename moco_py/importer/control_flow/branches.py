"""Rebuilds If and Case from TF1's Switch and Merge. A branch is the nodes that its guard covers."""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Hashable, Mapping

from canonical.ir import Array
from moco_py.importer.control_flow.guards import CHOICE, Guard, Liveness
from moco_py.importer.regions import UNTYPED, check_nesting, data_nodes, identity, made
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.reader.dtypes import UNKNOWN


def with_branches(body: Body, scalars: Mapping[Tensor, Array]) -> Body:
    """The body, which has no cycles, without Switches. `scalars` are its constant inputs."""
    live = Liveness(body, scalars)
    nodes = data_nodes(Body(live.nodes, body.inputs, live.outputs))
    for spec in nodes.values():
        if spec.op == "While" and isinstance(step := spec.attrs.get("body"), Body):
            known = {
                inner: live.scalars[outer]
                for outer, inner, result in zip(spec.inputs, step.inputs, step.outputs, strict=True)
                if inner == result and outer in live.scalars
            }
            regions = {key: with_branches(spec.attrs[key], known) for key in ("cond", "body")}
            spec.attrs = spec.attrs | regions
    if CHOICE in {spec.op for spec in nodes.values()}:
        nodes, _ = _Branches(nodes, body, live).region(live.outputs, None, 0)
    return Body(nodes, body.inputs, live.outputs)


class _Branches:
    def __init__(self, nodes: dict[str, NodeSpec], body: Body, live: Liveness) -> None:
        self._nodes, self._given, self._guards = nodes, body.inputs, live.guards
        self._groups = {spec.name: group for group in self._grouped() for spec in group}
        self._built: dict[str, dict[str, NodeSpec]] = {}

    def region(
        self, outputs: list[Tensor], guard: Guard | None, depth: int
    ) -> tuple[dict[str, NodeSpec], dict[Tensor, None]]:
        """The nodes under `guard` that `outputs` need, and the outer tensors that they read."""
        check_nesting(depth)
        found: dict[str, NodeSpec] = {}
        captured: dict[Tensor, None] = {}
        pending = outputs[::-1]
        while pending:
            name, _ = tensor = pending.pop()
            outside = tensor in self._given or name not in self._nodes
            if outside or (guard and guard not in self._guards[name]):
                captured[tensor] = None
            elif name in self._groups and name not in found:
                found |= (built := self._conditional(self._groups[name], depth))
                pending += (
                    t for spec in built.values() for t in spec.inputs if t.node not in built
                )
            elif name not in found:
                found[name] = self._nodes[name]
                pending += found[name].inputs
        return found, captured

    def _conditional(self, group: list[NodeSpec], depth: int) -> dict[str, NodeSpec]:
        """An If or a Case in the place of the first choice, and an Identity for each other."""
        first = group[0]
        if first.name in self._built:
            return self._built[first.name]
        predicate = first.inputs[0]
        results = [[spec.inputs[k] for spec in group] for k in range(1, len(first.inputs))]
        regions = [self.region(r, Guard(predicate, k), depth + 1) for k, r in enumerate(results)]
        inputs = {tensor: UNTYPED for _, captured in regions for tensor in captured}
        bodies = [Body(nodes, inputs, r) for (nodes, _), r in zip(regions, results, strict=True)]
        # If would take any vector for true, where Switch reads its one element.
        test = made(f"{first.name}:test", "Squeeze", [predicate], squeeze_dims=())
        spec = made(first.name, "Case", [Tensor(test.name), *inputs], Tin=(UNKNOWN,) * len(inputs))
        spec.attrs["Tout"] = tuple(choice.attrs["T"] for choice in group)
        if first.attrs["is_bool"]:
            spec.op = "If"
            spec.attrs |= {"else_branch": bodies[0], "then_branch": bodies[1]}
        else:
            spec.attrs["branches"] = tuple(bodies)
        built = {c.name: identity(c.name, Tensor(first.name, i)) for i, c in enumerate(group)}
        self._built[first.name] = built | {test.name: test, first.name: spec}
        return self._built[first.name]

    def _grouped(self) -> list[list[NodeSpec]]:
        """The choices that make up each conditional.

        Those of one tf.cond share a predicate and a name scope, and wait for each other. Names
        prove nothing, so when all that is left waits, some go ahead alone.
        """
        keys: dict[str, Hashable] = {
            name: (spec.inputs[0], self._guards[name], name.rpartition("/")[0])
            for name, spec in self._nodes.items()
            if spec.op == CHOICE
        }
        missing = Counter(keys.values())
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for name, spec in self._nodes.items():
            sorter.add(name, *(t.node for t in spec.inputs if t not in self._given))
        sorter.prepare()
        groups: list[list[NodeSpec]] = []
        waiting: dict[Hashable, list[str]] = {}

        def release(names: list[str]) -> None:
            groups.append([self._nodes[name] for name in names])
            sorter.done(*names)

        while sorter.is_active():
            ready = sorter.get_ready()
            if not ready:
                release(waiting.popitem()[1])
            for name in ready:
                if name not in keys:
                    sorter.done(name)
                    continue
                waiting.setdefault(keys[name], []).append(name)
                missing[keys[name]] -= 1
                if not missing[keys[name]]:
                    release(waiting.pop(keys[name]))
        return groups
