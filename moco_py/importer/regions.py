"""What the modules that build regions share."""

from __future__ import annotations

from typing import Any

from canonical.errors import InvalidGraphError, UnsupportedError
from canonical.ir import TensorType
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.reader.dtypes import UNKNOWN

UNTYPED = TensorType(UNKNOWN, (), ranked=False)
MAX_NESTED_BODIES = 64

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
IFS = ("If", "StatelessIf", "_If")
CASES = ("Case", "StatelessCase")
WHILES = ("While", "StatelessWhile", "_While", "XlaWhile")

# The op of a node that gives its first input, once the others are there too.
AFTER = "_After"
# The op of a loop's own Switch, once the loop is a While. Both its outputs are its one input.
LOOP_SWITCH = "_LoopSwitch"

# The attributes in which an op holds a function, or a tuple of them.
REGION_ATTRS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(CALLS, ("f",)),
    **dict.fromkeys(IFS, ("then_branch", "else_branch")),
    **dict.fromkeys(CASES, ("branches",)),
    **dict.fromkeys(WHILES, ("cond", "body")),
    # These apply a function of scalars to the elements of their inputs.
    **dict.fromkeys(("XlaReduce", "XlaVariadicReduce", "XlaVariadicReduceV2"), ("reducer",)),
    "XlaReduceWindow": ("computation",),
    "XlaScatter": ("update_computation",),
    "XlaVariadicSort": ("comparator",),
}


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTED_BODIES:
        limit = MAX_NESTED_BODIES
        raise UnsupportedError(f"functions and control flow are nested over {limit} deep")


def cycle_error(spec: NodeSpec) -> InvalidGraphError:
    hint = "only a while loop may form a cycle; export the model again"
    return InvalidGraphError(f"{spec} is part of a cycle", hint=hint)


def made(name: str, op: str, inputs: list[Tensor], **attrs: Any) -> NodeSpec:
    """A node that the file does not hold."""
    return NodeSpec(name, op, inputs, [], attrs)


def identity(name: str, tensor: Tensor) -> NodeSpec:
    return made(name, "Identity", [tensor])


def data_nodes(body: Body) -> dict[str, NodeSpec]:
    """The nodes that the outputs need by data edges alone."""
    found: dict[str, NodeSpec] = {}
    pending = list(body.outputs)
    while pending:
        tensor = pending.pop()
        if tensor.node not in found and tensor.node in body.nodes and tensor not in body.inputs:
            found[tensor.node] = spec = body.nodes[tensor.node]
            pending += spec.inputs
    return found


def schedule(body: Body) -> list[NodeSpec]:
    """The nodes whose data the outputs need, each after those that it reads."""
    order: list[NodeSpec] = []
    finished: dict[NodeSpec, bool] = {}
    pending: list[NodeSpec] = []
    nodes, given = body.nodes, body.inputs

    def visit(tensors: list[Tensor], reader: object) -> None:
        for tensor in reversed(tensors):
            if tensor in given:
                continue
            spec = nodes.get(tensor.node)
            if spec is None:
                message = f"{reader} reads '{tensor.node}', which is not in the graph"
                raise InvalidGraphError(message)
            if spec not in finished:
                pending.append(spec)
            elif not finished[spec]:
                raise cycle_error(spec)

    visit(body.outputs, "an output")
    while pending:
        spec = pending.pop()
        if spec not in finished:
            finished[spec] = False
            pending.append(spec)  # It comes up again once all that it reads is finished.
            if spec.inputs:
                visit(spec.inputs, spec)
        elif not finished[spec]:
            finished[spec] = True
            order.append(spec)
    return order
