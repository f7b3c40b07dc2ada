"""Whole calibrations: accuracy against TensorFlow, the kernels that run, and what is reported."""

import functools
import json

import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import canonical
import moco_py
from canonical.runtimes import packages
from tests.canonical.calibration.support import (
    calibrated,
    conv,
    dense,
    depthwise,
    image,
    measured,
    mlp,
    row,
    snr,
)
from tests.canonical.passes.quantization.support import (
    flatbuffer_kernels,
    float_operators,
    fq,
    onnx_kernels,
)
from tests.support.command import DIGITS, fails, moco, succeeds
from tests.support.harness import floats, freeze, ints, trace, weights
from tests.support.runtimes import deploy, load

FLOAT_LAYERS = {"Conv", "FusedConv", "Gemm", "FusedGemm", "MatMul"}


def mobile_block(x):
    skip = conv(x, 8, 1)
    wide = tf.nn.relu6(depthwise(tf.nn.relu6(conv(skip, 16, 1, seed=1) * 3)))
    squeezed = tf.reduce_mean(wide, [1, 2], keepdims=True)
    gate = tf.sigmoid(conv(tf.nn.swish(conv(squeezed, 4, 1, seed=2)), 16, 1, seed=3))
    pooled = tf.nn.avg_pool(skip + conv(wide * gate, 8, 1, seed=4), 8, 1, "VALID")
    return dense(tf.reshape(pooled, [-1, 8]), 6)


def unet(x):
    skip = tf.nn.relu(conv(x, 6))
    deep = tf.nn.leaky_relu(conv(tf.nn.max_pool(skip, 2, 2, "VALID"), 8, seed=1))
    up = tf.nn.conv2d_transpose(deep, weights(2, 2, 5, 8) / 3, [1, 8, 8, 5], 2) + weights(5)
    resized = tf.image.resize(tf.nn.avg_pool(deep, 2, 2, "VALID"), [8, 8])
    padded = tf.pad(tf.concat([skip, up, resized], -1), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    return conv(padded, 3, seed=2, padding="VALID", dilations=2)


def attention(x):
    steps = tf.reshape(x, [1, 8, 32])
    query, key, value = (dense(steps, 8, seed=seed) for seed in range(3))
    mask = np.triu(np.full((8, 8), -1e9, "float32"), 1)
    mixed = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 8 + mask) @ value
    return dense(tf.tanh(mixed), 4, seed=4)


def grouped_and_1d(x):
    groups = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 2, 6) / 4, 2, "SAME"))
    steps = tf.nn.conv1d(tf.reshape(groups, [1, 16, 6]), weights(3, 6, 5) / 4, 1, "SAME")
    return tf.matmul(tf.reshape(steps, [1, -1]), weights(7, 80) / 9, transpose_b=True)


def shared_weights(x):
    kernel = weights(1, 1, 4, 4) / 2
    once = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME"))
    return tf.nn.conv2d(once, kernel, 1, "SAME"), once


def mixer(x):
    """One layer reads a transposed input, and one has its weights on the left."""
    rows = dense(tf.reshape(x, [1, 16, 16]), 16, seed=1)
    tokens = tf.nn.relu(dense(tf.transpose(rows, [0, 2, 1]), 6))
    return dense(tf.matmul(weights(16, 5) / 4, tokens, transpose_a=True), 3)


def hard_gate(x):
    hidden = tf.nn.relu(conv(x, 8))
    gate = tf.nn.relu6(conv(tf.reduce_mean(hidden, [1, 2], keepdims=True), 8, 1) * 4 + 3) / 6
    return conv(hidden * gate, 4, 1) * 1000 + 500


MODELS = [mobile_block, unet, attention, grouped_and_1d, shared_weights, mixer]
# How many layers the runtime computes in floats.
WITHOUT_KERNELS = {
    (unet, "onnx"): 1,
    (unet, "circle"): 1,
    (attention, "circle"): 2,
    (grouped_and_1d, "circle"): 1,
}


