import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical import Builder, ops
from tests.canonical.passes.spellings import each
from tests.support.harness import floats, op_counts, trace, weights

FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)
IMAGE, OTHER_IMAGE = floats(2, 4, 6, 3), floats(3, 5, 7, 3)


def first(x):
    return tf.transpose(x, FIRST)


def last(x):
    return tf.transpose(x, LAST)


def conv(x, channels, seed=0):
    """What a channels-first convolution is lowered to. TensorFlow runs none without oneDNN."""
    return first(tf.nn.conv2d(last(x), weights(3, 3, x.shape[1], channels, seed=seed), 1, "SAME"))


def test_cancels_through_residual_blocks():
    def network(x):
        x = tf.nn.relu(conv(first(x), 4) + weights(4, 1, 1))
        for seed in range(3):
            gate = tf.sigmoid(tf.reduce_mean(x, [2, 3], keepdims=True))
            x = tf.nn.relu(x + conv(tf.tanh(x * gate), 4, seed) * weights(4, 1, 1) / 9)
        return tf.reduce_mean(tf.concat([x, conv(x, 2)], 1), [2, 3])

    conversion = trace(network, IMAGE, also=[(OTHER_IMAGE,)]).fires("SinkTranspose")
    assert not conversion.ops["Transpose"]


def test_cancels_through_ops_with_axes():
    conversion = each(
        lambda x: last(tf.concat(tf.split(first(x), [1, 3], 2)[::-1], 2)),
        lambda x: last(first(x)[:, 1:, ::2, ::-1]),
        lambda x: last(tf.pad(first(x), [[0, 0], [1, 0], [0, 2], [3, 1]], constant_values=2)),
        lambda x: last(tf.pad(first(x), [[0, 0], [0, 0], [1, 2], [3, 1]], "REFLECT")),
        lambda x: last(tf.tile(first(x), [1, 2, 1, 3])),
        lambda x: last(tf.gather(first(x), [2, 0], axis=1)),
        lambda x: last(tf.nn.softmax(first(x), 1)),
        lambda x: last(tf.nn.l2_normalize(first(x), 1)),
        lambda x: last(tf.cast(first(x) > weights(4, 1), "float32")),
        lambda x: tf.argmax(first(x), 1, "int32"),
        lambda x: tf.transpose(tf.reduce_max(first(x), 2), [0, 2, 1]),
        lambda x: tf.transpose(tf.reshape(first(x), [-1, 3, 24]), [0, 2, 1]),
        shape=IMAGE.shape,
        also=(3, 4, 6, 3),
    ).fires("SinkTranspose")
    assert not conversion.ops["Transpose"]


def test_a_bias_and_an_activation_reach_their_convolution():
    model = trace(lambda x: tf.nn.relu(conv(first(x), 4) + weights(4, 1, 1)), IMAGE)
    graph = model.fires("SinkTranspose").graph
    assert [n.op.name for n in graph.nodes if n.inputs] == ["Conv", "Relu", "Transpose"]


def test_a_pad_reaches_its_convolution():
    model = trace(lambda x: conv(tf.pad(x, [[0, 0], [0, 0], [1, 2], [0, 1]]), 2), IMAGE)
    assert model.fires("SinkTranspose").ops == {"Transpose": 2, "Conv": 1}


def test_goes_into_the_weights_of_a_dense_layer():
    def head(x):
        x = tf.nn.relu(first(x) + first(tf.sin(x)))
        return tf.matmul(tf.reshape(x, [-1, 72]), weights(5, 72), transpose_b=True)

    conversion = trace(head, IMAGE, also=[(floats(3, 4, 6, 3),)]).fires("SinkTranspose")
    assert not conversion.ops["Transpose"]


def test_never_adds_transposes():
    def with_plain_operands(x):
        y = tf.reshape(x, [2, 3, 4, 6])
        return last(tf.concat([first(x), tf.sin(y), tf.cos(y)], 1))

    each(
        with_plain_operands,
        lambda x: tf.split(first(x), 2, 2),
        lambda x: [y := first(x), z := tf.sin(y), tf.cos(z)],
        lambda x: tf.transpose(tf.reshape(first(x), [2, 6, 12]), [0, 2, 1]),
        lambda x: tf.reshape(tf.transpose(x, [1, 0, 2, 3]), [4, 36]) @ weights(36, 2),
        shape=IMAGE.shape,
    ).holds_back("SinkTranspose")


@pytest.mark.parametrize(
    "alias", ["ReorderDecode", "ReorderDecodeReLU", "SimplifyDomainConversion"]
)
def test_the_names_from_one_switch_it_off(alias):
    model = trace(lambda x: last(tf.nn.relu(first(x))), IMAGE)
    assert model.convert(**{alias: False}).ops["Transpose"] == 2


def test_a_long_residual_chain_settles():
    b = Builder()
    x = b.transpose(b.input("x", "float32", (2, 3, 4, 5)), FIRST)
    filters = b.const(np.ones((1, 1, 5, 5), "float32"))
    for _ in range(500):
        x = b.emit(ops.Relu, x + b.transpose(b.conv(b.transpose(x, LAST), filters), FIRST))
    assert op_counts(canonical.optimize(b.finish({"y": x})))["Transpose"] == 1


def test_a_transpose_of_one_element_settles():
    model = trace(lambda x: tf.tanh(tf.transpose(x @ weights(4, 1))), floats(1, 4))
    knobs = {"SimplifyMatMulLayout": False, "ReplaceTransposeByReshape": False}
    assert not model.check(**knobs).ops["Transpose"]
