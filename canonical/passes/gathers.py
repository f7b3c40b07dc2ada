"""Simplifies gathers, most of which come from shape arithmetic."""

from __future__ import annotations

import itertools

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node, Trait, Value
from canonical.ir.evaluate import SHORT
from canonical.ir.types import I64
from canonical.rewrite import Pass, Phase

SimplifyGather = Pass(
    "SimplifyGather",
    "Merges gathers with the reshapes and concats around them.",
    phases=[Phase.FOLD],
    counterparts=(
        "EliminateGatherUnsqueeze",
        "EliminateUnsqueezeGather",
        "GroupedGatherElimination",
        "GatherNegativeConstIndicesNormalize",
    ),
)


@SimplifyGather.rule(Trait.RESHAPES)
def gather_a_vector(b: Builder, reshape: Node) -> Value | None:
    """unsqueeze(gather(x, i)) → gather(x, [i]), for a constant scalar i and the same axis."""
    gather = reshape.inputs[0].produced_only_for_me(ops.Gather)
    if gather is None or gather.inputs[1].rank or gather.inputs[1].data is None:
        return None
    x, position = gather.inputs
    result = b.like(gather, x, b.unsqueeze(position, [0]))
    return result if result.shape == reshape.output.shape != x.shape else None


@SimplifyGather.rule(ops.Gather)
def gather_an_inserted_axis(b: Builder, gather: Node) -> Value | None:
    """gather(unsqueeze(x), 0) → x, along the inserted axis."""
    x, position = gather.inputs
    if x.node is None or Trait.RESHAPES not in x.node.op.traits or position.scalar != 0:
        return None
    source = x.node.inputs[0]
    is_whole = x.shape[gather["axis"]] == 1 and position.shape in ((), (1,))
    return source if is_whole and source.shape == gather.output.shape else None


@SimplifyGather.rule(ops.Gather, ops.Slice)
def pick_from_a_concat(b: Builder, node: Node) -> Value | None:
    """concat(a, b, c)[1] → b, for a short vector and positions that make up one of its parts."""
    concat = node.inputs[0].produced_by(ops.Concat)
    shape = concat.output.static_shape if concat else None
    if concat is None or shape is None or len(shape) != 1 or shape[0] > SHORT:
        return None
    if any(operand.data is None for operand in node.operands[1:]):
        return None
    if node.op is ops.Gather:
        picked = b.elements(node.inputs[1])
    else:
        picked = list(range(shape[0])[node["starts"][0] : node["stops"][0] : node["steps"][0]])
    start = 0
    for part in concat.inputs:
        (length,) = part.static_shape or (SHORT,)
        if picked == list(range(start, start + length)):
            return b.reshape_to(part, node.output.shape)
        start += length
    return None


@SimplifyGather.rule(ops.Concat)
def merge_adjacent_gathers(b: Builder, concat: Node) -> Value | None:
    """concat(gather(x, i), gather(x, j)) → gather(x, [i, j]), for constant vectors on one axis."""
    axis = concat["axis"]

    def table(part: Value) -> Value | None:
        gather = part.produced_only_for_me(ops.Gather)
        if gather is None or gather["axis"] != axis or gather.inputs[1].rank != 1:
            return None
        return None if gather.inputs[1].data is None else gather.inputs[0]

    parts: list[Value] = []
    for x, group in itertools.groupby(concat.inputs, table):
        run = list(group)
        if x is not None and len(run) > 1:
            positions = [part.node.inputs[1] for part in run if part.node]
            if len({vector.dtype for vector in positions}) > 1:
                positions = [b.cast(vector, I64) for vector in positions]
            run = [b.gather(x, b.concat(positions, 0), axis)]
        parts += run
    return b.concat(parts, axis) if len(parts) < len(concat.inputs) else None
