"""The kinds of plan: what each feeds, what it is built from, and how it is judged."""

from collections.abc import Callable
from typing import NamedTuple

from tests.fuzz import feeds
from tests.fuzz.cases.calibrated import CalibratedCase
from tests.fuzz.cases.frozen import BatchCase, ExactCase, FrozenCase, TailoredCase
from tests.fuzz.cases.saved import StateCase, TextCase
from tests.fuzz.recipes import (
    control,
    ends,
    extremes,
    formulas,
    layers,
    movement,
    quantizers,
    rarities,
    tables,
    text,
    variables,
)
from tests.fuzz.recipes.draw import RECIPES


class Kind(NamedTuple):
    share: float
    case: type
    draw_feeds: Callable
    # How often each recipe is chosen, by name.
    recipes: dict
    steps: range


def _recipes_of(*modules, share=1.0):
    names = {module.__name__ for module in modules}
    weights = {
        name: weight for name, (build, weight) in RECIPES.items() if build.__module__ in names
    }
    return {name: share * weight / sum(weights.values()) for name, weight in weights.items()}


def _evenly(*recipes, share=1.0):
    return {recipe.__name__: share / len(recipes) for recipe in recipes}


FROZEN_RECIPES = _recipes_of(
    control, ends, extremes, formulas, layers, movement, quantizers, rarities
)
_ORDINARY = _recipes_of(control, formulas, layers, movement, quantizers, rarities)
_EXTREME = (
    _recipes_of(extremes, share=0.6)
    | _recipes_of(formulas, share=0.25)
    | _recipes_of(layers, movement, share=0.15)
)
# It casts floats to integers, which is undefined for the large ones.
del _EXTREME["decide"]

_CALIBRATED = (
    _recipes_of(layers, share=0.55)
    | _recipes_of(formulas, movement, share=0.35)
    | _evenly(rarities.unusual_window, rarities.sequence_window, rarities.product, share=0.07)
    | _evenly(control.loop, control.recurrent, control.lone_cell, share=0.03)
)
# No rounding of an input may flip a decision.
del _CALIBRATED["decide"]

_STATE = _recipes_of(variables, share=0.8) | _evenly(
    layers.layer, layers.affine_chain, movement.cut, movement.join, control.loop, share=0.2
)
_TEXT = (
    _recipes_of(tables, share=0.5)
    | _recipes_of(text, share=0.35)
    | _evenly(*text.MOVEMENTS, share=0.15)
)

KINDS = {
    "ordinary": Kind(0.42, FrozenCase, feeds.ordinary, _ORDINARY, range(2, 8)),
    # Most long graphs mix their samples somewhere, and are refused.
    "batch": Kind(0.16, BatchCase, feeds.parts_of_a_batch, _ORDINARY, range(1, 5)),
    "extremes": Kind(0.22, ExactCase, feeds.at_landmarks, _EXTREME, range(1, 4)),
    "float_ends": Kind(0.04, ExactCase, feeds.float_ends, _evenly(ends.on_float_ends), range(1, 4)),
    "integer_ends": Kind(
        0.06, ExactCase, feeds.integer_ends, _evenly(ends.on_integer_ends), range(1, 5)
    ),
    "runtimes": Kind(0.05, TailoredCase, feeds.ordinary, _ORDINARY, range(1, 6)),
    "state": Kind(0.016, StateCase, feeds.calls, _STATE, range(2, 6)),
    "text": Kind(0.017, TextCase, feeds.words_and_keys, _TEXT, range(1, 5)),
    "calibrated": Kind(0.017, CalibratedCase, feeds.calibration_samples, _CALIBRATED, range(1, 5)),
}
