"""Tailored files against TensorFlow, each in its own runtime. The GPU's run in LiteRT."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as tflite

import canonical
from canonical.formats.tflite.file.schema import BUILTINS
from canonical.formats.tflite.tailoring.kernels import runtime_of
from canonical.targets import target_named
from tests.canonical.formats.tflite.files import count_operators
from tests.canonical.passes.library_graphs import network
from tests.support.harness import assert_same, floats, ints, strings, trace, weights
from tests.support.runtimes import load

RUNTIMES = ["micro", "gpu", "openvino", "opencv"]
IMAGE, ROWS = floats(1, 8, 6, 3), floats(3, 5)
layers = keras.layers


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def save(model, runtime, path, **knobs):
    canonical.save(model.convert(f"tflite/{runtime}", **knobs).graph, path)


def compare(model, runtime, path, tolerance=1e-4, **knobs):
    """Gives the file's operators."""
    save(model, runtime, path, **knobs)
    assert_same(load(path).run(model.samples[0]), model.answers[0], tolerance)
    return count_operators(tflite.ModelT.InitFromPackedBuf(path.read_bytes()))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_listed_kernel_is_a_builtin(runtime):
    assert runtime_of(target_named("tflite", runtime)).kernels.keys() <= BUILTINS.keys()


@pytest.fixture(scope="module")
def mobile_classifier():
    def build(x):
        x = layers.Rescaling(0.5, -1)(x)
        x = layers.Conv2D(4, 3, padding="same", dilation_rate=2, activation="relu6")(x)
        x = layers.DepthwiseConv2D(3, 2, "same", depth_multiplier=2, activation="hard_swish")(x)
        gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
        x = x * layers.Conv2D(8, 1, activation="hard_sigmoid")(gate)
        features = layers.Dense(6, activation="tanh")(layers.Flatten()(x))
        return layers.Dense(3, activation="softmax")(features), layers.MaxPooling2D()(x)

    x = keras.Input(IMAGE.shape[1:])
    return network(keras.Model(x, build(x)), IMAGE)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_mobile_classifier(mobile_classifier, runtime, path):
    compare(mobile_classifier, runtime, path)


@pytest.fixture(scope="module")
def sequence_model():
    stack = [
        layers.LSTM(4, return_sequences=True),
        layers.Dense(4, activation="gelu"),
        layers.LayerNormalization(),
    ]
    return network(keras.Sequential(stack), floats(1, 12, 3))


@pytest.mark.parametrize("runtime", ["micro", "gpu", "openvino"])
def test_a_recurrent_layer_that_returns_every_step(sequence_model, runtime, path):
    assert ("WHILE" in compare(sequence_model, runtime, path)) == (runtime != "gpu")


@pytest.mark.parametrize("runtime", ["micro", "gpu"])
def test_attention_and_a_channel_shuffle(runtime, path):
    def build(x):
        shuffled = tf.transpose(tf.reshape(x, [1, 2, 3, 2, 3]), [0, 1, 2, 4, 3])
        heads = tf.reshape(tf.tanh(shuffled), [2, 3, 6])
        scores = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True))
        return scores @ heads - tf.reduce_max(x)

    compare(trace(build, floats(1, 2, 3, 6)), runtime, path)


@pytest.mark.parametrize("runtime", ["micro", "gpu"])
def test_a_position_is_int32_where_there_is_no_int64(runtime, path):
    model = trace(lambda x: tf.argmax(x, 1), np.float32([[1, 3, 3], [-2, -5, -2]]))
    save(model, runtime, path)
    (got,) = load(path).run(model.samples[0])
    assert (got.dtype, got.tolist()) == (np.int32, model.answers[0][0].tolist())


def test_int64_arithmetic_is_not_narrowed_unasked(path):
    model = trace(lambda x: tf.argmax(x, 1) * 2**30, ROWS)
    with pytest.raises(canonical.UnsupportedError, match="on i64") as refusal:
        save(model, "micro", path)
    assert "--convert_precision=i64:i32" in refusal.value.hint


@pytest.mark.parametrize("runtime", ["micro", "gpu"])
def test_an_image_of_bytes(runtime, path):
    image = np.arange(256, dtype=np.uint8).reshape(1, 8, 8, 4)
    compare(trace(lambda x: tf.tanh(tf.cast(x, tf.float32) / 99), image), runtime, path)


