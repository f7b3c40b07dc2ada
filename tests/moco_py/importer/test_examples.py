"""Models that start by parsing Examples. TensorFlow is fed them serialized."""

import json

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from tests.support.command import fails, moco, succeeds
from tests.support.harness import TARGETS, assert_same, floats, ints, strings, v1, weights
from tests.support.runtimes import deploy

io = tf.io
DENSE = {
    "x": io.FixedLenFeature([2, 3], tf.float32),
    "age in years": io.FixedLenFeature([], tf.int64, default_value=30),
    "user/name:0": io.FixedLenFeature([1], tf.string),
    "clicks": io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
}
OTHERS = {"tags": io.VarLenFeature(tf.int64), "path": io.RaggedFeature(tf.float32)}
FEEDS = {
    "age in years": ints(4, dtype="int64"),
    "clicks": ints(4, 5, dtype="int64"),
    "user/name:0": strings(4, 1),
    "x": floats(4, 2, 3),
}


def serialized(feeds):
    examples = [tf.train.Example() for _ in feeds["x"]]
    for key, array in feeds.items():
        kind = {"f": "float_list", "i": "int64_list", "O": "bytes_list"}[array.dtype.kind]
        for n, example in enumerate(examples):
            getattr(example.features.feature[key], kind).value.extend(array[n : n + 1].flat)
    return [example.SerializeToString() for example in examples]


def predict(features):
    """A node is named as one feature is, and holds something else."""
    x = tf.identity(features["x"] * weights(2, 3), "x")
    age = tf.cast(features["age in years"] + tf.reduce_sum(features["clicks"], -1), tf.float32)
    is_known = tf.cast(features["user/name:0"][..., 0] == "a", tf.float32)
    return tf.reduce_sum(x, [-2, -1]) + age + is_known


def parse_first_version(examples):
    keys = list(DENSE)
    parsed = tf.raw_ops.ParseExample(
        serialized=examples,
        names=[],
        sparse_keys=["tags"],
        dense_keys=keys,
        dense_defaults=[tf.zeros([] if k == "clicks" else [0], DENSE[k].dtype) for k in keys],
        sparse_types=[tf.int64],
        dense_shapes=[[None] if key == "clicks" else DENSE[key].shape for key in keys],
    )
    return dict(zip(keys, parsed.dense_values, strict=True))


def parse_single_first_version(example):
    keys = list(DENSE)
    parsed = tf.raw_ops.ParseSingleExample(
        serialized=example,
        num_sparse=1,
        sparse_keys=["tags"],
        dense_keys=keys,
        dense_defaults=[tf.zeros([] if k == "clicks" else [0], DENSE[k].dtype) for k in keys],
        sparse_types=[tf.int64],
        dense_shapes=[[None] if key == "clicks" else DENSE[key].shape for key in keys],
    )
    return dict(zip(keys, parsed.dense_values, strict=True))


