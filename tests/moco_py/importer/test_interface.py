"""Inputs, outputs and fixed values: given, detected and completed."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from tests.support.command import const, node, placeholder
from tests.support.harness import floats, op_counts, trace, v1, weights


def signature(graph):
    inputs = {n: str(x.type) for n, x in zip(graph.input_names, graph.inputs, strict=True)}
    return inputs, graph.output_names


def graph_def(build):
    with tf.Graph().as_default() as graph:
        build()
    return graph.as_graph_def()


def convolution(x):
    return tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 2, 4), 1, "VALID", name="conv"), "relu")


def test_order_spelling_and_unread_inputs_are_kept():
    model = trace(lambda a, b, _: [a - b, a * b], floats(2), floats(2), floats(3))
    graph = moco_py.convert(model.graph_def, inputs="x2, x1:0[2],x0", outputs="y1:0, y0")
    assert (graph.input_names, graph.output_names) == (["x2:0", "x1:0", "x0:0"], ["y1:0", "y0:0"])


@pytest.mark.parametrize("inputs", ["x[n,?,-1,2]", ["x:0[n, ?, ?, 2]"], {"x": ["n", None, -1, 2]}])
def test_unknown_sizes_have_three_spellings(inputs):
    model = graph_def(lambda: convolution(v1.placeholder(tf.float32, name="x")))
    graph = moco_py.convert(model, inputs=inputs)
    assert str(graph.outputs[0].type) == "f32[n,x_1-2,x_2-2,4]"


def test_an_input_in_mid_graph_takes_its_inferred_shape():
    model = graph_def(lambda: convolution(v1.placeholder(tf.float32, [None, 7, 6, 2], "x")))
    assert signature(moco_py.convert(model, inputs="conv"))[0] == {"conv:0": "f32[conv_0,5,4,4]"}


def test_one_output_of_a_node_can_be_fed_while_another_is_computed():
    model = trace(lambda x: tf.subtract(*tf.split(x, 2, name="halves")), floats(4))
    graph = moco_py.convert(model.data, inputs="x0,halves:1", outputs="y0")
    feeds = {"x0": [1, 2, 3, 4], "halves:1": [10, 20]}
    assert canonical.run(graph, feeds)["y0:0"].tolist() == [-9, -18]


def test_an_unknown_rank_is_found_where_only_one_fits():
    model = graph_def(lambda: convolution(v1.placeholder(tf.float32, name="x")))
    assert moco_py.convert(model).inputs[0].rank == 4
    with pytest.raises(canonical.UnsupportedError, match=r"unknown rank\nhint: .*--inputs='x:0"):
        moco_py.convert(graph_def(lambda: tf.tanh(v1.placeholder(tf.float32, name="x"))))


def test_an_empty_shape_without_a_version_is_a_scalar_unless_it_cannot_be():
    product = const("w", [2, 2], "float_val: 1") + node("m", "MatMul", "x", "w")
    text = placeholder("x") + placeholder("k") + product + node("y", "Mul", "m", "k")
    assert [x.rank for x in moco_py.convert(text.encode()).inputs] == [2, 0]


def test_detection_looks_past_training_and_saving():
    def build():
        x = v1.placeholder(tf.float32, [None, 3], "x")
        logits = x @ tf.constant(weights(3, 2))
        scores = tf.nn.softmax(logits, name="scores")
        step = v1.Variable(0.0, name="step")
        v1.assign_add(step, tf.reduce_sum(tf.gradients(scores, x)))
        v1.summary.scalar("peak", tf.reduce_max(logits, name="peak"))
        v1.train.Saver()
        tf.constant(1.0, name="stray")

    inputs, outputs = signature(moco_py.convert(graph_def(build), stop_after="import"))
    assert list(inputs) == ["x:0"]
    assert "scores:0" in outputs
    assert not any(name.startswith(("save", "stray", "step", "gradients")) for name in outputs)


def test_an_input_pipeline_is_cut_at_its_batches():
    def build():
        batches = tf.data.Dataset.from_tensors(floats(1, 5, 5, 2))
        convolution(v1.data.make_initializable_iterator(batches).get_next("batch"))

    inputs, _ = signature(moco_py.convert(graph_def(build), outputs="relu"))
    assert inputs == {"batch:0": "f32[1,5,5,2]"}


def test_a_fixed_tensor_becomes_a_constant_and_is_noted():
    model = trace(lambda x, gain: x * tf.exp(gain), floats(2), floats(2))
    graph = moco_py.convert(model.data, fix={"x1": [0, 0]})
    assert (graph.input_names, graph.notes) == (["x0:0"], {"fixed": '{"x1:0": [0.0, 0.0]}'})
    assert op_counts(graph) == {}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (1.5, "is i32, so it cannot be 1.5"),
        ("a", "cannot be 'a'"),
        ([1, 2], r"shape \[\], not \[2\]"),
    ],
)
def test_a_fixed_value_must_fit(value, cause):
    model = trace(lambda n: n + 1, np.int32(1))
    with pytest.raises(canonical.Error, match=cause):
        moco_py.convert(model.data, fix={"x0": value})


def test_an_unknown_op_off_the_path_is_no_error():
    text = node("y", "Neg", "x", "^log") + node("log", "Mystery", "x") + placeholder("x", 2)
    assert op_counts(moco_py.convert(text.encode(), outputs="y")) == {"Neg": 1}


def test_the_callers_graph_def_is_left_as_it_is():
    model = trace(convolution, floats(1, 4, 4, 2)).graph_def
    del next(n for n in model.node if n.op == "Conv2D").attr["dilations"]
    before = model.SerializeToString(deterministic=True)
    moco_py.convert(model)
    assert model.SerializeToString(deterministic=True) == before


def test_outputs_keep_their_names_through_control_flow():
    def build(x):
        chosen = tf.cond(x[0] > 0, lambda: x + 1, lambda: x * 2)
        looped = v1.while_loop(lambda y: y[0] < 9, lambda y: y * y + 2, [x])
        return chosen, looped, looped, x

    model = trace(build, floats(2), v1_control_flow=True)
    assert model.check().graph.output_names == ["y0:0", "y1:0", "y2:0", "y3:0"]
    outputs = ["cond/Merge:0", "while/Exit:0"]
    assert moco_py.convert(model.graph_def, outputs=outputs).output_names == outputs


def test_detection_looks_past_assertions_and_the_insides_of_loops():
    def inner(y):
        y = v1.while_loop(lambda z: z < 5, lambda z: z + 1, [y])
        tf.sin(y, "unused")
        return y + 1

    def build(x):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x > 0, data=[1])]):
            return v1.while_loop(lambda y: y < 9, inner, [x * 2])

    model = trace(build, np.float32(1), v1_control_flow=True)
    assert moco_py.convert(model.graph_def).output_names == ["y0:0"]


def test_decoded_files_are_the_inputs():
    def build():
        audio, rate = tf.audio.decode_wav(v1.placeholder(tf.string, []), 1, 64, name="wav")
        tf.raw_ops.AudioSpectrogram(input=audio, window_size=16, stride=8, name="spectra") * 2
        tf.cast(tf.io.decode_jpeg(b"", 3, name="jpeg"), tf.int32) + rate

    inputs, _ = signature(moco_py.convert(graph_def(build)))
    assert inputs == {"wav:0": "f32[64,1]", "wav:1": "i32[]", "jpeg:0": "u8[jpeg_0,jpeg_1,3]"}
    inputs, _ = signature(moco_py.convert(graph_def(build), inputs="spectra", outputs="mul"))
    assert inputs == {"spectra:0": "f32[1,7,9]"}


def test_a_later_fault_does_not_hide_an_inputs_rank():
    def build():
        tf.io.serialize_tensor(convolution(v1.placeholder(tf.float32, None, "x")))

    inputs, _ = signature(moco_py.convert(graph_def(build), stop_after="import"))
    assert inputs == {"x:0": "f32[x_0,x_1,x_2,x_3]"}


def test_a_training_flag_of_unknown_rank_is_told_its_value():
    model = graph_def(lambda: tf.constant(2.0) / v1.placeholder(tf.float32, None, "keep_prob"))
    with pytest.raises(canonical.UnsupportedError, match=r"add --fix=keep_prob=1\.0"):
        moco_py.convert(model)


def test_sizes_of_one_name_must_be_fed_alike():
    model = trace(tf.add, floats(2), floats(2), also=[[floats(3), floats(3)]])
    graph = moco_py.convert(model.data, inputs="x0[n],x1[n]")
    with pytest.raises(canonical.RunError, match="'n' is 2, but in 'x1:0' it is 1"):
        canonical.run(graph, {"x0": [1, 2], "x1": [1]})
