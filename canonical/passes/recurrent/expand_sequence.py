"""Takes sequence ops apart, early enough for the other passes to work on the pieces."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node
from canonical.rewrite import Pass, Phase, Replacement, expand

ExpandSequenceToLoop = Pass(
    "ExpandSequenceToLoop",
    "Turns an LSTM, GRU or RNN op into a loop. The input is multiplied once, before the loop.",
    phases=[Phase.RESTRUCTURE],
    default=lambda target: not target.has_sequence_ops,
)
ExpandCells = Pass(
    "ExpandCells",
    "Turns an LSTM, GRU or RNN op of one step into matrix products and activations.",
    phases=[Phase.EXPAND],
    default=lambda target: not target.has_sequence_ops,
)


@ExpandSequenceToLoop.rule(ops.LSTM, ops.GRU, ops.RNN)
def expand_sequence(b: Builder, node: Node) -> Replacement:
    """
    Before: sequence(x, h)
    After:  z = x @ W; for t in range(T): h = cell(z[t], h)

    Once a sample has reached its length, it keeps its state.
    """
    return None if node.output.shape[0] == 1 else _expanded(b, node)


@ExpandCells.rule(ops.LSTM, ops.GRU, ops.RNN)
def expand_cell(b: Builder, node: Node) -> Replacement:
    """
    Before: sequence(x, h), of one step
    After:  the cell's products, activations and sums
    """
    return _expanded(b, node) if node.output.shape[0] == 1 else None


def _expanded(b: Builder, node: Node) -> Replacement:
    # A layer may have come from thousands of nodes, too many to list on each of its pieces.
    b.origin = node.name
    return expand(b, node)
