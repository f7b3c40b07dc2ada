"""Integer inputs and outputs, with no float tensor between them."""

import functools
import json
import random

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import canonical
import moco_py
from tests.canonical.passes.quantization.support import (
    float_operators,
    fq,
    lopsided,
    onnx_kernels,
    symmetric,
)
from tests.support.command import TESTDATA, fails, moco, succeeds
from tests.support.harness import assert_same, floats, ints, trace, weights
from tests.support.runtimes import deploy, load

DIGITS = TESTDATA / "quantized_digits" / "digits.pb"
HELD_OUT = np.load(DIGITS.with_name("held_out.npz"))
X = floats(1, 4, 4, 4)
# A few steps of the result's range, since each op rounds.
TOLERANCE = 0.04


def conv(x, make=symmetric):
    return fq(tf.nn.conv2d(x, make(3, 3, 4, 4), 1, "SAME") + weights(4), -4.0, 4.0)


def integer_only(model, target="tflite", io_type="int8"):
    return model.compare(target, TOLERANCE, Quantized=True, IoType=io_type).graph


@pytest.mark.parametrize(("io_type", "zero"), [("int8", -128), ("uint8", 0)])
@pytest.mark.parametrize("file", ["m.canon", "m.onnx", "m.tflite", "micro.tflite", "m.circle"])
def test_a_trained_model_keeps_its_accuracy(tmp_path, file, io_type, zero):
    flags = ["--quantized", f"--io_type={io_type}", "--inputs=image[450,8,8,1]", "--plain_names"]
    flags += ["--runtime=micro"] * file.startswith("micro")
    said = moco("convert", DIGITS, "-o", tmp_path / file, *flags).err
    assert f"output probabilities is {io_type}, with scale 0.00390625 and zero point {zero}" in said

    session = load(tmp_path / file)
    stored = json.loads(session.notes["io_quantization"])
    assert stored["probabilities"] == {"scale": 1 / 256, "zero_point": zero}
    assert stored["image"] == {"scale": pytest.approx(16 / 255, 1e-4), "zero_point": zero}
    (got,) = session.run({"image": HELD_OUT["images"].astype("float32")})
    # TensorFlow gets 445 right.
    assert np.count_nonzero(got.argmax(1) == HELD_OUT["labels"]) >= 444
    np.testing.assert_allclose(got.sum(1), 1, atol=0.03)


@pytest.mark.parametrize("io_type", ["int8", "uint8"])
def test_litert_finds_the_scales_on_the_tensors(tmp_path, io_type):
    path = tmp_path / "m.tflite"
    succeeds("convert", DIGITS, "-o", path, "--quantized", f"--io_type={io_type}", "--verify")
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    assert {x["dtype"] for x in interpreter.get_tensor_details()} <= {np.int8, np.uint8, np.int32}
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert (x["dtype"].__name__, y["dtype"].__name__) == (io_type, io_type)

    scale, zero = x["quantization"]
    image = np.rint(HELD_OUT["images"][:1] / scale) + zero
    interpreter.set_tensor(x["index"], image.clip(zero, zero + 255).astype(io_type))
    interpreter.invoke()
    scale, zero = y["quantization"]
    probabilities = (interpreter.get_tensor(y["index"]).astype(int) - zero) * scale
    assert probabilities[0, HELD_OUT["labels"][0]] > 0.9


def test_run_takes_real_numbers_or_the_integers_themselves(tmp_path):
    model, feeds, out = (tmp_path / name for name in ("m.canon", "feeds.npz", "out.npz"))
    succeeds("convert", DIGITS, "-o", model, "--quantized", "--io_type=int8")
    images = HELD_OUT["images"][:4].astype("float32")
    for feed in images, (np.rint(images * 255 / 16) - 128).astype("int8"):
        np.savez(feeds, image=feed)
        succeeds("run", model, "--feeds", feeds, "-o", out)
        got = np.load(out)["probabilities:0"]
        np.testing.assert_allclose(got, np.eye(10)[HELD_OUT["labels"][:4]], atol=0.1)
    np.savez(feeds, image=images * np.nan)
    assert "without NaN" in fails("run", model, "--feeds", feeds)


@pytest.mark.parametrize(("made_for", "saved_as"), [("canon", "tflite"), ("tflite", "onnx")])
def test_a_graph_is_saved_for_another_target(made_for, saved_as):
    graph = moco_py.convert(DIGITS, knobs={"Quantized": True, "IoType": "int8"}, target=made_for)
    (got,) = deploy(graph, saved_as)({"image:0": HELD_OUT["images"].astype("float32")})
    assert np.count_nonzero(got.argmax(1) == HELD_OUT["labels"]) >= 444
    assert float_operators(graph) == set()
    kernels = onnx_kernels(graph)
    assert (kernels["QLinearConv"], kernels["QLinearSoftmax"]) == (4, 1)


