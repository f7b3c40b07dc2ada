"""Suggestions as `convert` and `inspect` give them: for every source, and beside other flags."""

import json
import os
import shlex
import subprocess

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import canonical
import moco_py
from moco_py.hints import trials
from tests.moco_py.hints.refused import Frozen, converted, dense, jpeg, mystery, python, suggested
from tests.support.command import DIGITS, fails, process, succeeds
from tests.support.harness import assert_same, floats, v1, weights

TEXTS = np.array([["The cat, the dog."], ["a bird"]], dtype=object)


@pytest.fixture(scope="module")
def both_ends(tmp_path_factory):
    def build():
        x = v1.placeholder(tf.float32, [None, 4], "x")
        keep_prob = v1.placeholder(tf.float32, [], "keep_prob")
        tf.identity(python(dense(dense(mystery(x), 5, "a") * keep_prob, 5, "b")), "y")
        return {x: floats(2, 4), keep_prob: 1.0}

    return Frozen(tmp_path_factory.mktemp("a folder"), build)


@pytest.fixture(scope="module")
def classifier():
    """A text classifier with its tokenizer inside, and that tokenizer."""
    tokenize = tf_keras.layers.TextVectorization(
        vocabulary=["the", "cat", "dog"], output_sequence_length=5
    )
    layers = [
        tf_keras.Input([1], dtype=tf.string, name="text"),
        tokenize,
        tf_keras.layers.Embedding(5, 3, weights=[weights(5, 3)]),
        tf_keras.layers.GlobalAveragePooling1D(),
        tf_keras.layers.Dense(2, weights=[weights(3, 2), weights(2)], name="scores"),
    ]
    return tf_keras.Sequential(layers), tokenize


def test_a_saved_model_is_cut_inside_a_function_that_it_calls(tmp_path):
    kernel = tf.Variable(weights(4, 3))

    @tf.function
    def network(x):
        return tf.numpy_function(np.sort, [tf.tanh(x @ kernel, "scores")], tf.float32)

    module = tf.Module()
    module.kernel = kernel
    serve = tf.function(lambda x: {"y": network(x)}, [tf.TensorSpec([None, 4], name="x")])
    tf.saved_model.save(module, str(tmp_path / "saved"), serve)

    found = suggested(tmp_path / "saved", tmp_path / "m.tflite")
    assert found.flags == ["--outputs=StatefulPartitionedCall/StatefulPartitionedCall/scores:0"]
    file = converted(tmp_path / "saved", tmp_path / "m.tflite", *found.flags)
    assert_same(file.run({"x:0": floats(2, 4)}), [tf.tanh(floats(2, 4) @ kernel).numpy()])


@pytest.mark.parametrize("reads_bytes_again", [False, True])
def test_a_decoded_image_takes_the_place_of_its_bytes(tmp_path, reads_bytes_again):
    def serve(file, unread):
        y = tf.cast(tf.io.decode_jpeg(file, 3, name="pixels"), tf.float32) @ weights(3, 2)
        return {"y": tf.where(file == "", 0.0, y) if reads_bytes_again else y}

    specs = [tf.TensorSpec([], tf.string, "file"), tf.TensorSpec([], tf.float32, "unread")]
    saved = tmp_path / "saved"
    tf.saved_model.save(tf.Module(), str(saved), tf.function(serve, specs, autograph=False))
    facts = json.loads(succeeds("inspect", saved, "--json"))
    assert facts["hints"] == ["before the file runs, you must decode the image yourself"]

    feeds = {"file:0": np.array("a", object)} if reads_bytes_again else {}
    feeds |= {"unread:0": floats(), "PartitionedCall/pixels:0": tf.io.decode_jpeg(jpeg()).numpy()}
    for flags in ([], facts["flags"]):
        file = converted(saved, tmp_path / "m.onnx", *flags)
        assert list(file.inputs) == list(feeds)
        assert_same(file.run(feeds), [serve(tf.constant(jpeg()), 0)["y"].numpy()])


def test_a_tokenizer_is_cut_off_where_its_tokens_are_one_tensor(tmp_path, classifier):
    model, tokenize = classifier
    tf.saved_model.save(model, str(tmp_path / "saved"))
    facts = json.loads(succeeds("inspect", tmp_path / "saved", "--json"))
    assert facts["formats"] == ["onnx", "tflite"]
    assert "you must tokenize the text and look up the vocabulary" in facts["hints"][0]
    assert facts["onnx_command"].endswith("--inputs='text:0[?,1]' --outputs=scores:0")
    for suffix in facts["formats"]:
        file = converted(tmp_path / "saved", tmp_path / f"m.{suffix}", *facts["flags"])
        (name,) = file.inputs
        assert_same(file.run({name: tokenize(TEXTS).numpy()}), [model(TEXTS).numpy()])


def test_the_names_in_a_keras_file_hold_in_the_next_process(tmp_path, classifier):
    """Keras numbers the layers that it makes, so a second load in one process has other names."""
    model, tokenize = classifier
    model.save(tmp_path / "m.keras")
    command = "convert", tmp_path / "m.keras", "-o", tmp_path / "m.tflite"
    tf_keras.backend.clear_session()
    found = suggested(command[1], command[3])
    tf_keras.backend.clear_session()
    file = converted(command[1], command[3], *found.flags)
    (name,) = file.inputs
    assert_same(file.run({name: tokenize(TEXTS).numpy()}), [model(TEXTS).numpy()])


