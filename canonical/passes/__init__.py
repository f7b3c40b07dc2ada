"""The optimizer: one module for each family of passes."""

from __future__ import annotations

from canonical.discovery import import_modules
from canonical.ir import Graph
from canonical.passes.origins import TrackOrigins, strip_origins
from canonical.rewrite import Knobs, Progress
from canonical.rewrite.driver import run_passes
from canonical.rewrite.passes import PASSES, note_loss

import_modules(__name__, __path__)


def optimize(graph: Graph, knobs: Knobs | None = None, progress: Progress | None = None) -> Graph:
    """Rewrites the graph in place with the passes that are on, and returns it."""
    knobs, progress = knobs or Knobs(), progress or Progress()
    before = progress.rewrites.copy()
    run_passes(graph, PASSES, knobs, progress)
    for one in PASSES:
        if one.lossy and progress.rewrites[one.name] > before[one.name]:
            note_loss(graph, one)
    if not knobs[TrackOrigins]:
        strip_origins(graph)
    return graph
