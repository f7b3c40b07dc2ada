"""Seeded random inputs for a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from canonical import Graph
from canonical.ir import Array, TensorType
from canonical.ir.types import STRING, is_splat
from moco_py.verification.feeds.generator import FeedGenerator
from moco_py.verification.feeds.sizes import admitted_sizes, types_at


def sample_types(graph: Graph, variant: int = 0) -> dict[str, TensorType]:
    """The types of the inputs that are no state, with a size for each unknown."""
    return types_at(graph, admitted_sizes(graph, variant))


def random_feeds(
    graph: Graph, types: Mapping[str, TensorType], seed: int = 0
) -> Iterator[dict[str, Array]]:
    """Feeds from ever tamer ranges, for the caller to take the first that the model accepts."""
    return FeedGenerator(graph, seed).candidates(types, seed)


def all_finite(arrays: Sequence[Array]) -> bool:
    numbers = (x for x in arrays if x.dtype != STRING)
    return all(np.isfinite(x.flat[:1] if is_splat(x) else x).all() for x in numbers)
