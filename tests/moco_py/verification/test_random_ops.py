"""A model that draws random numbers is compared with the same draws on both sides."""

import sys

import numpy as np
import pytest
import tensorflow as tf

import moco_py
from canonical import ops
from moco_py.lowering.table import all_canonicalizers
from tests.support.command import fails, succeeds
from tests.support.harness import floats, weights

W, X = weights(6, 6), floats(3, 6)


def noisy(x, gain=1.0, rate=0.3):
    y = tf.nn.dropout(tf.matmul(x, W * gain), rate)
    return [y + tf.random.normal(tf.shape(x), 1, 2), tf.tanh(x)]


@pytest.mark.parametrize("suffix", ["canon", "onnx", "tflite", "cc"])
def test_the_right_file_passes_and_one_with_other_weights_fails(verdict_on, suffix):
    right = verdict_on(noisy, X, suffix=suffix)
    assert right.matches
    assert right.warnings[0].startswith("the model draws random numbers")
    wrong = verdict_on(noisy, X, file_of=lambda x: noisy(x, gain=1.02), suffix=suffix)
    assert wrong.fault.stage == "file"


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_each_distribution_has_a_stand_in(verdict_on, suffix):
    def build(x):
        steps = tf.while_loop(
            lambda i, y: i < 3, lambda i, y: (i + 1, y * tf.random.uniform([6], 1, 2)), (0, x)
        )
        return [
            steps[1],
            tf.random.truncated_normal([6]) + x,
            tf.random.uniform([2], 3, 40, tf.int32),
            tf.random.categorical(x * 3, 2),
            tf.random.shuffle(x),
        ]

    assert verdict_on(build, X, suffix=suffix).matches


@pytest.mark.parametrize(
    "other",
    [
        lambda x: x + tf.random.normal([6]),
        lambda x: x + tf.random.uniform([6], 0, 1.1),
        lambda x: x + 0.9317,
    ],
    ids=["distribution", "range", "constant"],
)
def test_a_file_that_draws_other_numbers_fails(verdict_on, other):
    assert not verdict_on(lambda x: x + tf.random.uniform([6]), X, file_of=other).matches


def test_a_file_that_never_drops_fails_even_at_a_low_rate(verdict_on):
    assert not verdict_on(lambda x: tf.nn.dropout(x, 0.1), X, file_of=lambda x: x / 0.9).matches


def test_pinning_an_onnx_file_names_the_package_that_it_needs(converted, monkeypatch):
    files = converted(noisy, X)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "moco-tf[verify], or: pip install onnx\n" in fails("verify", *files)


def test_a_fault_after_a_random_op_is_traced(verdict_on, monkeypatch):
    wrong = all_canonicalizers()["Elu"]._replace(build=lambda b, op: b.emit(ops.Relu, op.input(0)))
    monkeypatch.setitem(all_canonicalizers(), "Elu", wrong)
    found = verdict_on(lambda x: tf.nn.elu(noisy(x)[0]), X)
    assert found.fault[:2] == ("lowering", "Elu 'Elu'")


def test_a_generator_and_state_verify_together(tmp_path):
    module = tf.Module()
    module.generator, module.total = tf.random.Generator.from_seed(1), tf.Variable(np.zeros(6, "f"))
    step = tf.function(lambda x: module.total.assign_add(x * module.generator.normal([6])))
    signature = step.get_concrete_function(tf.TensorSpec([6], name="x"))
    tf.saved_model.save(module, tmp_path / "saved", signature)
    succeeds("convert", tmp_path / "saved", "-o", tmp_path / "m.onnx")
    assert moco_py.verify(tmp_path / "saved", tmp_path / "m.onnx").matches
