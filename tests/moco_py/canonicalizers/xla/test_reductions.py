import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from tests.support.harness import Cases, bools, floats, ints, trace
from tests.support.tables import INF, NAN, compiled, f32
from tests.support.xla import assert_refused, on_scalars, xla

cases = Cases()


def reduce(x, initial, function, axes):
    reducer = on_scalars(function, x.dtype, x.dtype)
    return xla.reduce(x, tf.cast(initial, x.dtype), axes, reducer)


def usual(x, mask):
    total = on_scalars(tf.add, x.dtype, x.dtype)
    return [
        reduce(x, 0, tf.add, [2, 0]),
        reduce(x, 1, tf.multiply, [1]),
        reduce(x, 1.5, tf.maximum, [1]),
        reduce(x, INF, tf.minimum, [0, 1, 2]),
        reduce(mask, False, tf.logical_or, [0]),
        reduce(mask, True, tf.logical_and, [1]),
        gen_xla_ops.xla_variadic_reduce([x], [0.0], [1], total),
    ]


def arg_extreme(x, axis, beats, initial, wins_tie=tf.less, first=0, dtype=tf.int32):
    """As jax2tf writes argmax and argmin."""

    def reducer(x, i, y, j):
        keeps_value = beats(x, y) | tf.not_equal(x, x)
        keeps_position = keeps_value | (tf.equal(x, y) & wins_tie(i, j))
        return tf.where(keeps_value, x, y), tf.where(keeps_position, i, j)

    size = tf.shape(x, dtype)[axis]
    along = [-1 if other == axis else 1 for other in range(x.shape.rank)]
    positions = tf.reshape(tf.range(first, size + first, dtype=dtype), along)
    operands = [x, tf.broadcast_to(positions, tf.shape(x))]
    initials = [tf.cast(initial, x.dtype), tf.constant(0, dtype)]
    function = on_scalars(reducer, *[x.dtype, dtype] * 2)
    return xla.variadic_reduce(operands, initials, [axis], function)


def extremes(x):
    rounded = tf.cast(x, tf.int32)
    return [
        arg_extreme(x, 1, tf.greater, -INF),
        arg_extreme(x, 0, tf.less, INF, dtype=tf.int64),
        arg_extreme(rounded, 1, tf.greater, tf.int32.min),
        arg_extreme(x > 0, 1, lambda x, y: x & ~y, False),
    ]


def lookalikes(x):
    """None of these is an ArgMax."""
    return [
        arg_extreme(x, 1, tf.greater, -99, wins_tie=tf.greater),
        arg_extreme(x, 1, tf.greater, tf.int32.min, first=3),
        arg_extreme(x, 1, tf.greater, 2),
        arg_extreme(x, 1, lambda x, y: x > y + 0 * x, tf.int32.min, wins_tie=tf.greater),
    ]


def of_their_own(x):
    def both(total, largest, x, y):
        return total + x, tf.maximum(largest, y)

    pair = xla.variadic_reduce([x, x * x], [0, 0], [0, 1], on_scalars(both, *[x.dtype] * 4))
    return [pair, reduce(x, 0, tf.bitwise.bitwise_xor, [1])]


MASKS = bools(3, 2), bools(2, 3)
cases.add("usual", compiled(usual), floats(2, 3, 4), MASKS[0], also=[(floats(3, 2, 4), MASKS[1])])
cases.add("argmax", compiled(extremes), floats(3, 5), also=[[floats(4, 7)]])
cases.add("lookalikes", compiled(lookalikes), ints(4, 6, low=0, high=3))
cases.add("other reducers", compiled(of_their_own), ints(3, 6))

test_matches_tensorflow = cases.test()


@pytest.mark.parametrize("also", [[], [[floats(4, 7)]]], ids=["known", "unknown"])
def test_jax_argmax_becomes_argmax(also):
    ops = trace(compiled(extremes), floats(3, 5), also=also).convert().ops
    assert (ops["ArgMax"], ops["ArgMin"]) == (3, 1)


def test_nan_wins_as_in_jax():
    x = f32([[1, NAN, 3], [2, -INF, 2], [-INF] * 3])
    model = trace(compiled(lambda x: [pair[1] for pair in extremes(x)[:2]]), x)
    model.check()
    assert model.answers[0][0].tolist() == [1, 0, 0]


def test_another_reducer_needs_known_sizes():
    assert_refused("needs axes of known size", of_their_own, ints(3, 6), also=[[ints(3, 2)]])


def test_an_op_inside_a_reducer_is_reported():
    def build(x):
        return reduce(x, 0, lambda x, y: tf.numpy_function(max, [x, y], x.dtype), [0])

    assert_refused("PyFunc", build, floats(3))
