import pytest
import tensorflow as tf

import canonical
from tests.canonical.passes.quantization.support import fq, input_dtypes, lopsided, symmetric
from tests.support.harness import TARGETS, floats, ints, trace, weights

X = floats(2, 5, 5, 4)
STORED = {"FoldQuantConstants": True}


@pytest.mark.parametrize(
    ("filters", "dtype"),
    [
        (lambda: symmetric(3, 3, 4, 2), "int8"),
        (lambda: lopsided(3, 3, 4, 2), "uint8"),
        (lambda: fq(weights(3, 3, 4, 2), num_bits=4), "int8"),
        (lambda: fq(weights(3, 3, 4, 2), num_bits=12), "int16"),
        (lambda: fq(weights(3, 3, 4, 2), 0.0, 0.0), "int8"),
    ],
)
def test_weights_are_stored_in_the_narrowest_integers(filters, dtype):
    model = trace(lambda x: tf.nn.conv2d(x, filters(), 1, "SAME"), X)
    assert input_dtypes(model.fires("FoldQuantConstants").graph, "Dequantize") == {dtype}


def test_a_quantized_bias_becomes_floats_and_folds():
    model = trace(lambda x: x @ weights(4, 3) + fq(weights(3)), floats(2, 4))
    assert model.fires("FoldQuantConstants").ops == {"MatMul": 1}


def test_a_quantizer_of_activations_is_not_folded():
    trace(lambda x: fq(x) @ weights(4, 3), floats(2, 4)).holds_back("FoldQuantConstants")


def test_layouts_are_applied_to_the_stored_integers():
    def build(x):
        y = tf.nn.depthwise_conv2d(x, symmetric(3, 3, 4, 2), [1, 1, 1, 1], "SAME")
        return tf.nn.conv2d(y, tf.transpose(symmetric(1, 1, 3, 8), [0, 1, 3, 2]), 1, "SAME")

    conversion = trace(build, X).fires("MoveLayoutIntoWeights", **STORED)
    assert conversion.ops == {"Dequantize": 2, "Conv": 2}


def test_a_reshape_that_would_scatter_the_channels_stays():
    model = trace(lambda x: x @ tf.reshape(symmetric(4, 6), [6, 4]), floats(2, 6))
    model.holds_back("MoveLayoutIntoWeights", **STORED)


def test_an_embedding_is_looked_up_before_it_is_dequantized():
    model = trace(lambda i: tf.gather(lopsided(50, 8), i), ints(2, 3, low=0, high=49))
    model.check(Quantized=True)
    for target in TARGETS:
        dtype = "int8" if target == "tflite" else "uint8"
        assert input_dtypes(model.convert(target, Quantized=True).graph, "Gather") == {dtype}


@pytest.mark.parametrize("target", TARGETS)
def test_weights_stay_bytes_beside_float_activations(target, tmp_path):
    def build(x):
        y = tf.nn.conv2d(x, symmetric(3, 3, 4, 512), 1, "SAME")
        return y @ lopsided(512, 64)

    path = tmp_path / f"model.{target}"
    canonical.save(trace(build, X).compare(target, Quantized=True).graph, path)
    assert path.stat().st_size < 1.25 * (36 * 512 + 512 * 64)
