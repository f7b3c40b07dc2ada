"""verify runs the model as it was saved, so it finds the faults of moco's own readers."""

import shutil

import keras
import pytest
import tensorflow as tf

import moco_py
from moco_py.sources import saver
from moco_py.sources.saved_model import inlining
from moco_py.sources.saved_model.checkpoint_keys import CheckpointKeys
from tests.support.command import fails, moco, succeeds
from tests.support.exporters import X_SPEC, dense_session, save_checkpoint, save_module, simple_save
from tests.support.harness import floats, v1, weights


def verdict(model, output, *flags):
    succeeds("convert", model, "-o", output, *flags)
    return moco_py.verify(model, output)


def assert_verified(model, output, *flags):
    found = verdict(model, output, *flags)
    assert (found.fault, found.warnings) == (None, [])


def two_variables():
    return {"a": tf.Variable(weights(3), name="a"), "b": tf.Variable(weights(3, seed=1), name="b")}


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    @tf.function(autograph=False)
    def inner(p, q):
        return tf.tanh(p, name="squashed") - q

    folder = tmp_path_factory.mktemp("nested") / "a [model]"
    return save_module(folder, lambda m, x: {"y": inner(x * m.a, x + m.b)}, **two_variables())


@pytest.fixture(scope="module")
def without_signature(tmp_path_factory):
    class Layer(tf.Module):
        @tf.function(autograph=False)
        def __call__(self, x, training):
            return tf.where(training, -x, x * self.parts["a/1"] + self.parts["b.2"] * offset)

    layer, folder, offset = Layer(), tmp_path_factory.mktemp("call"), tf.constant(weights(3))
    layer.parts = dict(zip(("a/1", "b.2"), two_variables().values(), strict=True))
    layer.__call__.get_concrete_function(X_SPEC, tf.TensorSpec([], tf.bool))
    tf.saved_model.save(layer, str(folder), signatures={})
    return folder


@pytest.mark.parametrize(
    "flags", [[], ["--batch=4"], ["--fix=x=[[1,-2,3]]"], ["--plain_names", "--rename=y=scores"]]
)
def test_a_signature_verifies(nested, tmp_path, flags):
    assert_verified(nested, tmp_path / "m.onnx", *flags)


def test_a_traced_call_verifies(without_signature, tmp_path):
    assert_verified(without_signature, tmp_path / "m.tflite")


@pytest.mark.parametrize("options", [{}, {"version": 1, "sharded": True, "devices": 2}])
def test_a_checkpoint_verifies(tmp_path, options):
    partitioner = v1.fixed_size_partitioner(2)
    save_checkpoint(tmp_path / "m.ckpt", partitioner=partitioner, **options)
    assert_verified(tmp_path / "m.ckpt.meta", tmp_path / "m.onnx")


def test_a_graph_without_a_saver_is_restored_by_names(tmp_path):
    with dense_session(resource=True, partitioner=v1.fixed_size_partitioner(2)) as (session, _, _):
        v1.train.export_meta_graph(str(tmp_path / "m.meta"))
        v1.train.Saver().save(session, str(tmp_path / "m"), write_meta_graph=False)
    assert_verified(tmp_path / "m.meta", tmp_path / "m.onnx")


def test_a_keras_3_model_whose_saver_overlooks_its_variables_verifies(tmp_path):
    layers = [keras.Input([3]), keras.layers.Dense(4), keras.layers.Dropout(0.5)]
    tf.saved_model.save(keras.Sequential(layers), str(tmp_path / "m"))
    assert_verified(tmp_path / "m", tmp_path / "m.onnx")


def test_an_archive_verifies(nested, tmp_path):
    archive = shutil.make_archive(tmp_path / "model", "gztar", nested)
    assert "verified" in moco("convert", archive, "-o", tmp_path / "m.onnx", "--verify").err


def test_tags_and_signature_come_from_the_file(tmp_path):
    builder = v1.saved_model.Builder(str(tmp_path / "model"))
    with dense_session() as (session, x, y):
        define = v1.saved_model.predict_signature_def
        builder.add_meta_graph_and_variables(session, ["serve"], {"a": define({"x": x}, {"y": y})})
        other = {k: define({"x": x}, {"y": -y * n}) for n, k in enumerate("bc", start=1)}
        builder.add_meta_graph(["eval"], other)
    builder.save()
    assert_verified(tmp_path / "model", tmp_path / "m.onnx", "--tags=eval", "--signature=c")
    assert "no signature" in fails(
        "verify", tmp_path / "model", tmp_path / "m.onnx", "--tags=serve"
    )


def test_feeds_and_results_have_the_files_names(nested, tmp_path):
    succeeds("convert", nested, "-o", tmp_path / "m.tflite", "--rename=x=y:0", "--rename=y=x:0")
    found = moco_py.verify(nested, tmp_path / "m.tflite", feeds={"y": floats(5, 3)})
    assert found.matches
    assert [(run.shapes, list(run.differences)) for run in found.runs] == [
        ({"y:0": (5, 3)}, ["x:0"])
    ]


