"""Several nodes as one operator, on graphs as TensorFlow emits them."""

import numpy as np
import pytest
import tensorflow as tf

from tests.canonical.formats.tflite.files import operator_counts
from tests.support.harness import floats, trace, weights


def conv(x, padding="SAME"):
    return tf.nn.conv2d(x, weights(3, 3, 4, 5), 2, padding) + weights(5)


CASES = {
    "activation": (lambda x: tf.nn.relu6(conv(x)), "CONV_2D"),
    "activation of an output": (lambda x: [(y := conv(x)), tf.nn.relu(y)], "CONV_2D RELU"),
    "activation of a shared value": (lambda x: tf.nn.relu(y := conv(x)) - y, "CONV_2D RELU SUB"),
    "activation of a sum": (lambda x: tf.nn.relu(x + tf.sin(x)), "SIN ADD"),
    "other padding": (lambda x: conv(x, [[0, 0], [2, 2], [2, 2], [0, 0]]), "PAD CONV_2D"),
    "squared difference": (lambda x: tf.square(x - tf.sin(x)), "SIN SQUARED_DIFFERENCE"),
    "shared difference": (lambda x: [(d := x - tf.sin(x)), tf.square(d)], "SIN SUB SQUARE"),
    "flatten": (lambda x: tf.reshape(x, [-1, 56]) @ weights(56, 3), "FULLY_CONNECTED"),
    "reshape to a batch": (
        lambda x: tf.sin(tf.reshape(x, [-1, 3, 56]) @ weights(56, 3)),
        "RESHAPE FULLY_CONNECTED SIN",
    ),
    "unit clamp": (lambda x: tf.clip_by_value(conv(x), 0, 1), "CONV_2D MINIMUM"),
    "unit clamp alone": (lambda x: tf.clip_by_value(x, 0, 1), "RELU MINIMUM"),
    "pool of one pixel": (
        lambda x: tf.nn.max_pool2d(tf.sin(x), 1, 2, "SAME"),
        "SIN DEPTHWISE_CONV_2D",
    ),
    "pool": (lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), "MAX_POOL_2D"),
    "guarded rsqrt": (lambda x: tf.math.rsqrt(tf.abs(x) + 1e-3), "ABS ADD RSQRT"),
    "stack": (lambda x: tf.stack([x, tf.sin(x)], 2), "SIN PACK"),
    "concat": (lambda x: tf.concat([x, tf.sin(x)], 2), "SIN CONCATENATION"),
    "unstack": (lambda x: tf.unstack(x, axis=3), "UNPACK"),
    "split with a part read as it is": (
        lambda x: [(parts := tf.split(x, 4, 3))[0], *(tf.squeeze(y, 3) for y in parts)],
        "SPLIT RESHAPE RESHAPE RESHAPE RESHAPE",
    ),
    "index": (lambda x: x[:, 2, 1:, -1], "STRIDED_SLICE"),
    "index of a shared slice": (
        lambda x: [(row := x[:, ::2, 2:3]), tf.squeeze(row, 2)],
        "STRIDED_SLICE RESHAPE",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_operators(name):
    build, operators = CASES[name]
    model = trace(build, floats(2, 7, 6, 4), also=[[floats(3, 7, 6, 4)]])
    counts = operator_counts(model.compare("tflite").graph)
    assert sorted(counts.elements()) == sorted(operators.split())


def test_a_pool_of_one_pixel_keeps_infinity():
    def pools(x):
        return tf.nn.max_pool2d(tf.abs(x), 1, [2, 3], "VALID"), tf.nn.avg_pool2d(x, 1, 2, "SAME")

    x = floats(2, 7, 6, 4)
    x[0, ::2, 0] = [np.inf, -np.inf, 1, np.inf]
    counts = operator_counts(trace(pools, x, also=[[x[:1, :4]]]).compare("tflite").graph)
    assert counts == {"ABS": 1, "STRIDED_SLICE": 2}
