"""Copies the body of a loop once for each step."""

from __future__ import annotations

from canonical.analysis.trip_counts import CountedLoop
from canonical.builder import Builder
from canonical.ir import Node, Value, known

MAX_UNROLLED_NODES = 20_000


def unrolled(b: Builder, node: Node) -> list[Value] | None:
    """A While's results with no loop, if its number of steps is constant and not too large."""
    loop = CountedLoop(b, node)
    steps = loop.step_count
    if steps is None:
        return _stepped(b, node)
    if steps * len(loop.body.all_nodes()) > MAX_UNROLLED_NODES:
        return None
    count = len(node.outputs)
    state, invariants = node.inputs[:count], node.inputs[count:]
    rows: dict[int, list[Value]] = {
        place: []
        for place in range(count)
        if steps > 0 and loop.stacked_row(place) and state[place].shape[0] == steps
    }
    # Rows that fill a variable are joined at the end, in place of being written one by one.
    wanted = [loop.stacked_row(p) if p in rows else None for p in range(count)]
    outputs = [row or result for row, result in zip(wanted, loop.body.outputs, strict=True)]
    for _ in range(steps):
        results = b.inline(loop.body, [*state, *invariants], outputs)
        for place, written in rows.items():
            written.append(results[place])
        state = [state[place] if place in rows else x for place, x in enumerate(results)]
    return [b.concat(rows[place], 0) if place in rows else x for place, x in enumerate(state)]


def _stepped(b: Builder, node: Node) -> list[Value] | None:
    """For a loop that counts in some other way: steps for as long as its condition folds."""
    test, body, count = node["condition"], node["body"], len(node.outputs)
    state, invariants = node.inputs[:count], node.inputs[count:]
    for _ in range(MAX_UNROLLED_NODES // max(len(body.all_nodes()), 1) + 1):
        goes_on = known(b.inline(test, [*state, *invariants])[0])
        if goes_on is None or not goes_on:
            return None if goes_on is None else state
        state = b.inline(body, [*state, *invariants])
    return None
