import random

import numpy as np
import tensorflow as tf

from tests.support.harness import Cases, bools, floats, ints, trace
from tests.support.tables import call, each, i32, i64

cases = Cases()

x, other = floats(3, 4, 5), floats(5, 3, 4)


def random_index(rng):
    def bound():
        return rng.choice([None, None, *range(-6, 7)])

    entries = [
        rng.randrange(-3, 3)
        if rng.random() < 0.25
        else slice(bound(), bound(), rng.choice([1, 1, 2, -1, -3]))
        for _ in range(rng.randint(1, 3))
    ]
    for extra in (None, None, ...):
        if rng.random() < 0.3:
            entries.insert(rng.randint(0, len(entries)), extra)
    return tuple(entries)


INDEXES = [random_index(random.Random(seed)) for seed in range(60)]


def updated(x, index):
    """x with one slice negated, and that slice in place among zeros."""
    part = x[index]
    masks = {name: part.op.get_attr(name) for name in part.op.node_def.attr if "mask" in name}
    spec = part.op.inputs[1:]
    return [
        call("TensorStridedSliceUpdate", x, *spec, -part, **masks),
        call("StridedSliceGrad", tf.shape(x), *spec, part, **masks),
    ]


def by_size(x):
    specs = [([0, 1, 2], [-1, 2, 1]), ([3, 0, 0], [0, -1, -1]), (i64([0, 0, 0]), i64([-1, -1, -1]))]
    return [tf.slice(x, *spec) for spec in specs]


cases.add("random", lambda x: [x[index] for index in INDEXES], x)
cases.add("random on unknown sizes", lambda x: [x[index] for index in INDEXES], x, also=[(other,)])
cases.add("updates", lambda x: [updated(x, index) for index in INDEXES[:12]], x)
cases.add("updates on unknown sizes", lambda x: updated(x, np.s_[1:, -1, ::-2]), x, also=[(other,)])
cases.add(
    "an update that broadcasts",
    lambda x, y: call("TensorStridedSliceUpdate", x, [1], [3], [1], y),
    *(x, floats(5)),
)
cases.add("flags", lambda x: [x[1:, ::-1], x[0], tf.reverse(x, [0])], bools(3, 2))
cases.add("empty", lambda x: [x[1:, 0], x[::-1], tf.reverse(x, [0, 1])], ints(0, 2))
cases.add("scalar", lambda x: [x[None], x[...], tf.reverse(x, i32([]))], floats())
cases.add("far bounds", lambda x: call("StridedSlice", x, *i64([[-(2**40)], [2**40], [2]])), x)
cases.add("by size", by_size, x)
cases.add("by size on unknown sizes", lambda x: by_size(x)[::2], x, also=[(other,)])
cases.add(
    "fed sizes",
    each("Slice"),
    *(x, i32([0, 1, 2]), i32([2, -1, 3])),
    also=[(x, i32([2, 0, 0]), i32([-1, 4, 1]))],
)
cases.add(
    "fed bounds",
    lambda x, m, n: [x[m:n], x[:, n:m:-1], x[m], x[..., n], x[m:]],
    *(x, i32(0), i32(2)),
    also=[(x, i32(-3), i32(-1)), (other, i32(1), i32(3))],
)
cases.add(
    "fed steps",
    lambda x, n: [x[::n], x[1::n], x[-2::n], x[:3:n], x[-9 :: abs(n)]],
    *(floats(6), i32(2)),
    also=[(floats(6), i32(-1)), (floats(7), i32(-3))],
)
cases.add(
    "reversals",
    lambda x: [tf.reverse(x, [-1, 0]), call("Reverse", x, [False, True, True])],
    x,
    also=[(other,)],
)
cases.add("fed reversal", each("ReverseV2"), x, i32([0, -1]), also=[(x, i32([1, 0]))])
cases.add(
    "sequences",
    lambda x, lengths: [
        tf.reverse_sequence(x, lengths, seq_axis=2, batch_axis=0),
        tf.reverse_sequence(x, tf.cast([3, 1, 0, 2], "int64"), seq_axis=0, batch_axis=1),
    ],
    *(x, i32([5, 0, 2])),
)


def reversed_whole(x):
    return tf.reverse_sequence(x, tf.fill(tf.shape(x)[:1], tf.shape(x)[2]), seq_axis=2)


def reversed_by_other_sizes(x):
    rows, steps = tf.shape(x)[:1], tf.shape(x)[2]
    lengths = [
        tf.fill(rows, 2),
        tf.fill(rows, steps - 1),
        tf.fill(rows, tf.cast(x[0, 0, 0] > 9, "int32")),
    ]
    return [tf.reverse_sequence(x, one, seq_axis=2) for one in lengths]


test_matches_tensorflow = cases.test()


def test_only_whole_sequences_are_reversed_by_a_slice():
    sizes = {"also": [[floats(2, 4, 3)]]}
    assert trace(reversed_whole, floats(3, 4, 5), **sizes).check().ops == {"Slice": 1}
    assert (
        trace(reversed_by_other_sizes, floats(3, 4, 5), **sizes).check().ops["ReverseSequence"] == 3
    )
