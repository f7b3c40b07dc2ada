"""Activation functions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.long_sums import is_long_softmax
from canonical.formats.onnx.backend import (
    REAL,
    SINGLE,
    WIDE,
    Reads,
    for_onnx_runtime,
    legalizes,
    writes,
)
from canonical.formats.onnx.operators import reshapes_statically
from canonical.formats.onnx.ops.elementwise import direct, elementwise
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node, Trait, Value
from canonical.ir.axes import pick
from canonical.ir.dims import product
from canonical.ir.types import F32, I8, U8, static_shape
from canonical.ops.activations import GELU_CUBIC
from canonical.rewrite import expand

# How many readers of a sigmoid, and readers of those, are looked at.
_MAX_READERS = 8
_KEEP_SMALL_VALUES = (
    *(ops.Mul, ops.Div, ops.Neg, ops.Relu, ops.Tanh, ops.MaxPool, ops.AvgPool),
    *(ops.Clamp, ops.Maximum, ops.Minimum),
)
_STEEP_AT_ZERO = (ops.Log, ops.Sqrt, ops.Rsqrt)
# A constant up to this is added to avoid zero, and leaves a small value small.
_MAX_EPSILON = 0.01

direct(ops.Sigmoid, dtypes=REAL)
direct(ops.Elu, dtypes=SINGLE)
direct(ops.Softsign, dtypes=SINGLE)
direct(ops.HardSwish, dtypes=SINGLE, since=14)
# In half precision, ONNX Runtime falls back on a formula that overflows.
direct(ops.Softplus, dtypes=(F32,))
direct(ops.Mish, dtypes=(F32,), since=18)


def _keeps_small_values(node: Node) -> bool:
    if node.op is ops.Add:
        return any(x.scalar is not None and abs(x.scalar) <= _MAX_EPSILON for x in node.inputs)
    moves_or_reduces = Trait.MOVES in node.op.traits or Trait.REDUCES in node.op.traits
    return node.op in _KEEP_SMALL_VALUES or moves_or_reduces


def _readers_of_small_results(node: Node) -> Iterator[tuple[Value, Node]]:
    """The values in which small results are still small, each with a node that reads it."""
    reached = [node.output] if node.output.dtype == F32 else []
    for x in itertools.islice(reached, _MAX_READERS):
        for user in itertools.islice(x.users, _MAX_READERS):
            yield x, user
            if _keeps_small_values(user):
                reached += user.outputs[:_MAX_READERS]


def _magnifies(x: Value, reader: Node) -> bool:
    """Whether the reader makes a large error of a small one in x, where x is near zero."""
    if reader.op is ops.Pow:
        exponent = reader.inputs[1].scalar
        return reader.inputs[0] is x and (exponent is None or exponent < 1)
    return reader.op in _STEEP_AT_ZERO or (reader.op is ops.Div and reader.inputs[1] is x)


def _is_magnified(node: Node) -> bool:
    if node.output.graph.ops.isdisjoint((*_STEEP_AT_ZERO, ops.Pow, ops.Div)):
        return False
    return any(itertools.starmap(_magnifies, _readers_of_small_results(node)))


def _is_returned(node: Node) -> bool:
    readers = _readers_of_small_results(node)
    return any(not user.outputs and not x.graph.is_region for x, user in readers)


@legalizes(ops.Sigmoid, ops.Swish, when=_is_returned, targets=lambda t: t.guards_extremes)
@legalizes(ops.Sigmoid, ops.Swish, when=_is_magnified)
def sigmoid_by_exp(b: Builder, node: Node) -> Value:
    """In ONNX Runtime, OpenCV 5 and tract a Sigmoid is off by 2e-7 or more, even near zero."""
    (x,) = node.inputs
    if node.op is ops.Sigmoid:
        return b.const(1, F32) / (b.emit(ops.Exp, -x) + 1)
    return x / (b.emit(ops.Exp, x * -node["beta"]) + 1)


@writes(ops.Relu, dtypes=WIDE, reads=Reads.ANY)
def relu(g: Scope, node: Node) -> None:
    x, layout = node.inputs[0], g.choose_layout(node)
    if x.dtype.kind == "f":
        g.emit(node, "Relu", [g.read(x, layout)], layout)
    else:
        g.emit(node, "Max", [g.read(x, layout), g.const(0, x.dtype)], layout)


@writes(ops.Clamp, dtypes=(*WIDE, I8, U8), reads=Reads.ANY)
def clamp(g: Scope, node: Node) -> None:
    x, layout = node.inputs[0], g.choose_layout(node)
    bounds = [g.const(node[name], x.dtype) for name in ("low", "high")]
    g.emit(node, "Clip", [g.read(x, layout), *bounds], layout)


@writes(ops.LeakyRelu, dtypes=SINGLE, reads=Reads.ANY)
def leaky_relu(g: Scope, node: Node) -> None:
    elementwise(g, node, "LeakyRelu", alpha=float(node["alpha"]))


@writes(ops.PRelu, dtypes=SINGLE, reads=Reads.ANY)
def prelu(g: Scope, node: Node) -> None:
    """OpenCV takes the slopes to be a constant with one for each channel, channels-first."""
    (x, slope), layout = node.inputs, g.choose_layout(node)
    tensor, held = g.read(x, layout), pick(x.shape, layout)
    sizes = pick((1,) * (x.rank - slope.rank) + slope.shape, layout)
    varying = [place for place, size in enumerate(sizes) if size != 1]
    if g.target.has_every_axis or (slope.data is not None and varying == [1]):
        g.emit(node, "PRelu", [tensor, g.read(slope, layout)], layout)
        return
    row = static_shape(held[varying[0] :]) if varying else None
    if slope.data is not None and row and all(row):
        # In a matrix with a column for each slope, the columns are the channels.
        matrix = product(held[: varying[0]]), math.prod(row)
        if reshapes_statically(matrix, held):
            of_full_rank = np.expand_dims(slope.data, tuple(range(x.rank - slope.rank)))
            slopes = np.broadcast_to(of_full_rank.transpose(layout)[(0,) * varying[0]], row)
            result = g.op("PRelu", g.reshape(tensor, held, matrix), g.const(slopes.ravel()))
            g.bind(node.output, g.reshape(result, matrix, held), layout)
            return
    leak = g.op("Mul", g.op("Min", tensor, g.const(0, x.dtype)), g.read(slope, layout))
    g.emit(node, "Add", [g.op("Relu", tensor), leak], layout)


@writes(ops.HardSigmoid, dtypes=SINGLE, reads=Reads.ANY)
def hard_sigmoid(g: Scope, node: Node) -> None:
    elementwise(g, node, "HardSigmoid", alpha=float(node["slope"]), beta=0.5)


@writes(ops.Swish, dtypes=REAL, reads=Reads.ANY)
def swish(g: Scope, node: Node) -> None:
    layout, beta = g.choose_layout(node), node["beta"]
    x = g.read(node.inputs[0], layout)
    scaled = x if beta == 1 else g.op("Mul", x, g.const(beta, node.output.dtype))
    g.emit(node, "Mul", [x, g.op("Sigmoid", scaled)], layout)


@writes(ops.Gelu, dtypes=SINGLE, reads=Reads.ANY)
def gelu(g: Scope, node: Node) -> None:
    """Before opset 20, the patterns that ONNX Runtime fuses."""
    if g.opset >= 20:
        elementwise(g, node, "Gelu", approximate="tanh" if node["approximate"] else "none")
        return
    layout, dtype = g.choose_layout(node), node.output.dtype
    x = g.read(node.inputs[0], layout)
    if node["approximate"]:
        cube = g.op("Pow", x, g.const(3, dtype))
        cubic = g.op("Mul", cube, g.const(GELU_CUBIC, dtype))
        scale = g.const(math.sqrt(2 / math.pi), dtype)
        step = g.op("Tanh", g.op("Mul", g.op("Add", x, cubic), scale))
    else:
        step = g.op("Erf", g.op("Div", x, g.const(math.sqrt(2), dtype)))
    gate = g.op("Add", step, g.const(1, dtype))
    half = g.const(0.5, dtype)
    if node["approximate"]:  # This form is not fused. Halving last could overflow.
        g.emit(node, "Mul", [x, g.op("Mul", gate, half)], layout)
    else:
        g.emit(node, "Mul", [g.op("Mul", x, gate), half], layout)


def _is_half(value: Value) -> bool:
    return value.shape in ((), (1,)) and value.scalar == 0.5


def _halves_for_a_gelu(node: Node) -> bool:
    """Whether the node is the ½x of a ½x·(1 + erf y) or ½x·(1 + tanh y) that is spelled out."""
    if not any(map(_is_half, node.inputs)):
        return False
    products = [user for user in node.output.users if user.op is ops.Mul]
    return any(_is_gelu_gate(factor) for product in products for factor in product.inputs)


def _is_gelu_gate(x: Value) -> bool:
    add = x.produced_by(ops.Add)
    terms = add.inputs if add else []
    return any(term.produced_by(ops.Erf, ops.Erfc, ops.Tanh) for term in terms)


@legalizes(ops.Mul, when=_halves_for_a_gelu, targets=for_onnx_runtime)
def halve_by_division(b: Builder, node: Node) -> Value:
    """ONNX Runtime fuses that Gelu and deletes its ½x, even if another operator reads it."""
    x, half = node.inputs if _is_half(node.inputs[1]) else node.inputs[::-1]
    return x / b.const(np.full(half.shape, 2, half.dtype))


legalizes(ops.Softmax, ops.LogSoftmax, when=is_long_softmax, targets=for_onnx_runtime)(expand)


@writes(ops.Softmax, ops.LogSoftmax, dtypes=REAL, reads=Reads.ANY)
def softmax(g: Scope, node: Node) -> None:
    # On any axis but the last, the kernel transposes there and back.
    axis, wanted = node["axis"], g.demands.eventual.get(node.output, ())
    layout = g.choose_layout(node, [one for one in wanted if one[-1] == axis])
    g.emit(node, node.op.name, [g.read(node.inputs[0], layout)], layout, axis=layout.index(axis))
