"""Changes to one input, or one size, that may turn a condition."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from canonical.ir import Array
from moco_py.verification.feeds.demand import Demand
from moco_py.verification.feeds.numbers import dtype_range

# The elements of an input up to this size are also moved one by one.
MAX_MOVED_APART = 16
_FACTORS = (-1, 8, 1 / 8, 100, 1 / 100, 1e4)
# To land well past a threshold, where no rounding error turns the condition back.
_OVERSHOOTS = (1.25, 1.02, 2, 8)

# Tries a value, and gives the margin that it has.
Probe = Callable[[Array], float]


def try_values(x: Array, margin: float, demand: Demand, probe: Probe) -> Iterator[None]:
    """Pauses after each try. A constant comes last, since it tells least about the branch."""
    if x.dtype == bool:
        for value in (~x, np.ones_like(x), np.zeros_like(x)):
            probe(np.asarray(value))
            yield
        return

    def held(value: Array) -> Array:
        return np.asarray(np.clip(value, *demand.limits.within(dtype_range(x.dtype))), x.dtype)

    def along(direction: Array) -> Callable[[float], float]:
        return lambda step: probe(held(x + step * direction))

    is_whole = x.dtype.kind != "f"
    unit = 1.0 if is_whole else max(float(np.abs(x).max(initial=0)), 1.0) / 2
    # A long step gets off a plateau, and a short one follows a curve.
    for step in (unit,) if is_whole else (unit, unit / 100):
        yield from try_steps(margin, step, is_whole, along(np.ones(x.shape)))
    for factor in _FACTORS:
        probe(held(x.astype(float) * factor))
        yield
    if 1 < x.size <= MAX_MOVED_APART:
        for one_hot in np.eye(x.size):
            yield from try_steps(margin, unit, is_whole, along(one_hot.reshape(x.shape)))
    for constant in dict.fromkeys([*demand.points, 1, 0]):
        probe(held(np.full(x.shape, constant, float)))
        yield


def try_steps(
    margin: float, unit: float, is_whole: bool, probe: Callable[[float], float]
) -> Iterator[None]:
    """A step each way, and from one that helps, on to where the margin should cross zero."""
    for step in (unit, -unit):
        gain = probe(step) - margin
        yield
        if gain > 0:
            for longer in _lengths(-margin / gain, is_whole):
                probe(step * longer)
                yield


def _lengths(crossing: float, is_whole: bool) -> Iterator[float]:
    if is_whole:
        yield from (math.floor(crossing), math.floor(crossing) + 1)
    for overshoot in _OVERSHOOTS:
        yield math.ceil(crossing * overshoot) if is_whole else crossing * overshoot
