"""Variables become constants or state. Each model is called three times in a row."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import canonical
import moco_py
from tests.support.harness import floats, ints, weights
from tests.support.saved import saved_function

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
