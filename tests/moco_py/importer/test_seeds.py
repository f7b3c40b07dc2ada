"""A variable that seeds random ops is no state."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
from tests.support.harness import op_counts
from tests.support.runtimes import deploy
from tests.support.saved import saved_function

CALLS = [np.float32(x) for x in ([1.5, -2, 0.25], [-0.5, 1, 3], [2, 0.5, -1])]


def generator_noise():
    generator = tf.random.Generator.from_seed(1)
    return generator, lambda: generator.normal([2000]) * 3


def seed_variable_noise():
    seed = tf.Variable([1, 2])
    return seed, lambda: tf.random.stateless_normal([2000], seed.assign_add([0, 1])) * 3


@pytest.mark.parametrize("make", [generator_noise, seed_variable_noise])
def test_a_seed_is_no_state_and_its_noise_keeps_its_distribution(tmp_path, make):
    holds, noise = make()
    model = saved_function(tmp_path, lambda x: x + noise(), holds, np.float32(5))
    graph = model.convert()
    assert not graph.state
    assert op_counts(graph)["RandomNormal"] == 1
    run = deploy(graph, "canon")
    (first,), (second,) = (run({"x0:0": np.float32(5)}) for _ in range(2))
    assert abs(first.mean() - 5) < 0.5
    assert abs(first.std() - 3) < 0.4
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


def draw(seed):
    return tf.random.stateless_uniform([3], seed)


def as_seed(x):
    return tf.cast(x[:2], "int32")


@pytest.mark.parametrize(
    "noise",
    [
        lambda x, v: draw(v.assign(v + 1)) - draw(v.assign(v + 1)),
        lambda x, v: tf.map_fn(lambda _: draw(v.assign(v + 1))[0], x),
        lambda x, v: [v.assign(v + 1), tf.cond(x[0] > 0, lambda: draw(v), lambda: -draw(v))][1],
    ],
)
def test_a_seed_may_advance_between_ops_and_steps_or_serve_two_branches(tmp_path, noise):
    v = tf.Variable([1, 2])
    graph = saved_function(tmp_path, lambda x: noise(x, v), v, CALLS[0]).convert()
    run = deploy(graph, "canon")
    (first,), (second,) = (run({"x0:0": CALLS[0]}) for _ in range(2))
    assert len({*first, *second}) == 6


@pytest.mark.parametrize(
    ("noise", "cause"),
    [
        (lambda x, v: tf.random.stateless_uniform([3], [1, 2]), "the same numbers in each call"),
        (lambda x, v: tf.random.stateless_uniform([3], v), "the same numbers in each call"),
        (lambda x, v: tf.random.stateless_uniform([3], tf.cast(x[:2], "int32")), "same numbers"),
        (
            lambda x, v: sum(
                map(tf.random.stateless_uniform, [[3]] * 2, [v.assign(v + 1) + 0] * 2)
            ),
            "shares its seed",
        ),
        (lambda x, v: tf.cond(x[0] > 0, lambda: draw(as_seed(x)), lambda: x), "in each call"),
        (lambda x, v: tf.map_fn(lambda i: draw([i, 1])[0], tf.range(3), "float32"), "in each call"),
        (lambda x, v: [draw(v), v.assign(as_seed(x))][0], "in each call"),
        (lambda x, v: [v.assign(v + 1), draw(v * 2) - draw(v * 2)][1], "shares its seed"),
        (lambda x, v: [v.assign(v + 1), tf.map_fn(lambda _: draw(v)[0], x)][1], "in each step"),
    ],
)
def test_noise_that_a_seed_makes_repeat_is_refused(tmp_path, noise, cause):
    v = tf.Variable([1, 2])
    model = saved_function(tmp_path, lambda x: x + noise(x, v), v, CALLS[0])
    with pytest.raises(canonical.UnsupportedError, match=cause):
        model.convert()
