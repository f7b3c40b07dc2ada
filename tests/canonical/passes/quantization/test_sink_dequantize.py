import numpy as np
import pytest
import tensorflow as tf

from tests.canonical.passes.quantization.support import ONE_STEP, fq, input_dtypes, symmetric
from tests.support.harness import floats, trace, weights

X = floats(2, 4, 4, 8, low=-3, high=3)
SPLIT = {"SplitFakeQuant": True}


def by_channel(x):
    ends = np.linspace(1, 3, 8, dtype="float32")
    return tf.quantization.fake_quant_with_min_max_vars_per_channel(x, -ends / 2, ends)


def quarters(x):
    return fq(x, -32.0, 31.75)


SINKING = {
    "Layout": lambda x: [
        tf.transpose(by_channel(x), [0, 3, 1, 2]),
        tf.reshape(by_channel(x), [8, 4, 8]),
        by_channel(x)[:, 1:, :, ::-3],
        *tf.split(fq(x), 2, 3),
        tf.concat([fq(x), quarters(x)], 3),
        tf.nn.depth_to_space(fq(x), 2),
        tf.pad(fq(x), [[0, 0], [1, 2], [0, 1], [0, 0]]),
        tf.pad(quarters(x), [[1, 0], [0, 0], [0, 0], [0, 0]], constant_values=-0.75),
        tf.gather(by_channel(x), [3, 0, 3], axis=1),
    ],
    "Monotone": lambda x: [
        tf.nn.relu(by_channel(x)),
        tf.clip_by_value(quarters(x), -0.5, 1.25),
        tf.nn.max_pool2d(by_channel(x), 3, 2, "SAME"),
        tf.reduce_max(by_channel(x), [0, 2]),
        tf.reduce_min(fq(x), 3),
        tf.nn.leaky_relu(fq(x)),
    ],
    "Averages": lambda x: [
        tf.nn.avg_pool2d(by_channel(x), 3, 1, "SAME"),
        tf.nn.avg_pool2d(tf.pad(quarters(x), [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 1, "VALID"),
        tf.reduce_mean(by_channel(x), [1, 2]),
        tf.reduce_sum(fq(x), 3, keepdims=True),
        tf.image.resize(by_channel(x), [7, 5]),
        tf.image.resize(fq(x), [7, 5], "nearest"),
    ],
    "Eltwise": lambda x: [
        fq(x) + by_channel(x),
        quarters(x) - fq(x),
        fq(x) * quarters(x),
        fq(x) * weights(8) ** 2 + weights(8),
    ],
}


@pytest.mark.parametrize("family", SINKING)
def test_the_dequantization_ends_up_last(family):
    graph = trace(SINKING[family], X).fires(f"SinkDequantThrough{family}", **SPLIT).graph
    assert {y.node.op.name for y in graph.outputs} == {"Dequantize"}


def layer_norm(x):
    mean, variance = tf.nn.moments(x, [3], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 0.1)


def test_norms_need_no_dequantization():
    model = trace(lambda x: [layer_norm(fq(x)), tf.math.l2_normalize(quarters(x), 3, 9.0)], X)
    assert "Dequantize" not in model.fires("SinkDequantThroughNorms", **SPLIT).ops


BLOCKED = {
    "Layout": lambda x: [
        tf.reshape(by_channel(x), [2, 4, 8, 4]),
        tf.pad(fq(x), [[1, 0], [0, 0], [0, 0], [0, 0]], constant_values=0.1234),
        tf.concat([fq(x), x], 3),
    ],
    "Monotone": lambda x: [
        tf.reduce_max(by_channel(x), 3),
        tf.clip_by_value(quarters(x), -9, 0.1),
        tf.clip_by_value(quarters(x), -50, -40),
        tf.clip_by_value(quarters(x), 40, 50),
        tf.clip_by_value(quarters(x), 1e-12, 2),
    ],
    "Averages": lambda x: tf.reduce_mean(by_channel(x), 3),
    "Norms": lambda x: layer_norm(by_channel(x)),
    "Eltwise": lambda x: [fq(x) * -2, fq(x) + 1e-12, fq(x) + x, 1 / (quarters(x) + x)],
}


@pytest.mark.parametrize("family", BLOCKED)
def test_what_does_not_commute_stays(family):
    trace(BLOCKED[family], X).holds_back(f"SinkDequantThrough{family}", **SPLIT)


def joined(x):
    return tf.concat([fq(x, -3.0, 1.0), fq(x, -1.0, 3.0)], 3)


def test_branches_meet_with_one_scale_before_a_layer():
    model = trace(lambda x: joined(x) @ symmetric(16, 4), X)
    graph = model.fires("AlignQuantRanges", Quantized=True, tolerance=ONE_STEP).graph
    assert input_dtypes(graph, "MatMul") == {"int32"}
    assert "AlignQuantRanges" in graph.notes["lossy"].split(",")


def test_an_average_is_rounded_before_a_layer():
    model = trace(lambda x: tf.reduce_mean(fq(x), [1, 2]) @ symmetric(8, 4), X)
    graph = model.fires("RoundAverages", Quantized=True, tolerance=2 * ONE_STEP).graph
    assert input_dtypes(graph, "MatMul") == {"int32"}


def test_nothing_is_rounded_on_the_way_to_a_float_output():
    model = trace(lambda x: [joined(x), tf.reduce_mean(fq(x), [1, 2])], X)
    assert "lossy" not in model.check(Quantized=True).graph.notes
