"""Elementwise ops."""

from __future__ import annotations

import math

import numpy as np

from canonical import ops
from canonical.formats.legalizations.integers import power_by_squaring
from canonical.formats.legalizations.logic import logic_on_floats
from canonical.formats.tflite import onert
from canonical.formats.tflite.ops import integers
from canonical.formats.tflite.tailoring.substitutes.table import has, is_static, substitutes
from canonical.ir import OPS, Node, Value
from canonical.ir.types import BOOL, F32, I32
from canonical.rewrite import Rewriter

# A whole power up to this is a few products.
MAX_MULTIPLIED_POWER = 16

substitutes(ops.Ceil)(onert.ceil)


@substitutes(ops.Sign)
def sign(b: Rewriter, node: Node) -> Value:
    return onert.sign(b, node) if node.output.dtype == F32 else integers.sign(b, node)


@substitutes(ops.Abs)
def magnitude(b: Rewriter, node: Node) -> Value:
    (x,) = node.inputs
    if has(b, "MAXIMUM"):
        return integers.magnitude(b, node)
    return b.emit(ops.Relu, x) + b.emit(ops.Relu, -x)


@substitutes(ops.Tanh)
def tanh_by_sigmoid(b: Rewriter, node: Node) -> Value | None:
    return None if has(b, "TANH") else b.emit(ops.Sigmoid, node.inputs[0] * 2) * 2 - 1


@substitutes(ops.Round)
def round_half_to_even(b: Rewriter, node: Node) -> Value:
    (x,) = node.inputs
    below = b.emit(ops.Floor, x)
    rest, is_odd = x - below, below - b.emit(ops.Floor, below * 0.5) * 2
    return below + b.cast(b.less(0.5, rest), F32) + b.cast(b.equal(rest, 0.5), F32) * is_odd


@substitutes(ops.Pow)
def power_by_logarithm(b: Rewriter, node: Node) -> Value | None:
    x, y = node.inputs
    if x.dtype != F32:
        return None
    exponent = y.scalar if x.shape == node.output.shape else None
    if exponent is not None and exponent % 1 == 0 and 0 < abs(exponent) <= MAX_MULTIPLIED_POWER:
        product = power_by_squaring(x, int(abs(exponent)))
        return product if exponent > 0 else 1 / product
    if (exponent is not None and exponent % 1) or (x.data is not None and (x.data > 0).all()):
        return b.emit(ops.Exp, b.emit(ops.Log, x) * y)
    size = b.emit(ops.Exp, b.emit(ops.Log, b.emit(ops.Abs, x)) * y)
    parity = y % 2
    of_negative = b.select(b.equal(parity, 0), size, b.select(b.equal(parity, 1), -size, math.nan))
    return b.select(b.equal(y, 0), 1, b.select(b.less(x, 0), of_negative, size))


@substitutes(ops.FloorDiv, ops.FloorMod)
def floor_by_truncating(b: Rewriter, node: Node) -> Value | None:
    x, y = node.inputs
    if x.dtype != I32 or not b.target.has_truncating_division:
        return None
    quotient = b.emit(ops.Div, x, y)
    rest = x - quotient * y
    signs_differ = b.emit(ops.Xor, b.less(rest, 0), b.less(y, 0))
    overshot = b.cast(b.emit(ops.NotEqual, rest, 0) & signs_differ, I32)
    return quotient - overshot if node.op is ops.FloorDiv else rest + overshot * y


@substitutes(ops.And, ops.Or, ops.Xor, ops.Not, ops.Equal, ops.NotEqual)
def logic_by_arithmetic(b: Rewriter, node: Node) -> Value | None:
    if node.inputs[0].dtype == BOOL:
        return logic_on_floats(b, node)
    return integers.bit_by_bit(b, node) if node.op is ops.Xor else None


@substitutes(ops.Select)
def mask_by_clamping(b: Rewriter, node: Node) -> Value | None:
    """For a constant mask, as in causal attention. Where the fill goes, it is both bounds."""
    mask, x, fill = node.inputs
    if mask.data is None or fill.data is None or x.dtype != F32 or x.shape != node.output.shape:
        return None
    # The GPU delegate takes a constant only for one sample.
    keeps = mask.data[:1] if mask.rank and (mask.data == mask.data[:1]).all() else mask.data
    low, high = (np.where(keeps, bound, fill.data) for bound in (-math.inf, math.inf))
    return b.maximum(b.minimum(x, b.const(high, F32)), b.const(low, F32))


@substitutes(*[op for op in OPS.values() if issubclass(op, (ops.Binary, ops.Select))])
def broadcast_first(b: Rewriter, node: Node) -> Value | None:
    """For a kernel that broadcasts only in some ways."""
    shape = node.output.static_shape
    narrow = [x for x in node.inputs if x.shape != shape and (x.rank or x.data is None)]
    if shape is None or not narrow or not is_static(node) or not has(b, "TILE"):
        return None
    return b.like(node, *[b.broadcast(x, shape) if x in narrow else x for x in node.inputs])
