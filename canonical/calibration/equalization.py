"""Scales channels so that each uses the whole range of its tensor.

A layer divides an output channel by s, and the layers that read the channel multiply by s again.
The ops between must not mind: f(x/s) = f(x)/s. The first layer loses nothing, since its weights
have a scale for each output channel.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

import numpy as np

from canonical import ops
from canonical.analysis.layers import keeps_channels_whole
from canonical.calibration.matrices import as_matrices, mean_by_output
from canonical.calibration.placement import Placement, Point, has_own_weights
from canonical.calibration.ranges import Divisors, channel_reach
from canonical.calibration.scores import scores_behind
from canonical.calibration.statistics import Moments, Statistics, channel_count
from canonical.ir import Array, Graph, Node, Value
from canonical.ir.types import F32

# No channel is magnified by more than the reciprocal of this.
MIN_DIVISOR = 2.0**-12
# A channel that the samples never woke may wake later, by this many of its standard deviations.
WAKING_SPREAD = 0.5
# A channel that one sample alone woke must not widen the range of all by more than this.
MAX_SURPRISE = 2
# The peak of n values is unsure, so a channel is left room for 1 + this/√n times as much.
PEAK_DOUBT = 4
# The channel that stands for all which must keep their scale.
_PINNED = 0
# They treat each channel alone, and commute with a positive scale.
_BY_CHANNEL = (ops.Relu, ops.LeakyRelu, ops.PRelu, ops.MaxPool, ops.AvgPool, ops.Resize, ops.Neg)
_REDUCTIONS = (ops.ReduceMean, ops.ReduceSum, ops.ReduceMax, ops.ReduceMin)
_ONE = np.ones((), F32)


class Channels:
    """Numbers the channels of all tensors. Those that must be scaled alike get one number."""

    def __init__(self, graph: Graph, placement: Placement, layers: Collection[Node]) -> None:
        self._parents = [_PINNED]
        self._numbers: dict[Value, Array] = {}
        self._observed = {point.observed for point in placement.points}
        for node in graph.nodes:
            if node in layers and has_own_weights(node):
                if channel_count(node.output) == node.output.shape[-1]:
                    self._numbers[node.output] = self._fresh(channel_count(node.output))
            elif (numbers := self._through(node)) is not None:
                self._numbers[node.output] = numbers
            else:
                self._pin(node.inputs)
        self._pin(graph.outputs)
        # They are compared with the float model's, as outputs are.
        self._pin(x for scores in scores_behind(graph).values() for x in scores)
        self._pin(x for x in self._observed if x.rank < 2 or channel_count(x) != x.shape[-1])
        self.count = len(self._parents)
        roots = np.array([self._root(number) for number in range(self.count)])
        self.numbers = {x: roots[numbers] for x, numbers in self._numbers.items()}

    def _fresh(self, count: int) -> Array:
        numbers = np.arange(count) + len(self._parents)
        self._parents += numbers.tolist()
        return numbers

    def _root(self, number: int) -> int:
        parents = self._parents
        while parents[number] != number:
            parents[number] = number = parents[parents[number]]
        return number

    def _join(self, these: Array, those: Array) -> None:
        for one, other in np.broadcast(these, those):
            low, high = sorted((self._root(one), self._root(other)))
            self._parents[high] = low

    def _pin(self, values: Iterable[Value]) -> None:
        for x in values:
            if x in self._numbers:
                self._join(self._numbers[x], np.asarray(_PINNED))

    def _of(self, x: Value) -> Array:
        size = x.shape[-1] if x.rank and isinstance(x.shape[-1], int) else 1
        return self._numbers.get(x, np.full(size, _PINNED))

    def _through(self, node: Node) -> Array | None:
        """The numbers of the result's channels, if the node commutes with their scaling."""
        scaled = [x for x in node.inputs if x in self._numbers]
        if not scaled or len(node.outputs) > 1 or node.output.rank < 2:
            return None
        x, y = scaled[0], node.output
        if not isinstance(y.shape[-1], int):
            return None
        if node.op is ops.Concat and node["axis"] == y.rank - 1:
            return np.concatenate([self._of(part) for part in node.inputs])
        if keeps_channels_whole(node):
            return np.tile(self._numbers[x], y.shape[-1] // len(self._numbers[x]))
        if any(one.shape[-1] != y.shape[-1] for one in scaled):
            return None
        if node.op is ops.Mul and node.inputs[0] is not node.inputs[1]:
            # The larger factor is the signal, and the other one its gate.
            signal = next((one for one in scaled if one.shape == y.shape), x)
            self._pin(one for one in scaled if one is not signal)
            return self._numbers[signal]
        if node.op in (ops.Add, ops.Sub, ops.Maximum, ops.Minimum, ops.Concat):
            for other in node.inputs:
                self._join(self._numbers[x], self._of(other))
            return self._numbers[x]
        is_first = scaled == node.inputs[:1]
        return self._numbers[x] if is_first and self._spares_channels(node) else None

    def _spares_channels(self, node: Node) -> bool:
        last = node.inputs[0].rank - 1
        if node.op is ops.Clamp:
            # A magnified channel meets the bound sooner, but never within the range it was given.
            return bool(node["low"] == 0 and node.output in self._observed)
        if node.op in _REDUCTIONS:
            return last not in node["axes"]
        if node.op in (ops.Pad, ops.MirrorPad):
            return len(node.inputs) == 1 and (node["before"][-1], node["after"][-1]) == (0, 0)
        if node.op is ops.Transpose:
            return bool(node["perm"][-1] == last)
        return node.op in _BY_CHANNEL


class Equalization:
    """For each tensor, by what its channels could be divided without widening any range."""

    def __init__(
        self,
        graph: Graph,
        placement: Placement,
        layers: Collection[Node],
        statistics: Statistics,
    ) -> None:
        channels = Channels(graph, placement, layers)
        self._numbers = channels.numbers
        # By channel number: with all samples, and without the largest.
        self._shares = np.zeros((2, channels.count))
        spreads = np.zeros(channels.count)
        for layer in layers:
            if layer.output in self._numbers and layer in statistics.moments:
                spread = _spread(layer, statistics.moments[layer]) * WAKING_SPREAD
                np.maximum.at(spreads, self._numbers[layer.output], spread)
        spreads[_PINNED] = 0
        for point in placement.points:
            numbers, seen = self._numbers.get(point.observed), statistics.extremes[point.observed]
            if numbers is None or not seen.is_usable or not _limits_channels(point, placement):
                continue
            room = 1 + PEAK_DOUBT / math.sqrt(seen.rows)
            for left_out, shares in enumerate(self._shares):
                reach = channel_reach(seen, left_out)
                if not left_out:
                    widest = reach.max(1, keepdims=True)
                is_rectified = not widest[0].any()
                if is_rectified and len(numbers) == seen.channels:
                    reach[1] = np.maximum(reach[1], spreads[numbers])
                np.maximum.at(shares, numbers, _shares(reach * room, widest))
        self._shares[self._shares == 0] = 1
        self._shares[:, _PINNED] = 1

    def divisors(self, x: Value, strength: float) -> Divisors:
        """A strength of 0 changes nothing, and one of 1 makes all channels equally wide."""
        if x not in self._numbers or not strength:
            return Divisors(_ONE, _ONE)
        actual, unaware = (self._shares[:, self._numbers[x]] ** strength).astype(F32)
        return Divisors(actual, unaware.clip(actual / MAX_SURPRISE, actual))


def _limits_channels(point: Point, placement: Placement) -> bool:
    """A part of a concatenation may grow to the range of the whole, unless a clamp would cut it."""
    is_clamped = point.observed.produced_by(ops.Clamp) is not None
    return is_clamped or not placement.is_only_concatenated(point.value)


def _shares(reach: Array, widest: Array) -> Array:
    """How much of the tensor's range each channel needs."""
    if not widest.any():
        return np.ones(reach.shape[1])
    shares = np.divide(reach, widest, out=np.zeros_like(reach), where=widest > 0)
    return np.asarray(shares.max(0).clip(MIN_DIVISOR, 1))


def _spread(layer: Node, moments: Moments) -> Array:
    """The standard deviation of each output channel, before any rectifier."""
    assert layer.inputs[1].data is not None
    matrices = as_matrices(layer, layer.inputs[1].data)
    variances = sum(
        (matrices[:, block] * (covariance @ matrices[:, block])).sum(1)
        for block, covariance in moments.covariances()
    )
    return np.asarray(np.sqrt(np.maximum(mean_by_output(layer, np.asarray(variances)), 0)))
