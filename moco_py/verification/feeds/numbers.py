"""Random numbers for one input, where its readers want them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from canonical.ir import Array, DType
from moco_py.verification.feeds.demand import Demand, Interval
from moco_py.verification.feeds.row_sampler import RowSampler

# The rows of a larger table are drawn without keeping count.
MAX_COUNTED_ROWS = 1 << 21
# Of the elements, this share gets a value that a comparison singles out.
POINT_SHARE = 0.15
_UNIT, _DIGITS, _PIXELS = Interval.of(-1, 1), Interval.of(0, 9), Interval.of(0, 255)
_MIN_IMAGE_SIDE = 4


class Style(NamedTuple):
    """How the numbers of one run are spread."""

    # Floats are as large as the model's own arithmetic suggests, and not from −1 to 1.
    is_natural: bool = True
    scale: float = 1
    # Neighbours are alike. White noise averages out, and leaves most of a deep network idle.
    is_patchy: bool = False
    # What has the shape of an image goes from 0 to 255, whatever the model suggests.
    has_pixels: bool = False


PLAIN = Style(is_natural=False)


class Fallback(NamedTuple):
    """A way to draw for a model that refuses the usual numbers, or makes NaN of them."""

    is_positive: bool = False
    # For an integer that is a divisor.
    is_nonzero: bool = False
    # In place of what the model suggests.
    integers: tuple[int, int] | None = None
    # The same for scalars and vectors that set sizes, if they are to differ from the others.
    sizes: tuple[int, int] | None = None
    # The share of words and keys that come from the model's tables. A lookup layer without a
    # bucket for unknown ones refuses them.
    known_share: float = 1


FALLBACKS = (
    Fallback(known_share=0.75),
    Fallback(is_positive=True),
    Fallback(integers=(0, 9)),
    Fallback(is_positive=True, is_nonzero=True),
    Fallback(is_positive=True, integers=(0, 1)),
    # The positions of a sparse tensor must lie within the shape that another input gives.
    Fallback(integers=(0, 1), sizes=(2, 9)),
    Fallback(is_positive=True, integers=(1, 1)),
)


def is_image(shape: Sequence[int]) -> bool:
    """With its channels last, first or left out."""
    sides = [size for size in shape if size > _MIN_IMAGE_SIDE]
    if len(shape) >= 4:
        return len(sides) >= 2 and bool({shape[1], shape[-1]} & {1, 3, 4})
    return len(shape) == 3 and len(sides) >= 2 and bool({shape[0], shape[-1]} & {1, 3})


class NumberGenerator:
    """It remembers which rows of the input's tables have been read."""

    def __init__(self, dtype: DType, rng: np.random.Generator) -> None:
        self._dtype, self._rng = dtype, rng
        self._samplers: dict[object, RowSampler] = {}
        # Each sampler of the last draw, with what came of it.
        self._sampled: list[tuple[RowSampler, Array]] = []

    @property
    def tables(self) -> list[RowSampler]:
        return list(self._samplers.values())

    def draw(
        self,
        rng: np.random.Generator,
        shape: Sequence[int],
        demand: Demand,
        style: Style,
        fallback: Fallback,
    ) -> Array:
        self._sampled = []
        if self._dtype.kind == "b":
            is_true = fallback.integers == (1, 1)
            return np.asarray(_unit_noise(rng, shape, style) < (1 if is_true else 0.5))
        noise, limits = _unit_noise(rng, shape, style), self._limits(demand)
        is_whole = ~np.isnan(demand.rows.high) | (self._dtype.kind != "f" or _is_mask(demand))
        drawn, sampled = noise, list[tuple[RowSampler, Array]]()
        if is_whole.any():
            drawn, sampled = self._integers(rng, noise, demand, limits, style.scale, fallback)
            if fallback.is_nonzero:
                drawn = np.where(drawn == 0, 1, drawn)
        if not is_whole.all():
            low, high = _float_range(shape, demand, style, fallback).within(limits)
            drawn = np.where(is_whole, drawn, low + noise * (high - low))
        if demand.points and fallback == FALLBACKS[0]:
            drawn = _with_points(rng, drawn, demand.points, limits)
        self._sampled = [(sampler, drawn[places]) for sampler, places in sampled]
        return self._with_keys(rng, drawn.astype(self._dtype), demand, fallback.known_share)

    def mark_last_draw_seen(self) -> None:
        for sampler, fed in self._sampled:
            sampler.mark_seen(fed)

    def _limits(self, demand: Demand) -> Interval:
        return demand.limits.within(dtype_range(self._dtype))

    def _integers(
        self,
        rng: np.random.Generator,
        noise: Array,
        demand: Demand,
        limits: Interval,
        scale: float,
        fallback: Fallback,
    ) -> tuple[Array, list[tuple[RowSampler, Array]]]:
        """They are still floats. Each sampler comes with the places that it has filled."""
        is_free = fallback.integers is None and not _is_mask(demand)
        if is_free:
            rows = Interval(np.maximum(demand.rows.low, 0), demand.rows.high)
            wanted = rows.otherwise(self._span_of_integers(noise.shape, demand))
        else:
            wanted = Interval.of(*fallback.integers or (0, 1))
        low, high = usual = _whole(wanted, limits)
        if is_free and scale > 1:  # Beyond the table, if the model allows, and below zero.
            reach = np.maximum(wanted.high + 1, scale) / 2
            low, high = _whole(Interval(np.fmin(wanted.low, -reach), wanted.high + reach), limits)
        drawn = np.asarray(np.floor(low + noise * (high + 1 - low)))
        is_sampled = ~np.isnan(demand.rows.high) & (low == usual.low) & (high == usual.high)
        if is_free and is_sampled.any():
            return drawn, self._sample_rows(rng, drawn, usual, is_sampled)
        return drawn, []

    def _span_of_integers(self, shape: Sequence[int], demand: Demand) -> Interval:
        low, high = span = demand.span
        if self._dtype.kind == "f":
            return _DIGITS
        if self._dtype == np.uint8 or (self._dtype.itemsize <= 2 and span.is_set):
            return dtype_range(self._dtype)
        if is_image(shape) and span.is_set:
            return _PIXELS.hull(Interval(high=high))
        return _DIGITS.hull(Interval(np.where(low < -1, low, np.nan), high))

    def _sample_rows(
        self, rng: np.random.Generator, drawn: Array, rows: Interval, has_rows: Array
    ) -> list[tuple[RowSampler, Array]]:
        """Elements with the same range share a sampler."""
        low, high, has_rows = np.broadcast_arrays(*rows, has_rows)
        ends = (end[has_rows].astype(np.int64).tolist() for end in (low, high))
        sampled = []
        for first, last in dict.fromkeys(zip(*ends, strict=True)):
            if last - first < MAX_COUNTED_ROWS:
                if (first, last) not in self._samplers:
                    self._samplers[first, last] = RowSampler(np.arange(first, last + 1), self._rng)
                places = np.broadcast_to(has_rows & (low == first) & (high == last), drawn.shape)
                drawn[places] = self._samplers[first, last].sample(rng, int(places.sum()))
                sampled.append((self._samplers[first, last], places))
        return sampled

    def _with_keys(
        self, rng: np.random.Generator, drawn: Array, demand: Demand, known_share: float
    ) -> Array:
        tables = [x.data for x in demand.keys if x.data is not None and x.dtype.kind == "i"]
        if not tables:
            return drawn
        if demand.keys not in self._samplers:
            self._samplers[demand.keys] = RowSampler(np.unique(np.concatenate(tables)), self._rng)
        is_known = rng.random(drawn.shape) < known_share
        keys = self._samplers[demand.keys].sample(rng, int(np.count_nonzero(is_known)))
        drawn[is_known] = keys
        self._sampled.append((self._samplers[demand.keys], keys))
        return drawn


