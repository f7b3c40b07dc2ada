"""Joining strings."""

import tensorflow as tf

from canonical.ir.strings import as_strings
from tests.support.harness import Cases, ints, strings
from tests.support.strings import NOT_IN_TFLITE
from tests.support.tables import call, i64

cases = Cases()
test_matches_tensorflow = cases.test()

cases.add(
    "element by element",
    lambda x, y: [
        x + y,
        call("Add", y, x),
        tf.strings.join([x]),
        tf.strings.join([x, "-", x]),
        tf.strings.join(["<", x, x[::-1], y[0]], "·\0"),
    ],
    strings(3, 4),
    strings(4),
    also=[[strings(0, 4), strings(4)]],
    refused=NOT_IN_TFLITE,
)
cases.add(
    "along axes",
    lambda x: [
        *(
            tf.strings.reduce_join(x, axes, separator=", ")
            for axes in (0, -1, [0, 2], [2, 0], None)
        ),
        tf.strings.reduce_join(x, [1, 0], keepdims=True),
        call("ReduceJoin", x, tf.constant([], tf.int32), separator="+"),
    ],
    strings(3, 2, 4),
    also=[[strings(1, 2, 1)], [strings(0, 2, 3)], [strings(2, 2, 0)]],
    refused=NOT_IN_TFLITE,
)
cases.add(
    "by segment",
    lambda x, ids: [
        tf.strings.unsorted_segment_join(x, ids, 5, "-"),
        tf.strings.unsorted_segment_join(x[:, 0], ids, 4),
        tf.strings.unsorted_segment_join(x, tf.stack([ids, ids[::-1]], 1), 4, "+\0+"),
    ],
    strings(9, 2, words=["", "", "a", "bé"]),
    ints(9, low=0, high=3),
    also=[[strings(2, 2), ints(2, low=0, high=3)]],
    refused=NOT_IN_TFLITE,
)


def ngrams(tokens, splits, widths, padding, keeps_short):
    return call("StringNGrams", tokens, splits, "|", widths, "<", ">", padding, keeps_short)


cases.add(
    "n-grams",
    lambda *rows: [
        ngrams(*rows, [1, 2], 0, False),
        ngrams(*rows, [3, 1], -1, False),
        ngrams(*rows, [4], 1, False),
        ngrams(*rows, [6, 5], 1, True),
    ],
    as_strings(list("abcdefghi")),
    i64([0, 0, 1, 3, 3, 9]),
    also=[[strings(0), i64([0, 0])], [strings(0), i64([0])]],
    refused=NOT_IN_TFLITE,
)
