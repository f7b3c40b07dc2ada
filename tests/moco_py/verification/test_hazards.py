"""Random inputs must not make a right file fail, or TensorFlow run away."""

import numpy as np
import pytest
import tensorflow as tf

from canonical import RunError
from moco_py.verification.feeds import hazards, screen
from tests.support.harness import floats, ints, weights
from tests.support.twins import verdicts


def doubling(wrong):
    """It never ends if the sum is negative."""

    def build(x):
        (grown,) = tf.while_loop(
            lambda y: tf.reduce_sum(y) < 10,
            lambda y: [tf.concat([y, y], 0)],
            [x],
            shape_invariants=[tf.TensorShape([None])],
        )
        return grown * (2 + wrong)

    return build


def counting(wrong):
    def build(x):
        return tf.range(tf.cast(tf.exp(tf.reduce_max(x) / 2), tf.int32) + 1) * (2 + wrong)

    return build


@pytest.mark.parametrize("make", [doubling, counting])
def test_no_feed_takes_all_memory(make, tmp_path):
    right, wrong = verdicts(tmp_path, make, np.abs(floats(30)))
    assert (right.matches, wrong.matches) == (True, False)


def stepping(step):
    def make(wrong):
        def build(x):
            return tf.while_loop(lambda y: y < 1100, lambda y: [y + step * (1 + wrong)], [x])

        return build

    return make


def test_a_loop_that_never_ends_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(screen, "WIDE_LIMITS", hazards.WIDE_LIMITS._replace(work=1))
    with pytest.raises(RunError, match="on random inputs, the loop 'while' has not ended") as found:
        verdicts(tmp_path, stepping(-1), np.float32(2000))
    assert "--feeds" in found.value.hint


def test_a_loop_that_is_only_long_is_compared(tmp_path):
    right, wrong = verdicts(tmp_path, stepping(1), np.float32(0))
    assert (right.matches, right.warnings, wrong.matches) == (True, [], False)


def test_a_branch_after_a_long_loop_counts_as_taken(tmp_path):
    def make(wrong):
        def build(x):
            (y,) = stepping(1)(wrong)(x)
            return tf.cond(y > 0, lambda: y * x, lambda: -y, name="after")

        return build

    right, _ = verdicts(tmp_path, make, np.float32(0), given={"x0": np.float32(3)})
    assert right.warnings[-1].startswith("no run took the false branch of 'after', so")


def test_a_cast_is_kept_within_its_range(tmp_path):
    def make(wrong):
        mix = np.abs(weights(3, 3)) / np.abs(weights(3, 3)).sum(0)
        return lambda x: tf.cast(x @ mix * (255 - 50 * wrong), tf.uint8)

    right, wrong = verdicts(tmp_path, make, np.abs(floats(64, 3)))
    assert (right.matches, wrong.matches) == (True, False)
    assert not any("undefined" in warning for warning in [*right.warnings, *wrong.warnings])


def test_a_cast_that_always_overflows_is_named_if_the_results_differ(tmp_path):
    def make(wrong):
        return lambda x: [tf.cast(x * x + 1e10, tf.int32) * tf.cast(x > 1e9, tf.int32), x + wrong]

    right, wrong = verdicts(tmp_path, make, floats(4))
    assert (right.matches, wrong.matches) == (True, False)
    assert not any("undefined" in warning for warning in right.warnings)
    assert "'Cast' casts a float that int32 cannot hold" in wrong.warnings[-1]


@pytest.mark.parametrize(
    ("x", "dtype", "expected"),
    [
        (255.9, "uint8", False),
        (-0.9, "uint8", False),
        (256, "uint8", True),
        (-1, "uint8", True),
        (2.0**31, "int32", True),
        (2.0**63, "int64", True),
        (np.nan, "int32", True),
    ],
)
def test_what_overflows(x, dtype, expected):
    assert hazards.overflows(np.float32([x]), np.dtype(dtype)) == expected


def test_integer_divisors_are_varied_but_not_zero(tmp_path):
    def make(wrong):
        return tf.multiply if wrong else tf.math.floordiv

    right, wrong = verdicts(tmp_path, make, ints(200), np.ones(200, np.int32))
    assert (right.matches, right.warnings, wrong.matches) == (True, [], False)
