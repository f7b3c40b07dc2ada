"""Recipes for linear layers, and for what fuses into them."""

import numpy as np
import tensorflow as tf

from tests.fuzz.recipes.draw import need, recipe

v1 = tf.compat.v1


def convolve(d, x, outputs=None, size=None, stride=None, padding=None):
    window = [size or d.number(1, 3) for _ in "hw"]
    strides = [1, *([stride] * 2 if stride else d.pick([1, 1], [1, 1], [2, 2], [2, 1])), 1]
    explicit = [[0, 0], *([d.number(0, 2), d.number(0, 1)] for _ in "hw"), [0, 0]]
    padding = padding or d.pick("SAME", "SAME", "VALID", explicit)
    weights = d.filter(*window, x.shape[-1], outputs or d.pick(2, 3, 4, x.shape[-1]))
    return d.tap(tf.nn.conv2d(x, weights, strides, padding))


def batch_norm(d, x, positive=False):
    channels = x.shape[-1]
    gamma, variance = d.array(channels, positive=positive), d.array(channels, positive=True)
    beta, mean = d.array(channels), d.array(channels)
    if x.shape.rank == 4 and d.chance():
        return d.tap(v1.nn.fused_batch_norm(x, gamma, beta, mean, variance, is_training=False)[0])
    return d.tap(tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3))


def linear_map(d, x):
    channels = x.shape[-1]
    if x.shape.rank == 2:
        flipped = d.chance(0.3)
        weights = d.filter(channels, d.number(1, 5))
        return tf.matmul(x, tf.transpose(weights) if flipped else weights, transpose_b=flipped)
    if x.shape.rank == 3 and d.chance():
        return tf.nn.conv1d(x, d.filter(d.number(1, 3), channels, 3), d.pick(1, 2), "SAME")
    if x.shape.rank != 4:
        weights = d.filter(channels, d.number(2, 5))
        return tf.tensordot(x, weights, 1) if d.chance() else tf.einsum("...i,ij->...j", x, weights)
    if d.chance(0.3):
        weights, stride = d.filter(d.number(1, 3), 2, channels, d.number(1, 2)), d.number(1, 2)
        return tf.nn.depthwise_conv2d(x, weights, [1, stride, stride, 1], d.pick("SAME", "VALID"))
    return convolve(d, x)


def affine(d, x):
    constant = d.beside(x)
    return d.pick(
        lambda: d.mul(x, constant),
        lambda: d.add(x, constant),
        lambda: x - constant,
        lambda: constant - x,
        lambda: x / constant,
        lambda: batch_norm(d, x) if x.shape[-1] else -x,
        lambda: tf.nn.bias_add(x, d.array(x.shape[-1])) if x.shape[-1] and x.shape.rank > 1 else -x,
    )()


def zero_pad(d, x):
    amounts = [[0, 0], *([d.number(0, 2), d.number(0, 2)] for _ in "hw"), [0, 0]]
    return d.tap(tf.pad(x, amounts, constant_values=d.pick(0, 0, 0, 0, 0, 0.5)))


def max_or_average_pool(d, x):
    pool = d.pick(tf.nn.max_pool2d, tf.nn.avg_pool2d)
    return pool(x, [d.number(1, 3), d.number(2, 3)], d.number(1, 2), d.pick("SAME", "VALID"))


@recipe(6)
def layer(d):
    x = d.tensor(2, 3, 4, channels=True)
    x = linear_map(d, d.tap(affine(d, x)) if d.chance(0.3) else x)
    for _ in range(d.number(0, 3)):
        x = affine(d, d.tap(x))
    return d.pick(tf.nn.relu, tf.nn.relu6, tf.tanh, tf.identity)(x)


@recipe(2)
def affine_chain(d):
    return affine(d, d.tap(affine(d, d.tap(affine(d, d.tensor())))))


@recipe(3)
def padded_window(d):
    return d.pick(convolve, max_or_average_pool)(d, zero_pad(d, d.image()))


@recipe(2)
def pool(d):
    x = d.image()
    return max_or_average_pool(d, d.tap(tf.nn.relu(x)) if d.chance() else x)


@recipe(2)
def transposed_conv(d):
    x, stride, size, outputs = d.image(), d.number(1, 2), d.number(2, 4), d.number(1, 3)
    x = tf.pad(x, [[0, 0], [1, 1], [0, 1], [0, 0]]) if d.chance(0.3) else x
    padding, shape = d.pick("SAME", "VALID"), tf.shape(x)
    extra = max(size - stride, 0) if padding == "VALID" else -d.number(0, stride - 1)
    wanted = tf.stack([shape[0], shape[1] * stride + extra, shape[2] * stride + extra, outputs])
    weights = d.filter(size, size, outputs, x.shape[-1])
    y = tf.nn.conv2d_transpose(x, weights, wanted, stride, padding)
    return affine(d, d.tap(tf.ensure_shape(y, [None, None, None, outputs])))


@recipe(2)
def dilated_conv(d):
    x = d.image()
    weights = d.filter(d.number(2, 3), 2, x.shape[-1], 3)
    return tf.nn.atrous_conv2d(x, weights, d.number(2, 3), d.pick("SAME", "VALID"))


