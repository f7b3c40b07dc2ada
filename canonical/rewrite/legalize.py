"""Rewrites a graph until a target can write every node, or reports those that it cannot."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from canonical.builder import Builder
from canonical.errors import Refusal, UnwritableError
from canonical.ir import OPS, Graph, Node, copy_graph
from canonical.ir.mapping import reads_weights
from canonical.rewrite.driver import Driver
from canonical.rewrite.knobs import Knobs
from canonical.rewrite.passes import Replacement
from canonical.rewrite.progress import Progress


def expand(b: Builder, node: Node) -> Replacement:
    """A composite op in terms of simpler ones; None for a primitive."""
    if node.op.expand is None:
        return None
    replacement: Replacement = node.op.expand(b, *node.inputs, **node.attributes)
    return replacement


@reads_weights
def legalize(
    graph: Graph,
    target: str,
    obstacle: Callable[[Node], str | None],
    adapt: Callable[[Builder, Node], Replacement] = expand,
    made_for: str = "canon",
) -> Graph:
    """An equivalent graph in which no node has an obstacle. `graph` itself is left as it is.

    `obstacle` says why the target cannot write a node, and `adapt` gives a replacement for such
    a node, or None. `target` is the name that messages use, and `made_for` that of the `Target`
    which the builder carries.
    """

    def refusals(graph: Graph) -> Iterator[Refusal]:
        for node in graph.all_nodes():
            reason = "is not a canonical op" if node.op.is_foreign else obstacle(node)
            if reason:
                yield Refusal(node.op.name, node.name, reason)

    def rule(b: Builder, node: Node) -> Replacement:
        return adapt(b, node) if obstacle(node) else None

    if not any(refusals(graph)):
        return graph
    graph = copy_graph(graph)
    knobs = Knobs(target=made_for)
    Driver([("Legalize", list(OPS.values()), rule)], [], knobs, Progress()).run(graph)
    if remaining := list(refusals(graph)):
        raise UnwritableError.listing(remaining, target)
    return graph
