"""Saves the models in testdata/parsers again: python -m tests.fuzz.parsers.make_seeds.

They are committed because TensorFlow numbers its functions anew in each process, and the same
seed would then damage other bytes.
"""

import os
import shutil
from pathlib import Path

import tensorflow as tf

from tests.moco_py.sources.test_tfjs import save_fused, save_tfjs
from tests.support.command import TESTDATA
from tests.support.exporters import X_SPEC, dense_session, save_checkpoint, save_module
from tests.support.harness import v1, weights

HALVES = v1.fixed_size_partitioner(2)
WORDS = tf.TensorSpec([None], tf.string, "x")


def functions(folder):
    """Nested calls, control flow, a captured constant and state."""
    outer = tf.constant(weights(3))

    def serve(module, x):
        module.calls.assign_add(1.0)
        halves = tf.function(lambda y: tf.split(y * module.w, [1, 2], 1), autograph=False)(x)
        y = tf.cond(x[0, 0] > 0, lambda: x * halves[0], lambda: x * outer)
        _, y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + module.w), [0, y])
        return {"y": y * module.calls, "rest": halves[1]}

    save_module(folder, serve, w=tf.Variable(weights(3)), calls=tf.Variable(0.0))


def without_signatures(folder):
    class Scale(tf.Module):
        def __init__(self):
            self.layers = [{"w": tf.Variable(weights(3))}]

        @tf.function(autograph=False)
        def __call__(self, x, training=False):
            return [x * self.layers[0]["w"], {"same": -x if training else x}]

    module = Scale()
    for training in (False, True):
        module.__call__.get_concrete_function(X_SPEC, training)
    tf.saved_model.save(module, str(folder), signatures={})


def file_table(path, *columns, **options):
    columns = columns or (tf.string, -2, tf.int64, -1)
    return tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(path, *columns, **options), -1)


def tables(folder):
    Path("words.txt").write_text("the\ncafé\nnew york\n")
    counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    counts.insert(["a", "bc"], tf.constant([3, -4], tf.int64))

    def serve(module, x):
        return module.ids.lookup(x) + module.counts.lookup(x)

    save_module(folder, serve, [WORDS], ids=file_table("words.txt"), counts=counts)


def tf1(folder):
    with dense_session(partitioner=HALVES) as (session, x, y):
        words = v1.placeholder(tf.string, [None], "words")
        inputs = {"x": x, "words": words}
        outputs = {"y": y, "ids": file_table("words.txt").lookup(words)}
        init = v1.tables_initializer()
        v1.saved_model.simple_save(session, str(folder), inputs, outputs, legacy_init_op=init)
    Path("words.txt").unlink()


def two_checkpoints(folder):
    with dense_session(resource=True) as (session, _, _):
        saver = v1.train.Saver(save_relative_paths=True)
        for step in (9, 10):
            saver.save(session, str(folder / "m"), step)


def columns(folder):
    (folder / "columns.txt").write_text("the,7,0.5\ncafé,-2,1e-3\nnew york,40,-inf\n")
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.string, [None], "x")
        ids, scores = (
            file_table(str(folder / "columns.txt"), tf.string, 0, *value, 3, ",").lookup(x)
            for value in ((tf.int32, 1), (tf.float32, 2))
        )
        tf.add(tf.cast(ids, tf.float32), scores, "y")
        v1.tables_initializer()
    (folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())


def tfjs_quantized(folder):
    def build(x):
        tf.constant([b"unused", b""])
        picked = tf.gather(x @ weights(3, 4), [3, 0, 1], axis=1)
        return tf.cond(x[0, 0] > 9, lambda: picked, lambda: picked * weights(3))

    save_tfjs(folder, build, quantize="uint8")


SAVERS = {
    "functions": functions,
    "without_signatures": without_signatures,
    "tables": tables,
    "tf1": tf1,
    "two_checkpoints": two_checkpoints,
    "partitioned": lambda folder: save_checkpoint(folder / "m", partitioner=HALVES),
    "old_format": lambda folder: save_checkpoint(
        folder / "m", 1, sharded=True, devices=2, partitioner=HALVES
    ),
    "columns": columns,
    "tfjs_quantized": tfjs_quantized,
    "tfjs_fused": lambda folder: save_fused(
        folder, "_FusedConv2D", ["BiasAdd", "Prelu"], shard_bytes=200
    ),
}


def main():
    root = TESTDATA / "parsers"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    os.chdir(root)  # The files hold the paths that they were saved under.
    for name, save in SAVERS.items():
        Path(name).mkdir()
        save(Path(name))
    for path in root.rglob("fingerprint.pb"):
        path.unlink()


if __name__ == "__main__":
    main()
