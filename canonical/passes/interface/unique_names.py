"""Gives each node a name of its own."""

from __future__ import annotations

from collections import Counter

from canonical import ops
from canonical.ir import Graph
from canonical.rewrite import Knobs, Pass, Phase

MakeNamesUnique = Pass(
    "MakeNamesUnique",
    "Adds a number to each repeated node name. ONNX and TFLite files get unique names anyway.",
    phases=[Phase.PRECISION],
    default=False,
)


@MakeNamesUnique.transform
def make_names_unique(graph: Graph, knobs: Knobs) -> int:
    """
    Before: nodes named a, a, a
    After:  nodes named a, a_1, a_2

    The new name is added to the node's origins.
    """
    nodes = [node for node in graph.all_nodes() if node.op is not ops.Const]
    taken = {node.name for node in nodes}
    uses: Counter[str] = Counter()
    for node in nodes:
        name = node.name
        if name in uses:
            while (fresh := f"{name}_{uses[name]}") in taken:
                uses[name] += 1
            taken.add(fresh)
            node.origin = (node.origin, fresh)
        uses[name] += 1
    return len(nodes) - len(uses)
