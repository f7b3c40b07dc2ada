"""Seeded random inputs for a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from canonical import Builder, Error, Graph
from canonical.ir import Array, Dim, TensorType, Value
from canonical.ir.types import STRING, is_splat
from moco_py.verification.feeds.keys import with_known_keys
from moco_py.verification.feeds.strings import random_strings

# Unknown sizes take the first that the graph admits. The two rows give two different samples.
_BATCHES = ((1, 2, 4), (3, 2, 4))
_LENGTHS = ((32, 64, 128, 256, 8, 3, 1), (37, 48, 96, 192, 320, 12, 4, 2))
# Positions and lengths may be out of range, and logarithms need positive floats.
_RANGES = (((-1.0, 1.0), (0, 9)), ((0.1, 1.0), (0, 1)), ((0.1, 1.0), (1, 1)))
# For each of those, the share of words and keys that come from the model's constants. A lookup
# layer without a bucket for unknown ones refuses them.
_KNOWN_SHARES = (0.75, 1.0, 1.0)


def sample_types(graph: Graph, variant: int = 0) -> dict[str, TensorType]:
    """The types of the inputs that are no state, with a size for each unknown."""
    sizes: dict[Dim, int] = {}
    own = sorted({n for x in graph.values() for n in x.shape if isinstance(n, int) and n})
    for value in graph.inputs:
        for axis, dim in enumerate(value.shape):
            if not isinstance(dim, int) and dim not in sizes:
                usual = _usual_sizes(graph, value, axis, variant)
                options = (size for size in (*usual, *own) if _admits(graph, sizes | {dim: size}))
                sizes[dim] = next(options, usual[0])
    types = dict(zip(graph.input_names, _with_sizes(graph, sizes), strict=True))
    return {name: types[name] for name in graph.ends().inputs}


def random_feeds(
    graph: Graph, types: Mapping[str, TensorType], seed: int = 0
) -> Iterator[dict[str, Array]]:
    """Feeds from ever tamer ranges, for the caller to take the first that the model accepts."""
    for (floats, integers), known_share in zip(_RANGES, _KNOWN_SHARES, strict=True):
        rng = np.random.default_rng(seed)
        feeds = {}
        for name, (dtype, sizes, _) in types.items():
            shape = [size for size in sizes if isinstance(size, int)]
            if dtype.kind == "f":
                feeds[name] = np.asarray(rng.uniform(*floats, shape), dtype)
            elif dtype == STRING:
                feeds[name] = random_strings(rng, shape, graph, name, known_share)
            else:
                pixels = dtype == np.uint8 and integers == _RANGES[0][1]
                low, high = (0, 255) if pixels else (0, 1) if dtype.kind == "b" else integers
                drawn = np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)
                feeds[name] = with_known_keys(rng, drawn, graph, name, known_share)
        yield feeds


def all_finite(arrays: Sequence[Array]) -> bool:
    numbers = (x for x in arrays if x.dtype != STRING)
    return all(np.isfinite(x.flat[:1] if is_splat(x) else x).all() for x in numbers)


def _usual_sizes(graph: Graph, x: Value, axis: int, variant: int) -> tuple[int, ...]:
    """A vector is a sequence, unless another input has a batch: then it is likely a feature."""
    batches, lengths = _BATCHES[variant], _LENGTHS[variant]
    if axis:
        return lengths
    if x.rank > 1:
        return batches
    has_batch = any(y.rank > 1 and not isinstance(y.shape[0], int) for y in graph.inputs)
    return batches + lengths if has_batch else lengths


def _with_sizes(graph: Graph, sizes: Mapping[Dim, int]) -> list[TensorType]:
    return [
        TensorType(x.dtype, tuple(sizes.get(dim, dim) for dim in x.shape)) for x in graph.inputs
    ]


def _admits(graph: Graph, sizes: Mapping[Dim, int]) -> bool:
    """Whether the type rules hold at these sizes, without emptying an output."""
    b = Builder(folds=False)
    try:
        outputs = b.inline(graph, [b.graph.add_input(type) for type in _with_sizes(graph, sizes)])
    except Error:
        return False
    return all(
        0 in old.shape or 0 not in new.shape
        for old, new in zip(graph.outputs, outputs, strict=True)
    )