@functools.cache
def dtype_range(dtype: DType) -> Interval:
    """Numbers are drawn as float64, in which larger integers are not exact."""
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return Interval.of(max(float(info.min), -(2**52)), min(float(info.max), 2**52))


def _whole(wanted: Interval, limits: Interval) -> Interval:
    low, high = wanted.within(limits)
    return Interval(np.ceil(low), np.maximum(np.ceil(low), np.floor(high)))


def _with_points(
    rng: np.random.Generator, drawn: Array, points: Sequence[float], limits: Interval
) -> Array:
    """Some take the whole last axis, as the steps that Keras's Masking skips do."""
    for shape in (drawn.shape, (*drawn.shape[:-1], 1))[: 1 + (drawn.ndim > 2)]:
        chosen = rng.choice(points, shape)
        is_valid = (limits.low <= chosen) & (chosen <= limits.high)
        drawn = np.where(is_valid & (rng.random(shape) < POINT_SHARE), chosen, drawn)
    return drawn


def _is_mask(demand: Demand) -> bool:
    """Attention subtracts a mask from 1, and multiplies that by a huge number."""
    low, high = demand.span
    return not demand.rows.is_set and bool(((high - low < 0.1) & (low <= 1) & (high >= 1)).all())


def _float_range(
    shape: Sequence[int], demand: Demand, style: Style, fallback: Fallback
) -> Interval:
    if style.has_pixels and is_image(shape):
        return _PIXELS
    is_bounded = np.isfinite(demand.span.low) & np.isfinite(demand.span.high)
    is_natural = is_bounded & (demand.span.low < demand.span.high) & style.is_natural
    low, high = (np.where(is_natural, *ends) for ends in zip(demand.span, _UNIT, strict=True))
    middle, radius = (low + high) / 2, (high - low) / 2 * style.scale
    low, high = middle - radius, middle + radius
    return Interval(
        np.where(fallback.is_positive & (high > 0), np.maximum(low, high / 10), low), high
    )


def _unit_noise(rng: np.random.Generator, shape: Sequence[int], style: Style) -> Array:
    """From 0 up to 1."""
    fine = np.asarray(rng.random(shape))
    if not style.is_patchy or not fine.size:
        return fine
    counts = [rng.choice([min(size, 3), math.isqrt(size), size]) for size in shape]
    places = [np.arange(size) * count // size for size, count in zip(shape, counts, strict=True)]
    coarse = np.asarray(rng.beta(0.5, 0.5, counts))[np.ix_(*places)]
    return np.asarray(0.85 * coarse + 0.15 * fine)
