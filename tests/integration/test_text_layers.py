"""The Keras layers and feature columns that cut or hash strings, as the libraries emit them."""

import keras
import pytest
import tensorflow as tf
import tf_keras

from tests.support.harness import ints, strings
from tests.support.saved import saved_function

both = pytest.mark.parametrize("library", [tf_keras, keras], ids=["keras2", "keras3"])
pytestmark = pytest.mark.filterwarnings("ignore")


def ids(rows, seed=0):
    return ints(rows, 1, low=-2, high=3, dtype="int64", seed=seed) ** 13


@both
def test_integers_are_hashed_and_crossed_in_every_format(library, tmp_path):
    hashes = [library.layers.Hashing(1000), library.layers.Hashing(7, 0, output_mode="one_hot")]
    crosses = [library.layers.HashedCrossing(50, output_mode=mode) for mode in ("int", "one_hot")]

    def serve(x, y):
        return [[layer(x) for layer in hashes], [layer((x, y)) for layer in crosses]]

    saved_function(tmp_path, serve, [], (ids(9), ids(9, 1)), (ids(1), ids(1, 1))).check()


@both
def test_strings_are_hashed_by_the_interpreter(library, tmp_path):
    hashes = [library.layers.Hashing(1000, "", salt) for salt in (None, 7, [1, 2])]
    cross = library.layers.HashedCrossing(50)

    def serve(x, y):
        return [[layer(x) for layer in hashes], cross((x, y))]

    calls = (strings(9, 1), ids(9)), (strings(1, 1), ids(1))
    saved_function(tmp_path, serve, [], *calls).check(targets=["canon"])


def test_hashed_and_crossed_feature_columns(tmp_path):
    columns = tf.feature_column
    hashed = columns.categorical_column_with_hash_bucket("x", 11, tf.int64)
    crossed = columns.crossed_column(["x", "y"], 13)
    layer = tf_keras.layers.DenseFeatures(
        [columns.embedding_column(hashed, 3), columns.indicator_column(crossed)]
    )
    calls = (ids(9), ids(9, 1)), (ids(2), ids(2, 1))
    saved_function(tmp_path, lambda x, y: layer({"x": x, "y": y}), [layer], *calls).check()
