"""Hash buckets and crosses."""

import numpy as np
import tensorflow as tf

from canonical.ir.strings import as_strings
from tests.support.harness import Cases, bools, ints, strings
from tests.support.strings import NOT_IN_TFLITE, only_interpreted
from tests.support.tables import call, i64

cases = Cases()
test_matches_tensorflow = cases.test()

NO_HASH = only_interpreted("only unsalted hashes of integers")
MAX_BUCKETS = 2**63 - 1


def buckets(x, count):
    return [
        call("StringToHashBucket", x, count),
        call("StringToHashBucketFast", x, count),
        call("StringToHashBucketStrong", x, count, [133, -(2**62)]),
    ]


rng = np.random.default_rng(0)
cases.add(
    "of every length",
    lambda x: [buckets(x, count) for count in (1, 1000, MAX_BUCKETS)],
    as_strings(
        [[rng.bytes(length), rng.bytes(length)] for length in (*range(131), 192, 193, 1000)]
    ),
    also=[[strings(0, 2)]],
    refused=NO_HASH,
)
cases.add(
    "of labels",
    lambda i: buckets(tf.gather(strings(10), i), 1000),
    ints(2, 3, low=0),
)


def integers_of_every_length(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    magnitudes = [n for k in range(19) for n in (10**k - 1, 10**k, 7**k * 3 ** (k // 2))]
    numbers = [n for m in magnitudes for n in (m, -m) if low <= n <= high]
    return np.array([*numbers, low, high], dtype)


cases.add(
    "of integers",
    lambda x, y, z: [
        call("StringToHashBucketFast", tf.as_string(x), MAX_BUCKETS),
        call("StringToHashBucketFast", tf.as_string(y)[::-1, None], 1000),
        call("StringToHashBucketFast", tf.as_string(z), 7),
    ],
    integers_of_every_length("int64"),
    integers_of_every_length("int32"),
    np.uint8(200),
    also=[[ints(500, low=-(2**63), high=2**63 - 1, dtype="int64"), ints(1), np.uint8(0)]],
)
cases.add(
    "of padded or salted integers",
    lambda x: [
        call("StringToHashBucketFast", tf.as_string(x, width=4), 10),
        call("StringToHashBucketStrong", tf.as_string(x), 10, [1, 2]),
    ],
    ints(4),
    refused=only_interpreted("only unsalted hashes|has a format"),
)


def sparse(values, mask):
    places = tf.where(mask)
    return tf.SparseTensor(places, tf.gather_nd(values, places), tf.shape(mask, tf.int64))


def parts(*tensors):
    return [(x.indices, x.values, x.dense_shape) for x in tensors]


def cross_feeds(draw, rows):
    return [draw(rows, 3), ints(rows, 2, dtype="int64") * i64(10**17), bools(rows, 3)]


def add_cross(name, build, draw, **options):
    cases.add(name, build, *cross_feeds(draw, 6), also=[cross_feeds(draw, 1)], **options)


def hashed_crosses(x, y, mask):
    return parts(
        tf.sparse.cross_hashed([y, sparse(x, mask), x], 1000), tf.sparse.cross_hashed([x], 0, 5)
    )


add_cross("crossed integers", hashed_crosses, lambda *shape: ints(*shape, dtype="int64"))
add_cross("crossed strings", hashed_crosses, strings, refused=NO_HASH)
add_cross(
    "crossed as text",
    lambda x, y, mask: parts(
        tf.sparse.cross([sparse(x, mask), y], separator="+"),
        tf.SparseTensor(
            *call("SparseCross", [], [], [], [x, x], False, 0, 0, tf.string, tf.string)
        ),
    ),
    strings,
    refused=NOT_IN_TFLITE,
)
