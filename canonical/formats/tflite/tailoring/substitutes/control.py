"""Branches and loops."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.unrolling import unrolled
from canonical.formats.tflite.tailoring.substitutes.table import is_static, substitutes
from canonical.ir import Node, Value
from canonical.rewrite import Rewriter

# These may fail or never end on the values that a condition is there to keep from them.
_GUARDED = (ops.Gather, ops.GatherND, ops.ScatterND, ops.While, ops.Custom)
_DIVISIONS = (ops.Div, ops.FloorDiv, ops.FloorMod, ops.Rem)

substitutes(ops.While)(unrolled)


def _needs_its_guard(node: Node) -> bool:
    divides_integers = node.op in _DIVISIONS and node.output.dtype.kind != "f"
    is_risky = divides_integers or node.op in _GUARDED
    return is_risky and not (len(node.inputs) == 2 and node.inputs[1].data is not None)


@substitutes(ops.If)
def compute_both_branches(b: Rewriter, node: Node) -> list[Value] | None:
    condition, *arguments = node.inputs
    inner = [one for branch in node.regions for one in branch.all_nodes()]
    if not is_static(node) or any(map(_needs_its_guard, inner)):
        return None
    then, otherwise = (b.inline(node[name], arguments) for name in ("then", "otherwise"))
    return [b.select(condition, x, y) for x, y in zip(then, otherwise, strict=True)]
