import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.keras.layers.legacy_rnn import rnn_cell_impl as cells

from canonical.analysis.costs import multiply_adds
from tests.canonical.passes.recurrent.test_recurrent import tf1
from tests.support.harness import floats, trace, v1, weights

STEPS, BATCH, INPUTS, UNITS = 5, 2, 3, 4


def looped(x):
    return v1.nn.dynamic_rnn(cells.BasicLSTMCell(UNITS), x, dtype=tf.float32)[0]


def unrolled(x):
    steps = tf.unstack(x, axis=1)
    return v1.nn.static_rnn(cells.BasicLSTMCell(UNITS), steps, dtype=tf.float32)[0][-1]


@pytest.mark.parametrize("build", [looped, unrolled])
def test_a_recurrent_layer_costs_the_same_before_and_after_fusing(build):
    model = tf1(build, floats(BATCH, STEPS, INPUTS))
    before, after = model.convert(Optimize=False), model.convert()
    assert "LSTM" in after.ops
    wanted = STEPS * BATCH * 4 * UNITS * (INPUTS + UNITS)
    assert (multiply_adds(before.graph), multiply_adds(after.graph)) == (wanted, wanted)


def costs(build, *feeds, **options):
    """Those of the graph as it is lowered, and as it is optimized."""
    model = trace(build, *feeds, **options)
    return {multiply_adds(model.convert(Optimize=on).graph) for on in (False, True)}


def dense(x, seed=0):
    return tf.tanh(tf.matmul(x, weights(4, 4, seed=seed)))


# Any batch of 6 rows of 4, which `rows` makes one matrix of 6*batch rows.
ANY_BATCH = {"also": [[floats(3, 6, 4)]]}
BATCHES = floats(2, 6, 4)
DENSE = 6 * 4 * 4


def rows(x):
    return tf.reshape(x, [-1, 4])


def test_a_product_with_an_unknown_counts_its_known_factor():
    assert costs(lambda x: dense(rows(x)), BATCHES, **ANY_BATCH) == {DENSE}


def test_a_depth_that_only_the_weights_know_is_counted():
    assert costs(dense, floats(6, 4), also=[[floats(6, 5)]]) == {DENSE}


def test_convolutions_count_the_known_factors_of_their_sizes():
    def build(x):
        images = tf.reshape(x, [-1, 2, 2, 1])
        y = tf.nn.conv2d(images, weights(3, 3, 1, 5), 1, "SAME")
        shape = [tf.shape(y)[0], 4, 4, 7]
        return tf.nn.conv2d_transpose(tf.tanh(y), weights(2, 2, 7, 5), shape, 2)

    pixels = 6 * 2 * 2
    assert costs(build, BATCHES, **ANY_BATCH) == {pixels * 9 * 5 + pixels * 4 * 7 * 5}


def test_an_image_of_unknown_size_keeps_one_pixel_through_valid_padding():
    def build(x):
        return tf.nn.conv2d(x, weights(3, 3, 2, 5), 2, "VALID")

    assert costs(build, floats(1, 7, 7, 2), also=[[floats(1, 9, 8, 2)]]) == {9 * 2 * 5}


def test_a_recurrent_layer_counts_the_known_factors_of_its_steps_and_batch():
    def build(x):
        return looped(tf.reshape(x, [2 * tf.shape(x)[0], 4 * tf.shape(x)[1], INPUTS]))

    model = tf1(build, floats(2, 2, 8 * INPUTS), also=[[floats(3, 1, 8 * INPUTS)]])
    before, after = model.convert(Optimize=False), model.convert()
    assert "LSTM" in after.ops
    wanted = 2 * 4 * 4 * UNITS * (INPUTS + UNITS)
    assert (multiply_adds(before.graph), multiply_adds(after.graph)) == (wanted, wanted)


def test_a_conditional_counts_its_dearer_branch():
    def build(x):
        y = rows(x)
        return tf.cond(tf.reduce_sum(x) > 0, lambda: dense(y), lambda: dense(dense(y, 1), 2))

    assert costs(build, BATCHES, **ANY_BATCH) == {2 * DENSE}


@pytest.mark.parametrize("v1_control_flow", [False, True])
@pytest.mark.parametrize(
    ("start", "goes_on", "step", "steps"),
    [
        (0, lambda n, y: n < 20, 1, 20),
        (np.int64(0), lambda n, y: n < 20, 1, 20),
        (0, lambda n, y: n < tf.shape(y)[0], 1, 6),
        (3, lambda n, y: n <= 60, 3, 20),
        (20, lambda n, y: n > 0, -1, 20),
        (0, lambda n, y: tf.reduce_sum(y) < 9, 1, 1),
    ],
    ids=["counts", "int64", "to a size", "strides", "down", "data decides"],
)
def test_a_loop_counts_its_body_at_each_step(start, goes_on, step, steps, v1_control_flow):
    def build(x):
        return tf.while_loop(goes_on, lambda n, y: (n + step, dense(y)), (start, rows(x)))[1]

    assert costs(build, BATCHES, **ANY_BATCH, v1_control_flow=v1_control_flow) == {steps * DENSE}


def test_nested_loops_multiply():
    def repeated(count, step, y):
        return tf.while_loop(lambda n, _: n < count, lambda n, y: (n + 1, step(y)), (0, y))[1]

    def build(x):
        count = 5 * tf.shape(x)[0]
        return repeated(20, lambda y: repeated(count, dense, y), rows(x))

    assert costs(build, BATCHES, **ANY_BATCH) == {20 * 5 * DENSE}
