"""Keras files and models, against Keras's own results."""

import gc
import importlib.util
import json
import shutil
import tempfile
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import canonical
import moco_py
from tests.support.command import process
from tests.support.harness import assert_same
from tests.support.saved import Saved

both = pytest.mark.parametrize("library", [tf_keras, keras], ids=["keras2", "keras3"])
suffixes = pytest.mark.parametrize("suffix", ["keras", "h5"])
pytestmark = pytest.mark.filterwarnings("ignore")


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def chain(library, *layers, shape=(3,)):
    return library.Sequential([library.Input(shape, name="In"), *layers])


def refusal(model, **request):
    with pytest.raises(canonical.Error) as caught:
        moco_py.convert(model, **request)
    assert len(caught.value.message) < 400 and "\n" not in caught.value.message
    return f"{caught.value.message}; {caught.value.hint}"


def flat(results):
    return [np.asarray(y) for y in tf.nest.flatten(results)]


@both
@suffixes
def test_a_file_keeps_its_names_their_order_and_any_batch_size(library, suffix, tmp_path):
    layers = library.layers
    z, a = library.Input((3,), name="Zeta"), library.Input((2,), name="alpha")
    hidden = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Concatenate()([z, a])))
    model = library.Model(
        [z, a], [layers.Dense(2, name="Scores")(hidden), layers.Dense(1, name="Box")(hidden)]
    )
    model.compile("adam", lambda want, got: got - want)
    model.save(path := tmp_path / f"model.{suffix}")
    calls = [[floats(n, 3), floats(n, 2)] for n in (1, 4)]
    graph = Saved(path, calls, [flat(model(call)) for call in calls]).compare("onnx")
    assert (graph.input_names, graph.output_names) == (["Zeta:0", "alpha:0"], ["Scores:0", "Box:0"])


@both
@suffixes
def test_a_stateful_file_keeps_its_state(library, suffix, tmp_path):
    x = library.Input(batch_shape=(2, 3, 2))
    model = library.Model(x, library.layers.SimpleRNN(3, stateful=True)(x))
    model.save(path := tmp_path / f"model.{suffix}")
    calls = [[floats(2, 3, 2)]] * 2
    assert len(Saved(path, calls, [flat(model(*c)) for c in calls]).compare("tflite").state) == 1


@both
def test_a_file_starts_from_zeros_and_a_model_in_memory_from_its_last_call(library, tmp_path):
    x = library.Input(batch_shape=(2, 3, 2))
    model = library.Model(x, library.layers.SimpleRNN(3, stateful=True)(x))
    last = np.asarray(model(floats(2, 3, 2)))
    model.save(path := tmp_path / "model.keras")
    (from_file,) = moco_py.convert(path).state.values()
    (from_memory,) = moco_py.convert(model).state.values()
    assert last.any() and not from_file.initial.any()
    np.testing.assert_array_equal(from_memory.initial, last)


@suffixes
def test_tensorflow_functions_as_keras_2_layers(suffix, tmp_path):
    x = tf_keras.Input((3,))
    model = tf_keras.Model(x, tf.concat([tf.nn.relu(x[:, 1:] + 1), tf.reshape(x * 2, (-1, 3))], 1))
    model.save(path := tmp_path / f"model.{suffix}")
    Saved(path, [[floats(2, 3)]], [flat(model(floats(2, 3)))]).compare()


def test_keras_3_operations_as_layers(tmp_path):
    x = keras.Input((3,))
    model = keras.Model(x, keras.layers.Activation(keras.ops.sin)(keras.ops.relu(x[:, 1:] + 1)))
    model.save(path := tmp_path / "model.keras")
    Saved(path, [[floats(2, 3)]], [flat(model(floats(2, 3)))]).compare()


@both
def test_a_model_with_nested_ends_is_left_as_it_was(library, tmp_path):
    layers = library.layers
    a, b = (library.Input(batch_shape=(1, 2, 3), name=name) for name in ("a", "b"))
    sequence, last = layers.SimpleRNN(2, stateful=True, return_state=True, name="rnn")(a + b)
    model = library.Model({"a": a, "b": b}, {"a": last, "more": {"x": b * 2, "y": [sequence]}})
    feeds = {"a": floats(1, 2, 3), "b": floats(1, 2, 3) / 2}
    model(feeds)
    state = model.get_layer("rnn").states[0]
    before = state.numpy()
    graph = moco_py.convert(model, plain_names=True)
    canonical.save(graph, tmp_path / "model.onnx")
    assert moco_py.verify(model, tmp_path / "model.onnx").matches
    np.testing.assert_array_equal(state.numpy(), before)
    assert (graph.input_names[:2], graph.output_names[:3]) == (["a", "b"], ["a_1", "more_x", "rnn"])
    assert_same(list(canonical.run(graph, feeds).values())[:3], flat(model(feeds)))


