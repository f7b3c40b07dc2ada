"""What calibration remembers of the samples. None of it grows with their number."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.calibration.matrices import blocks_of, sampled_rows
from canonical.calibration.placement import Placement, has_weights
from canonical.calibration.samples import Samples
from canonical.ir import Array, Graph, Node, Value
from canonical.ir.types import F32
from canonical.rewrite import Progress
from canonical.runtimes.probe import Probe

# Each channel's values are dealt into this many slots, of which each keeps its extreme.
SLOTS = 256
# The largest values seldom share a slot, so the top quarter of the slots has nearly all of them.
TRUSTED_SLOTS = SLOTS // 4
# Each slot of these keeps the extreme of whole samples.
SAMPLE_SLOTS = 64
# A last axis that is longer, such as a vocabulary, counts as one channel.
MAX_CHANNELS = 8192
# A layer's input moments are taken from about this many rows for each element of a block.
ROWS_PER_ELEMENT = 16
MIN_ROWS = 768
# Rows wait until there are this many, since one large product is faster than many small ones.
BUFFERED_ROWS = 256


def channel_count(x: Value) -> int:
    last = x.shape[-1] if x.rank > 1 else 1
    return last if isinstance(last, int) and 0 < last <= MAX_CHANNELS else 1


class Tail(NamedTuple):
    """The values of a tensor that lie furthest from zero on one side, as magnitudes by channel."""

    # [count, channels]: the largest, in rising order.
    values: Array
    # Whether there were more of them.
    is_truncated: bool
    # [slots, channels]: the largest of each sample.
    peaks: Array


class Extremes:
    """Both tails of a tensor."""

    def __init__(self, channels: int) -> None:
        self.channels, self.rows, self.samples = channels, 0, 0
        self._tails: tuple[Tail, Tail] | None = None
        self._highs, self._lows = np.zeros((2, SLOTS, channels), F32)
        self._peaks, self._troughs = np.zeros((2, SAMPLE_SLOTS, channels), F32)

    def add(self, x: Array) -> None:
        rows = x.reshape(-1, self.channels)
        if not len(rows):
            return
        slot = self.samples % SAMPLE_SLOTS
        sides = (np.maximum, self._highs, self._peaks), (np.minimum, self._lows, self._troughs)
        for extreme, slots, peaks in sides:
            dealt = _dealt(extreme, rows)
            # Each sample starts where the last one stopped, so that short ones fill all slots.
            start = self.rows % SLOTS
            for kept, new in (slots[start:], dealt), (slots, dealt[SLOTS - start :]):
                count = min(len(kept), len(new))
                extreme(kept[:count], new[:count], out=kept[:count])
            extreme(peaks[slot], extreme.reduce(dealt), out=peaks[slot])
        self.rows += len(rows)
        self.samples += 1
        self._tails = None

    @property
    def is_usable(self) -> bool:
        return bool(self.rows and np.isfinite(self._peaks - self._troughs).all())

    @property
    def tails(self) -> tuple[Tail, Tail]:
        """The negative one first."""
        if self._tails is None:
            low = self._tail(-self._lows, -self._troughs)
            self._tails = low, self._tail(self._highs, self._peaks)
        return self._tails

    def _tail(self, slots: Array, peaks: Array) -> Tail:
        filled = slots[: self.rows]
        ranked = np.sort(np.ascontiguousarray(filled.T)).T if peaks.any() else filled[:1]
        values = ranked[-TRUSTED_SLOTS:].copy()
        return Tail(values, self.rows > len(values), peaks[: self.samples])


def _dealt(extreme: np.ufunc, rows: Array) -> Array:
    """Neighbouring pixels, which are often large together, go to different slots."""
    rounds, rest = divmod(len(rows), SLOTS)
    if not rounds:
        return rows
    dealt: Array = extreme.reduce(rows[: rounds * SLOTS].reshape(rounds, SLOTS, -1))
    extreme(dealt[:rest], rows[rounds * SLOTS :], out=dealt[:rest])
    return dealt


class Moments:
    """The mean and covariance of the rows that a layer multiplies by its weights."""

    def __init__(self, layer: Node, sample_count: int) -> None:
        self.rows = 0
        self.blocks = blocks_of(layer)
        wanted = max(MIN_ROWS, ROWS_PER_ELEMENT * (self.blocks[0].stop - self.blocks[0].start))
        self._layer, self._rows_per_sample = layer, math.ceil(wanted / sample_count)
        self._buffer: list[Array] = []
        # Sums are of the rows less a guess at their mean, or a large mean would hide the variance.
        self._guess: Array | None = None
        self._sums: Array = np.zeros((), F32)
        self._nonzeros: Array = np.zeros((), F32)
        self._products = [np.zeros((), F32) for _ in self.blocks]

    def add(self, x: Array, random: np.random.Generator) -> None:
        self._buffer.append(sampled_rows(self._layer, x, self._rows_per_sample, random))
        if sum(rows.shape[1] for rows in self._buffer) >= BUFFERED_ROWS:
            self.flush()

    def flush(self) -> None:
        buffer, self._buffer = self._buffer, []
        if not sum(rows.shape[1] for rows in buffer):
            return
        rows = np.concatenate(buffer, 1)
        self._nonzeros = self._nonzeros + (rows != 0).sum(1)
        if self._guess is None:
            self._guess = rows.mean(1)
        rows -= self._guess[:, None]
        self._sums = self._sums + rows.sum(1)
        for place, block in enumerate(self.blocks):
            part = rows[..., block]
            self._products[place] = self._products[place] + part.mT @ part
        self.rows += rows.shape[1]

    @property
    def mean(self) -> Array:
        """[groups, depth]."""
        assert self._guess is not None
        return np.asarray(self._guess + self._sums / self.rows)

    @property
    def density(self) -> Array:
        """[groups, depth]: the share of rows in which an element is not zero."""
        return self._nonzeros / self.rows

    def covariances(self) -> Iterable[tuple[slice, Array]]:
        """[groups, size, size] for each block of the depth. Blocks are taken to be independent."""
        for block, products in zip(self.blocks, self._products, strict=True):
            offset = self._sums[:, block] / self.rows
            yield block, products / self.rows - offset[:, :, None] * offset[:, None, :]


class Statistics:
    """Of the tensors that `placement` quantizes, and of the inputs of its layers."""

    def __init__(self, graph: Graph, placement: Placement, sample_count: int) -> None:
        observed = [point.observed for point in placement.points]
        self.extremes = {x: Extremes(channel_count(x)) for x in observed}
        layers = [layer for layer in placement.layers if has_weights(layer)]
        self.moments = {layer: Moments(layer, sample_count) for layer in layers}
        # For the input of a softmax: the least that the largest score of a row has been.
        scores = (placement.last_of_chain(point.value) for point in placement.points)
        self.least_tops = {x: math.inf for x in scores if _feeds_softmax(x)}
        inputs = [layer.inputs[0] for layer in layers]
        self._watched = list(dict.fromkeys([*observed, *inputs, *self.least_tops]))
        self._probe, self._random = Probe(graph, self._watched), np.random.default_rng(0)
        self._done, self._total = 0, sample_count

    def add(self, samples: Samples, progress: Progress) -> None:
        """Runs the float model once on each."""
        with np.errstate(all="ignore"):  # A tensor that overflows is found later, and left alone.
            for sample in samples:
                self._add(dict(zip(self._watched, self._probe.run(sample), strict=True)))
                self._done += 1
                progress.advanced("measuring ranges", self._done, self._total)
            for moments in self.moments.values():
                moments.flush()

    def _add(self, arrays: Mapping[Value, Array]) -> None:
        for x, seen in self.extremes.items():
            seen.add(arrays[x])
        for layer, moments in self.moments.items():
            moments.add(arrays[layer.inputs[0]], self._random)
        for x, least in self.least_tops.items():
            self.least_tops[x] = float(arrays[x].max(-1, initial=-np.inf).min(initial=least))


def _feeds_softmax(x: Value) -> bool:
    reader = x.only_user
    return reader is not None and reader.op is ops.Softmax and reader["axis"] == x.rank - 1
