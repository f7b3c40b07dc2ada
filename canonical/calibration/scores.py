"""Finds the tensors by whose noise a quantized model is judged."""

from __future__ import annotations

from canonical.ir import Graph, Value
from canonical.ops.linear import LAYERS


def scores_behind(graph: Graph) -> dict[Value, list[Value]]:
    """For each output, the last tensors before it that change only a little when a layer does.

    That is the output itself, unless it follows a decision such as an ArgMax or a suppression.
    """
    after_layer: set[Value] = set()
    decided: set[Value] = set()
    for node in graph.nodes:
        if node.op in LAYERS or not after_layer.isdisjoint(node.operands):
            after_layer.update(node.outputs)
            follows_decision = not decided.isdisjoint(node.operands)
            for y in node.outputs:
                is_decision = y.dtype.kind != "f" and y.contents is None
                if follows_decision or is_decision or (node.regions and y.static_shape is None):
                    decided.add(y)

    def behind(output: Value) -> list[Value]:
        reached = {output: None}
        pending = [output]
        for x in pending:
            if x in decided and x.node is not None:
                unseen = [one for one in dict.fromkeys(x.node.operands) if one not in reached]
                reached |= dict.fromkeys(unseen)
                pending += unseen
        return [x for x in reached if x in after_layer and x not in decided and x.dtype.kind == "f"]

    return {y: behind(y) for y in graph.ends().outputs.values()}
