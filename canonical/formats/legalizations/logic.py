"""Bool ops as comparisons of numbers, for runtimes that lack them or get them wrong."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.types import F32


def logic_on_floats(b: Builder, node: Node) -> Value:
    """For Not, And, Or, Xor, Equal and NotEqual."""
    x, *others = (b.cast(operand, F32) for operand in node.inputs)
    if node.op is ops.Not:
        return b.less(x, 0.5)
    (y,) = others
    if node.op in (ops.And, ops.Or):
        return b.less(1.5 if node.op is ops.And else 0.5, x + y)
    return b.equal(x, y) if node.op is ops.Equal else b.equal(x + y, 1)


def compare_with_zero(b: Builder, cast: Node) -> Value:
    """For a Cast to bool."""
    return b.emit(ops.NotEqual, cast.inputs[0], 0)