@pytest.mark.parametrize("flag", ["--outputs={}", "--inputs=x,{}[?,3]"])
def test_a_tensor_inside_a_call_takes_the_flat_graph(nested, tmp_path, flag):
    graph = moco_py.import_graph(nested)
    (name,) = (node.name for node in graph.nodes if node.name.endswith("squashed"))
    found = verdict(nested, tmp_path / "m.onnx", flag.format(name))
    assert found.matches
    assert "as moco has inlined it" in found.warnings[0]


@pytest.mark.parametrize("model", ["nested", "without_signature"])
def test_swapped_checkpoint_keys_are_caught(model, request, tmp_path, monkeypatch):
    def swapped(*arguments, right=CheckpointKeys.find):
        keys = right(*arguments)
        return dict(zip(keys, reversed(keys.values()), strict=True))

    monkeypatch.setattr(CheckpointKeys, "find", swapped)
    fault = verdict(request.getfixturevalue(model), tmp_path / "m.onnx").fault
    assert fault.stage == "reading"
    assert fault.node in ("the variable 'a'", "the variable 'b'")


def test_a_misread_variable_of_tf1_is_caught(tmp_path, monkeypatch):
    simple_save(tmp_path / "model")
    monkeypatch.setattr(saver, "_read", lambda *given, right=saver._read: right(*given)[::-1])
    assert verdict(tmp_path / "model", tmp_path / "m.onnx").fault.stage == "reading"


def test_wrong_inlining_is_caught(nested, tmp_path, monkeypatch):
    def swapped(self, name, arguments, *rest, right=inlining.FlatGraph._inline):
        return right(self, name, arguments[::-1] if "inner" in name else arguments, *rest)

    monkeypatch.setattr(inlining.FlatGraph, "_inline", swapped)
    assert verdict(nested, tmp_path / "m.onnx").fault[:2] == ("reading", None)


def test_a_function_gets_no_op_that_touches_files(tmp_path):
    planted = tmp_path / "planted"

    def serve(m, x):
        with tf.control_dependencies([m.a.assign_add(x[0])]):
            written = tf.io.write_file(str(planted), "hi")
        with tf.control_dependencies([written]):
            return {"y": x * m.a}

    assert_verified(save_module(tmp_path / "m", serve, **two_variables()), tmp_path / "m.onnx")
    assert not planted.exists()


def test_a_write_that_needs_a_file_is_skipped_with_a_warning(tmp_path):
    def serve(m, x):
        m.text.assign(tf.io.read_file(str(tmp_path / "absent")))
        return {"y": -x}

    found = verdict(save_module(tmp_path / "m", serve, text=tf.Variable("")), tmp_path / "m.onnx")
    assert found.matches
    assert "skips the writes that need ReadFile" in found.warnings[0]


def test_neither_a_saver_nor_a_main_op_writes_files(tmp_path):
    planted = tmp_path / "planted"
    builder = v1.saved_model.Builder(str(tmp_path / "model"))
    with dense_session() as (session, x, y):
        scale = v1.Variable(weights(4), collections=[v1.GraphKeys.LOCAL_VARIABLES])
        write, own = tf.io.write_file(str(planted), "hi"), v1.train.Saver()
        restore = session.graph.get_operation_by_name(own.saver_def.restore_op_name)
        own.saver_def.restore_op_name = tf.group(restore, write).name
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y * scale})
        main_op = tf.group(scale.initializer, write)
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature}, main_op=main_op, saver=own
        )
    builder.save()
    assert_verified(tmp_path / "model", tmp_path / "m.onnx")
    assert not planted.exists()


def test_a_saver_reads_only_the_models_own_checkpoint(tmp_path):
    save_checkpoint(tmp_path / "other")
    with dense_session() as (session, _, _):
        own = v1.train.Saver()
        own.save(session, str(tmp_path / "m"))
        for op in session.graph.get_operations():
            if op.type == "RestoreV2":
                op._update_input(0, tf.constant(str(tmp_path / "other")))
        own.export_meta_graph(str(tmp_path / "m.meta"))
    flags = "--outputs=y", "-o", tmp_path / "m.onnx", "--verify"
    assert "it was not given RestoreV2" in fails("convert", tmp_path / "m.meta", *flags)


def test_an_output_that_cannot_run_does_not_hide_the_others(tmp_path):
    def serve(m, x):
        return {"y": x * m.a, "label": tf.io.read_file(tf.as_string(x[0, 0]))}

    model = save_module(tmp_path / "m", serve, **two_variables())
    found = verdict(model, tmp_path / "m.onnx", "--outputs=y")
    assert found.matches
    assert "as moco has inlined it: will not run ReadFile" in found.warnings[0]
