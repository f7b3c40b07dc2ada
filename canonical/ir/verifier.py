"""Checks that a graph keeps every promise that passes and back ends rely on."""

from __future__ import annotations

from collections import Counter

from canonical.errors import Error, InvalidGraphError, require
from canonical.ir.evaluate import infer_types
from canonical.ir.graph import Graph, Node
from canonical.ir.op import Const, Return
from canonical.ir.types import DTYPES_WITH_STRING, I32, TensorType


def verify(graph: Graph) -> None:
    """Raises InvalidGraphError unless the graph is acyclic, closed and well typed."""
    for kind, names, values in (
        ("input", graph.input_names, graph.inputs),
        ("output", graph.output_names, graph.outputs),
    ):
        require(len(set(names)) == len(names) == len(values), f"each {kind} needs its own name")
    _verify_state(graph)
    for region in graph.graphs():
        _verify_links(region)
        for node in region.nodes:
            verify_node(node)


def verify_node(node: Node) -> None:
    if node.op.is_foreign:
        return
    try:
        declared = [output.type for output in node.outputs]
        inferred = _inferred(node)
        require(
            len(declared) == len(inferred) and all(map(TensorType.admits, declared, inferred)),
            f"gives {', '.join(map(str, inferred))}, not {', '.join(map(str, declared))}",
        )
    # A graph read from a file may hold attributes of any name and kind.
    except (Error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidGraphError(f"{node.op.name} '{node.name}': {error}") from error


def _inferred(node: Node) -> list[TensorType]:
    for value in (*node.operands, *node.outputs):
        require(
            value.ranked and value.dtype in DTYPES_WITH_STRING.values(),
            f"{value.type} is not canonical",
        )
    if node.op is Const:
        data = node.output.contents
        assert data is not None
        return [TensorType(data.dtype, data.shape)]
    sizes = node.operands[len(node.inputs) :]
    require(all(size.type == (I32, (), True) for size in sizes), "a size must be i32[]")
    return infer_types(node.op, node.inputs, node.attrs, sizes)


def _verify_state(graph: Graph) -> None:
    updates = {state.output for state in graph.state.values()}
    is_named = graph.state.keys() <= {*graph.input_names} and updates <= {*graph.output_names}
    require(
        is_named and len(updates) == len(graph.state), "each state needs an input and an output"
    )
    for name, old, new in graph.state_values():
        initial = graph.state[name].initial
        fits = old.type.admits(TensorType(initial.dtype, initial.shape))
        require(
            fits and (not new.ranked or old.type.admits(new.type)), f"'{name}' changes its type"
        )


def _verify_links(graph: Graph) -> None:
    values = set(graph.values())
    uses = Counter((operand, node) for node in graph.nodes for operand in node.operands)
    for operand in (*graph.outputs, *(operand for operand, _ in uses)):
        require(operand in values and operand.graph is graph, f"{operand} is not in this graph")
    recorded = {
        (value, user): count
        for value in values
        for user, count in value.users.items()
        if user.op is not Return
    }
    require(recorded == uses, "the lists of users are out of date")
