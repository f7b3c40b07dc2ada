"""TensorFlow has no CPU kernel for these ops, so Keras's plain layers give the answers."""

import functools
import re
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras.src.backend.tensorflow import rnn as keras_rnn
from tensorflow.python.training.saving.saveable_object import SaveableObject, SaveSpec
from tf_keras.src.layers.rnn import cudnn_gru, cudnn_lstm, gru, gru_lstm_utils, lstm
from tf_keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading

import canonical
import moco_py
from tests.support.harness import Cases, assert_same, floats, freeze, trace, weights
from tests.support.tables import i32

raw, v1, layers = tf.raw_ops, tf.compat.v1, tf_keras.layers
cases = Cases()

UNITS = 3
X, LENGTHS = floats(3, 5, 2), i32([5, 2, 4])
OTHER_X, OTHER_LENGTHS = floats(2, 4, 2), i32([1, 3])

PLAIN = {
    "lstm": layers.LSTM,
    "gru": layers.GRU,
    "rnn_tanh": layers.SimpleRNN,
    "rnn_relu": functools.partial(layers.SimpleRNN, activation="relu"),
}


def like(plain, on_gpu, *feeds, also=()):
    """The graph of `on_gpu`, which must give what TensorFlow computes for `plain`."""
    model = freeze(on_gpu, *feeds, also=also)
    assert b"CudnnRNN" in model.data
    answers = (tf.nest.flatten(plain(*map(tf.constant, run))) for run in (feeds, *also))
    model.answers = [list(map(np.asarray, run)) for run in answers]
    return model


def trained(layer, width, seed=0):
    layer.build((None, None, width))
    layer.set_weights([weights(*w.shape, seed=seed) / 2 for w in layer.weights])
    return layer


def mask_of(x, lengths):
    return tf.sequence_mask(lengths, tf.shape(x)[1])


def cuda_build():
    """Keras reorders a GRU's gates only if TensorFlow was built for cuDNN."""
    info = {"is_cuda_build": True, "is_rocm_build": False}
    return mock.patch.object(tf.sysconfig, "get_build_info", return_value=info)


# The ops as Keras emits them


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_the_cudnn_layers_of_keras(mode):
    kind = {"lstm": cudnn_lstm.CuDNNLSTM, "gru": cudnn_gru.CuDNNGRU}[mode]
    options = {"units": UNITS, "return_sequences": True, "return_state": True}
    on_gpu, plain = (layers.Bidirectional(make(**options)) for make in (kind, PLAIN[mode]))
    trained(on_gpu, 2)
    plain.build((None, None, 2))
    # Keras converts the weights like this when it loads them on a CPU.
    plain.set_weights(preprocess_weights_for_loading(plain, on_gpu.get_weights()))
    conversion = like(plain, on_gpu, X, also=[[OTHER_X]]).check()
    assert conversion.ops[mode.upper()] and not conversion.ops["While"]


@pytest.mark.parametrize("mode", ["lstm", "gru"])
@pytest.mark.parametrize("backward", [False, True])
def test_the_gpu_path_of_tf_keras(mode, backward):
    layer = trained(PLAIN[mode](UNITS, return_state=True, go_backwards=backward), 2)
    path = {"lstm": lstm.gpu_lstm, "gru": gru.gpu_gru}[mode]

    def states(h):
        return [h, -2 * h] if mode == "lstm" else [h]

    def plain(x, h, lengths):
        return layer(x, initial_state=states(h), mask=mask_of(x, lengths))

    def on_gpu(x, h, lengths):
        options = {"time_major": False, "go_backwards": backward, "return_sequences": False}
        given = {"mask": mask_of(x, lengths), "sequence_lengths": None}
        last, _, *final, _ = path(x, *states(h), *layer.weights, **given, **options)
        return last, *final

    other = OTHER_X, floats(2, UNITS), OTHER_LENGTHS
    with cuda_build():
        like(plain, on_gpu, X, floats(3, UNITS), LENGTHS, also=[other]).check()


