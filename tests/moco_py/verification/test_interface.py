"""Files whose batch, names or shapes are not the model's, and the verdict as JSON."""

import json
import sys

import pytest
import tensorflow as tf

import moco_py
from tests.support.command import fails, moco, succeeds
from tests.support.harness import floats, trace, weights

W = weights(4, 3)


@pytest.mark.parametrize(
    "build",
    [lambda x: tf.transpose(x, [1, 0, 2]), lambda x: x - tf.reduce_mean(x, 0)],
    ids=["time-major", "mean over the batch"],
)
def test_an_unknown_batch_is_fed_whole(write, build):
    model = write("m.pb", trace(build, floats(1, 5, 4), also=[[floats(2, 5, 4)]]).data)
    succeeds("convert", model, "-o", model.with_suffix(".onnx"), "--batch=3")
    assert moco_py.verify(model, model.with_suffix(".onnx")).matches


@pytest.mark.parametrize("old", [1, 2])
def test_a_fixed_batch_is_joined_along_its_own_axis(verdict_on, old):
    def build(gain):
        return lambda x: [tf.transpose(x * gain, [1, 0, 2]), tf.reshape(x, [old * 5, 4]) @ W, W + 1]

    x = floats(old, 5, 4)
    assert verdict_on(build(2.0), x, flags=["--batch=3"]).matches
    assert not verdict_on(build(2.0), x, file_of=build(2.1), flags=["--batch=3"]).matches


def test_a_batch_that_only_the_flags_fixed_is_fed_in_parts(write):
    traced = trace(lambda x: tf.reshape(x, [1, 4]) @ W, floats(1, 2, 2))
    del traced.graph_def.node[0].attr["shape"]
    model = write("m.pb", traced.graph_def.SerializeToString())
    flags = "--inputs=x0[1,2,2]", "--batch=3", "--verify"
    assert "verified" in moco("convert", model, "-o", model.with_suffix(".onnx"), *flags).err


def layer(x):
    return x @ W


def test_a_mismatch_is_a_verdict_without_the_onnx_package(converted, monkeypatch):
    files = converted(layer, floats(2, 4), file_of=lambda x: -layer(x))
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert moco_py.verify(*files).fault[:2] == ("file", None)


@pytest.mark.parametrize("tolerance", ["nan", "-1"])
def test_a_tolerance_that_nothing_could_meet_is_refused(converted, tolerance):
    files = converted(layer, floats(2, 4))
    assert "cannot be" in fails("verify", *files, f"--tolerance={tolerance}", status=2)


@pytest.fixture
def misfit(write):
    def misfit(model, other):
        model, other = write("m.pb", model.data), write("other.pb", other.data)
        succeeds("convert", other, "-o", other.with_suffix(".onnx"))
        return model, other.with_suffix(".onnx")

    return misfit


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ((lambda x: [layer(x), -x], floats(2, 4)), "the output 'y1:0' is not in the graph"),
        ((lambda x, k: layer(x) * k, floats(2, 4), floats()), "the input 'x1:0' is not in"),
        ((tf.tanh, floats(2, 5)), "the input 'x0:0' is [2,4], not [2,5]"),
    ],
    ids=["output", "input", "shape"],
)
def test_a_name_or_a_shape_that_the_model_lacks_is_the_files_fault(misfit, other, cause):
    message = fails("verify", *misfit(trace(layer, floats(2, 4)), trace(*other)))
    assert f"'other.onnx' does not have this model's inputs and outputs: {cause}" in message


def test_so_is_a_missing_input(misfit):
    files = misfit(trace(tf.add, floats(3), floats(3)), trace(tf.tanh, floats(3)))
    message = fails("verify", *files)
    assert "does not have this model's inputs" in message
    assert "'x1" in message


def test_so_is_a_size_that_a_layer_refuses(misfit):
    model = trace(layer, floats(2, 4))
    del model.graph_def.node[0].attr["shape"]
    model = type(model)(model.graph_def, model.samples, model.outputs)
    result = moco("verify", *misfit(model, trace(tf.tanh, floats(2, 5))), "--json")
    assert "TensorFlow cannot" not in result.err
    found = json.loads(result.out)
    assert (result.status, found["matches"], found["fault"]["stage"]) == (1, False, "interface")


def test_json_has_the_verdict_each_error_and_the_fault(converted):
    def build(gain, size=3):
        return lambda x: [-x, layer(x * gain), x[:, :size]]

    right = json.loads(succeeds("verify", *converted(build(2.0), floats(2, 4)), "--json"))
    assert (right["matches"], right["fault"], right["runtime"]) == (True, None, "ONNX Runtime")
    result = moco("verify", *converted(build(2.0), floats(2, 4), file_of=build(3.0, 2)), "--json")
    wrong = json.loads(result.out, parse_constant=pytest.fail)
    assert (result.status, wrong["matches"], wrong["fault"]["stage"]) == (1, False, "file")
    assert [(y["name"], y["matches"], y["error"]) for y in wrong["outputs"]] == [
        ("y0:0", True, 0),
        ("y1:0", False, pytest.approx(0.5, 1e-4)),
        ("y2:0", False, None),
    ]
