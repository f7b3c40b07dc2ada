"""Loops, for runtimes that have none."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.unrolling import MAX_UNROLLED_NODES, unrolled
from canonical.formats.backend import Backend


def unroll_where_needed(backend: Backend) -> None:
    reason = (
        "is a loop that cannot be unrolled: its number of steps is not fixed, "
        f"or it would take over {MAX_UNROLLED_NODES:,} ops"
    )
    backend.legalizes(ops.While, reason=reason, targets=lambda t: not t.has_loops)(unrolled)
