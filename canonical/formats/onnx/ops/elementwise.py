"""Arithmetic, logic and comparison."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from canonical import ops
from canonical.analysis.axes import behind_reshapes
from canonical.analysis.cancellation import can_move_shift
from canonical.analysis.elements import may_be_large
from canonical.builder import Builder
from canonical.formats.backend import EVERY_DTYPE
from canonical.formats.onnx.backend import (
    COMMON,
    ORDERED,
    REAL,
    SINGLE,
    WIDE,
    Reads,
    legalizes,
    opsets_before,
    refuses,
    writes,
)
from canonical.formats.onnx.file.model import Tensor
from canonical.formats.onnx.layouts import Layout, channels_first
from canonical.formats.onnx.ops.linear import absorb_addition
from canonical.formats.onnx.scope import Scope
from canonical.ir import Array, DType, Node, OpKind, Value
from canonical.ir.types import BOOL, F16, F32, F64, I8, I16, I32

# erf(6) rounds to 1 in double precision, and up to there this many terms reach that precision.
ERF_LIMIT = 6
ERF_TERMS = 100
# Some providers reject an epsilon of 0. With this one the divisor is exactly 1 in any precision.
BATCH_NORM_EPSILON = 2.0**-10


def elementwise(g: Scope, node: Node, kind: str, *then: str, **attributes: Any) -> None:
    """Writes the node as `kind`, followed by the unary operators `then`."""
    layout = g.choose_layout(node)
    (result,) = g.op_all(kind, [g.read(x, layout) for x in node.inputs], 1, attributes)
    for unary in then:
        result = g.op(unary, result)
    g.bind(node.output, result, layout)


def direct(op: OpKind, *kinds: str, dtypes: Collection[DType], **options: Any) -> None:
    """Registers an op that is one operator, by default its namesake, or a chain of them."""
    kinds = kinds or (op.name,)
    register = writes(op, dtypes=dtypes, reads=Reads.ANY, **options)
    register(lambda g, node: elementwise(g, node, *kinds))


for _op in (ops.Floor, ops.Ceil, ops.Round, ops.Sqrt, ops.Exp, ops.Log, ops.Sin, ops.Cos, ops.Tanh):
    direct(_op, dtypes=REAL)
direct(ops.Sub, dtypes=WIDE)
direct(ops.Abs, dtypes=EVERY_DTYPE)
# In half precision, Sign loses NaN.
direct(ops.Sign, dtypes=EVERY_DTYPE - {F16})
direct(ops.Neg, dtypes=(*COMMON, I8, I16), ignores_sign=True)
direct(ops.Rsqrt, "Sqrt", "Reciprocal", dtypes=REAL)
direct(ops.Erf, dtypes=SINGLE)
direct(ops.Pow, dtypes=REAL)
# ONNX Runtime 1.16 has neither on eight bits.
direct(ops.Maximum, "Max", dtypes=WIDE)
direct(ops.Minimum, "Min", dtypes=WIDE)
direct(ops.Equal, dtypes=(*COMMON, BOOL), ignores_sign=True)
direct(ops.NotEqual, "Equal", "Not", dtypes=(*COMMON, BOOL), ignores_sign=True)
direct(ops.Less, dtypes=WIDE)
direct(ops.LessEqual, "LessOrEqual", dtypes=WIDE)
direct(ops.Select, "Where", dtypes=set(ORDERED) - {I8}, ignores_sign=True)
# Floats are legalized: with a float, Mod has only the sign of the dividend.
direct(ops.FloorMod, "Mod", dtypes=EVERY_DTYPE)


@writes(ops.Div, dtypes=WIDE, reads=Reads.ANY)
def divide(g: Scope, node: Node) -> None:
    """OpenCV 4 divides integers as floats, so for it the remainder is taken off first."""
    layout, dtype = g.choose_layout(node), node.output.dtype
    x, y = (g.read(value, layout) for value in node.inputs)
    is_size = node.output.contents is not None
    # ONNX Runtime computes that remainder in double precision.
    is_exact = dtype.itemsize < 8 or not any(map(may_be_large, node.inputs))
    if g.target.avoids_opencv_faults and dtype.kind != "f" and is_exact and not is_size:
        x = g.op("Sub", x, g.op("Mod", x, y, fmod=1))
    g.emit(node, "Div", [x, y], layout)


@writes(ops.Rem, dtypes=REAL, reads=Reads.ANY)
def remainder(g: Scope, node: Node) -> None:
    elementwise(g, node, "Mod", fmod=1)


@writes(ops.Not, ops.And, ops.Or, ops.Xor, reads=Reads.ANY)
def logic(g: Scope, node: Node) -> None:
    elementwise(g, node, node.op.name if node.output.dtype == BOOL else f"Bitwise{node.op.name}")


refuses(
    ops.And,
    ops.Or,
    ops.Xor,
    when=lambda node: node.output.dtype != BOOL,
    variants=opsets_before(18),
    reason="needs opset 18 on integers",
)


@writes(ops.Cast, reads=Reads.ANY)
def cast(g: Scope, node: Node) -> None:
    x, dtype, layout = node.inputs[0], node.output.dtype, g.choose_layout(node)
    # No Transpose can take a dtype that the runtime has only at the model's ends.
    if not g.target.has_dtype(x.dtype.name):
        layout = g.layout(x)
    elif not g.target.has_dtype(dtype.name):
        layout = g.demands.firm.get(node.output, [layout])[0]
    # A float beyond a narrow integer's range is undefined in ONNX, but an integer wraps.
    wraps = x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4
    g.emit(node, "Cast", [g.read_as(x, I32 if wraps else x.dtype, layout)], layout, to=dtype)


@writes(ops.Add, ops.Mul, dtypes=WIDE, reads=Reads.ANY)
def add_or_multiply(g: Scope, node: Node) -> None:
    """By a constant for each channel, channels-first, they become a BatchNormalization.

    ONNX Runtime runs that in the blocked layout of its convolutions, and fuses a Relu into it.
    For a broadcast it would reorder the image there and back.
    """
    if node.op is ops.Add and absorb_addition(g, node):
        return
    may_be_sum = node.op is ops.Add and node.output.dtype in REAL
    if may_be_sum and g.target.avoids_opencv_faults and _is_fused_wrongly(node):
        elementwise(g, node, "Sum")
        return
    if _must_stay_out_of_conv(node):
        # ONNX Runtime folds a constant into the Conv before it, unless it is the first operand.
        layout = g.choose_layout(node)
        constant_first = sorted(node.inputs, key=lambda x: x.data is None)
        g.emit(node, node.op.name, [g.read(x, layout) for x in constant_first], layout)
        return
    is_image = node.output.rank > 2 and node.output.dtype in SINGLE
    found = _by_channel(node) if is_image else None
    if found is None or g.choose_layout(node) != channels_first(node.output.rank):
        elementwise(g, node, node.op.name)
        return
    _write_batch_norm(g, node, *found)


def _is_fused_wrongly(add: Node) -> bool:
    """Whether OpenCV would take the Add for a part of something else. It leaves a Sum alone.

    For it ln(eˣ + y) is a Softplus and y·(erf x + 1) a Gelu, whatever y is. It makes a bias of any
    constant after a product, even if others read the product.
    """
    x, other = map(behind_reshapes, _constant_last(add))
    if x.produced_by(ops.Exp, ops.Erf) or other.produced_by(ops.Exp, ops.Erf):
        return True
    if other.data is None:
        return False
    is_no_bias = len(x.users) > 1 or (x.rank > 2 and other.rank > 1)
    return bool(x.produced_by(ops.Tanh) or (x.produced_by(ops.MatMul) and is_no_bias))


def _write_batch_norm(g: Scope, node: Node, x: Value, vector: Array) -> None:
    """An Add takes in the Mul before it, if that is by channel too."""
    zeros, ones = np.zeros_like(vector), np.ones_like(vector)
    scale, shift = (vector, zeros) if node.op is ops.Mul else (ones, vector)
    product = x.produced_only_for_me(ops.Mul) if node.op is ops.Add else None
    layout = channels_first(x.rank)
    may_join = product is not None and not _must_stay_out_of_conv(product)
    if product and may_join and g.layout(x) == layout and (found := _by_channel(product)):
        x, scale = found
    inputs = [g.read(x, layout), *map(g.const, (scale, shift, zeros, ones - BATCH_NORM_EPSILON))]
    g.emit(node, "BatchNormalization", inputs, layout, epsilon=BATCH_NORM_EPSILON)


def _constant_last(node: Node) -> list[Value]:
    return node.inputs if node.inputs[0].data is None else node.inputs[::-1]


def _must_stay_out_of_conv(node: Node) -> bool:
    """Whether the node's constant would lose digits if merged with a convolution's bias."""
    x, constant = _constant_last(node)
    conv = x.produced_only_for_me(ops.Conv)
    bias = conv.inputs[2].data if conv and len(conv.inputs) == 3 else None
    if bias is None or constant.data is None:
        return False
    scale, addend = (constant.data, 0) if node.op is ops.Mul else (1, constant.data)
    return not can_move_shift(bias, scale, addend, node.output)


def _by_channel(node: Node) -> tuple[Value, Array] | None:
    """The variable input and the other's elements, if those are one constant for each channel."""
    x, constant = _constant_last(node)
    data = constant.data
    if data is None or x.shape != node.output.shape or data.size < 2:
        return None
    return (x, data.reshape(-1)) if data.size == data.shape[-1] == x.shape[-1] else None


