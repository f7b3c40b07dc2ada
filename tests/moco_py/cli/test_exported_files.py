"""`run` and `inspect` on ONNX, TFLite and Circle files, our own and other converters'."""

import json
import random
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tests.integration.golden_operators import READERS
from tests.support.command import DIGITS, TESTDATA, fails, moco, succeeds
from tests.support.harness import floats, weights

IMAGES = np.load(DIGITS.with_name("feeds.npz"))["image:0"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(path, *flags, **feeds):
    np.savez("in.npz", **feeds)
    succeeds("run", path, "--feeds=in.npz", "-o", "out.npz", *flags)
    return dict(np.load("out.npz"))


def facts(path, *flags):
    return json.loads(succeeds("inspect", path, "--json", *flags))


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite", "m.circle", "m.cc"])
def test_our_own_files(name):
    if name == "m.circle":
        pytest.importorskip("onert")
    succeeds("convert", DIGITS, "-o", name)
    assert run(name, image=IMAGES.astype(float))["digit:0"].tolist() == list(range(10))
    found = facts(name)
    assert found["producer"] == "moco"
    assert [(x["name"], x["dtype"], x["shape"][1:]) for x in found["inputs"]] == [
        ("image:0", "float32", [8, 8, 1])
    ]
    assert 2200 < found["parameters"] < 2400
    assert "is not fed" in fails("run", name)


@pytest.mark.parametrize("format", READERS)
def test_operators_are_counted_as_the_formats_own_library_does(format):
    model = TESTDATA / "golden" / "branch_1.pb"
    path = Path(f"m.{format}")
    succeeds("convert", model, "-o", path, f"--flagfile={model.with_suffix('.flags')}")
    assert facts(path)["ops"] == READERS[format](path)


def test_a_channels_first_file_takes_what_inspect_shows():
    succeeds("convert", DIGITS, "-o", "m.onnx", "--inputs_as_nchw")
    assert facts("m.onnx")["inputs"][0]["shape"][1:] == [1, 8, 8]
    assert run("m.onnx", image=IMAGES.transpose(0, 3, 1, 2))["digit:0"].tolist() == list(range(10))


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite"])
def test_state_is_fed_and_given_as_for_a_canonical_file(name):
    source = TESTDATA / "formats" / "version2_state.canon"
    succeeds("convert", source, "-o", name, "--state=io")
    succeeds("convert", source, "-o", "inside.tflite")
    wanted = facts(source)
    assert facts(name)["state"] == facts("inside.tflite")["state"] == wanted["state"] != []
    feeds = {
        x["name"]: np.ones([n if isinstance(n, int) else 1 for n in x["shape"]], x["dtype"])
        for x in (*wanted["inputs"], *wanted["state"])
    }
    got, want = run(name, **feeds), run(source, **feeds)
    assert got.keys() == want.keys()
    for key in want:
        np.testing.assert_allclose(got[key], want[key], 1e-5)


def test_a_file_of_tensorflows_converter_with_signatures_variables_and_strings():
    module = tf.Module()
    module.total = tf.Variable([1.0, -2.0], name="total")

    @tf.function(input_signature=[tf.TensorSpec([2], name="x")], autograph=False)
    def add(x):
        module.total.assign_add(x)
        return {"sum": module.total.read_value(), "positive": x > 0}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32, "ids")], autograph=False)
    def spell(ids):
        return {"words": tf.gather(tf.constant(["no", "yes"]), ids)}

    tf.saved_model.save(module, "saved", {"add": add, "spell": spell})
    Path("m.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model("saved").convert())
    found = facts("m.tflite", "--signature=spell")
    assert found["signatures"].keys() == {"add", "spell"}
    assert found["inputs"] == [{"name": "ids", "dtype": "int32", "shape": ["?"]}]
    assert found["state"] == [{"name": "total", "dtype": "float32", "shape": [2]}]
    assert found["ops"]["GREATER"] == 1
    words = run("m.tflite", "--signature=spell", ids=[1, 0, 1])["words"]
    assert words.tolist() == [b"yes", b"no", b"yes"]
    added = run("m.tflite", "--signature=add", x=[3, -1])
    assert (added["sum"].tolist(), added["positive"].tolist()) == ([4, -3], [True, False])
    assert "choose from: add, spell" in fails("run", "m.tflite", "--signature=a", status=2)


def test_a_file_of_tensorflows_converter_with_int8_ends():
    w, x = weights(4, 3), floats(1, 4)
    function = tf.function(lambda x: x @ w, autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec([1, 4], name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([floats(1, 4, seed=n)] for n in range(50))
    converter.inference_input_type = converter.inference_output_type = tf.int8
    Path("m.tflite").write_bytes(converter.convert())
    (detail,) = Interpreter("m.tflite").get_input_details()
    (described,) = facts("m.tflite")["inputs"]
    assert (described["scale"], described["zero_point"]) == detail["quantization"]
    assert "zero point" in succeeds("inspect", "m.tflite")
    (result,) = run("m.tflite", x=x).values()
    np.testing.assert_allclose(result, x @ w, atol=0.05 * np.abs(x @ w).max())


def test_an_onnx_file_with_weights_as_inputs_and_sizes_left_out():
    model = onnx.parser.parse_model(
        """<ir_version: 7, opset_import: ["" : 13]>
        main (float[] x, string[None, None] s, float[2] w) => (float[] y, string[?, ?] t)
        <float[2] w = {2, -3}> { y = Mul(x, w)  t = Identity(s) }"""
    )
    onnx.save(model, "m.onnx")
    found = facts("m.onnx")
    assert [(x["name"], x["shape"]) for x in found["inputs"]] == [("x", None), ("s", ["?", "?"])]
    assert (found["parameters"], found["versions"]) == (2, {"opset": "13"})
    results = run("m.onnx", x=[[1, 2]], s=[["é", "b"]])
    assert (results["y"].tolist(), results["t"].tolist()) == ([[2, -6]], [["é".encode(), b"b"]])


def test_an_output_that_is_no_tensor_is_shown_but_refused():
    text = "main (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }"
    onnx.save(onnx.parser.parse_model(f'<opset_import: ["" : 13]> {text}'), "m.onnx")
    assert facts("m.onnx")["outputs"][0]["dtype"] == "sequence"
    assert "'y' is of type sequence" in fails("run", "m.onnx")


@pytest.mark.parametrize("flag", ["--inputs=x", "--format=onnx"])
def test_flags_for_a_model_are_refused(flag):
    succeeds("convert", DIGITS, "-o", "m.onnx")
    assert "applies only to a TensorFlow model" in fails("inspect", "m.onnx", flag, status=2)


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite"])
def test_a_damaged_file_is_described_or_refused(name):
    succeeds("convert", TESTDATA / "formats" / "version2_state.canon", "-o", name)
    data, rng, statuses = Path(name).read_bytes(), random.Random(0), set()
    for _ in range(100):
        at = rng.randrange(len(data))
        Path(name).write_bytes(data[:at] + rng.randbytes(2) + data[at + 2 :])
        result = moco("inspect", name)
        assert result.status in (0, 1), result.err
        statuses.add(result.status)
    assert statuses == {0, 1}
    Path(name).write_bytes(data[: len(data) // 2])
    assert "is damaged" in fails("inspect", name)