@recipe(3)
def pre_activation_blocks(d):
    x = tf.nn.bias_add(convolve(d, d.image(), 3, padding="SAME"), d.array(3))
    for _ in range(d.number(1, 3)):
        x = d.tap(tf.nn.max_pool2d(x, 2, 1, "SAME")) if d.chance(0.2) else x
        x = zero_pad(d, x) if d.chance(0.1) else x
        branch = d.tap(tf.nn.relu(batch_norm(d, x, positive=d.chance(0.9))))
        branch = convolve(d, branch, 3, stride=1, padding="SAME")
        x = d.tap(d.add(x, branch)) if d.chance(0.8) else branch
    return convolve(d, tf.nn.relu(batch_norm(d, x, positive=True)))


@recipe(2)
def downsampling(d):
    x = d.image()
    y = tf.nn.bias_add(convolve(d, x, x.shape[-1], stride=1, padding="SAME"), d.array(x.shape[-1]))
    y = d.tap(tf.nn.relu(d.add(y, x if d.chance() else d.beside(y))))
    need(y.shape.rank == 4)
    halves = [convolve(d, y, 3, size=1, stride=2, padding="VALID") for _ in range(d.number(1, 2))]
    return tf.add_n(halves)


@recipe(3)
def pruned_layers(d):
    x = d.image()

    def sparse(x):
        mask = (d.rng.random(4) < 0.5).astype(np.float32)
        weights = d.rng.normal(0, 0.5, (2, 2, x.shape[-1], 4)).astype(np.float32) * mask
        bias = d.rng.normal(0, 0.5, 4).astype(np.float32) * (mask if d.chance(0.85) else 1)
        y = d.tap(tf.nn.conv2d(x, weights, 1, "SAME") + bias)
        return d.tap(d.pick(tf.nn.relu, tf.nn.relu, tf.tanh, tf.sigmoid)(y))

    y = d.pick(
        lambda: sparse(x),
        lambda: sparse(sparse(x)),
        lambda: d.add(sparse(x), sparse(x)),
        lambda: d.mul(sparse(x), sparse(x)),
        lambda: tf.concat([sparse(x), x, sparse(x)], 3),
        lambda: max_or_average_pool(d, sparse(x)),
        lambda: tf.nn.depthwise_conv2d(
            sparse(x), d.filter(2, 2, 4, d.number(1, 2)), [1] * 4, "SAME"
        ),
    )()
    if d.chance(0.3) and None not in y.shape[1:].as_list():
        return linear_map(d, tf.reshape(y, [-1, y.shape[1:].num_elements()]))
    return convolve(d, tf.reduce_mean(y, [1, 2], keepdims=True) if d.chance(0.2) else y)


@recipe()
def reversed_channels(d):
    x = d.image()[..., ::-1]
    return convolve(d, d.tap(affine(d, x)) if d.chance() else x)


@recipe(2)
def channels_first(d):
    x = d.tap(tf.transpose(d.image(), [0, 3, 1, 2]))
    x = d.pick(
        lambda: tf.nn.bias_add(x, d.array(x.shape[1]), "NCHW"),
        lambda: d.add(tf.nn.relu(x), d.peer(x)),
        lambda: affine(d, x),
        lambda: tf.concat([x, tf.tanh(x)], d.axis(x)),
        lambda: tf.reduce_mean(x, d.axes(x), keepdims=True),
        lambda: tf.nn.softmax(x, d.axis(x)),
        lambda: tf.pad(x, [[0, 0], [0, 1], [1, 0], [0, 2]])[:, :, ::2],
    )()
    return tf.transpose(d.tap(x), d.pick([0, 2, 3, 1], [0, 2, 3, 1], [0, 3, 2, 1]))


@recipe(2)
def attention(d):
    x = d.tensor(3, channels=True)
    query, key = (tf.einsum("btc,chd->bthd", x, d.filter(x.shape[-1], 2, 2)) for _ in "qk")
    if d.chance():
        scores = tf.einsum("bqhd,bkhd->bhqk", query * 0.5, key)
    else:
        scores = tf.transpose(query, [0, 2, 1, 3]) @ tf.transpose(key, [0, 2, 3, 1])
    mixed = tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(d.tap(scores)), key)
    return tf.einsum("bqhd,hdc->bqc", mixed, d.filter(2, 2, 3))


@recipe()
def projected_residual(d):
    x = d.image()
    wide = [convolve(d, y, 8, d.pick(1, 1, 1, 2), 1, "SAME") for y in (x, d.peer(x))]
    return d.add(*(d.tap(affine(d, y)) if d.chance() else y for y in wide))


@recipe(3)
def pointwise_beside_resampling(d):
    def pointwise(x, outputs):
        return tf.nn.bias_add(convolve(d, x, outputs, 1, 1, "VALID"), d.array(outputs))

    def enlarged(x):
        method = d.pick("bilinear", "nearest")
        return d.tap(tf.image.resize(x, tf.shape(x)[1:3] * factor, method))

    x, factor = d.image(), d.number(1, 3)
    x = zero_pad(d, x) if d.chance(0.2) else x
    return d.pick(
        lambda: max_or_average_pool(d, d.tap(pointwise(x, d.number(3, 5)))),
        lambda: pointwise(d.tap(tf.nn.avg_pool2d(x, d.number(2, 3), 1, "SAME")), 1),
        lambda: pointwise(enlarged(x), d.number(1, 3)),
        lambda: pointwise(d.tap(tf.concat([enlarged(x), enlarged(tf.tanh(x))], 3)), 1),
    )()


@recipe(2)
def layer_norm_before_layers(d):
    x = d.tensor(2, 3, 4, channels=True)
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    shift, scale = d.array(x.shape[-1]), d.array(x.shape[-1])
    y = d.tap(tf.nn.batch_normalization(x, mean, variance, shift, scale, 0.1))
    return linear_map(d, y)
