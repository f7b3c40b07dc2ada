"""What the plain file spells otherwise than the one for ONNX Runtime. tests/consumers shows why."""

import numpy as np
import onnx
import pytest
import tensorflow as tf

from tests.canonical.formats.onnx.support import exported, operators
from tests.support.harness import assert_same, floats, freeze, ints, trace, weights
from tests.support.runtimes import deploy


def both(model):
    """The operators of the two files, once each has given TensorFlow's answers."""
    graph = model.compare("onnx").graph
    run = deploy(graph, "onnx", runtime="onnxruntime")
    for feeds, want in zip(model.samples, model.answers, strict=True):
        assert_same(run(feeds), want)
    return operators(graph), operators(graph, runtime="onnxruntime")


def keras_layer(kind, *feeds, also=(), **options):
    layer = getattr(tf.keras.layers, kind)(4, return_sequences=True, **options)
    layer.build(feeds[0].shape)
    layer.set_weights([weights(*w.shape, seed=n) / 2 for n, w in enumerate(layer.get_weights())])
    return freeze(layer, *feeds, also=also)


def test_a_cell_with_other_activations_is_unrolled():
    plain, tailored = both(keras_layer("GRU", floats(2, 5, 3), activation="relu"))
    assert (plain["GRU"], plain["Loop"], plain["Relu"], tailored["GRU"]) == (0, 0, 5, 1)


def test_it_is_a_loop_over_an_unknown_number_of_steps():
    model = keras_layer("LSTM", floats(2, 5, 3), also=[[floats(3, 2, 3)]], activation="relu")
    plain, tailored = both(model)
    assert (plain["LSTM"], plain["Loop"], tailored["LSTM"]) == (0, 1, 1)


def test_a_standard_cell_stays_fused_and_runs_forward():
    graph = keras_layer("LSTM", floats(2, 5, 3), go_backwards=True).compare("onnx").graph
    (cell,) = [node for node in exported(graph).graph.node if node.op_type == "LSTM"]
    attributes = {one.name: onnx.helper.get_attribute_value(one) for one in cell.attribute}
    assert attributes == {"hidden_size": 4, "direction": b"forward"}


def test_nan_is_guarded_only_for_onnx_runtime():
    plain, tailored = both(trace(lambda x: [tf.argmax(x, 1), tf.reduce_max(x, 1)], floats(3, 4)))
    assert plain == {"ArgMax": 1, "ReduceMax": 1}
    assert (tailored["IsNaN"], tailored["ReduceL1"]) == (1, 1)


def test_an_image_is_resized_channels_first():
    plain, tailored = both(trace(lambda x: tf.image.resize(x, [6, 8]), floats(1, 3, 4, 2)))
    assert (plain, tailored) == ({"Transpose": 2, "Resize": 1}, {"Resize": 1})


@pytest.mark.parametrize(("gates_itself", "operator"), [(True, "HardSwish"), (False, "Clip")])
def test_a_hard_sigmoid_that_gates_another_tensor_is_a_clip(gates_itself, operator):
    def build(x, y):
        return (x if gates_itself else y) * (tf.nn.relu6(x + 3) / 6)

    plain, _ = both(trace(build, floats(3, 4, low=-5, high=5), floats(3, 4)))
    assert plain[operator] == 1 and not plain["HardSigmoid"]


def test_a_cast_truncates_only_what_may_have_a_fraction():
    def build(x):
        return [tf.cast(y, tf.int32) for y in (tf.round(x) * 2, tf.nn.relu(x), x)]

    plain, tailored = both(trace(build, floats(3, 4, low=-9, high=9)))
    assert (plain["Floor"], plain["Sign"], tailored["Floor"]) == (2, 1, 0)


def test_bytes_wrap_only_where_they_may_overflow():
    feeds = [ints(3, 4, low=0, high=255, dtype="uint8", seed=seed) for seed in (0, 1)]
    assert both(trace(tf.add, *feeds))[0]["Mod"] == 1
    assert both(trace(tf.maximum, *feeds))[0]["Mod"] == 0


def loop_of(condition):
    def build(x, count):
        step = lambda i, y: (i + 1, tf.tanh(y) * 2)  # noqa: E731
        return tf.while_loop(lambda i, y: condition(i, y, count), step, [0, x])[1]

    others = [(floats(3), np.int32(count)) for count in (0, -1)]
    graph = trace(build, floats(3), np.int32(4), also=others).compare("onnx").graph
    model = exported(graph)
    (loop,) = [node for node in model.graph.node if node.op_type == "Loop"]
    return model, loop, {node.op_type for node in loop.attribute[0].g.node}


def test_a_loop_that_counts_has_a_trip_count_and_tests_nothing():
    model, loop, body = loop_of(lambda i, y, count: i < count)
    assert loop.input[0] in {node.output[0] for node in model.graph.node}
    assert "Less" not in body


def test_any_other_loop_has_the_highest_trip_count():
    model, loop, body = loop_of(lambda i, y, count: (i < count) & (tf.reduce_sum(y) < 5))
    (count,) = [one for one in model.graph.initializer if one.name == loop.input[0]]
    assert onnx.numpy_helper.to_array(count) == 2**63 - 1 and "Less" in body


def test_the_checker_can_follow_sizes_that_a_loop_computes():
    def build(x):
        def step(size, total):
            return size + 2, total + tf.reduce_sum(tf.image.resize(x, [size, size]) ** 2)

        return tf.while_loop(lambda size, _: size < 7, step, [2, 0.0])[1]

    model = exported(trace(build, floats(1, 4, 4, 2)).compare("onnx").graph)
    onnx.checker.check_model(model, full_check=True)
    (loop,) = [node for node in model.graph.node if node.op_type == "Loop"]
    assert "Resize" in {node.op_type for node in loop.attribute[0].g.node}


def test_a_size_reaches_range_without_a_reshape():
    """ONNX Runtime's quant_pre_process loses a size in a Reshape to a scalar, and then asserts."""
    model = trace(lambda x: tf.range(tf.shape(x)[0]), floats(3), also=[[floats(5)]])
    assert both(model)[0] == dict.fromkeys(["Shape", "Gather", "Cast", "Squeeze", "Range"], 1)
