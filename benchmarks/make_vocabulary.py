"""Saves SavedModels of one large table, each with sample keys and TensorFlow's answers."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

SAMPLE_KEYS = 1000


def words(count, rng):
    """Distinct, and 4 to 12 letters long."""
    letters = rng.integers(ord("a"), ord("z"), (count * 2, 12), np.uint8, endpoint=True)
    letters[np.arange(12) >= rng.integers(4, 12, (len(letters), 1), endpoint=True)] = 0
    return rng.permutation(np.unique(letters.view("S12")))[:count]


def initializers(folder, count, rng):
    """By name, how a table is filled, and keys of which about half are in it."""
    vocabulary = words(2 * count, rng)
    path = folder / "words.txt"
    path.write_bytes(b"\n".join(vocabulary[:count]))
    columns = tf.lookup.TextFileIndex.WHOLE_LINE, tf.int64, tf.lookup.TextFileIndex.LINE_NUMBER
    yield (
        "words in a file",
        tf.lookup.TextFileInitializer(str(path), tf.string, *columns),
        vocabulary,
    )
    for name, keys in {
        "words in the graph": vocabulary,
        "dense integers": rng.permutation(2 * count),
        "random 64-bit integers": rng.choice(2**63 - 1, 2 * count, replace=False),
    }.items():
        yield name, tf.lookup.KeyValueTensorInitializer(keys[:count], np.arange(count)), keys


def main(folder, count):
    rng = np.random.default_rng(0)
    for name, initializer, keys in initializers(folder, count, rng):
        module = tf.Module()
        module.table = table = tf.lookup.StaticHashTable(initializer, -1)
        serve = tf.function(table.lookup).get_concrete_function(
            tf.TensorSpec([None], table.key_dtype, "x")
        )
        tf.saved_model.save(module, str(folder / name), serve)
        x = rng.choice(keys, SAMPLE_KEYS)
        np.savez(folder / name / "sample.npz", x=x, y=table.lookup(tf.constant(x)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
