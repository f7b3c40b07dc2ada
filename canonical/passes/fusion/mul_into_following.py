"""Folds a scaling into the weights of the layers that read it."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.affine import channel_step, step_input
from canonical.analysis.scaling import (
    NEED_POSITIVE_SCALE,
    factor_out_scale,
    is_faster_than_a_shift,
    is_scale_then_shift,
    plan_scaling,
    scale_readers,
)
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ops.linear import LAYERS
from canonical.rewrite import Pass, Phase, Rewriter, only_with

FuseMulIntoFollowing = Pass(
    "FuseMulIntoFollowing",
    "Folds a scaling into the weights of the convolutions or products that read it.",
    phases=[Phase.RESTRUCTURE],
)


@FuseMulIntoFollowing.rule(ops.Mul, ops.Div, ops.Neg)
@only_with(*LAYERS)
def fuse_mul_into_following(b: Builder, node: Node) -> dict[Value, Value] | None:
    """
    Before: layer(x·c, W)
    After:  layer(x, W·c)

    c is a scalar or has one value for each input channel, and only layers read the product. Zero
    padding, an average or a reshape may stand in between, and if c > 0 also a ReLU or a max pool.
    """
    x = step_input(node)
    if x is None or not (plan := plan_scaling(node.output, is_positive=True)):
        return None
    step = channel_step(node)
    if step is None or ((step.scale <= 0).any() and any(n.op in NEED_POSITIVE_SCALE for n in plan)):
        return None
    return scale_readers(b, plan, x, step.scale)


@FuseMulIntoFollowing.rule(ops.Add)
@only_with(*LAYERS)
def fuse_shifted_mul_into_following(b: Rewriter, node: Node) -> dict[Value, Value] | None:
    """
    Before: layer(x·c + d, W)
    After:  layer(x + d/c, W·c)

    No element of c is 0.
    """
    if not is_scale_then_shift(node) or is_faster_than_a_shift(b.target, node):
        return None
    if not (plan := plan_scaling(node.output, is_positive=False)):
        return None
    factored = factor_out_scale(b, node)
    return None if factored is None else scale_readers(b, plan, *factored)
