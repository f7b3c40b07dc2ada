"""The names that tie each node to the TensorFlow nodes that it came from."""

from __future__ import annotations

from canonical.ir import Graph
from canonical.rewrite import Pass

TrackOrigins = Pass(
    "TrackOrigins",
    "Records on each node the names of the TensorFlow nodes that it came from.",
    phases=[],
    example=("the nodes conv/Conv2D and conv/BiasAdd", "one Conv that lists both names"),
)
# It is no optimization, so --nooptimize leaves it on.
TrackOrigins.needs = None


def strip_origins(graph: Graph) -> None:
    for node in graph.all_nodes():
        node.origin = ()
