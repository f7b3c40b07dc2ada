"""The geometry of a window that slides over the spatial axes of a channels-last tensor."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from canonical.errors import InvalidGraphError, require
from canonical.ir import Array, Dim
from canonical.ir.dims import ceil_div

Steps: TypeAlias = tuple[int, ...]
Amounts: TypeAlias = tuple[tuple[int, int], ...]
# "same" is TensorFlow's SAME. It appears only while the amounts depend on an unknown size.
Padding: TypeAlias = Amounts | Literal["same"]


def extents(window: Sequence[Any], dilations: Steps) -> tuple[Any, ...]:
    """The span of a dilated window."""
    if dilations == (1,) * len(window):
        return tuple(window)
    return tuple([(size - 1) * step + 1 for size, step in zip(window, dilations, strict=True)])


def is_unpadded(padding: Padding) -> bool:
    return padding != "same" and not any(map(any, padding))


def same_padding(spatial: Sequence[Dim], spans: Sequence[Dim], strides: Steps) -> Padding:
    """The amounts that give ⌈size/stride⌉ results, the odd one at the end."""
    amounts = []
    for size, span, stride in zip(spatial, spans, strides, strict=True):
        total = 0 if span == 1 else (ceil_div(size, stride) - 1) * stride + span - size
        if not isinstance(total, int):
            return "same"
        amounts.append((total // 2, total - total // 2) if total > 0 else (0, 0))
    return tuple(amounts)


def slid_shape(
    spatial: Sequence[Dim], spans: Sequence[Dim], strides: Steps, padding: Padding
) -> list[Dim]:
    """The spatial sizes of the result: how many positions the window takes on each axis."""
    require(len(spatial) == len(spans) == len(strides), "needs a stride for each spatial axis")
    require(not strides or min(strides) > 0, "strides must be positive")
    if padding == "same":
        return list(map(ceil_div, spatial, strides))
    shape = []
    for size, span, stride, (low, high) in zip(spatial, spans, strides, padding, strict=True):
        require(low >= 0 and high >= 0, "padding must not be negative")
        count = (size + (low + high) - span) // stride + 1
        if isinstance(count, int) and count < 0:
            raise InvalidGraphError(f"a window of {span} does not fit a size of {size}")
        shape.append(count)
    return shape


def taps(
    x: Array, window: Steps, strides: Steps, dilations: Steps, padding: Padding, fill: Any = 0
) -> Iterator[Array]:
    """For each element of the window, in row-major order, the pixels that it passes over."""
    spans = extents(window, dilations)
    amounts: Any = same_padding(x.shape[1:-1], spans, strides) if padding == "same" else padding
    counts: Any = slid_shape(x.shape[1:-1], spans, strides, amounts)
    if np.any(amounts):
        x = np.pad(x, [(0, 0), *amounts, (0, 0)], constant_values=fill)
    for place in itertools.product(*map(range, window)):
        yield x[:, *tap_slices(place, strides, dilations, counts)]


def tap_slices(place: Steps, strides: Steps, dilations: Steps, counts: Steps) -> list[slice]:
    """On each spatial axis, the `counts` pixels that one element of the window passes over."""
    slices = []
    for index, stride, dilation, count in zip(place, strides, dilations, counts, strict=True):
        start = index * dilation
        slices.append(slice(start, start + count * stride, stride))
    return slices
