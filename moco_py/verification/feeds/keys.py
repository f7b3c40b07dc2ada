"""Mixes the keys of a model's tables into random integers, which would otherwise miss them."""

from __future__ import annotations

import numpy as np

from canonical import Graph, ops
from canonical.ir import Array


def with_known_keys(
    rng: np.random.Generator, drawn: Array, graph: Graph, name: str, known_share: float
) -> Array:
    """`drawn` is for the input of that name."""
    tables = _keys_looked_up(graph, name)
    if not tables or drawn.dtype.kind == "b":
        return drawn
    known = rng.choice(np.concatenate(tables), drawn.shape).astype(drawn.dtype)
    return np.where(rng.random(drawn.shape) < known_share, known, drawn)


def _keys_looked_up(graph: Graph, name: str) -> list[Array]:
    """Of each table that is the first to get the input, or integers made from it."""
    reached = {graph.inputs[graph.input_names.index(name)]}
    lookups = []
    for node in graph.nodes:
        if reached.isdisjoint(node.inputs):
            continue
        inner = [one for region in node.regions for one in region.all_nodes()]
        lookups += [one for one in (node, *inner) if one.op is ops.Lookup]
        if node.op is not ops.Lookup:
            reached.update(y for y in node.outputs if y.dtype.kind in "iu")
    tables = (node.inputs[1].data for node in lookups)
    return [keys for keys in tables if keys is not None and keys.dtype.kind == "i"]