@pytest.mark.parametrize("kind", [keras.layers.LSTM, keras.layers.GRU])
def test_the_gpu_path_of_keras_3(kind):
    layer = trained(keras.layers.Bidirectional(kind(UNITS, return_sequences=True)), 2)
    with cuda_build(), mock.patch.object(keras_rnn, "_is_gpu_available", return_value=True):
        model = freeze(lambda x: layer(x), X, also=[[OTHER_X]])
    assert b"CudnnRNNV3" in model.data
    model.answers = [[np.asarray(layer(x))] for x in (X, OTHER_X)]
    graph = model.check().graph
    (node,) = (node for node in graph.nodes if node.op.name == kind.__name__)
    assert node["reverse"] == (False, True)
    assert len(node.inputs) == 1 + node.op.parameters, "every row is whole, so it needs no lengths"


# Stacks, as tf.contrib.cudnn_rnn emits them


class Stack:
    """Keras's layers, and their weights as cuDNN takes them."""

    def __init__(self, mode, depth, directions):
        self.mode, self.directions = mode, directions
        options = {"return_sequences": True, "return_state": True, "zero_output_for_mask": True}
        self.cells = [
            trained(
                PLAIN[mode](UNITS, go_backwards=bool(number % directions), **options),
                2 if number < directions else directions * UNITS,
                seed=number,
            )
            for number in range(depth * directions)
        ]
        direction = "bidirectional" if directions == 2 else "unidirectional"
        self.attrs = {"rnn_mode": mode, "direction": direction}
        self.sizes = {"num_layers": depth, "num_units": UNITS, "input_size": 2}
        self.canonical = self._matrices_and_biases()

    def _matrices_and_biases(self):
        order = {"lstm": [0, 1, 2, 3], "gru": [1, 0, 2]}.get(self.mode, [0])

        def gates(*arrays):
            return [np.split(a, len(order), -1)[gate] for a in arrays for gate in order]

        matrices, biases = [], []
        for cell in self.cells:
            kernel, recurrent, bias = cell.get_weights()
            matrices += [matrix.T for matrix in gates(kernel, recurrent)]
            biases += gates(*(bias if self.mode == "gru" else [bias * 3, bias * -2]))
        return matrices, biases

    def params(self):
        return gru_lstm_utils.canonical_to_params(*self.canonical, shape=[-1])

    def states(self, h):
        return [h, h * h] if self.mode == "lstm" else [h]

    def plain(self, x, h, lengths=None):
        """x is batch-major, and h has the cells first."""
        mask, finals = None if lengths is None else mask_of(x, lengths), []
        for first in range(0, len(self.cells), self.directions):
            outputs = []
            for number in range(first, first + self.directions):
                cell = self.cells[number]
                y, *final = cell(x, initial_state=self.states(h[number]), mask=mask)
                outputs.append(y[:, ::-1] if cell.go_backwards else y)
                finals.append(final)
            x = tf.concat(outputs, -1)
        return x, *map(tf.stack, zip(*finals, strict=True))

    def on_gpu(self, x, h, lengths=None, op=raw.CudnnRNN, params=None, **attrs):
        states = self.states(h)
        given = {"input_h": h, "input_c": states[-1] if states[1:] else tf.constant([])}
        if lengths is not None:
            op, given["sequence_lengths"] = raw.CudnnRNNV3, lengths
        params = self.params() if params is None else params
        y, *final = op(input=swapped(x), params=params, **given, **self.attrs | attrs)
        return swapped(y), *final[: len(states)]


def swapped(x):
    return tf.transpose(x, [1, 0, 2])


@pytest.mark.parametrize("mode", PLAIN)
def test_a_bidirectional_stack_with_lengths(mode):
    stack = Stack(mode, 2, 2)
    other = OTHER_X, floats(4, 2, UNITS), OTHER_LENGTHS
    model = like(stack.plain, stack.on_gpu, X, floats(4, 3, UNITS), LENGTHS, also=[other])
    assert model.check().ops[mode.upper().partition("_")[0]] == 2


@cases.add_model
def a_stack_that_is_not_training():
    stack = Stack("lstm", 3, 1)
    on_gpu = functools.partial(stack.on_gpu, is_training=False, dropout=0.5, seed=7)
    return like(stack.plain, on_gpu, X, floats(3, 3, UNITS))


