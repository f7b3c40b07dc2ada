"""Recognizes the smooth and the gated activations.

Each rule starts at the rare op in the middle of its pattern, so plain arithmetic costs nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from canonical import ops
from canonical.analysis.affine import Relation, affine_results, affine_sources
from canonical.analysis.patterns.polynomials import (
    near,
    polynomial_in_one_value,
    replace_factors,
    same_polynomial,
)
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ops.activations import GELU_CUBIC
from canonical.rewrite import Pass, Phase, Replacement, only_with

FuseHardSwish = Pass(
    "FuseHardSwish",
    "Turns the formula of a hard swish into one op.",
    phases=[Phase.RECOGNIZE],
)
FuseHardSigmoid = Pass(
    "FuseHardSigmoid",
    "Turns the formula of a hard sigmoid into one op. TFLite has no such op, so it is off there.",
    phases=[Phase.RECOGNIZE],
    default=lambda target: target.has_hard_sigmoid,
)
FuseSwish = Pass(
    "FuseSwish",
    "Turns the formula of Swish, also called SiLU, into one op.",
    phases=[Phase.RECOGNIZE],
)
FuseSoftplus = Pass(
    "FuseSoftplus",
    "Turns ln(1 + eˣ) into a Softplus. For TFLite, which lacks that op, the file gets longer.",
    phases=[Phase.RECOGNIZE],
    default=False,
)
FuseMish = Pass(
    "FuseMish",
    "Turns the formula of Mish into one op.",
    phases=[Phase.RECOGNIZE],
)
FuseGelu = Pass(
    "FuseGelu",
    "Turns the formula of an exact or an approximate Gelu into one op of the same kind.",
    phases=[Phase.RECOGNIZE],
)


def _ramps(clamp: Node) -> Iterator[tuple[Value, float]]:
    """Each x and slope for which the clamp is high·hard_sigmoid(x, slope)."""
    high, dtype = clamp["high"], clamp.output.dtype
    if clamp["low"] == 0 and high > 0 and dtype.kind == "f":
        for x, scale, offset in affine_sources(clamp.inputs[0]):
            if near(offset, high / 2, dtype):
                yield x, scale / high


def _hard_swish(b: Builder, x: Value, gate: Value, coefficient: float) -> Replacement:
    return replace_factors(coefficient, {gate: 1, x: 1}, lambda: b.emit(ops.HardSwish, x))


@FuseHardSwish.rule(ops.Clamp)
def fuse_hard_swish(b: Builder, clamp: Node) -> Replacement:
    """
    Before: x·clamp(x + 3, 0, 6)/6
    After:  hard_swish(x)

    The constants may stand anywhere in the product.
    """
    for x, slope in _ramps(clamp):
        if len(x.users) > 1 and near(slope, 1 / 6, x.dtype):
            return _hard_swish(b, x, clamp.output, 1 / clamp["high"])
    return None


@FuseHardSwish.rule(ops.HardSigmoid)
def fuse_gate_into_hard_swish(b: Builder, gate: Node) -> Replacement:
    """
    Before: x·hard_sigmoid(x, slope=1/6)
    After:  hard_swish(x)
    """
    (x,) = gate.inputs
    return _hard_swish(b, x, gate.output, 1) if near(gate["slope"], 1 / 6, x.dtype) else None


@FuseHardSigmoid.rule(ops.Clamp)
def fuse_hard_sigmoid(b: Builder, clamp: Node) -> Replacement:
    """
    Before: clamp(x + 3, 0, 6)/6, or clamp(a·x + ½, 0, 1)
    After:  hard_sigmoid(x, slope=1/6), or hard_sigmoid(x, slope=a)
    """
    if not (ramps := list(_ramps(clamp))):
        return None
    x, slope = ramps[-1]

    def build() -> Value:
        return b.emit(ops.HardSigmoid, x, slope=1 / 6 if near(slope, 1 / 6, x.dtype) else slope)

    if clamp["high"] == 1:
        return build()
    return replace_factors(1 / clamp["high"], {clamp.output: 1}, build)


def _one_plus(x: Value, sign: float = 1) -> Relation | None:
    """The first later value that is offset·(1 + sign·x)."""
    for y in affine_results(x):
        if y.offset and near(y.scale * sign, y.offset, x.dtype):
            return y
    return None


@FuseSwish.rule(ops.Sigmoid)
@only_with(ops.Mul, ops.Div)
def fuse_swish(b: Builder, sigmoid: Node) -> Replacement:
    """
    Before: x·sigmoid(β·x)
    After:  swish(x, β)

    β is a constant scalar.
    """
    x, beta, offset = affine_sources(sigmoid.inputs[0])[-1]
    if offset or len(x.users) == 1:
        return None
    return replace_factors(1, {sigmoid.output: 1, x: 1}, lambda: b.emit(ops.Swish, x, beta=beta))


@FuseSwish.rule(ops.Exp)
def fuse_swish_quotient(b: Builder, exp: Node) -> Replacement:
    """
    Before: x/(1 + exp(−β·x))
    After:  swish(x, β)

    β is a constant scalar.
    """
    x, scale, offset = affine_sources(exp.inputs[0])[-1]
    if offset or not (divisor := _one_plus(exp.output)):
        return None
    powers = {divisor.value: -1, x: 1}
    return replace_factors(divisor.offset, powers, lambda: b.emit(ops.Swish, x, beta=-scale))


@FuseSoftplus.rule(ops.Log)
def fuse_softplus(b: Builder, log: Node) -> Value | None:
    """
    Before: log(1 + exp(x))
    After:  softplus(x)

    The results differ only where exp overflowed.
    """
    power, scale, offset = affine_sources(log.inputs[0])[-1]
    exp = power.produced_only_for_me(ops.Exp)
    return b.emit(ops.Softplus, *exp.inputs) if exp and scale == offset == 1 else None


@FuseMish.rule(ops.Tanh)
@only_with(ops.Softplus)
def fuse_mish(b: Builder, tanh: Node) -> Replacement:
    """
    Before: x·tanh(softplus(x))
    After:  mish(x)
    """
    if not (softplus := tanh.inputs[0].produced_only_for_me(ops.Softplus)):
        return None
    (x,) = softplus.inputs
    return replace_factors(1, {tanh.output: 1, x: 1}, lambda: b.emit(ops.Mish, x))


def _gelu(b: Builder, x: Value, gate: Value, height: float, approximate: bool) -> Replacement:
    """`gate` rises from 0 to 2·height."""
    return replace_factors(
        0.5 / height, {gate: 1, x: 1}, lambda: b.emit(ops.Gelu, x, approximate=approximate)
    )


@FuseGelu.rule(ops.Erf, ops.Erfc)
def fuse_exact_gelu(b: Builder, node: Node) -> Replacement:
    """
    Before: ½·x·(1 + erf(x/√2)), or ½·x·erfc(−x/√2)
    After:  gelu(x)
    """
    x, scale, offset = affine_sources(node.inputs[0])[-1]
    if offset or not near(abs(scale), math.sqrt(0.5), x.dtype):
        return None
    if node.op is ops.Erfc:
        return _gelu(b, x, node.output, 1, approximate=False) if scale < 0 else None
    gate = _one_plus(node.output, math.copysign(1, scale))
    return _gelu(b, x, gate.value, gate.offset, approximate=False) if gate else None


@FuseGelu.rule(ops.Tanh)
@only_with(ops.Mul, ops.Pow)
def fuse_approximate_gelu(b: Builder, tanh: Node) -> Replacement:
    """
    Before: ½·x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))
    After:  gelu(x, approximate=True)
    """
    if not (gate := _one_plus(tanh.output)):
        return None
    if not (found := polynomial_in_one_value(tanh.inputs[0])):
        return None
    x, cubic = found
    scale = math.sqrt(2 / math.pi)
    if same_polynomial(cubic, {(0,): scale, (0, 0, 0): scale * GELU_CUBIC}, x.dtype):
        return _gelu(b, x, gate.value, gate.offset, approximate=True)
    return None
