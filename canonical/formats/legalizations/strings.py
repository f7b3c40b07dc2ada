"""Moves strings by moving their positions, for runtimes that lack the kernel."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node, Trait, Value
from canonical.ir.types import I32, STRING


class Gathered(NamedTuple):
    """Strings as the tensor that they come from, and the flat i32 position there of each."""

    source: Value
    positions: Value


def has_strings(node: Node) -> bool:
    return any(x.dtype == STRING for x in (*node.inputs, *node.outputs))


def gathers_string_rows(node: Node) -> bool:
    """Both runtimes gather strings soundly only from a vector."""
    return has_strings(node) and node.inputs[0].rank > 1


def gather_moved_positions(b: Builder, node: Node, may_join: bool = True) -> list[Value] | None:
    """Runs an op that only moves elements on their positions, and then gathers the strings.

    Without `may_join`, they must all come from one tensor, or from constants.
    """
    inputs = list(node.inputs)
    if node.op is ops.Pad and len(inputs) == 1:
        inputs.append(b.const(b""))
    traced = {x: _as_gathered(b, x) for x in inputs if x.dtype == STRING}
    sources = list(dict.fromkeys(one.source for one in traced.values()))
    if not may_join and len(sources) > 1 and any(x.data is None for x in sources):
        return None
    vectors = [b.reshape(x, [b.count(x, range(x.rank))]) for x in sources]
    starts = list(itertools.accumulate((b.size(x, 0) for x in vectors[:-1]), initial=0))

    def joined_positions(x: Value) -> Value:
        place = sources.index(traced[x].source)
        return traced[x].positions + starts[place] if place else traced[x].positions

    moved = b.like_all(node, *(joined_positions(x) if x in traced else x for x in inputs))
    joined = b.concat(vectors, 0)
    return [b.gather(joined, positions, 0) for positions in moved]


def _as_gathered(b: Builder, x: Value) -> Gathered:
    """Looks back for a Gather, so that a chain of moves gathers only once."""
    source = _before_reshapes(x)
    gather = source.produced_by(ops.Gather)
    if gather and gather.inputs[0].rank == 1:
        source, positions = _before_reshapes(gather.inputs[0]), b.cast(gather.inputs[1], I32)
    else:
        positions = b.iota(b.count(x, range(x.rank)))
    return Gathered(source, b.reshape(positions, b.sizes(x)))


def _before_reshapes(x: Value) -> Value:
    while x.node and Trait.RESHAPES in x.node.op.traits:
        x = x.node.inputs[0]
    return x