def _on_floats(node: Node) -> bool:
    return node.output.dtype.kind == "f"


@legalizes(ops.FloorDiv, when=_on_floats)
def floor_the_quotient(b: Builder, node: Node) -> Value:
    x, y = node.inputs
    return b.emit(ops.Floor, x / y)


@legalizes(ops.FloorMod, when=_on_floats)
def floor_mod(b: Builder, node: Node) -> Value:
    x, y = node.inputs
    rest = b.emit(ops.Rem, x, y)
    return b.select(b.less(rest * b.emit(ops.Sign, y), 0), rest + y, rest)


@legalizes(ops.Erf, when=lambda node: node.output.dtype == F64)
def double_erf(b: Builder, node: Node) -> Value:
    """2/√π · x·e^(−x²) · Σ (2x²)ⁿ/(2n + 1)!!, whose terms are all positive."""
    x = b.emit(ops.Clamp, node.inputs[0], low=-ERF_LIMIT, high=ERF_LIMIT)
    square = x * x
    series: Any = 1
    for n in range(ERF_TERMS, 0, -1):
        series = square * (2 / (2 * n + 1)) * series + 1
    result: Value = x * b.emit(ops.Exp, -square) * (2 / math.sqrt(math.pi)) * series
    return result


def _magnitude_and_sign(g: Scope, value: Value, layout: Layout) -> tuple[Tensor, Tensor]:
    """The sign is true for a negative number, and for −0."""
    if value.data is not None:
        b = Builder()
        magnitude, sign = b.const(np.abs(value.data)), b.const(np.signbit(value.data))
        return g.read(magnitude, layout), g.read(sign, layout)
    x = g.read(value, layout)
    nonzero = g.op("Add", x, g.op("Reciprocal", x))
    return g.op("Abs", x), g.op("Less", nonzero, g.const(0, value.dtype))


