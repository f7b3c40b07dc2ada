"""Copies graphs. Weights are read-only, so the copies share them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from canonical.ir.graph import Graph, Node, Value, fill_slots


def copy_graph(graph: Graph, outputs: Sequence[Value] | None = None) -> Graph:
    """Given `outputs`, the copy gives those in place of the graph's own, without names."""
    result = Graph()
    result.input_names, result.notes = list(graph.input_names), dict(graph.notes)
    result.target, result.state = graph.target, dict(graph.state)
    copies: dict[Value, Value] = {x: result.add_input(x.type) for x in graph.inputs}
    for node in graph.nodes:
        operands = [copies[operand] for operand in node.operands]
        copy = copy_node(result, node, operands, with_copied_regions(node))
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    for value, copied in copies.items():
        copied.contents, copied.data = value.contents, value.data
    names = graph.output_names if outputs is None else []
    result.set_outputs([copies[y] for y in (graph.outputs if outputs is None else outputs)], names)
    return result


def copy_node(graph: Graph, node: Node, operands: list[Value], attrs: dict[str, Any]) -> Node:
    """The node on other operands of the same types. Nothing is inferred or folded."""
    inputs, sizes = operands[: len(node.inputs)], operands[len(node.inputs) :]
    types = [output.type for output in node.outputs]
    return Node(graph, node.op, inputs, attrs, types, node.origin, sizes)


def attributes_on(node: Node, operands: list[Value]) -> dict[str, Any]:
    """The attributes with which to emit the node again, its sizes taken from other operands."""
    attrs = with_copied_regions(node)
    return attrs | {name: fill_slots(attrs[name], operands) for name in node.op.sizes}


def with_copied_regions(node: Node) -> dict[str, Any]:
    """Passes rewrite regions in place, so two nodes must never hold the same one."""
    return node.attrs | {name: copy_graph(node.attrs[name]) for name in node.op.regions}
