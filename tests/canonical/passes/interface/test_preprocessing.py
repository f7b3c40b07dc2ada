"""--mean, --std and --uint8_input."""

import json

import numpy as np
import pytest
import tensorflow as tf

import canonical
from tests.support.command import moco, succeeds
from tests.support.harness import TARGETS, assert_same, floats, ints, trace, weights
from tests.support.runtimes import deploy

MEAN, STD = [123.68, 116.78, 103.94], [58.4, 57.1, 60.2]
PIXELS = ints(2, 6, 5, 3, low=0, high=255, dtype="uint8")
RAW = PIXELS.astype("float32")
NORMAL = np.float32((RAW - MEAN) / STD)
TO_NCHW = 0, 3, 1, 2


def conv(x, padding="VALID"):
    return tf.nn.conv2d(x, weights(3, 3, 3, 4), 1, padding) + weights(4)


def planar_conv(x):
    return conv(tf.transpose(x, [0, 2, 3, 1]))


def padded_planar_conv(x):
    return planar_conv(tf.pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]]))


def dense(x):
    return tf.reshape(x, [-1, 90]) @ weights(90, 4)


def arithmetic_left(model, feeds, **knobs):
    """Compares on raw feeds with TensorFlow on normalized ones."""
    for target in TARGETS[::-1]:
        conversion = model.convert(target, **knobs)
        assert_same(deploy(conversion.graph, target)(feeds), model.answers[0], where=target)
    return sum(conversion.ops[name] for name in ("Add", "Sub", "Mul", "Div"))


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (conv, 0),
        (dense, 0),
        (planar_conv, 0),
        # A padded zero stands for the mean, so the mean is subtracted first.
        (lambda x: conv(x, "SAME"), 1),
        (padded_planar_conv, 1),
        (lambda x: [conv(x), x], 2),
    ],
)
def test_the_first_layer_absorbs_what_it_can_exactly(build, left):
    perm = TO_NCHW if build in (planar_conv, padded_planar_conv) else range(4)
    model = trace(build, NORMAL.transpose(perm))
    assert arithmetic_left(model, {"x0:0": RAW.transpose(perm)}, Mean=MEAN, Std=STD) == left


def test_a_mean_that_would_cancel_digits_stays():
    raw = floats(2, 90) + np.float32(1e6)
    assert arithmetic_left(trace(dense, raw - np.float32(1e6)), {"x0:0": raw}, Mean=1e6) == 1


def test_the_numbers_are_in_the_models_order_of_channels():
    knobs = {"Mean": MEAN, "Std": STD, "Uint8Input": True, "ReverseInputChannels": True}
    model = trace(conv, NORMAL)
    assert arithmetic_left(model, {"x0:0": PIXELS[..., ::-1]}, **knobs) == 0
    assert model.convert(**knobs).ops == {"Cast": 1, "Conv": 1}


def test_saving_for_another_target_does_not_normalize_twice():
    model = trace(lambda x: conv(x, "SAME"), NORMAL)
    graph = model.convert(Mean=MEAN, Std=STD, Uint8Input=True).graph
    assert_same(deploy(graph, "onnx")({"x0:0": PIXELS}), model.answers[0])


def three_inputs():
    def build(image, vector, count):
        return conv(image), vector * tf.cast(count, tf.float32)

    return trace(build, NORMAL, floats(2, 3), np.int32(2))


def test_each_of_several_inputs_is_named():
    model = three_inputs()
    feeds = model.samples[0] | {"x0:0": PIXELS, "x1:0": floats(2, 3) - 5}
    arithmetic_left(model, feeds, Mean=f"x0:0{MEAN}, x1[-5]", Std=f"x0{STD}", Uint8Input=True)


@pytest.mark.parametrize(
    "spelling", ["1,2.5,-3", " 1, 2.5, -3 ", (1, 2.5, -3), np.array([1, 2.5, -3])]
)
def test_the_numbers_may_be_spelled_in_several_ways(spelling):
    graph = trace(tf.tanh, NORMAL).convert(Mean=spelling).graph
    assert json.loads(graph.notes["mean"]) == {"x0:0": [1, 2.5, -3]}


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"Mean": "1"}, "must name its input, since there are several: 'x0:0' f32"),
        ({"Mean": "x2[1]"}, "names 'x2', which is no float input"),
        ({"Mean": "x0[1],x0:0[2]"}, "names 'x0:0' twice"),
        ({"Mean": "x0[1,2]"}, r"has 2 numbers, but 'x0:0' is f32\[2,6,5,3\]"),
        ({"Mean": "x0[1e60]"}, "cannot hold"),
        ({"Mean": "x0[]"}, "write 127.5"),
        ({"Mean": "red"}, "write 127.5"),
        ({"Mean": "nan"}, "must be finite"),
        ({"Std": "1,0,1"}, "is positive"),
    ],
)
def test_bad_numbers_are_refused(knobs, message):
    with pytest.raises(canonical.UsageError, match=message):
        three_inputs().convert(**knobs)


def test_a_model_that_takes_bytes_already_is_refused():
    model = trace(lambda x: conv(tf.cast(x, tf.float32)), PIXELS)
    for knobs in {"Mean": 1}, {"Uint8Input": True}:
        with pytest.raises(canonical.UsageError, match="'x0:0' u8"):
            model.convert(**knobs)


@pytest.mark.parametrize(
    "flags",
    [
        ["-o", "m.onnx", "--inputs_as_nchw", "--uint8_input", "--rename=x0=image"],
        ["-o", "m.tflite", "--reverse_input_channels", "--tolerance=1e-5"],
    ],
)
def test_verify_gives_tensorflow_the_normalized_values(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    for name, gain in ("right.pb", 1), ("wrong.pb", 1.01):
        (tmp_path / name).write_bytes(trace(lambda x, g=gain: conv(x * g, "SAME"), NORMAL).data)
    succeeds("convert", "right.pb", "--mean=124,117,104", "--std=58,57,60", *flags, "--verify")
    assert moco("verify", "wrong.pb", flags[1], "--tolerance=1e-4").status == 1