@pytest.mark.parametrize("target", ["canon", "onnx", "tflite", "circle"])
@pytest.mark.parametrize("build", MODELS)
def test_the_result_is_near_tensorflows_as_the_figures_say(build, target):
    if target == "circle":
        pytest.importorskip("onert")
    result = calibrated(build, image, target, count=40)
    assert result.snr > 28
    assert result.figures["outputs"]["y0:0"]["snr"] == pytest.approx(result.snr, abs=4)
    assert (result.figures["samples"], result.figures["held_out"]) == (35, 5)
    assert result.warnings == []
    assert len(result.figures["float_layers"]) == WITHOUT_KERNELS.get((build, target), 0)
    if target == "onnx":
        assert FLOAT_LAYERS.isdisjoint(onnx_kernels(result.graph))
    if target == "tflite":
        others = {attention: {"SOFTMAX", "MUL", "ADD", "TANH", "RESHAPE"}, mixer: {"RESHAPE"}}
        assert float_operators(result.graph) - {"DEQUANTIZE"} <= others.get(build, set())


@pytest.mark.parametrize("target", ["onnx", "tflite"])
@pytest.mark.parametrize("build", [mobile_block, unet])
def test_sixteen_bits_are_more_accurate(build, target):
    narrow, wide = (calibrated(build, image, target, activation_bits=bits) for bits in (8, 16))
    assert wide.snr > narrow.snr + 3
    assert min(figure for _, figure in wide.figures["layers"]) > 35
    if target == "tflite":
        assert {dtype for name, dtype in flatbuffer_kernels(wide.graph) if "CONV" in name} == {
            "INT16"
        }


@pytest.mark.parametrize(
    ("target", "options"), [("circle", {}), ("tflite", {"runtime": "micro", "activation_bits": 16})]
)
def test_a_scaled_result_runs_where_quantized_tensors_cannot_be_cast(target, options):
    assert calibrated(hard_gate, image, target, **options).snr > 30


def test_micro_is_measured_in_micro_and_takes_keras_embeddings_without_floats():
    def build(words):
        wrapped = tf.where(words < 0, words + 40, words)
        return mlp(tf.reshape(tf.gather(weights(40, 4), wrapped), [1, -1]))

    def draw(seed):
        return ints(1, 3, low=-40, high=39, seed=seed)

    result = calibrated(build, draw, runtime="micro", knobs={"IoType": "int8"})
    assert result.figures["measured_in"] == "TFLite Micro" and result.snr > 28


