"""Recipes for activations, norms and idle arithmetic, spelled out, with near misses."""

import math

import tensorflow as tf

from tests.fuzz.recipes.draw import recipe

v1 = tf.compat.v1

ACTIVATIONS = (
    *(tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign),
    *(tf.sigmoid, tf.tanh, tf.math.erf, tf.nn.silu, tf.nn.leaky_relu, tf.nn.gelu),
    *(tf.nn.softmax, tf.nn.log_softmax),
)


@recipe(3)
def unary(d):
    others = tf.abs, tf.negative, tf.square, tf.sin, tf.stop_gradient
    return d.pick(*ACTIVATIONS, *others)(d.tensor())


@recipe(3)
def binary(d):
    x = d.tensor()
    y = d.pick(d.peer(x), d.beside(x), tf.reduce_max(x, d.axes(x), keepdims=True))
    y = d.tap(tf.broadcast_to(y, tf.shape(x + y))) if d.chance(0.2) else y
    return d.pick(
        *(d.add, d.mul, d.max, d.min, tf.subtract, tf.math.squared_difference),
        lambda x, y: d.add(x, d.tap(-y)),
        lambda x, y: d.mul(x, d.tap(tf.math.reciprocal(tf.abs(y) + 0.5))),
        lambda x, y: d.mul(x, d.tap(tf.pow(tf.abs(y) + 0.5, d.near(-1.0)))),
    )(x, y)


@recipe(2)
def idle(d):
    x = d.tensor()
    keep = d.pick(1.0, 1.0, tf.ones([]))
    return d.pick(
        lambda: d.mul(x, tf.ones_like(d.beside(x))),
        lambda: d.add(x, tf.zeros_like(d.beside(x))),
        lambda: x / d.near(1.0),
        lambda: d.pick(0.0 - x, x - 0.0),
        lambda: x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x))),
        lambda: x * tf.cast(tf.random.uniform(tf.shape(x)) >= 0.0, tf.float32),
        lambda: tf.where(d.pick([True], False, True), x, d.beside(x)),
        lambda: d.add(tf.tanh(x), tf.tanh(x)),
        lambda: tf.concat([x, x[..., :0]], -1),
    )()


@recipe(2)
def clamp(d):
    x, low, high = d.tensor(), d.pick(0.0, -1.0, d.scalar()), d.pick(6.0, 1.0, d.scalar())
    if d.chance():
        return d.min(d.tap(d.max(x, low)), high)
    return d.max(d.tap(d.min(x, high)), low) if d.chance() else d.min(d.tap(tf.nn.relu(x)), high)


@recipe(2)
def rectifier(d):
    x = d.tensor()
    slope = d.pick(0.2, 0.01, 1.5, -0.5, d.beside(x), d.beside(x))
    return d.pick(
        lambda: d.max(x, d.tap(d.mul(d.same(x), slope))),
        lambda: d.add(d.tap(tf.nn.relu(x)), d.mul(-slope, d.tap(tf.nn.relu(-d.same(x))))),
        lambda: tf.nn.relu(x) - d.tap(d.mul(slope, tf.nn.relu(-x))),
        lambda: d.add(tf.nn.relu(x), d.mul(slope, x - tf.abs(d.same(x)), d.near(0.5))),
        lambda: d.add(d.max(x, 0.0), d.mul(slope, d.min(d.same(x), 0.0))),
    )()


@recipe(2)
def hard_gate(d):
    x = d.tensor()
    gate = d.pick(
        lambda: tf.nn.relu6(d.add(x, d.near(3.0))) / d.near(6.0),
        lambda: d.mul(d.tap(tf.clip_by_value(x + 3, 0, abs(d.near(6.0)))), d.near(1 / 6)),
        lambda: d.min(tf.nn.relu(x + 3), 6.0) / 6,
        lambda: tf.clip_by_value(d.add(d.mul(x, d.pick(0.2, 1 / 6)), d.near(0.5)), 0, 1),
    )()
    return d.mul(d.same(x), d.tap(gate)) if d.chance() else gate


@recipe(2)
def smooth_gate(d):
    x, beta = d.tensor(), d.pick(1.0, 1.702, -1.0)
    return d.pick(
        lambda: d.mul(d.same(x), d.tap(tf.sigmoid(d.mul(x, beta)))),
        lambda: d.same(x) / d.add(d.near(1.0), d.tap(tf.exp(-x * beta))),
        lambda: tf.math.log(d.add(d.near(1.0), d.tap(tf.exp(x)))),
        lambda: d.mul(d.same(x), d.tap(tf.tanh(d.tap(tf.nn.softplus(x))))),
    )()


