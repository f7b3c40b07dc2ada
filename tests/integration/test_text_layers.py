"""The Keras layers and feature columns that cut or hash strings, as the libraries emit them."""

import re
import string

import keras
import pytest
import tensorflow as tf
import tf_keras

from canonical.ir.strings import as_strings
from tests.support.harness import ints, strings
from tests.support.saved import saved_function
from tests.support.strings import texts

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


WORDS = ["the", "film", "Film", "isn't", "café", "CAFÉ", "<br />", "dull"]
REVIEWS = texts(12, [*WORDS * 4, *string.punctuation, *string.whitespace, *" " * 30], longest=30)


def without_markup(text):
    """As TensorFlow's tutorial on text classification cleans its reviews."""
    plain = tf.strings.regex_replace(tf.strings.lower(text), "<br />", " ")
    return tf.strings.regex_replace(plain, f"[{re.escape(string.punctuation)}]", "")


@both
def test_text_vectorization_converts_to_onnx(library, tmp_path):
    settings = [
        {},
        {"output_sequence_length": 5, "standardize": without_markup},
        {"output_mode": "multi_hot", "ngrams": 2},
        {"output_mode": "count", "standardize": None},
        {
            "output_mode": "tf_idf",
            "standardize": "lower",
            "split": None,
            "idf_weights": [*range(1, 9)],
        },
    ]
    vocabulary = ["the", "film", "Film", "isnt", "café", "cafÉ", "the film", "the film."]
    layers = [library.layers.TextVectorization(vocabulary=vocabulary, **one) for one in settings]

    def serve(x):
        return [layer(x) for layer in layers]

    calls = [x[:, None] for x in (REVIEWS, as_strings(["", "?"]), as_strings(["The FILM."]))]
    saved_function(tmp_path, serve, layers, *calls).check(targets=["canon", "onnx"])


def test_strings_that_are_joined_only_to_be_looked_up_convert_to_tflite(tmp_path):
    layer = keras.layers.StringLookup(vocabulary=["a", "none", "東京"], mask_token="b")

    def serve(x, y):
        filled = tf.where(tf.equal(x, ""), "none", x)
        return layer(tf.pad(tf.concat([filled, y], 1), [[0, 0], [1, 0]])[:, :-1])

    calls = [(strings(rows, 2), strings(rows, 3)) for rows in (8, 1)]
    saved_function(tmp_path, serve, [layer], *calls).check()
