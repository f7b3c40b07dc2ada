import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical import ops
from canonical.passes.precision import RULES, precision_rule
from tests.support.harness import TARGETS, assert_same, bools, floats, ints, trace, weights
from tests.support.runtimes import deploy

NAMES = {"bool": "bool", "f16": "float16", "f32": "float32", "f64": "float64"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def converted(model, pairs, tolerance=1e-5):
    """Requires TensorFlow's answers in the new types from every target. Gives the graph."""
    types = {NAMES[old]: NAMES[new] for old, new in (pair.split(":") for pair in pairs.split(","))}

    def retyped(array):
        return array.astype(types.get(array.dtype.name, array.dtype))

    for target in reversed(TARGETS):
        graph = model.convert(target, ConvertPrecision=pairs).graph
        run = deploy(graph, target)
        for feeds, want in zip(model.samples, model.answers, strict=True):
            got = run({name: retyped(feed) for name, feed in feeds.items()})
            assert_same(got, list(map(retyped, want)), tolerance, f"as {target}")
    return graph


def producers(graph, dtype):
    """The ops that give a dtype, in regions too; an input counts as one."""
    values = (x for region in graph.graphs() for x in region.values() if x.dtype == dtype)
    return {x.node.op.name if x.node else "input" for x in values}


def test_positions_become_i32_without_loss():
    def build(x):
        boxes = tf.concat([x[:, :2], x[:, :2] + 1], 1)
        picks = tf.cast(tf.image.non_max_suppression(boxes, x[:, 2], 3), tf.int64)
        best = tf.math.top_k(x, 2, index_type=tf.int64).indices
        buckets = tf.cast(tf.raw_ops.Bucketize(input=x, boundaries=[0, 1]), tf.int64)
        first = tf.gather(x, tf.argmax(x, 0))
        return picks, best, buckets, first, tf.where(x > 0), tf.shape(x, tf.int64)

    graph = converted(trace(build, floats(5, 3), also=[(floats(4, 3),)]), "i64:i32")
    assert not producers(graph, "int64")
    assert "lossy" not in graph.notes


def test_inputs_and_regions_become_i32_and_the_loss_is_noted():
    def build(x, n):
        def step(i, total):
            return i + 1, tf.cond(i % 2 > 0, lambda: total + x, lambda: total * 2 - i)

        total = tf.while_loop(lambda i, _: i < n, step, [tf.constant(0, tf.int64), x])[1]
        return total, tf.range(n), tf.minimum(x, 2**40), x[: 2**62]

    graph = converted(trace(build, ints(3, dtype="int64"), np.int64(5)), "i64:i32")
    assert not producers(graph, "int64")
    assert graph.notes["lossy"] == "ConvertPrecision"


def test_a_constant_that_does_not_fit_is_refused_by_name():
    model = trace(lambda x: x % tf.constant(2**40 + 1, tf.int64, name="prime"), np.int64(5))
    with pytest.raises(canonical.UnsupportedError, match="'prime' holds 1099511627777"):
        model.convert(ConvertPrecision="i64:i32")


@pytest.mark.parametrize("name", ["u8", "u16"])
def test_widened_integers_still_wrap(name):
    dtype = NAMES[name]

    def build(x, y, wide):
        inverted = tf.bitwise.invert(x)
        return x + y, x - y, x * y // 3, tf.reduce_sum(x), inverted, tf.cast(wide, dtype), x < y

    x, y = (ints(9, low=0, high=np.iinfo(dtype).max, dtype=dtype, seed=i) for i in (0, 1))
    graph = converted(trace(build, x, y, ints(9, low=-(10**6), high=10**6)), f"{name}:i32")
    assert not producers(graph, dtype)
    assert "lossy" not in graph.notes


@pytest.mark.parametrize("name", ["u32", "u64"])
def test_wide_unsigned_integers_become_i32(name):
    model = trace(lambda x: [x * x + 7, tf.cast(x, tf.float32)], ints(5, low=0, dtype=NAMES[name]))
    graph = converted(model, f"{name}:i32")
    assert not producers(graph, NAMES[name])
    assert graph.notes["lossy"] == "ConvertPrecision"


def test_half_precision_becomes_single():
    model = trace(lambda x: tf.tanh(x @ floats(3, 4, dtype="float16")), floats(2, 3, dtype="half"))
    assert not producers(converted(model, "f16:f32", 2e-3), "float16")


def test_double_precision_becomes_single():
    def build(x, counts):
        layer = tf.nn.softmax(x @ weights(3, 4, dtype="float64"))
        looped = tf.while_loop(lambda y: tf.reduce_sum(y) < 9, lambda y: [y + layer], [layer])
        largest = tf.math.unsorted_segment_max(x, [0, 0], 1)
        iterated = tf.math.igamma(x * x + 1, abs(x)), tf.linalg.svd(x, compute_uv=False)
        return looped, largest, iterated, counts / 7, tf.cast(x, tf.float32), tf.cast(x, tf.int64)

    graph = converted(trace(build, floats(2, 3, dtype="float64"), ints(3)), "f64:f32")
    assert not producers(graph, "float64")
    assert graph.notes["lossy"] == "ConvertPrecision"


def test_guards_and_bounds_beyond_single_precision_still_hold():
    def build(x):
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return [
            x / (tf.reduce_sum(abs(x), 1, keepdims=True) + 1e-100),
            tf.math.l2_normalize(x, 1, epsilon=1e-200),
            (x - mean) * tf.math.rsqrt(variance + 1e-60),
            tf.clip_by_value(x, -1e300, 1e300),
            tf.minimum(x, np.array([1e99, np.inf, -1])),
            tf.nn.softmax(tf.where(x < 0, tf.float64.min, x)),
        ]

    converted(trace(build, np.array([[0, 0, 0], [1.5, -2, 0.25]])), "f64:f32")


def test_a_factor_beyond_single_precision_is_refused_by_name():
    model = trace(lambda x: x * tf.constant(1e100, tf.float64, name="googol"), np.float64(5))
    with pytest.raises(canonical.UnsupportedError, match=r"'googol' holds 1e\+100, which f32"):
        model.convert(ConvertPrecision="f64:f32")


def test_tflite_suggests_single_precision(tmp_path):
    graph = trace(tf.tanh, floats(3, dtype="float64")).convert("tflite").graph
    with pytest.raises(canonical.UnsupportedError, match="--convert_precision=f64:f32"):
        canonical.save(graph, tmp_path / "model.tflite")


@pytest.mark.parametrize("pairs", ["bool:u8", "bool:i32"])
def test_only_comparisons_and_conditions_stay_bool(pairs):
    def build(p, q, x):
        logic = [p & q, p | q, tf.math.logical_xor(p, q), ~p, tf.equal(p, q)]
        comparisons = [x < 0, x <= 1, x > 0, x >= 1, tf.equal(x, 0), tf.not_equal(x, 0)]
        folded = [tf.reduce_any(p, 0), tf.reduce_all(q, 0), tf.cast(x * 256, tf.bool)]
        chosen = tf.cond(tf.reduce_any(p), lambda: q, lambda: ~q)
        again = tf.while_loop(lambda go, n: go, lambda go, n: (n < 3, n + 1), [True, 0])
        return logic, comparisons, folded, chosen, again, tf.where(p, x, -x), tf.cast(p, tf.float32)

    def feeds(rows):
        return bools(rows, 4), bools(rows, 4, seed=1), ints(rows, 4, low=-2, high=2)

    graph = converted(trace(build, *feeds(3), also=[feeds(1)]), pairs)
    assert producers(graph, "bool") <= {"Less", "LessEqual", "Equal", "NotEqual", "Cast"}


def test_a_replaced_type_passes_its_place_on():
    graph = trace(lambda p: ~p, bools(3)).convert(ConvertPrecision=" BOOL:u8, u8:i32,").graph
    assert graph.inputs[0].dtype == graph.outputs[0].dtype == np.int32


def test_a_graph_without_the_type_is_left_alone():
    conversion = trace(tf.tanh, floats(3)).convert(ConvertPrecision="i64:i32,bool:u8")
    assert not conversion.rewrites["ConvertPrecision"]


@pytest.mark.parametrize("pairs", ["i64", "f32:i32", "bool:u8,bool:i32"])
def test_bad_pairs_are_named(pairs):
    with pytest.raises(canonical.UsageError, match=pairs.split(",")[-1]):
        canonical.Knobs({"ConvertPrecision": pairs})


def test_an_op_can_be_given_another_rule(monkeypatch):
    monkeypatch.setitem(RULES, ops.ArgMax, None)

    @precision_rule(ops.ArgMax)
    def keep_wide(retyping, node):
        return retyping.unchanged(node)

    graph = converted(trace(lambda x: tf.argmax(x) + 1, floats(4, 3)), "i64:i32")
    assert producers(graph, "int64") == {"ArgMax"}


def test_positions_are_narrowed_for_a_runtime_without_int64():
    model = trace(lambda x: [tf.argmax(x, 1), tf.gather(x, tf.argmin(x, 0))], floats(3, 4))
    graph, rewrites = model.convert("tflite/micro")
    assert rewrites["NarrowPositions"] and "lossy" not in graph.notes
    positions, rows = canonical.run(graph, model.samples[0]).values()
    assert positions.dtype == np.int32
    assert_same([positions.astype(np.int64), rows], model.answers[0])
    assert not model.convert("tflite").rewrites["NarrowPositions"]


@pytest.mark.parametrize(
    ("build", "feed"),
    [
        (lambda x: tf.argmax(x, 1) * 2**30, floats(3, 4)),
        (lambda x: tf.maximum(tf.argmax(x, 1), 2**40), floats(3, 4)),
        (lambda x: tf.cast(x, tf.int64), floats(3)),
        (tf.transpose, ints(2, 3, dtype="int64")),
    ],
)
def test_int64_that_may_need_all_its_bits_stays(build, feed):
    assert not trace(build, feed).convert("tflite/micro").rewrites["NarrowPositions"]
