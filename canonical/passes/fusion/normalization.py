"""Recognizes the functions that divide a tensor by a statistic of its own."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.affine import affine_sources, step_map
from canonical.analysis.axes import RESHAPES, regrouped_axes, regrouped_constant
from canonical.analysis.cancellation import can_move_shift
from canonical.analysis.constants import fits, fitted_factor, number, uniform
from canonical.analysis.patterns.polynomials import replace_factors, squared
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.axes import pick
from canonical.rewrite import Pass, Phase, Replacement, only_with

FuseSoftmax = Pass(
    "FuseSoftmax",
    "Turns the formula of a softmax into one op.",
    phases=[Phase.RECOGNIZE],
)
FuseL2Normalize = Pass(
    "FuseL2Normalize",
    "Turns a division of a tensor by its L2 norm into one op.",
    phases=[Phase.RECOGNIZE],
)
FuseMeanVarianceNorm = Pass(
    "FuseMeanVarianceNorm",
    "Recognizes layer, instance and group normalization, with its scale and shift.",
    phases=[Phase.RECOGNIZE, Phase.FOLD],
)


def _broadcasts_back(reduction: Node) -> bool:
    """Whether broadcasting lines each result up with the elements that it came from."""
    axes = reduction["axes"]
    return bool(reduction["keep_dims"]) or axes == tuple(range(len(axes)))


@FuseSoftmax.rule(ops.ReduceSum)
def fuse_softmax(b: Builder, total: Node) -> Replacement:
    """
    Before: exp(x − m)/sum(exp(x − m))
    After:  softmax(x)

    The sum is along one axis, and m is the maximum along it. m may be absent: the results then
    differ only where exp overflowed or underflowed.
    """
    (powers,) = total.inputs
    exp = powers.produced_by(ops.Exp)
    if not exp or len(powers.users) != 2 or len(total["axes"]) != 1 or not _broadcasts_back(total):
        return None
    (x,) = exp.inputs
    if shift := x.produced_only_for_me(ops.Sub):
        peak = shift.inputs[1].produced_only_for_me(ops.ReduceMax)
        unshifted = shift.inputs[0]
        is_own_peak = peak and peak.inputs[0] is unshifted and peak["axes"] == total["axes"]
        if peak and is_own_peak and _broadcasts_back(peak):
            x = unshifted
    factors = {total.output: -1, powers: 1}
    return replace_factors(1, factors, lambda: b.emit(ops.Softmax, x, axis=total["axes"][0]))


def _past_epsilon(value: Value) -> tuple[Value, float, bool]:
    """The value after its guard against zero, the guard's ε, and whether that is added."""
    guard = value.only_user
    if guard is not None and guard.op in (ops.Add, ops.Maximum):
        for operand in guard.inputs:
            if (epsilon := number(operand, value)) is not None and epsilon >= 0:
                return guard.output, epsilon, guard.op is ops.Add
    return value, 0.0, True


@FuseL2Normalize.rule(ops.ReduceSum)
def fuse_l2_normalize(b: Builder, total: Node) -> Replacement:
    """
    Before: x/√max(sum(x²), ε), or x/√(sum(x²) + ε)
    After:  l2_normalize(x, ε)

    The op records which form it was. x/max(√sum(x²), ε) counts as the first form with ε², if the
    type can hold that.
    """
    x = squared(total.inputs[0])
    if x is None or not _broadcasts_back(total):
        return None
    guarded, epsilon, adds = _past_epsilon(total.output)
    root = guarded.only_user
    if root is None or root.op not in (ops.Sqrt, ops.Rsqrt):
        return None
    length = root.output
    if root.op is ops.Sqrt and not epsilon:
        bounded, floor, is_sum = _past_epsilon(length)
        limits = np.finfo(x.dtype)
        if not is_sum and float(limits.tiny) <= floor * floor <= float(limits.max):
            length, epsilon, adds = bounded, floor * floor, False
    factors = {length: 1 if root.op is ops.Rsqrt else -1, x: 1}
    attrs = {"axes": total["axes"], "epsilon": epsilon, "adds_epsilon": adds}
    return replace_factors(1, factors, lambda: b.emit(ops.L2Normalize, x, **attrs))


