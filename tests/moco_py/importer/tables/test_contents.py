"""Tables in each container. TensorFlow's loader gives the answers, and `verify` must agree."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import canonical
import moco_py
from canonical.ir.strings import as_strings
from tests.support.command import fails, succeeds
from tests.support.harness import plain, v1, weights
from tests.support.saved import Saved, saved_function

lookup = tf.lookup
WORDS = as_strings(["pear", "fig", "kiwi", "naïve", "", "plum", "[UNK]"])
IDS = np.array([7, 2**40, 1, 0, -5, 2, 12])
VOCABULARY = "fig\r\nplum\r\nnaïve\r\n"


def static(keys, values, default=-1, **options):
    return lookup.StaticHashTable(
        lookup.KeyValueTensorInitializer(keys, values), default, **options
    )


def words_file(folder, text=VOCABULARY):
    folder.mkdir(exist_ok=True)
    (folder / "words.txt").write_bytes(text.encode())
    return str(folder / "words.txt")


def from_file(path):
    columns = tf.string, lookup.TextFileIndex.WHOLE_LINE, tf.int64, lookup.TextFileIndex.LINE_NUMBER
    return lookup.TextFileInitializer(path, *columns)


def mutable_tables():
    """With the ops that fill them. A Saver keeps only one table of each name."""
    plain = lookup.experimental.MutableHashTable(tf.string, tf.int64, -1, "plain")
    rows = lookup.experimental.MutableHashTable(tf.string, tf.float32, weights(2), "rows")
    dense = lookup.experimental.DenseHashTable(tf.int64, tf.float32, weights(3), -1, -2, 8)
    empty = lookup.experimental.MutableHashTable(tf.int64, tf.int64, 6)
    writes = [
        plain.insert(WORDS[:3], IDS[:3]),
        rows.insert(WORDS[2:6], weights(4, 2)),
        dense.insert(IDS[:4], weights(4, 3)),
    ]
    with tf.control_dependencies(filter(None, writes)):
        writes.append(dense.remove(IDS[2:3]))
    return [plain, rows, dense, empty], writes


def read_all(tables, words, ids):
    found = [table.lookup(words if table.key_dtype == tf.string else ids) for table in tables]
    return [*found, tf.stack([table.size() for table in tables])]


def assert_verifies(model, folder, **request):
    """The oracle must be the model as it was saved."""
    path = folder / "verified.onnx"
    canonical.save(moco_py.convert(model, **request), path)
    feeds = {
        name: WORDS if x.dtype == object else IDS
        for name, x in canonical.runtimes.load(path).inputs.items()
    }
    verdict = moco_py.verify(model, path, feeds=feeds)
    assert verdict.matches, verdict
    return [warning for warning in verdict.warnings if "hardly depends" not in warning]


# TensorFlow 2


@pytest.fixture(scope="module")
def tf2(tmp_path_factory):
    """Two of its vocabularies have one name, and their folders are gone."""
    folder = tmp_path_factory.mktemp("tf2")
    tables = [
        *mutable_tables()[0],
        static(WORDS[:4], IDS[:4]),
        static(IDS[1:], WORDS[1:], "?", experimental_is_anonymous=True),
        static(IDS[:3], weights(3), np.float32(3)),
        lookup.StaticHashTable(from_file(words_file(folder / "a")), -1),
        lookup.StaticHashTable(from_file(words_file(folder / "b", "kiwi\nfig")), -1),
    ]

    def serve(words, ids):
        in_branch = tf.cond(ids[0] > 0, lambda: tables[0].lookup(words), lambda: ids)
        in_loop = tf.map_fn(tables[-1].lookup, words, fn_output_signature=tf.int64)
        return tf.concat([in_branch, in_loop], 0), *read_all(tables, words, ids)

    saved = saved_function(folder / "m", serve, tables, (WORDS, IDS), (WORDS[:2], IDS[3:5]))
    for name in "ab":
        shutil.rmtree(folder / name)
    return saved


def test_tf2(tf2, tmp_path):
    tf2.check()
    assert assert_verifies(tf2.path, tmp_path) == []


def test_tf2_saved_again(tf2, tmp_path):
    loaded = tf.saved_model.load(str(tf2.path))
    tf.saved_model.save(loaded, str(tmp_path / "m"), loaded.signatures["serving_default"])
    Saved(tmp_path / "m", tf2.calls, tf2.answers).compare()
    assert assert_verifies(tmp_path / "m", tmp_path) == []


def test_tf2_verifies_at_a_tensor_inside_its_function(tf2, tmp_path):
    nodes = moco_py.import_graph(tf2.path).nodes
    found = [node.name for node in nodes if node.op.name == "tf.LookupTableFindV2"]
    (warning,) = assert_verifies(tf2.path, tmp_path, outputs=found)
    assert "as moco has inlined it" in warning


def test_tf2_without_a_signature(tmp_path):
    class Model(tf.Module):
        tables = None

        @tf.function(input_signature=[tf.TensorSpec([None], t) for t in (tf.string, tf.int64)])
        def __call__(self, words, ids):
            return read_all(self.tables, words, ids)

        @tf.function(input_signature=[])
        def other(self):  # With two functions, neither becomes the signature.
            return 0

    model = Model()
    model.tables = [
        *mutable_tables()[0],
        lookup.StaticHashTable(from_file(words_file(tmp_path)), -1),
    ]
    tf.saved_model.save(model, str(tmp_path / "m"))
    Saved(tmp_path / "m", [[WORDS, IDS]], [[y.numpy() for y in model(WORDS, IDS)]]).compare()
    assert assert_verifies(tmp_path / "m", tmp_path) == []


def test_a_table_beside_a_variable_that_is_written(tmp_path):
    table, total = static(WORDS[:4], IDS[:4]), tf.Variable(IDS)
    serve = lambda x: total.assign_add(table.lookup(x))  # noqa: E731
    assert saved_function(tmp_path, serve, [table, total], WORDS, WORDS[::-1]).check().state


def test_a_function_in_memory():
    tables = [*mutable_tables()[0], static(WORDS[:4], IDS[:4])]
    specs = [tf.TensorSpec([None], dtype) for dtype in (tf.string, tf.int64)]
    function = tf.function(lambda words, ids: read_all(tables, words, ids), specs)
    Saved(function, [[WORDS, IDS]], [[y.numpy() for y in function(WORDS, IDS)]]).compare()


def test_two_tables_of_one_name_keep_their_own_contents(tmp_path):
    """They share a file, and differ only in their delimiter."""
    path = words_file(tmp_path, "fig,plum kiwi\n")
    files = [lookup.TextFileInitializer(path, tf.string, 0, tf.string, 1, None, d) for d in ", "]
    tables = [lookup.StaticHashTable(file, "?") for file in files]
    serve = lambda x: [table.lookup(x) for table in tables]  # noqa: E731
    saved = saved_function(tmp_path / "m", serve, tables, as_strings(["fig", "fig,plum"]))
    assert [y.tolist() for y in saved.answers[0]] == [[b"plum kiwi", b"?"], [b"?", b"kiwi"]]
    saved.compare()


def test_a_default_for_each_key(tmp_path):
    (plain, rows, *_), _ = mutable_tables()

    def serve(words, ids, floats):
        return plain.lookup(words, ids), rows.lookup(words, floats)

    saved_function(tmp_path, serve, [plain, rows], (WORDS, IDS, weights(7, 2))).check()


def test_buckets_for_unknown_words(tmp_path):
    table = lookup.StaticVocabularyTable(from_file(words_file(tmp_path)), num_oov_buckets=1)
    serve = lambda x: (table.lookup(x), table.size())  # noqa: E731
    saved_function(tmp_path / "m", serve, table, WORDS, WORDS[:2]).check()


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_table_that_is_written_while_serving_is_refused(tmp_path, in_loop):
    (table, *_), _ = mutable_tables()

    def count(words):
        table.insert(words, table.lookup(words) + 1)
        return table.lookup(words)

    def serve(words):
        return tf.map_fn(count, words, fn_output_signature=tf.int64) if in_loop else count(words)

    saved = saved_function(tmp_path, serve, table, WORDS)
    writer = "While" if in_loop else "LookupTableInsertV2"
    with pytest.raises(canonical.UnsupportedError, match=f"MutableHashTableV2 .*{writer} .* while"):
        saved.convert()


def test_one_signature_may_not_write_what_another_reads(tmp_path):
    module = tf.Module()
    (module.table, *_), _ = mutable_tables()

    def forget(words):
        module.table.remove(words)
        return tf.size(words)

    functions = {"find": lambda words: module.table.lookup(words), "forget": forget}
    spec = tf.TensorSpec([None], tf.string)
    traced = {key: tf.function(f).get_concrete_function(spec) for key, f in functions.items()}
    tf.saved_model.save(module, str(tmp_path), traced)
    Saved(tmp_path, [[WORDS]], [[module.table.lookup(WORDS).numpy()]], signature="find").compare()
    with pytest.raises(
        canonical.UnsupportedError, match=r"'forget', LookupTableRemoveV2 .* writes"
    ):
        moco_py.convert_signatures(tmp_path, list(traced))


# Keras


def lookup_layers(layers, folder):
    """Each with the kind of its input."""
    words, ids = ["fig", "plum", "naïve"], [12, 2**40, -5]
    adapted = layers.StringLookup()
    adapted.adapt(np.array(["kiwi", "fig", "kiwi"]))
    on_words = [
        adapted,
        layers.StringLookup(vocabulary=words, mask_token=""),
        layers.StringLookup(vocabulary=words_file(folder, "plum\nfig\n")),
        *(layers.StringLookup(vocabulary=words, output_mode=m) for m in ("multi_hot", "count")),
        layers.StringLookup(vocabulary=words, output_mode="tf_idf", idf_weights=[0.2, 1.5, 3.0]),
    ]
    on_ids = [
        layers.StringLookup(vocabulary=words, invert=True, mask_token=""),
        layers.IntegerLookup(vocabulary=ids, num_oov_indices=3, mask_token=0),
        layers.IntegerLookup(vocabulary=ids, invert=True),
        layers.IntegerLookup(vocabulary=ids, output_mode="one_hot"),
    ]
    return on_words, on_ids


@pytest.mark.parametrize("package", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_keras_layers(package, tmp_path):
    on_words, on_ids = lookup_layers(package.layers, tmp_path)
    words, ids = package.Input([1], dtype="string"), package.Input([1], dtype="int64")
    results = [*(layer(words) for layer in on_words), *(layer(ids) for layer in on_ids)]
    model = package.Model([words, ids], results)
    feeds = [WORDS[:, None], IDS[:, None]]
    want = [plain(y.numpy()) for y in model(list(map(tf.constant, feeds)))]
    saved = Saved(model, [feeds], [want])
    for target in ("onnx", "tflite"):
        saved.compare(target)


def test_layers_that_refuse_unknown_keys_are_verified_on_known_ones(tmp_path):
    layers = [
        tf_keras.layers.StringLookup(vocabulary=["fig", "plum"], num_oov_indices=0),
        tf_keras.layers.IntegerLookup(vocabulary=[500, -70], num_oov_indices=0),
    ]
    feeds = np.resize(WORDS[[1, 5]], 40), np.resize([500, -70], 40)
    saved = saved_function(tmp_path, lambda x, y: (layers[0](x), layers[1](y)), layers, feeds)
    canonical.save(saved.compare(), tmp_path / "m.onnx")
    assert moco_py.verify(tmp_path, tmp_path / "m.onnx").matches


# TensorFlow 1


def tf1_graph(build, export):
    """Gives the answers after the initializers and the writes that `build` gives have run."""
    with tf.Graph().as_default(), v1.Session() as session:
        inputs = v1.placeholder(tf.string, [None], "a"), v1.placeholder(tf.int64, [None], "b")
        tables, writes = build()
        outputs = [tf.identity(y, f"y{n}") for n, y in enumerate(read_all(tables, *inputs))]
        init = v1.tables_initializer()
        session.run([init, *writes])
        path = export(session, inputs, outputs, init)
        answers = session.run(outputs, dict(zip(inputs, (WORDS, IDS), strict=True)))
    return Saved(path, [[WORDS, IDS]], [answers], outputs=[y.name for y in outputs])


def as_saved_model(folder, main_op=None):
    def export(session, inputs, outputs, init):
        builder = v1.saved_model.Builder(str(folder))
        signature = v1.saved_model.predict_signature_def(
            *({x.op.name: x for x in tensors} for tensors in (inputs, outputs))
        )
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=tf.group(init, *v1.get_collection("at_load")),
        )
        builder.save()
        return folder

    return export


def as_checkpoint(folder):
    return lambda session, *_: v1.train.Saver().save(session, str(folder / "model.ckpt"))


def as_frozen(folder, kept=("init_all_tables",)):
    def export(session, inputs, outputs, init):
        names = [*(y.op.name for y in outputs), *kept]
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, names)
        (folder / "model.pb").write_bytes(frozen.SerializeToString())
        return folder / "model.pb"

    return export


def static_tables(path):
    """The last two are one table to TensorFlow, since they share a file."""
    tables = [static(IDS[1:], WORDS[1:], "?")]
    return tables + [lookup.StaticHashTable(from_file(path), default) for default in (-1, -2)]


@pytest.mark.parametrize("export", [as_saved_model, as_checkpoint, as_frozen])
def test_tf1(tmp_path, export):
    def build():
        tables, writes = ([], []) if export is as_frozen else mutable_tables()
        values = v1.Variable(weights(4))
        v1.get_default_session().run(values.initializer)
        tables.append(static(WORDS[:4], values * 2, np.float32(0)))
        return tables + static_tables(words_file(tmp_path)), writes

    saved = tf1_graph(build, export(tmp_path / "m" if export is as_saved_model else tmp_path))
    saved.check()
    assert assert_verifies(saved.path, tmp_path, **saved.request) == []


def test_tf1_with_two_assets_of_one_name_and_an_insert_at_load(tmp_path):
    def build():
        files = words_file(tmp_path / "a"), words_file(tmp_path / "b", "kiwi\nfig")
        (plain, *_), writes = mutable_tables()
        at_load = plain.insert(WORDS[2:5], -IDS[2:5])
        v1.add_to_collection("at_load", at_load)
        v1.get_default_session().run(writes)
        return [plain, *(lookup.StaticHashTable(from_file(path), -1) for path in files)], [at_load]

    saved = tf1_graph(build, as_saved_model(tmp_path / "m"))
    saved.compare()
    assert assert_verifies(saved.path, tmp_path) == []


def test_tf1_around_a_model_of_tf2(tmp_path):
    """As an Estimator has a layer from Hub. Functions create its tables and fill them."""
    module = tf.Module()
    module.tables = static_tables(words_file(tmp_path))[:2]
    tf.saved_model.save(module, str(tmp_path / "inner"))

    class Loaded(lookup.StaticHashTable):
        def __init__(self, resource, like):
            self._resource_handle, self._table_name = resource.resource_handle, "loaded"
            self._key_dtype, self._value_dtype = like.key_dtype, like.value_dtype
            self._default_value = tf.constant(like.default_value.numpy())

    def build():
        resources = tf.saved_model.load(str(tmp_path / "inner")).tables
        v1.get_default_session().run(v1.global_variables_initializer())
        return list(map(Loaded, resources, module.tables)), []

    saved = tf1_graph(build, as_saved_model(tmp_path / "m"))
    saved.compare()
    assert assert_verifies(saved.path, tmp_path) == []


@pytest.fixture
def frozen(tmp_path):
    path = words_file(tmp_path / "elsewhere")
    (tmp_path / "m").mkdir()
    return tf1_graph(lambda: (static_tables(path), []), as_frozen(tmp_path / "m"))


def test_a_frozen_graph_reads_a_vocabulary_only_from_its_own_folder(frozen, tmp_path):
    message = fails("convert", frozen.path, "-o", tmp_path / "m.onnx")
    assert "is filled from 'words.txt', which is missing" in message
    assert f"copy the vocabulary to '{tmp_path / 'm' / 'words.txt'}'" in message

    shutil.move(tmp_path / "elsewhere" / "words.txt", tmp_path / "m")
    words_file(tmp_path / "elsewhere", "another\nvocabulary\n")
    frozen.compare()
    assert assert_verifies(frozen.path, tmp_path) == []
    frozen.path = shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "m")
    frozen.compare()


def test_random_feeds_tell_two_tables_of_large_integers_apart(tmp_path):
    for name, values in ("right", IDS), ("wrong", -IDS):
        table = static(IDS * 1000 + 500, values)
        saved = saved_function(tmp_path / name, table.lookup, table, IDS)
        canonical.save(saved.convert(), tmp_path / f"{name}.onnx")
    assert moco_py.verify(tmp_path / "right", tmp_path / "right.onnx").matches
    assert not moco_py.verify(tmp_path / "right", tmp_path / "wrong.onnx").matches


def test_goldens(frozen, tmp_path):
    words_file(tmp_path / "m")
    succeeds("golden", "record", tmp_path / "m")
    succeeds("golden", "check", tmp_path / "m")


@pytest.mark.parametrize(
    "build, reason",
    [
        (
            lambda: ([static(IDS, IDS)], []),
            "HashTableV2 .* is a table that nothing in the graph fills",
        ),
        (mutable_tables, "MutableHashTableV2 .* is a table without contents"),
    ],
)
def test_a_graph_that_was_frozen_without_its_tables_is_refused(tmp_path, build, reason):
    with pytest.raises(canonical.UnsupportedError, match=reason):
        tf1_graph(build, as_frozen(tmp_path, kept=())).convert()