@cases.add_model
def a_stack_that_selects_its_input_mode():
    stack = Stack("gru", 3, 1)
    on_gpu = functools.partial(stack.on_gpu, op=raw.CudnnRNNV2, input_mode="auto_select")
    return like(stack.plain, on_gpu, X, floats(3, 3, UNITS))


def batch_major(stack, x, h, lengths):
    states = {"input_h": h, "input_c": h * h, "sequence_lengths": lengths}
    return raw.CudnnRNNV3(input=x, params=stack.params(), time_major=False, **states, **stack.attrs)


@cases.add_model
def a_batch_major_stack_from_zeros():
    stack = Stack("gru", 2, 2)

    def plain(x, lengths):
        return stack.plain(x, tf.zeros([4, len(x), UNITS]), lengths)[0]

    def on_gpu(x, lengths):
        return batch_major(stack, x, tf.zeros([tf.shape(x)[0], 4, UNITS]), lengths)[0]

    return like(plain, on_gpu, X, LENGTHS, also=[(OTHER_X, OTHER_LENGTHS)])


def test_batch_major_states_need_a_batch_of_one():
    stack = Stack("lstm", 1, 2)

    def on_gpu(x, h, lengths):
        y, h, c, *_ = batch_major(stack, x, swapped(h), lengths)
        return y, swapped(h), swapped(c)

    like(stack.plain, on_gpu, X[:1], floats(2, 1, UNITS), LENGTHS[1:2]).compare()
    with pytest.raises(canonical.UnsupportedError, match="time_major=False"):
        freeze(on_gpu, X, floats(2, 3, UNITS), LENGTHS).convert()


@cases.add_model
def a_projection():
    """Against the formulas of TF1's LSTMCell with num_proj, in cuDNN's order of gates."""
    shapes = [[(UNITS, width)] * 4 + [(UNITS, 2)] * 4 + [(2, UNITS)] for width in (2, 2, 4, 4)]
    cells = [[weights(*s, seed=(c, n)) for n, s in enumerate(one)] for c, one in enumerate(shapes)]
    biases = weights(4, 8, UNITS)

    def run_cell(number, x, c):
        matrices, h, ys = cells[number], np.zeros((x.shape[1], 2), "float32"), []
        for step in x:
            i, f, g, o = (
                step @ matrices[n].T + h @ matrices[4 + n].T + biases[number, n::4].sum(0)
                for n in range(4)
            )
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = (tf.sigmoid(o) * tf.tanh(c)).numpy() @ matrices[8].T
            ys.append(h)
        return np.stack(ys), h, c

    def plain(x, c):
        x, finals = x.numpy(), []
        for first in (0, 2):
            forward, *one = run_cell(first, x, c[first])
            backward, *other = run_cell(first + 1, x[::-1], c[first + 1])
            x, finals = np.concatenate([forward, backward[::-1]], -1), [*finals, one, other]
        return x, *map(np.stack, zip(*finals, strict=True))

    def on_gpu(x, c):
        attrs = {"direction": "bidirectional", "num_proj": 2}
        parts = {"weights": tf.nest.flatten(cells), "biases": list(biases.reshape(-1, UNITS))}
        sizes = {"num_layers": 2, "num_units": UNITS, "input_size": 2}
        params = raw.CudnnRNNCanonicalToParamsV2(**sizes, **parts, **attrs)
        states = {"input_h": tf.zeros([4, 5, 2]), "input_c": c, "sequence_lengths": [3] * 5}
        return raw.CudnnRNNV3(input=x, params=params, **states, **attrs)[:3]

    return like(plain, on_gpu, X, floats(4, 5, UNITS))


