"""The flags of docs/reference/deployment.md together with calibration."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from tests.canonical.passes.quantization.support import float_operators
from tests.support.command import moco
from tests.support.harness import assert_same, floats, freeze, ints, trace, weights
from tests.support.runtimes import deploy, load

MEAN, STD = [124, 117, 104], [58, 57, 60]
PIXELS = ints(40, 1, 6, 6, 3, low=0, high=255, dtype="uint8")


def classifier(x):
    y = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 3, 8) / 3, 1, "SAME") + weights(8))
    return tf.sigmoid(tf.reduce_mean(y, [1, 2]) @ weights(8, 4) / 4)


@pytest.mark.parametrize(
    ("file", "flags"),
    [("m.onnx", []), ("m.tflite", ["--uint8_input"]), ("m.cc", ["--runtime=micro"])],
)
def test_the_samples_are_raw_pixels(tmp_path, file, flags):
    model = trace(classifier, np.float32((PIXELS[0] - np.array(MEAN)) / STD))
    (tmp_path / "m.pb").write_bytes(model.data)
    np.save(tmp_path / "samples.npy", PIXELS)
    flags = [*flags, f"--mean={MEAN}", f"--std={STD}", "--calibrate", tmp_path / "samples.npy"]
    result = moco(
        "convert", tmp_path / "m.pb", "-o", tmp_path / file, "--io_type=uint8", *flags, "--verify"
    )
    assert result.status == 0, result.err

    session = load(tmp_path / file)
    feed = PIXELS[0].astype(session.inputs["x0:0"].dtype)
    assert_same(session.run({"x0:0": feed}), model.answers[0], 0.02)
    ends = json.loads(session.notes["io_quantization"])
    assert ends["y0:0"] == {"scale": 1 / 256, "zero_point": 0}
    if "--uint8_input" not in flags:
        assert ends["x0:0"] == {"scale": pytest.approx(1, 0.02), "zero_point": 0}


@pytest.mark.parametrize("target", ["onnx", "tflite"])
@pytest.mark.parametrize("layer", [keras.layers.LayerNormalization, lambda: keras.layers.GRU(8)])
def test_the_flags_that_the_refusal_suggests_leave_no_float(layer, target):
    keras.utils.set_random_seed(0)
    network = keras.Sequential([keras.Input((3, 4)), keras.layers.Dense(8), layer()])
    samples = floats(40, 1, 3, 4)
    model = freeze(network, samples[0])

    def convert(**knobs):
        feeds = [{"x0:0": x} for x in samples]
        knobs |= {"IoType": "int8"}
        return moco_py.convert(model.data, knobs=knobs, target=target, calibrate=feeds)

    with pytest.raises(canonical.UnsupportedError) as caught:
        convert()
    flags = [word for word in caught.value.hint.split() if word.startswith("--")]
    graph = convert(**{flag[2:]: True for flag in flags[1:]})
    assert_same(deploy(graph, target)(model.samples[0]), model.answers[0], 0.1)
    assert float_operators(graph) == set()
