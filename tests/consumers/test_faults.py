"""Patterns that a runtime gets wrong unless the file avoids them. Each runs in the real one."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from canonical import runtimes
from tests.fuzz.cases.deployment import DEPLOYMENTS, deploy
from tests.support.harness import assert_same, floats, trace, weights
from tests.support.saved import saved_function

OPENVINO = ("onnx/openvino", "tflite/openvino")
ORT = ("onnx", "onnx/onnxruntime")
OPENCV = ("onnx/opencv4", "onnx/opencv5")
IMAGE, LARGER_BATCH = floats(1, 6, 4, 3), floats(2, 6, 4, 3)
EXACT_INTEGERS = {"Quantized": True, "RoundForIntegerKernels": False, "AlignQuantRanges": False}


def quantized(x):
    return tf.quantization.fake_quant_with_min_max_vars(x, -2.0, 2.5)


def whole(x):
    return tf.cast(x * 4, tf.int32)


def nearly_gelu(x):
    return 0.5 * x * (1 + tf.tanh(0.806 * (x + 0.044715 * (x * x * x))))


def resized(x):
    return tf.image.resize(x, [7, 5])


def resized_and_reshaped(x):
    y = tf.nn.elu(x)
    return tf.image.resize(y, [12, 12]), tf.reshape(y, [6, -1])


def branch(x):
    return tf.cond(tf.reshape(x, [-1])[0] > -9, lambda: x, lambda: tf.tanh(x))


def convolved_branch(x):
    return tf.nn.conv2d(tf.concat([x, branch(x)], 3), weights(1, 1, 6, 8), 1, "SAME")


def skipped_padding(x):
    y = tf.sigmoid(tf.nn.conv2d(x, weights(2, 2, 3, 4), 1, "SAME"))
    return tf.nn.conv2d(y, weights(1, 1, 4, 2), 2, [[0, 0], [1, 0], [2, 0], [0, 0]])


def padded_twice(x):
    y = tf.pad(x, [[0, 0], [2, 2], [0, 1], [0, 0]])
    return tf.nn.conv2d(y, weights(3, 1, 3, 4), [2, 1], "SAME")


def convolved_channel(x):
    return tf.nn.conv2d(tf.gather(x + 0.1, [1], axis=3), weights(2, 2, 1, 1), 1, "VALID")


def activated_after_pool(activation):
    def build(x):
        y = tf.nn.conv2d(x, weights(1, 1, 3, 4), 1, "SAME") * weights(4) + weights(4)
        return activation(tf.nn.max_pool2d(y, 2, 2, "VALID"))

    return build


def shuffled_channels(x):
    y = tf.reshape(tf.transpose(tf.reshape(x, [1, 6, 4, 2, 4]), [0, 1, 2, 4, 3]), [1, 6, 4, 8])
    return tf.nn.conv2d(tf.tanh(y), weights(1, 1, 8, 3), 1, "SAME")


def cell_with_gates(order):
    def build(x):
        state = tf.tanh(x)
        parts = tf.split(tf.concat([x, state], 1) @ weights(6, 12) + weights(12), 4, 1)
        i, j, f, o = (parts[order.index(gate)] for gate in "ijfo")
        return tf.sigmoid(o) * tf.tanh(tf.sigmoid(f + 1) * state + tf.sigmoid(i) * tf.tanh(j))

    return build


def joined_parts(x):
    return tf.concat(tf.unstack(x, axis=3), 1)


def swish_and_its_gate(x):
    gate = tf.sigmoid(x)
    return x * gate, gate


def product_with_scales_along_its_depth(x):
    kernel = weights(3, 4)
    reach = np.abs(kernel).max(0)
    rounded = tf.quantization.fake_quant_with_min_max_vars_per_channel(kernel, -reach, reach)
    return quantized(x) @ tf.transpose(rounded)


def dense_with_rows(combine):
    return lambda x: combine(tf.nn.relu(x @ weights(3, 6)), weights(6, 1, 1))


def through_the_batch(x):
    return tf.space_to_batch(x, [3, 1], [[2, 1], [0, 0]])


def branch_on_an_output(x):
    scale = tf.reduce_mean(x)
    return scale, *tf.cond(scale > -99, lambda: (x * scale, tf.tanh(x)), lambda: (x, -x))


def strided_after_a_gate(x):
    value, gate = tf.split(x, 2, 3)
    return tf.nn.conv2d(tf.tanh(value) * tf.sigmoid(gate), weights(1, 1, 2, 3), 2, "VALID")


def between_constants(x):
    edge = tf.constant(weights(1, 6, 4, 3))
    return tf.concat([edge, tf.tanh(x), edge], 0)


def gathered_from_a_row(x):
    row = tf.gather(x * weights(3, 1) + weights(3, 1), 0)
    return tf.gather(tf.reshape(row, [3, 1]), [[0, 0], [0, 0]], axis=1)


def case(name, targets, build, x=IMAGE, also=(), **knobs):
    return [pytest.param(t, build, x, also, knobs, id=f"{name} in {t}") for t in targets]


CASES = [
    *case(
        "two casts",
        OPENVINO,
        lambda x: tf.where(tf.cast(whole(x), tf.bool), x, -x),
        RemoveCastBeforeWhere=False,
    ),
    *case("near gelu", OPENVINO, nearly_gelu),
    *case(
        "slopes",
        OPENVINO,
        lambda x: tf.nn.relu(x) - weights(3) * tf.nn.relu(-x),
        floats(2, 3, 3),
        FusePRelu=False,
    ),
    *case("clamp", OPENVINO, lambda x: tf.clip_by_value(quantized(x), -0.5, 0.7), **EXACT_INTEGERS),
    *case("tile", OPENVINO, lambda x: tf.tile(tf.transpose(x, [3, 0, 2, 1]), [2, 1, 2, 3])),
    *case("tiles", OPENVINO, lambda x: tf.repeat(tf.repeat(x, 2, 1), 2, 3), also=[[LARGER_BATCH]]),
    *case("strides", OPENVINO, skipped_padding),
    *case("same", OPENVINO, padded_twice, also=[[floats(1, 7, 5, 3)]]),
    *case("one channel", OPENVINO, convolved_channel),
    *case("pooled gelu", OPENVINO, activated_after_pool(tf.nn.gelu)),
    *case("pooled abs", OPENVINO, activated_after_pool(lambda x: abs(tf.clip_by_value(x, -1, 1)))),
    *case("pooled slope", OPENVINO, activated_after_pool(lambda x: tf.nn.leaky_relu(x, -0.5))),
    *case("shuffle", OPENVINO, shuffled_channels, floats(1, 6, 4, 8)),
    *(
        one
        for order in ("ijfo", "ojfi", "ifjo", "fjio")
        for one in case(order, OPENVINO, cell_with_gates(order), floats(2, 3))
    ),
    *case("unstacked", OPENVINO, joined_parts, also=[[floats(2, 5, 3, 3)]]),
    *case("unstacked bools", OPENVINO, lambda x: joined_parts(x > 0), also=[[floats(2, 5, 3, 3)]]),
    *case("scalar", OPENVINO, lambda x: x[-1, 1], floats(3, 2), also=[[floats(4, 2)]]),
    *case(
        "bias with more axes",
        OPENVINO,
        lambda x: tf.nn.relu(tf.nn.relu(x) @ weights(3, 2) + weights(1, 1, 2)),
        floats(2, 3),
        also=[[floats(4, 3)]],
    ),
    *case("resize", OPENVINO, resized_and_reshaped),
    *case("branch", ["onnx/openvino"], convolved_branch),
    *case(
        "summed", ["onnx/openvino"], lambda x: tf.reduce_sum(branch(x) * x), also=[[LARGER_BATCH]]
    ),
    *case("integer mean", ["onnx/openvino"], lambda x: tf.reduce_mean(whole(x), -1)),
    *case("scales", OPENVINO, product_with_scales_along_its_depth, floats(2, 4), **EXACT_INTEGERS),
    *case(
        "new axis",
        OPENVINO,
        lambda x: tf.nn.conv2d(x / weights(1, 1, 1, 1), weights(2, 2, 3, 2), 1, "SAME"),
        IMAGE[0],
        Optimize=False,
    ),
    *(
        one
        for combine in (tf.add, tf.multiply, lambda y, rows: rows - y)
        for one in case("rows", OPENVINO, dense_with_rows(combine), also=[[LARGER_BATCH]])
    ),
    *case("own condition", OPENVINO, lambda x: tf.where(x > 0, x > 0, x < -1)),
    *case(
        "groups",
        OPENVINO,
        lambda x: tf.nn.conv2d(through_the_batch(x), weights(1, 1, 2, 6), 1, "SAME"),
        floats(1, 6, 4, 4),
        also=[[floats(2, 6, 4, 4)]],
    ),
    *case("transposed batch", OPENVINO, lambda x: tf.transpose(through_the_batch(x), [1, 3, 2, 0])),
    *case("logarithms", OPENVINO, lambda x: tf.nn.log_softmax(tf.transpose(x)), floats(3, 3)),
    *case("gated", OPENVINO, strided_after_a_gate, floats(1, 6, 4, 4)),
    *case("output in a branch", ["onnx/openvino"], branch_on_an_output),
    *case("greatest", OPENVINO, lambda x: quantized(tf.reduce_max(x, 1)), Quantized=True),
    *case("least", OPENVINO, lambda x: quantized(tf.reduce_min(x, 1)), Quantized=True),
    *case("flipped", OPENVINO, lambda x: quantized(1 - tf.reduce_max(x, 1)), Quantized=True),
    *case("sum", OPENVINO, lambda x: quantized(tf.reduce_sum(quantized(x), 1)), Quantized=True),
    *case("shared constant", OPENCV, between_constants),
    *case("row", OPENCV, gathered_from_a_row, floats(3, 3)),
    *case("rows last", ORT, lambda x: resized(tf.tanh(tf.transpose(x, [0, 3, 1, 2])))),
    *case("one row", ORT, lambda x: resized(tf.reshape(x, [2, 1, 12, 3]))),
    *case("gate", OPENCV, swish_and_its_gate),
    *case("concat", OPENCV, lambda x: tf.concat([x, weights(1, 6, 4, 3)], 0)),
    *case(
        "padding",
        OPENCV,
        lambda x: tf.nn.conv2d(
            x[..., :1], weights(1, 1, 1, 1), 1, [[0, 0], [0, 2], [0, 0], [0, 0]]
        ),
    ),
    *case(
        "bias",
        OPENCV,
        lambda x: tf.split(x @ weights(3, 3) + weights(3) + weights(1, 1, 1, 3), [1, 2], 3),
        IMAGE[0],
    ),
]


@pytest.mark.parametrize(("target", "build", "x", "also", "knobs"), CASES)
def test_the_tailored_file_is_right(tmp_path, target, build, x, also, knobs):
    model = trace(build, x, also=also)
    graph = model.convert(DEPLOYMENTS[target].target.name, **knobs).graph
    session = deploy(graph, target, tmp_path)
    for feeds, want in zip(model.samples, model.answers, strict=True):
        assert_same(session.run(feeds), want)


@pytest.mark.parametrize("target", OPENVINO)
@pytest.mark.parametrize(
    "head",
    [
        tf.nn.log_softmax,
        lambda y: tf.reduce_max(y, 1),
        lambda y: tf.reduce_sum(y, 1),
        lambda y: tf.nn.conv2d(
            tf.pad(y, [[0, 0], [2, 0], [0, 2], [0, 0]]), weights(2, 2, 4, 2), 1, "VALID"
        ),
    ],
)
def test_openvino_runs_a_file_of_integers_alone(tmp_path, target, head):
    model = trace(lambda x: head(x @ weights(3, 4)), IMAGE)
    graph = moco_py.convert(
        model.data,
        inputs=model.inputs,
        outputs=model.outputs,
        target=target,
        knobs={"IoType": "int8"},
        calibrate=model.samples * 4,
    )
    (got,), (want,) = deploy(graph, target, tmp_path).run(model.samples[0]), model.answers[0]
    np.testing.assert_allclose(got, want, atol=0.05 * np.abs(want).max())


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_openvino_shuffles_the_channels_of_a_plain_file(tmp_path, format):
    model = trace(shuffled_channels, floats(1, 6, 4, 8))
    canonical.save(model.convert(format).graph, path := tmp_path / f"model.{format}")
    session = runtimes.load(path, runtime="openvino")
    assert_same(session.run(model.samples[0]), model.answers[0])


@pytest.mark.parametrize("build", [convolved_branch, lambda x: tf.tile(branch(x), [1, 2, 2, 1])])
def test_openvino_gets_no_larger_tensor_after_a_branch_of_unknown_size(tmp_path, build):
    graph = trace(build, IMAGE, also=[[LARGER_BATCH]]).convert("onnx/openvino").graph
    with pytest.raises(canonical.UnsupportedError, match=r"If .* give the sizes with --inputs"):
        deploy(graph, "onnx/openvino", tmp_path)


@pytest.mark.parametrize("target", ["onnx/opencv5", "tflite/micro"])
def test_a_state_that_grows_is_refused_and_not_taken_for_a_batch(tmp_path, target):
    past = tf.Variable([[1.0, 2.0]], shape=[None, 2], name="past")

    def step(x):
        return tf.reduce_sum(past.assign(tf.concat([past, x], 0)), 0)

    saved = saved_function(tmp_path / "saved", step, past, floats(1, 2))
    graph = moco_py.convert(saved.path, target=DEPLOYMENTS[target].target.name)
    with pytest.raises(canonical.UnsupportedError, match="past"):
        deploy(graph, target, tmp_path)
