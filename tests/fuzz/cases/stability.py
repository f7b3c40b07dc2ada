"""Decides, from TensorFlow alone, whether its answers for a graph can judge a conversion."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from moco_py.verification.difference import TOLERANCE, difference
from tests.fuzz.recipes.ends import LARGEST_FOR_LOG_AND_SQRT
from tests.support.harness import Model

LARGEST_VALUE = 1e3
# An input is nudged by this share of itself, or of 1 if it is smaller.
NUDGE = 2e-6
# Two units in the last place, which is how far two sound kernels may differ.
JITTER = 2 * float(np.finfo(np.float32).eps)
JITTERED_RUNS = 8
# These may add in any order, so they round by the size of their terms, not of their result.
SUMMING_OPS = {
    *("AddN", "Sum", "Mean", "Cumsum", "MatMul", "BatchMatMulV2", "Einsum"),
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput"),
    *("AvgPool", "AvgPool3D", "ResizeBilinear"),
}
ROUNDING_OPS = {
    *SUMMING_OPS,
    *("AddV2", "BiasAdd", "Sub", "Mul", "RealDiv", "Prod", "ResizeBicubic"),
    *("Erf", "Erfc", "Exp", "Log", "Sigmoid", "Sin", "Softmax", "Sqrt", "Rsqrt", "Tanh"),
    *("Elu", "Selu", "FusedBatchNormV3"),
}
# The largest operand on which LiteRT's kernels are right, as docs/reference/limits.md says.
LITERT_LIMITS = {
    **dict.fromkeys(["Log", "Log1p", "Sqrt", "Asinh"], LARGEST_FOR_LOG_AND_SQRT),
    **dict.fromkeys(["Sin", "Cos"], 1e8),
}
# Of ONNX Runtime's Sigmoid, as docs/reference/onnx.md says.
SIGMOID_ERROR = 2e-7
# A mask may be infinite on its way through these. Elsewhere a fused form is free to differ.
OPS_FOR_INFINITY = {
    *("Identity", "SelectV2", "AddV2", "Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus"),
    *("Sigmoid", "Tanh", "Erf", "Exp", "Softmax", "LogSoftmax"),
}


def distance(got, want, tolerance=TOLERANCE):
    """As `difference`, but a large element is held to its own size, so that a mask hides nothing.

    Where TensorFlow gives NaN, any value will do.
    """
    if want.dtype.kind != "f" or (got.dtype, got.shape) != (want.dtype, want.shape):
        return difference(got, want, tolerance)
    is_large = np.isfinite(want) & (np.abs(want) > LARGEST_VALUE)
    units = np.where(is_large, np.abs(want), 1)
    got = np.where(np.isnan(want), want, got)
    return difference(np.asarray(got / units), np.asarray(want / units), tolerance)


def is_moderate(y):
    return y.size and np.abs(y).max() <= LARGEST_VALUE


def moves_with_a_nudge(run_all, samples):
    """`run_all` gives TensorFlow's results for each of a list of feeds."""
    rng = np.random.default_rng(0)
    nudges = [
        {
            name: np.maximum(abs(x), 1) * rng.choice([-NUDGE, NUDGE], x.shape).astype(x.dtype)
            for name, x in feeds.items()
        }
        for feeds in samples
    ]

    def nudged(sign):
        pairs = zip(samples, nudges, strict=True)
        return [{name: x + sign * by[name] for name, x in feeds.items()} for feeds, by in pairs]

    plain = run_all(samples)
    try:
        return not all(all(map(_agree, run_all(nudged(sign)), plain)) for sign in (1, -1))
    except tf.errors.OpError:
        return True


def computes_on_with_nan(model):
    """Or with an infinity that is no mask."""
    readers = _readers(model)
    for run in Model(model.graph_def, model.samples, list(readers)).answers:
        for y, op_types in zip(run, readers.values(), strict=True):
            if np.isnan(y).any() and op_types != {"Identity"}:
                return True
            if np.isinf(y).any() and not op_types <= OPS_FOR_INFINITY:
                return True
    return False


def is_beyond_litert(model):
    """Whether an op reads a number that is too large for LiteRT's kernel."""
    limits = {
        name: min(LITERT_LIMITS[op_type] for op_type in limited)
        for name, op_types in _readers(model).items()
        if (limited := op_types & LITERT_LIMITS.keys())
    }
    runs = Model(model.graph_def, model.samples, list(limits)).answers if limits else []
    pairs = (pair for run in runs for pair in zip(run, limits.values(), strict=True))
    return any((abs(y) > limit).any() for y, limit in pairs)


