"""Copies of a tensor that a runtime keeps, so that it does not see a pattern that it gets wrong."""

from __future__ import annotations

from collections.abc import Iterable

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.types import BOOL


def copy_of(b: Builder, x: Value) -> Value:
    """A runtime would drop an Identity, or a product with 1."""
    return b.emit(ops.Or, x, x) if x.dtype == BOOL else b.maximum(x, x)


def read_copies_of(b: Builder, node: Node, values: Iterable[Value]) -> list[Value]:
    """The node again, with a copy in the place of each of these inputs."""
    copies = {x: copy_of(b, x) for x in values}
    return b.like_all(node, *(copies.get(x, x) for x in node.inputs))


def read_a_copy(b: Builder, node: Node) -> list[Value]:
    """The node again, on a copy of its first input."""
    return b.like_all(node, copy_of(b, node.inputs[0]))
