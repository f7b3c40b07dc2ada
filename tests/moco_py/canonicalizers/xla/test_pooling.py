import numpy as np
import pytest
import tensorflow as tf

from tests.support.harness import Cases, bools, floats, ints, trace
from tests.support.tables import INF, compiled
from tests.support.xla import assert_refused, reduce_window

cases = Cases()
REDUCERS = [(-INF, tf.maximum), (INF, tf.minimum), (0, tf.add), (1, tf.multiply)]
SAME = [(0, 0), (1, 1), (0, 1), (0, 0)]
CROPPED = [(0, 0), (-1, 2), (0, 0), (0, 0), (0, 0)]


def pools(x):
    odd = tf.shape(x)[1] % 2
    return [
        *(reduce_window(x, *one, [1, 3, 2, 1], [1, 2, 2, 1], padding=SAME) for one in REDUCERS),
        reduce_window(x, 0.5, tf.maximum, [1, 1, 2, 2], [1, 1, 2, 1]),
        reduce_window(x, 0.5, tf.add, [2, 1, 1, 3]),
        reduce_window(x, 0, tf.add, [1, tf.shape(x)[1], 1, 1]),
        reduce_window(x, -INF, tf.maximum, [1, 2, 2, 1], window_dilations=[1, 2, 1, 1]),
        reduce_window(x, 0, tf.add, [1, 3, 1, 1], base_dilations=[1, 2, 3, 1]),
        reduce_window(x[0, :, 0], -INF, tf.maximum, [3, 1], [2, 1], padding=[(odd, 1), (-1, 0)]),
        reduce_window(x[..., None], -INF, tf.maximum, [1, 3, 1, 1, 1], padding=CROPPED),
        reduce_window(x, INF, tf.minimum, [1, 1, 1, 1], [1, 2, 2, 1], padding=SAME),
        reduce_window(x[0, 0, 0], 0, tf.add, [2], padding=[(3, 0)]),
    ]


def cumulative(x):
    """jnp.cumsum and its kin, forward and backward."""
    n = tf.shape(x)[1]
    paddings = [[(0, 0), (n - 1, 0)], [(0, 0), (0, n - 1)]]
    return [reduce_window(x, *one, [1, n], padding=pad) for one in REDUCERS for pad in paddings]


def of_integers(x, mask):
    padding = [(1, 0), (0, 2)]
    return [
        reduce_window(x, 0, tf.add, [2, 3], [1, 2], padding=padding),
        reduce_window(x, tf.int32.min, tf.maximum, [2, 3], padding=padding),
        reduce_window(mask, False, tf.logical_or, [2, 1], padding=padding),
        reduce_window(mask, True, tf.logical_and, [1, 5], padding=[(0, 0), (4, 0)]),
    ]


IMAGES = floats(2, 6, 5, 4)
cases.add("pools", compiled(pools), IMAGES)
cases.add("pools of unknown sizes", compiled(pools), IMAGES, also=[[floats(3, 5, 6, 4)]])
cases.add("cumulative", compiled(cumulative), floats(2, 5))
cases.add("cumulative of unknown sizes", compiled(cumulative), floats(2, 5), also=[[floats(3, 2)]])
cases.add("integers and masks", compiled(of_integers), ints(4, 5), bools(4, 5))

test_matches_tensorflow = cases.test()


@pytest.mark.parametrize("seed", range(2))
def test_random_windows(seed):
    rng = np.random.default_rng(seed)

    def per_axis(usual, *others):
        return [
            usual if rng.random() < 0.6 else others[rng.integers(len(others))] for _ in range(3)
        ]

    def pool(x, reducer):
        return reduce_window(
            x,
            *reducer,
            per_axis(1, 2, 3),
            per_axis(1, 2, 3),
            base_dilations=per_axis(1, 1, 1, 2),
            window_dilations=per_axis(1, 1, 1, 1, 2),
            padding=per_axis((0, 0), (1, 1), (0, 2), (-1, 1), (3, 0)),
        )

    bounded = [(-3, tf.maximum), (3, tf.minimum), *REDUCERS[2:]]
    trace(compiled(lambda x: [pool(x, one) for one in bounded * 2]), floats(5, 6, 7)).check()


def test_usual_windows_become_one_op():
    def build(x):
        window = [1, 3, 2, 1], [1, 2, 2, 1]
        return [
            reduce_window(x, -INF, tf.maximum, *window, padding=SAME),
            reduce_window(x, 0, tf.add, *window, padding=SAME) / 6,
            reduce_window(x, 0, tf.add, [1, 1, 1, 4], padding=[(0, 0)] * 3 + [(3, 0)]),
        ]

    assert trace(compiled(build), IMAGES).compare().ops == {"MaxPool": 1, "AvgPool": 1, "CumSum": 1}


@pytest.mark.parametrize(
    ("initial", "function", "reason"),
    [
        (0, lambda x, y: x + y * y, "its computation must be a sum"),
        (0, lambda x, y: x + x, "its computation must be a sum"),
        (2, tf.add, "needs an init_value of 0 where it pads"),
    ],
)
def test_other_reducers_are_refused(initial, function, reason):
    def build(x):
        return reduce_window(x, initial, function, [2], padding=[(1, 0)])

    assert_refused(reason, build, floats(4))