def has_tiny_sigmoid(model):
    """Whether a Sigmoid gives only numbers beside which ONNX Runtime's error counts."""
    sigmoids = {f"{node.name}:0" for node in model.graph_def.node if node.op == "Sigmoid"}
    needed = sorted(sigmoids & _readers(model).keys())
    runs = Model(model.graph_def, model.samples, needed).answers if needed else []
    return any(y.max() < SIGMOID_ERROR / TOLERANCE for run in runs for y in run)


def computed_floats(graph, outputs):
    """The float tensors that the outputs need and that depend on an input, outside control flow."""
    needed, pending = set(), [graph.get_tensor_by_name(name).op for name in outputs]
    while pending:
        if (op := pending.pop()) not in needed:
            needed.add(op)
            pending += [x.op for x in op.inputs]
    computed, floats = set(), []
    for op in filter(needed.__contains__, graph.get_operations()):
        if op.type == "Placeholder" or any(x.op in computed for x in op.inputs):
            computed.add(op)
            is_inside = op._control_flow_context is not None or op.type in ("Switch", "Exit")
            floats += [y for y in op.outputs[:1] if y.dtype == tf.float32 and not is_inside]
    return floats


def _readers(model):
    """For each tensor that the outputs need, the types of the ops that read it."""
    needed = [name.partition(":")[0] for name in model.outputs]
    readers = {}
    for node in tf.compat.v1.graph_util.extract_sub_graph(model.graph_def, needed).node:
        for name in node.input:
            if not name.startswith("^"):
                readers.setdefault(name if ":" in name else f"{name}:0", set()).add(node.op)
    return readers


def amplifies_rounding(make_model, answers):
    """Whether TensorFlow's own answers move once each op rounds a little differently.

    A nudge misses this where equal values cancel, or where a step function has absorbed it.
    """
    model = with_op_callback(_jitter, make_model)
    runs = Model(model.graph_def, model.samples * JITTERED_RUNS, model.outputs).answers
    return not all(map(_agree, runs, answers * JITTERED_RUNS))


def with_op_callback(callback, make_model):
    """The callback may replace the results of each op as it is built."""
    op_callbacks.add_op_callback(callback)
    try:
        return make_model()
    finally:
        op_callbacks.remove_op_callback(callback)


def _jitter(op_type, inputs, attrs, outputs, op_name=None, graph=None):
    if op_type not in ROUNDING_OPS or outputs[0].dtype != tf.float32 or "jitter" in op_name:
        return None
    y, *statistics = outputs
    with tf.name_scope("jitter"):
        seed = len(graph.get_operations())
        noise = tf.raw_ops.RandomUniform(shape=tf.shape(y), dtype=y.dtype, seed=seed)
        size = _size_of_terms(y)
        moved = y + size * ((noise * 2 - 1) * JITTER)
        # An overflow made here would excuse a real one.
        moved = tf.where(tf.math.is_finite(moved), moved, y)
        if op_type in SUMMING_OPS:
            # The order decides whether such terms overflow, and a mean may divide them first.
            may_be_finite = tf.math.is_finite(y) | (op_type == "Mean")
            moved = tf.where(tf.math.is_inf(size) & may_be_finite, np.nan, moved)
        return [tf.ensure_shape(moved, y.shape), *statistics]


def _size_of_terms(y):
    op = y.op
    if op.type == "Sin":
        return op.inputs[0]  # It first subtracts whole turns.
    if op.type in ("Erfc", "Elu", "Selu"):
        return tf.maximum(tf.abs(y), 1)  # Some kernels compute 1 − erf x, or eˣ − 1.
    if op.type == "FusedBatchNormV3":
        return _size_before_centring(op)
    if op.type not in SUMMING_OPS:
        return y
    sizes = [tf.abs(x) if x.dtype.is_floating else x for x in op.inputs]
    return op.graph.create_op(op.type, sizes, [y.dtype], attrs=dict(op.node_def.attr)).outputs[0]


def _size_before_centring(norm):
    """In training it subtracts a mean that it has rounded. Otherwise the mean is exact."""
    if not norm.get_attr("is_training"):
        return norm.outputs[0]
    x, scale = norm.inputs[:2]
    return x * scale * tf.math.rsqrt(norm.outputs[2] + norm.get_attr("epsilon"))


def _agree(run, plain):
    return all(distance(x, y, TOLERANCE / 2).is_small for x, y in zip(run, plain, strict=True))
