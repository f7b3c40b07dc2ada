"""Chooses a tensor's range by its error, and makes a scale and zero point of it.

A narrower range rounds every value more finely, but clips the few that lie outside: those that
the samples showed, and those that later inputs will bring.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from canonical.calibration.statistics import Extremes, Tail
from canonical.ir import Array
from canonical.ir.types import F32, F64

# The decay of a tail is read from this many of the samples' peaks.
TOP_PEAKS = 8
# As in a normal distribution, a tail falls off faster beyond the peaks than among them, and ever
# faster: the odds of a further x decays are e^(−x − CURVATURE·x²).
THINNING = 0.7
CURVATURE = 0.5
# Only the largest values can be worth clipping.
MAX_CLIPPED = 2048
# Beside weights of eight bits, the sixteenth bit of an activation is better spent on room.
HEADROOM_OF_16_BITS = 2
# The bounds that are tried, as multiples of the largest magnitude seen.
_MULTIPLES = np.geomspace(1 / 8, 4, 101)
_UNBOUNDED = (-np.inf, np.inf)


class Scheme(NamedTuple):
    bits: int
    # Whether the zero point must be 0, as it must in TFLite's 16-bit kernels and in TensorRT.
    is_symmetric: bool = False

    @property
    def steps(self) -> int:
        return int(2**self.bits - 1)


class Quantizer(NamedTuple):
    """Stands for scale·n, for each whole n from `low` to `high`."""

    scale: float
    low: int
    high: int

    @property
    def span(self) -> float:
        return self.scale * (self.high - self.low)


def quantizer_for(
    low: float, high: float, scheme: Scheme, bounds: tuple[float, float] = _UNBOUNDED
) -> Quantizer:
    """It keeps within `bounds`, so that saturating does the work of a clamp to them."""
    if high - low < np.finfo(F32).tiny * scheme.steps:  # Any scale serves a tensor of zeros.
        low, high = (0, min(1, bounds[1])) if bounds[1] > 0 else (max(-1, bounds[0]), 0)
    if scheme.is_symmetric:
        top = scheme.steps // 2
        return Quantizer(float(F32.type(max(-low, high) / top)), -top - 1, top)
    scale = (high - low) / scheme.steps
    below = round(-low / scale)
    above = scheme.steps - below
    for bound, steps in zip(bounds, (below, above), strict=True):
        if steps and bound:
            scale = min(scale, abs(bound) / steps)
    return Quantizer(float(F32.type(scale)), -below, above)


def _decay(peaks: Array) -> Array:
    """β, where a further sample passes the highest peak by d with odds of e^(−d/β)."""
    top = np.sort(peaks, 0)[-TOP_PEAKS - 1 :].astype(F64)
    return np.asarray(top[1:].mean(0) - top[0] if len(top) > 1 else top[0] * 0)


def _rounding_error(span: Array | float, scheme: Scheme) -> Array:
    return np.asarray((span / scheme.steps) ** 2 / 12)


def channel_reach(seen: Extremes, left_out: int) -> Array:
    """[2, channels]: the largest magnitude of each channel on either side.

    For each, its `left_out` largest samples are taken to be unknown.
    """
    known = max(len(seen.tails[0].peaks) - left_out, 1)
    return np.array([np.sort(tail.peaks, 0)[known - 1] for tail in seen.tails], F64)


class Divisors(NamedTuple):
    """What equalization divides the channels of a tensor by."""

    actual: Array
    # As they would be without the sample that has each channel's peak.
    unaware: Array


def best_range(
    seen: Extremes, divisors: Divisors, scheme: Scheme, may_clip: bool, bounds: tuple[float, float]
) -> tuple[float, float]:
    """The range with the least squared error, for the tensor as equalization leaves it."""
    pairs = zip(seen.tails, np.abs(bounds), strict=True)
    least = HEADROOM_OF_16_BITS if scheme.bits == 16 else (0 if may_clip else 1)
    (lows, below), (highs, above) = (_clipping(t, divisors, least, bound) for t, bound in pairs)
    spans = lows[:, None] + highs
    if scheme.is_symmetric:
        spans = 2 * np.maximum(lows[:, None], highs)
    count = seen.rows * seen.channels
    total = below[:, None] + above + count * _rounding_error(spans, scheme)
    low, high = np.unravel_index(total.argmin(), total.shape)
    return -float(lows[low]), float(highs[high])


def _clipping(tail: Tail, divisors: Divisors, least: float, bound: float) -> tuple[Array, Array]:
    """Some reaches for one side of a range, and the squared error of clipping at each.

    None is below `least` times the largest magnitude seen, unless the bound is.
    """
    if not tail.peaks.any():
        return np.zeros(1), np.zeros(1)
    runner_up = np.sort(tail.peaks, 0)[-2:][0]

    def as_if_new(values: Array) -> Array:
        # Divisors fit the samples that chose them better than they will fit any other.
        own = np.where(values > runner_up, divisors.unaware, divisors.actual)
        return np.asarray(np.minimum(values / own, bound), F64)

    values, peaks = as_if_new(tail.values), np.sort(as_if_new(tail.peaks).max(1))
    kept = min(MAX_CLIPPED, values.size)
    largest = np.partition(values.ravel(), -kept)[-kept:]
    # Below the least value that is known of a channel, any number of others may lie.
    floor = max(largest.min(), values[0].max() if tail.is_truncated else 0)
    reaches = peaks[-1] * _MULTIPLES[least <= _MULTIPLES]
    reaches = np.clip(reaches, floor, bound)
    known = np.square(np.maximum(largest - reaches[:, None], 0)).sum(1)

    # One more sample is expected past the highest peak, with as many values as the top ones have.
    top = peaks[-TOP_PEAKS:]
    count = np.count_nonzero(largest >= top[0]) / len(top)
    decay = max(THINNING * float(_decay(peaks)), float(np.finfo(F32).tiny))
    beyond, short = np.maximum(reaches - peaks[-1], 0), np.maximum(peaks[-1] - reaches, 0)
    odds = np.exp(-beyond / decay - CURVATURE * (beyond / decay) ** 2)
    future = count * (2 * decay**2 * odds + short * (short + 2 * decay))
    return reaches, known + np.where(reaches < bound, future, 0)
