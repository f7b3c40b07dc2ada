"""Recognizes subtraction and division that are spelled with a negation or a reciprocal."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.affine import is_rounded
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.rewrite import Pass, Phase, only_with

FuseSubDiv = Pass(
    "FuseSubDiv",
    "Turns a sum with a negation into Sub, and a product with a reciprocal into Div.",
    phases=[Phase.FOLD],
)


@FuseSubDiv.rule(ops.Add, ops.Sub)
@only_with(ops.Neg, ops.Mul)
def fuse_negation(b: Builder, node: Node) -> Value | None:
    """
    Before: x + (−y), or x − (−y)
    After:  x − y, or x + y
    """
    x, y = node.inputs
    orders = [(x, y), (y, x)] if node.op is ops.Add else [(x, y)]
    for kept, other in orders:
        if negated := _negated(other):
            return kept - negated if node.op is ops.Add else kept + negated
    return None


@FuseSubDiv.rule(ops.Mul)
@only_with(ops.Div, ops.Pow)
def fuse_reciprocal(b: Builder, node: Node) -> Value | None:
    """
    Before: x·(1/y)
    After:  x/y

    x and y are floats, and the result is not about to be rounded to an integer.
    """
    x, y = node.inputs
    if x.dtype.kind != "f":
        return None
    for kept, other in (x, y), (y, x):
        if (inverted := _inverted(other)) and not is_rounded(kept, node.output):
            return kept / inverted
    return None


def _negated(x: Value) -> Value | None:
    node = x.produced_only_for_me(ops.Neg, ops.Mul)
    if node is None or node.op is ops.Neg:
        return node.inputs[0] if node else None
    return _beside(node, 1, -1) or _beside(node, 0, -1)


def _inverted(x: Value) -> Value | None:
    node = x.produced_only_for_me(ops.Div, ops.Pow)
    if node is None:
        return None
    return _beside(node, 0, 1) if node.op is ops.Div else _beside(node, 1, -1)


def _beside(node: Node, position: int, number: float) -> Value | None:
    """The other input, if the one at `position` is this number and does not enlarge it."""
    other = node.inputs[1 - position]
    is_match = other.shape == node.output.shape and node.inputs[position].scalar == number
    return other if is_match else None
