"""What a run costs, in multiply-adds or their equal in time.

Runs are rationed by this and not by the clock, so that a seed gives the same ones on any machine.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from canonical import Graph, ops
from canonical.ir import Dim, Node, Value
from moco_py.verification.feeds.sizes import size_at

# About a second on one core.
SECOND = 20_000_000_000
_PER_ELEMENT, _PER_NODE, _PER_INPUT = 20, 200_000, 5_000_000
# Stands for a number of steps, or a size, that only a run would tell.
_GUESS = 32


def node_work(node: Node, shape_of: Callable[[Value], Sequence[int]]) -> int:
    """Without that of its regions."""
    if node.op is ops.Const:
        return 0
    elements, products = sum(math.prod(shape_of(y)) for y in node.outputs), 0
    if node.op is ops.Conv:
        products = elements * math.prod(shape_of(node.inputs[1])[:-1])
    elif node.op is ops.ConvTranspose:
        products = math.prod([*shape_of(node.inputs[0])[:-1], *shape_of(node.inputs[1])])
    elif node.op is ops.MatMul:
        products = elements * shape_of(node.inputs[0])[-2 if node["transpose_x"] else -1]
    return _PER_NODE + _PER_ELEMENT * elements + products


def run_work(graph: Graph, sizes: Mapping[Dim, int]) -> int:
    def shape_of(x: Value) -> list[int]:
        found = (size_at(dim, sizes) for dim in x.shape)
        return [_GUESS if size is None else max(size, 0) for size in found]

    def of_nodes(region: Graph) -> int:
        return sum(
            node_work(node, shape_of)
            + sum(map(of_nodes, node.regions)) * (_GUESS if node.op is ops.While else 1)
            for node in region.nodes
        )

    fed = sum(_PER_INPUT + 10 * _PER_ELEMENT * math.prod(shape_of(x)) for x in graph.inputs)
    return fed + of_nodes(graph)
