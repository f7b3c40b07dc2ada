"""Runs rules, indexed by root op, from a worklist until none applies."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping, Sequence

from canonical.ir import Graph, Node, OpKind, Trait, Value
from canonical.ir.op import Const
from canonical.rewrite.knobs import Knobs
from canonical.rewrite.passes import Pass, Phase, Replacement, Rule, Sweep, may_match
from canonical.rewrite.progress import Progress, Tracer
from canonical.rewrite.rewriter import Rewriter

# Rules that undo each other would never end, so the driver gives up after this many rewrites.
BASE_BUDGET = 20_000
BUDGET_PER_NODE = 50
# What a tracer hears, in place of a pass's name, when the driver builds a node again.
REFRESH = "Folding between passes"

NamedRule = tuple[str, Sequence[OpKind | Trait], Rule]
RulesByOp = dict[OpKind, list[tuple[str, Rule]]]


def run_passes(graph: Graph, passes: Sequence[Pass], knobs: Knobs, progress: Progress) -> None:
    """Runs those of `passes` that are on, phase by phase."""
    chosen = [one for one in passes if knobs[one]]
    # The passes that are known to have nothing to do on the graph as it is now.
    settled: set[Pass] = set()
    for phase in Phase:
        active = [one for one in chosen if phase in one.phases]
        for one in active:
            for transform in one.transforms:
                if count := transform(graph, knobs):
                    progress.rewrote(one.name, "", count)
                    if progress.tracer:
                        progress.tracer.swept(one.name, count)
                    settled.clear()
        if not settled.issuperset(active):
            rules = [(one.name, roots, rule) for one in active for roots, rule in one.rules]
            sweeps = [(one.name, sweep) for one in active for sweep in one.sweeps]
            idle = {one.name for one in settled}
            changed = Driver(rules, sweeps, knobs, progress).run(graph, idle)
            settled = set(active) if changed else settled.union(active)


class Driver:
    def __init__(
        self,
        rules: Sequence[NamedRule],
        sweeps: Sequence[tuple[str, Sweep]],
        knobs: Knobs,
        progress: Progress,
    ) -> None:
        self._rules = rules
        # For each set of ops that a graph has had, the rules to try on it.
        self._indexed: dict[frozenset[OpKind], RulesByOp] = {}
        self._sweeps = sweeps
        self._knobs = knobs
        self._progress = progress
        self._tracer = progress.tracer
        self._budget = 0
        self._idle: Collection[str] = ()
        self._latest: deque[str] = deque(maxlen=20)

    def run(self, graph: Graph, idle: Collection[str] = ()) -> bool:
        """Rewrites the graph and its regions to a fixed point, and says whether any changed.

        The passes in `idle` have nothing to do, so they are skipped until the graph changes.
        """
        self._idle = idle
        self._indexed.clear()
        regions = graph.graphs()
        node_count = sum(len(region.nodes) for region in regions)
        self._budget = full_budget = BASE_BUDGET + BUDGET_PER_NODE * node_count
        # A change queues only its neighbours, so rounds repeat until one changes nothing.
        while True:
            before = self._budget
            for region in reversed(regions):
                self._round(Rewriter(region, self._knobs))
            if self._budget == before:
                return before != full_budget
            regions = graph.graphs()

    def _round(self, b: Rewriter) -> None:
        for name, sweep in self._sweeps:
            if name not in self._idle and may_match(sweep, b.graph):
                sweep(b)
                b.discard()
                if self._tracer and b.replaced:
                    self._tracer.swept(name, len(b.replaced))
                self._record(name, b)
        b.touched.clear()
        rules = self._rules_for(b.graph)
        if not rules and not b.stale:
            return
        # A stack without repeats: a node that is already waiting keeps its place.
        pending = {node: None for node in reversed(b.graph.nodes) if node.op is not Const}
        while pending:
            node, _ = pending.popitem()
            if (node.op in rules or b.stale) and node.outputs and self._rewrite(b, node, rules):
                rules = self._rules_for(b.graph)
                for touched in b.next_touched():
                    pending[touched] = None

    def _rules_for(self, graph: Graph) -> RulesByOp:
        """Those that are not idle, and whose patterns have only ops that the graph may have."""
        present = frozenset(graph.ops)
        if present not in self._indexed:
            rules = self._indexed.setdefault(present, {})
            for name, roots, rule in self._rules:
                if name not in self._idle and may_match(rule, graph):
                    for op in _ops_of(roots, present):
                        rules.setdefault(op, []).append((name, rule))
        return self._indexed[present]

    def _rewrite(self, b: Rewriter, node: Node, rules: RulesByOp) -> bool:
        if node in b.stale and _refresh(b, node, self._tracer):
            return True
        for name, rule in rules.get(node.op, ()):
            b.origin = node.origin
            replacement = rule(b, node)
            if replacement is not None:
                replacements = _by_value(node, replacement)
                b.replace(replacements)
                if self._tracer and b.replaced:
                    self._tracer.replaced(name, replacements)
                if self._record(name, b):
                    return True
            elif b.created:
                b.discard()
        return False

    def _record(self, name: str, b: Rewriter) -> bool:
        """Reports what the pass has just replaced, and says whether there was anything."""
        replaced, b.replaced = b.replaced, []
        for node_name in replaced:
            self._progress.rewrote(name, node_name)
            self._latest.append(name)
        if replaced and self._idle:
            self._idle = ()
            self._indexed.clear()
        self._budget -= len(replaced)
        if self._budget < 0:
            raise RuntimeError(
                f"these passes undo each other: {', '.join(sorted({*self._latest}))}"
            )
        return bool(replaced)


def _ops_of(roots: Sequence[OpKind | Trait], present: frozenset[OpKind]) -> set[OpKind]:
    ops: set[OpKind] = set()
    for root in roots:
        if isinstance(root, Trait):
            ops.update(op for op in present if root in op.traits and not op.is_foreign)
        elif root in present:
            ops.add(root)
    return ops


def _by_value(node: Node, replacement: Replacement) -> Mapping[Value, Value]:
    assert replacement is not None
    if isinstance(replacement, Value):
        return {node.output: replacement}
    if isinstance(replacement, Mapping):
        return replacement
    return dict(zip(node.outputs, replacement, strict=True))


def _refresh(b: Rewriter, node: Node, tracer: Tracer | None) -> bool:
    """Builds a node again whose operands have become better known, so its sizes follow."""
    b.stale.discard(node)
    settled = not node.has_runtime_sizes and all(x.static_shape is not None for x in node.outputs)
    if node.op.is_foreign or (settled and all(x.static_shape is not None for x in node.inputs)):
        return False
    replacements = dict(zip(node.outputs, b.like_all(node), strict=True))
    b.replace(replacements)
    if tracer:
        tracer.replaced(REFRESH, replacements)
    b.replaced.clear()
    return True
