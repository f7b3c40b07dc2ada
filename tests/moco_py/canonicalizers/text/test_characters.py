"""Changing, measuring, writing and reading each string by itself."""

import sys

import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical.ir.strings import as_strings
from tests.support.harness import Cases, bools, floats, ints, strings, trace
from tests.support.runtimes import deploy
from tests.support.strings import ANY_BYTES, NOT_IN_TFLITE, only_interpreted
from tests.support.tables import INF, NAN, call

cases = Cases()
test_matches_tensorflow = cases.test()

LABELS = strings(10, seed=1)

cases.add(
    "ASCII case",
    lambda x: [
        tf.strings.lower(x),
        tf.strings.upper(x),
        tf.strings.lower(tf.strings.reduce_join(x)),
    ],
    strings(5, 4),
    also=[[strings(0, 2)], [strings(2, 0)], [strings(1, 1, words=["İKΣ😀Q\0Z"])]],
    refused=NOT_IN_TFLITE,
)
cases.add(
    "Unicode case",
    lambda x: [tf.strings.lower(x, "utf-8"), tf.strings.upper(x, "utf-8")],
    as_strings([*ANY_BYTES, "ΟΔΟΣ Σ ΑΣ.", "İstanbul straße ﬁn ǅ"]),
    refused=only_interpreted("by Unicode's rules"),
)
cases.add(
    "lengths and strip",
    lambda x: [tf.strings.length(x), tf.strings.length(x, "UTF8_CHAR"), tf.strings.strip(x)],
    as_strings([*ANY_BYTES, "\v\f a b\x1c\xa0 \r\n"]),
    refused=only_interpreted("has no operator"),
)
cases.add(
    "of labels, which need no kernel",
    lambda i, c: [
        tf.strings.length(tf.gather(LABELS, i)),
        tf.strings.upper(tf.where(c, tf.gather(LABELS, i), "né"), "utf-8"),
        tf.strings.strip(tf.pad(tf.gather(LABELS, i), [[1, 0], [0, 1]], constant_values=" a ")),
        tf.strings.length(tf.transpose(tf.gather(LABELS, i))[1:]),
        "label " + tf.gather(LABELS, i) + ".",
        tf.strings.to_number(tf.gather(["1.5", "-2"], i % 2)),
        tf.as_string(c, width=7),
    ],
    ints(2, 3, low=0),
    bools(3),
    also=[[ints(4, 3, low=0), bools(3, seed=1)]],
)
cases.add(
    "of positions, which need no kernel",
    lambda x: [
        tf.as_string(tf.argmax(x, 1)[:, None]),
        "class " + tf.as_string(tf.cast(tf.argmin(x, 1), tf.int32), width=3, fill="0"),
        tf.as_string(tf.math.top_k(x, 12).indices),
    ],
    floats(5, 12),
    also=[[floats(1, 12)]],
)
cases.add(
    "of the largest integers, which are no positions",
    lambda n: tf.as_string(tf.math.top_k(n, 2).values),
    ints(2, 3),
    refused=NOT_IN_TFLITE,
)
cases.add(
    "of positions along an axis of unknown length",
    lambda x: tf.as_string(tf.argmax(x, 1)),
    floats(2, 3),
    also=[[floats(2, 12)]],
    refused=NOT_IN_TFLITE,
)

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]


def extremes(dtype):
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 7, 100], dtype)


cases.add(
    "integers as strings",
    lambda *xs: list(map(tf.as_string, xs)),
    *map(extremes, INTEGERS),
    refused=NOT_IN_TFLITE,
)
FORMATS = [{"width": 9, "fill": fill} for fill in ("", " ", "+", "-", "0", "#")]
FLOAT_FORMATS = [
    *({}, {"shortest": True}, {"scientific": True}, {"precision": 0, "fill": "#"}),
    *({"shortest": True, "precision": 3}, {"scientific": True, "precision": 20}),
]
SPECIAL = [0, -0.0, 0.5, 1.5, 2.5, 1e-7, 60000, INF, -INF, NAN, -NAN]
cases.add(
    "formats",
    lambda text, signed, unsigned, *reals: [
        *(tf.as_string(x, **one) for x in (text, signed, unsigned, *reals) for one in FORMATS),
        *(tf.as_string(x, **one) for x in reals for one in FLOAT_FORMATS),
        tf.as_string(text, width=3, precision=2),
        tf.as_string(text, precision=2),
    ],
    as_strings(ANY_BYTES),
    extremes("int64"),
    extremes("uint8"),
    *(np.array([*SPECIAL, *floats(5)], dtype) for dtype in ("float16", "float32", "float64")),
    refused=only_interpreted("has a format"),
)

NUMBER_TYPES = [tf.int32, tf.int64, tf.uint32, tf.uint64, tf.float32, tf.float64]
REALS = ["1.", "-.5", "1e3", "+2.5E-2", "0x1.8p3", "-0X10", "-Infinity", "inf", "NaN", "nan(1)"]
cases.add(
    "numbers",
    lambda counts, reals, ends: [
        *(tf.strings.to_number(counts, dtype) for dtype in NUMBER_TYPES),
        *(tf.strings.to_number(reals, dtype) for dtype in (tf.float32, tf.float64)),
        tf.strings.to_number(ends[:2], tf.int32),
        tf.strings.to_number(ends[:4], tf.int64),
        call("StringToNumber", ends[4], out_type=tf.uint64),
    ],
    as_strings([["0", "007", "+12"], [" 3 ", "\t4\r\n", "0" * 40 + "5"]]),
    as_strings(REALS),
    as_strings([str(n) for n in (-(2**31), 2**31 - 1, -(2**63), 2**63 - 1, 2**64 - 1)]),
    refused=NOT_IN_TFLITE,
)


def test_floats_are_rounded_once():
    """The first two are a hair from halfway between two floats, and a double is just that."""
    near_ties = ["1.00000005960464477539062500001", "1.00000017881393432617187499999"]
    x = as_strings(
        [*near_ties, "1.000000059604644775390625", "1e50", "-1e400", "1e-45", "0x1p9999"]
    )
    model = trace(tf.strings.to_number, x)
    (got,) = canonical.run(model.convert().graph, model.samples[0]).values()
    np.testing.assert_array_equal(got, model.answers[0][0])


@pytest.mark.parametrize("target", ["canon", "onnx"])
@pytest.mark.parametrize(
    ("dtype", "texts"),
    [
        (tf.float32, ["", "1a", "1,5", "1_0", "1e", "0x", "+-1", "1\0", "١"]),
        (tf.int32, ["1.5", "1e3", "0x10", "- 1", "2147483648"]),
        (tf.uint64, ["-1", "18446744073709551616"]),
    ],
)
def test_what_is_no_number_fails_as_in_tensorflow(target, dtype, texts):
    model = trace(lambda x: tf.strings.to_number(x, dtype), as_strings(["1"]))
    run = deploy(model.convert(target).graph, target)
    for text in texts:
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.strings.to_number(text, dtype)
        with pytest.raises(canonical.RunError):
            run({"x0:0": as_strings([text])})


def test_every_letter_that_python_knows_changes_case_as_in_tensorflow():
    letters = [c for c in map(chr, range(1, sys.maxunicode)) if c.lower() != c or c.upper() != c]
    x = as_strings(letters)
    trace(lambda x: [tf.strings.lower(x, "utf-8"), tf.strings.upper(x, "utf-8")], x).compare()
