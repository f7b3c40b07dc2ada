"""Recipes for the ops that no pass looks for, which an exporter must often spell its own way."""

import numpy as np
import tensorflow as tf

from tests.fuzz.recipes.draw import need, recipe
from tests.fuzz.recipes.layers import affine

v1 = tf.compat.v1


@recipe(2)
def unusual_window(d):
    x, padding, stride = d.image(), d.pick("SAME", "VALID"), d.number(1, 2)
    channels, strides = x.shape[-1], [1, stride, stride, 1]
    volume = tf.stack([x, tf.tanh(x), -x], d.number(1, 3))
    pool3d = d.pick(tf.nn.max_pool3d, tf.nn.avg_pool3d)
    y = d.pick(
        lambda: tf.nn.conv2d(tf.concat([x, -x], 3), d.filter(2, 3, channels, 4), stride, padding),
        lambda: tf.nn.conv2d(x, d.filter(2, 3, channels, 3), 1, padding, dilations=[2, stride]),
        lambda: tf.nn.separable_conv2d(
            x,
            d.filter(2, 2, channels, 2),
            d.filter(1, 1, channels * 2, 3),
            [1] * 4,
            padding,
            dilations=[stride] * 2,
        ),
        lambda: tf.nn.conv3d(volume, d.filter(2, 1, 2, channels, 2), [1, *strides[1:], 1], padding),
        lambda: pool3d(volume, 2, stride, padding),
        lambda: tf.nn.dilation2d(x, d.array(2, 2, channels), strides, padding, "NHWC", [1] * 4),
        lambda: tf.image.extract_patches(x, [1, 2, 3, 1], strides, [1] * 4, padding),
        lambda: tf.nn.pool(x, [2, 2], "MAX", padding=padding, dilations=[2, 2]),
    )()
    return affine(d, d.tap(y)) if d.chance() else y


@recipe()
def sequence_window(d):
    x, padding = d.tensor(3, channels=True), d.pick("SAME", "VALID")
    x = d.tap(tf.pad(x, [[0, 0], [d.number(1, 4), 0], [0, 0]])) if d.chance() else x
    return d.pick(
        lambda: tf.nn.convolution(x, d.filter(2, x.shape[-1], 3), 1, padding, dilations=2),
        lambda: d.pick(tf.nn.max_pool1d, tf.nn.avg_pool1d)(x, 3, d.number(1, 2), padding),
    )()


@recipe(2)
def product(d):
    x = d.tensor(2, 3, 4, channels=True)
    other, flipped = d.peer(x), d.chance()
    y = d.pick(
        lambda: tf.matmul(x, other, transpose_a=flipped, transpose_b=not flipped),
        lambda: tf.matmul(x, other[:1], transpose_b=True),
        lambda: tf.matmul(d.filter(3, x.shape[-1]), x, transpose_b=True),
        lambda: x @ d.filter(*[1] * (x.shape.rank - 2), x.shape[-1], 2),
        lambda: tf.einsum(d.pick("...i,...i->...", "...i,...j->...ji"), x, other),
        lambda: tf.linalg.matvec(x, d.array(x.shape[-1])),
    )()
    need(y.shape.rank)
    y = tf.linalg.matrix_transpose(d.tap(y)) if y.shape.rank > 1 and d.chance(0.3) else y
    return affine(d, d.tap(y)) if d.chance() else y


@recipe(2)
def computed_sizes(d):
    x = d.tensor(2, 3, 4)
    axis = d.number(0, x.shape.rank - 1)
    length, spot = tf.shape(x)[axis], np.eye(x.shape.rank, dtype=np.int32)[axis]
    positions = tf.reshape(tf.range(length), 1 - 2 * spot)
    return d.pick(
        lambda: tf.pad(x, tf.stack([spot * (length % 2), spot * (-length % 4)], 1)),
        lambda: x + tf.cast(positions, tf.float32) / tf.cast(length, tf.float32),
        lambda: x * tf.cast(positions < length // 2 + 1, tf.float32),
        lambda: tf.gather(x, tf.range(length - 1, -1, -2), axis=axis),
        lambda: tf.slice(x, spot * (length // 3), tf.shape(x) - spot * (length // 2)),
        lambda: tf.concat(tf.split(x, [length // 2, -1], axis)[::-1], axis),
        lambda: tf.tile(tf.reduce_sum(x, axis, keepdims=True), 1 + spot * (length - 1)),
        lambda: tf.reshape(x[:1], [1, x.shape[1:].num_elements()]),
        lambda: tf.concat([x, tf.fill(tf.shape(x) - spot * (length - 1), 0.5)], axis),
    )()


@recipe(2)
def indexed(d):
    x = d.tensor(2, 3, 4, channels=True)
    rows, width = tf.shape(x)[0], x.shape[-1]
    counted = tf.range(rows)
    return d.pick(
        lambda: tf.gather(x, counted % tf.shape(x)[1], batch_dims=1),
        lambda: tf.gather_nd(x, tf.stack([counted, counted * 0], 1)),
        lambda: tf.math.unsorted_segment_sum(x, counted % 2, 2),
        lambda: tf.reverse_sequence(x, counted % tf.shape(x)[1] + 1, 1, 0),
        lambda: tf.linalg.band_part(x, d.number(-1, 1), d.number(-1, 1)),
        lambda: tf.scatter_nd(counted[:, None] // 2, x, tf.shape(x)),
        lambda: tf.sort(x, d.axis(x), d.pick("ASCENDING", "DESCENDING")),
        lambda: v1.where(counted % 2 > 0, x, d.peer(x)),
        lambda: x * tf.sequence_mask(d.number(1, width), width, tf.float32),
    )()


@recipe()
def unusual_arithmetic(d):
    x = d.tensor()
    positive = tf.abs(x) + 0.3
    return d.pick(
        lambda: d.pick(tf.math.log, tf.math.log1p, tf.sqrt, tf.math.rsqrt)(positive),
        lambda: d.pick(tf.cos, tf.atan, tf.asinh, tf.math.expm1, tf.math.log_sigmoid)(x),
        lambda: tf.pow(positive, d.pick(0.5, 2.0, -0.5, 1.0, d.beside(x))),
        lambda: tf.math.divide_no_nan(x, positive * tf.nn.relu(tf.sign(d.beside(x)))),
        lambda: d.pick(tf.reduce_logsumexp, tf.reduce_prod, tf.math.reduce_std)(x, d.axis(x)),
        lambda: tf.norm(x, axis=d.axis(x), keepdims=d.chance()),
    )()


@recipe()
def samples(d):
    """Only what is sure of every sample can be compared: that it lies within its range."""
    x, low = d.tensor(), d.scalar()
    noise = tf.random.uniform(tf.shape(x), low, low + 0.5)
    return x + tf.nn.relu(tf.abs(noise - (low + 0.25)) - 0.26)
