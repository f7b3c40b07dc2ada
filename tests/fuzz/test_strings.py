"""Random graphs that move and read strings, under random sets of passes."""

import contextlib
import re

import numpy as np
import pytest
import tensorflow as tf

import canonical
from tests.fuzz import movement
from tests.fuzz.draw import Draw, Growth, MisfitError
from tests.fuzz.engine import exact_passes
from tests.support.harness import strings, trace

SEEDS = 24


def labels(d, *shape):
    return tf.constant(strings(*shape, words=d.pick(["", "a\0"], ["0"], ["b", "A", "é", "1"])))


def join(d):
    x = d.tensor(1, 2, 3)
    other = d.pick(x, x[::-1], tf.fill(tf.shape(x), labels(d)), tf.zeros_like(x))
    return d.pick(tf.concat, tf.stack)([x, other], d.axis(x))


def select(d):
    x = d.tensor()
    return tf.where(d.pick(tf.equal(x, labels(d)), True, False), d.pick(labels(d), x[::-1]), x)


def pad(d):
    x = d.tensor()
    for _ in range(d.number(1, 2)):
        x = tf.pad(x, d.rng.integers(0, 2, (x.shape.rank, 2)), constant_values=d.pick("", "0"))
    return x


def constant(d):
    x = d.tensor(channels=True)
    return d.pick(
        lambda: tf.gather(labels(d, 2), tf.cast(tf.equal(x, ""), tf.int32)),
        lambda: tf.broadcast_to(labels(d, x.shape[-1]), tf.shape(x)),
        lambda: labels(d, 2, 3, 4),
    )()


def change(d):
    x = d.tensor()
    return d.pick(lambda: tf.strings.lower(x), lambda: x + labels(d), lambda: x[:1] + x)()


def loop(d):
    x, step = d.tensor(), d.pick(lambda y: y[::-1], lambda y: y + "+", tf.identity)
    count = d.pick(2, tf.shape(x)[0])
    return d.pick(
        lambda: tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(y)), [0, x])[1],
        lambda: tf.map_fn(tf.strings.upper, x),
        lambda: tf.cond(tf.shape(x)[0] > 2, lambda: step(x), lambda: x),
    )()


RECIPES = [
    *(movement.transpose, movement.reshape, movement.cut, movement.split_and_join),
    *(movement.gather, movement.pad_or_repeat, join, select, pad, constant, change, loop),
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
