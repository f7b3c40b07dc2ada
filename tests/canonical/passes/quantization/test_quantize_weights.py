"""Weights in eight bits, with no samples."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import canonical
from tests.canonical.passes.quantization.support import flatbuffer_kernels, onnx_kernels
from tests.support.command import moco
from tests.support.harness import assert_same, floats, freeze, ints, trace, weights
from tests.support.runtimes import deploy

NAME = "QuantizeWeights"
X, IDS = floats(2, 6, 6, 32), ints(2, 5, low=0, high=63)
# The weights are rounded, and so is each layer's input.
TOLERANCE = 0.02


def layers(x, ids):
    table = tf.constant(weights(64, 32) * np.geomspace(0.1, 1, 64, dtype="float32")[:, None])
    return [
        tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 32, 16), 2, "SAME") + weights(16)),
        tf.nn.conv2d(x, weights(3, 3, 16, 8), 1, "VALID", dilations=2),
        tf.nn.depthwise_conv2d(x, weights(5, 5, 32, 2), [1] * 4, "SAME"),
        tf.nn.conv1d(x[:, 0], weights(3, 32, 16), 1, "SAME"),
        tf.nn.conv2d_transpose(x, weights(2, 2, 16, 32), [2, 12, 12, 16], 2),
        tf.reshape(x, [2, -1]) @ weights(1152, 8) + weights(8),
        x @ weights(32, 48),
        tf.matmul(tf.gather(table, ids), table, transpose_b=True),
    ]


@functools.cache
def model():
    return trace(layers, X, IDS)


@pytest.mark.parametrize("target", ["canon", "onnx", "tflite", "circle"])
def test_the_file_shrinks_and_keeps_its_results(tmp_path, target):
    conversion = model().compare(target, TOLERANCE, QuantizeWeights=True)
    assert (conversion.rewrites[NAME], conversion.graph.notes["lossy"]) == (8, NAME)
    sizes = []
    for graph in conversion.graph, model().convert(target).graph:
        canonical.save(graph, tmp_path / f"m.{target}")
        sizes.append((tmp_path / f"m.{target}").stat().st_size)
    assert sizes[0] < 0.4 * sizes[1]


def test_onnx_runtime_has_one_kernel_for_each_dense_layer():
    kernels = onnx_kernels(model().convert("onnx", QuantizeWeights=True).graph)
    assert (kernels["DynamicQuantizeMatMul"], kernels["MatMul"], kernels["Gemm"]) == (3, 0, 0)
    assert not kernels["DequantizeLinear"]


def test_litert_runs_hybrid_kernels_without_a_delegate_too(tmp_path):
    graph = model().convert("tflite", QuantizeWeights=True).graph
    # Only the depthwise and the transposed convolution compute in floats.
    assert flatbuffer_kernels(graph)["DEQUANTIZE", "FLOAT32"] == 2
    canonical.save(graph, tmp_path / "m.tflite")
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(tmp_path / "m.tflite"), experimental_op_resolver_type=plain)
    results = interpreter.get_signature_runner()(**model().samples[0])
    assert_same([results[name] for name in model().outputs], model().answers[0], TOLERANCE)


@pytest.mark.parametrize(
    "target", ["tflite/micro", "tflite/openvino", "onnx/openvino", "onnx/opencv"]
)
def test_other_runtimes_get_floats_from_the_bytes(target):
    def build(x):
        y = tf.nn.conv2d(x, weights(3, 3, 32, 16), 1, "SAME")
        return tf.reshape(y, [2, -1]) @ weights(576, 8)

    case = trace(build, X)
    graph = case.convert(target, QuantizeWeights=True).graph
    got = deploy(graph, target.partition("/")[0])(case.samples[0])
    assert_same(got, case.answers[0], TOLERANCE)


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_each_channel_has_a_scale_of_its_own(target):
    gains = np.float32([0, *np.geomspace(1e-6, 1e3, 15)])

    def build(x):
        filters, matrix = weights(3, 3, 32, 16) * gains, weights(32, 64) * np.tile(gains, 4)
        return tf.nn.conv2d(x, filters, 1, "SAME"), x @ matrix

    case = trace(build, X)
    got = deploy(case.convert(QuantizeWeights=True).graph, target)(case.samples[0])
    for x, y in zip(got, case.answers[0], strict=True):
        assert_same(list(x.T), list(y.T), TOLERANCE)
        assert not x[..., 0].any()


def test_recurrent_weights_are_rounded_too():
    keras.utils.set_random_seed(0)
    network = keras.Sequential([keras.Input((6, 32)), keras.layers.LSTM(32)])
    case = freeze(network, X[:, 0])
    for target in "canon", "onnx", "tflite":
        assert case.compare(target, TOLERANCE, QuantizeWeights=True).rewrites[NAME] == 2
    # TFLite has the layer as a loop, whose products get hybrid kernels.
    graph = case.convert("canon", QuantizeWeights=True).graph
    assert_same(deploy(graph, "tflite")(case.samples[0]), case.answers[0], TOLERANCE)
    assert not flatbuffer_kernels(graph)["DEQUANTIZE", "FLOAT32"]


def test_other_constants_stay():
    def build(x):
        shared, infinite = tf.constant(weights(32, 32)), weights(32, 40)
        infinite[0, 0] = np.inf
        both_ways = tf.constant(weights(32, 32, seed=1))
        rows = tf.abs(x[0, 0])
        return [
            rows @ weights(32, 8),
            (rows @ shared, shared),
            rows @ infinite,
            (rows @ both_ways, tf.matmul(rows, both_ways, transpose_b=True)),
            x * weights(6, 6, 32),
        ]

    case = trace(build, X)
    assert not case.compare(QuantizeWeights=True).rewrites[NAME]


def test_verify_allows_for_the_rounding(tmp_path):
    (tmp_path / "m.pb").write_bytes(model().data)
    flags = "-o", tmp_path / "m.tflite", "--quantize_weights", "--verify"
    result = moco("convert", tmp_path / "m.pb", *flags)
    assert (result.status, "rounding in QuantizeWeights" in result.err) == (0, True)