@cases.add_model
def the_ops_that_pack_and_unpack():
    stack = Stack("gru", 2, 2)
    matrices, biases = stack.canonical
    given, count = stack.sizes | stack.attrs, len(biases)

    def on_gpu(params):
        parts = raw.CudnnRNNParamsToCanonical(params=params, num_params=count, **given)
        counts = {"num_params_weights": count, "num_params_biases": count}
        return (
            parts,
            raw.CudnnRNNParamsToCanonicalV2(params=params, **counts, **given),
            raw.CudnnRNNCanonicalToParams(weights=parts[0], biases=parts[1], **given),
            raw.CudnnRNNParamsSize(T=tf.float32, S=tf.int32, **given),
        )

    def plain(params):
        return matrices, biases, matrices, biases, params, tf.shape(params)

    return like(plain, on_gpu, stack.params().numpy())


test_matches_plain_layers = cases.test()


class CanonicalSaveable(SaveableObject):
    """As tf.contrib.cudnn_rnn's, it saves plain weights, and packs them when it restores."""

    def __init__(self, stack, variable):
        self.stack, self.variable = stack, variable
        matrices, biases = stack.canonical
        parts = [*(matrix.T for matrix in matrices), np.concatenate(biases) * 2]
        specs = [SaveSpec(tf.constant(part), "", f"cell/{n}") for n, part in enumerate(parts)]
        super().__init__(variable, specs, "saveable")

    def restore(self, restored_tensors, restored_shapes):
        *matrices, doubled = restored_tensors
        parts = {
            "weights": list(map(tf.transpose, matrices)),
            "biases": tf.split(doubled * 0.5, len(matrices)),
        }
        params = raw.CudnnRNNCanonicalToParams(**parts, **self.stack.sizes, **self.stack.attrs)
        return v1.assign(self.variable, params, validate_shape=False)


@pytest.mark.parametrize("saves", ["buffer", "canonical", "canonical of a resource"])
def test_a_checkpoint(saves, tmp_path):
    stack, h = Stack("lstm", 2, 1), floats(2, 3, UNITS)
    want, params = stack.plain(tf.constant(X), tf.constant(h))[0].numpy(), stack.params().numpy()
    config = v1.ConfigProto(graph_options={"place_pruned_graph": True})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        options = {"validate_shape": False, "use_resource": saves.endswith("resource")}
        kernel = v1.Variable(params, name="opaque_kernel", shape=tf.TensorShape(None), **options)
        x = v1.placeholder(tf.float32, X.shape, "x")
        tf.identity(stack.on_gpu(x, h, params=kernel)[0], "y")
        saver = v1.train.Saver([kernel if saves == "buffer" else CanonicalSaveable(stack, kernel)])
        session.run(kernel.initializer)
        prefix = saver.save(session, str(tmp_path / "model"))
    graph = moco_py.convert(prefix)
    assert graph.output_names == ["y:0"]
    assert_same([canonical.run(graph, {"x": X})["y:0"]], [want])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"dropout": 0.5}, "dropout=0.5 with is_training"),
        ({"input_mode": "skip_input"}, "input_mode='skip_input'"),
        ({"params": weights(7)}, "needs 45 parameters, not f32[7]"),
    ],
)
def test_refusals(options, reason):
    stack = Stack("rnn_tanh", 2, 1)
    model = freeze(functools.partial(stack.on_gpu, **options), X, floats(2, 3, UNITS))
    with pytest.raises(canonical.UnsupportedError, match=re.escape(reason)):
        model.convert()


def test_the_reserve_space_may_be_passed_on_but_not_read():
    def run(x):
        zeros = tf.zeros([1, 5, 1])
        return raw.CudnnRNN(input=x, input_h=zeros, input_c=zeros, params=weights(20))

    assert trace(lambda x: tf.identity_n(run(x))[0], X).convert().ops["LSTM"] == 1
    with pytest.raises(canonical.UnsupportedError, match="reads scratch memory"):
        trace(lambda x: tf.size(run(x).reserve_space), X).convert()


def test_verify_says_that_it_cannot_run_them(tmp_path):
    stack = Stack("gru", 1, 1)
    model, path = freeze(stack.on_gpu, X, floats(1, 3, UNITS)), tmp_path / "model.onnx"
    canonical.save(model.convert("onnx").graph, path)
    with pytest.raises(canonical.RunError, match="TensorFlow runs CudnnRNN only on a GPU"):
        moco_py.verify(model.data, path)
