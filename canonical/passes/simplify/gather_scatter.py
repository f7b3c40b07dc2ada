"""Simplifies scatters and gathers. Most gathers come from shape arithmetic."""

from __future__ import annotations

import bisect
import itertools
import math

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Array, Node, Trait, Value
from canonical.ir.evaluate import SHORT
from canonical.ir.types import I64
from canonical.rewrite import Pass, Phase

# How many ops an element is traced back through.
_MAX_TRACED = 12

SimplifyGather = Pass(
    "SimplifyGather",
    "Merges gathers with the reshapes and concats around them.",
    phases=[Phase.FOLD],
)
SimplifyScatter = Pass(
    "SimplifyScatter",
    "Turns a scatter of every element of some rows into a scatter of whole rows.",
    phases=[Phase.FOLD],
)


@SimplifyGather.rule(Trait.RESHAPES)
def gather_a_vector(b: Builder, reshape: Node) -> Value | None:
    """
    Before: unsqueeze(gather(x, i))
    After:  gather(x, [i])

    i is a constant scalar, and both ops work on the same axis.
    """
    gather = reshape.inputs[0].produced_only_for_me(ops.Gather)
    if gather is None or gather.inputs[1].rank or gather.inputs[1].data is None:
        return None
    x, position = gather.inputs
    result = b.like(gather, x, b.unsqueeze(position, [0]))
    return result if result.shape == reshape.output.shape and result.shape != x.shape else None


@SimplifyGather.rule(ops.Gather)
def gather_an_inserted_axis(b: Builder, gather: Node) -> Value | None:
    """
    Before: gather(unsqueeze(x), 0)
    After:  x

    The gather is along the inserted axis.
    """
    x, position = gather.inputs
    if x.node is None or Trait.RESHAPES not in x.node.op.traits or position.scalar != 0:
        return None
    source = x.node.inputs[0]
    is_whole = x.shape[gather["axis"]] == 1 and position.shape in ((), (1,))
    return source if is_whole and source.shape == gather.output.shape else None


@SimplifyGather.rule(ops.Gather, ops.Slice)
def pick_one_element(b: Builder, node: Node) -> Value | None:
    """
    Before: (stack(h, w)·2)[1]
    After:  w·2

    The tensor holds a few integers, as a shape does, and was put together from scalars.
    """
    y = node.output
    if y.dtype.kind != "i" or _short_size(y) != 1 or _short_size(node.inputs[0]) < 2:
        return None
    element = _traced(b, node, y, 0, _MAX_TRACED)
    return None if element is None else b.reshape_to(element, y.shape)


def _short_size(x: Value) -> int:
    """The number of elements if it is known and small, and otherwise 0."""
    size = 0 if x.static_shape is None else math.prod(x.static_shape)
    return size if size <= SHORT else 0


def _places(x: Value, start: int = 0) -> Array:
    return np.arange(start, start + _short_size(x)).reshape(x.static_shape or ())


def _element(b: Builder, x: Value, place: int, budget: int) -> Value | None:
    if x.data is not None:
        return b.const(x.data.flat[place])
    if not x.rank:
        return x
    traced = _traced(b, x.node, x, place, budget) if x.node and budget else None
    return traced or (b.reshape(x, []) if _short_size(x) == 1 else None)


def _traced(b: Builder, node: Node, y: Value, place: int, budget: int) -> Value | None:
    """The scalar at a flat place in the node's result y, if the node only moves or computes."""
    if node.has_runtime_sizes or not all(map(_short_size, node.inputs)):
        return None
    if node.op is ops.Cast or issubclass(node.op, ops.Binary):
        # Halving the budget at a fork keeps the whole search small.
        budget = (budget - 1) // max(1, sum(x.data is None for x in node.inputs))
        places = (np.broadcast_to(_places(x), _places(y).shape).flat[place] for x in node.inputs)
        found = [_element(b, x, n, budget) for x, n in zip(node.inputs, places, strict=True)]
        scalars = [scalar for scalar in found if scalar is not None]
        return b.like(node, *scalars) if len(scalars) == len(found) else None
    # Number the elements of all the inputs, and run the op on the numbers to see where each goes.
    starts = list(itertools.accumulate(map(_short_size, node.inputs), initial=0))
    arrays = list(map(_places, node.inputs, starts))
    if node.op is ops.Gather and (positions := node.inputs[1].data) is not None:
        if not all(n in range(arrays[0].shape[node["axis"]]) for n in positions.flat):
            return None
        arrays[1] = positions
    elif Trait.MOVES not in node.op.traits:
        return None
    moved = node.op.run(*arrays, **node.attrs)
    if isinstance(moved, list):
        moved = moved[node.outputs.index(y)]
    source = int(np.ravel(moved)[place])
    which = bisect.bisect(starts, source) - 1
    return _element(b, node.inputs[which], source - starts[which], budget - 1)


@SimplifyGather.rule(ops.Concat)
def merge_adjacent_gathers(b: Builder, concat: Node) -> Value | None:
    """
    Before: concat(gather(x, i), gather(x, j))
    After:  gather(x, concat(i, j))

    i and j are constant vectors, and all three ops work on the same axis.
    """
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


@SimplifyScatter.rule(ops.ScatterND)
def scatter_whole_slices(b: Builder, node: Node) -> Value | None:
    """
    Before: scatter(x, [(i, 0), …, (i, n − 1)], updates)
    After:  scatter(x, [(i)], reshape(updates))

    The positions are constant, and the axis has size n. The updates keep their order, so positions
    may repeat wherever they could before.
    """
    x, positions, updates = node.inputs
    if positions.data is None or (depth := positions.data.shape[-1]) < 2:
        return None
    length, rows = x.shape[depth - 1], positions.data.reshape(-1, depth)
    if not isinstance(length, int) or not length or len(rows) % length:
        return None
    runs = rows.reshape(-1, length, depth)
    starts = runs[:, :1, :-1]
    if (runs[..., -1] != np.arange(length)).any() or (runs[..., :-1] != starts).any():
        return None
    slices = b.reshape_to(updates, (len(runs), *x.shape[depth - 1 :]))
    return slices and b.like(node, x, b.const(starts[:, 0].copy()), slices)
