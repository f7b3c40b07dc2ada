"""Flags with which the whole of a refused model converts."""

import numpy as np
import pytest
import tensorflow as tf

from tests.moco_py.hints.refused import (
    Frozen,
    converted,
    convolution,
    dense,
    mystery,
    python,
    suggested,
)
from tests.support.harness import floats, v1


def test_an_input_that_was_left_out_is_added(tmp_path):
    def build():
        x, offset = (v1.placeholder(tf.float32, [None, 4], name) for name in ("x", "offset"))
        dense(x + offset, 3, "y")
        return {x: floats(2, 4), offset: floats(2, 4, seed=1)}

    found = Frozen(tmp_path, build).follow_hint("--inputs=x[n,4]")
    assert found.hints == ["it converts with --inputs='x[n,4],offset:0[?,4]'"]


def test_a_training_flag_is_fixed_and_not_fed(tmp_path):
    def build():
        x, training = v1.placeholder(tf.float32, [2, 4], "x"), v1.placeholder(bool, [], "training")
        dense(tf.cond(training, lambda: mystery(x), lambda: x), 3, "y")
        return {x: floats(2, 4), training: False}

    model = Frozen(tmp_path, build)
    assert model.follow_hint().flags == ["--fix=training=false"]
    assert model.follow_hint("--inputs=x").flags == ["--fix=training=false"]
    assert model.follow_hint("--inputs=x,training").flags == ["--inputs=x", "--fix=training=false"]


def test_inputs_of_unknown_rank_get_the_rank_that_they_need_together(tmp_path):
    def build():
        left, right = (v1.placeholder(tf.float32, None, name) for name in ("left", "right"))
        convolution(tf.concat([left, right], -1), 2, "y")
        return {left: floats(1, 5, 5, 1), right: floats(1, 5, 5, 2)}

    found = Frozen(tmp_path, build).follow_hint()
    assert found.hints == ["it converts with --inputs='left:0[?,?,?,?],right:0[?,?,?,?]'"]


def test_a_rank_that_is_a_guess_is_called_one(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, None, "x")
        tf.tanh(x, "y")
        return {x: floats(2, 3)}

    found = Frozen(tmp_path, build).follow_hint()
    assert found.flags == ["--inputs=x:0[?,?]"]
    assert "axes of 'x:0' is a guess" in found


def test_only_the_batch_is_set_where_that_is_enough(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, None, 4], "x")
        tf.squeeze(tf.reduce_mean(x, 1), name="y")
        return {x: floats(1, 5, 4)}

    found = Frozen(tmp_path, build).follow_hint()
    assert found.flags == ["--inputs=x:0[1,?,4]"]
    assert "leaves sizes of 'x:0' open" in found


@pytest.mark.parametrize(("suffix", "runtime"), [("onnx", "opencv"), ("tflite", "gpu")])
def test_a_runtime_that_needs_sizes_gets_examples_after_a_cut_too(tmp_path, suffix, runtime):
    def build():
        x = v1.placeholder(tf.float32, [None, None, None, 3], "x")
        python(convolution(x, 2, "features"))
        return {x: floats(1, 224, 224, 3)}

    found = Frozen(tmp_path, build).follow_hint(f"--runtime={runtime}", suffix=suffix)
    assert found.flags == ["--inputs=x:0[1,224,224,3]", "--outputs=features:0"]


def test_sizes_that_clash_with_the_weights_are_not_suggested(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, None], "x")
        tf.matmul(tf.squeeze(x), floats(7, 2), name="y")

    found = suggested(Frozen(tmp_path, build).path, tmp_path / "m.onnx")
    assert found.flags == ["--inputs=Squeeze:0[?,7]"]


def test_float64_is_narrowed_for_tflite_and_not_cut_off(tmp_path):
    def build():
        x = v1.placeholder(tf.float64, [None, 4], "x")
        dense(tf.cast(tf.exp(x), tf.float32), 3, "y")

    model, output = Frozen(tmp_path, build), tmp_path / "m.tflite"
    found = suggested(model.path, output, "--convert_precision=i64:i32")
    assert found.flags == ["--convert_precision=i64:i32,f64:f32"]
    assert "float32 where the model has float64" in found
    converted(model.path, output, *found.flags, "--verify")


def test_a_later_opset_is_preferred_to_a_cut(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [2, 4], "x")
        tf.bitwise.bitwise_xor(tf.argmax(dense(x, 3, "a"), 1), np.int64(5), name="y")
        return {x: floats(2, 4)}

    assert Frozen(tmp_path, build).follow_hint("--opset=13").flags == ["--opset=18"]
