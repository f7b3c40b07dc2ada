"""Works out under which predicates each tensor of a TF1 graph is alive.

A Switch kills the outputs that its predicate does not choose, and a node with a dead input or
control input is dead itself. A Merge gives whichever input is alive. Once each node has its
guards, the Switches can go, and each Merge is a choice by a predicate.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from canonical.errors import InvalidGraphError
from canonical.ir import Array
from canonical.ir.types import I32
from moco_py.importer.regions import AFTER, LOOP_SWITCH, check_nesting, cycle_error, made
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.reader.dtypes import UNKNOWN

# The op of a node that gives its input 1 + k where its input 0 chooses branch k.
CHOICE = "_Choice"


class Guard(NamedTuple):
    """Holds where `predicate` chooses `branch`, which for a bool is 1 if true."""

    predicate: Tensor
    branch: int


Guards: TypeAlias = frozenset[Guard]

# Stands for every guard whose predicate is constant, and so always holds.
_SETTLED: Guards = frozenset([Guard(Tensor(""), 0)])
_NONE: Guards = frozenset()

_PASSES_ON = ("Identity", "PlaceholderWithDefault", "Snapshot", "StopGradient", "LoopCond")
_UNARY = ("Squeeze", "LogicalNot")
_ON_SCALARS: dict[str, Callable[..., Any]] = {
    "Squeeze": lambda x: x,
    "Reshape": lambda x, _: x,
    "LogicalNot": np.logical_not,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}
_FOLDED = {"Const", "Cast", AFTER, *_ON_SCALARS}


class Liveness:
    """`nodes` are the live ones, with neither Switches nor control edges.

    `scalars` are the constants among the inputs of the body, and then all those of one element.
    """

    def __init__(self, body: Body, scalars: Mapping[Tensor, Array]) -> None:
        self.nodes: dict[str, NodeSpec] = {}
        self.guards: dict[str, Guards] = {}
        self.scalars = dict(scalars)
        self._body = body
        # For the output of a node that is gone: its guards, None if dead, and what it passes on.
        self._ports: dict[Tensor, tuple[Guards | None, Tensor]] = {}
        # For each predicate, how many branches it has, and whether it is a bool.
        self._kinds: dict[Tensor, tuple[int, bool]] = {}
        for spec in _in_order(body):
            (self._merge if spec.op == "Merge" else self._node)(spec)
        for tensor in body.outputs:
            if self._guards_of(tensor) is None:
                raise InvalidGraphError(
                    f"'{tensor}' lies in a branch that is never taken",
                    hint="name the output of the branch's Merge, or --fix another value",
                )
        self.outputs = [self._source(tensor) for tensor in body.outputs]

    def _guards_of(self, tensor: Tensor) -> Guards | None:
        return self._port(tensor)[0]

    def _source(self, tensor: Tensor) -> Tensor:
        return self._port(tensor)[1]

    def _port(self, tensor: Tensor) -> tuple[Guards | None, Tensor]:
        """The tensor's guards, and the tensor of a live node that stands for it."""
        if tensor in self._body.inputs or tensor.node not in self._body.nodes:
            return _NONE, tensor
        return self._ports.get(tensor) or (self.guards.get(tensor.node), tensor)

    def _node(self, spec: NodeSpec) -> None:
        needs, inputs = [], []
        for tensor in spec.inputs:
            need, source = self._port(tensor)
            needs.append(need)
            inputs.append(source)
        if spec.controls and spec.op != "ControlTrigger":
            needs += [self.guards.get(name) for name in spec.controls if name in self._body.nodes]
        guards = _joined(needs)
        if guards is None:
            return
        self.guards[spec.name] = guards
        if spec.op in ("Switch", "_SwitchN"):
            self._switch(spec, guards, *inputs)
        elif spec.op == LOOP_SWITCH:
            self._ports[Tensor(spec.name)] = self._ports[Tensor(spec.name, 1)] = guards, inputs[0]
        elif spec.op in _PASSES_ON and len(inputs) == 1:
            self._ports[Tensor(spec.name)] = guards, inputs[0]
        else:
            self.nodes[spec.name] = NodeSpec(spec.name, spec.op, inputs, [], spec.attrs)
            if spec.op in _FOLDED and Tensor(spec.name) not in self._body.inputs:
                self._fold(self.nodes[spec.name])

    def _fold(self, spec: NodeSpec) -> None:
        operands = []
        for tensor in spec.inputs[:1] if spec.op == AFTER else spec.inputs:
            if tensor not in self.scalars:
                return
            operands.append(self.scalars[tensor])
        result: Any = None
        if spec.op == "Const":
            result = spec.attrs.get("value")
        elif spec.op == AFTER:
            result = operands[0]
        elif spec.op == "Cast" and len(operands) == 1 and not spec.attrs.get("Truncate"):
            dtype = spec.attrs.get("DstT", UNKNOWN)
            result = None if dtype.names else np.asarray(operands[0]).astype(dtype)
        elif spec.op in _ON_SCALARS and len(operands) == (1 if spec.op in _UNARY else 2):
            result = _ON_SCALARS[spec.op](*operands)
        if result is not None and result.size <= 1 and result.dtype.kind in "bfiu":
            self.scalars[Tensor(spec.name)] = result

    def _switch(self, spec: NodeSpec, guards: Guards, data: Tensor, predicate: Tensor) -> None:
        is_bool = spec.op == "Switch"
        count = 2 if is_bool else spec.attrs.get("num_outs", 0)
        if not 0 < count <= len(self._body.nodes) + 2:
            raise InvalidGraphError(f"{spec} cannot have num_outs={count}")
        branches = list(range(count))
        source = None if predicate in self._body.inputs else self.nodes.get(predicate.node)
        if is_bool and source and source.op == "LogicalNot" and source.inputs:
            predicate, branches = source.inputs[0], [1, 0]
        scalar = self.scalars.get(predicate)
        taken = None if scalar is None or not scalar.size else int(scalar.item())
        taken = taken if taken is None or 0 <= taken < count else count - 1
        self._kinds[predicate] = count, is_bool
        for port, branch in enumerate(branches):
            own = frozenset([Guard(predicate, branch)])
            added = own if taken is None else _SETTLED if branch == taken else None
            self._ports[Tensor(spec.name, port)] = _joined([guards, added]), data

    def _merge(self, spec: NodeSpec) -> None:
        every = enumerate(map(self._guards_of, spec.inputs))
        alive = {position: guards for position, guards in every if guards is not None}
        if not alive:
            return
        shared = frozenset.intersection(*alive.values()) - _SETTLED
        self.guards[spec.name] = shared
        positions = {}
        for position in alive:
            name = f"{spec.name}:index{position}"
            self.nodes[name] = made(name, "Const", [], dtype=I32, value=np.array(position, I32))
            self.guards[name], positions[position] = _NONE, Tensor(name)
        values = {position: self._source(spec.inputs[position]) for position in alive}
        dtype = spec.attrs.get("T", UNKNOWN)
        outputs = [(spec.name, values, dtype), (f"{spec.name}:1", positions, I32)]
        for port, (name, tensors, dtype) in enumerate(outputs):
            chosen = self._choose(name, alive, shared, tensors, dtype)
            if chosen is None:  # It stays a Merge, which is refused only if an output needs it.
                self.nodes[spec.name] = made(spec.name, "Merge", [*values.values()], N=len(values))
                return
            self._ports[Tensor(spec.name, port)] = shared, chosen

    def _choose(
        self,
        name: str,
        alive: dict[int, Guards],
        held: Guards,
        tensors: dict[int, Tensor],
        dtype: Any,
    ) -> Tensor | None:
        """The one of `tensors` that is alive, given the guards `held`; None if nothing tells.

        Tools strip the control edges that guard constants. Where such an input is alive beside
        a guarded one, TensorFlow may give either, and the guarded one is meant.
        """
        undecided = {guard for guards in alive.values() for guard in guards} - held - _SETTLED
        if not undecided:
            most = max(map(len, alive.values()), default=0)
            winners = {tensors[position] for position in alive if len(alive[position]) == most}
            return winners.pop() if len(winners) == 1 else None
        # The outermost predicate: one that can be computed here, and that most inputs ask.
        predicate = min(
            sorted({guard.predicate for guard in undecided}),
            key=lambda tensor: (
                len((self._guards_of(tensor) or _NONE) - held - _SETTLED),
                -sum(guard.predicate == tensor for guard in undecided),
            ),
        )
        count, is_bool = self._kinds[predicate]
        rivals: dict[int | None, dict[int, Guards]] = {}
        for position, guards in alive.items():
            branch = next((g.branch for g in guards if g.predicate == predicate), None)
            rivals.setdefault(branch, {})[position] = guards
        inputs = [predicate]
        for branch in range(count):
            # Ignoring the unguarded inputs where a guarded one competes keeps the tree small.
            left = rivals.get(branch, {})
            inner = held | {Guard(predicate, branch)}
            if not any(guards <= inner | _SETTLED for guards in left.values()):
                left = left | rivals.get(None, {})
            chosen = self._choose(f"{name}:{branch}if", left, inner, tensors, dtype)
            if chosen is None:
                return None
            inputs.append(chosen)
        self.nodes[name] = made(name, CHOICE, inputs, T=dtype, is_bool=is_bool)
        self.guards[name] = held
        return Tensor(name)


def _joined(needs: list[Guards | None]) -> Guards | None:
    """The guards of a node that needs all of these; None if it is never alive."""
    result = _NONE
    for guards in needs:
        if guards is None:
            return None
        if result <= guards:
            result = guards
        elif not guards <= result:
            result = result | guards
            if len({guard.predicate for guard in result}) < len(result):
                return None
            check_nesting(len(result))
    return result


def _in_order(body: Body) -> list[NodeSpec]:
    """Every node, each after those that it reads or waits for."""
    order: list[NodeSpec] = []
    finished: dict[str, bool] = {}
    pending = list(body.nodes)
    while pending:
        name = pending.pop()
        spec = body.nodes[name]
        if name in finished:
            if not finished[name]:
                finished[name] = True
                order.append(spec)
            continue
        finished[name] = False
        pending.append(name)  # It comes up again once its sources are finished.
        for source in [t.node for t in spec.inputs if t not in body.inputs] + spec.controls:
            if source not in finished and source in body.nodes:
                pending.append(source)
            elif finished.get(source) is False:
                raise cycle_error(body.nodes[source])
    return order
