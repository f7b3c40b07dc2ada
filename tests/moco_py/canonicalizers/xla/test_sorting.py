import pytest
import tensorflow as tf

from tests.support.harness import Cases, floats, ints
from tests.support.tables import INF, NAN, compiled, f32
from tests.support.xla import assert_refused, on_scalars, xla

cases = Cases()


def argsort(x, axis, precedes):
    positions = tf.cumsum(tf.ones_like(x, tf.int32), axis)
    comparator = on_scalars(precedes, x.dtype, x.dtype, tf.int32, tf.int32)
    return xla.variadic_sort([x, positions], axis, comparator, is_stable=True)


def total_order(x):
    """The key by which jax2tf sorts floats: the zeros are equal, and NaN comes last."""
    x = tf.where(tf.not_equal(x, x), NAN, tf.where(tf.equal(x, 0), 0.0, x))
    bits = tf.bitcast(x, tf.int32)
    signs = tf.bitcast(tf.bitwise.right_shift(bits, 31), tf.uint32)
    return bits ^ tf.bitcast(tf.bitwise.right_shift(signs, 1), tf.int32)


def sorts(x, numbers):
    return [
        xla.sort(x),
        xla.key_value_sort(x, numbers),
        argsort(numbers, 0, lambda x, y, *_: x < y),
        argsort(numbers, 1, lambda x, y, *_: tf.abs(x) > tf.abs(y)),
    ]


def as_jax_sorts(x):
    return argsort(x, 0, lambda x, y, *_: total_order(x) < total_order(y))[1]


OTHERS = [(floats(2, 7), ints(2, 7))]
cases.add("sorts", compiled(sorts), floats(4, 5), ints(4, 5, low=-2, high=2), also=OTHERS)
cases.add("total order", compiled(as_jax_sorts), f32([2.5, NAN, 0, -INF, -0.0, INF, -1, -3, 1e-9]))

test_matches_tensorflow = cases.test()


@pytest.mark.parametrize(
    "precedes",
    [
        lambda x, y, i, j: x + 1 < y + 2,
        lambda x, y, i, j: x - j < y - i,
        lambda x, y, i, j: (x < y) | (tf.equal(x, y) & (i > j)),
    ],
)
def test_other_comparators_are_refused(precedes):
    assert_refused("must compare one key", lambda x: argsort(x, 0, precedes), ints(5))
