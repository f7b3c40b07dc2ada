"""Unrolls the loops whose number of steps is known."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.unrolling import unrolled
from canonical.ir import Node, Value
from canonical.rewrite import Pass, Phase, Rewriter

UnrollLoops = Pass(
    "UnrollLoops",
    "Copies the body of a loop once for each step.",
    phases=[Phase.RESTRUCTURE],
    default=lambda target: not target.has_loops,
)


@UnrollLoops.rule(ops.While)
def unroll_loop(b: Rewriter, node: Node) -> list[Value] | None:
    """
    Before: for t in range(2): s = f(t, s)
    After:  s = f(1, f(0, s))

    The number of steps is constant, and the result has at most 20,000 nodes.
    """
    return unrolled(b, node)
