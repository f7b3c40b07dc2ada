import gc
import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.distribute.sharded_variable import ShardedVariable

import canonical
from canonical.ir.mapping import files_behind
from moco_py.sources import open_model
from moco_py.sources.saved_model.library import Library
from tests.support.command import fails, process, succeeds
from tests.support.exporters import X_SPEC, X, assert_gives, results, save_module
from tests.support.harness import assert_same, floats, ints, v1, weights

KERNEL = weights(3, 4)


def in_tensorflow(folder, feeds, key="serving_default"):
    loaded = tf.saved_model.load(str(folder))
    found = loaded.signatures[key](**{name: tf.constant(x) for name, x in feeds.items()})
    return {f"{name}:0": found[name].numpy() for name in sorted(found)}


def assert_as_in_tensorflow(folder, feeds):
    got, want = results(folder, feeds), in_tensorflow(folder, feeds)
    assert list(got) == list(want)
    assert_same(list(got.values()), list(want.values()))


@pytest.fixture(scope="module")
def two_signatures(tmp_path_factory):
    module = tf.Module()
    module.kernel, module.bias = tf.Variable(KERNEL), tf.Variable(weights(3))
    functions = {
        "serving_default": lambda x: {"z": module.bias - x, "logits": x @ module.kernel},
        "doubled": lambda x: {"y": 2 * x @ module.kernel},
    }
    signatures = {key: tf.function(f, [X_SPEC], autograph=False) for key, f in functions.items()}
    folder = tmp_path_factory.mktemp("saved")
    tf.saved_model.save(module, str(folder), signatures)
    return folder


def test_outputs_take_the_signatures_names_in_alphabetical_order(two_signatures):
    assert list(results(two_signatures)) == ["logits:0", "z:0"]
    assert_as_in_tensorflow(two_signatures, {"x": X})
    assert_gives(two_signatures, [2 * X @ KERNEL], signature="doubled")


def test_every_signature_is_listed(two_signatures):
    model = open_model(two_signatures)
    assert (model.signature, list(model.signatures)) == (
        "serving_default",
        ["doubled", "serving_default"],
    )
    inputs, outputs = model.signatures["doubled"]
    assert inputs == {"x:0": ("x", np.float32, (-1, 3))}
    assert outputs == {"y:0": ("y", np.float32, (-1, 4))}
    assert "did you mean 'doubled'?" in fails("convert", two_signatures, "--signature=double")


def test_signatures_share_names_and_memory(two_signatures):
    first = open_model(two_signatures, signature="doubled").variables
    [name] = first
    kept = first[name]()[1:]
    del first
    gc.collect()
    second = open_model(two_signatures).variables
    assert sorted(second) == ["Variable", "Variable_1"]
    assert second[name]()[1:].ctypes.data == kept.ctypes.data


def test_the_original_runs_in_tensorflow(two_signatures):
    model = open_model(two_signatures)
    original = model.original
    with tf.Graph().as_default(), v1.Session() as session:
        saver = v1.train.import_meta_graph(v1.MetaGraphDef.FromString(bytes(original.meta_graph)))
        saver.restore(session, str(original.checkpoint))
        fetched = [original.tensors[name] for name in model.outputs]
        assert_gives(two_signatures, session.run(fetched, {original.tensors["x:0"]: X}))


def test_converting_needs_no_tensorflow(two_signatures, tmp_path):
    report = "import atexit, json; atexit.register(lambda: print(json.dumps(list(sys.modules))))"
    done = process("convert", two_signatures, "-o", tmp_path / "m.onnx", prelude=report)
    assert done.status == 0
    assert {"tensorflow", "tarfile", "moco_py.sources.tfjs"}.isdisjoint(json.loads(done.out))


def test_the_file_itself_and_its_text_form(two_signatures, tmp_path):
    want = results(two_signatures).values()
    assert_gives(two_signatures / "saved_model.pb", want)
    folder = shutil.copytree(two_signatures, tmp_path / "text")
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (folder / "saved_model.pb").unlink()
    text = "\ufeff\n" + text_format.MessageToString(saved)
    (folder / "saved_model.pbtxt").write_text(text, "utf-8", newline="\r\n")
    assert_gives(folder, want)
    assert_gives(folder / "saved_model.pbtxt", want)


def classifier(library):
    layers = library.layers
    image = library.Input((6, 6, 2), name="image")
    x = layers.BatchNormalization()(layers.Conv2D(3, 3)(image))
    x = layers.GRU(4)(layers.Reshape((4, 12))(layers.Dropout(0.5)(x)))
    model = library.Model(image, layers.Dense(2, name="scores")(x))
    for seed, weight in enumerate(model.weights):
        value = weights(*weight.shape, seed=seed)
        weight.assign(abs(value) if "variance" in weight.name else value)
    return model


def test_keras_3(tmp_path):
    classifier(keras).export(tmp_path, verbose=False)
    assert_as_in_tensorflow(tmp_path, {"image": floats(2, 6, 6, 2)})


def test_keras_2_is_read_without_its_slots_and_idle_functions(tmp_path, monkeypatch):
    model, image = classifier(tf_keras), floats(2, 6, 6, 2)
    optimizer = tf_keras.optimizers.legacy.Adam()
    model.compile(optimizer, "mse")
    optimizer.apply_gradients((tf.ones_like(w), w) for w in model.trainable_weights)
    model.save(tmp_path)
    parsed, function = {}, Library.function
    monkeypatch.setattr(
        Library, "function", lambda self, name: function(parsed.setdefault(name, self), name)
    )
    assert_gives(tmp_path, [model(image)], {"image": image})
    assert len(parsed) < len(next(iter(parsed.values())).data) / 5
    assert sorted(open_model(tmp_path).variables) == sorted(w.name[:-2] for w in model.weights)


