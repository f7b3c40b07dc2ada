"""Loops and branches, for runtimes that have none."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.unrolling import MAX_UNROLLED_NODES, unrolled
from canonical.builder import Builder
from canonical.formats.backend import Backend
from canonical.formats.legalizations.integers import DIVISIONS
from canonical.ir import Node, Value

# These may fail or never end on the values that a condition is there to keep from them.
_GUARDED = (ops.Gather, ops.GatherND, ops.ScatterND, ops.While, ops.Custom)


def unroll_where_needed(backend: Backend) -> None:
    reason = (
        "is a loop that cannot be unrolled: its number of steps is not fixed, "
        f"or it would take over {MAX_UNROLLED_NODES:,} ops"
    )
    backend.legalizes(ops.While, reason=reason, targets=lambda t: not t.has_loops)(unrolled)


def _needs_its_guard(node: Node) -> bool:
    divides_integers = node.op in DIVISIONS and node.output.dtype.kind != "f"
    is_risky = divides_integers or node.op in _GUARDED
    return is_risky and not (len(node.inputs) == 2 and node.inputs[1].data is not None)


def compute_both_branches(b: Builder, node: Node) -> list[Value] | None:
    condition, *arguments = node.inputs
    inner = [one for branch in node.regions for one in branch.all_nodes()]
    is_static = all(x.static_shape is not None for x in (*node.inputs, *node.outputs))
    if not is_static or any(map(_needs_its_guard, inner)):
        return None
    then, otherwise = (b.inline(node[name], arguments) for name in ("then", "otherwise"))
    return [b.select(condition, x, y) for x, y in zip(then, otherwise, strict=True)]