@both
def test_a_subclassed_model(library):
    class Twice(library.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.dropout = library.layers.Dense(2), library.layers.Dropout(0.5)

        def call(self, x, training=True):
            return self.dropout(self.dense(x), training=training) * 2

    model = Twice()
    assert "is not built; call it once first" in refusal(model)
    model(floats(1, 3))
    graph = Saved(model, [[floats(4, 3)]], [flat(model(floats(4, 3), training=False))]).compare()
    assert (graph.input_names, graph.output_names) == (["input:0"], ["y:0"])


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_file_in_an_archive_leaves_nothing_behind(name, tmp_path, monkeypatch):
    model = chain(keras, keras.layers.Dense(2))
    (tmp_path / "in").mkdir()
    model.save(tmp_path / "in" / name)
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "in")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    Saved(archive, [[floats(2, 3)]], [flat(model(floats(2, 3)))]).compare()
    gc.collect()
    assert list(scratch.iterdir()) == []


def test_the_command_is_quiet_and_goes_by_a_files_content(tmp_path):
    chain(tf_keras, tf_keras.layers.Dense(2)).save(tmp_path / "model.h5")
    path = (tmp_path / "model.h5").rename(tmp_path / "model.keras")  # As TensorFlow 2.11 wrote.
    result = process("convert", path, "-o", tmp_path / "model.onnx")
    assert result.status == 0, result.err
    assert [line for line in result.err.splitlines() if not line.startswith("detected ")] == []


@both
@suffixes
def test_bytecode_is_refused_before_keras_sees_it(library, suffix, tmp_path, monkeypatch):
    inner = chain(library, library.layers.Lambda(lambda x: x * 2, name="double"))
    chain(library, inner).save(path := tmp_path / f"model.{suffix}")
    monkeypatch.delattr(library.models, "load_model")
    message = refusal(path)
    assert message.startswith("'double' in") and "bytecode" in message
    assert "moco_py.convert or export a SavedModel" in message


@both
@suffixes
def test_a_custom_layer_is_named(library, suffix, tmp_path):
    class Halve(library.layers.Layer):
        def call(self, x):
            return x / 2

    chain(library, Halve()).save(path := tmp_path / f"model.{suffix}")
    assert "needs the custom object 'Halve'" in refusal(path)


def function(module, name):
    return {"class_name": "function", "module": module, "config": name}


@pytest.mark.parametrize(
    ("kind", "config", "words"),
    [
        ("Lambda", {"function": function("math", "floor")}, "'floor'"),
        ("Lambda", {"function": function("keras.utils", "normalize")}, "'normalize'"),
        ("Lambda", {"function": function("keras.src.activations", "np.abs")}, "'np.abs'"),
        ("DropoutWrapper", {"dropout_fn_type": "lambda"}, "bytecode"),
        ("TFOpLambda", {"function": "io.read_file"}, "'io.read_file'"),
        ("TFOpLambda", {"function": "load_library"}, "'load_library'"),
        ("TFOpLambda", {"function": "print"}, "'print'"),
        ("TensorFlowOpLayer", {"node_def": {"op": "ReadFile"}}, "'ReadFile'"),
        ("ClassMethod", {"cls_symbol": "Graph", "method_name": "device"}, "'Graph.device'"),
        ("TFSMLayer", {}, "TFSMLayer"),
        ("IntegerLookup", {"vocabulary": "words.txt"}, "another file"),
    ],
)
def test_other_ways_to_code_and_files_are_refused(kind, config, words, tmp_path):
    layer = {"class_name": kind, "config": {"name": "odd", **config}}
    with h5py.File(path := tmp_path / "model.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": [layer]})
    message = refusal(path)
    assert message.startswith("'odd' in") and words in message


@both
def test_weights_alone_are_no_model(library, tmp_path):
    chain(library, library.layers.Dense(2)).save_weights(path := str(tmp_path / "m.weights.h5"))
    assert "holds only weights" in refusal(path)


@suffixes
def test_a_truncated_file(suffix, tmp_path):
    chain(keras, keras.layers.Dense(2)).save(path := tmp_path / f"model.{suffix}")
    path.write_bytes(path.read_bytes()[:-500])
    assert "truncated or damaged" in refusal(path)


def test_a_file_without_its_weights(tmp_path):
    chain(keras, keras.layers.Dense(2)).save(whole := tmp_path / "whole.keras")
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "part.keras", "w") as part:
        for name in ("metadata.json", "config.json"):
            part.writestr(name, source.read(name))
    assert "cannot load" in refusal(tmp_path / "part.keras")


@pytest.mark.parametrize("package", ["tensorflow", "tf_keras"])
def test_a_missing_package_is_named(package, tmp_path, monkeypatch):
    chain(tf_keras, tf_keras.layers.Dense(2)).save(path := tmp_path / "model.h5")
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == package else find(n))
    assert refusal(path).endswith(f"pip install {package.replace('_', '-')}")