def test_a_transposed_filter_has_no_zero_points_for_openvino_to_misread(tmp_path):
    canonical.save(calibrated(unet, image, "onnx", count=8).graph, tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx").graph
    (layer,) = (node for node in graph.node if node.op_type == "ConvTranspose")
    (dequantizer,) = (node for node in graph.node if layer.input[1] in node.output)
    (zeros,) = (one for one in graph.initializer if one.name == dequantizer.input[2])
    assert dequantizer.op_type == "DequantizeLinear" and not onnx.numpy_helper.to_array(zeros).any()


@pytest.mark.parametrize(
    "options",
    [
        {"activation_bits": 16},
        {"knobs": {"IoType": "int8"}},
        {"knobs": {"IoType": "int8"}, "runtime": "micro"},
    ],
)
def test_a_unit_clamp_and_a_nearest_resize_find_their_kernels(options):
    def build(x):
        hidden = conv(x, 4)
        both = tf.concat([tf.clip_by_value(hidden, -1, 1), hidden * hidden], -1)
        return conv(tf.image.resize(both, [5, 11], "nearest"), 3), conv(hidden, 2)

    assert calibrated(build, image, count=32, **options).snr > 20


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_a_layer_behind_a_clamp_of_a_shared_tensor_takes_integers(target):
    def build(x):
        shared = tf.nn.avg_pool(conv(x, 4) * 3, 3, 1, "SAME")
        return conv(tf.clip_by_value(shared, 0, 1), 3), conv(shared, 2)

    graph = calibrated(build, image, target, count=16).graph
    if target == "onnx":
        assert onnx_kernels(graph)["QLinearConv"] == 3
    else:
        assert flatbuffer_kernels(graph)["CONV_2D", "INT8"] == 3


def test_a_constant_mask_is_added_in_integers():
    result = calibrated(attention, image, count=32, knobs={"IoType": "int8"})
    assert float_operators(result.graph) == set() and result.snr > 25


def test_a_sum_that_would_abort_the_runtime_is_refused():
    def build(x):
        mask = tf.nn.relu(dense(x, 8, seed=1)) * -1e9
        return dense(tf.sigmoid(tf.add(dense(x, 8), mask, name="masked")), 3)

    with pytest.raises(canonical.UnsupportedError, match=r"ADD +'masked' +has no integer kernel"):
        calibrated(build, row, count=32, knobs={"IoType": "int8"})


def test_a_quantized_layer_without_a_kernel_is_listed():
    def build(x):
        cube = tf.reshape(x, [1, 4, 4, 4, 4])
        hidden = tf.nn.conv3d(cube, weights(2, 2, 2, 4, 3) / 5, [1] * 5, "SAME", name="cube")
        return dense(tf.reshape(tf.nn.relu(hidden), [1, -1]), 4, name="head")

    def listed(target, bits):
        figures = calibrated(build, image, target, count=32, activation_bits=bits).figures
        assert all("no integer kernel" in reason for _, reason in figures["float_layers"])
        return len(figures["float_layers"])

    assert (listed("tflite", 8), listed("tflite", 16)) == (1, 1)
    assert (listed("onnx", 8), listed("onnx", 16)) == (0, 2)


def test_tensorrt_gets_int8_without_zero_points(tmp_path):
    result = calibrated(mobile_block, image, "onnx", runtime="tensorrt")
    canonical.save(result.graph, tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx").graph
    stored = {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer}
    pairs = {node.output[0]: node for node in graph.node if node.op_type == "DequantizeLinear"}
    pairs |= {n.output[0]: pairs.get(n.input[0]) for n in graph.node if n.op_type == "Transpose"}
    factors = [x for node in graph.node if node.op_type == "Conv" for x in node.input[:2]]
    zero_points = [stored[pairs[x].input[2]] for x in factors]
    assert len(zero_points) == 12 and all(x.dtype == "int8" and not x.any() for x in zero_points)


def test_a_recurrent_layer_that_is_unrolled_is_quantized_with_its_weights_once():
    layer = tf_keras.layers.LSTM(40, recurrent_activation="hard_sigmoid", unroll=False)
    sequences = [[floats(1, 6, 5, seed=seed)] for seed in range(52)]
    model = freeze(tf_keras.Sequential([layer]), *sequences[0], also=sequences[1:12])
    result = measured(model, sequences[12:], "onnx")
    assert result.snr > 30 and FLOAT_LAYERS.isdisjoint(onnx_kernels(result.graph))
    stored = [x.dtype.name for x in result.graph.values() if x.shape in ((40, 160), (160, 40))]
    assert stored == ["uint8", "float32"]  # The weights, and what they are dequantized to.


def test_a_canon_file_goes_on_to_any_format(tmp_path):
    canonical.save(calibrated(mlp, row, "canon").graph, tmp_path / "m.canon")
    graph, model = canonical.load(tmp_path / "m.canon"), trace(mlp, row(99))
    assert flatbuffer_kernels(graph)["FULLY_CONNECTED", "INT8"] == 3
    for target in "onnx", "tflite":
        assert snr(deploy(graph, target)(model.samples[0]), model.answers[0]) > 28


@pytest.mark.parametrize("knobs", [{}, {"IoType": "int8"}])
def test_a_canon_graph_keeps_its_integer_layers_around_sums_and_norms(knobs):
    def build(x):
        shifted = tf.nn.relu(conv(x, 6)) + weights(6)
        return conv(tf.nn.l2_normalize(conv(shifted, 6, seed=1), -1), 3, seed=2)

    graph = calibrated(build, image, "canon", count=32, knobs=knobs).graph
    assert flatbuffer_kernels(graph)["CONV_2D", "INT8"] == 3


def test_without_any_runtime_the_interpreter_calibrates_alike(monkeypatch):
    usual = calibrated(unet, image, "canon", count=32)
    monkeypatch.setattr(packages, "is_installed", lambda module: False)
    alone = calibrated(unet, image, "canon", count=32)
    assert alone.snr == pytest.approx(usual.snr, abs=1)


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_arithmetic_at_the_ends_costs_no_layer_its_kernel(target):
    def build(x):
        return conv(tf.nn.relu(conv(x * 2 - 1, 6)), 3) @ np.eye(3, dtype="float32") * 0.5 + 1

    def pixels(seed):
        return ints(1, 8, 8, 4, low=0, high=255, seed=seed).astype("float32") / 255

    result = calibrated(build, pixels, target)
    assert result.figures["float_layers"] == [] and result.snr > 30
    if target == "onnx":
        assert FLOAT_LAYERS.isdisjoint(onnx_kernels(result.graph))
    else:
        assert "CAST" not in float_operators(result.graph)


def test_sizes_stay_unknown():
    def draw(seed):
        return floats(1 + seed % 2, 6 + seed % 3, 8, 4, seed=seed)

    assert calibrated(lambda x: conv(tf.nn.relu(conv(x, 6)), 3, strides=2), draw).snr > 30


def test_an_embedding_is_stored_as_bytes_and_a_table_of_results_is_not():
    def build(words):
        embedded = tf.reshape(tf.gather(weights(300, 8), words), [1, -1])
        return mlp(embedded), tf.gather(weights(300, 4, seed=1), words)

    result = calibrated(build, lambda seed: ints(1, 5, low=0, high=299, seed=seed))
    tables = {x.shape[1]: x.dtype.itemsize for x in result.graph.values() if x.shape[:1] == (300,)}
    assert tables == {8: 1, 4: 4} and result.snr > 28


def test_an_embedding_with_a_mask_stays_in_floats():
    table = weights(300, 8).copy()
    table[299, 0] = np.finfo(np.float32).min
    result = calibrated(
        lambda words: mlp(tf.reshape(tf.gather(table, words), [1, -1])),
        lambda seed: ints(1, 5, low=0, high=298, seed=seed),
    )
    assert result.snr > 28


def test_a_trained_quantizer_keeps_its_clipping():
    result = calibrated(lambda x: dense(fq(dense(x, 9), -0.5, 0.25), 4), row)
    assert result.snr > 32 and "--quantized would use those" in result.warnings[0]


def test_a_layer_that_overflows_stays_in_floats():
    def build(x):
        huge = tf.matmul(tf.exp(x * 100), np.abs(weights(12, 3)), name="huge")
        return mlp(x), huge

    result = calibrated(build, row)
    assert result.figures["float_layers"] == [["huge", "has no finite range on the samples"]]
    assert result.snr > 28


def branches(x):
    """The rounding of `touchy` is magnified, since a near copy of its result is taken away."""
    kernel = weights(12, 6, seed=5)
    touchy = tf.matmul(tf.sin(x), kernel, name="touchy")
    near = tf.reduce_sum(tf.sin(x)[..., None] * kernel * 0.999, 1)
    return mlp(x) + tf.reduce_sum(touchy - near, 1, keepdims=True) * 30


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_min_snr_keeps_only_the_harmful_layer_in_floats(target):
    poor = calibrated(branches, row, target)
    assert poor.snr < 15 and "POOR at 'y0:0'" in poor.warnings[0]
    good = calibrated(branches, row, target, min_snr=25)
    assert good.figures["float_layers"] == [["touchy", "to reach --min_snr"]]
    assert good.snr > 25 and good.warnings == []
    by_hand = calibrated(branches, row, target, keep_float="touchy")
    assert by_hand.figures["float_layers"] == [["touchy", "by --keep_float"]]
    assert by_hand.snr > 25


def test_a_float_layer_leaves_its_neighbours_their_integer_kernels():
    def build(x):
        shared = tf.nn.relu(conv(x, 6))
        return conv(shared, 3, seed=1, name="kept") * tf.sin(conv(shared, 3, seed=2))

    kernels = onnx_kernels(calibrated(build, image, "onnx", keep_float="kept").graph)
    assert (kernels["QLinearConv"], kernels["Conv"]) == (2, 1)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (mlp, {"min_snr": 90}, r"gives \d+\.\d dB, not 90, and no single layer"),
        (mlp, {"min_snr": 90, "knobs": {"IoType": "int8"}}, "allows no layer in floats"),
        (mlp, {"keep_float": "frist"}, "'frist', which is no node"),
        (mlp, {"keep_float": "first,second,third"}, "names every layer"),
        (mlp, {"activation_bits": 4}, "cannot have 4 bits"),
        (mlp, {"activation_bits": 16, "target": "circle"}, "no 16-bit kernels"),
        (mlp, {"activation_bits": 16, "target": "onnx", "runtime": "tensorrt"}, "no 16-bit"),
        (mlp, {"keep_float": "first", "knobs": {"IoType": "int8"}}, "does not go with"),
        (tf.tanh, {}, "no convolution or dense layer"),
        (lambda x: tf.cast(x, "float64") @ np.ones((12, 2)), {}, "these are f64"),
    ],
)
def test_refusals(build, options, message):
    with pytest.raises(canonical.Error, match=message):
        calibrated(build, row, **options)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({}, "lower --min_snr, or try --activation_bits=16"),
        ({"knobs": {"IoType": "int8"}}, "lower --min_snr, or leave --io_type out"),
        ({"activation_bits": 16}, "lower --min_snr"),
        ({"target": "circle"}, "lower --min_snr"),
    ],
)
def test_a_missed_ratio_suggests_only_flags_that_would_be_accepted(options, hint):
    with pytest.raises(canonical.Error) as refusal:
        calibrated(mlp, row, min_snr=200, **options)
    assert refusal.value.hint == hint