def test_micro_casts_to_bytes_as_tensorflow_does(path):
    numbers = np.int32([-300, -129, -128, -1, 0, 127, 128, 255, 256, 70000])
    compare(trace(lambda n: tf.cast(n, tf.uint8), numbers), "micro", path)


def test_micro_moves_and_sums_integers_beyond_float_precision(path):
    def build(n):
        return tf.transpose(n), tf.gather(n, [2, 0, 2], axis=1), tf.reduce_sum(n // 7, 1)

    numbers = ints(2, 3, low=-(2**31), high=2**31 - 1)
    numbers[0, :2] = -(2**31), 2**31 - 1
    compare(trace(build, numbers), "micro", path)


def test_micro_finds_the_top_k_among_ties_and_infinities(path):
    x = np.float32([[1, 4, 4, -2, 4], [-np.inf, 0, -np.inf, np.inf, -np.inf]])
    compare(trace(lambda x: list(tf.math.top_k(x, 4)), x), "micro", path)


def test_micro_raises_numbers_of_either_sign(path):
    x, y = np.float32([[-2], [0], [0.5], [3]]), np.float32([0, 0.5, 2, 3])
    model = trace(lambda x, y: [x**y, (x + 1) ** -3.0, x**2.5, 2.0**x], x, y)
    compare(model, "micro", path)


def test_micro_concatenates_more_than_ten(path):
    model = trace(lambda x: tf.concat([tf.sin(x * n) for n in range(1, 22)], 1), ROWS)
    assert compare(model, "micro", path)["CONCATENATION"] > 1


@pytest.mark.parametrize("runtime", ["micro", "gpu"])
def test_rounding_to_even(runtime, path):
    x = np.float32([[-2.5, -1.5, -0.5, -0.4, 0.5, 0.6, 1.5, 2.5, 2**23 + 1]])
    compare(trace(tf.round, x), runtime, path, tolerance=0)


def quantized(x, limit):
    return tf.quantization.fake_quant_with_min_max_args(x, -limit, limit, narrow_range=True)


@pytest.mark.parametrize("runtime", ["micro", "gpu", "openvino"])
def test_a_quantized_model_keeps_its_integer_kernels(runtime, path):
    def build(x):
        x = quantized(
            tf.nn.conv2d(quantized(x, 2), quantized(weights(3, 3, 3, 4), 2), 2, "SAME"), 8
        )
        return quantized(tf.reshape(x, [1, -1]) @ quantized(weights(48, 2), 2), 64)

    counts = compare(trace(build, IMAGE), runtime, path, tolerance=0.03, Quantized=True)
    assert (counts["QUANTIZE"], counts["DEQUANTIZE"]) == (1, 1)


@pytest.mark.parametrize(("runtime", "count"), [("gpu", 1), ("openvino", 1), ("micro", 0)])
def test_half_weights_stay_where_the_runtime_can_widen_them(runtime, count, path):
    model = trace(lambda x: x @ weights(64, 32), floats(1, 64))
    counts = compare(model, runtime, path, tolerance=2e-3, CompressWeightsToHalf=True)
    assert counts["DEQUANTIZE"] == count


@pytest.mark.parametrize("runtime", ["gpu", "openvino"])
@pytest.mark.parametrize("shift", [-9, 9])
def test_both_branches_are_computed_where_there_is_no_if(runtime, shift, path):
    def build(x):
        return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.math.log(x), lambda: x * 2)

    assert "IF" not in compare(trace(build, ROWS + np.float32(shift)), runtime, path)


def test_a_branch_that_guards_a_lookup_stays_a_branch(path):
    def build(x, n):
        return tf.cond(n < 3, lambda: tf.gather(x, n), lambda: x[0])

    with pytest.raises(canonical.UnsupportedError, match=r"If .* needs IF, which openvino lacks"):
        save(trace(build, ROWS, np.int32(7)), "openvino", path)


