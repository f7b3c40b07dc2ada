"""Copies graphs. Weights are read-only, so the copies share them."""

from __future__ import annotations

from typing import Any

from canonical.ir.graph import Graph, Node, Value


def copy_graph(graph: Graph) -> Graph:
    result = Graph()
    result.input_names, result.notes = list(graph.input_names), dict(graph.notes)
    copies: dict[Value, Value] = {x: result.add_input(x.type) for x in graph.inputs}
    for node in graph.nodes:
        operands = [copies[operand] for operand in node.operands]
        inputs, sizes = operands[: len(node.inputs)], operands[len(node.inputs) :]
        types = [output.type for output in node.outputs]
        attrs = with_copied_regions(node, node.attrs)
        copy = Node(result, node.op, inputs, attrs, types, node.origin, sizes)
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    for value, copied in copies.items():
        copied.contents, copied.data = value.contents, value.data
    result.set_outputs([copies[output] for output in graph.outputs], graph.output_names)
    return result


def with_copied_regions(node: Node, attrs: dict[str, Any]) -> dict[str, Any]:
    """Passes rewrite regions in place, so two nodes must never hold the same one."""
    return attrs | {name: copy_graph(attrs[name]) for name in node.op.regions}
