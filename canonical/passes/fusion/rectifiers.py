"""Recognizes the piecewise linear activations: clamps and leaky rectifiers."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis.constants import fits, number
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.rewrite import Pass, Phase, only_with

FuseClamp = Pass(
    "FuseClamp",
    "Turns a lower and an upper bound into one Clamp, and a bound at zero into a Relu.",
    phases=[Phase.RECOGNIZE],
)
FuseLeakyRelu = Pass(
    "FuseLeakyRelu",
    "Turns the formula of a leaky ReLU into one op.",
    phases=[Phase.RECOGNIZE],
)
FusePRelu = Pass(
    "FusePRelu",
    "Turns the formula of a PReLU, which has a tensor of slopes, into one op.",
    phases=[Phase.RECOGNIZE],
)

_BOUNDS = (ops.Maximum, ops.Minimum, ops.Relu, ops.Clamp)
_JOINS = (ops.Add, ops.Sub, ops.Maximum, ops.Minimum, ops.Select)
_PIECEWISE = (*_JOINS, ops.Mul, ops.Div, ops.Neg, ops.Abs, ops.Relu)
DEEPEST_RECTIFIER = 5


def _bounds(node: Node | None) -> tuple[Value, float, float] | None:
    """The node as x held between two numbers."""
    if node is None or node.output.dtype.kind != "f":
        return None
    if node.op is ops.Relu:
        return node.inputs[0], 0.0, math.inf
    if node.op is ops.Clamp:
        return node.inputs[0], node["low"], node["high"]
    for x, bound in (node.inputs, node.inputs[::-1]):
        if (c := number(bound, x)) is not None:
            return (x, c, math.inf) if node.op is ops.Maximum else (x, -math.inf, c)
    return None


@FuseClamp.rule(*_BOUNDS)
@only_with(ops.Maximum, ops.Minimum, ops.Clamp)
def fuse_clamp(b: Builder, node: Node) -> Value | None:
    """
    Before: minimum(maximum(x, a), b), in either order
    After:  clamp(x, a, b)

    a and b are constant scalars, and a ≤ b.
    """
    if not (outer := _bounds(node)):
        return None
    between, outer_low, outer_high = outer
    if not (inner := _bounds(between.produced_only_for_me(*_BOUNDS))):
        return None
    x, inner_low, inner_high = inner
    low, high = max(inner_low, outer_low), min(inner_high, outer_high)
    if -math.inf < low <= high < math.inf:
        return b.emit(ops.Clamp, x, low=low, high=high)
    return None


@FuseClamp.rule(ops.Maximum)
def fuse_relu(b: Builder, node: Node) -> Value | None:
    """
    Before: maximum(x, 0)
    After:  relu(x)

    A convolution can apply a ReLU as it writes its result.
    """
    bounds = _bounds(node)
    return b.emit(ops.Relu, bounds[0]) if bounds and bounds[1] == 0 else None


class Slopes(NamedTuple):
    """A function that is above·x for positive x and below·x otherwise. The constant 0 has no x."""

    x: Value | None
    above: Any
    below: Any


def _slopes(value: Value, result: Value, depth: int) -> Slopes | None:
    if value.data is not None:
        return Slopes(None, 0.0, 0.0) if number(value, result) == 0 else None
    node = value.produced_only_for_me(*_PIECEWISE) if depth else None
    return _slopes_of(node, result, depth - 1) if node else Slopes(value, 1.0, 1.0)


def _slopes_of(node: Node, result: Value, depth: int) -> Slopes | None:
    if node.op is ops.Mul or node.op is ops.Div:
        return _scaled_slopes(node, result, depth)
    operands = node.inputs[-2:]
    if not (f := _slopes(operands[0], result, depth)):
        return None
    if node.op is ops.Neg:
        return Slopes(f.x, -f.above, -f.below)
    if node.op is ops.Abs:
        return Slopes(f.x, abs(f.above), -abs(f.below))
    if node.op is ops.Relu:
        return Slopes(f.x, np.maximum(f.above, 0), np.minimum(f.below, 0))
    g = _slopes(operands[1], result, depth)
    if not g or (f.x and g.x and f.x is not g.x):
        return None
    x = f.x or g.x
    if node.op is ops.Select:
        test = node.inputs[0].produced_only_for_me(ops.Less, ops.LessEqual)
        sides = ["x" if side is x else number(side, result) for side in test.inputs] if test else []
        if sides == [0, "x"]:
            return Slopes(x, f.above, g.below)
        return Slopes(x, g.above, f.below) if sides == ["x", 0] else None
    above, below = {
        ops.Add: (np.add, np.add),
        ops.Sub: (np.subtract, np.subtract),
        ops.Maximum: (np.maximum, np.minimum),
        ops.Minimum: (np.minimum, np.maximum),
    }[node.op]
    return Slopes(x, above(f.above, g.above), below(f.below, g.below))


def _scaled_slopes(node: Node, result: Value, depth: int) -> Slopes | None:
    x, factor = node.inputs
    if factor.data is None and node.op is ops.Mul:
        x, factor = factor, x
    if factor.data is None or not (f := _slopes(x, result, depth)) or not f.x:
        return None
    if not fits(factor, f.x):
        return None
    c = np.asarray(factor.data if factor.scalar is None else factor.scalar, float)
    with np.errstate(all="ignore"):
        c = c if node.op is ops.Mul else 1 / c
        return Slopes(f.x, f.above * c, f.below * c) if np.isfinite(c).all() else None


def _rectifier(node: Node) -> tuple[Value, Any] | None:
    """x and the slopes, if the node gives x above zero and slopes·x below."""
    y = node.output
    for x in node.inputs:
        if x.data is not None:
            return None
    if y.dtype.kind != "f":
        return None
    f = _slopes_of(node, y, DEEPEST_RECTIFIER)
    if not f or not f.x or f.x.shape != y.shape:
        return None
    limits = np.finfo(y.dtype)
    if np.all(abs(f.above - 1) <= limits.eps) and np.all(abs(f.below) <= limits.max):
        return f.x, np.asarray(f.below, y.dtype)
    return None


@FuseLeakyRelu.rule(*_JOINS)
def fuse_leaky_relu(b: Builder, node: Node) -> Value | None:
    """
    Before: maximum(x, α·x)
    After:  leaky_relu(x, α)

    α is a constant scalar, at most 1 in this formula. Other formulas are recognized too: with sums,
    constant multiples, abs, relu, maximum, minimum or a select on the sign of x.
    """
    if not (found := _rectifier(node)):
        return None
    x, alpha = found
    if alpha.ndim:
        return None
    return b.emit(ops.LeakyRelu, x, alpha=float(alpha)) if alpha else b.emit(ops.Relu, x)


@FusePRelu.rule(*_JOINS)
def fuse_prelu(b: Builder, node: Node) -> Value | None:
    """
    Before: relu(x) − α·relu(−x)
    After:  prelu(x, α)

    α is a constant that broadcasts to the shape of x. Every formula that FuseLeakyRelu knows is
    recognized.
    """
    if not (found := _rectifier(node)):
        return None
    x, alpha = found
    return b.emit(ops.PRelu, x, alpha) if alpha.ndim else None
