"""Finds what a While does by its count of turns, which an ONNX Loop can do for it."""

from __future__ import annotations

from canonical import ops
from canonical.ir import Node, Value
from canonical.ir.types import I32, I64


def collected_rows(loop: Node) -> dict[int, Value]:
    """For each state that only has its n-th row replaced at the n-th turn, that row.

    These become scan outputs, since a ScatterND would copy the whole state at every turn.
    """
    test, step = loop["condition"], loop["body"]
    counters = {step.inputs[position] for position in _counters(loop)}
    rows = {}
    for position, (old, new) in enumerate(zip(step.inputs, step.outputs, strict=False)):
        write = old.only_user
        if write is None or write.op is not ops.ScatterND or write["combine"] != "replace":
            continue
        whole, place, row = write.inputs
        is_private = list(new.users.values()) == [1] and not test.inputs[position].users
        if write.output is new and whole is old and is_private and old.users[write] == 1:
            while reshape := place.produced_by(ops.Reshape, ops.Unsqueeze):
                place = reshape.inputs[0]
            if place in counters:
                rows[position] = row
    return rows


def turn_count(loop: Node) -> int | None:
    """How often the loop runs, if it only compares counters with constants."""
    test = loop["condition"]
    counters = {test.inputs[position] for position in _counters(loop)}
    limits = []
    for node in test.nodes:
        if node.op is ops.Less and node.inputs[0] in counters:
            limits.append(node.inputs[1].scalar)
        elif node.op is not ops.Const and not (node.op is ops.And and _joins_tests(node)):
            return None
    return None if None in limits else min(limits, default=None)


def _joins_tests(conjunction: Node) -> bool:
    return all(x.produced_by(ops.Less, ops.And) for x in conjunction.inputs)


def _counters(loop: Node) -> list[int]:
    """The positions of the states that hold the number of turns so far."""
    states = enumerate(zip(loop.inputs, loop["body"].inputs, loop["body"].outputs, strict=False))
    return [n for n, (first, old, new) in states if first.scalar == 0 and _is_successor(new, old)]


def _is_successor(new: Value, old: Value) -> bool:
    add = None if old.rank or old.dtype not in (I32, I64) else new.produced_by(ops.Add)
    return add is not None and old in add.inputs and any(x.scalar == 1 for x in add.inputs)
