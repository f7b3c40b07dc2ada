"""TensorFlow 1, where control edges alone order the reads and writes of a variable."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from tests.support.harness import v1, weights
from tests.support.saved import saved_checkpoint

CALLS = [np.float32(x) for x in ([1.5, -2, 0.25], [-0.5, 1, 3], [2, 0.5, -1])]


def after(op, build):
    with tf.control_dependencies([op]):
        return tf.identity(build())


def v1_read_then_write(v, x):
    y = v * x
    return after(after(y, lambda: v1.assign_add(v, x)), lambda: y)


def v1_write_then_read(v, x):
    return after(tf.group(v1.assign_sub(v, x)), lambda: v.read_value() * x)


def v1_result_of_the_write(v, x):
    return v1.assign(v, v * 0.5 + x) * 2


def v1_write_in_a_branch(v, x):
    done = tf.cond(x[0] > 0, lambda: tf.group(v1.assign_add(v, x)), tf.no_op)
    return after(done, lambda: v.read_value() * x)


def v1_write_before_a_branch(v, x):
    with tf.control_dependencies([v1.assign_add(v, x)]):
        return tf.cond(x[0] > 0, lambda: v.read_value() * 2, lambda: tf.ones(3))


def v1_write_before_a_branch_with_constants(v, x):
    holds = x[0] > 0
    with tf.control_dependencies([v1.assign_add(v, x)]):
        return tf.cond(holds, lambda: v.read_value() * 2, lambda: x * 3)


def v1_write_in_a_loop(v, x):
    def step(i, total):
        new = after(total, lambda: v1.assign(v, v.read_value() * 0.5 + x) + 0)
        return after(new, lambda: i + 1), total + new

    return v1.while_loop(lambda i, _: i < 3, step, [0, x], parallel_iterations=1)[1]


def v1_write_before_a_branch_in_a_loop(v, x):
    holds = x[0] > 0

    def step(i, total):
        with tf.control_dependencies([written]):
            return i + 1, total + tf.cond(holds, lambda: v.read_value() * 2, lambda: x * 3)

    written = v1.assign_add(v, x)
    return v1.while_loop(lambda i, _: i < 3, step, [0, x], parallel_iterations=1)[1]


def v1_scatter(v, x):
    first = v1.scatter_add(v, [0, 0, 2], x)
    second = after(first, lambda: v1.scatter_nd_update(v, [[1]], x[:1] * first[:1]))
    return second * 2


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        v1_read_then_write,
        v1_write_then_read,
        v1_result_of_the_write,
        v1_write_in_a_branch,
        v1_write_before_a_branch,
        v1_write_before_a_branch_with_constants,
        v1_write_in_a_loop,
        v1_write_before_a_branch_in_a_loop,
        v1_scatter,
    ],
)
def test_control_edges_give_the_order(tmp_path, function, use_resource):
    def build(x):
        return function(v1.get_variable("v", initializer=weights(3)), x)

    graph = saved_checkpoint(tmp_path, build, *CALLS, use_resource=use_resource).check()
    assert list(graph.state) == ["v:0"]


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_read_that_races_a_write_is_refused(tmp_path, use_resource):
    def build(x):
        v = v1.get_variable("v", initializer=weights(3))
        y = v * x
        return after(v1.assign(v, x), lambda: y)

    model = saved_checkpoint(tmp_path, build, *CALLS, use_resource=use_resource)
    with pytest.raises(canonical.UnsupportedError, match=r"may run before or after .* writes 'v'"):
        model.convert()


@pytest.mark.parametrize(
    "view",
    [
        lambda v: tf.reshape(v, [1, 3]),
        lambda v: v[:],
        tf.transpose,
        lambda v: tf.cond(tf.reduce_sum(v * v) > 0, lambda: tf.identity(v), lambda: v * 2),
    ],
)
@pytest.mark.parametrize("is_copied", [False, True])
def test_a_view_of_a_reference_may_not_be_read_after_a_write(tmp_path, view, is_copied):
    def build(x):
        v = v1.get_variable("v", initializer=weights(3))
        old = view(v) * 2 if is_copied else view(v)
        return after(after(old, lambda: v1.assign_add(v, x)), lambda: old * x)

    model = saved_checkpoint(tmp_path, build, *CALLS)
    if is_copied:
        model.compare()
    else:
        with pytest.raises(canonical.UnsupportedError, match="may share its memory with 'v'"):
            model.convert()


def a_view_in_a_loop_that_writes(v, x):
    view = tf.reshape(v, [3])

    def step(i, total):
        return i + 1, after(after(total, lambda: v1.assign_add(v, x)), lambda: total) + view

    return v1.while_loop(lambda i, _: i < 2, step, [0, x + view], parallel_iterations=1)[1]


def a_read_that_outlives_its_buffer(v, x):
    old = tf.identity(v)
    longer = tf.concat([old, x], 0)
    return after(v1.assign(v, longer, validate_shape=False), lambda: old)


@pytest.mark.parametrize("read", [a_view_in_a_loop_that_writes, a_read_that_outlives_its_buffer])
def test_other_reads_of_shared_memory_are_refused(tmp_path, read):
    def build(x):
        return read(v1.Variable(weights(3), name="v", validate_shape=False), x)

    with pytest.raises(canonical.UnsupportedError, match="may share its memory with 'v'"):
        saved_checkpoint(tmp_path, build, CALLS[0]).convert()


def test_a_reference_may_grow(tmp_path):
    def build(x):
        v = v1.Variable(weights(3), name="v", validate_shape=False)
        return v1.assign(v, tf.concat([v, x], 0), validate_shape=False) * 2

    saved_checkpoint(tmp_path, build, *CALLS).compare()


def test_a_reference_may_be_written_from_its_own_views(tmp_path):
    def build(x):
        v = v1.get_variable("v", initializer=weights(3))
        return v1.assign(v, tf.concat([v[1:], x[:1]], 0))[::-1] * x

    model = saved_checkpoint(tmp_path, build, *CALLS)
    model.compare()
    with pytest.raises(canonical.UsageError, match="'v:0' is state"):
        moco_py.convert(model.path, outputs=["y0", "v"])


@pytest.mark.parametrize("v1_control_flow", [False, True])
def test_a_write_that_nothing_in_its_branch_or_loop_waits_for_never_runs(tmp_path, v1_control_flow):
    def build(x):
        v = v1.get_variable("v", initializer=weights(3))

        def doubled(y):
            v1.assign_add(v, x)
            return y * 2

        y = tf.cond(x[0] > 0, lambda: doubled(x), lambda: x)
        y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, doubled(y)), [0, y])[1]
        return after(y, lambda: v.read_value() * y)

    options = {"v1_control_flow": v1_control_flow, "use_resource": True}
    assert not saved_checkpoint(tmp_path, build, *CALLS, **options).compare().state


def test_a_write_that_no_output_waits_for_never_runs(tmp_path):
    def build(x):
        v = v1.get_variable("v", initializer=weights(3))
        v1.assign_add(v, x)
        return v * x

    assert not saved_checkpoint(tmp_path, build, *CALLS).check().state


@pytest.mark.parametrize("training", [False, True, None])
def test_a_batch_norm_that_updates_its_averages_in_a_branch(tmp_path, training):
    def build(x):
        mean = v1.get_variable("mean", initializer=weights(3))
        flag = x[0, 0] > 0 if training is None else v1.placeholder(tf.bool, [], "training")

        def train():
            own = tf.reduce_mean(x, 0)
            return after(v1.assign_sub(mean, (mean - own) * 0.5), lambda: own)

        return x - tf.cond(flag, train, lambda: mean + 0)

    calls = [np.stack([x, x * x]) for x in CALLS]
    fix = None if training is None else {"training:0": training}
    graph = saved_checkpoint(tmp_path, build, *calls, fix=fix).check()
    assert bool(graph.state) == (training is None)
