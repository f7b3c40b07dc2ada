"""Checks for runtimes that plan all their memory when they load a file."""

from __future__ import annotations

from canonical.errors import UnsupportedError
from canonical.ir import Graph, Node
from canonical.ir.types import static_shape


def require_static_inputs(graph: Graph, name: str) -> None:
    for input_name, x in zip(graph.input_names, graph.inputs, strict=True):
        if static_shape(x.shape) is None:
            raise UnsupportedError(
                f"the input '{input_name}' is {x.type}, and {name} needs every size",
                hint="choose the sizes, and give them in brackets after its name in --inputs",
            )


def has_dynamic_result(node: Node) -> bool:
    """Only the node where an unknown size arises counts, so that an error names the cause."""
    if any(static_shape(x.shape) is None for x in node.inputs):
        return False
    return any(static_shape(y.shape) is None for y in node.outputs)
