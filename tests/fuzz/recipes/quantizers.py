"""Recipes for fake quantization. A quantizer reads an input, since noise would flip roundings."""

import numpy as np
import tensorflow as tf

from tests.fuzz.recipes.draw import need, recipe
from tests.fuzz.recipes.layers import affine, convolve, max_or_average_pool, zero_pad

quantization = tf.quantization


def quantizer(d):
    low, high = d.pick((-2.0, 2.5), (0.0, 6.0), (-1.0, 1.0), (-abs(d.scalar()), abs(d.scalar())))
    options = d.pick({}, {}, {}, {"narrow_range": True}, {"num_bits": d.number(2, 7)})
    mode, dtype = d.pick(("MIN_FIRST", tf.quint8), ("SCALED", tf.qint8))
    return d.pick(
        *[lambda x: quantization.fake_quant_with_min_max_vars(x, low, high, **options)] * 4,
        lambda x: quantization.quantize_and_dequantize_v2(x, low, high, range_given=True),
        lambda x: quantization.dequantize(*quantization.quantize(x, low, high, dtype, mode), mode),
    )


def quantized_input(d):
    x = d.pick(*d.growth.inputs)
    before = d.pick(x, x, x, tf.nn.relu(x), tf.nn.relu6(x), x * d.pick(0.7, 1.9, -1.1) + 0.3)
    return d.tap(quantizer(d)(d.tap(before)))


def quantized_weights(d, *shape):
    values = d.rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)
    reach = np.abs(values).reshape(-1, shape[-1]).max(0)
    return d.pick(
        lambda: quantization.fake_quant_with_min_max_vars(values, -0.4, 0.7, narrow_range=True),
        lambda: quantization.fake_quant_with_min_max_vars_per_channel(
            values, -reach, reach, narrow_range=True
        ),
        lambda: tf.constant(np.sign(values) * reach),
    )()


@recipe(2)
def quantized_layer(d):
    x = quantized_input(d)
    channels, outputs = x.shape[-1], d.number(2, 4)
    x = d.pick(x, x, x, x, tf.sign(d.growth.inputs[0]))
    if x.shape.rank != 4:
        flipped = tf.transpose(quantized_weights(d, outputs, channels))
        y = x @ d.pick(quantized_weights(d, channels, outputs), flipped)
    elif d.chance(0.3):
        y = tf.nn.depthwise_conv2d(x, quantized_weights(d, 2, 2, channels, 2), [1] * 4, "SAME")
    else:
        weights = quantized_weights(d, d.number(1, 3), d.number(1, 3), channels, outputs)
        x = zero_pad(d, x) if d.chance(0.3) else x
        y = tf.nn.conv2d(x, weights, d.number(1, 2), d.pick("SAME", "VALID"))
    return affine(d, d.tap(y)) if d.chance(0.7) else y


@recipe(3)
def after_quantizer(d):
    x = quantized_input(d)
    steps = [
        lambda: d.pick(tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu)(x),
        lambda: tf.clip_by_value(x, d.pick(0.0, -0.5), 1.0),
        lambda: d.pick(tf.reduce_max, tf.reduce_mean, tf.reduce_sum)(x, d.axes(x), d.chance()),
        lambda: d.pick(d.add, d.mul, tf.subtract, d.max)(x, quantized_input(d)),
        lambda: tf.concat([x, d.pick(x, quantized_input(d))], d.axis(x)),
        lambda: tf.transpose(x, d.rng.permutation(x.shape.rank)),
        lambda: tf.reshape(x, [-1, x.shape[-1]])[::2],
        lambda: tf.pad(x, d.rng.integers(0, 2, (x.shape.rank, 2)), d.pick("CONSTANT", "REFLECT")),
        lambda: tf.nn.l2_normalize(x, -1, 1e-3),
        lambda: d.pick(x * 3, x / 2 + 0.375, affine(d, x)),
    ]
    windows = [
        lambda: max_or_average_pool(d, x),
        lambda: convolve(d, x),
        lambda: tf.image.resize(x, [5, 9], d.pick("nearest", "bilinear")),
    ]
    for _ in range(d.number(1, 2)):
        need(x.shape.rank)
        x = d.tap(d.pick(*steps, *windows * (x.shape.rank == 4))())
    return x
