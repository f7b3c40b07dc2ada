"""What a file for OpenCV, OpenVINO or TensorRT restates or refuses. tests/consumers runs them."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical import ops
from canonical.ir.types import F32, I8, I32, U8
from tests.canonical.formats.onnx.support import checked_operators, exported, graph_of, operators
from tests.support.harness import assert_same, floats, ints, strings, trace
from tests.support.runtimes import deploy

RUNTIMES = ["opencv", "openvino", "tensorrt"]


def assert_refused(model, runtime, reason):
    with pytest.raises(canonical.UnsupportedError, match=reason):
        exported(model.convert("onnx").graph, runtime=runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_strings_and_doubles_are_refused_by_name(runtime):
    texts = trace(lambda x: tf.equal(x, "a"), strings(3))
    assert_refused(texts, runtime, f"Equal .* works on strings, which {runtime} lacks")
    doubles = trace(lambda x: tf.cast(tf.exp(tf.cast(x, tf.float64)), tf.float32), floats(2, 3))
    assert_refused(doubles, runtime, f"Exp +'Exp' +has no kernel for f64 in {runtime}")


@pytest.mark.parametrize("runtime", ["opencv", "tensorrt"])
def test_an_operator_outside_the_table_is_refused_even_in_a_branch(runtime):
    def build(x):
        return tf.cond(x[0, 0] > 0, lambda: tf.bitwise.bitwise_and(x, 5, name="mask"), lambda: -x)

    reason = f"BitwiseAnd +'[^']*mask[^']*' +is not an operator of {runtime}"
    assert_refused(trace(build, ints(2, 3)), runtime, reason)


@pytest.mark.parametrize("runtime", ["opencv", "openvino"])
def test_positions_are_divided_but_fed_integers_are_not(runtime):
    model = trace(lambda x: tf.argmax(x, 1) // 4, floats(3, 20))
    run = deploy(model.convert("onnx").graph, "onnx", runtime=runtime)
    assert_same(run(*model.samples), *model.answers)
    assert_refused(trace(lambda x: x % 4, ints(2, 3)), runtime, "would divide in float32")


def test_a_loop_may_divide_its_counter_but_not_the_integers_it_is_fed():
    def loop(step):
        return lambda x, n: tf.while_loop(lambda i, _: i < n, step, [0, x])[1]

    feeds = ints(2, 3), np.int32(3)
    model = trace(loop(lambda i, x: (i + 1, x + i % 2)), *feeds)
    run = deploy(model.convert("onnx").graph, "onnx", runtime="openvino")
    assert_same(run(*model.samples), *model.answers)
    dividing = trace(loop(lambda i, x: (i + 1, x // 3)), *feeds)
    assert_refused(dividing, "openvino", "While .* would divide in float32")


def test_opencv_does_not_overflow_on_large_logits():
    x = np.float32([[-200, -90, 0.5], [3, 90, 200]])
    model = trace(lambda x: [tf.nn.softplus(x), tf.nn.log_softmax(x)], x)
    run = deploy(model.convert("onnx").graph, "onnx", runtime="opencv")
    assert_same(run(*model.samples), *model.answers)


def test_opencv_computes_no_branch_that_guards_a_lookup():
    def build(x, n):
        return tf.cond(n < 3, lambda: tf.gather(x, n), lambda: x[0])

    assert_refused(trace(build, floats(3, 4), np.int32(7)), "opencv", "If .* guard a lookup")


def test_opencv_gets_no_loop_and_no_branch():
    def build(x):
        y = tf.scan(lambda total, row: tf.tanh(total + row), x)
        return tf.cond(tf.reduce_sum(x) > 0, lambda: y * 2, lambda: y - 1)

    model = trace(build, floats(4, 2, 3), also=[[-floats(4, 2, 3)]])
    graph = model.convert("onnx").graph
    assert {"Loop", "If"} <= operators(graph).keys()
    assert operators(graph, runtime="opencv").keys().isdisjoint({"Loop", "If"})
    run = deploy(graph, "onnx", runtime="opencv")
    for feeds, want in zip(model.samples, model.answers, strict=True):
        assert_same(run(feeds), want)


@pytest.mark.parametrize(("runtime", "reason"), [("tensorrt", "changes"), ("openvino", "replaces")])
def test_a_loop_that_changes_a_shape_is_refused(runtime, reason):
    def build(x, count):
        shapes = [tf.TensorShape([]), tf.TensorShape([None])]
        step = lambda i, _: (i + 1, x[:i])  # noqa: E731
        return tf.while_loop(lambda i, _: i < count, step, [0, x], shapes)[1]

    assert_refused(trace(build, floats(5), np.int32(3)), runtime, f"While .* {reason}")


def test_an_input_that_opencv_cannot_be_fed_is_refused():
    model = trace(tf.where, np.array([[True, False]]), floats(1, 2), floats(1, 2, seed=1))
    assert_refused(model, "opencv", r"the input 'x0:0' is bool\[1,2\], and ONNX for opencv has no")


def test_tensorrt_takes_no_long_top_k():
    assert_refused(trace(lambda x: tf.math.top_k(x, 3840), floats(4000)), "tensorrt", "3,839")


@pytest.mark.parametrize(
    ("dtype", "zero", "stays"), [(I8, 0, True), (I8, 3, False), (U8, 0, False)]
)
def test_tensorrt_keeps_only_symmetric_int8_quantizers(dtype, zero, stays):
    def build(b, x):
        parameters = b.const(0.03, F32), b.const(zero, F32)
        q = b.emit(ops.Quantize, x, *parameters, dtype=dtype, rounding="even", inverted=False)
        return b.emit(ops.Dequantize, q, *parameters)

    counts = checked_operators(build, floats(3, 4), runtime="tensorrt")
    assert (counts["QuantizeLinear"], counts["DequantizeLinear"]) == (stays, stays)


def test_a_custom_op_is_left_to_the_user():
    def build(b, x):
        return b.emit(ops.Custom, x, kind="Plugin", options=(), dtype=I32, shape=(2, 3))

    assert operators(graph_of(build, floats(2, 3))[0], runtime="tensorrt") == {"Plugin": 1}
