import tensorflow as tf

from tests.support.harness import Cases, floats
from tests.support.tables import call, each, f32, i32, i64

cases = Cases()


def add(name, build):
    """`build` gets a ragged tensor of pairs, and the same rows in groups."""

    def on_rows(values, lengths, groups):
        rows = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
        nested = tf.RaggedTensor.from_row_splits(rows, groups, validate=False)
        return tf.nest.flatten(build(rows, nested), expand_composites=True)

    first = floats(6, 2), i64([0, 3, 0, 1, 2, 0]), i64([0, 2, 2, 6])
    cases.add(name, on_rows, *first, also=[(floats(4, 2), i64([1, 1, 2]), i64([0, 1, 3]))])


def by_row_ids(rows):
    return tf.RaggedTensor.from_value_rowids(
        rows.values, rows.value_rowids(), rows.nrows(), validate=False
    )


add("dense", lambda rows, nested: [rows.to_tensor(), nested.to_tensor([7.0, 8.0])])
add("cropped", lambda rows, _: [rows.to_tensor(shape=s) for s in ([2, 2, 2], [None, 4, None])])
add("dense from ids", lambda rows, nested: [by_row_ids(x).to_tensor(-1.0) for x in (rows, nested)])
add("sparse", lambda rows, nested: [rows.to_sparse(), nested.to_sparse()])
add(
    "gather", lambda rows, nested: [tf.gather(rows, [[2, 1], [1, 0]]), tf.gather(nested, [1, 0, 0])]
)
add("mean", lambda rows, _: tf.reduce_mean(rows, axis=0))
cases.add("ranges", each("RaggedRange"), i32([0, 5, 2, 3]), i32([3, 0, 2, 1]), i32([2, -2, 1, 1]))
cases.add("ranges of floats", each("RaggedRange", Tsplits="int32"), f32(0.5), f32([2, 1]), f32(0.4))

test_matches_tensorflow = cases.test()
cases.add(
    "bincount",
    lambda splits, ids, weights: [
        call("RaggedBincount", splits, ids, 4, given, binary)
        for given, binary in [(weights, False), (f32([]), False), (f32([]), True)]
    ],
    i64([0, 0, 4, 7]),
    i32([1, 3, 1, 9, 0, 4, 0]),
    floats(7),
    also=[[i64([0, 0]), i32([]), floats(0)]],
)
