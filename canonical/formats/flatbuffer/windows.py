"""Sliding windows as the kernels see them: two spatial axes, and SAME or VALID padding."""

from __future__ import annotations

import itertools

from canonical.builder import Builder
from canonical.ir import Node, Size, Value
from canonical.ops.windows import Amounts, Padding, Steps, extents, same_padding


def padding_mode(x: Value, spans: Steps, strides: Steps, padding: Padding) -> str | None:
    """SAME or VALID, if either means this padding."""
    if padding == "same":
        return "SAME"
    if not any(map(any, padding)):
        return "VALID"
    return "SAME" if padding == same_padding(x.shape[1:-1], spans, strides) else None


def unpadded(rank: int) -> Amounts:
    return ((0, 0),) * (rank - 2)


def padded(
    b: Builder, x: Value, spans: Steps, strides: Steps, padding: Padding, fill: float = 0
) -> Value:
    """x with its padding made real."""
    amounts: list[tuple[Size, Size]] = []
    for axis, (span, stride) in enumerate(zip(spans, strides, strict=True)):
        if padding == "same":
            size = b.scalar(b.size(x, axis + 1))
            total = b.maximum(span - 1 - (size - 1) % stride, 0)
            amounts.append((total // 2, total - total // 2))
        else:
            amounts.append(padding[axis])
    return b.pad(x, [(0, 0), *amounts, (0, 0)], b.const(fill, x.dtype))


def taps(b: Builder, x: Value, window: Steps, strides: Steps, dilations: Steps) -> list[Value]:
    """For each place in the window, in row-major order, the element that every result sees."""
    spans = extents(window, dilations)
    seen = []
    for place in itertools.product(*map(range, window)):
        starts = [index * dilation for index, dilation in zip(place, dilations, strict=True)]
        cuts = zip(starts, spans, strides, strict=True)
        slices = [slice(start, start + 1 - span or None, step) for start, span, step in cuts]
        seen.append(b.slices(x, dict(enumerate(slices, start=1))))
    return seen


def with_height(b: Builder, node: Node, *filters: Value) -> Value:
    """A 1-D convolution or pool, as a 2-D one on an image of one row."""
    changes = {
        name: ((0, 0) if name in ("padding", "crops") else 1, *attr)
        for name, attr in node.attrs.items()
        if isinstance(attr, tuple)
    }
    inputs = [b.unsqueeze(node.inputs[0], [1]), *(b.unsqueeze(x, [0]) for x in filters)]
    return b.squeeze(b.like(node, *inputs, **changes), [1])


def by_axis(name: str, steps: Steps) -> dict[str, int]:
    """Options such as stride_h and stride_w."""
    return {f"{name}_{axis}": n for axis, n in zip("dhw"[-len(steps) :], steps, strict=True)}
