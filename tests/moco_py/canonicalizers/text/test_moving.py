"""Strings through the ops that only move or compare values."""

import tensorflow as tf

from tests.support.harness import Cases, bools, ints, strings
from tests.support.tables import call, i32, i64

cases = Cases()
test_matches_tensorflow = cases.test()

LABELS = strings(20, seed=1)
NO_JOINS = {"tflite": "would join strings"}


def add(name, build, *others, **options):
    """On a matrix of strings with any number of rows."""
    first, second = ([strings(rows, 4), *others] for rows in (3, 2))
    cases.add(name, build, *first, also=[second], **options)


add("passed on", lambda x: [x, tf.constant(LABELS), tf.constant(""), tf.constant([""] * 3)])
cases.add(
    "scalar",
    lambda x: [x, x[None], tf.fill([2, 3], x), tf.equal(x, "a")],
    strings(),
    also=[[strings(words=[""])], [strings(words=["a\0"])]],
)
cases.add(
    "none",
    lambda x: [x, x[:1], tf.reshape(x, [-1, 1]), tf.equal(x, "a"), tf.constant([], tf.string)],
    strings(0),
    also=[[strings(2)]],
)
add("sizes", lambda x: [tf.shape(x), tf.size(x), tf.rank(x)])
add("reshapes", lambda x: [tf.reshape(x, [-1, 2]), x[:, None], tf.squeeze(x[:, :1], 1)])
add("slices", lambda x: [x[1], x[1, 2], x[::-1, 1::2], tf.slice(x, [1, 1], [-1, 2]), x[:, 4:]])
add("orders", lambda x: [tf.transpose(x), tf.reverse(x, [1]), tf.roll(x, 1, 1)])
add("splits", lambda x: [*tf.split(x, [1, 3], 1), *tf.unstack(x, axis=1)])
add("repeats", lambda x: [tf.tile(x, [2, 3]), tf.broadcast_to(x[0], [2, 4]), tf.repeat(x, 2, 1)])
add("joined with itself", lambda x: [tf.concat([x, x[:1]], 0), tf.stack([x[:, 0], x[:, 2]], 1)])
add("mirrored", lambda x: tf.pad(x, [[1, 0], [2, 1]], "REFLECT", ""))
add(
    "gathers",
    lambda x, i: [tf.gather(x, i), tf.gather(x, i, axis=1), tf.gather_nd(x, i)],
    i32([[1, 0], [0, 1], [1, 1]]),
)
add(
    "gathers by row",
    lambda x: tf.gather(x, tf.shape(x)[:1] + tf.zeros_like(x[:, :1], "int32"), batch_dims=1),
)
add(
    "compares",
    lambda x: [
        tf.equal(x, "a"),
        tf.not_equal(x, ""),
        tf.equal(x, x[:, :1]),
        tf.equal(x, LABELS[:4]),
        tf.equal(x, b"a\0"),
    ],
)
add("zeros", lambda x: [tf.zeros_like(x), tf.zeros(tf.shape(x), tf.string)])
add(
    "joins",
    lambda x, y: [tf.concat([x, y], 0), tf.stack([x[0], y[0], LABELS[:4]], 1)],
    strings(1, 4, seed=2),
    refused=NO_JOINS,
)
add(
    "joined only to be compared",
    lambda x, y: [
        tf.equal(tf.concat([x, y], 0)[1:], "a"),
        tf.not_equal(tf.pad(tf.where(tf.equal(x, y), "same", x), [[1, 0], [0, 1]]), ""),
    ],
    strings(1, 4, seed=2),
)
add(
    "joined, compared and given out",
    lambda x: [joined := tf.concat([x, LABELS[None, :4]], 0), tf.equal(joined, "a")],
    refused=NO_JOINS,
)
add(
    "selects",
    lambda x: [
        tf.where(tf.equal(x, ""), "none", x),
        call("Select", tf.equal(x[:, 0], ""), x, x[::-1]),
    ],
    refused=NO_JOINS,
)
add(
    "pads",
    lambda x: [tf.pad(x, [[1, 0], [0, 2]], constant_values=fill) for fill in ("", b"a\0", x[0, 0])],
    refused=NO_JOINS,
)
add(
    "scatters",
    lambda x: tf.tensor_scatter_nd_update(x, [[1], [0]], LABELS[:8].reshape(2, 4)),
    refused=NO_JOINS,
)
cases.add(
    "sparse to dense",
    lambda at, x: [call("SparseToDense", at, i64([2, 3]), x, default) for default in ("", "?")],
    i64([[0, 1], [1, 0], [1, 2]]),
    strings(3),
    refused=NO_JOINS,
)
cases.add(
    "unique",
    tf.unique,
    strings(30),
    also=[[strings(3)]],
    refused={"tflite": "no kernel for string"},
)
cases.add(
    "labels",
    lambda i, c: [
        tf.gather(LABELS, i),
        tf.gather(LABELS.reshape(10, 2), i),
        tf.gather(LABELS, i[0, 0]),
        tf.where(c, tf.gather(LABELS, i), "other"),
        tf.where(c, "yes", "no"),
        tf.concat([tf.gather(LABELS, i), tf.gather(LABELS[::-1], i)], 1),
        tf.tile(LABELS[None], [tf.shape(i)[0], 1]),
        tf.one_hot(i, 3, "on", "off"),
    ],
    ints(2, 3, low=0),
    bools(3),
    also=[[ints(4, 3, low=0), bools(3, seed=1)]],
)
add("cond", lambda x: tf.cond(tf.shape(x)[0] > 2, lambda: x[0], lambda: tf.constant(LABELS[:4])))
add(
    "loop",
    lambda x, n: tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, tf.roll(y, 1, 1)), [0, x]),
    i32(3),
)
add("map_fn", lambda x: tf.map_fn(lambda row: row[::-1], x), refused=NO_JOINS)
add(
    "map_fn to numbers",
    lambda x: tf.map_fn(lambda row: tf.equal(row, "a"), x, fn_output_signature=tf.bool),
)
