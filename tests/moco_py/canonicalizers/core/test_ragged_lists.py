import numpy as np
import tensorflow as tf

from tests.support.harness import Cases, floats, ints
from tests.support.stand_ins import assert_refused
from tests.support.tables import i32, i64

cases = Cases()

UNEVEN = floats(6, 2), i64([0, 3, 0, 1, 2, 0]), i64([0, 2, 2, 6])
OTHERS = [(floats(4, 2), i64([1, 1, 2]), i64([0, 1, 3])), (floats(0, 2), i64([0]), i64([0, 1]))]


def on_rows(build):
    """`build` gets a ragged tensor of pairs, and the same rows in groups."""

    def components(values, lengths, groups):
        rows = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
        nested = tf.RaggedTensor.from_row_splits(rows, groups, validate=False)
        return tf.nest.flatten(build(rows, nested), expand_composites=True)

    return components


def to_dense(rows, nested):
    return [
        tf.map_fn(lambda row: tf.reduce_sum(row, 0), rows, fn_output_signature=tf.float32),
        tf.map_fn(lambda group: group.nrows(), nested, fn_output_signature=tf.int64),
    ]


def to_ragged(rows, nested):
    return [
        tf.map_fn(lambda row: tf.concat([row, -row[:1]], 0), rows),
        tf.map_fn(lambda group: group * 2, nested),
    ]


def nested_maps(_, nested):
    return tf.map_fn(lambda group: tf.map_fn(lambda row: tf.cumsum(row), group), nested)


def through_variants(rows, nested):
    return [
        tf.RaggedTensor._from_variant(x._to_variant(is_batched), x.dtype, x.ragged_rank)
        for x in (rows, nested)
        for is_batched in (False, True)
    ]


for build in (to_dense, to_ragged, through_variants):
    cases.add(build.__name__, on_rows(build), *UNEVEN, also=OTHERS)
for build in (to_dense, to_ragged):
    cases.add(f"{build.__name__} of known sizes", on_rows(build), *UNEVEN)
    cases.add(
        f"{build.__name__} in TF1", on_rows(build), *UNEVEN, also=OTHERS, v1_control_flow=True
    )
# TensorFlow itself fails on a group without rows.
cases.add("nested", on_rows(nested_maps), *UNEVEN[:2], i64([0, 2, 3, 6]), also=OTHERS[:1])


def from_dense(x):
    signature = tf.RaggedTensorSpec([None], x.dtype, ragged_rank=0)
    positives = tf.map_fn(lambda row: row[row > 0], x, fn_output_signature=signature)
    return positives.row_splits, positives.to_tensor()


def ranges(counts):
    signature = tf.RaggedTensorSpec([None], tf.int32, 0, row_splits_dtype=tf.int32)
    return tf.nest.flatten(tf.map_fn(tf.range, counts, fn_output_signature=signature), True)


def resized(pixels, heights):
    images = tf.RaggedTensor.from_row_lengths(pixels, heights, validate=False)
    return tf.image.resize(images, [2, 3])


cases.add("from dense", from_dense, ints(3, 4), also=[(ints(2, 5),), (np.zeros((1, 2), "int32"),)])
cases.add("ranges", ranges, i32([2, 0, 3]), also=[(i32([1]),), (i32([]),)])
cases.add("images of different heights", resized, floats(7, 4, 3), i64([3, 4]))

test_matches_tensorflow = cases.test()


def test_other_variants_in_a_list_are_refused():
    def lists_in_a_list(x):
        inner = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=i32([]))
        outer = tf.TensorArray(tf.variant, 1).write(0, inner)
        return tf.raw_ops.TensorListLength(input_handle=outer.read(0))

    assert_refused("TensorListSetItem.*reads a tensor list", lists_in_a_list, floats(3))
