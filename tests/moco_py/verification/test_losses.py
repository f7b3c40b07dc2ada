"""Only a loss that reaches an output widens the tolerance, and only for that output."""

import numpy as np
import onnx
import pytest
import tensorflow as tf

import moco_py
from tests.support.harness import floats, ints, weights

IMAGE, KERNEL = floats(1, 6, 6, 3), weights(3, 3, 3, 40) / 20
quantized = tf.quantization.fake_quant_with_min_max_args


def conv(x, gain=1.0):
    return tf.nn.conv2d(x, KERNEL * gain, 1, "SAME")


def limits(verdict):
    return [found.limit for found in verdict.runs[0].differences.values()]


@pytest.mark.parametrize("flag", ["--reverse_input_channels", "--convert_precision=i64:i32"])
def test_a_flag_that_does_not_round_widens_nothing(verdict_on, flag):
    def build(gain):
        return lambda x, k: conv(x, gain) + tf.cast(k + k, tf.float32)

    feeds = IMAGE, ints(1).astype("int64")
    assert verdict_on(build(1.0), *feeds, flags=[flag]).warnings == []
    assert not verdict_on(build(1.0), *feeds, file_of=build(1.04), flags=[flag]).matches


@pytest.mark.parametrize(
    "build",
    [
        lambda x: [conv(x), quantized(x)][0],
        lambda x: tf.nn.conv2d(x, quantized(KERNEL), 1, "SAME"),
    ],
    ids=["unread", "on weights"],
)
def test_a_quantizer_that_rounds_no_activation_widens_nothing(verdict_on, build):
    assert limits(verdict_on(build, IMAGE, flags=["--outputs=y0"])) == [1e-4]


def eight_bit(x):
    q, low, high = tf.quantization.quantize(x, -6, 6, tf.quint8, "MIN_FIRST")
    relu = tf.raw_ops.QuantizedRelu(features=q, min_features=low, max_features=high)
    return tf.quantization.dequantize(*relu, "MIN_FIRST")


def test_an_eight_bit_op_widens_only_the_output_that_it_reaches(verdict_on):
    def build(gain):
        return lambda x: [eight_bit(conv(x)), conv(x, gain)]

    right = verdict_on(build(1.0), IMAGE, flags=["--rename=y0:0=rounded"])
    assert limits(right) == [0.05, 1e-4]
    assert right.warnings == [
        "the tolerance is 0.05 for 'rounded', for the rounding in QuantizedRelu"
    ]
    assert not verdict_on(build(1.0), IMAGE, file_of=build(1.04)).matches


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_a_fake_quant_may_flip_values_but_hides_no_wrong_weight(verdict_on, suffix):
    def build(gain):
        return lambda x: quantized(conv(quantized(conv(x))[..., :3], gain))

    image = floats(8, 32, 32, 3)
    assert verdict_on(build(1.0), image, suffix=suffix).matches
    assert not verdict_on(build(1.0), image, file_of=build(1.02), suffix=suffix).matches


def test_another_converter_may_have_made_integer_kernels_of_a_fake_quant(converted):
    model, file = converted(lambda x: quantized(conv(x)), IMAGE)
    foreign = onnx.load(file)
    foreign.producer_name = "other"
    onnx.save(foreign, file)
    assert limits(moco_py.verify(model, file)) == [0.05]


@pytest.mark.parametrize(
    ("flag", "limit"), [("--quantize_weights", 0.05), ("--compress_weights_to_half", 0.005)]
)
@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_a_lossy_pass_widens_only_the_output_that_it_reaches(verdict_on, flag, limit, suffix):
    found = verdict_on(lambda x: [tf.tanh(x), conv(x)], IMAGE, flags=[flag], suffix=suffix)
    assert (found.matches, limits(found)) == (True, [1e-4, limit])


def test_weights_in_half_precision_excuse_no_error_of_a_percent(verdict_on):
    flags = ["--compress_weights_to_half"]
    assert not verdict_on(conv, IMAGE, file_of=lambda x: conv(x, 1.01), flags=flags).matches


@pytest.mark.parametrize("flag", ["--quantize_weights", "--compress_weights_to_half"])
@pytest.mark.parametrize(
    "decide",
    [lambda y: tf.argmax(y[0, 1:3, 1:5], -1), lambda y: tf.cast(tf.sigmoid(y * 9) * 255, tf.uint8)],
    ids=["arg-max", "uint8"],
)
def test_integers_may_flip_as_far_as_the_loss_explains(verdict_on, flag, decide):
    # Close filters make close scores, so that the loss flips many.
    close = KERNEL[..., :1] + KERNEL / 8

    def build(kernel):
        return lambda x: decide(tf.nn.conv2d(x, kernel, 1, "SAME"))

    assert verdict_on(build(close), IMAGE, flags=[flag]).matches
    assert not verdict_on(build(close), IMAGE, file_of=build(close[::-1]), flags=[flag]).matches


def test_a_loss_reaches_out_of_a_loop(verdict_on):
    def build(x):
        return tf.while_loop(lambda y: y[0] < 5, lambda y: [eight_bit(y) + 4], [x])

    assert limits(verdict_on(build, floats(3), flags=["--outputs=y0"])) == [0.05]


def test_a_calibrated_class_is_judged_over_many_runs(verdict_on, tmp_path):
    def build(seed):
        return lambda x: tf.argmax(x @ weights(12, 6, seed=seed), -1)

    np.save(tmp_path / "samples.npy", floats(64, 12))
    flags = [f"--calibrate={tmp_path / 'samples.npy'}"]
    right = verdict_on(build(1), floats(1, 12), flags=flags)
    assert (right.matches, len(right.warnings)) == (True, 1)
    wrong = verdict_on(build(1), floats(1, 12), file_of=build(2), flags=flags)
    assert (wrong.matches, "in all runs" in str(wrong)) == (False, True)
