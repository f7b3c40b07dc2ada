"""For runtimes that misread an operand with fewer axes than its result."""

from __future__ import annotations

from canonical.builder import Builder
from canonical.ir import Node, Value


def gets_axes_from_a_constant(node: Node) -> bool:
    fed = [x for x in node.inputs if x.data is None]
    return len(fed) == 1 and fed[0].rank < node.output.rank


def equalize_ranks(b: Builder, node: Node) -> Value:
    rank = node.output.rank
    return b.like(node, *(b.unsqueeze(x, range(rank - x.rank)) for x in node.inputs))
