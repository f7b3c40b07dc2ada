"""A model that writes variables is compared over several calls in a row."""

import numpy as np
import pytest
import tensorflow as tf

import moco_py
from moco_py import importer, signatures
from moco_py.importer.variables import writes
from tests.support.command import fails, moco, succeeds
from tests.support.exporters import save_module
from tests.support.harness import floats, v1, weights
from tests.support.saved import saved_checkpoint

SPEC = tf.TensorSpec([3], name="x")


def summer(folder, step=1.0):
    def serve(m, x):
        y = m.total * x
        m.total.assign_add(step * x)
        return {"y": y}

    return save_module(folder, serve, [SPEC], total=tf.Variable(weights(3), name="total"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return summer(tmp_path_factory.mktemp("summer"))


def verdict(model, output, *flags, source=None, **options):
    succeeds("convert", source or model, "-o", output, *flags)
    return moco_py.verify(model, output, **options)


def matches(found):
    """Of the first four calls. The later ones are right too if these all are."""
    first = [run.matches for run in found.runs[:4]]
    assert found.matches == all(first)
    return first


@pytest.mark.parametrize(
    "words", ["canon", "onnx --plain_names", "tflite", "tflite --state=io --rename=total=t"]
)
def test_a_right_file_matches_in_every_call(model, tmp_path, words):
    suffix, *flags = words.split()
    found = verdict(model, tmp_path / f"m.{suffix}", *flags)
    assert (matches(found), found.warnings) == ([True] * 4, [])
    assert "and the state after run 3" in str(found)


@pytest.mark.parametrize("feeds", [None, {"x": floats(3)}])
def test_a_file_that_differs_from_its_second_call_on_is_caught(model, tmp_path, feeds):
    found = verdict(model, tmp_path / "m.tflite", source=summer(tmp_path / "m", 2.0), feeds=feeds)
    assert (matches(found), found.fault.stage) == ([True, False, False, False], "file")
    assert "first in run 2, a later call" in str(found)


def test_a_dropped_write_is_caught_though_the_file_has_no_state(model, tmp_path, monkeypatch):
    monkeypatch.setattr(importer.Library, "may_write", lambda *_: False)
    found = verdict(model, tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx.state.npz").exists()
    assert (matches(found)[:2], found.fault.stage) == ([True, False], "state")


def test_a_wrong_write_in_a_checkpoint_is_caught(tmp_path, monkeypatch):
    def build(x):
        total = v1.Variable(weights(3), name="total")
        y = total * x
        with tf.control_dependencies([y]):
            write = v1.assign_add(total, x)
        with tf.control_dependencies([write]):
            return tf.identity(y)

    path = saved_checkpoint(tmp_path, build, floats(3)).path
    assert matches(verdict(path, tmp_path / "m.onnx", "--outputs=y0")) == [True] * 4
    monkeypatch.setitem(writes._PLAIN_OPS, "AssignAdd", "Sub")
    assert verdict(path, tmp_path / "m.onnx", "--outputs=y0").fault.stage == "state"


def test_feeds_that_are_passed_over_leave_no_trace_in_the_state(tmp_path):
    def serve(m, x):
        return {"y": m.count.assign_add(1.0) * tf.math.log(x)}

    model = save_module(tmp_path / "m", serve, [tf.TensorSpec([None])], count=tf.Variable(1.0))
    assert matches(verdict(model, tmp_path / "m.onnx")) == [True] * 4


def test_idle_writes_may_use_ops_that_do_not_convert(tmp_path):
    def serve(m, x):
        m.seed.assign(tf.random.stateless_uniform([2], m.seed, None, None, tf.int32))
        m.log.assign(tf.strings.reduce_join(tf.strings.as_string(x)))
        return {"y": tf.tanh(x)}

    model = save_module(tmp_path / "m", serve, seed=tf.Variable([1, 2]), log=tf.Variable(""))
    found = verdict(model, tmp_path / "m.onnx")
    assert (matches(found), found.warnings) == ([True] * 4, [])


def test_a_missing_or_wrong_state_file_is_named(model, tmp_path):
    output, first = tmp_path / "m.onnx", tmp_path / "m.onnx.state.npz"
    succeeds("convert", model, "-o", output)
    np.savez(first, **{"total:0": weights(3, seed=5)})
    assert moco_py.verify(model, output).fault.stage == "first state"
    np.savez(first, **{"total:0": weights(4)})
    assert "'m.onnx.state.npz' has no f32[3] named 'total:0'" in fails("verify", model, output)
    first.unlink()
    assert "'m.onnx.state.npz', are missing" in fails("verify", model, output)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    m, folder = tf.Module(), tmp_path_factory.mktemp("shared")
    m.total = tf.Variable(weights(3), name="total")
    functions = {
        "add": tf.function(lambda x: {"y": m.total.assign_add(x)}, [SPEC], autograph=False),
        "scale": tf.function(lambda k: {"y": m.total * k}, [tf.TensorSpec([None, 1], name="k")]),
    }
    tf.saved_model.save(m, str(folder), functions)
    return folder


BOTH = "--signature=add", "--signature=scale"


@pytest.mark.parametrize("flag", ["--state=inside", "--state=io", "--plain_names"])
def test_every_signature_is_compared_in_turn(shared, tmp_path, flag):
    found = verdict(shared, tmp_path / "m.tflite", *BOTH, flag)
    assert (found.fault, found.warnings) == (None, [])
    assert [run.signature for run in found.runs[:4]] == ["add", "scale", "add", "add"]


def test_signatures_are_picked_and_take_their_own_feeds(shared, tmp_path):
    output = tmp_path / "m.tflite"
    np.savez(tmp_path / "in.npz", x=floats(3), k=floats(2, 1))
    flags = *BOTH, "--verify", f"--feeds={tmp_path / 'in.npz'}"
    assert "of scale, with k:0[2,1]" in moco("convert", shared, "-o", output, *flags).err
    assert "x:0" not in succeeds("verify", shared, output, "--signature=scale")
    assert "from: add, scale" in fails("verify", shared, output, "--signature=sub", status=2)


def test_state_that_signatures_fail_to_share_is_caught(shared, tmp_path, monkeypatch):
    def apart(indexes, interfaces):
        return list(map(importer.to_dialect, indexes, interfaces))

    monkeypatch.setattr(signatures, "_import_together", apart)
    assert verdict(shared, tmp_path / "m.tflite", *BOTH).fault.stage == "sharing"


def test_goldens_hold_a_second_call_from_the_first_state(tmp_path):
    summer(tmp_path / "model")
    assert succeeds("golden", "record", tmp_path) == "recorded 1 model\n"
    assert succeeds("golden", "check", tmp_path) == "1 of 1 match\n"
    summer(tmp_path / "model", step=2.0)
    changes = moco("golden", "check", tmp_path).out
    assert "output 'again: y:0' changed" in changes
    assert "output 'y:0' changed" not in changes
