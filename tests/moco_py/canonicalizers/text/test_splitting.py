"""Splitting strings, and replacing parts of them."""

import re
import string

import pytest
import tensorflow as tf

import canonical
from canonical.ir.strings import as_strings
from tests.support.harness import Cases, strings, trace
from tests.support.strings import ANY_BYTES, NOT_IN_TFLITE, only_interpreted, texts
from tests.support.tables import call

cases = Cases()
test_matches_tensorflow = cases.test()

TEXTS = texts(60, [*"aa,,;é\0\x1c\xa0", *string.whitespace])
OTHER_SIZES = [[strings(0)], [as_strings(["", ""])], [as_strings([" "])]]

cases.add(
    "at a separator",
    lambda x: [
        call("StringSplitV2", x, separator, maxsplit=limit)
        for separator, limit in [(",", -1), ("aa", -1), ("é", -1), (",", 1), ("\0", 2), (",", 0)]
    ],
    TEXTS,
    also=OTHER_SIZES,
    refused=NOT_IN_TFLITE,
)
cases.add(
    "at whitespace",
    lambda x: [
        call("StringSplitV2", x, ""),
        tf.strings.split(x).to_tensor("none", shape=[None, 3]),
    ],
    TEXTS,
    also=OTHER_SIZES,
    refused=NOT_IN_TFLITE,
)
cases.add(
    "at whitespace, up to a limit",
    lambda x: [call("StringSplitV2", x, "", maxsplit=limit) for limit in (0, 1, 2)],
    TEXTS,
    refused=only_interpreted("has a limit and several separators"),
)
cases.add(
    "at any of some bytes",
    lambda x: [
        call("StringSplit", x, delimiter, skip_empty=skips)
        for delimiter in (",", ";, ;")
        for skips in (True, False)
    ],
    TEXTS,
    also=OTHER_SIZES,
    refused=NOT_IN_TFLITE,
)
cases.add(
    "within characters",
    lambda x: [
        *(call("StringSplit", x, "", skip_empty=skips) for skips in (True, False)),
        call("StringSplit", x, "ï"),
        call("StringSplitV2", x, b"\x9d"),
    ],
    as_strings(ANY_BYTES),
    refused=only_interpreted("cuts between bytes"),
)
cases.add(
    "and joined again",
    lambda x: tf.strings.reduce_join(tf.strings.split(x, ","), 1, separator=" "),
    TEXTS,
    refused=NOT_IN_TFLITE,
)
cases.add(
    "replacing",
    lambda x: [
        tf.strings.regex_replace(x, "aa", "a"),
        tf.strings.regex_replace(x[0], ",", r"\\"),
        tf.strings.regex_replace(x, "a", "é", replace_global=False),
        tf.strings.regex_replace(x, "[é;]", ";;"),
        tf.strings.regex_replace(x, "[ ,]+", "_"),
        tf.strings.regex_replace(x, tf.constant("a+"), tf.constant("")),
    ],
    TEXTS.reshape(-1, 2),
    also=[[strings(1, 2, words=[""])]],
    refused=NOT_IN_TFLITE,
)

PLAIN_PATTERNS = [
    *(r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']', f"[{re.escape(string.punctuation)}]"),
    *("<br />", r"\.\x41\t", "a]}", r"\s+", r"\d", r"\++", "é+", "[[:punct:]]", r"[\s[:digit:]]"),
    *(
        "[[:space:]]",
        "[a-c-e]",
        "[-a]",
        "[a-]",
        "[a^]",
        "[[a]",
        "[à-ü]",
        r"[\d-z]",
        "[.]",
        r"[\--0]",
    ),
]


def test_plain_patterns_match_what_re2_matches():
    every_character = "".join(map(chr, range(300)))
    x = as_strings([every_character, "a<br />.A\ta]}++éé  \v1", *ANY_BYTES])
    trace(lambda x: [tf.strings.regex_replace(x, p, "·") for p in PLAIN_PATTERNS], x).compare()


@pytest.mark.parametrize(
    "pattern",
    ["", ".", "a*", "ab+", "a+?", "a|b", "(a)", "^a", "a$", "a{2}", "[^a]", "[]a]", "[a]b", r"\w",
     r"\ba", r"\pL", r"\xe9", r"\1", "(?i)a", "[[:alpha:]]", "[a][b]", "[一-龥]"],
)  # fmt: skip
def test_other_patterns_are_refused(pattern):
    model = trace(lambda x: call("StaticRegexReplace", x, pattern, ""), strings(2))
    with pytest.raises(canonical.UnsupportedError, match="is not plain text or a short list"):
        model.convert()


def test_a_rewrite_with_groups_is_refused():
    model = trace(lambda x: tf.strings.regex_replace(x, "[.!]", r" \0 "), strings(2))
    with pytest.raises(canonical.UnsupportedError, match=r"its rewrite .* is not plain text"):
        model.convert()
