"""Follows a conversion, to say what each stage and pass did, and to which TF nodes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from canonical.ir import Graph, Node, Value
from canonical.report.operators import is_operator, operators

LOWERING = "Lowering"
FOLDING = "Folding while lowering"
CALIBRATION = "Calibration"

# A TF node with one of these attributes runs its regions only on a condition.
_CONDITIONAL_REGIONS = ("then_branch", "branches", "body")


class _SourceName(str):
    """A name that knows its node, since the nodes of two functions may have the same name."""

    node: Node


def sources_of(node: Node) -> list[Node]:
    """The TF nodes that `node.origins` names."""
    found: dict[Node, None] = {}
    seen: set[int] = set()
    pending = [node.origin]
    while pending:
        origin = pending.pop()
        if isinstance(origin, _SourceName):
            found[origin.node] = None
        elif isinstance(origin, tuple) and id(origin) not in seen:
            seen.add(id(origin))
            pending += reversed(origin)
    return list(found)


class History:
    """A `Tracer`. A step is a pass, or a stage such as lowering."""

    source: Graph

    def __init__(self) -> None:
        # By step, in the order in which they first acted.
        self.operator_changes: Counter[str] = Counter()
        self.rewrites: Counter[str] = Counter()
        # By TF node: the ops that it was lowered to, and the steps that then replaced those.
        self.lowered_to: dict[Node, list[str]] = defaultdict(list)
        self.steps: dict[Node, list[str]] = defaultdict(list)
        # The TF nodes whose results lowering computed.
        self.folded: set[Node] = set()
        # The conditionals and loops that skip a region whatever the inputs, and the nodes there.
        self.decided: set[Node] = set()
        self.never_run: set[Node] = set()
        # For a TF node that turned out to change nothing, the one whose result its readers took.
        self.bypassed_to: dict[Node, Node] = {}
        # The step that built each canonical operator.
        self.authors: dict[Node, str] = {}
        self._graph: Graph | None = None
        # Each operator's own list of operands, which outlasts the erasing of the node.
        self._live: dict[Node, list[Value]] = {}

    @property
    def is_lowered(self) -> bool:
        return self._graph is not None

    def imported(self, source: Graph) -> None:
        self.source = source
        for node in source.all_nodes():
            node.origin = name = _SourceName(node.name)
            name.node = node

    def lowered(self, values: Mapping[Value, object], graph: Graph) -> None:
        self._graph = graph
        self._live = {node: node.operands for node in operators(graph)}
        self.authors = dict.fromkeys(self._live, LOWERING)
        for node in self._live:
            for source in sources_of(node):
                self.lowered_to[source].append(node.op.name)
        sources = operators(self.source)
        for source in sources:
            if source not in self.lowered_to:
                self._explain_absence(source, values)
        self.operator_changes[LOWERING] = len(self._live) - len(sources) + len(self.folded)
        self.operator_changes[FOLDING] = -len(self.folded)

    def replaced(self, knob: str, replacements: Mapping[Value, Value]) -> None:
        """Looks only around the replaced values, so that the whole history takes linear time."""
        self.rewrites[knob] += 1
        added, removed = self._new_nodes(replacements.values()), self._erased_nodes(replacements)
        if any(node.op.regions for node in (*added, *removed)):
            self._recount(knob)
            return
        if not added and (bypass := self._source_giving(next(iter(replacements.values())))):
            self.bypassed_to |= {one: bypass for node in removed for one in sources_of(node)}
        self._record(knob, added, removed)

    def swept(self, knob: str, count: int) -> None:
        self.rewrites[knob] += count
        self._recount(knob)

    def finish(self, result: Graph) -> None:
        """Calibration alone gives another graph than the one that the passes worked on."""
        if self.is_lowered and result is not self._graph:
            self._graph = result
            self._recount(CALIBRATION)

    def _explain_absence(self, source: Node, values: Mapping[Value, object]) -> None:
        """For a TF node that no canonical operator came from."""
        if any(name in source.attrs for name in _CONDITIONAL_REGIONS):
            for region in source.regions:
                if not any(output in values for output in region.outputs):
                    self.decided.add(source)
                    # A function that is also called elsewhere has run there.
                    self.never_run |= {n for n in operators(region) if n.output not in values}
        results = [values.get(output) for output in source.outputs if output.users]
        if all(isinstance(result, Value) and result.data is not None for result in results):
            self.folded.add(source)
            return
        for operand in source.operands:
            if operand.node and operand in values and values[operand] is results[0]:
                self.bypassed_to[source] = operand.node

    def _source_giving(self, value: Value) -> Node | None:
        """The TF node whose result a canonical value is."""
        assert self._graph is not None
        if value.node is not None:
            name = value.node.name
            return name.node if value.data is None and isinstance(name, _SourceName) else None
        if value.graph is not self._graph:
            return None
        name = self._graph.input_names[self._graph.inputs.index(value)]
        return next(iter(self.source.inputs[self.source.input_names.index(name)].users), None)

    def _new_nodes(self, values: Collection[Value]) -> Collection[Node]:
        found: dict[Node, None] = {}
        pending = list(values)
        while pending:
            node = pending.pop().node
            if node is None or node in found or node in self._live or node.is_erased:
                continue
            if is_operator(node):
                found[node] = None
                pending += node.operands
        return found

    def _erased_nodes(self, values: Collection[Value]) -> Collection[Node]:
        found: dict[Node, None] = {}
        pending = list(values)
        while pending:
            node = pending.pop().node
            if node is not None and node.is_erased and node in self._live and node not in found:
                found[node] = None
                pending += self._live[node]
        return found

    def _recount(self, step: str) -> None:
        assert self._graph is not None
        present = dict.fromkeys(operators(self._graph))
        added = [node for node in present if node not in self._live]
        self._record(step, added, [node for node in self._live if node not in present])

    def _record(self, step: str, added: Collection[Node], removed: Collection[Node]) -> None:
        self.operator_changes[step] += len(added) - len(removed)
        for node in added:
            self._live[node] = node.operands
            self.authors[node] = step
        for node in removed:
            del self._live[node]
            self.authors.pop(node)
            for source in sources_of(node):
                if self.steps[source][-1:] != [step]:
                    self.steps[source].append(step)
