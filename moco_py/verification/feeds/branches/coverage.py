"""Keeps count of the branches that the runs have taken, and looks for feeds that take the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from canonical.ir import Array, Dim, TensorType
from canonical.ir.types import STRING
from canonical.runtimes import Feeds
from moco_py.verification.feeds.branches.decisions import (
    Branch,
    TFNodes,
    condition_of,
    named_branches,
)
from moco_py.verification.feeds.branches.hill_climbing import try_steps, try_values
from moco_py.verification.feeds.branches.tracer import BranchTracer, Trace
from moco_py.verification.feeds.cost import SECOND, run_work
from moco_py.verification.feeds.demand import Demand, Interval
from moco_py.verification.feeds.dependence import SIZES
from moco_py.verification.feeds.generator import FeedGenerator
from moco_py.verification.feeds.hazards import NO_LIMITS
from moco_py.verification.feeds.screen import Screen
from moco_py.verification.feeds.sizes import admits, sizes_in, types_at, types_of

# For the search as a whole, and for one branch.
MAX_WORK, MAX_TRIES = 2 * SECOND, 600
_ROUNDS, _REDRAWS = 4, 6
_SETTINGS = Interval.of(-64, 64)
# What a try costs besides its nodes.
_WORK_PER_INPUT = 100_000

# Tries feeds, and gives the margin that they have.
_Probe = Callable[[Feeds], float]


class Coverage:
    """For one signature. `state` is shared by all, and follows the calls that are recorded."""

    def __init__(
        self, generator: FeedGenerator, tf_nodes: TFNodes, state: dict[str, Array] | None
    ) -> None:
        self._generator = generator
        self._names = named_branches(generator.graph, generator.dependence, tf_nodes)
        deciding = {branch.node for branch in self._names}
        self._tracer = BranchTracer(generator.graph, generator.dependence, deciding, state)
        self.screen = Screen(self._tracer)
        self._taken: set[Branch] = set()
        self._closest: dict[Branch, tuple[float, Feeds]] = {}
        self._work = 0

    @property
    def untaken(self) -> list[str]:
        return [name for one, name in self._names.items() if name and one not in self._taken]

    def record(self, feeds: Feeds) -> None:
        """Of a call that is compared. TensorFlow has run it, so it needs no limits."""
        self.screen.record(feeds)
        if self._tracer.state is None and len(self._taken) == len(self._names):
            return
        trace = self._tracer.trace(feeds, NO_LIMITS)
        self._taken.update(branch for branch, margin in trace.margins.items() if margin > 0)
        self._remember(feeds, trace)
        self._tracer.advance(trace)

    def searches(self) -> Iterator[Iterator[Feeds]]:
        """For each branch that is still untaken when its turn comes, feeds that take it."""
        for branch in self._names:
            if branch not in self._taken and branch in self._closest:
                yield self._search(branch)

    def _remember(self, feeds: Feeds, trace: Trace) -> None:
        for branch, margin in trace.margins.items():
            if branch not in self._closest or self._closest[branch][0] < margin < 0:
                self._closest[branch] = margin, feeds

    def _search(self, branch: Branch) -> Iterator[Feeds]:
        """Climbs from the closest call so far, by one input or size at a time."""
        found: list[Feeds] = []

        def probe(feeds: Feeds) -> float:
            trace = self._tracer.trace(feeds)
            self._work += trace.work + _WORK_PER_INPUT * len(feeds)
            if trace.has_failed:
                return -math.inf
            self._remember(feeds, trace)
            found.extend([feeds] if trace.margin(branch) > 0 else [])
            return trace.margin(branch)

        if self._work > MAX_WORK:
            return
        for tries, _ in enumerate(self._tries(branch, probe)):
            while found:
                yield found.pop()
            if self._work > MAX_WORK or tries == MAX_TRIES:
                return

    def _tries(self, branch: Branch, probe: _Probe) -> Iterator[None]:
        dependence = self._generator.dependence
        causes = dependence.causes(condition_of(branch.node))
        for _ in range(_ROUNDS):
            before, feeds = self._closest[branch]
            probe(feeds)  # The state may have changed since.
            yield
            for name in dependence.names(causes):
                yield from self._try_input(name, *self._closest[branch], probe)
            for dim in sizes_in(self._generator.graph, types_of(feeds)) if causes & SIZES else ():
                yield from self._try_size(dim, *self._closest[branch], probe)
            if self._closest[branch][0] <= before:
                return

    def _try_input(self, name: str, margin: float, feeds: Feeds, probe: _Probe) -> Iterator[None]:
        x, types = feeds[name], types_of(feeds)
        if x.dtype != STRING:
            demand = self._generator.demands(types)[name].fitted(x.shape)
            if self._generator.is_setting(name, x.shape):
                demand = demand.merged(Demand(_SETTINGS))
            yield from try_values(x, margin, demand, lambda value: probe({**feeds, name: value}))
        for seed in range(_REDRAWS * (4 if x.dtype == STRING else 1)):
            probe({**feeds, name: self._generator.redraw(name, types, seed)})
            yield

    def _try_size(self, dim: Dim, margin: float, feeds: Feeds, probe: _Probe) -> Iterator[None]:
        graph = self._generator.graph
        sizes = sizes_in(graph, types_of(feeds))
        affordable = max(SECOND, 2 * run_work(graph, sizes))

        def at(size: float) -> float:
            changed = sizes | {dim: int(size)}
            self._work += _WORK_PER_INPUT * len(graph.nodes)
            if size < 1 or run_work(graph, changed) > affordable or not admits(graph, changed):
                return -math.inf
            types = types_at(graph, changed)
            return probe({name: _resized(x, types[name]) for name, x in feeds.items()})

        yield from try_steps(margin, 1, True, lambda step: at(sizes[dim] + step))
        for size in (1, 2, 2 * sizes[dim], 8 * sizes[dim]):
            at(size)
            yield


def _resized(x: Array, type: TensorType) -> Array:
    for axis, size in enumerate(type.shape):
        if isinstance(size, int) and size != x.shape[axis]:
            x = x.take(np.arange(size), axis, mode="wrap")
    return x
