"""Circle files in onert."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical.ir.types import F32
from tests.canonical.formats.tflite.ops.op_cases import CASES
from tests.support.harness import assert_same, floats, freeze, trace
from tests.support.runtimes import deploy

pytest.importorskip("onert")

# What onert says about the files that docs/reference/tflite.md lists as beyond it.
LIMITS = ("Unsupported operation", "nsupported data type", "Unsupported tensor type")


def is_within_onerts_shapes(graph):
    values = [value for region in graph.graphs() for value in region.values()]
    return all(x.rank for x in graph.inputs) and all(
        x.rank <= 6 and 0 not in x.shape for x in values
    )


def test_onert_is_right_or_names_what_it_lacks():
    lacking = set()
    for name, case in CASES.items():
        if "f32" not in case.dtypes or not is_within_onerts_shapes(graph := case.graph(F32)):
            continue
        (feeds,) = case.samples(F32)
        try:
            got = deploy(graph, "circle")(feeds)
        except canonical.RunError as error:
            assert any(limit in error.message for limit in LIMITS), (name, error)
            lacking.add(name.split()[0])
        else:
            assert_same(got, list(canonical.run(graph, feeds).values()), where=name)
    assert lacking == {
        *("Atan2", "Cast", "CumSum", "GatherND", "NonMaxSuppression", "NonZero"),
        *("ReverseSequence", "ScatterND", "TopK", "Unique", "all", "no"),
    }


def test_a_network_gives_tensorflows_answers_at_two_batch_sizes():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    network = keras.Sequential(
        [
            keras.Input((9, 8, 3)),
            layers.Conv2D(6, 3, 2, "same", bias_initializer="random_normal"),
            layers.PReLU("random_normal", shared_axes=[1, 2]),
            layers.DepthwiseConv2D(3, padding="same", activation="hard_swish"),
            layers.Conv2DTranspose(4, 3, 2, "same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Dense(5, "relu6"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(3, tf.nn.softmax),
        ]
    )
    model = freeze(network, floats(1, 9, 8, 3), also=[[floats(3, 9, 8, 3)]])
    model.compare("tflite")
    model.compare("circle")


def test_shared_arguments_of_regions_and_unusual_products():
    def build(x):
        shared, deep = tf.abs(x), tf.reshape(x, [2, 1, 2, 1, 3])
        branched = tf.cond(x[0, 0] > 0, lambda: tf.tanh(shared) + shared, lambda: -tf.sin(shared))
        _, looped = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * shared), (0, x))
        products = tf.matmul(deep, -deep, transpose_a=True), floats(5, 4) @ x
        return -tf.tanh(shared), branched, looped, *products

    model = trace(build, floats(4, 3), also=[[-floats(4, 3)]])
    model.compare("circle")


def test_a_shared_argument_with_five_axes_and_an_unknown_size():
    def build(x):
        shared = tf.abs(x)
        other = tf.sin(shared * 1.5)
        return tf.cond(tf.reshape(x, [-1])[0] > -9, lambda: shared - 0.25, lambda: other)

    model = trace(build, floats(2, 3, 2, 3, 4), also=[[floats(3, 3, 2, 3, 4)]])
    model.compare("circle")


def test_integers_are_divided_by_a_fed_divisor():
    x, y = np.int32([7, -7, 9, -(2**31)]), np.int32([2, 2, -1, -1])
    model = trace(lambda x, y: x // y, x, y)
    got = deploy(model.convert("circle").graph, "circle")(model.samples[0])
    # What the overflow gives depends on the CPU.
    assert_same([got[0][:-1]], [model.answers[0][0][:-1]])
