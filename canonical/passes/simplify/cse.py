"""Computes each value once."""

from __future__ import annotations

from collections.abc import Hashable

from canonical import ops
from canonical.analysis.layers import MAX_COPIED_WEIGHTS
from canonical.ir import Array, Node, Trait, Value
from canonical.ir.memory import view_key
from canonical.ir.strings import elements_key
from canonical.rewrite import EVERY_PHASE, Pass, Rewriter

ShareDuplicates = Pass(
    "ShareDuplicates",
    "Merges ops that have equal inputs and attributes.",
    phases=EVERY_PHASE,
)


@ShareDuplicates.sweep
def share_duplicates(b: Rewriter) -> None:
    """
    Before: a = f(x); b = f(x)
    After:  a = b = f(x)

    f is neither random nor a custom op. Small constants are compared by value. Large ones are equal
    only if they are the same bytes of the file, so that no weights are read.
    """
    first_of: dict[Hashable, Node] = {}
    for node in b.graph.nodes:
        if node.is_erased or (key := _identity(node)) is None:
            continue
        first = first_of.setdefault(key, node)
        if first is not node and not first.is_erased:
            first.origin = (node.origin, first.origin)
            b.replace(dict(zip(node.outputs, first.outputs, strict=True)))


def _identity(node: Node) -> Hashable | None:
    """What two nodes have in common if they compute the same; None if this one is alone."""
    if node.op is ops.Const:
        data = node.output.data
        return _array_identity(data) if data is not None and _is_large(data) else None
    for operand in node.operands:
        if len(operand.users) == 1 and operand.data is None:
            return None
    if Trait.VOLATILE in node.op.traits:
        return None
    operands = map(_value_identity, node.operands)
    either_way = Trait.COMMUTATIVE in node.op.traits
    attrs = tuple(sorted(node.attrs.items()))
    return node.op.name, frozenset(operands) if either_way else tuple(operands), attrs


def _value_identity(value: Value) -> Hashable:
    return value if value.data is None else _array_identity(value.data)


def _array_identity(data: Array) -> Hashable:
    return view_key(data) if _is_large(data) else (data.dtype, data.shape, elements_key(data))


def _is_large(data: Array) -> bool:
    return data.size > MAX_COPIED_WEIGHTS
