"""TensorFlow's answers for a batch of another size than the model was frozen at."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from canonical.ir import Array, Shape

Run = Callable[[Mapping[str, Array]], list[Array]]


def run_in_parts(
    run: Run, feeds: Mapping[str, Array], old: int, new: int, shapes: Sequence[Shape]
) -> list[Array]:
    """Runs `new` samples, `old` at a time. `shapes` are those that the results should get."""
    batched = [name for name, x in feeds.items() if x.shape[:1] == (new,)]
    runs = []
    for start in range(0, new, old):
        rows = {
            name: feeds[name].take(range(start, start + old), 0, mode="wrap") for name in batched
        }
        runs.append(run({**feeds, **rows}))
    by_result = zip(zip(*runs, strict=True), shapes, strict=True)
    return [_joined(parts, old, new, shape) for parts, shape in by_result]


def _joined(parts: Sequence[Array], old: int, new: int, shape: Shape) -> Array:
    """Along the axis that grows with the batch. A result that has none is the same for all."""
    for axis, (size, whole) in enumerate(zip(parts[0].shape, shape, strict=False)):
        if size != whole and size * new // old == whole:
            return np.concatenate(parts, axis).take(range(size * new // old), axis)
    return parts[0]
