"""Merges consecutive arithmetic with constants."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.affine import STEPS, Affine, is_rounded, step_input, step_map
from canonical.analysis.cancellation import can_move_shift, is_exact_factor, is_sensitive_near_zero
from canonical.analysis.constants import fitted, fitted_factor
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.evaluate import SHORT
from canonical.rewrite import Pass, Phase

_MAX_STEPS = 32

FuseAffineChain = Pass(
    "FuseAffineChain",
    "Merges a run of arithmetic with constants into one product and one sum.",
    phases=[Phase.FOLD, Phase.RESTRUCTURE],
)


@FuseAffineChain.rule(*STEPS)
def fuse_affine_chain(b: Builder, node: Node) -> dict[Value, Value] | None:
    """
    Before: (a·x + b)·c + d
    After:  (a·c)·x + (b·c + d)

    The result takes fewer ops, its constants fit their type, and it is not about to be rounded to
    an integer. b·c must be so small that adding it costs x and d no precision, so `1 − p + 1e-8`
    and `(x − 500)·1.1` keep their order.
    """
    steps = [node]
    if step_input(node.output.only_user) is None or (x := step_input(node)) is None:
        return None
    while len(steps) < _MAX_STEPS and (user := steps[-1].output.only_user) and step_input(user):
        steps.append(user)
    if [step.op for step in steps] == [ops.Mul, ops.Add]:
        return None
    if is_rounded(x, steps[-1].output):
        return None
    total, count = _merged(steps)
    if count < 2:
        return None
    end = steps[count - 1].output
    scale, shift = total.scale.astype(x.dtype), total.shift.astype(x.dtype)
    if total.shifts and (scale == -1).all():
        return {end: b.const(shift) - x}
    ops_needed = int(total.scales) + int(total.shifts)
    if ops_needed >= count:
        return None
    y = x * scale if total.scales else x
    return {end: y + shift if total.shifts else y}


def _merged(steps: list[Node]) -> tuple[Affine, int]:
    """The map of as many leading steps as can be merged safely, and their number."""
    total, room, dtype = Affine.identity(), SHORT, steps[0].output.dtype
    # In log(1 − x/51/5), the last bit of the quotient decides between −∞ and NaN.
    has_sum = any(step.op in (ops.Add, ops.Sub) for step in steps)
    must_be_exact = dtype.kind == "f" and has_sum and is_sensitive_near_zero(steps[-1].output)
    for count, step in enumerate(steps):
        after = step_map(step)
        if after is None or (must_be_exact and not is_exact_factor(after.scale)):
            return total, count
        room = max(room, after.scale.size, after.shift.size)
        # A row times a column would make a constant much larger than either.
        if np.broadcast(*total, *after).size > room:
            return total, count
        if not can_move_shift(total.shift, *after, step.output):
            return total, count
        merged = total.then(after)
        if merged.scale is not total.scale and fitted_factor(merged.scale, dtype) is None:
            return total, count
        if fitted(merged.shift, dtype) is None:
            return total, count
        total = merged
    return total, len(steps)
