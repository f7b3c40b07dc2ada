"""Rounds the weights of a float model to eight bits, which needs no samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis.layers import weight_axes
from canonical.analysis.quantization import DYNAMIC_RANGE_NOTE, QuantizedValue, narrowed
from canonical.ir import Array, Graph, Node, Value
from canonical.ir.memory import view_key
from canonical.ir.types import F32, I8, compact, highest
from canonical.ops.linear import LAYERS
from canonical.rewrite import Knobs, Pass, Phase, Rewriter

# Smaller weights save little space, and their layers, such as the first, are often the most exact.
MIN_WEIGHTS = 1024
# With fewer numbers for each scale, the scales would take most of the space saved.
MIN_WEIGHTS_PER_SCALE = 4

QuantizeWeights = Pass(
    "QuantizeWeights",
    "Stores weights as int8 with a scale for each channel, for dynamic-range kernels.",
    phases=[Phase.PRECISION],
    lossy=True,
)


class _Rounded(NamedTuple):
    original: Array  # It is kept so that no other array takes its address.
    q: Array
    scale: Array


@QuantizeWeights.transform
def quantize_weights(graph: Graph, knobs: Knobs) -> int:
    """
    Before: layer(x, W), or gather(W, i)
    After:  layer(x, D(q)), or gather(q, i)·gather(s, i)

    W is a finite f32 constant of 1,024 numbers or more that only layers and gathers read. Each
    output channel, or each row of a table, gets a scale. An exporter may then pick kernels that
    round x to eight bits as they run.
    """
    count = 0
    # A region reads the weights around it through a Const of its own, and must still share them.
    rounded: dict[object, _Rounded] = {}
    for region in graph.graphs():
        b = Rewriter(region, knobs)
        for weights in [node.output for node in region.nodes if node.op is ops.Const]:
            data, axes = weights.data, {_scaled_axes(user, weights) for user in weights.users}
            if data is None or len(axes) != 1 or (kept := axes.pop()) is None:
                continue
            if _is_worth_rounding(data, kept):
                key = view_key(data), kept
                rounded[key] = rounded.get(key) or _round(data, kept)
                _replace(b, weights, rounded[key])
                count += 1
    graph.notes[DYNAMIC_RANGE_NOTE] = "true"
    return count


def _scaled_axes(reader: Node, weights: Value) -> tuple[int, ...] | None:
    """The axes along which the scale may vary; None if the node does not read them as weights."""
    places = [place for place, x in enumerate(reader.operands) if x is weights]
    if reader.op in LAYERS and places == [1]:
        return (weights.rank + weight_axes(reader)[1],)
    if reader.op is ops.Gather and places == [0]:
        return (reader["axis"],)
    if issubclass(reader.op, ops.Recurrent) and places in ([1], [2]):
        return (0, 1)  # The directions, and the units of each gate.
    return None


def _is_worth_rounding(data: Array, kept: tuple[int, ...]) -> bool:
    # A constant that repeats its elements is smaller as it is.
    if data.dtype != F32 or data.size < MIN_WEIGHTS or compact(data).size < data.size:
        return False
    scales = np.prod([data.shape[axis] for axis in kept])
    return bool(data.size >= MIN_WEIGHTS_PER_SCALE * scales and np.isfinite(data).all())


def _round(data: Array, kept: tuple[int, ...]) -> _Rounded:
    others = tuple(axis for axis in range(data.ndim) if axis not in kept)
    scale = np.abs(data).max(others, keepdims=True) / F32.type(highest(I8))
    # A dead channel rounds to zeros by any scale, and runtimes take only normal numbers.
    is_dead = scale < np.finfo(F32).tiny
    scale = np.where(is_dead, scale[~is_dead].max(initial=0) or F32.type(1), scale)
    return _Rounded(data, np.rint(data / scale).astype(I8), scale)


def _replace(b: Rewriter, weights: Value, rounded: _Rounded) -> None:
    assert weights.node is not None
    origin = b.origin = weights.node.origin
    q, replacements = b.const(rounded.q), {}
    for gather in [user for user in weights.users if user.op is ops.Gather]:
        b.origin = gather.origin
        rows = b.cast(b.like(gather, q), F32)
        replacements[gather.output] = rows * b.like(gather, b.const(rounded.scale))
    if len(replacements) < len(weights.users):
        b.origin = origin
        replacements[weights] = QuantizedValue(q, narrowed(rounded.scale), np.zeros(())).real(b)
    b.replace(replacements)
