"""Rebuilds While from TF1's Enter, Merge, Switch, NextIteration and Exit.

A loop is known by the predicate that its Exits are switched on. Its condition and body are
whatever they read, back to the Merges, which are its state, and the Enters, its invariants.
"""

from __future__ import annotations

from collections import defaultdict

from canonical.errors import InvalidGraphError, UnsupportedError
from moco_py.importer.regions import LOOP_SWITCH, UNTYPED, check_nesting, identity, made
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.reader.dtypes import UNKNOWN


def with_loops(body: Body) -> Body:
    """The body without cycles. Its conds are still Switches and Merges, in the regions too."""
    return body._replace(nodes=_Loops(body).nodes_for(list(body.outputs), None, 0))


class _Frame:
    """What has been found of one loop: the tensors that its regions take as inputs."""

    def __init__(self, predicate: Tensor) -> None:
        self.predicate = predicate
        # The Enter and the NextIteration of each Merge.
        self.state: dict[Tensor, tuple[NodeSpec, NodeSpec]] = {}
        # The outer tensor for each inner one.
        self.invariants: dict[Tensor, Tensor] = {}
        self.controls: list[str] = []
        # The next value of each variable that the body has yet to be searched for.
        self.unexplored: list[Tensor] = []


class _Loops:
    def __init__(self, body: Body) -> None:
        self._nodes, self._given = body.nodes, body.inputs
        self._sources: dict[Tensor, Tensor] = {}
        self._exits: dict[Tensor, list[NodeSpec]] = defaultdict(list)
        self._built: dict[Tensor, dict[str, NodeSpec]] = {}
        # The Enter and the NextIteration that each Merge of a loop joins.
        self._ends: dict[str, tuple[NodeSpec, NodeSpec]] = {}
        for spec in body.nodes.values():
            if spec.op == "Merge" and (ends := self._ends_of(spec)):
                self._ends[spec.name] = ends
            if spec.op == "Exit" and Tensor(spec.name) not in body.inputs:
                self._exits[self._source(self._switch_of(spec).inputs[1])].append(spec)

    def nodes_for(
        self, pending: list[Tensor], frame: _Frame | None, depth: int
    ) -> dict[str, NodeSpec]:
        """Empties `pending`, and gives the nodes that it needs, with a While for each loop."""
        found: dict[str, NodeSpec] = {}
        loops: dict[str, NodeSpec] = {}
        while pending:
            tensor = pending.pop()
            if tensor in self._given or tensor.node not in self._nodes:
                if frame and tensor in self._given:
                    frame.invariants[tensor] = tensor
                continue
            if tensor.node in found:
                continue
            spec = self._nodes[tensor.node]
            if spec.op == "Exit" and spec.name not in loops:
                loops |= self._loop(self._source(self._switch_of(spec).inputs[1]), depth + 1)
            spec = loops.get(spec.name, spec)
            if spec.op == "Enter" or spec.name in self._ends:
                self._take_input(tensor, spec, frame)
                continue
            if frame and spec.op == "Switch" and self._source(spec.inputs[1]) == frame.predicate:
                spec = made(spec.name, LOOP_SWITCH, spec.inputs[:1])
            found[spec.name] = spec
            pending += spec.inputs
            pending += map(Tensor, spec.controls)
        return found

    def _take_input(self, tensor: Tensor, spec: NodeSpec, frame: _Frame | None) -> None:
        if frame is None:
            hint = "only the tensors before a loop and after its Exits can be outputs"
            raise UnsupportedError(f"an output lies inside the loop of {spec}", hint=hint)
        if tensor.port:
            raise UnsupportedError(f"'{tensor}' reads the value_index of a loop")
        if tensor in frame.state or tensor in frame.invariants:
            return
        if ends := self._ends.get(spec.name):
            frame.state[tensor] = ends
            frame.controls += ends[0].controls
            frame.unexplored.append(ends[1].inputs[0])
        else:
            frame.invariants[tensor] = spec.inputs[0]
            frame.controls += spec.controls

    def _loop(self, predicate: Tensor, depth: int) -> dict[str, NodeSpec]:
        """The While, named after its predicate, and an Identity in the place of each Exit."""
        if predicate in self._built:
            return self._built[predicate]
        check_nesting(depth)
        frame = _Frame(predicate)
        test = self.nodes_for([predicate], frame, depth)
        results = {}
        for spec in self._exits[predicate]:
            results[spec.name] = result = self._source(self._switch_of(spec).inputs[0])
            if self.nodes_for([result], frame, depth):
                raise UnsupportedError(f"{spec} gives a tensor that is not a variable of its loop")
        step = self.nodes_for(frame.unexplored, frame, depth)

        inputs = dict.fromkeys([*frame.state, *frame.invariants], UNTYPED)
        initial = [enter.inputs[0] for enter, _ in frame.state.values()]
        updated = [following.inputs[0] for _, following in frame.state.values()]
        loop = made(
            predicate.node,
            "While",
            [*initial, *frame.invariants.values()],
            T=tuple(self._dtype(tensor) for tensor in inputs),
            cond=Body(test, inputs, [predicate]),
            body=Body(step, inputs, [*updated, *frame.invariants]),
        )
        loop.controls = frame.controls
        ports = {tensor: port for port, tensor in enumerate(inputs)}
        built = {name: identity(name, Tensor(loop.name, ports[t])) for name, t in results.items()}
        self._built[predicate] = built | {loop.name: loop}
        return self._built[predicate]

    def _dtype(self, tensor: Tensor) -> object:
        return (
            UNKNOWN if tensor in self._given else self._nodes[tensor.node].attrs.get("T", UNKNOWN)
        )

    def _producer(self, tensor: Tensor) -> NodeSpec | None:
        return None if tensor in self._given else self._nodes.get(tensor.node)

    def _source(self, tensor: Tensor) -> Tensor:
        """The tensor behind any Identity nodes."""
        producer = self._nodes.get(tensor.node)
        if producer is None or producer.op != "Identity":
            return tensor
        chain: dict[Tensor, None] = {}
        while tensor not in self._sources and tensor not in chain:
            chain[tensor] = None
            if (spec := self._producer(tensor)) and spec.op == "Identity" and spec.inputs:
                tensor = spec.inputs[0]
        source = self._sources.get(tensor, tensor)
        self._sources |= dict.fromkeys(chain, source)
        return source

    def _switch_of(self, exit: NodeSpec) -> NodeSpec:
        source = self._source(exit.inputs[0])
        switch = self._producer(source)
        if switch is None or switch.op != "Switch" or source.port:
            hint = "a loop cannot be cut open, so name no tensor inside one as an input"
            raise InvalidGraphError(f"{exit} does not follow the Switch of a loop", hint=hint)
        return switch

    def _ends_of(self, spec: NodeSpec) -> tuple[NodeSpec, NodeSpec] | None:
        if len(spec.inputs) != 2:
            return None
        sources = [self._producer(self._source(tensor)) for tensor in spec.inputs]
        by_op = {source.op: source for source in sources if source}
        if by_op.keys() != {"Enter", "NextIteration"}:
            return None
        return by_op["Enter"], by_op["NextIteration"]
