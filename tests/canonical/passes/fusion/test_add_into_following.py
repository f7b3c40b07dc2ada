import keras
import numpy as np
import tensorflow as tf

from tests.canonical.formats.tflite.files import operator_counts
from tests.canonical.passes.library_graphs import network
from tests.support.harness import floats, trace, weights

NAME = "FuseAddIntoFollowing"
IMAGE, ROWS = floats(2, 5, 4, 6), floats(3, 6)
layers = keras.layers


def conv(x, padding="VALID", inputs=6):
    return tf.nn.conv2d(x, weights(2, 3, inputs, 4), 1, padding)


def test_a_batch_norm_after_a_relu_leaves_no_operator():
    stack = [
        *(layers.Conv2D(4, 2, activation="relu"), layers.BatchNormalization(), layers.Flatten()),
        *(layers.Dense(6, activation="relu"), layers.BatchNormalization(), layers.Dropout(0.5)),
        layers.Dense(2),
    ]
    model = network(keras.Sequential(stack), IMAGE)
    model.fires(NAME)
    assert operator_counts(model.convert("tflite").graph) == {"CONV_2D": 1, "FULLY_CONNECTED": 2}


def test_a_shift_moves_into_every_layer_that_reads_it():
    def build(x):
        y = x - weights(6)
        return [
            conv(y),
            conv(tf.nn.max_pool2d(y, 2, 1, "SAME"), inputs=3),
            tf.nn.depthwise_conv2d(y, weights(3, 2, 6, 2), [1] * 4, "VALID"),
            tf.matmul(tf.reduce_mean(y, [1, 2]), weights(3, 6), transpose_b=True),
            tf.reshape(y, [2, -1]) @ weights(120, 2) + weights(2),
        ]

    ops = trace(build, IMAGE).fires(NAME).ops
    assert not ops["Add"] and not ops["Sub"]


def test_a_channel_that_is_scaled_by_zero_keeps_its_shift():
    model = trace(lambda x: (x * np.float32([1, 0, -2, 3, 0, 5]) + 1.5) @ weights(6, 2), ROWS)
    assert model.fires(NAME).ops == {"MatMul": 1}


def test_a_shift_stays_where_a_bias_cannot_stand_for_it():
    def build(x):
        output, shared = x + 1, x + 2
        zero_padded = tf.pad(x + 4, [[0, 0], [1, 1], [1, 1], [0, 0]])
        return [
            *(conv(output), output, conv(shared), tf.sin(shared), conv(x + 3, "SAME")),
            conv(tf.nn.avg_pool2d(zero_padded, 2, 1, "VALID")),
            conv(x + weights(4, 1)),
            tf.nn.conv2d_transpose(x + 5, weights(3, 3, 4, 6), [2, 7, 6, 4], 1, "VALID"),
        ]

    trace(build, IMAGE).holds_back(NAME)


def test_one_shift_does_not_become_several():
    model = trace(lambda x: [(y := x + 1) @ weights(6, 2), y @ weights(6, 3)], ROWS)
    model.holds_back(NAME)


def test_a_large_shift_stays_where_it_cancels_exactly():
    trace(lambda x: (x - 1e6) @ weights(6, 2), ROWS + np.float32(1e6)).holds_back(NAME)


def test_tiny_weights_do_not_hide_a_large_shift():
    trace(lambda x: (x - 9e3) @ (weights(6, 2) * 1e-8), ROWS + np.float32(9e3)).holds_back(NAME)