def ops_without_ranges(x):
    y = conv(fq(x))
    first, second = tf.split(y, 2, -1)
    return [
        *(tf.nn.softmax(y), tf.sigmoid(y), tf.tanh(y), tf.nn.softmax(y, 1)),
        *(y + weights(4), 1.5 - y, y * tf.sigmoid(y), y / 3 + fq(x), fq(first * second)),
        tf.concat([y, tf.tanh(y)], 1),
        tf.pad(tf.transpose(y, [0, 3, 1, 2]), [[0, 0], [1, 1], [0, 0], [0, 0]]),
        tf.nn.avg_pool2d(y, 2, 2, "VALID"),
        tf.reduce_mean(y, [1, 2]),
        conv(fq(y * 0.3 + 0.2)),
    ]


def ops_that_onert_lacks(x):
    y = conv(fq(x))
    narrow = conv(fq(y, 0.0, 3.0, num_bits=7) * 0.5)
    return [tf.nn.elu(y), tf.nn.gelu(y), tf.abs(y), tf.nn.leaky_relu(y), tf.nn.relu6(y), narrow]


@functools.cache
def many_ops():
    return trace(lambda x: [ops_without_ranges(x), ops_that_onert_lacks(x)], X)


@pytest.mark.parametrize("target", ["canon", "onnx", "tflite"])
def test_ops_without_ranges_get_them(target):
    graph = integer_only(many_ops(), target)
    assert {x.dtype.name for x in (*graph.inputs, *graph.outputs)} == {"int8"}
    assert "QuantizeEveryTensor" in graph.notes["lossy"]


def test_onert_runs_those_that_it_has_kernels_for():
    integer_only(trace(ops_without_ranges, X), "circle")
    with pytest.raises(canonical.UnsupportedError, match=r"in Circle (?s:.*) 'Elu'"):
        integer_only(many_ops(), "circle")


def test_tflite_micro_runs_them():
    model = many_ops()
    graph = model.convert("tflite/micro", Quantized=True, IoType="uint8").graph
    assert_same(deploy(graph, "tflite")(model.samples[0]), model.answers[0], TOLERANCE)


def test_ops_that_only_tflite_has_kernels_for():
    def build(x):
        y = conv(fq(x))
        rectified = tf.nn.relu(y) - weights(4) * 0.2 * tf.nn.relu(-y)
        sums = fq(tf.reduce_sum(y, 1), -12.0, 12.0)
        return (
            rectified,
            sums,
            tf.nn.log_softmax(y),
            tf.nn.l2_normalize(y, -1, 1e-14),
            y[:, 1:, ::2],
        )

    assert float_operators(integer_only(trace(build, X))) == set()


def test_an_input_gets_the_range_that_its_readers_keep():
    def build(x, unread):
        centred = (tf.transpose(x, [0, 2, 1, 3]) - [110.0, 120, 130, 125]) / 60
        return conv(fq(centred, -2.2, 2.5))

    graph = integer_only(trace(build, floats(1, 4, 4, 4, low=0, high=255), X))
    scale = json.loads(graph.notes["io_quantization"])["x0:0"]["scale"]
    assert scale == pytest.approx((130 + 2.5 * 60 - (110 - 2.2 * 60)) / 255, 0.01)


def test_integers_keep_their_type_and_sizes_may_be_unknown():
    def build(image, ids):
        y = conv(fq(tf.cast(image, tf.float32) / 128 - 1, -1.0, 1.0))
        rows = tf.reshape(y, [tf.shape(y)[0], -1])
        return (
            rows,
            [tf.tanh(tf.gather(table, ids)) for table in (fq(weights(6, 3)), weights(6, 2))],
            tf.argmax(fq(tf.cast(image, "float32"), 0.0, 255.0), -1),
        )

    def feeds(n):
        return ints(n, 4, 4, 4, low=0, high=255, dtype="uint8"), ints(n, low=0, high=5)

    model = trace(build, *feeds(1), also=[feeds(3)])
    for target in "canon", "onnx", "tflite":
        graph = integer_only(model, target)
        assert [x.dtype.name for x in graph.inputs] == ["uint8", "int32"]
        assert [y.dtype.name for y in graph.outputs] == ["int8", "int8", "int8", "int64"]


@pytest.mark.parametrize("io_type", ["int8", "uint8"])
def test_filters_with_a_zero_point_get_kernels_of_the_same_type(io_type):
    graph = integer_only(trace(lambda x: conv(fq(x), lopsided), X), io_type=io_type)
    assert {node.output.dtype.name for node in graph.nodes if node.op.name == "Quantize"} == {
        io_type
    }


def test_tflite_micro_gets_int8_kernels_for_them_in_any_case():
    model = trace(lambda x: conv(fq(x), lopsided), X)
    graph = model.convert("tflite/micro", Quantized=True, IoType="uint8").graph
    assert_same(deploy(graph, "tflite")(model.samples[0]), model.answers[0], TOLERANCE)


