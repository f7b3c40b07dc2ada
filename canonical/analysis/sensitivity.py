"""Finds the float arithmetic that half precision would break outright."""

from __future__ import annotations

from canonical import ops
from canonical.ir import Graph, Node, Value
from canonical.ops.linear import LAYERS


def sensitive_nodes(graph: Graph) -> set[Node]:
    """The nodes, in regions too, whose floats come from sizes alone or become wide integers.

    Those that compute a quantizer's scale or zero point count too, as do those whose
    digits are written as text. The search back stops at a
    layer, or it would take in the whole network.
    """
    nodes = graph.all_nodes()
    sources = _sources_across_regions(nodes)
    marked = _arithmetic_on_sizes(nodes)
    pending = [
        node.inputs[0]
        for node in nodes
        if node.op is ops.Cast and node.output.dtype.kind in "iu" and node.output.dtype.itemsize > 2
    ]
    for node in nodes:
        if node.op is ops.AsString:
            marked.add(node)
            pending += node.inputs
        if node.op in (ops.Quantize, ops.Dequantize, ops.FakeQuant):
            pending += node.inputs if node.op is ops.Quantize else node.inputs[1:]
    seen: set[Value] = set()
    while pending:
        x = pending.pop()
        if x.dtype.kind != "f" or x in seen:
            continue
        seen.add(x)
        if x in sources:
            pending += sources[x]
        elif x.node is not None:
            marked.add(x.node)
            if x.node.op not in LAYERS:
                pending += x.node.inputs
    return marked


def _arithmetic_on_sizes(nodes: list[Node]) -> set[Node]:
    """The nodes that compute on sizes alone. A count of pixels soon passes the largest f16."""
    found: set[Node] = set()
    for node in nodes:
        variables = [x.node for x in node.inputs if x.data is None]
        if node.op in (ops.SizeOf, ops.Iota) or (variables and found.issuperset(variables)):
            found.add(node)
    constants = {x.node for node in found for x in node.inputs if x.node and x.data is not None}
    return found | constants


def _sources_across_regions(nodes: list[Node]) -> dict[Value, list[Value]]:
    """For each argument and result of an If or a While, the values that it may come from."""
    sources: dict[Value, list[Value]] = {}
    for node in nodes:
        if node.op is ops.If:
            for position, y in enumerate(node.outputs):
                sources[y] = [region.outputs[position] for region in node.regions]
            for region in node.regions:
                sources |= {x: [y] for x, y in zip(region.inputs, node.inputs[1:], strict=True)}
        elif node.op is ops.While:
            carried = node["body"].outputs
            for values in (node.outputs, *(region.inputs for region in node.regions)):
                sources |= {x: [node.inputs[i], *carried[i : i + 1]] for i, x in enumerate(values)}
    return sources
