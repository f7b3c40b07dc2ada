"""A canonical graph in moco's own interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import canonical
from canonical import Graph, ops
from canonical.analysis.integer_ends import integer_ends
from canonical.interpreter import Program, checked_feeds
from canonical.ir import Array, copy_graph
from canonical.runtimes.session import Feeds, Session, Settings


class InterpreterSession(Session):
    runtime = "moco's interpreter"

    def __init__(self, graph: Graph, path: Path = Path()) -> None:
        super().__init__(path, Settings())
        self._graph, self.notes = graph, graph.notes
        self._updates = {name: state.output for name, state in graph.state.items()}
        self._state = {name: state.initial for name, state in graph.state.items()}
        types = {n: x.type for n, x in zip(graph.input_names, graph.inputs, strict=True)}
        self._set_ends(types, graph.output_names, integer_ends(graph.notes))

    @classmethod
    def sharing_state(cls, graphs: Mapping[str, Graph]) -> dict[str, Session]:
        """A session for each signature of one model."""
        sessions = {key: cls(graph) for key, graph in graphs.items()}
        state: dict[str, Array] = {}
        for session in sessions.values():
            state |= session._state
            session._state = state
        return dict(sessions)

    def _run(self, feeds: Feeds) -> list[Array]:
        results = canonical.run(self._graph, feeds)
        return [results[name] for name in self._all_outputs]

    def _trace(self, feeds: Feeds) -> dict[str, Array]:
        graph = copy_graph(self._graph)
        nodes = [node for node in graph.nodes if node.op is not ops.Const]
        graph.state = {}
        graph.set_outputs([node.output for node in nodes])
        results = Program(graph)(*checked_feeds(graph, feeds))
        return {"', '".join(node.origins): x for node, x in zip(nodes, results, strict=True)}
