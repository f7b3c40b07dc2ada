"""Reads of tables, in graphs that run the initializer on their way."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical.ir.strings import as_strings
from tests.support.harness import Cases, bools, ints, strings, trace, v1, weights

cases = Cases()
test_matches_tensorflow = cases.test()

WORDS = ["a", "", "naïve", "two words", "東京"]
IDS = np.array([4, -3, 2**40, 0, 7])
SOME_IDS = ints(4, 9, dtype="int64")


def filled(keys, values, default):
    """Call it within the graph, and read the table under its initializer."""
    initializer = tf.lookup.KeyValueTensorInitializer(keys, values)
    return v1.lookup.StaticHashTable(initializer, default)


def finding(keys, values, default):
    def build(x):
        table = filled(keys, values, default)
        with tf.control_dependencies([table.initializer]):
            return table.lookup(x), table.size()

    return build


for name, values, default in [
    ("i64", IDS, -1),
    ("i32", np.int32([5, -1, 0, 9, 2]), 77),
    ("f32", weights(5), np.float32(0.5)),
    ("bool", np.array([True, False, True, True, False]), True),
    ("string", WORDS[::-1], "?"),
]:
    cases.add(
        f"words to {name}", finding(WORDS, values, default), strings(3, 5), also=[[strings(1, 2)]]
    )
    if name != "bool":
        cases.add(f"ids to {name}", finding(IDS, values, default), SOME_IDS)
cases.add("i32 keys", finding(np.int32([3, -2, 8]), weights(3), np.float32(-1)), ints(20))
cases.add("one word", finding(WORDS, IDS, -1), as_strings("naïve"))
cases.add("a key twice", finding(np.int64([1, 2, 1]), ["x", "y", "x"], ""), SOME_IDS)


def computed_contents(x):
    return finding(tf.range(5, dtype=tf.int64) * -2, tf.strings.as_string(tf.range(5)), "")(x)


def default_at_run_time(x, default):
    table = filled(IDS, weights(5), np.float32(0))
    with tf.control_dependencies([table.initializer]):
        return tf.raw_ops.LookupTableFindV2(
            table_handle=table.resource_handle, keys=x, default_value=default
        )


def first_version(x):
    table = tf.raw_ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
    with tf.control_dependencies(
        [tf.raw_ops.InitializeTable(table_handle=table, keys=WORDS, values=IDS)]
    ):
        found = tf.raw_ops.LookupTableFind(table_handle=table, keys=x, default_value=IDS[0])
        return found, tf.raw_ops.LookupTableSize(table_handle=table)


def keys_from_another_table(x):
    (ids, _) = finding(WORDS, IDS, -1)(tf.constant(WORDS[1:4]))
    return finding(ids, weights(3), np.float32(9))(x)


cases.add("computed contents", computed_contents, SOME_IDS)
cases.add("default at run time", default_at_run_time, SOME_IDS, weights())
cases.add("first version", first_version, strings(9))
cases.add("keys from another table", keys_from_another_table, SOME_IDS)


def in_control_flow(x, flag):
    words, ids = filled(WORDS, IDS, -1), filled(IDS, IDS[::-1].copy(), 4)
    with tf.control_dependencies([words.initializer, ids.initializer]):
        x, flag = tf.identity(x), tf.identity(flag)
        start = tf.cond(flag, lambda: words.lookup(x), lambda: ids.lookup(words.lookup(x) + 1))
        return tf.while_loop(
            lambda n, y: n < ids.size(),
            lambda n, y: (n + 2, ids.lookup(y) + words.lookup(x) % 2),
            (tf.constant(0, tf.int64), start),
        )[1]


for is_v1 in (False, True):
    cases.add(
        f"in control flow, v1={is_v1}",
        in_control_flow,
        strings(12),
        np.array(True),
        also=[[strings(5), np.array(False)]],
        v1_control_flow=is_v1,
    )


def test_a_lookup_of_constants_is_folded():
    model = trace(lambda x: x + finding(WORDS, IDS, -1)(tf.constant("a"))[0], SOME_IDS)
    assert model.check().ops == {"Add": 1}


def test_a_table_survives_a_change_of_precision():
    model = trace(finding(IDS % 100, IDS % 7, -1), SOME_IDS)
    graph = model.convert(ConvertPrecision="i64:i32").graph
    got = canonical.run(graph, {"x0:0": SOME_IDS.astype("int32")})["y0:0"]
    np.testing.assert_array_equal(got, model.answers[0][0].astype("int32"), strict=True)
    with pytest.raises(canonical.UnsupportedError, match=f"holds {2**40}"):
        trace(finding(IDS, IDS % 7, -1), SOME_IDS).convert(ConvertPrecision="i64:i32")


def choosing_a_table(x, flag):
    first, second = (filled(IDS, values, -1).resource_handle for values in (IDS, -IDS))
    table = tf.cond(flag, lambda: first, lambda: second)
    return tf.raw_ops.LookupTableFindV2(table_handle=table, keys=x, default_value=IDS[0])


@pytest.mark.parametrize(
    "build, reason",
    [
        (choosing_a_table, "passes values of different kinds"),
        (
            lambda x, _: finding(np.int64([1, 1]), np.int64([2, 3]), 0)(x),
            "two values for the key 1",
        ),
        (lambda x, _: finding(x[0], x[1], 0)(x), "needs its input '.*' to be constant"),
        (lambda x, _: filled(IDS, IDS, 0).export(), "LookupTableExportV2"),
    ],
)
def test_refusals(build, reason):
    with pytest.raises(canonical.UnsupportedError, match=reason):
        trace(build, SOME_IDS, bools()).convert()
