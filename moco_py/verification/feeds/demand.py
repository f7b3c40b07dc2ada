"""What the readers of a tensor ask of its elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from canonical.ir import Array, Value

MAX_POINTS = 64
# NaN stands for no bound: np.fmin and np.fmax pass it over, and arithmetic keeps it.
UNSET = np.array(np.nan)


class Interval(NamedTuple):
    """Each end, which is included, broadcasts to the tensor with 1 for its unknown sizes."""

    low: Array = UNSET
    high: Array = UNSET

    @classmethod
    def of(cls, low: Any, high: Any) -> Interval:
        return cls(np.asarray(low, float), np.asarray(high, float))

    @property
    def is_set(self) -> bool:
        return not (np.isnan(self.low).all() and np.isnan(self.high).all())

    def hull(self, other: Interval) -> Interval:
        return Interval(np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    def otherwise(self, other: Interval) -> Interval:
        """With the other's ends where its own are not set."""
        return Interval(*(np.where(np.isnan(a), b, a) for a, b in zip(self, other, strict=True)))

    def within(self, limits: Interval) -> Interval:
        """What lies within the limits, or the limits themselves where nothing does."""
        low, high = np.fmax(self.low, limits.low), np.fmin(self.high, limits.high)
        if not (is_apart := low > high).any():
            return Interval(low, high)
        low = np.where(is_apart, np.where(np.isnan(limits.low), high, limits.low), low)
        high = np.where(is_apart, np.where(np.isnan(limits.high), low, limits.high), high)
        return Interval(low, np.maximum(low, high))


class Demand(NamedTuple):
    # Beyond these, the model fails or its result is undefined.
    limits: Interval = Interval()
    # The integers that each pick another row of a table.
    rows: Interval = Interval()
    # Where the readers tell values apart, such as 0 to 255 before a division by 255.
    span: Interval = Interval()
    # Values that a comparison singles out, such as the id of padding.
    points: tuple[float, ...] = ()
    # The keys of the hash tables in which it is looked up.
    keys: tuple[Value, ...] = ()

    @property
    def is_uniform(self) -> bool:
        return not any(end.ndim for end in (*self.limits, *self.rows, *self.span))

    def merged(self, other: Demand) -> Demand:
        """Both at once: all that either would like to see, within the limits of both."""
        low = np.fmax(self.limits.low, other.limits.low)
        high = np.fmin(self.limits.high, other.limits.high)
        return Demand(
            Interval(low, high),
            self.rows.hull(other.rows),
            self.span.hull(other.span),
            tuple(dict.fromkeys(self.points + other.points))[:MAX_POINTS],
            tuple(dict.fromkeys(self.keys + other.keys)),
        )

    def regrouped(self, regroup: Callable[[Array, np.ufunc], Array]) -> Demand:
        """`regroup` gets each end, and the function that combines several of its elements."""

        def of(interval: Interval, lows: np.ufunc, highs: np.ufunc) -> Interval:
            if not interval.is_set:
                return Interval()
            return Interval(regroup(interval.low, lows), regroup(interval.high, highs))

        return self._replace(
            limits=of(self.limits, np.fmax, np.fmin),
            rows=of(self.rows, np.fmin, np.fmax),
            span=of(self.span, np.fmin, np.fmax),
        )

    def pooled(self) -> Demand:
        """For a tensor of which any element may land in any place."""
        if self.is_uniform:
            return self
        return self.regrouped(
            lambda end, combine: np.asarray(combine.reduce(end, None, initial=np.nan))
        )

    def fitted(self, shape: Sequence[int]) -> Demand:
        """For a tensor of that shape, which was broadcast."""

        def fit(end: Array, combine: np.ufunc) -> Array:
            extra = end.ndim - len(shape)
            axes = [a for a in range(end.ndim) if a < extra or end.shape[a] != shape[a - extra]]
            end = np.asarray(combine.reduce(end, tuple(axes), keepdims=True, initial=np.nan))
            return end.reshape(end.shape[max(extra, 0) :])

        return self if self.is_uniform else self.regrouped(fit)

    def mapped(self, function: Callable[[Interval], Interval]) -> Demand:
        """Keys and points do not survive it."""
        return Demand(function(self.limits), function(self.rows), function(self.span))

    def unlimited(self) -> Demand:
        return self._replace(limits=Interval())