@FuseMeanVarianceNorm.rule(ops.ReduceMean, ops.ReduceSum)
def fuse_normalize(b: Builder, mean: Node) -> Replacement:
    """
    Before: γ·(x − mean)/√(variance + ε) + β
    After:  normalize(x, γ, β)

    The mean and the variance are over the same axes. Any arithmetic that comes to this is
    recognized, and ε may stand outside the root.
    """
    x = affine_sources(mean.inputs[0])[-1].value
    if x.dtype.kind != "f" or len(x.users) == 1:
        return None
    # Imported here to keep start-up short: many models never get this far.
    from canonical.analysis.patterns.moments import Moments

    return Moments(x, mean["axes"]).normalization(b, mean.output)


@FuseMeanVarianceNorm.rule(ops.ReduceSum)
def count_equal_weights(b: Builder, total: Node) -> Value | None:
    """
    Before: sum(broadcast(c))
    After:  broadcast(n·c)

    c is a scalar, and the number n of elements is known. Keras 2 computes this in group
    normalization, where it takes the moments with a mask of ones.
    """
    fill = total.inputs[0].produced_by(ops.Broadcast)
    if not fill or fill.inputs[0].rank or number(fill.inputs[0], total.output) is None:
        return None
    sizes, axes = fill["shape"], total["axes"]
    count = b.product(pick(sizes, axes))
    if not isinstance(count, int):
        return None
    kept = [axis for axis in range(len(sizes)) if total["keep_dims"] or axis not in axes]
    shape = [1 if axis in axes else sizes[axis] for axis in kept]
    return b.full(shape, fill.inputs[0].scalar * count, total.output.dtype)


@FuseMeanVarianceNorm.rule(ops.Normalize)
def drop_idle_scale_and_shift(b: Builder, norm: Node) -> Value | None:
    """
    Before: normalize(x, 1, 0)
    After:  normalize(x)
    """
    x, *affine = norm.inputs
    if [uniform(factor) for factor in affine] == [1, 0]:
        return b.emit(ops.Normalize, x, **norm.attributes)
    return None


@FuseMeanVarianceNorm.rule(ops.Mul, ops.Div, ops.Add, ops.Sub)
@only_with(ops.Normalize)
def absorb_scale_or_shift(b: Builder, node: Node) -> Value | None:
    """
    Before: normalize(x, γ, β)·c
    After:  normalize(x, γ·c, β·c)

    c broadcasts to the shape of x. Div, Add and Sub fold in the same way.
    """
    y, c = node.inputs
    if c.data is None and node.op in (ops.Mul, ops.Add):
        y, c = c, y
    norm = y.produced_only_for_me(ops.Normalize)
    if not norm or c.data is None or not fits(c, y):
        return None
    x, *affine = norm.inputs
    scale, shift = affine or (b.const(1, x.dtype), b.const(0, x.dtype))
    step = step_map(node)
    if step is None or scale.data is None or shift.data is None:
        return None
    if not can_move_shift(shift.data, *step, node.output):
        return None
    if node.op in (ops.Mul, ops.Div):
        with np.errstate(over="ignore"):
            peak = np.abs(scale.data * step.scale).max(initial=0)
        if fitted_factor(peak, x.dtype) is None:
            return None
        scale = b.emit(node.op, scale, c)
    if node.op in (ops.Add, ops.Sub) or shift.scalar != 0:
        shift = b.emit(node.op, shift, c)
    if all(factor.data is not None and np.isfinite(factor.data).all() for factor in (scale, shift)):
        return b.like(norm, x, scale, shift)
    return None


@FuseMeanVarianceNorm.rule(*RESHAPES)
def normalize_in_the_final_shape(b: Builder, reshape: Node) -> Value | None:
    """
    Before: reshape(normalize(reshape(x)))
    After:  normalize(reshape(x))

    The normalized elements still make up whole axes. Keras 2 writes layer normalization as a batch
    norm between two reshapes.
    """
    norm = reshape.inputs[0].produced_only_for_me(ops.Normalize)
    if not norm or not norm.inputs[0].produced_by(*RESHAPES):
        return None
    old, new = norm.output.shape, reshape.output.shape
    axes = regrouped_axes(norm["axes"], old, new)
    affine = [moved for c in norm.inputs[1:] if (moved := regrouped_constant(b, c, old, new))]
    if not axes or len(affine) < len(norm.inputs[1:]):
        return None
    return b.like(norm, b.like(reshape, norm.inputs[0]), *affine, axes=axes)