def test_state_is_carried_through_the_samples(tmp_path):
    class Smoother(tf.Module):
        def __init__(self):
            self.total = tf.Variable(tf.zeros([1, 12]))

        @tf.function(input_signature=[tf.TensorSpec([1, 12], name="x")])
        def __call__(self, x):
            return mlp(self.total.assign(self.total * 0.9 + x))

    model = Smoother()
    tf.saved_model.save(model, tmp_path / "saved", model.__call__)
    samples = [row(seed) + 1 for seed in range(96)]
    run = deploy(moco_py.convert(tmp_path / "saved", target="tflite", calibrate=samples), "tflite")
    got = [run({"x:0": x})[0] for x in samples[::-1]]
    assert snr(got, [model(x) for x in samples[::-1]]) > 28


@functools.cache
def digits():
    data = load_digits()
    images = data.images[..., None].astype("float32")
    return train_test_split(images, data.target, random_state=0)


@pytest.fixture
def samples(tmp_path):
    np.save(tmp_path / "samples.npy", digits()[0][:200])
    return f"--calibrate={tmp_path / 'samples.npy'}"


@pytest.mark.parametrize(
    "words",
    ["m.onnx", "m.tflite", "m.tflite --runtime=micro", "m.tflite --runtime=micro --io_type=int8"],
)
def test_the_digits_model_loses_at_most_one_image(tmp_path, samples, words):
    _, images, _, labels = digits()
    file, *flags = words.split()

    def right(*flags):
        succeeds("convert", DIGITS, "-o", tmp_path / file, *flags)
        run = load(tmp_path / file).run
        return sum(run({"image:0": x[None]})[0] == y for x, y in zip(images, labels, strict=True))

    assert right(samples, *flags) >= right() - 1


