"""For runtimes that misread an operand with fewer axes than its result."""

from __future__ import annotations

from canonical.builder import Builder
from canonical.ir import Node, Value


def equalize_ranks(b: Builder, node: Node) -> Value:
    rank = node.output.rank
    return b.like(node, *(b.unsqueeze(x, range(rank - x.rank)) for x in node.inputs))
