"""Random numbers for one input, where its readers want them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from canonical.ir import Array, DType
from moco_py.verification.feeds.decks import Deck
from moco_py.verification.feeds.demand import Demand, Interval

# The rows of a larger table are drawn without keeping count.
MAX_DEALT_ROWS = 1 << 21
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


class Caution(NamedTuple):
    """A way to draw for a model that refuses the usual numbers, or makes NaN of them."""

    is_positive: bool = False
    # In place of what the model suggests.
    integers: tuple[int, int] | None = None
    # The share of words and keys that come from the model's tables. A lookup layer without a
    # bucket for unknown ones refuses them.
    known_share: float = 1


CAUTIONS = (
    Caution(known_share=0.75),
    Caution(is_positive=True),
    Caution(integers=(0, 9)),
    Caution(is_positive=True, integers=(0, 1)),
    Caution(is_positive=True, integers=(1, 1)),
)


def is_image(shape: Sequence[int]) -> bool:
    """With its channels last, first or left out."""
    sides = [size for size in shape if size > _MIN_IMAGE_SIDE]
    if len(shape) >= 4:
        return len(sides) >= 2 and bool({shape[1], shape[-1]} & {1, 3, 4})
    return len(shape) == 3 and len(sides) >= 2 and bool({shape[0], shape[-1]} & {1, 3})


class Numbers:
    """It remembers which rows of the input's tables have been read."""

    def __init__(self, dtype: DType, rng: np.random.Generator) -> None:
        self._dtype, self._rng = dtype, rng
        self._decks: dict[object, Deck] = {}
        # Each deck of the last draw, with what came of it.
        self._dealt: list[tuple[Deck, Array]] = []

    @property
    def tables(self) -> list[Deck]:
        return list(self._decks.values())

    def draw(
        self,
        rng: np.random.Generator,
        shape: Sequence[int],
        demand: Demand,
        style: Style,
        caution: Caution,
    ) -> Array:
        self._dealt = []
        if self._dtype.kind == "b":
            is_true = caution.integers == (1, 1)
            return np.asarray(_unit_noise(rng, shape, style) < (1 if is_true else 0.5))
        has_rows = ~np.isnan(demand.rows.high)
        is_whole = has_rows | (self._dtype.kind != "f" or _is_mask(demand))
        usual = self._integer_range(shape, demand, 1, caution)
        integers = self._integer_range(shape, demand, style.scale, caution)
        floats = _float_range(shape, demand, style, caution).within(self._limits(demand))
        noise = _unit_noise(rng, shape, style)
        drawn = np.where(
            is_whole,
            np.floor(integers.low + noise * (integers.high + 1 - integers.low)),
            floats.low + noise * (floats.high - floats.low),
        )
        dealt: list[tuple[Deck, Array]] = []
        is_dealt = has_rows & (integers.low == usual.low) & (integers.high == usual.high)
        if caution.integers is None and is_dealt.any():
            dealt = self._deal_rows(rng, drawn, integers, is_dealt)
        if demand.points and caution == CAUTIONS[0]:
            drawn = self._with_points(rng, drawn, demand)
        self._dealt = [(deck, drawn[places]) for deck, places in dealt]
        return self._with_keys(rng, drawn.astype(self._dtype), demand, caution.known_share)

    def strike_last_draw(self) -> None:
        for deck, fed in self._dealt:
            deck.strike(fed)

    def _limits(self, demand: Demand) -> Interval:
        """Integers stay where a float64 is exact."""
        if self._dtype.kind == "f":
            largest = float(np.finfo(self._dtype).max)
            return Interval.of(-largest, largest).within(demand.limits)
        held = np.iinfo(self._dtype)
        limits = Interval(np.ceil(demand.limits.low), np.floor(demand.limits.high))
        return limits.within(Interval.of(max(held.min, -(2**52)), min(held.max, 2**52)))

    def _integer_range(
        self, shape: Sequence[int], demand: Demand, scale: float, caution: Caution
    ) -> Interval:
        if caution.integers is not None:
            wanted = Interval.of(*caution.integers)
        elif _is_mask(demand):
            wanted = Interval.of(0, 1)
        else:
            rows = Interval(np.maximum(demand.rows.low, 0), demand.rows.high)
            wanted = rows.otherwise(self._span_of_integers(shape, demand))
            if scale > 1:  # Beyond the table, if the model allows, and below zero.
                reach = np.maximum(wanted.high + 1, scale)
                wanted = Interval(np.fmin(wanted.low, -reach / 2), wanted.high + reach / 2)
        low, high = wanted.within(self._limits(demand))
        return Interval(np.ceil(low), np.maximum(np.ceil(low), np.floor(high)))

    def _span_of_integers(self, shape: Sequence[int], demand: Demand) -> Interval:
        low, high = span = demand.span
        if self._dtype.kind == "f":
            return _DIGITS
        if self._dtype == np.uint8 or (self._dtype.itemsize <= 2 and span.is_set):
            return Interval.of(np.iinfo(self._dtype).min, np.iinfo(self._dtype).max)
        if is_image(shape) and span.is_set:
            return _PIXELS.hull(Interval(high=high))
        return _DIGITS.hull(Interval(np.where(low < -1, low, np.nan), high))

    def _deal_rows(
        self, rng: np.random.Generator, drawn: Array, rows: Interval, has_rows: Array
    ) -> list[tuple[Deck, Array]]:
        """Elements with the same range share a deck."""
        low, high, has_rows = np.broadcast_arrays(*rows, has_rows)
        tables = np.unique(np.stack([low[has_rows], high[has_rows]], 1), axis=0)
        dealt = []
        for first, last in tables.astype(np.int64).tolist():
            if last - first < MAX_DEALT_ROWS:
                if (first, last) not in self._decks:
                    self._decks[first, last] = Deck(np.arange(first, last + 1), self._rng)
                places = np.broadcast_to(has_rows & (low == first) & (high == last), drawn.shape)
                drawn[places] = self._decks[first, last].deal(rng, int(places.sum()))
                dealt.append((self._decks[first, last], places))
        return dealt

    def _with_points(self, rng: np.random.Generator, drawn: Array, demand: Demand) -> Array:
        """Some take the whole last axis, as the steps that Keras's Masking skips do."""
        low, high = self._limits(demand)
        for shape in (drawn.shape, (*drawn.shape[:-1], 1))[: 1 + (drawn.ndim > 2)]:
            points = rng.choice(demand.points, shape)
            is_valid = (low <= points) & (points <= high)
            drawn = np.where(is_valid & (rng.random(shape) < POINT_SHARE), points, drawn)
        return drawn

    def _with_keys(
        self, rng: np.random.Generator, drawn: Array, demand: Demand, known_share: float
    ) -> Array:
        tables = [x.data for x in demand.keys if x.data is not None and x.dtype.kind == "i"]
        if not tables:
            return drawn
        if demand.keys not in self._decks:
            self._decks[demand.keys] = Deck(np.unique(np.concatenate(tables)), self._rng)
        is_known = rng.random(drawn.shape) < known_share
        keys = self._decks[demand.keys].deal(rng, int(is_known.sum()))
        drawn[is_known] = keys
        self._dealt.append((self._decks[demand.keys], keys))
        return drawn


def _is_mask(demand: Demand) -> bool:
    """Attention subtracts a mask from 1, and multiplies that by a huge number."""
    low, high = demand.span
    return not demand.rows.is_set and bool(((high - low < 0.1) & (low <= 1) & (high >= 1)).all())


def _float_range(shape: Sequence[int], demand: Demand, style: Style, caution: Caution) -> Interval:
    if style.has_pixels and is_image(shape):
        return _PIXELS
    is_bounded = np.isfinite(demand.span.low) & np.isfinite(demand.span.high)
    is_natural = is_bounded & (demand.span.low < demand.span.high) & style.is_natural
    low, high = (np.where(is_natural, *ends) for ends in zip(demand.span, _UNIT, strict=True))
    middle, radius = (low + high) / 2, (high - low) / 2 * style.scale
    low, high = middle - radius, middle + radius
    return Interval(
        np.where(caution.is_positive & (high > 0), np.maximum(low, high / 10), low), high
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
