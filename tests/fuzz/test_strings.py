"""Random graphs that move and read strings, under random sets of passes."""

import contextlib
import re

import numpy as np
import pytest
import tensorflow as tf

import canonical
from tests.fuzz.plans import exact_passes
from tests.fuzz.recipes import text
from tests.fuzz.recipes.draw import Draw, Growth, MisfitError
from tests.support.harness import strings, trace

SEEDS = 24


RECIPES = [
    *text.MOVEMENTS,
    *(text.join_strings, text.select_strings, text.pad_strings, text.constant_strings),
    *(text.change_strings, text.loop_over_strings),
]


def grown(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 4, rng.integers(1, 4))

    def build(x):
        growth = Growth([x], None)
        for recipe in rng.choice(RECIPES, rng.integers(2, 7)):
            with contextlib.suppress(MisfitError, ValueError, IndexError):
                y = recipe(Draw(growth, rng.integers(1 << 30)))
                growth.pool += [y] * (y.shape.rank <= 5)
        last = growth.pool[-1]
        compared = [tf.equal(last, ""), tf.not_equal(last, "0")]
        return [compared, growth.extra_outputs, [last] * (seed % 2)]

    return trace(build, strings(3, *shape), also=[[strings(2, *shape)]] * rng.integers(2))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_pass_or_exporter_changes_a_string(seed):
    rng, model = np.random.default_rng(seed), grown(seed)
    try:
        model.answers  # noqa: B018
    except tf.errors.InvalidArgumentError:
        return
    knobs = {name: bool(rng.random() < 0.8) for name in exact_passes()} if seed % 3 else {}
    for target in ("canon", "onnx"):
        model.compare(target, **knobs)
    try:
        model.compare("tflite", **knobs)
    except canonical.UnsupportedError as refusal:
        for line in refusal.message.splitlines()[1:]:
            assert re.search(r"would join strings|has no builtin|and \d+ more", line)
