"""Recipes for lookup tables of each kind, with keys that the feeds hit and miss."""

import numpy as np
import tensorflow as tf

from canonical.ir.strings import as_strings
from tests.fuzz.feeds import WORDS
from tests.fuzz.recipes.draw import need, recipe
from tests.fuzz.recipes.text import INTEGERS

lookup = tf.lookup
# By the dtype of the keys, those of the values for which TensorFlow has a HashTable.
VALUE_DTYPES = {
    tf.string: ("int32", "int64", "int64", "float32", "bool", "string"),
    tf.int32: ("int32", "float32", "string"),
    tf.int64: ("int32", "int64", "float32", "string"),
}


def _queries(d):
    return d.tensor(dtypes=d.pick([tf.string], INTEGERS))


def _keys(d, dtype):
    """Some of what is fed, and for integers some of what another table gives."""
    if dtype == tf.string:
        known = as_strings([*WORDS, "0", "1", "two", "c", "aa"])
    else:
        known = np.unique(np.array([*d.growth.landmarks, *range(d.pick(0, 0, 4))], np.int64))
        known = known[known == known.astype(dtype.name)].astype(dtype.name)
    need(len(known))
    return d.rng.permutation(known)[: d.number(1, len(known))]


def _values(d, dtype, *shape):
    if dtype == "string":
        return as_strings(d.rng.choice(as_strings(WORDS), shape))
    if dtype in ("float32", "bool"):
        return np.asarray(
            d.rng.uniform(-2, 2, shape) if dtype != "bool" else d.rng.random(shape) < 0.5, dtype
        )
    high = d.pick(4, 100, np.iinfo(dtype).max)
    return np.asarray(d.rng.integers(-high, high, shape), dtype)


def _find(d, table, x):
    """At the top, or inside a conditional, a loop or a function."""
    return d.pick(
        *[lambda: table.lookup(x)] * 4,
        lambda: tf.concat([table.lookup(x), table.lookup(x[::-1])], 0),
        lambda: tf.cond(tf.size(x) % 2 > 0, lambda: table.lookup(x), lambda: table.lookup(x[::-1])),
        lambda: tf.map_fn(table.lookup, x, fn_output_signature=table.value_dtype),
        lambda: tf.function(table.lookup, autograph=False)(x),
        lambda: tf.fill(tf.shape(x), table.size()),
    )()


@recipe(4)
def static_table(d):
    x = _queries(d)
    keys, dtype = _keys(d, x.dtype), d.pick(*VALUE_DTYPES[x.dtype])
    values, default = _values(d, dtype, len(keys)), _values(d, dtype)
    is_anonymous = d.growth.resources.form.is_tf2 and d.chance(0.3)

    def make():
        pairs = lookup.KeyValueTensorInitializer(tf.constant(keys), tf.constant(values))
        return lookup.StaticHashTable(pairs, default, experimental_is_anonymous=is_anonymous)

    return _find(d, d.growth.resources.table(make), x)


@recipe(2)
def table_with_buckets(d):
    x = _queries(d)
    x = x if x.dtype == tf.string else tf.cast(x, tf.int64)
    keys, buckets = _keys(d, x.dtype), d.pick(1, 1, 3)

    def make():
        ids = tf.constant(np.arange(len(keys)))
        return lookup.StaticVocabularyTable(
            lookup.KeyValueTensorInitializer(tf.constant(keys), ids), buckets
        )

    return _find(d, d.growth.resources.table(make), x)


@recipe(2)
def vocabulary_file(d):
    """From words to their lines or to a column, or the other way."""
    resources, is_inverted, has_columns = d.growth.resources, d.chance(0.3), d.chance(0.3)
    x = (
        tf.cast(d.tensor(dtypes=INTEGERS) % 9, tf.int64)
        if is_inverted
        else d.tensor(dtypes=[tf.string])
    )
    words = [word for word in _keys(d, tf.string) if word and b"\t" not in word]
    need(words)
    ending, ids = d.pick(b"\n", b"\r\n"), d.rng.permutation(len(words))
    lines = [b"%s\t%d" % pair for pair in zip(words, ids, strict=True)] if has_columns else words
    path = resources.folder / f"vocabulary{len(resources.tables)}.txt"
    path.write_bytes(ending.join(lines) + d.pick(b"", ending))
    word = tf.string, 0 if has_columns else lookup.TextFileIndex.WHOLE_LINE
    number = tf.int64, 1 if has_columns else lookup.TextFileIndex.LINE_NUMBER
    columns = (*number, *word) if is_inverted else (*word, *number)
    options = {
        "vocab_size": d.pick(None, d.number(1, len(words))),
        "value_index_offset": 0 if is_inverted or has_columns else d.number(0, 2),
    }

    def make():
        initializer = lookup.TextFileInitializer(str(path), *columns, **options)
        return lookup.StaticHashTable(initializer, "?" if is_inverted else -1)

    return _find(d, resources.table(make), x)


@recipe(2)
def mutable_table(d):
    """It is filled before the model is saved, and its values may be vectors."""
    x, resources, is_dense = _queries(d), d.growth.resources, d.chance(0.4)
    x = x if x.dtype == tf.string else tf.cast(x, tf.int64)
    keys, dtype, shape = _keys(d, x.dtype), d.pick("int64", "float32"), d.pick([], [], [2])
    values, default = _values(d, dtype, len(keys), *shape), _values(d, dtype, *shape)
    reserved = ("<empty>", "<deleted>") if x.dtype == tf.string else (123456789, 123456790)
    name = f"table{len(resources.tables)}"

    def make():
        if is_dense:
            table = lookup.experimental.DenseHashTable(
                x.dtype, tf.as_dtype(dtype), default, *reserved, 8, name
            )
        else:
            table = lookup.experimental.MutableHashTable(x.dtype, tf.as_dtype(dtype), default, name)
        resources.insertions.append(table.insert(tf.constant(keys), tf.constant(values)))
        return table

    table = resources.table(make)
    if not shape and not is_dense:
        return _find(d, table, x)
    found = table.lookup(tf.reshape(x, [-1]))
    return tf.ensure_shape(found, [None, *shape])