def test_on_the_gpu_a_comparison_has_one_reader(path):
    def build(x):
        positive = x > 0
        return tf.where(positive, x, tf.sin(x)), tf.cast(positive, tf.float32)

    assert compare(trace(build, IMAGE), "gpu", path)["LESS"] == 2


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    ("build", "feed", "row"),
    [
        (lambda x: tf.atan2(x, x + 1), ROWS, r"Atan2 +'Atan2' +needs ATAN2, which \w+ lacks"),
        (lambda s: tf.equal(s, "a"), strings(2, 2), r"Equal +'Equal' +works on strings"),
    ],
)
def test_what_the_runtime_lacks_is_refused_by_name(runtime, build, feed, row, path):
    with pytest.raises(canonical.UnsupportedError, match=f"TFLite for {runtime}\n +{row}"):
        save(trace(build, feed), runtime, path)
    assert not path.exists()


def test_a_refusal_names_the_op_and_not_the_parts_of_its_substitute(path):
    with pytest.raises(canonical.UnsupportedError) as refusal:
        save(trace(tf.nn.elu, ROWS), "opencv", path)
    assert refusal.value.message.splitlines()[1:] == ["  Elu  'Elu'  needs ELU, which opencv lacks"]


def counter():
    b = canonical.Builder()
    x, total = b.input("x", "float32", [1, 2]), b.input("total", "float32", [1, 2])
    graph = b.finish({"y": b.emit(canonical.ops.Relu, new := total + x), "next": new})
    graph.state["total"] = canonical.ir.graph.State("next", np.float32([[1, -3]]))
    return graph


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_state_lasts_from_call_to_call(runtime, path):
    canonical.save(counter(), path, runtime=runtime)
    session, feeds = load(path), {"x": np.float32([[1, 2]])}
    assert [session.run(feeds)[0].tolist() for _ in range(2)] == [[[2, 0]], [[3, 1]]]


def test_variables_are_refused_where_there_are_none(path):
    with pytest.raises(canonical.UsageError, match="gpu has no variables"):
        canonical.save(counter(), path, runtime="gpu", state="inside")


def test_several_signatures_are_refused_where_only_one_would_run(path):
    with pytest.raises(canonical.UnsupportedError, match="micro runs only the first signature"):
        canonical.save({"a": counter(), "b": counter()}, path, runtime="micro")


def test_openvino_finds_no_fraction_that_a_cast_has_dropped(path):
    model = trace(lambda x: tf.where(tf.cast(x, tf.int32)), np.float32([0.5, 2, -0.9, -1.5]))
    compare(model, "openvino", path)


def test_the_gpu_gives_no_bool(path):
    with pytest.raises(canonical.UnsupportedError, match="'y0:0' is bool"):
        save(trace(lambda x: x > 0, IMAGE), "gpu", path)


def test_openvino_applies_slopes_to_the_channels_at_any_size(path):
    def build(x):
        return tf.nn.relu(x) - weights(3) * tf.nn.relu(-x)

    model = trace(build, IMAGE, also=[[floats(2, 3, 5, 3)]])
    assert compare(model, "openvino", path)["PRELU"] == 1


def test_the_gpu_takes_a_causal_mask(path):
    causal = np.broadcast_to(np.tri(4, dtype=bool), (2, 1, 4, 4))
    model = trace(lambda x: tf.nn.softmax(tf.where(causal, x * 9, -1e9)), floats(2, 3, 4, 4))
    assert "SELECT_V2" not in compare(model, "gpu", path)


def test_opencv_takes_the_slopes_that_keras_shares_among_pixels(path):
    def build(x):
        return tf.nn.relu(x) - weights(1, 1, 3) * tf.nn.relu(-x)

    assert compare(trace(build, IMAGE), "opencv", path)["PRELU"] == 1


def test_openvino_gets_no_loop_inside_a_loop(path):
    def repeat(count, step, x):
        return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(y)), [0, x])[1]

    def nested(inner_count):
        return lambda x, n: repeat(n, lambda y: repeat(inner_count or n, tf.sin, y) * 2, x)

    assert compare(trace(nested(3), ROWS, np.int32(2)), "openvino", path)["WHILE"] == 1
    with pytest.raises(canonical.UnsupportedError, match="is a loop inside another"):
        save(trace(nested(None), ROWS, np.int32(2)), "openvino", path)