def test_the_figures_are_printed_stored_and_reported(tmp_path, samples):
    stats, report = tmp_path / "stats.json", tmp_path / "report.html"
    files = ["-o", tmp_path / "m.tflite", f"--stats={stats}", f"--report={report}"]
    said = moco("convert", DIGITS, samples, "--outputs=probabilities,digit", *files).err
    figures = json.loads(stats.read_text("utf-8"))["calibration"]
    assert figures == json.loads(load(tmp_path / "m.tflite").notes["calibration"])
    assert "calibrated on 175 samples" in said and "on 25 more, in LiteRT" in said
    for one in figures["outputs"].values():
        assert one["snr"] > 30 and one["agreement"] == 1
        assert f"{one['snr']:.1f} dB" in said
    assert len(figures["layers"]) == 4 and figures["layers"][0][0] in said
    assert "calibrated on 175 samples" in report.read_text("utf-8")


def test_verify_judges_by_the_figures(tmp_path):
    def saved(name, build):
        (tmp_path / name).write_bytes(trace(build, row(0)).data)
        return tmp_path / name

    # Far from the values near zero that verify draws for other files.
    np.save(tmp_path / "samples.npy", floats(64, 12, low=40, high=90))
    model, file = saved("model.pb", mlp), tmp_path / "m.onnx"
    said = moco("convert", model, "-o", file, f"--calibrate={tmp_path}/samples.npy", "--verify")
    assert said.status == 0 and "dB, where 20.0 would do" in said.err

    np.savez(tmp_path / "far.npz", x0=floats(1, 12, low=-900, high=900))
    for words in (
        [model, file, f"--feeds={tmp_path / 'far.npz'}"],
        [saved("other.pb", lambda x: mlp(x) * 1.3), file],
    ):
        verdict = moco("verify", *words)
        assert verdict.status == 1 and "the float conversion is right" in verdict.out


