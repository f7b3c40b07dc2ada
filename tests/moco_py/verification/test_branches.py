"""Verify takes every branch that it can find inputs for, and names the others."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.harness import bools, floats, ints, strings, weights
from tests.support.twins import verdicts

X, NUMBER, FLAG = floats(2, 3), np.int32(0), np.array(True)


def rarely(condition):
    """For a model whose last input is the data. The twin differs only where the condition holds."""

    def make(wrong):
        def build(*inputs):
            x = inputs[-1]
            return tf.cond(condition(*inputs), lambda: x * 2 + 1e3 * wrong, lambda: -x, name="rare")

        return build

    return make


CONDITIONS = {
    "flags": (lambda a, b, c, d, x: a & ~b & c & d, [FLAG] * 4),
    "every bool": (lambda flags, x: tf.reduce_all(flags), [bools(40)]),
    "a number": (lambda n, x: tf.equal(n * 3, 1234 * 3), [NUMBER]),
    "a float": (lambda t, x: tf.equal(t, 0.7), [floats()]),
    "a band": (lambda t, x: (t * t > 1e4) & (t * t < 1.1e4), [floats()]),
    "a sum": (lambda x: tf.reduce_sum(x) > 5000, []),
    "a mean": (lambda x: tf.reduce_mean(x @ weights(3, 3)) < -700, []),
    "a norm": (lambda x: tf.norm(x) < 1e-2, []),
    "two elements": (lambda x: (x[0, 0] > 300) & (x[0, 1] < -300), []),
    "a word": (lambda mode, x: tf.equal(mode, "train"), [strings()]),
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_wrong_branch_is_found(name, tmp_path):
    condition, others = CONDITIONS[name]
    right, wrong = verdicts(tmp_path, rarely(condition), *others, X)
    assert (right.matches, right.warnings, wrong.matches) == (True, [], False)


@pytest.mark.parametrize("size", [2, 777])
def test_a_branch_on_a_size_is_taken(size, tmp_path):
    make = rarely(lambda x: tf.equal(tf.shape(x)[0], size))
    right, wrong = verdicts(tmp_path, make, X, also=[[floats(1, 3)]])
    assert (right.matches, right.warnings, wrong.matches) == (True, [], False)


def nested(wrong):
    def build(n, x):
        def inner():
            return tf.cond(tf.reduce_max(x) < -500, lambda: x * (2 + wrong), lambda: x * 3)

        return tf.cond(n > 1000, inner, lambda: -x)

    return build


def case(wrong):
    def build(n, x):
        scales = [1, 2, 3, 4 + wrong, 6]
        return tf.switch_case(n - 200, [lambda scale=scale: x * scale for scale in scales])

    return build


def in_a_loop(wrong):
    def build(n, x):
        def step(i, y):
            return i + 1, tf.cond(tf.equal(i + n, 500), lambda: y * (2 + wrong), lambda: -y)

        return tf.while_loop(lambda i, _: i < 3, step, [0, x])[1]

    return build


def rare_loop(wrong):
    return lambda n, x: tf.while_loop(
        lambda i, _: i > 300, lambda i, y: (i - 100, y * (0.5 + wrong)), [n, x]
    )[1]


def skipped_loop(wrong):
    def build(n, x):
        start = [n, x * (1 + wrong)]
        return tf.while_loop(lambda i, _: i < 90, lambda i, _: (i + 30, -x), start)[1]

    return build


def select(wrong):
    return lambda n, x: tf.where(n * n > 40000, x * (2 + wrong), -x)


@pytest.mark.parametrize("make", [nested, case, in_a_loop, rare_loop, skipped_loop, select])
def test_every_kind_of_choice_is_tried(make, tmp_path):
    right, wrong = verdicts(tmp_path, make, NUMBER, X)
    assert (right.matches, right.warnings, wrong.matches) == (True, [], False)


def test_tf1_conditionals_are_tried_too(tmp_path):
    right, wrong = verdicts(tmp_path, nested, NUMBER, X, v1_control_flow=True)
    assert (right.matches, right.warnings, wrong.matches) == (True, [], False)


def test_a_branch_that_nothing_takes_is_named(tmp_path):
    right, _ = verdicts(tmp_path, rarely(lambda x: tf.reduce_max(tf.sin(x)) > 2), X)
    assert right.warnings == [
        "no run took the true branch of 'rare', so that part is unchecked; try --feeds"
    ]


def test_the_branches_that_given_feeds_miss_are_named(tmp_path):
    right, wrong = verdicts(tmp_path, case, NUMBER, X, given={"x0": 201, "x1": X})
    assert wrong.matches and len(right.runs) == 1
    missed = ", ".join(f"branch {n} of 'switch_case/indexed_case'" for n in (0, 2, 3, 4))
    assert right.warnings[-1].startswith(f"no run took {missed}, so")


def test_no_feed_sends_tensorflow_into_an_endless_loop(tmp_path):
    def make(wrong):
        return lambda x: tf.while_loop(lambda y: y < 100, lambda y: [y * (2 + wrong)], [x])

    right, wrong = verdicts(tmp_path, make, floats())
    assert (right.matches, wrong.matches) == (True, False)


def test_choices_inside_a_lowered_op_are_not_the_models(tmp_path):
    def make(wrong):
        return lambda x, ids: [tf.linalg.svd(x + wrong, compute_uv=False), tf.sort(ids)]

    right, _ = verdicts(tmp_path, make, X, ints(4))
    assert (right.matches, right.warnings) == (True, [])


def test_an_inner_branch_is_named_with_the_one_around_it(tmp_path):
    right, _ = verdicts(tmp_path, nested, NUMBER, X, given={"x0": 2000, "x1": X})
    missed = "the false branch of 'cond', the true branch of 'cond' in 'cond'"
    assert right.warnings[-1].startswith(f"no run took {missed}, so")


def asserting(x):
    def refuse():
        with tf.control_dependencies([tf.Assert(False, ["not finite"])]):
            return tf.identity(x)

    return tf.cond(tf.reduce_all(tf.math.is_finite(x)), lambda: x, refuse) * 2


def if_empty(otherwise):
    return lambda x: tf.cond(tf.shape(x)[0] > 0, lambda: x * 2, lambda: otherwise(x))


@pytest.mark.parametrize(
    ("build", "warnings"),
    [
        (asserting, 0),
        (if_empty(lambda x: tf.pad(x, [[0, 1 - tf.shape(x)[0]], [0, 0]])), 0),
        (if_empty(lambda x: x * 3), 1),
        (if_empty(lambda x: tf.concat([x, weights(1, 3)], 0)), 1),
    ],
    ids=["asserts", "pads", "computes", "has weights"],
)
def test_a_guard_is_not_warned_of(build, warnings, tmp_path):
    right, _ = verdicts(tmp_path, lambda _: build, X, also=[[floats(1, 3)]])
    assert (right.matches, len(right.warnings)) == (True, warnings)
