"""Variables become constants or state. Each model is called three times in a row."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import canonical
import moco_py
from tests.support.harness import floats, ints, op_counts, v1, weights
from tests.support.runtimes import deploy
from tests.support.saved import saved_checkpoint, saved_function

CALLS = [np.float32(x) for x in ([1.5, -2, 0.25], [-0.5, 1, 3], [2, 0.5, -1])]


def read_then_write(v, x):
    y = v * x
    v.assign_add(x)
    return y


def write_then_read(v, x):
    v.assign_sub(x)
    return v * x


def write_twice(v, x):
    old = v.read_value()
    v.assign(old * x)
    middle = v + 0
    v.assign_add(old)
    return old, middle, v + 0


def write_in_one_branch(v, x):
    tf.cond(x[0] > 0, lambda: v.assign_add(x).op and None, lambda: None)
    return v * x


def write_in_both_branches(v, x):
    return tf.cond(x[0] > 0, lambda: v.assign_add(x) * 2, lambda: v.assign(v * x) - 1) + v


def write_in_a_case(v, x):
    branches = [lambda: v.assign_add(x), lambda: v + 0, lambda: v.assign(-v)]
    return tf.switch_case(tf.cast(x[0] + 0.5, tf.int32) % 3, branches) + v


def write_in_a_loop(v, x):
    def step(i, total):
        v.assign(v * 0.5 + x)
        return i + 1, total + v

    limit = tf.cast(x[0] + 1, tf.int32)
    return tf.while_loop(lambda i, _: i < limit, step, [0, x])[1] + v


def loop_for_its_writes_alone(v, x):
    def step(i):
        tf.cond(x[i] > 0, lambda: v.assign_add(x).op and None, lambda: None)
        return [i + 1]

    y = v * x
    tf.while_loop(lambda i: i < 3, step, [0])
    return y


def loop_until_the_variable_is_large(v, x):
    def step(steps):
        v.assign_add(tf.abs(x))
        return [steps + 1]

    (steps,) = tf.while_loop(lambda _: tf.reduce_sum(v) < 9, step, [0])
    v.assign(v / 2)
    return steps


def write_in_nested_calls(v, x):
    inner = tf.function(lambda x: v.assign_add(x).op and None, autograph=False)
    outer = tf.function(lambda x: (inner(x), v * 2, inner(-2 * x))[1], autograph=False)
    return tf.cond(x[0] > 0, lambda: outer(x) + outer(x * x), lambda: x) + v


def write_slices(v, x):
    v[1:].assign(v[:-1])
    v[0].assign(x[0])
    return v + 0


def scatter(v, x):
    v.scatter_update(tf.IndexedSlices(x[:2] + v[1:], [2, 0]))
    v.scatter_add(tf.IndexedSlices(x, [1, 1, 0]))
    v.scatter_sub(tf.IndexedSlices(x[0], 2))
    v.scatter_max(tf.IndexedSlices(x[1], [0, 1]))
    v.scatter_min(tf.IndexedSlices(x[:1] * 3, [2]))
    v.scatter_nd_add([[0], [0]], x[:2])
    v.scatter_nd_sub([[1]], x[2:])
    v.scatter_nd_update([[2]], v[:1])
    return tf.gather(v, [2, 0, 1]), v.gather_nd([[1]]), tf.raw_ops.VariableShape(input=v.handle)


@pytest.mark.parametrize(
    "function",
    [
        read_then_write,
        write_then_read,
        write_twice,
        write_in_one_branch,
        write_in_both_branches,
        write_in_a_case,
        write_in_a_loop,
        loop_for_its_writes_alone,
        loop_until_the_variable_is_large,
        write_in_nested_calls,
        write_slices,
        scatter,
    ],
)
def test_a_written_variable_is_state(tmp_path, function):
    v = tf.Variable(weights(3))
    graph = saved_function(tmp_path, lambda x: function(v, x), v, *CALLS).check()
    (state,) = graph.state.values()
    np.testing.assert_array_equal(state.initial, weights(3))


def test_a_variable_that_is_only_read_is_a_constant(tmp_path):
    table, kernel = tf.Variable(weights(5, 3)), tf.Variable(weights(3, 3))

    def decode(ids):
        def step(i, h):
            return i + 1, tf.tanh((h + tf.gather(table, ids[:, i])) @ kernel)

        rows = tf.gather(table, ids[:1, :1] * 0 + ints(5, 1, low=0, high=2), batch_dims=1)
        return tf.while_loop(lambda i, _: i < ids[0, 0], step, [0, tf.zeros([2, 3])])[1], rows

    calls = [ints(2, 4, low=0, high=4, seed=seed) for seed in range(3)]
    assert not saved_function(tmp_path, decode, [table, kernel], *calls).check().state


def test_state_that_reaches_a_result_only_in_a_later_call_is_kept(tmp_path):
    first, second, unread = (tf.Variable(weights(3, seed=seed)) for seed in range(3))

    def delay(x):
        y = second + 0
        unread.assign_add(second)
        second.assign(first)
        first.assign(x)
        return y

    model = saved_function(tmp_path, delay, [first, second, unread], *CALLS)
    assert len(model.check().state) == 2


def test_a_variable_that_is_always_written_first_is_no_state(tmp_path):
    v = tf.Variable(weights(3))
    assert not saved_function(tmp_path, lambda x: v.assign(x * 2) + 1, v, *CALLS).check().state


def test_a_counter_that_no_result_reads_is_dropped_even_from_a_loop(tmp_path):
    counter, log = tf.Variable(0), tf.Variable("")

    def count(x):
        def step(i, y):
            counter.assign_add(1)
            log.assign(tf.io.serialize_tensor(i))
            return i + 1, y * x

        return tf.while_loop(lambda i, _: i < tf.cast(x[0], tf.int32), step, [0, x])[1]

    assert not saved_function(tmp_path, count, [counter, log], *CALLS).check().state


def test_moving_averages_under_training_are_dropped(tmp_path):
    norm = tf_keras.layers.BatchNormalization()
    norm.build([None, 4, 4, 3])
    calls = [floats(2, 4, 4, 3, seed=seed) for seed in range(3)]
    assert (
        not saved_function(tmp_path, lambda x: norm(x, training=True), norm, *calls).check().state
    )


def test_a_write_in_a_branch_that_is_never_taken_leaves_a_constant(tmp_path):
    training, axis = tf.Variable(False), tf.Variable([1, 0])

    def build(x):
        tf.cond(training, lambda: axis.assign([0, 1]).op and None, lambda: None)
        return tf.transpose(x, axis)

    assert not saved_function(tmp_path, build, [training, axis], floats(2, 3)).check().state


def test_a_cache_may_grow(tmp_path):
    cache = tf.Variable(np.zeros((0, 3), "float32"), shape=[None, 3])

    def attend(x):
        cache.assign(tf.concat([cache, x], 0))
        return tf.nn.softmax(tf.matmul(x, cache, transpose_b=True)) @ cache

    saved_function(tmp_path, attend, cache, floats(2, 3), floats(1, 3), floats(3, 3)).check()


@pytest.mark.parametrize("dtype", ["int32", "int64", "bool"])
def test_state_of_other_dtypes(tmp_path, dtype):
    v = tf.Variable(np.array(1, dtype))

    def build(x):
        y = tf.cast(v, tf.float32) * x
        v.assign(~v if dtype == "bool" else v * 3)
        return y

    saved_function(tmp_path, build, v, *CALLS).check()


def test_state_lasts_when_only_some_outputs_are_asked_for(tmp_path):
    v = tf.Variable(weights(3))

    def build(x):
        y = tf.multiply(v, x, name="early")
        v.assign_add(x)
        return y + 0

    model = saved_function(tmp_path, build, v, *CALLS)
    model.request["outputs"] = ["StatefulPartitionedCall/early"]
    assert model.check().state


def test_a_variable_may_not_change_its_rank(tmp_path):
    v = tf.Variable(1.0, shape=tf.TensorShape(None))
    model = saved_function(tmp_path, lambda x: (v * 2, v.assign(x))[0], v, CALLS[0])
    with pytest.raises(canonical.UnsupportedError, match=r"is f32\[\], but is given f32\[3\]"):
        model.convert()


def test_a_write_that_cannot_be_converted_is_refused_if_it_matters(tmp_path):
    v = tf.Variable(weights(3))

    def learn(x):
        tf.raw_ops.ResourceApplyGradientDescent(var=v.handle, alpha=0.1, delta=x)
        return x * 2, v * x

    model = saved_function(tmp_path, learn, v, *CALLS)
    with pytest.raises(
        canonical.UnsupportedError, match=r"ResourceApplyGradientDescent .* changes"
    ):
        model.convert()
    assert not moco_py.convert(model.path, outputs=["y0"]).state


# Seeds


def generator_noise():
    generator = tf.random.Generator.from_seed(1)
    return generator, lambda: generator.normal([2000]) * 3


def seed_variable_noise():
    seed = tf.Variable([1, 2])
    return seed, lambda: tf.random.stateless_normal([2000], seed.assign_add([0, 1])) * 3


@pytest.mark.parametrize("make", [generator_noise, seed_variable_noise])
def test_a_seed_is_no_state_and_its_noise_keeps_its_distribution(tmp_path, make):
    holds, noise = make()
    model = saved_function(tmp_path, lambda x: x + noise(), holds, np.float32(5))
    graph = model.convert()
    assert not graph.state
    assert op_counts(graph)["RandomNormal"] == 1
    run = deploy(graph, "canon")
    (first,), (second,) = (run({"x0:0": np.float32(5)}) for _ in range(2))
    assert abs(first.mean() - 5) < 0.5
    assert abs(first.std() - 3) < 0.4
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


def draw(seed):
    return tf.random.stateless_uniform([3], seed)


def as_seed(x):
    return tf.cast(x[:2], "int32")


@pytest.mark.parametrize(
    "noise",
    [
        lambda x, v: draw(v.assign(v + 1)) - draw(v.assign(v + 1)),
        lambda x, v: tf.map_fn(lambda _: draw(v.assign(v + 1))[0], x),
        lambda x, v: [v.assign(v + 1), tf.cond(x[0] > 0, lambda: draw(v), lambda: -draw(v))][1],
    ],
)
def test_a_seed_may_advance_between_ops_and_steps_or_serve_two_branches(tmp_path, noise):
    v = tf.Variable([1, 2])
    graph = saved_function(tmp_path, lambda x: noise(x, v), v, CALLS[0]).convert()
    run = deploy(graph, "canon")
    (first,), (second,) = (run({"x0:0": CALLS[0]}) for _ in range(2))
    assert len({*first, *second}) == 6


@pytest.mark.parametrize(
    ("noise", "cause"),
    [
        (lambda x, v: tf.random.stateless_uniform([3], [1, 2]), "the same numbers in each call"),
        (lambda x, v: tf.random.stateless_uniform([3], v), "the same numbers in each call"),
        (lambda x, v: tf.random.stateless_uniform([3], tf.cast(x[:2], "int32")), "same numbers"),
        (
            lambda x, v: sum(
                map(tf.random.stateless_uniform, [[3]] * 2, [v.assign(v + 1) + 0] * 2)
            ),
            "shares its seed",
        ),
        (lambda x, v: tf.cond(x[0] > 0, lambda: draw(as_seed(x)), lambda: x), "in each call"),
        (lambda x, v: tf.map_fn(lambda i: draw([i, 1])[0], tf.range(3), "float32"), "in each call"),
        (lambda x, v: [draw(v), v.assign(as_seed(x))][0], "in each call"),
        (lambda x, v: [v.assign(v + 1), draw(v * 2) - draw(v * 2)][1], "shares its seed"),
        (lambda x, v: [v.assign(v + 1), tf.map_fn(lambda _: draw(v)[0], x)][1], "in each step"),
    ],
)
def test_noise_that_a_seed_makes_repeat_is_refused(tmp_path, noise, cause):
    v = tf.Variable([1, 2])
    model = saved_function(tmp_path, lambda x: x + noise(x, v), v, CALLS[0])
    with pytest.raises(canonical.UnsupportedError, match=cause):
        model.convert()


# TensorFlow 1, where control edges alone give the order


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
