import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.keras.layers.legacy_rnn import rnn_cell_impl as cells

from tests.support.harness import floats, freeze, ints, trace, v1, weights

X = floats(2, 4, 3)
ANY_SIZE = [(floats(3, 5, 3),)]
LENGTHS = np.array([3, 0], "int32")


def tf1(build, *feeds, **options):
    """The graph with its variables as constants."""

    def constant(getter, name, shape=None, **_):
        with tf.init_scope():
            return tf.constant(weights(*shape, seed=name) * 0.5)

    def frozen(*inputs):
        with v1.variable_scope("model", custom_getter=constant):
            return build(*inputs)

    return trace(frozen, *feeds, v1_control_flow=True, **options)


def with_weights(layer, x):
    layer(x)
    layer.set_weights([weights(*w.shape, seed=i) * 0.5 for i, w in enumerate(layer.get_weights())])
    return layer


def in_keras(layer, x=X, **options):
    return freeze(with_weights(layer, x), x, **options)


def dynamic(cell, **options):
    return lambda x, *lengths: v1.nn.dynamic_rnn(cell(), x, *lengths, dtype=x.dtype, **options)


def static(cell):
    def build(x):
        outputs, state = v1.nn.static_rnn(cell(), tf.unstack(x, axis=1), dtype=x.dtype)
        return tf.stack(outputs), state

    return build


def sequence_ops(conversion):
    return {op: n for op, n in conversion.ops.items() if op in ("LSTM", "GRU", "RNN", "While")}


TF1_CELLS = {
    "LSTM": lambda: cells.LSTMCell(3, use_peepholes=True, forget_bias=0.7),
    "GRU": lambda: cells.GRUCell(3),
    "RNN": lambda: cells.BasicRNNCell(2, activation=tf.nn.softsign),
}


@pytest.mark.parametrize("op", TF1_CELLS)
def test_tf1_loops_with_lengths(op):
    more = (floats(3, 5, 3), np.array([1, 7, 4], "int32"))
    model = tf1(dynamic(TF1_CELLS[op]), X, LENGTHS, also=[more])
    assert sequence_ops(model.fires("FuseLoopToSequence")) == {op: 1}


@pytest.mark.parametrize("op", TF1_CELLS)
def test_tf1_chains(op):
    model = tf1(static(TF1_CELLS[op]), X, also=[(floats(1, 4, 3),)])
    conversion = model.fires("FuseCellChain")
    assert sequence_ops(conversion) == {op: 1} and "MatMul" not in conversion.ops


def test_a_stack_with_a_projection_and_a_residual():
    def stack():
        residual = cells.ResidualWrapper(cells.BasicLSTMCell(2))
        return cells.MultiRNNCell([cells.LSTMCell(4, num_proj=2), residual])

    model = tf1(dynamic(stack), X, LENGTHS)
    assert sequence_ops(model.fires("FuseLoopToSequence")) == {"LSTM": 2}


def test_an_empty_row_keeps_its_initial_state():
    def build(x, lengths, h):
        return v1.nn.dynamic_rnn(cells.GRUCell(3), x, lengths, initial_state=h)

    tf1(build, X, LENGTHS, floats(2, 3)).fires("FuseLoopToSequence")


@pytest.mark.parametrize("unroll", [False, True])
@pytest.mark.parametrize("h", [weights(2, 3), np.zeros([2, 3], "float32")], ids=["any", "zero"])
def test_one_sample_is_broadcast_to_the_batch_of_the_state(h, unroll):
    """Keras exports a stateful layer so: the state has a batch size, and the input has none."""
    layer = with_weights(keras.layers.LSTM(3, unroll=unroll), X)

    def build(x):
        return layer(x, initial_state=[tf.constant(h), tf.constant(-h)])

    model = freeze(build, X, also=[(floats(1, 4, 3),)])
    conversion = model.fires("FuseCellChain" if unroll else "FuseLoopToSequence")
    assert sequence_ops(conversion) == {"LSTM": 1}


def test_both_directions_with_lengths():
    def build(x, lengths):
        both = cells.BasicLSTMCell(2), cells.BasicLSTMCell(2)
        outputs, states = v1.nn.bidirectional_dynamic_rnn(*both, x, lengths, dtype=x.dtype)
        return tf.concat(outputs, 2), states

    model = tf1(build, X, LENGTHS)
    joined = model.fires("FuseDirections")
    assert sequence_ops(joined) == {"LSTM": 1} and "ReverseSequence" not in joined.ops
    assert sequence_ops(model.fires("SplitDirections")) == {"LSTM": 2}


def test_a_reversal_goes_through_a_stack():
    def build(x):
        stack = cells.MultiRNNCell([cells.GRUCell(2), cells.GRUCell(3)])
        return v1.nn.dynamic_rnn(stack, x[:, ::-1], dtype=x.dtype)[1]

    assert "Slice" not in tf1(build, X).fires("FuseDirections").ops


def test_a_reversal_stays_if_the_outputs_are_read_unreversed():
    model = tf1(lambda x: dynamic(TF1_CELLS["GRU"])(x[:, ::-1]), X)
    conversion = model.holds_back("FuseDirections", SplitDirections=True, ExpandCells=True)
    assert not conversion.rewrites.keys() & {"SplitDirections", "ExpandCells"}


