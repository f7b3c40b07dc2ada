"""Removes the broadcasts that elementwise ops do not need."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import InvalidGraphError
from canonical.ir import Node, Trait, Value
from canonical.ir.types import broadcast_shapes, compact
from canonical.rewrite import Pass, Phase, only_with

RemoveBroadcast = Pass(
    "RemoveBroadcast",
    "Removes a broadcast before an elementwise op, which broadcasts its inputs itself.",
    phases=[Phase.RECOGNIZE, Phase.FOLD],
)


@RemoveBroadcast.rule(Trait.ELEMENTWISE)
def remove_broadcast(b: Builder, node: Node) -> Value | None:
    """
    Before: f(broadcast(x), y)
    After:  f(x, y)

    f is elementwise, and its result keeps its shape. A constant that repeats its elements along an
    axis is reduced to one of them in the same way.
    """
    if not (issubclass(node.op, ops.Binary) or node.op is ops.Select):
        return None
    for position, operand in enumerate(node.inputs):
        if (small := _before_broadcast(b, operand)) is None:
            continue
        inputs = [*node.inputs[:position], small, *node.inputs[position + 1 :]]
        if _broadcast_to_same(inputs, node.output):
            return b.like(node, *inputs)
    return None


@RemoveBroadcast.rule(Trait.ELEMENTWISE)
@only_with(ops.Broadcast)
def fold_under_broadcast(b: Builder, node: Node) -> Value | None:
    """
    Before: f(broadcast(c), d)
    After:  broadcast(f(c, d))

    f is elementwise, and c and d are constant scalars. f may also have no d.
    """
    spreads = [x.produced_by(ops.Broadcast) for x in node.inputs if x.rank or x.data is None]
    spread = spreads[0] if len(spreads) == 1 else None
    if spread is None or (source := spread.inputs[0]).data is None or source.rank:
        return None
    if Trait.KEEPS_CONSTANTS in node.op.traits:
        return None
    element = b.like(node, *[source if x is spread.output else x for x in node.inputs])
    return b.like(spread, element)


def _before_broadcast(b: Builder, x: Value) -> Value | None:
    if spread := x.produced_by(ops.Broadcast):
        return spread.inputs[0]
    if (data := x.data) is not None and 0 in data.strides and compact(data).size < data.size:
        stored = compact(data)
        return b.const(stored.reshape(()) if stored.size == 1 else stored)
    return None


def _broadcast_to_same(inputs: list[Value], result: Value) -> bool:
    shape = inputs[0].shape
    try:
        for x in inputs[1:]:
            shape = broadcast_shapes(shape, x.shape)
    except InvalidGraphError:
        return False
    return shape == result.shape