def frozen(folder, shape, build):
    """The path, and a function that runs the graph on serialized Examples."""
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(tf.string, shape, "examples")), "y")
    (folder / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return folder / "m.pb", lambda fed: v1.Session(graph=graph).run("y:0", {"examples:0": fed})


def assert_converts(model, feeds, want, folder, **request):
    for target in TARGETS:
        graph = moco_py.convert(model, target=target, **request)
        assert sorted(graph.input_names) == sorted(feeds)
        assert_same(deploy(graph, target)(feeds), [np.asarray(want)])
    canonical.save(graph, folder / "m.tflite")
    verdict = moco_py.verify(model, folder / "m.tflite")
    assert (verdict.matches, verdict.warnings) == (True, []), verdict


@pytest.mark.parametrize(
    "shape, parse",
    [
        ([None], lambda x: io.parse_example(x, DENSE | OTHERS)),
        (None, lambda x: io.parse_example(x, DENSE)),
        ([4], parse_first_version),
        (None, lambda x: io.parse_example(tf.reshape(x, [-1]), DENSE)),
    ],
)
def test_a_batch(tmp_path, shape, parse):
    path, run = frozen(tmp_path, shape, lambda x: predict(parse(x)))
    assert_converts(path, FEEDS, run(serialized(FEEDS)), tmp_path, outputs="y")


@pytest.mark.parametrize(
    "shape, parse",
    [
        ([], lambda x: io.parse_single_example(x, DENSE)),
        (None, lambda x: io.parse_single_example(x, DENSE)),
        (None, parse_single_first_version),
    ],
)
def test_a_single_example(tmp_path, shape, parse):
    path, run = frozen(tmp_path, shape, lambda x: predict(parse(x)))
    feeds = {key: array[0, ...] for key, array in FEEDS.items()}
    assert_converts(path, feeds, run(serialized(FEEDS)[0]), tmp_path, outputs="y")


def test_a_batch_size_that_is_taken_from_the_examples(tmp_path):
    def build(examples):
        return tf.reshape(predict(io.parse_example(examples, DENSE)), [tf.shape(examples)[0], 1])

    path, run = frozen(tmp_path, [None], build)
    assert_converts(path, FEEDS, run(serialized(FEEDS)), tmp_path, outputs="y")


def test_examples_that_are_read_for_more_stay_an_input(tmp_path):
    def build(examples):
        return tf.where(tf.equal(examples, ""), 0.0, predict(io.parse_example(examples, DENSE)))

    path, _ = frozen(tmp_path, [None], build)
    assert set(moco_py.convert(path, outputs="y").input_names) == {*FEEDS, "examples:0"}


@pytest.fixture(scope="module")
def tf2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tf2")
    serve = tf.function(lambda examples: {"y": predict(io.parse_example(examples, DENSE))})
    concrete = serve.get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(tf.Module(), str(folder), concrete)
    return folder, serve(tf.constant(serialized(FEEDS)))["y"].numpy()


def test_tf2(tf2, tmp_path):
    assert_converts(tf2[0], FEEDS, tf2[1], tmp_path)


def test_the_command_says_so_and_takes_keys_in_its_flags(tf2, tmp_path):
    path = tmp_path / "m.canon"
    flags = "--inputs=examples[4],clicks[4,5]", "--rename=clicks=history"
    result = moco("convert", tf2[0], "-o", path, *flags)
    assert (
        "the file takes their features: 'age in years', 'user/name:0', 'x', 'clicks'" in result.err
    )
    shapes = {name: x.shape for name, x in canonical.load(path).ends().inputs.items()}
    assert shapes == {
        "age in years": (4,),
        "user/name:0": (4, 1),
        "x": (4, 2, 3),
        "history": (4, 5),
    }
    succeeds("verify", tf2[0], path)


def test_the_command_that_inspect_suggests_keeps_the_keys(tmp_path):
    features = {"size": DENSE["x"], "count": io.FixedLenFeature([1, 1], tf.float32)}
    path, _ = frozen(tmp_path, [None], lambda x: tf.add(*io.parse_example(x, features).values()))
    facts = json.loads(succeeds("inspect", path, "--json"))
    succeeds("convert", path, "-o", tmp_path / "m.canon", *facts["flags"])
    listed = [one["name"] for one in facts["inputs"]]
    assert listed == canonical.load(tmp_path / "m.canon").input_names == ["count", "size"]


def test_the_features_share_their_batch_size(tf2):
    assert {str(x.shape[0]) for x in moco_py.convert(tf2[0]).inputs} == {"batch"}


def test_a_cut_at_the_parser_keeps_the_names_that_it_was_given(tmp_path):
    path, _ = frozen(tmp_path, [None], lambda x: -io.parse_example(x, {"x": DENSE["x"]})["x"])
    graph = moco_py.convert(path, inputs="ParseExample/ParseExampleV2:0")
    assert graph.input_names == ["ParseExample/ParseExampleV2:0"]


@pytest.mark.parametrize("key, kind", [("tags", "sparse"), ("path", "ragged")])
def test_other_features_are_refused_by_name(tmp_path, key, kind):
    parts = []

    def build(examples):
        features = io.parse_example(examples, DENSE | OTHERS)
        parts.extend(tf.nest.flatten(features[key], expand_composites=True))
        return predict(features) + tf.cast(tf.reduce_sum(features[key].values), tf.float32)

    path, _ = frozen(tmp_path, [None], build)
    message = fails("convert", path, "-o", tmp_path / "m.onnx", "--outputs=y")
    outputs = " ".join(f":{part.value_index}" for part in parts)
    assert f"parses the {kind} feature '{key}' ({outputs})\n" in message
