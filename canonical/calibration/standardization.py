"""Standardizes the features that enter the first layers and leave the last, where that pays.

A tensor has one scale, so a feature in the thousands would leave no digit to one below 1. Between
two layers equalization prevents that. At the ends it takes arithmetic in floats.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis import layers as layer_analysis
from canonical.calibration import matrices
from canonical.calibration.placement import has_own_weights
from canonical.calibration.samples import Samples
from canonical.calibration.statistics import channel_count
from canonical.ir import Array, Graph, Node, Value
from canonical.ir.types import F32, F64
from canonical.ops.windows import is_unpadded
from canonical.rewrite import Knobs, Rewriter
from canonical.runtimes.probe import Probe

# Two more ops are worth it if they divide the power of the rounding noise by this.
MIN_GAIN = 4
# No range is taken to be wider than this many standard deviations, so rare features stay in bounds.
MAX_DEVIATIONS = 8
# A softmax hardly notices a score that lies further below the largest.
SOFTMAX_DEPTH = 10


class _Features(NamedTuple):
    """By channel."""

    mean: Array
    deviation: Array
    low: Array
    high: Array


class _Map(NamedTuple):
    """x = standard·scale + shift."""

    scale: Array
    shift: Array


def standardize_ends(graph: Graph, layers: Collection[Node], samples: Samples) -> None:
    """Rewrites the graph in place, to one with the same results."""
    firsts, lasts = _outer_layers(graph, layers)
    watched = list(dict.fromkeys([*(x.inputs[0] for x in firsts), *(x.output for x in lasts)]))
    if not watched:
        return
    probe = Probe(graph, watched)
    seen = dict(zip(watched, _features(watched, map(probe.run, samples)), strict=True))
    b = Rewriter(graph, Knobs())
    for layer in dict.fromkeys([*firsts, *lasts]):
        before = _input_map(layer, seen.get(layer.inputs[0])) if layer in firsts else None
        after = _output_map(layer, seen.get(layer.output)) if layer in lasts else None
        if before or after:
            b.origin = layer.origin
            b.replace({layer.output: _standardized(b, layer, before, after)})


def _outer_layers(graph: Graph, layers: Collection[Node]) -> tuple[list[Node], list[Node]]:
    after_layer: set[Value] = set()
    for node in graph.nodes:
        if node in layers or not after_layer.isdisjoint(node.inputs):
            after_layer.update(node.outputs)
    before_layer: set[Value] = set()
    for node in reversed(graph.nodes):
        if node in layers or not before_layer.isdisjoint(node.outputs):
            before_layer.update(node.inputs)

    own = list(filter(has_own_weights, layers))
    firsts = [x for x in own if x.inputs[0] not in after_layer and _has_channels(x.inputs[0])]
    lasts = [x for x in own if x.output not in before_layer and _has_channels(x.output)]
    # A rectifier or a saturating function needs only a part of the range, which must stay in place.
    bounded = (ops.Relu, ops.Clamp, ops.Sigmoid, ops.Tanh)
    return firsts, [x for x in lasts if not any(user.op in bounded for user in x.output.users)]


def _has_channels(x: Value) -> bool:
    return channel_count(x) == x.shape[-1]


def _features(values: list[Value], runs: Iterable[list[Array]]) -> list[_Features | None]:
    counts = [0] * len(values)
    totals = [np.zeros((2, channel_count(x))) for x in values]
    bounds = [np.full((2, channel_count(x)), np.inf) for x in values]
    with np.errstate(all="ignore"):
        for arrays in runs:
            for place, array in enumerate(arrays):
                # Channels first, since NumPy is slow to reduce many rows of few channels.
                rows = np.array(array.reshape(-1, array.shape[-1]).T, F64, order="C")
                counts[place] += rows.shape[1]
                totals[place] += rows.sum(1), np.einsum("ij,ij->i", rows, rows)
                ends = rows.min(1, initial=np.inf), -rows.max(1, initial=-np.inf)
                bounds[place] = np.minimum(bounds[place], ends)
    found: list[_Features | None] = []
    for count, (sums, squares), (low, negated_high) in zip(counts, totals, bounds, strict=True):
        if count and np.isfinite(squares).all():
            deviation = np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 0))
            found.append(_Features(sums / count, deviation, low, -negated_high))
        else:
            found.append(None)
    return found


def _input_map(layer: Node, seen: _Features | None) -> _Map | None:
    """Zeros that pad a shifted input would no longer stand for zero."""
    assert layer.inputs[1].data is not None
    squares = np.square(matrices.as_matrices(layer, layer.inputs[1].data), dtype=F64).sum(2)
    gains = squares.reshape(channel_count(layer.inputs[0]), -1).sum(1)
    may_shift = layer.op is ops.MatMul or (layer.op is ops.Conv and is_unpadded(layer["padding"]))
    return _best_map(seen, gains, may_shift)


def _output_map(layer: Node, seen: _Features | None) -> _Map | None:
    """Left as they are, the scores of a softmax need no range far below their largest."""
    is_score = any(user.op is ops.Softmax for user in layer.output.users)
    floor = seen.low.max() - SOFTMAX_DEPTH if seen and is_score else -np.inf
    return _best_map(seen, 1, floor=floor)


def _best_map(
    seen: _Features | None, gains: Array | float, may_shift: bool = True, floor: float = -np.inf
) -> _Map | None:
    """`gains` say how much each channel's noise counts. Without a map, `floor` bounds the range."""
    if seen is None:
        return None
    shift = seen.mean if may_shift else np.zeros_like(seen.mean)
    reach = np.maximum(seen.high - shift, shift - seen.low)
    scale = np.maximum(np.hypot(seen.deviation, seen.mean - shift), reach / MAX_DEVIATIONS)
    is_constant = reach <= np.abs(seen.mean) * np.finfo(F32).eps * MAX_DEVIATIONS
    if is_constant.all():
        return None
    # A feature that never changed, such as a rare category, gets the scale of a usual one.
    scale = np.where(is_constant, np.median(scale[~is_constant]), scale)
    span = _span(np.maximum(seen.low, floor), seen.high)
    new_span = _span((seen.low - shift) / scale, (seen.high - shift) / scale)
    noise, new_noise = (
        np.sum(gains * step**2 * np.ones_like(scale)) for step in (span, new_span * scale)
    )
    return _Map(scale.astype(F32), shift.astype(F32)) if noise > MIN_GAIN * new_noise else None


def _span(lows: Array, highs: Array) -> float:
    return float(highs.max(initial=0) - lows.min(initial=0))


def _standardized(b: Rewriter, layer: Node, before: _Map | None, after: _Map | None) -> Value:
    x, weights = layer.inputs[0], layer.inputs[1].data
    assert weights is not None
    products = matrices.as_matrices(layer, weights.astype(F64))
    bias = layer_analysis.bias_of(layer)
    if before:
        shift = matrices.along_depth(layer, before.shift)[:, None] @ products
        bias = bias + matrices.mean_by_output(layer, shift[:, 0])
        products = products * matrices.along_depth(layer, before.scale)[..., None]
        x = (x - before.shift if before.shift.any() else x) * (1 / before.scale)
    if after:
        bias = (bias - after.shift) / after.scale
        products = products / matrices.along_columns(layer, after.scale)
    weights = matrices.as_weights(layer, products.astype(F32))
    y = b.emit(layer.op, x, weights, bias.astype(F32), **layer.attributes)
    return y * after.scale + after.shift if after else y