def random_graph(x, seed):
    """Quantizers of all kinds, with ops between them that have none."""
    rng = random.Random(seed)

    def snap(y):
        return fq(y, -rng.uniform(2, 3), rng.uniform(2, 3), narrow_range=rng.random() < 0.3)

    steps = [
        lambda y, _: snap(tf.nn.conv2d(y, symmetric(3, 3, 4, 4), 1, "SAME") * 0.7 + weights(4)),
        lambda y, _: snap(tf.nn.relu(y @ symmetric(4, 4))),
        lambda y, _: snap(y * rng.uniform(0.7, 1.5) + rng.choice([0, 0.3])),
        lambda y, _: y * rng.choice([0.8, -1]) + rng.choice([0, 0.3]),
        lambda y, _: tf.clip_by_value(y, rng.choice([-1, 0.1]), 2),
        lambda y, _: tf.tanh(tf.transpose(y, [0, 3, 1, 2])) * 2,
        lambda y, _: tf.pad(y, [[0, 0], [1, 0], [0, 0], [0, 0]], constant_values=3.0)[:, :4],
        lambda y, _: tf.image.resize(tf.nn.max_pool2d(y, 2, 2, "VALID"), [4, 4], "nearest"),
        lambda y, z: snap(y + z),
        lambda y, z: tf.maximum(y, z),
        lambda y, z: tf.concat([y[..., :1], z[..., 1:]], 3),
    ]
    values = [snap(x)]
    for _ in range(6):
        values.append(rng.choice(steps)(values[-1], rng.choice(values)))
    return values[-1]


def test_random_graphs_keep_their_results():
    model = trace(lambda x: [random_graph(x, seed) for seed in range(12)], X)
    for target in "onnx", "tflite":
        # The roundings of a dozen ops add up.
        model.compare(target, 2 * TOLERANCE, Quantized=True, IoType="int8")


def test_scales_that_differ_in_the_last_digit_are_made_equal_for_a_concat():
    def build(x):
        return tf.concat([conv(fq(x)), fq(fq(x) * fq(x), -4.000001, 4.000001)], 1)

    integer_only(trace(build, X))


def test_what_needs_floats_is_named():
    def build(x, other):
        y = conv(fq(x))
        return [
            tf.cumsum(y, 1, name="running"),
            tf.nn.conv2d(y, weights(1, 1, 4, 2), 1, "SAME", name="plain"),
            tf.nn.conv2d(y, symmetric(1, 1, 4, 2), 1, "SAME", name="last"),
            fq(y, num_bits=12, name="wide"),
            conv(other),
            tf.add(y, [0, 0, 0, -np.inf], name="masked"),
        ]

    with pytest.raises(canonical.UnsupportedError) as caught:
        trace(build, X, X).convert("onnx", Quantized=True, IoType="int8")
    assert [" ".join(row.split()) for row in caught.value.message.splitlines()[1:]] == [
        "input 'x1:0' has no range",
        "CumSum 'running' has no integer kernel",
        "Conv 'plain' has no eight-bit weights",
        "Conv 'last' has no range",
        "FakeQuant 'wide' does not quantize to eight bits with one scale",
        "Add 'masked' has a constant that is not finite",
    ]


def test_an_operator_that_the_format_has_only_in_floats_is_named():
    def build(x):
        return fq(tf.nn.conv3d(fq(x), symmetric(1, 1, 1, 4, 2), [1] * 5, "SAME", name="volume"))

    with pytest.raises(canonical.UnsupportedError, match=r"in TFLite .*\n +CONV_3D +'volume'"):
        integer_only(trace(build, X[None]))


def test_verify_says_whether_the_flag_is_at_fault(tmp_path):
    path = tmp_path / "m.pb"
    path.write_bytes(trace(lambda x: tf.sigmoid(fq(x)), X).data)
    flags = "-o", tmp_path / "m.canon", "--quantized", "--io_type=int8", "--verify"
    assert "--noio_type avoids it" in moco("convert", path, *flags, "--tolerance=1e-4").err
    assert moco("convert", path, *flags, "--noio_type", "--tolerance=1e-4").status == 0
    path.write_bytes(trace(lambda x: conv(fq(x)), floats(8, 16, 16, 4)).data)
    said = moco("convert", path, *flags, "--tolerance=1e-4").err
    assert "the pass LowerToIntegerKernels is at fault" in said


def test_the_flag_needs_a_quantized_model(tmp_path):
    convert = "convert", DIGITS, "-o", tmp_path / "m.tflite"
    assert "needs --calibrate=SAMPLES, or --quantized" in fails(
        *convert, "--io_type=int8", status=2
    )
    assert "must be int8 or uint8" in fails(*convert, "--quantized", "--io_type=int4", status=2)
    assert not list(tmp_path.iterdir())


def test_quantized_says_when_it_does_nothing(tmp_path):
    flags = "-o", tmp_path / "m.tflite", "--quantized"
    assert "--calibrate" in moco("convert", TESTDATA / "digits" / "digits.pb", *flags).err
    assert "warning" not in moco("convert", DIGITS, *flags).err