@pytest.mark.parametrize("package", [keras, tf_keras])
@pytest.mark.parametrize("unroll", [False, True])
def test_keras_layers(package, unroll):
    layers, every = package.layers, {"return_sequences": True, "unroll": unroll}
    network = package.Sequential(
        [
            layers.Bidirectional(layers.LSTM(2, **every)),
            layers.GRU(3, recurrent_activation="hard_sigmoid", activation="relu", **every),
            layers.GRU(2, reset_after=False, activation=None, go_backwards=True, **every),
            layers.SimpleRNN(3, activation="relu", **every),
            layers.LSTM(2, recurrent_activation="hard_sigmoid", activation=None, unroll=unroll),
        ]
    )
    model = in_keras(network, also=[] if unroll else ANY_SIZE)
    found = sequence_ops(model.fires("FuseCellChain" if unroll else "FuseLoopToSequence"))
    assert found.keys() == {"LSTM", "GRU", "RNN"}
    assert unroll or found == {"LSTM": 2, "GRU": 2, "RNN": 1}


def test_a_mask_with_gaps_stays_a_loop():
    layers = keras.layers
    network = keras.Sequential([layers.Embedding(3, 2, mask_zero=True), layers.GRU(2)])
    in_keras(network, ints(2, 6, low=0, high=2)).holds_back("FuseLoopToSequence")


def dense(x, units, seed):
    return x @ weights(x.shape[1], units, seed=seed) + weights(units, seed=seed)


def gru_step(x, h, rest=lambda z: 1 - z, seed=0):
    z, r = (tf.sigmoid(dense(x, 2, seed + k) + dense(h, 2, seed + k + 5)) for k in (1, 2))
    return z * h + rest(z) * tf.tanh(dense(tf.concat([x, r * h], 1), 2, seed + 3))


def counted(step, steps=4):
    def build(x, h):
        return tf.while_loop(
            lambda t, _: t < steps, lambda t, h: (t + 1, step(tf.gather(x, t), h)), [0, h]
        )

    return trace(build, floats(4, 3, 3), floats(3, 2))


def test_a_cell_is_known_by_what_it_computes():
    def step(x, h):
        z = 1 - tf.sigmoid(dense(x, 2, 1) * 0.5 - dense(h, 2, 2))
        r = tf.sigmoid(dense(tf.concat([h, x], 1), 5, 3)[:, 1:3])
        return h + z * (tf.tanh(dense(h, 2, 4) * r + dense(x, 2, 5)) - h)

    assert sequence_ops(counted(step).fires("FuseLoopToSequence")) == {"GRU": 1}


@pytest.mark.parametrize(
    "model",
    [
        lambda: counted(lambda x, h: gru_step(x, h, lambda z: 0.9 - z)),
        lambda: counted(gru_step, steps=3),
        lambda: tf1(dynamic(lambda: cells.LSTMCell(2, cell_clip=0.2)), X),
    ],
    ids=["gates that are not opposites", "an early end", "a clipped cell"],
)
def test_other_loops_stay(model):
    model().holds_back("FuseLoopToSequence")


@pytest.mark.parametrize(("order", "seeds"), [([0, 1, 2], [0, 10, 20]), ([0, 2, 0], [0, 0, 0])])
def test_cells_that_form_no_sequence(order, seeds):
    def build(x, h):
        for t, seed in zip(order, seeds, strict=True):
            h = gru_step(x[t], h, seed=seed)
        return h

    trace(build, floats(3, 2, 3), floats(2, 2)).holds_back("FuseCellChain")


def test_lone_cells():
    def build(x, h, c):
        return cells.BasicLSTMCell(2)(x, (c, h))[1], gru_step(x, h), gru_step(x, h, tf.square)

    model = tf1(build, floats(2, 3), floats(2, 2), floats(2, 2, seed=1))
    assert sequence_ops(model.fires("FuseCells")) == {"LSTM": 1, "GRU": 1}
    assert not sequence_ops(model.fires("ExpandCells", FuseCells=True))
    assert not model.convert(FuseCells=True, ExpandSequenceToLoop=True).rewrites[
        "ExpandSequenceToLoop"
    ]


def test_a_sequence_expands_to_a_loop():
    model = tf1(dynamic(TF1_CELLS["LSTM"]), X, LENGTHS)
    assert sequence_ops(model.fires("ExpandSequenceToLoop")) == {"While": 1}


def test_a_block_lstm():
    def build(x, c, h):
        peepholes = {name: weights(2, seed=name) for name in ("wci", "wcf", "wco")}
        inputs = {"x": x, "cs_prev": c, "h_prev": h, "w": weights(5, 8), "b": weights(8)}
        return tf.raw_ops.BlockLSTM(
            seq_len_max=4, cell_clip=-1, use_peephole=True, **inputs, **peepholes
        ).h

    model = trace(build, floats(4, 2, 3), floats(2, 2), floats(2, 2, seed=1))
    assert sequence_ops(model.fires("FuseLoopToSequence")) == {"LSTM": 1}


@pytest.mark.parametrize("shape", [(), (2,), (3, 1)])
def test_a_gru_whose_state_is_broadcast_stays(shape):
    def build(x, h):
        z, r = (tf.sigmoid(dense(x, 2, seed)) for seed in (1, 2))
        return z * h + (1 - z) * tf.tanh(dense(x, 2, 3) + dense(r * h, 2, 4))

    trace(build, floats(3, 4), floats(3, 2)).fires("FuseCells")
    trace(build, floats(3, 4), floats(*shape)).holds_back("FuseCells")
