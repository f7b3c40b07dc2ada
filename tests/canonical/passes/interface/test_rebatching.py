"""Under another batch size, each op keeps the samples apart or is refused."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical import ops
from canonical.ir import OPS, Trait
from canonical.passes.interface.rebatching import has_batch_rule
from tests.support.harness import TARGETS, assert_same, floats, trace, weights
from tests.support.runtimes import deploy

SAMPLE = (1, 4, 4, 4)
NO_PADS = [[0, 0], [0, 0]]
# These read no tensor, or only constants.
SOURCES = {"Const", "Iota", "RandomNormal", "RandomUniform", "UnpackSigns"}
REFUSED = {
    *("CropAndResize", "Custom", "GatherND", "NonMaxSuppression", "NonZero", "Unique"),
    *("GRU", "LSTM", "RNN", "DetectionPostProcess", "RaggedJoin", "StringSplit"),
}


def to_batch(x):
    return tf.space_to_batch(x, [2, 2], NO_PADS)


def to_space(x):
    return tf.batch_to_space(x, [2, 2], NO_PADS)


def looked_up(keys):
    contents = tf.lookup.KeyValueTensorInitializer([3, 0, 1], [-5, 9, 4])
    table = tf.compat.v1.lookup.StaticHashTable(contents, 7)
    with tf.control_dependencies([table.initializer]):
        return table.lookup(keys)


def every_op(x):
    positions = tf.argmax(x, 3, output_type=tf.int32)
    return [
        tf.nn.conv2d(x, weights(3, 3, 4, 2), 1, "SAME"),
        tf.nn.conv2d_transpose(x, weights(3, 3, 2, 4), [1, 8, 8, 2], 2),
        tf.nn.max_pool2d(x, 2, 2, "VALID") + tf.nn.avg_pool2d(x, 2, 2, "VALID"),
        tf.image.resize(x, [3, 5]),
        tf.nn.lrn(x, 1),
        tf.nn.depth_to_space(x, 2),
        tf.nn.space_to_depth(x, 2),
        to_space(to_batch(x)[:, ::-1] * weights(4)),
        to_space(to_space(to_batch(to_batch(x)) + 1)),
        tf.transpose(x, [0, 3, 1, 2]),
        tf.pad(tf.pad(x, [[0, 0], [1, 0], [0, 2], [0, 0]]), [[0, 0], [1, 1], *NO_PADS], "REFLECT"),
        tf.tile(x, [1, 2, 1, 1]),
        tf.broadcast_to(x[:, :1], SAMPLE),
        tf.one_hot(positions, 4, axis=1),
        tf.nn.softmax(x) + tf.nn.log_softmax(x) + tf.cumsum(x, 1),
        tf.concat(tf.split(x, 2, 2)[::-1], 1),
        tf.argmin(x, 1),
        tf.gather(x, [[3, 0], [1, 1]], axis=2),
        tf.gather(weights(4, 2), positions),
        tf.nn.top_k(x, 2)[0],
        looked_up(positions),
        tf.reduce_all(x > -1.5, 1) ^ tf.reduce_any(x > 1, 2),
        tf.reduce_max(x, 1) + tf.reduce_min(x, 2) + tf.reduce_mean(x, 3),
        tf.reduce_prod(x, 1) + tf.reduce_sum(x, 2),
        tf.matmul(x, x, transpose_a=True),
        tf.reshape(tf.reshape(x, [16, 4]) @ weights(4, 2), [1, 32]),
        tf.reverse_sequence(x, positions[:, 0, 0], 1, 0),
        tf.transpose(
            tf.tensor_scatter_nd_add(tf.transpose(x, [1, 0, 2, 3]), [[2]], x[None, :, 0]),
            [1, 0, 2, 3],
        ),
        tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, tf.tanh(y) + x), (0, x))[1],
    ]


def assert_each_row_is_its_sample(build, shape=SAMPLE, targets=TARGETS):
    """Gives the model, frozen for one sample."""
    samples = [floats(*shape, seed=seed) for seed in range(3)]
    model = trace(build, samples[0], also=[(x,) for x in samples[1:]])
    wanted = [np.concatenate(rows) for rows in zip(*model.answers, strict=True)]
    for target in targets:
        run = deploy(model.convert(target, Batch=3).graph, target)
        assert_same(run({"x0:0": np.concatenate(samples)}), wanted, where=target)
    return model


def test_every_op_has_a_rule_or_is_refused():
    built_in = {name: op for name, op in OPS.items() if op.__module__.startswith("canonical.")}
    assert {name for name, op in built_in.items() if not has_batch_rule(op)} == SOURCES | REFUSED


def test_every_rule_keeps_the_samples_apart():
    model = assert_each_row_is_its_sample(every_op)
    by_trait = {Trait.ELEMENTWISE, Trait.RESHAPES}
    ruled = {n for n, op in OPS.items() if has_batch_rule(op) and by_trait.isdisjoint(op.traits)}
    # test_batch_size.py has If. The tests below have the others.
    untried = ruled - set(model.convert(Optimize=False).ops)
    assert untried == {"If", "L2Normalize", "Normalize", "SizeOf"}


def test_norms_that_were_recognized_earlier_keep_the_samples_apart():
    def build(x):
        mean, variance = tf.nn.moments(x, [1, 2], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 0.01) + tf.math.l2_normalize(x * 2, 3)

    samples = [floats(*SAMPLE, seed=seed) for seed in range(3)]
    model = trace(build, samples[0], also=[(x,) for x in samples[1:]])
    graph = model.convert().graph
    assert {ops.Normalize, ops.L2Normalize} <= {node.op for node in graph.nodes}
    canonical.optimize(graph, canonical.Knobs({"Batch": 3}))
    got = deploy(graph, "canon")({"x0:0": np.concatenate(samples)})
    assert_same(got, [np.concatenate([y for (y,) in model.answers])])


def test_a_size_that_holds_the_batch_is_that_of_one_sample():
    def build(x):
        rows = tf.reshape(x, [tf.shape(x)[1], 2])
        return rows / tf.cast(tf.shape(tf.nn.relu(rows))[0], tf.float32)

    samples = [floats(1, 5, 2, seed=seed) for seed in range(3)]
    model = trace(build, floats(1, 4, 2), also=[(x,) for x in samples])
    got = deploy(model.convert(Batch=3).graph, "canon")({"x0:0": np.concatenate(samples)})
    assert_same(got, [np.concatenate([y for (y,) in model.answers[1:]])])


def test_dilated_convolutions_keep_the_samples_apart():
    def build(x):
        blocks = tf.nn.conv2d(to_batch(x), weights(1, 1, 4, 4), 1, "VALID")
        line = tf.nn.convolution(x[:, 0], weights(2, 4, 3), padding="SAME", dilations=2)
        return [tf.nn.atrous_conv2d(x, weights(3, 3, 4, 2), 2, "SAME"), to_space(blocks), line]

    assert assert_each_row_is_its_sample(build).convert(Optimize=False).ops["SpaceToBatch"]


@pytest.mark.parametrize(
    ("build", "old"),
    [
        (to_batch, 1),
        (lambda x: tf.reshape(to_batch(x), [1, -1]), 1),
        (lambda x: tf.reduce_sum(tf.reshape(to_batch(x), [1, 4, 16]), 1), 1),
        (lambda x: to_space(tf.reshape(x, [4, 2, 2, 4])), 1),
        (lambda x: to_space(to_batch(x) + tf.reshape(x, [4, 2, 2, 4])), 1),
        (lambda x: to_space(to_batch(to_batch(x))), 1),
        (to_space, 4),
        (lambda x: tf.cumsum(x, 0), 1),
        (lambda x: tf.gather(x, [0, 0]), 1),
        (lambda x: tf.tile(x, [2, 1, 1, 1]), 1),
        (lambda x: tf.pad(x, [[1, 0], [0, 0], *NO_PADS]), 1),
        (lambda x: tf.nn.top_k(tf.reshape(x, [-1]), 2)[0], 1),
        (lambda x: tf.nn.softmax(tf.reshape(x, [-1])), 1),
        (lambda x: tf.nn.conv2d(x, tf.reshape(x, [2, 2, 4, 4]), 1, "SAME"), 1),
        (lambda x: tf.nn.max_pool2d(tf.transpose(x, [1, 0, 2, 3]), 2, 1, "SAME"), 2),
        (lambda x: tf.compat.v1.nn.fused_batch_norm(x, weights(4), weights(4))[0], 1),
    ],
)
def test_an_op_across_the_batch_is_refused(build, old):
    with pytest.raises(canonical.UnsupportedError, match="mixes the samples"):
        trace(build, floats(old, *SAMPLE[1:])).convert(Batch=8)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.gather_nd(x, [[0, 1]]),
        lambda x: tf.unique(tf.reshape(x, [-1]))[0],
        lambda x: tf.image.crop_and_resize(x, [[0.0, 0, 1, 1]], [0], [2, 2]),
        lambda x: tf.image.non_max_suppression(tf.reshape(x, [16, 4]), weights(16), 2),
    ],
)
def test_an_op_without_a_rule_is_refused(build):
    with pytest.raises(canonical.UnsupportedError, match="is not known to keep"):
        trace(build, floats(*SAMPLE)).convert(Batch=3)


def test_blocks_do_not_enter_a_loop():
    def build(x):
        def step(n, y):
            return n + 1, tf.reshape(tf.reshape(y, [1, 64])[:, ::-1], y.shape)

        return to_space(tf.while_loop(lambda n, _: n < 3, step, (0, to_batch(x)))[1])

    with pytest.raises(canonical.UnsupportedError, match="blocks of a SpaceToBatch"):
        trace(build, floats(*SAMPLE)).convert(Batch=3)


def test_each_sample_draws_its_own_noise():
    def build(x, flag):
        time_major = tf.transpose(x, [1, 0, 2]) + tf.random.normal([5, 1, 2])
        chosen = tf.cond(flag, lambda: tf.random.normal([1, 5, 2]), lambda: tf.zeros([1, 5, 2]))
        return [x + tf.random.uniform([1, 5, 2]), tf.transpose(time_major, [1, 0, 2]), x + chosen]

    graph = trace(build, floats(1, 5, 2), True).convert(Batch=3).graph
    for y in deploy(graph, "canon")({"x0:0": np.zeros((3, 5, 2), "f"), "x1:0": np.array(True)}):
        assert len(np.unique(y.reshape(3, 10), axis=0)) == 3


@pytest.mark.parametrize("shape", [[], [3]])
def test_noise_that_the_samples_would_share_is_refused(shape):
    with pytest.raises(canonical.UnsupportedError, match="the same random numbers"):
        trace(lambda x: x + tf.random.normal(shape), floats(1, 3)).convert(Batch=4)


@pytest.mark.parametrize("shuffle", [to_batch, lambda x: tf.transpose(x, [1, 0, 2, 3])])
def test_a_reshape_is_not_relaxed_into_rows_that_mix_samples(shuffle):
    def build(x):
        return tf.reshape(shuffle(x), [1, 64]) @ weights(64, 2)

    model = trace(build, floats(*SAMPLE), also=[(floats(3, *SAMPLE[1:]),)])
    with pytest.raises(canonical.UnsupportedError, match="no longer fits"):
        model.convert(Batch=3, RelaxFixedShapes=True)
