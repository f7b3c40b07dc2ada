import keras
import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical import ops
from tests.support.harness import Cases, floats, ints, trace
from tests.support.tables import INF, NAN, each, f32

cases = Cases()

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "float32", "float64")


def patterns(dtype, count=8):
    limits = np.iinfo(dtype)
    drawn = np.random.default_rng(0).integers(limits.min, limits.max, count - 4, dtype)
    return np.concatenate([drawn, np.array([limits.min, limits.max, 0, 1], dtype)])


for dtype in INTEGERS:
    x, width = patterns(dtype), np.iinfo(dtype).bits
    shifts = np.array([0, 1, 5, width - 2, width - 1, width, -1]).astype(dtype)
    cases.add(f"logic {dtype}", each("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x[:, None], x)
    cases.add(f"unary {dtype}", each("Invert", "PopulationCount"), x)
    cases.add(f"shifts {dtype}", each("LeftShift", "RightShift"), x[:, None], shifts)
cases.add("fixed shifts", lambda x: each("LeftShift", "RightShift")(x, 3), patterns("int32"))
cases.add(
    "bits of floats", lambda x: tf.bitcast(x, "int32"), f32([0, 1, -1.5, 3e38, INF, -INF, NAN])
)
cases.add("floats of bits", lambda x: tf.bitcast(x, "float32"), floats(2, 3).view("int32"))
cases.add(
    "neighbours",
    lambda x: tf.bitcast(tf.math.nextafter(x[:, None], x), "int32"),
    f32([-INF, -2, -0.3, 1, 3e38, INF]),
)
cases.add("neighbours of NaN", tf.math.nextafter, f32([NAN, 1, 0]), f32([1, NAN, 0]))
cases.add("constant bits", lambda x: x + tf.bitcast(floats(3), "int32"), ints(3))
cases.add("no bits", lambda x: tf.bitcast(x, "int16"), floats(0, 3))

test_matches_tensorflow = cases.test()


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
def test_bitcast_is_exact_between_all_types(source):
    x = patterns(f"uint{np.dtype(source).itemsize * 8}", 4096).view(source).reshape(-1, 8)
    if source in FLOATS:
        limits = np.finfo(source)
        x[np.isnan(x)] = NAN
        x[0] = [
            -0.0,
            INF,
            -INF,
            limits.max,
            limits.tiny,
            limits.smallest_subnormal,
            2,
            1 - limits.epsneg,
        ]

    def to_every_type(x):
        counts = {name: np.dtype(name).itemsize // x.dtype.size for name in INTEGERS + FLOATS}
        return [tf.bitcast(x[:, :n] if n > 1 else x, name) for name, n in counts.items()]

    model = trace(to_every_type, x)
    results = canonical.run(model.convert().graph, model.samples[0]).values()
    for got, want in zip(results, model.answers[0], strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_the_sign_bit_of_a_float_needs_none_of_its_other_bits():
    x = f32([[-0.0, 0, -1], [-INF, 2, INF], [0, -0.0, -3]])
    model = trace(lambda x: [keras.ops.signbit(x), keras.ops.argmax(x, 1)], x)
    assert {ops.And, ops.Gather}.isdisjoint(
        node.op for node in model.compare().graph.nodes if node.output.dtype != bool
    )


def test_other_masks_and_other_selects_keep_their_bits():
    def build(x, n):
        chosen = tf.where(x > 0, n, -n)
        masked = tf.bitwise.bitwise_and(tf.bitcast(x, tf.int32), -(2**23))
        return masked, tf.bitwise.bitwise_and(chosen, tf.int32.min)

    trace(build, floats(8), ints(8, low=-9, high=9)).compare()
