"""Keeps from TensorFlow the feeds on which it would run away, or give undefined results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from canonical import RunError
from canonical.ir import Node
from canonical.runtimes import Feeds
from moco_py.verification.feeds.branches.tracer import BranchTracer
from moco_py.verification.feeds.hazards import NO_LIMITS, WIDE_LIMITS


class Screen:
    def __init__(self, tracer: BranchTracer) -> None:
        self._tracer = tracer
        # The casts that overflowed in a call that is compared. It is no use to avoid them later.
        self.overflowed: dict[Node, None] = {}

    def is_safe(self, feeds: Feeds) -> bool:
        if not self._tracer.has_hazards:
            return True
        trace = self._tracer.trace(feeds)
        return not trace.runaway and trace.overflows.keys() <= self.overflowed.keys()

    def safest_first(self, candidates: Iterable[Feeds]) -> Iterator[Feeds]:
        """Raises RunError at the end, if even the tamest feeds run away."""
        overflowing, runaways = list[Feeds](), list[Feeds]()
        for feeds in candidates:
            if self.is_safe(feeds):
                yield feeds
            else:
                (runaways if self._tracer.trace(feeds).runaway else overflowing).append(feeds)
        yield from overflowing
        if runaways:  # A loop that seemed not to end may only be long.
            if runaway := self._tracer.trace(runaways[-1], WIDE_LIMITS).runaway:
                raise RunError(f"on random inputs, {runaway}")
            yield runaways[-1]

    def record(self, feeds: Feeds) -> None:
        """Of a call that is compared."""
        if self._tracer.has_hazards:
            self.overflowed |= self._tracer.trace(feeds, NO_LIMITS).overflows
