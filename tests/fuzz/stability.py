"""Decides, from TensorFlow alone, whether its answers for a graph can judge a conversion."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from moco_py.samples import TOLERANCE, difference
from tests.harness import Model

LARGEST_VALUE = 1e3
# An input is nudged by this share of itself, or of 1 if it is smaller.
NUDGE = 2e-6
# Two units in the last place, which is how far two sound kernels may differ.
JITTER = 2 * float(np.finfo(np.float32).eps)
JITTERED_RUNS = 8
ROUNDING_OPS = {
    *("AddV2", "AddN", "BiasAdd", "Sub", "Mul", "RealDiv", "Sum", "Mean", "Prod", "Cumsum"),
    *("MatMul", "BatchMatMulV2", "Einsum", "Conv2D", "Conv3D", "DepthwiseConv2dNative"),
    *("Conv2DBackpropInput", "AvgPool", "AvgPool3D", "ResizeBilinear", "ResizeBicubic"),
    *("Erf", "Exp", "Log", "Sigmoid", "Sin", "Softmax", "Sqrt", "Rsqrt", "Tanh"),
}


def reference(model, inner):
    """TensorFlow's answers, or None if it fails, or a value is extreme or moves with a nudge."""
    rng = np.random.default_rng(0)
    samples = []
    for feeds in model.samples:
        nudges = {
            name: np.maximum(abs(x), 1) * rng.choice([-NUDGE, NUDGE], x.shape).astype(x.dtype)
            for name, x in feeds.items()
        }
        samples += [{n: x + sign * nudges[n] for n, x in feeds.items()} for sign in (0, 1, -1)]
    try:
        runs = Model(model.graph_def, samples, [*model.outputs, *inner]).answers
    except (tf.errors.OpError, ValueError):
        return None
    if not all(y.size and np.abs(y).max() <= LARGEST_VALUE for run in runs for y in run):
        return None
    if not all(_agree(run, runs[at - at % 3]) for at, run in enumerate(runs) if at % 3):
        return None
    return [run[: len(model.outputs)] for run in runs[::3]]


def amplifies_rounding(make_model, answers):
    """Whether TensorFlow's own answers move once each op rounds a little differently.

    A nudge misses this where equal values cancel, or where a step function has absorbed it.
    """
    op_callbacks.add_op_callback(_jitter)
    try:
        model = make_model()
    finally:
        op_callbacks.remove_op_callback(_jitter)
    runs = Model(model.graph_def, model.samples * JITTERED_RUNS, model.outputs).answers
    return not all(map(_agree, runs, answers * JITTERED_RUNS))


def _jitter(op_type, inputs, attrs, outputs, op_name=None, graph=None):
    if op_type not in ROUNDING_OPS or outputs[0].dtype != tf.float32 or "jitter" in op_name:
        return None
    (y,) = outputs
    with tf.name_scope("jitter"):
        seed = len(graph.get_operations())
        noise = tf.raw_ops.RandomUniform(shape=tf.shape(y), dtype=y.dtype, seed=seed)
        return [tf.ensure_shape(y + y * ((noise * 2 - 1) * JITTER), y.shape)]


def _agree(run, plain):
    return all(difference(x, y, TOLERANCE / 2).is_small for x, y in zip(run, plain, strict=True))
