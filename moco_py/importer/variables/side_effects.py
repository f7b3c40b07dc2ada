"""Keeps the order of variable reads and writes while control flow is rebuilt.

The importer follows data edges alone. So each control edge that may order an access is doubled by
a data edge into an AFTER node, which `flow` takes out again once it has used the order.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import TypeAlias

import numpy as np

from canonical.errors import UnsupportedError
from canonical.ir.types import BOOL
from moco_py.importer.reach import reachable
from moco_py.importer.regions import AFTER, made
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.reader.registry import signature_of

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
# The last output of a body with side effects. It waits for them all, and nothing reads it.
EFFECTS = Tensor(":effects")

# The AFTER node for a tensor and what it waits for.
_Delayed: TypeAlias = dict[tuple[Tensor, frozenset[Tensor]], NodeSpec]

_NOTHING = Tensor(":nothing")
# TensorFlow's names for the variable that an op takes first. All but these few ops write to it.
_VARIABLE_ARGUMENTS = ("resource", "ref", "var")
_READS = (
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "VarIsInitializedOp",
    "IsVariableInitialized",
    "DisableCopyOnRead",
)


@functools.cache
def is_write(op: str) -> bool:
    signature = signature_of(op)
    if signature is None or not signature.inputs:
        return False
    return signature.inputs[0].name in _VARIABLE_ARGUMENTS and op not in _READS


def with_order_as_data(body: Body, effects: Iterable[str], sources: Collection[str]) -> Body:
    """The body with AFTER nodes for the control edges that leave `sources`.

    The nodes `effects` must run even though no output waits for them.
    """
    nodes = dict(body.nodes)
    nodes[_NOTHING.node] = made(_NOTHING.node, "Const", [], dtype=BOOL, value=np.array(True))

    identities: dict[Hashable, str] = {}

    def done(name: str) -> Tensor:
        source = body.nodes[name]
        if source.op == "Identity":
            # In a loop, each node that waits for one outside gets an Identity of its own.
            name = identities.setdefault((*source.inputs, *source.controls), name)
        # Either output of a Switch is dead at times, so its data stands for it.
        awaited = source.inputs[0] if source.op.endswith("Switch") else Tensor(name)
        nodes[f"{name}:done"] = made(f"{name}:done", AFTER, [_NOTHING, awaited])
        return Tensor(f"{name}:done")

    # A cond reads its predicate in several nodes, which must all see one tensor.
    delayed: _Delayed = {}
    for spec in body.nodes.values():
        awaited = [done(name) for name in spec.controls if name in sources]
        if awaited and spec.op not in VARIABLE_OPS:
            nodes.update((new.name, new) for new in _waiting(spec, awaited, delayed))
    nodes[EFFECTS.node] = made(EFFECTS.node, AFTER, [_NOTHING, *map(done, effects)])
    return Body(nodes, body.inputs, [*body.outputs, EFFECTS])


def _waiting(spec: NodeSpec, awaited: list[Tensor], delayed: _Delayed) -> list[NodeSpec]:
    """The node, and an AFTER node before its first input or, if it has none, behind it."""
    if spec.op.removeprefix("Ref") in ("Merge", "Exit", "ControlTrigger"):
        raise UnsupportedError(f"{spec} waits for a variable's access through a control edge")
    inner = f"{spec.name}:after"
    if not spec.inputs:
        value = NodeSpec(inner, spec.op, [], spec.controls, spec.attrs)
        return [value, made(spec.name, AFTER, [Tensor(inner), *awaited])]
    first = spec.inputs[0]
    after = delayed.setdefault((first, frozenset(awaited)), made(inner, AFTER, [first, *awaited]))
    inputs = [Tensor(after.name) if tensor == first else tensor for tensor in spec.inputs]
    return [after, NodeSpec(spec.name, spec.op, inputs, spec.controls, spec.attrs)]


def after_variables(body: Body) -> set[str]:
    """The nodes that a variable leads to, by data or control edges."""
    followers = defaultdict(list)
    for name, spec in body.nodes.items():
        for source in (*(tensor.node for tensor in spec.inputs), *spec.controls):
            followers[source].append(name)
    variables = [name for name, spec in body.nodes.items() if spec.op in VARIABLE_OPS]
    return reachable(variables, followers)
