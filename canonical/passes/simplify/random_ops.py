"""Simplifies what is computed from uniform samples."""

from __future__ import annotations

import math

import numpy as np

from canonical import ops
from canonical.analysis.affine import STEPS, channel_step, step_input
from canonical.analysis.cancellation import can_move_shift, is_modest
from canonical.analysis.constants import fitted, uniform
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.rewrite import Pass, Phase, only_with

RemoveIdleDropout = Pass(
    "RemoveIdleDropout",
    "Removes the random mask of a dropout that keeps everything.",
    phases=[Phase.EDIT, Phase.RECOGNIZE, Phase.FOLD],
)
FuseRandomRange = Pass(
    "FuseRandomRange",
    "Folds the scaling and shifting of uniform samples into their range.",
    phases=[Phase.FOLD],
)

_MAX_STEPS = 4


def _sampled_range(x: Value) -> tuple[Node, float, float] | None:
    """The source of x and its range [low, high), if x is uniform samples scaled and shifted."""
    steps: list[Node] = []
    while not (source := x.produced_by(ops.RandomUniform)):
        inner = step_input(x.node)
        if inner is None or x.node is None or len(steps) == _MAX_STEPS:
            return None
        steps.insert(0, x.node)
        x = inner
    low, high = source["low"], source["high"]
    for step in steps:
        affine = channel_step(step, axis=None)
        if affine is None or affine.scale.item() <= 0:
            return None
        if not can_move_shift(low, *affine, step.output):
            return None
        low, high = (bound * affine.scale.item() + affine.shift.item() for bound in (low, high))
    return source, low, high


def _filled(b: Builder, node: Node, source: Node, number: float) -> Value:
    return b.full(source["shape"], number, node.output.dtype)


@RemoveIdleDropout.rule(ops.Floor)
@only_with(ops.RandomUniform)
def remove_floor_of_samples(b: Builder, floor: Node) -> Value | None:
    """
    Before: floor(k + uniform(0, 1))
    After:  k

    k is 0 or 1. This is TensorFlow 1's dropout with `keep_prob=1`.
    """
    if not (found := _sampled_range(floor.inputs[0])):
        return None
    source, low, high = found
    # Beyond 2, rounding can carry a sample up to the next integer.
    if not 0 <= low < high <= 2 or high > math.floor(low) + 1:
        return None
    return _filled(b, floor, source, math.floor(low))


@RemoveIdleDropout.rule(ops.Less, ops.LessEqual)
@only_with(ops.RandomUniform)
def remove_comparison_of_samples(b: Builder, node: Node) -> Value | None:
    """
    Before: uniform(0, 1) ≥ 0, or uniform(0, 1) < 0
    After:  true, or false

    This is TensorFlow 2's dropout with `rate=0`.
    """
    threshold, samples = node.inputs if node.op is ops.LessEqual else reversed(node.inputs)
    if samples.shape != node.output.shape or not (found := _sampled_range(samples)):
        return None
    source, low, _ = found
    number = uniform(threshold)
    is_settled = number is not None and number <= low
    return _filled(b, node, source, node.op is ops.LessEqual) if is_settled else None


@FuseRandomRange.rule(*STEPS)
@only_with(ops.RandomUniform)
def fuse_random_range(b: Builder, node: Node) -> Value | None:
    """
    Before: a·uniform(low, high) + b
    After:  uniform(a·low + b, a·high + b)

    a and b are constant scalars, and a > 0.
    """
    samples = step_input(node)
    if samples is None or not samples.produced_only_for_me(ops.RandomUniform):
        return None
    if not (found := _sampled_range(node.output)):
        return None
    source, low, high = found
    bounds = fitted(np.array([low, high, high - low]), samples.dtype)
    if bounds is None or bounds[0] == bounds[1]:
        return None
    # Far from zero, so few floats lie in the range that rounding shapes the distribution.
    if not is_modest(low / (high - low), samples.dtype):
        return None
    return b.like(source, low=float(bounds[0]), high=float(bounds[1]))
