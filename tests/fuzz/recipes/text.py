"""Recipes that move, change and read strings."""

import tensorflow as tf

from tests.fuzz.recipes import movement
from tests.fuzz.recipes.draw import recipe
from tests.support.harness import strings

# These take any dtype.
MOVEMENTS = (
    *(movement.transpose, movement.reshape, movement.cut, movement.split_and_join),
    *(movement.gather, movement.pad_or_repeat),
)
INTEGERS = (tf.int32, tf.int64)


def words(d, *ranks, **demands):
    return d.tensor(*ranks, dtypes=[tf.string], **demands)


def labels(d, *shape):
    return tf.constant(strings(*shape, words=d.pick(["", "a\0"], ["0"], ["b", "A", "é", "1"])))


@recipe()
def join_strings(d):
    x = words(d, 1, 2, 3)
    other = d.pick(x, x[::-1], tf.fill(tf.shape(x), labels(d)), tf.zeros_like(x))
    return d.pick(tf.concat, tf.stack)([x, other], d.axis(x))


@recipe()
def select_strings(d):
    x = words(d)
    return tf.where(d.pick(tf.equal(x, labels(d)), True, False), d.pick(labels(d), x[::-1]), x)


@recipe()
def pad_strings(d):
    x = words(d)
    for _ in range(d.number(1, 2)):
        x = tf.pad(x, d.rng.integers(0, 2, (x.shape.rank, 2)), constant_values=d.pick("", "0"))
    return x


@recipe()
def constant_strings(d):
    x = words(d, channels=True)
    return d.pick(
        lambda: tf.gather(labels(d, 2), tf.cast(tf.equal(x, ""), tf.int32)),
        lambda: tf.broadcast_to(labels(d, x.shape[-1]), tf.shape(x)),
        lambda: labels(d, 2, 3, 4),
    )()


@recipe()
def change_strings(d):
    x = words(d)
    return d.pick(lambda: tf.strings.lower(x), lambda: x + labels(d), lambda: x[:1] + x)()


@recipe()
def loop_over_strings(d):
    x, step = words(d), d.pick(lambda y: y[::-1], lambda y: y + "+", tf.identity)
    count = d.pick(2, tf.shape(x)[0])
    return d.pick(
        lambda: tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(y)), [0, x])[1],
        lambda: tf.map_fn(tf.strings.upper, x),
        lambda: tf.cond(tf.shape(x)[0] > 2, lambda: step(x), lambda: x),
    )()


@recipe(2)
def tokenize(d):
    x, separator = tf.reshape(words(d), [-1]), d.pick(None, None, ",", " ", "a", ",,")
    tokens = tf.strings.split(x, separator, d.pick(-1, -1, 1))
    widths, filler = d.pick(2, [1, 2]), d.pick(None, "#")
    return d.pick(
        lambda: tokens.to_tensor(d.pick("", "?")),
        lambda: tokens.to_tensor(shape=[None, 3]),
        lambda: tokens.values,
        lambda: tokens.row_lengths(),
        lambda: tf.strings.reduce_join(tokens, -1, separator="|"),
        lambda: tf.strings.ngrams(tokens, widths, pad_values=filler).to_tensor(),
    )()


@recipe(2)
def rewrite_strings(d):
    x = words(d)
    pattern = d.pick("a", "wo", ",,", "[a-c,]", r"\d", r"\s+", "[[:punct:]]", "[,a]+", "ï")
    return d.pick(
        lambda: tf.strings.regex_replace(
            x, pattern, d.pick("", " ", "aa"), d.chance(0.8) or pattern.endswith("+")
        ),
        lambda: d.pick(tf.strings.lower, tf.strings.upper)(x, d.pick("", "", "utf-8")),
        lambda: tf.strings.reduce_join(x, d.axes(x), d.chance(), d.pick("", ", ")),
        lambda: tf.strings.join([x, d.pick(x[::-1], labels(d)), x], d.pick("", "-")),
        lambda: tf.strings.strip(x),
        lambda: tf.unique(tf.reshape(x, [-1]))[d.number(0, 1)],
    )()


@recipe(2)
def between_strings_and_numbers(d):
    x, number = words(d), d.tensor(dtypes=INTEGERS)
    digits, buckets = tf.strings.as_string(number), d.pick(1, 2, 7, 1000, 2**31 + 11)
    return d.pick(
        lambda: digits,
        lambda: tf.strings.to_number(digits, d.pick(number.dtype, tf.float32)),
        lambda: tf.strings.to_hash_bucket_fast(d.pick(digits, digits, x), buckets),
        lambda: tf.strings.length(x, d.pick("BYTE", "UTF8_CHAR")),
        lambda: tf.strings.length(tf.gather(labels(d, 3), number % 3)),
        lambda: tf.strings.as_string(d.pick(number > 0, tf.argmax(number, d.axis(number)))),
        lambda: tf.cast(d.pick(tf.equal, tf.not_equal)(x, d.pick(labels(d), x[::-1])), tf.int32),
    )()