@recipe(2)
def gelu(d):
    x = d.tensor()
    cubic = d.mul(d.near(0.044715), d.pick(tf.pow(x, 3.0), x * x * d.same(x)))
    step = d.pick(
        lambda: d.add(d.near(1.0), d.tap(tf.math.erf(x / d.near(math.sqrt(2))))),
        lambda: tf.math.erfc(d.mul(-x, d.near(math.sqrt(0.5)))),
        lambda: d.add(1.0, tf.tanh(d.mul(d.near(math.sqrt(2 / math.pi)), d.add(x, cubic)))),
    )()
    return d.mul(d.near(0.5), d.same(x), d.tap(step))


@recipe()
def softmax(d):
    x = d.tensor()
    axis = d.axis(x)
    peak = tf.reduce_max(d.same(x), axis if d.chance(0.85) else d.axis(x), keepdims=True)
    powers = d.tap(tf.exp(x - peak if d.chance() else x))
    return powers / d.tap(tf.reduce_sum(powers, axis, keepdims=d.chance(0.9)))


@recipe()
def l2_normalize(d):
    x, epsilon = d.tensor(), d.pick(1e-12, 1e-3, 0.5)
    total = d.tap(tf.reduce_sum(tf.square(d.same(x)), d.axes(x), keepdims=d.chance(0.9)))
    total = d.pick(d.max, d.add)(total, epsilon)
    return d.mul(x, tf.math.rsqrt(total)) if d.chance() else x / tf.sqrt(total)


@recipe(3)
def normalize(d):
    x, epsilon = d.tensor(), d.pick(1e-3, 0.1)
    axes = d.pick([-1], d.axes(x), list(range(1, x.shape.rank - 1)) or [-1])
    mean, variance = tf.nn.moments(x, axes, keepdims=True)
    if d.chance(0.2):
        variance = tf.maximum(tf.reduce_mean(x * x, axes, keepdims=True) - mean * mean, 0)
    elif d.chance(0.1):
        variance = tf.nn.moments(d.same(x), d.axes(x), keepdims=True)[1]
    y = d.pick(
        lambda: tf.nn.batch_normalization(x, mean, variance, d.beside(x), d.beside(x), epsilon),
        lambda: d.tap(d.same(x) - d.tap(mean)) / tf.sqrt(d.add(d.tap(variance), epsilon)),
        lambda: (x - mean) / (tf.sqrt(variance) + 0.1),
    )()
    return d.add(d.mul(y, d.beside(y)), d.beside(y)) if d.chance() else y


@recipe()
def batch_statistics(d):
    x = d.image()
    if d.chance():
        return tf.nn.lrn(x, d.number(0, 3), 1.5, 0.3, d.pick(0.5, 0.75))
    return v1.nn.fused_batch_norm(x, d.array(x.shape[-1]), d.array(x.shape[-1]), epsilon=0.01)[0]


@recipe(3)
def reduce(d):
    kinds = tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min
    x, kind = d.tensor(), d.pick(*kinds)
    axes = d.axes(x)
    return d.pick(
        lambda: kind(x, axes, keepdims=d.chance()),
        lambda: d.pick(kind, kind, *kinds)(d.tap(kind(x, axes, keepdims=d.chance())), -1),
        lambda: tf.expand_dims(d.tap(kind(x, axes[0])), d.pick(axes[0], d.axis(x))),
        lambda: kind(d.tap(tf.expand_dims(x, d.axis(x))), axes, keepdims=d.chance()),
        lambda: kind(d.tap(tf.stack([x, d.peer(x)], axes[0])), d.pick(axes[0], axes[-1])),
        lambda: tf.cumsum(x, axes[0], d.chance(), d.chance()),
    )()


@recipe(2)
def decide(d):
    """Only an input is exact enough to be rounded or compared: noise would flip the rest."""
    x = d.pick(*d.growth.inputs)
    whole = tf.cast(x * 4, d.pick(tf.int32, tf.int64))
    divisor = d.pick(-3, -2, 2, 3)
    result = d.pick(
        lambda: tf.where(x > d.scalar(), d.peer(x), d.beside(x)),
        lambda: d.pick(tf.floor, tf.round, tf.math.ceil, tf.sign)(x * 2),
        lambda: d.pick(whole // divisor, whole % divisor, tf.truncatediv(whole, divisor)),
        lambda: (whole * 3 + 1) // 2 * 2 - tf.reduce_mean(whole, -1, keepdims=True),
        lambda: tf.argmax(x, d.axis(x)),
        lambda: tf.math.top_k(x, 2)[d.number(0, 1)],
        lambda: tf.one_hot(whole, 3, axis=d.pick(-1, 1)),
        lambda: tf.gather_nd(x, tf.where(tf.cast(whole, tf.bool))),
        lambda: tf.boolean_mask(x, x[..., 0] > 0),
        lambda: tf.logical_or(x < -0.3, tf.logical_not(x <= 0.4)),
    )()
    return tf.cast(result, tf.float32)
