import numpy as np
import tensorflow as tf

from tests.support.harness import floats, trace

N, YES, NO = np.int32(3), np.bool_(True), np.bool_(False)


def test_a_counted_loop_is_unrolled():
    model = trace(lambda x: tf.scan(lambda y, row: y * row + 1, x, x[0]), floats(3, 2))
    assert not model.fires("UnrollLoops").ops.keys() & {"While", "ScatterND"}


def test_an_unknown_or_large_count_is_not_unrolled():
    def build(x, n):
        def step(i, y):
            return i + 1, -y

        return [tf.while_loop(lambda i, _, end=end: i < end, step, [0, x]) for end in (n, 7000)]

    trace(build, floats(2), N).holds_back("UnrollLoops")


def test_a_loop_is_unrolled_however_it_counts():
    def build(x):
        halving = tf.while_loop(lambda n, _: n > 1, lambda n, y: (n // 2, y * y + 1), [9, x])
        return tf.scan(lambda y, row: y * row + 1, x), halving[1]

    assert "While" not in trace(build, floats(3, 2)).fires("UnrollLoops").ops
