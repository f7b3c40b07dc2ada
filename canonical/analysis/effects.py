"""Finds the ops whose results do not follow from their inputs alone."""

from __future__ import annotations

from canonical import Graph
from canonical.ir import OPS, Node, Trait


def volatile_nodes(graph: Graph) -> list[Node]:
    """The random and custom ops, whose results no comparison can check."""
    volatile = {op for op in OPS.values() if Trait.VOLATILE in op.traits and not op.regions}
    return [node for region in graph.graphs() for node in region.nodes_of(volatile)]
