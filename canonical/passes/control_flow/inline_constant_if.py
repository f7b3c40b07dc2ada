"""Replaces an If by the branch that it always takes."""

from __future__ import annotations

from canonical import ops
from canonical.ir import Node, Value, known
from canonical.rewrite import EVERY_PHASE, Pass, Rewriter

InlineConstantIf = Pass(
    "InlineConstantIf",
    "Keeps only the branch that a constant predicate takes.",
    phases=EVERY_PHASE,
    default=False,
)


@InlineConstantIf.rule(ops.If)
def inline_taken_branch(b: Rewriter, node: Node) -> list[Value] | None:
    """
    Before: cond(true, f, g)
    After:  f()

    This is for a predicate that other passes have made constant.
    """
    condition, *arguments = node.inputs
    if (verdict := known(condition)) is None:
        return None
    return b.inline(node["then" if verdict else "otherwise"], arguments)
