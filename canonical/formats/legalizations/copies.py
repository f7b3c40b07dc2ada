"""Copies of a tensor that a runtime keeps, so that it does not see a pattern that it gets wrong."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.types import BOOL


def copy_of(b: Builder, x: Value) -> Value:
    """A runtime would drop an Identity, or a product with 1."""
    return b.emit(ops.Or, x, x) if x.dtype == BOOL else b.maximum(x, x)


def is_copy(node: Node) -> bool:
    return node.op in (ops.Or, ops.Maximum) and node.inputs[0] is node.inputs[1]


def read_a_copy(b: Builder, node: Node) -> list[Value]:
    """The node again, on a copy of its first input."""
    return b.like_all(node, copy_of(b, node.inputs[0]))
