"""Simplifies both forms of `tf.where`: the select, and the search for non-zero elements."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.constants import uniform
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.types import BOOL
from canonical.rewrite import EVERY_PHASE, Pass, Phase

RemoveCastBeforeWhere = Pass(
    "RemoveCastBeforeWhere",
    "Removes a cast before a `tf.where` that finds the non-zero elements.",
    phases=[Phase.FOLD],
)
FoldSelect = Pass(
    "FoldSelect",
    "Replaces a select whose condition is all true or all false by that branch.",
    phases=EVERY_PHASE,
)


@RemoveCastBeforeWhere.rule(ops.NonZero)
def remove_cast_before_where(b: Builder, node: Node) -> Value | None:
    """
    Before: where(cast(x))
    After:  where(x)

    The cast maps zero, and only zero, to zero.
    """
    if not (cast := node.inputs[0].produced_by(ops.Cast)):
        return None
    x, dtype = cast.inputs[0], cast.output.dtype
    return b.like(node, x) if dtype == BOOL or np.can_cast(x.dtype, dtype) else None


@FoldSelect.rule(ops.Select)
def fold_select(b: Builder, select: Node) -> Value | None:
    """
    Before: select(true, x, y), or select(false, y, x)
    After:  x, broadcast to the shape of the select
    """
    condition, x, y = select.inputs
    verdict = uniform(condition)
    if verdict is None:
        return None
    taken, shape = x if verdict else y, select.output.shape
    if taken.shape == shape:
        return taken
    if static := select.output.static_shape:
        return b.broadcast(taken, static)
    model = next((value for value in select.inputs if value.shape == shape), None)
    return None if model is None else b.broadcast(taken, b.sizes(model))
