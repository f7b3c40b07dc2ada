"""Activation functions."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.long_sums import is_long_softmax
from canonical.formats.tflite.backend import MAX_AXES, fallback, writes
from canonical.formats.tflite.ranks import along
from canonical.formats.tflite.writer import Port, Writer
from canonical.ir import Node, OpKind, Value
from canonical.ir.types import F32, highest, lowest

_PLAIN: dict[OpKind, str] = {
    ops.Elu: "ELU",
    ops.HardSwish: "HARD_SWISH",
    ops.PRelu: "PRELU",
    ops.Relu: "RELU",
}
# RELU_0_TO_1 is left out, since Micro, XNNPACK, the GPU delegate and OpenVINO all lack it.
_CLAMPS = {(0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}
# From here on, a sigmoid is exactly 0 or 1.
_SIGMOID_SATURATES = 128


@writes(ops.Elu, ops.HardSwish, ops.Relu)
@writes(ops.PRelu, max_rank=MAX_AXES)
def plain(w: Writer, node: Node) -> None:
    w.emit(_PLAIN[node.op], node.inputs, node.outputs)


@writes(ops.Sigmoid)
def sigmoid(w: Writer, node: Node) -> None:
    """XNNPACK's kernel for AVX-512 has no cutoff, and gives NaN for a huge number of any sign."""
    x: Port = node.inputs[0]
    if w.target.has_xnnpack and x in w.masked:
        # A NaN comes through only as the second operand.
        x = w.compute("MAXIMUM", [w.constant(-_SIGMOID_SATURATES, F32), x], F32, x.shape)
        x = w.compute("MINIMUM", [w.constant(_SIGMOID_SATURATES, F32), x], F32, x.shape)
    w.emit("LOGISTIC", [x], node.outputs)


@writes(ops.LeakyRelu)
def leaky_relu(w: Writer, node: Node) -> None:
    w.emit("LEAKY_RELU", node.inputs, node.outputs, alpha=float(node["alpha"]))


@writes(ops.Gelu)
def gelu(w: Writer, node: Node) -> None:
    w.emit("GELU", node.inputs, node.outputs, approximate=node["approximate"])


def _other_bounds(node: Node) -> str | None:
    if node["low"] == -1 and node.inputs[0].produced_by(ops.Dequantize):
        return "has no integer kernel in Micro, nor any for 16 bits"
    return None if (node["low"], node["high"]) in _CLAMPS else "has no kernel for its bounds"


@writes(ops.Clamp, unless=_other_bounds)
def clamp(w: Writer, node: Node) -> None:
    w.emit(_CLAMPS[node["low"], node["high"]], node.inputs, node.outputs)


@fallback(ops.Clamp)
def clamp_each_side(b: Builder, node: Node) -> Value:
    (x,), low, high = node.inputs, node["low"], node["high"]
    if low > lowest(x.dtype):
        x = b.emit(ops.Relu, x) if low == 0 else b.maximum(x, low)
    return b.minimum(x, high) if high < highest(x.dtype) else x


@fallback(ops.HardSigmoid)
def hard_sigmoid_by_relu6(b: Builder, node: Node) -> Value | None:
    """Two operators in place of three, since ADD holds the RELU6."""
    if np.float32(node["slope"]) != np.float32(1 / 6):
        return None
    return b.emit(ops.Clamp, node.inputs[0] + 3, low=0.0, high=6.0) * (1 / 6)


def _softmax_obstacle(node: Node) -> str | None:
    if is_long_softmax(node):
        return "loses digits in a long sum"
    return None if node["axis"] == node.output.rank - 1 else "works only on the last axis"


@writes(ops.Softmax, max_rank=MAX_AXES, unless=_softmax_obstacle)
def softmax(w: Writer, node: Node) -> None:
    w.emit("SOFTMAX", node.inputs, node.outputs, beta=1.0)


@writes(ops.LogSoftmax, max_rank=MAX_AXES, unless=_softmax_obstacle)
def log_softmax(w: Writer, node: Node) -> None:
    w.emit("LOG_SOFTMAX", node.inputs, node.outputs)


@fallback(ops.Softmax, ops.LogSoftmax)
def softmax_on_last_axis(b: Builder, node: Node) -> Value | None:
    (x,), axis = node.inputs, node["axis"]
    if is_long_softmax(node):
        return None
    if x.rank > MAX_AXES:
        return along(b, x, axis, lambda rows: b.like(node, rows, axis=1))
    result = b.like(node, b.move_axis(x, axis, -1), axis=x.rank - 1)
    return b.move_axis(result, -1, axis)
