"""Recipes for inputs at the ends of their types."""

import tensorflow as tf

from tests.fuzz.recipes.draw import recipe
from tests.fuzz.recipes.formulas import ACTIVATIONS

COMPARISONS = (tf.less, tf.less_equal, tf.equal, tf.not_equal)
# Beyond this, LiteRT's kernels are wrong, as docs/reference/limits.md says.
LARGEST_FOR_LOG_AND_SQRT = 8e37


def _size(x):
    return tf.minimum(tf.abs(x), LARGEST_FOR_LOG_AND_SQRT)


@recipe()
def on_float_ends(d):
    """One op on the inputs. In a chain, the order of the steps would decide what overflows."""
    x, y = (d.pick(*d.growth.inputs) for _ in "xy")
    roundings = tf.floor, tf.math.ceil, tf.round, tf.sign
    growths = tf.exp, tf.math.expm1, tf.atan, tf.math.log_sigmoid, tf.math.reciprocal
    arithmetic = tf.add, tf.subtract, tf.multiply, tf.divide, tf.math.divide_no_nan
    return d.pick(
        lambda: d.pick(*ACTIVATIONS)(x),
        lambda: d.pick(*roundings, *growths)(x),
        lambda: d.pick(tf.math.log, tf.math.log1p, tf.asinh, tf.sqrt, tf.math.rsqrt)(_size(x)),
        lambda: d.pick(*arithmetic, tf.maximum, tf.minimum, *COMPARISONS)(
            x, d.pick(y, d.beside(x))
        ),
        lambda: d.pick(tf.reduce_max, tf.reduce_min, tf.argmax, tf.argmin)(x, d.axis(x)),
    )()


@recipe()
def on_integer_ends(d):
    """Integers wrap, so any chain has one right answer."""
    x = d.tensor()
    landmark = tf.constant(d.pick(*d.growth.landmarks), d.growth.inputs[0].dtype)
    y = tf.cast(d.pick(*d.growth.inputs, landmark, d.number(1, 9)), x.dtype)
    divisor = tf.cast(d.pick(-7, -2, 1, 2, 3, 100), x.dtype)
    divisions = tf.math.floordiv, tf.math.floormod, tf.truncatediv, tf.truncatemod
    bitwise = tf.bitwise.bitwise_and, tf.bitwise.bitwise_xor, tf.bitwise.right_shift
    reductions = tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.cumsum
    return d.pick(
        lambda: d.pick(d.add, d.mul, d.max, d.min, tf.subtract, *bitwise)(x, y),
        lambda: d.pick(d.add, d.mul, tf.subtract)(d.tap(d.pick(d.add, d.mul)(x, y)), divisor),
        lambda: d.pick(*divisions)(x, divisor),
        lambda: d.pick(tf.abs, tf.negative, tf.square, tf.sign, tf.nn.relu)(x),
        lambda: tf.pow(x, d.number(0, 5)),
        lambda: tf.cast(d.pick(*COMPARISONS)(x, y), x.dtype),
        lambda: tf.cast(x, d.pick(tf.int8, tf.uint8, tf.int16, tf.int32, tf.int64)),
        lambda: d.pick(*reductions, tf.argmax, tf.argmin)(x, d.axis(x)),
        lambda: tf.one_hot(x, 3, dtype=tf.int32),
    )()
