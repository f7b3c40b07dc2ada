"""Where ONNX Runtime's own operator, or its optimizer, would give another answer."""

import numpy as np
import pytest
import tensorflow as tf

from canonical import ops
from canonical.ir.types import F32, I32
from tests.canonical.formats.onnx.support import (
    assert_runs_alike,
    checked_operators,
    exported,
    graph_of,
    operators,
)
from tests.support.harness import assert_same, floats, trace
from tests.support.runtimes import deploy

NANS = np.array([[np.nan, 1, 2], [1, np.nan, 0], [0, -1, np.nan], [np.inf, 3, -np.inf]], F32)
LARGE = np.array([[2**53 + 1, 2, 2**62], [-(2**60) - 1, 7, 3]])
SIGNED = np.array([[7], [-7], [6], [0], [-(2**31) + 1]], I32), np.array([2, -2, 3, 1], I32)
ZEROS = np.array([0.0, -0.0, 1, -1, np.inf], F32)

TRAPS = {
    "NaN in a reduction": (lambda x: [tf.reduce_max(x, 0), tf.reduce_min(x, 1)], NANS),
    "NaN in an arg-max": (lambda x: [tf.argmax(x, 1), tf.argmin(x, 0)], NANS),
    "large integers": (lambda x: [tf.reduce_sum(x, 1), tf.reduce_prod(x, 0), x**2, x % 10], LARGE),
    "signs in division": (lambda x, y: [x // y, x % y, tf.truncatemod(x, y), 1 // y * x], *SIGNED),
    "signs in a float remainder": (lambda x, y: x % y, floats(9, 1), floats(7)),
    "angles of zeros": (tf.atan2, ZEROS[:, None], ZEROS),
    "large softplus": (tf.nn.softplus, floats(40, low=-200, high=200)),
    "one loud channel": (
        lambda x: tf.nn.lrn(x, 1, 1.0, 1.0, 0.75),
        floats(1, 2, 2, 16) * np.array([1e4] + [1] * 15, F32),
    ),
    "zero padding before a max pool": (
        lambda x: tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 2, 1, "VALID"),
        floats(1, 4, 4, 2, high=-1),
    ),
    "negative one-hot": (lambda x: tf.one_hot(x, 3), np.array([-1, 0, 3], I32)),
}


@pytest.mark.parametrize("name", TRAPS)
def test_matches_tensorflow(name):
    trace(*TRAPS[name]).compare("onnx")


@pytest.mark.parametrize("coordinates", ["asymmetric", "align_corners", "half_pixel"])
def test_nearest_picks_tensorflows_pixels(coordinates):
    def build(b, *images):
        return [
            b.emit(ops.Resize, x, shape=(1, new), method="nearest", coordinates=coordinates)
            for x in images
            for new in [*range(1, 30), 41 * x.shape[2], 82, 110]
        ]

    images = [np.arange(n, dtype=F32).reshape(1, 1, n, 1) for n in (1, 2, 3, 6, 7, 14, 26, 50)]
    counts = checked_operators(build, *images)
    assert counts["Resize"] and counts["Gather"]


def test_threads_lose_no_update_at_a_repeated_position():
    arrays = np.zeros((3, 16), F32), np.zeros((100_000, 1), I32), np.ones((100_000, 16), F32)
    graph, feeds = graph_of(lambda b, *xs: b.emit(ops.ScatterND, *xs, combine="add"), *arrays)
    (sums,) = deploy(graph, "onnx", threads=4)(feeds)
    assert (sums[0] == 100_000).all()
    assert "ScatterND" not in {node.op_type for node in exported(graph).graph.node}


@pytest.mark.parametrize("opset", [13, 18])
def test_a_size_of_zero_is_not_a_copy(opset):
    def build(b, x):
        rows, columns = b.sizes(x)
        return [b.reshape(x, [columns, rows]), b.reshape(x, [rows * 2, rows])]

    assert_runs_alike(*graph_of(build, floats(0, 5), unknown_axes=[0, 1]), opset=opset)


def test_a_sigmoid_is_spelled_out_only_where_its_error_would_grow():
    def build(x):
        shares = tf.sigmoid(x - 1)
        magnified = tf.math.log(tf.sigmoid(x + 1)), shares / tf.reduce_sum(shares, 1, True)
        return tf.sigmoid(x * 0.1) @ floats(4, 2), tf.sigmoid(x + 14), *magnified

    counts = operators(trace(build, floats(3, 4, low=-20, high=-10)).compare("onnx").graph)
    assert (counts["Sigmoid"], counts["Exp"]) == (2, 2)


def test_a_sigmoid_keeps_its_digits_through_an_epsilon_and_under_a_root():
    def build(x):
        p = [tf.sigmoid(x + shift) for shift in range(6)]
        logarithms = tf.math.log(p[0] + 1e-9), tf.math.log(tf.clip_by_value(p[1], 1e-7, 1.0))
        roots = tf.sqrt(p[2]), tf.math.rsqrt(p[3]), p[4] ** 0.25
        return *logarithms, *roots, tf.math.log(p[5] + 2)

    counts = operators(trace(build, floats(3, 4, low=-22, high=-14)).compare("onnx").graph)
    assert (counts["Sigmoid"], counts["Exp"]) == (1, 5)


def test_small_probabilities_keep_their_digits_in_a_tailored_file():
    def build(x):
        gated = tf.sigmoid(x * 0.1) @ floats(4, 2)
        scores = tf.transpose(tf.sigmoid(x)), tf.nn.silu(x - 1), tf.math.log(tf.sigmoid(x + 1))
        return gated, *scores, tf.sigmoid(floats(3, 4, seed=1) * x * 50)

    model = trace(build, floats(3, 4, low=-20, high=-10))
    graph = model.convert("onnx").graph
    assert_same(deploy(graph, "onnx", runtime="onnxruntime")(*model.samples), *model.answers)
    assert operators(graph, runtime="onnxruntime")["Sigmoid"] == 1


@pytest.mark.parametrize("knobs", [{}, {"Optimize": False}])
def test_two_gelus_may_share_their_half(knobs):
    def spelled_out(x):
        steps = tf.math.erf(x / 2**0.5), tf.tanh((x + 0.044715 * x**3.0) * 0.7978846)
        return [-(0.5 * x * (step + 1)) for step in steps]

    def fused(x):
        return -tf.nn.gelu(x), -tf.nn.gelu(x, approximate=True), tf.sin(x * 0.5)

    for build in (spelled_out, fused):
        trace(build, floats(3, 4)).compare("onnx", **knobs)
