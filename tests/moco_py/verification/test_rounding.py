"""A file may differ by as much as rounding moves TensorFlow's own result, and by no more."""

import numpy as np
import pytest
import tensorflow as tf

import moco_py
from moco_py.verification.difference import difference
from moco_py.verification.rounding import allowing_for_rounding
from tests.support.harness import floats, v1, weights

W = weights(16, 16) / 4


def rounding_decided(verdict):
    return verdict.matches and any("rounding decided" in line for line in verdict.warnings)


def in_function(build):
    return lambda x: tf.function(build)(x)


def in_loop(build):
    return lambda x: tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, build(x)), (0, x))[1]


def in_old_loop(build):
    def old(x):
        v1.disable_control_flow_v2()
        try:
            return in_loop(build)(x)
        finally:
            v1.enable_control_flow_v2()

    return old


@pytest.mark.parametrize("inside", [lambda f: f, in_function, in_loop, in_old_loop])
def test_lost_digits_are_allowed_for_but_a_wrong_weight_is_not(verdict_on, inside):
    def build(offset, gain=1.0):
        return inside(lambda x: tf.abs(tf.matmul(x, W * gain) + offset) - offset)

    x = floats(4, 16)
    assert rounding_decided(verdict_on(build(3e4), x, file_of=build(7e4)))
    assert not verdict_on(build(300.0), x, file_of=build(300.0, 1.02)).matches


def test_a_tolerance_that_the_user_gives_is_final(converted):
    def build(offset):
        return lambda x: tf.abs(tf.matmul(x, W) + offset) - offset

    files = converted(build(3e4), floats(4, 16), file_of=build(7e4))
    assert not moco_py.verify(*files, tolerance=1e-4).matches


@pytest.mark.parametrize(
    "decide",
    [lambda y: tf.argmax(y, -1), lambda y: tf.cast(tf.sigmoid(y) * 255, tf.uint8)],
    ids=["arg-max", "uint8"],
)
def test_a_few_integers_may_round_the_other_way(verdict_on, decide):
    def build(weights):
        return lambda x: decide(tf.matmul(x, weights))

    # Close columns make close scores, and a nudge of a few units in the last place flips some.
    close = W[:, :1] + W * np.float32(2e-3)
    nudged = close * (1 + 4e-7 * np.sign(weights(16, 16, seed=3))).astype(np.float32)
    x = floats(20_000, 16)
    assert rounding_decided(verdict_on(build(close), x, file_of=build(nudged)))
    wrong = close * np.float32([1.01] + [1] * 15)
    assert not verdict_on(build(close), x, file_of=build(wrong)).matches


def test_boxes_with_equal_scores_may_come_in_any_order(verdict_on):
    corners = np.arange(12, dtype=np.float32)[:, None] + np.float32([0, 0, 0.5, 0.5])

    def build(boxes, scale=1.0):
        def kept(x):
            scores = tf.concat([x * 0.1, tf.ones(3)], 0)
            return tf.gather(boxes * scale, tf.image.non_max_suppression(boxes, scores, 12))

        return kept

    swapped = corners[[*range(9), 11, 9, 10]]
    assert rounding_decided(verdict_on(build(corners), floats(9), file_of=build(swapped)))
    assert not verdict_on(build(corners), floats(9), file_of=build(corners, 1.02)).matches


def test_half_precision_inside_is_allowed_for(verdict_on):
    def build(gain, dtype="float16"):
        def half(x):
            y = tf.matmul(tf.cast(x, dtype), (W * gain).astype(dtype))
            return tf.cast(tf.tanh(y) * y + y, tf.float32)

        return half

    assert rounding_decided(verdict_on(build(1), floats(4, 16), file_of=build(1, "float32")))
    assert not verdict_on(build(1), floats(4, 16), file_of=build(1.03)).matches


@pytest.mark.parametrize(
    "position",
    [
        lambda x: tf.reduce_sum(tf.cast(x > 0, tf.float32)),
        lambda x: tf.sqrt(tf.cast(tf.size(x, tf.int32) ** 2, tf.float32)),
        lambda x: tf.round(x[0] * 0 + 3) * 2,
    ],
    ids=["count", "size", "product"],
)
def test_whole_numbers_are_not_jittered_into_an_excuse(verdict_on, position):
    def build(gain):
        return lambda x: tf.gather(W * gain, tf.cast(position(x), tf.int32)) + x[0]

    assert not verdict_on(build(1.0), floats(8), file_of=build(1.02)).matches


def test_a_mask_hides_no_error():
    want = np.float32([0.5, -2, -1e9])
    assert difference(want * np.float32([1, 1, 1 + 1e-6]), want).is_small
    assert difference(want * np.float32([1, 1.01, 1]), want).error == pytest.approx(0.01, 1e-3)


def judged(got, want, *jittered):
    got, want, *jittered = map(np.float32, (got, want, *jittered))
    return allowing_for_rounding(difference(got, want), got, want, jittered).is_small


def test_one_element_that_rounding_moves_excuses_few_others():
    want, flipped = [1] * 8, [0] + [1] * 7
    assert judged(flipped, want, flipped)
    assert not judged([1.01] * 8, want, flipped)


def test_a_nan_excuses_nothing():
    assert not judged([1.5, 1], [1, 1], [np.nan, np.inf])
    assert not judged([np.nan, 1], [1, 1], [np.nan, 1])


def test_a_size_may_differ_only_if_rounding_changes_it():
    assert judged([1, 1, 1], [1, 1], [1])
    assert not judged([1, 1, 1], [1, 1], [1, 1.5])


def test_other_elements_may_be_chosen_if_rounding_mostly_changes_their_number():
    assert judged([1, 2], [1, 3], [1, 2, 3], [1], [1, 3])
    assert not judged([1, 2], [1, 3], [1, 2, 3], [1, 3])