@pytest.mark.parametrize(
    ("key", "flag"),
    [("image:0", "--plain_names"), ("image", "--rename=image=x"), ("x", "--rename=image=x")],
)
def test_samples_go_by_either_name_of_an_input(tmp_path, key, flag):
    np.savez(tmp_path / "s.npz", **{key: digits()[0][:8]})
    said = moco("convert", DIGITS, f"--calibrate={tmp_path}/s.npz", flag, "-o", tmp_path / "m.onnx")
    assert said.status == 0 and "calibrated on 7 samples" in said.err


def test_no_hint_offers_what_helps_only_the_float_model(tmp_path, samples):
    flags = ["--activation_bits=16", "--opset=17", "-o", tmp_path / "m.onnx"]
    said = moco("convert", DIGITS, samples, *flags).err
    assert "needs opset 21" in said and "--opset=18" not in said


def test_the_flags_need_samples():
    assert "need --calibrate" in fails("convert", DIGITS, "--min_snr=20", status=2)


def test_a_calibration_can_be_repeated():
    model = trace(mlp, row(0))
    first, second = (measured(model, floats(40, 12)).graph for _ in range(2))
    assert canonical.to_text(first) == canonical.to_text(second)


def test_integer_ends_take_arithmetic_on_constants_that_was_not_folded():
    def build(x):
        return conv(x, 4) * tf.math.rsqrt(tf.constant([0.5, 1, 2, 4]) + 0.001)

    knobs = {"IoType": "int8", "ConstantFolding": False}
    assert calibrated(build, image, "onnx", count=16, knobs=knobs).snr > 25