def test_inspect_gives_flags_and_a_command_that_a_shell_reads_alike(both_ends, tmp_path):
    facts = json.loads(succeeds("inspect", both_ends.path, "--json"))
    assert facts["flags"] == ["--inputs=mystery:0[?,4]", "--outputs=b:0", "--fix=keep_prob=1.0"]
    both_ends.compare(converted(both_ends.path, tmp_path / "m.onnx", *facts["flags"]))
    echo = subprocess.check_output(
        ["bash", "-O", "failglob", "-c", f"printf '%s\\0' {facts['command']}"]
    )
    start = ["moco", "convert", str(both_ends.path), "-o", "model.onnx"]
    assert os.fsdecode(echo).split("\0")[:-1] == [*start, *facts["flags"]]
    shown = f"to convert the rest (tried for onnx and tflite):\n  {facts['command']}"
    assert shown in succeeds("inspect", both_ends.path)


def test_inspect_tries_its_flags_for_the_format_and_runtime_asked_for(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, 4], "x")
        tf.where(tf.greater(dense(x, 3, "scores"), 0, "chosen"), name="y")

    def facts(*flags):
        return json.loads(succeeds("inspect", model.path, "--json", *flags))

    model = Frozen(tmp_path, build)
    assert facts()["flags"] == ["--inputs=x:0[?,4]", "--outputs=y:0"]
    tailored = facts("--format=tflite", "--runtime=gpu")
    assert tailored["flags"] == ["--runtime=gpu", "--inputs=x:0[?,4]", "--outputs=scores:0"]
    assert shlex.split(tailored["command"])[3:5] == ["-o", "model.tflite"]
    assert "does not load" in fails(
        "inspect", model.path, "--format=onnx", "--runtime=gpu", status=2
    )


def test_inspect_gives_up_no_layer_to_suit_tflite(tmp_path):
    def build():
        hidden = dense(dense(v1.placeholder(tf.float32, [None, 4], "x"), 4, "a"), 4, "b")
        dense(tf.cast(tf.cumsum(tf.cast(hidden + 1, tf.uint64)), tf.float32), 2, "y")

    facts = json.loads(succeeds("inspect", Frozen(tmp_path, build).path, "--json"))
    assert (facts["formats"], facts["flags"][-1]) == (["onnx"], "--outputs=y:0")


def test_inspect_gives_no_command_where_none_works(tmp_path):
    model = Frozen(tmp_path, lambda: python(v1.placeholder(tf.float32, [3], "x")))
    facts = json.loads(succeeds("inspect", model.path, "--json"))
    assert (facts["flags"], facts["command"]) == ([], None)
    assert succeeds("inspect", model.path).endswith("without losing most of the model\n")


def test_the_flags_keep_what_the_user_has_given(both_ends):
    found = both_ends.follow_hint("--inputs=x[2,4]", "--fix=keep_prob=1", "--nofuse_pad")
    assert found.flags == ["--inputs=mystery:0[?,4]", "--outputs=b:0"]


def test_flags_that_name_what_is_cut_off_are_to_be_left_out(both_ends, tmp_path, write):
    output = tmp_path / "m.onnx"
    found = suggested(both_ends.path, output, "--rename=x=in", "--rename=keep_prob=keep")
    assert found.hints[0].startswith("without --rename=x=in, keep what lies between them with")
    converted(both_ends.path, output, "--rename=keep_prob=keep", *found.flags)

    info = write("m.info", "input, x:0, TF_FLOAT, [2, 4]\noutput, b:0, TF_FLOAT, [2, 5]")
    found = suggested(both_ends.path, output, f"--info={info}", "--fix=keep_prob=1")
    assert found.hints[0].startswith("without --info, start after it with")
    both_ends.compare(converted(both_ends.path, output, "--fix=keep_prob=1", *found.flags))


def test_calibration_goes_on_with_samples_of_the_new_inputs(both_ends, tmp_path):
    np.savez(tmp_path / "samples.npz", x=floats(8, 4))
    given = f"--calibrate={tmp_path / 'samples.npz'}", "--io_type=int8", "--fix=keep_prob=1"
    found = suggested(both_ends.path, tmp_path / "m.tflite", *given)
    assert "--calibrate then needs samples of the new inputs" in found
    np.savez(tmp_path / "samples.npz", mystery=np.sin(floats(8, 4)))
    file = converted(both_ends.path, tmp_path / "m.tflite", *given, *found.flags)
    assert file.native.get_input_details()[0]["dtype"] == np.int8


def test_sizes_that_do_not_fit_are_no_reason_to_cut(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, None], "x")
        dense(dense(tf.matmul(x, weights(4, 3)), 3, "a"), 3, "y")

    found = suggested(Frozen(tmp_path, build).path, tmp_path / "m.onnx", "--inputs=x[1,5]")
    assert found.flags == []
    assert "check that the sizes" in found


def test_a_flag_that_fails_every_cut_is_named(both_ends, tmp_path):
    found = suggested(both_ends.path, tmp_path / "m.onnx", "--reverse_input_channels")
    assert found.hints[-1].startswith("no cut works; the best fails with: cannot reverse")


def test_nothing_untried_is_suggested_when_time_runs_out(both_ends, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "BUDGET_SECONDS", 0)
    found = suggested(both_ends.path, tmp_path / "m.onnx")
    assert found.flags == []
    assert found.hints[-1].startswith("no flags that convert it were found")
    assert list(tmp_path.iterdir()) == []


def test_a_model_that_converts_loads_none_of_this(tmp_path):
    report = "import atexit; atexit.register(lambda: print(*sys.modules))"
    result = process("convert", DIGITS, "-o", tmp_path / "m.onnx", prelude=report)
    assert result.status == 0
    assert "moco_py.pipeline" in result.out
    assert "moco_py.hints" not in result.out


def test_the_python_api_points_to_inspect(both_ends):
    with pytest.raises(canonical.UnsupportedError, match="`moco inspect` finds where"):
        moco_py.convert(both_ends.path, inputs="mystery[2,4],keep_prob")
