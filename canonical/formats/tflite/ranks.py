"""Merges axes, for kernels that take only so many."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Size, Value


def runs(keys: Sequence[Any]) -> list[list[int]]:
    """The axes, in runs of neighbours that have equal keys."""
    return [list(run) for _, run in itertools.groupby(range(len(keys)), keys.__getitem__)]


def before_reshapes(x: Value) -> Value:
    while reshape := x.produced_by(ops.Reshape, ops.Squeeze, ops.Unsqueeze):
        x = reshape.inputs[0]
    return x


def merged(b: Builder, x: Value, groups: Sequence[Sequence[int]]) -> Value:
    """x with one axis for each group of axes."""
    return b.reshape(x, [b.count(x, group) for group in groups])


def around(b: Builder, x: Value, axis: int) -> Value:
    """x with three axes: all before `axis`, itself, and all after it."""
    return merged(b, x, [range(axis), [axis], range(axis + 1, x.rank)])


def restored(b: Builder, y: Value, x: Value, axis: int) -> Value:
    """Undoes `around` for a result y, whose middle axis may have another size than x's."""
    sizes = b.sizes(x)
    sizes[axis] = b.size(y, 1)
    return b.reshape(y, sizes)


def along(b: Builder, x: Value, axis: int, build: Callable[[Value], Value]) -> Value:
    """Applies to `axis` of x a function that works on the middle one of three axes."""
    return restored(b, build(around(b, x, axis)), x, axis)


def broadcast_sizes(b: Builder, values: Sequence[Value], skipped: int = 0) -> list[Size]:
    """The sizes to which the values broadcast, without their last `skipped` axes."""
    sizes: list[Size] = []
    for axis in range(-max(x.rank for x in values), -skipped):
        given = [x for x in values if x.rank >= -axis and x.shape[axis] != 1]
        by_dim = {x.shape[axis]: b.size(x, x.rank + axis) for x in given}
        size, *others = by_dim.values() if by_dim else [1]
        for other in others:  # An unknown size may turn out to be 1.
            is_one = b.equal(b.scalar(size), 1)
            size = b.select(is_one, b.scalar(other), b.scalar(size))
        sizes.append(size)
    return sizes