def test_large_weights_stay_views_of_the_files(tmp_path):
    variable, captured, inner = (weights(3, 100_000, seed=seed) for seed in range(3))
    outer = tf.constant(captured)
    save_module(tmp_path, lambda m, x: x @ m.w + x @ outer + x @ inner, w=tf.Variable(variable))
    assert_gives(tmp_path, [X @ variable + X @ captured + X @ inner])
    model = open_model(tmp_path)
    views = [model.variables["Variable"](), *model.contents.values()]
    assert [len(files_behind([view])) for view in views] == [1, 1, 1]
    [shard] = tmp_path.glob("variables/*.data*")
    rewritten = pytest.raises(canonical.Error, match="data-00000-of-00001' was rewritten")
    with rewritten, model.unchanged(), shard.open("ab") as file:
        file.write(b"more")


def test_a_sharded_variable(tmp_path):
    parts = ShardedVariable([tf.Variable(KERNEL[:1]), tf.Variable(KERNEL[1:])])
    save_module(tmp_path, lambda m, x: x @ tf.convert_to_tensor(m.kernel), kernel=parts)
    assert_gives(tmp_path, [X @ KERNEL])


def test_a_captured_slot(tmp_path):
    kernel, optimizer = tf.Variable(KERNEL), tf_keras.optimizers.legacy.SGD(momentum=0.5)
    optimizer.apply_gradients([(weights(3, 4, seed=1), kernel)])
    slot = optimizer.get_slot(kernel, "momentum")
    save_module(tmp_path, lambda m, x: x @ slot, kernel=kernel, optimizer=optimizer)
    assert_gives(tmp_path, [X @ slot.numpy()])


def test_names_that_clash(tmp_path):
    named = [tf.Variable(weights(3, seed=n), name=name) for n, name in enumerate("xyy")]
    save_module(
        tmp_path,
        lambda m, x: {"x": x * m.all[0], "y": x + m.all[1], "z z": x - m.all[2]},
        all=named,
    )
    got = results(tmp_path)
    assert list(got) == ["Identity:0", "y:0", "Identity_2:0"]
    assert_same(list(got.values()), list(in_tensorflow(tmp_path, {"x": X}).values()))


def test_a_model_without_variables_needs_no_files_for_them(tmp_path):
    shutil.rmtree(save_module(tmp_path, lambda m, x: -x) / "variables")
    assert_gives(tmp_path, [-X])


def test_sparse_inputs_and_outputs(tmp_path):
    def scaled(module, ids):
        return {"scaled": ids.with_values(ids.values * module.scale)}

    save_module(tmp_path, scaled, [tf.SparseTensorSpec([None, 3])], scale=tf.Variable(-1.5))
    parts = [ints(4, 2, low=0, high=2, dtype="int64"), floats(4), np.array([3, 3])]
    got = results(tmp_path, dict(zip(open_model(tmp_path).inputs, parts, strict=True)))
    assert list(got) == ["scaled_indices:0", "scaled_values:0", "scaled_dense_shape:0"]
    assert_same(list(got.values()), [parts[0], parts[1] * -1.5, parts[2]])


def test_a_string_variable_is_read_from_the_checkpoint(tmp_path):
    scale = tf.Variable("2.5", name="scale")
    save_module(tmp_path, lambda m, x: x * tf.strings.to_number(m.scale), scale=scale)
    assert "{2.5}" in succeeds("convert", tmp_path)


def test_a_variable_without_a_value_is_named(tmp_path):
    save_module(tmp_path, lambda m, x: x @ m.kernel, kernel=tf.Variable(KERNEL, name="kernel"))
    tf.train.Checkpoint(other=tf.Variable(KERNEL)).write(tmp_path / "variables" / "variables")
    assert "'kernel'" in fails("convert", tmp_path)


def reusable(folder, function, *calls):
    module = tf.Module()
    module.kernel = tf.Variable(KERNEL)
    module.__call__ = tf.function(function(module), autograph=False)
    for arguments in calls:
        module.__call__.get_concrete_function(**{"x": X_SPEC, **arguments})
    tf.saved_model.save(module, str(folder), signatures={})
    return folder


def test_without_a_signature_the_call_with_training_off_is_taken(tmp_path):
    def function(module):
        return lambda x, training=True, gain=1: x @ module.kernel * (gain + training)

    reusable(tmp_path, function, {}, {"training": False, "gain": 3}, {"training": False})
    assert list(results(tmp_path)) == ["y:0"]
    assert_gives(tmp_path, [X @ KERNEL])


def test_a_training_flag_that_is_a_tensor_is_off(tmp_path):
    def function(module):
        return lambda x, training: [tf.where(training, x, -x), {"logits": x @ module.kernel}]

    reusable(tmp_path, function, {"training": tf.TensorSpec([], tf.bool)})
    assert list(results(tmp_path)) == ["output_0:0", "output_1_logits:0"]
    assert_gives(tmp_path, [-X, X @ KERNEL])


def test_several_calls_are_a_choice(tmp_path):
    reusable(tmp_path, lambda m: lambda x: x @ m.kernel, {}, {"x": tf.TensorSpec([1, 2, 3])})
    assert "__call__0, __call__1" in fails("convert", tmp_path)
    assert_gives(tmp_path, [X[None] @ KERNEL], {"x": X[None]}, signature="__call__1")


def test_a_call_that_only_trains_is_refused(tmp_path):
    reusable(tmp_path, lambda m: lambda x, training: x @ m.kernel, {"training": True})
    assert "no `__call__` traced with training off" in fails("convert", tmp_path)