@writes(ops.Atan2, dtypes=REAL, reads=Reads.ANY)
def atan2(g: Scope, node: Node) -> None:
    layout, dtype = g.choose_layout(node), node.output.dtype
    one, pi = g.const(1, dtype), g.const(math.pi, dtype)
    (height, below), (width, left) = (_magnitude_and_sign(g, x, layout) for x in node.inputs)
    # 0/0 and ∞/∞ have the angles of 0 and 1.
    diagonal = g.op("Equal", height, width)
    slope = g.op("Where", diagonal, g.op("Min", height, one), g.op("Div", height, width))
    slope = g.op("Where", diagonal, g.op("Ceil", slope), slope)
    if dtype == F64:  # Atan is single-precision only; one step of Newton's method refines it.
        slope = g.op("Min", slope, g.const(1e30, F64))
        rough = g.cast(g.op("Atan", g.cast(slope, F64, F32)), F32, F64)
        sine, cosine = g.op("Sin", rough), g.op("Cos", rough)
        miss = g.op("Sub", g.op("Mul", slope, cosine), sine)
        reach = g.op("Add", g.op("Mul", slope, sine), cosine)
        angle = g.op("Add", rough, g.op("Div", miss, reach))
    else:
        angle = g.op("Atan", slope)
    angle = g.op("Where", left, g.op("Sub", pi, angle), angle)
    g.emit(node, "Where", [below, g.op("Neg", angle), angle], layout)
