"""Sliding windows as the kernels see them: two spatial axes, and SAME or VALID padding."""

from __future__ import annotations

import functools

from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ops.windows import Padding, Steps, is_unpadded, same_padding


def padding_mode(x: Value, spans: Steps, strides: Steps, padding: Padding) -> str | None:
    """SAME or VALID, if either means this padding."""
    if padding == "same":
        return "SAME"
    if is_unpadded(padding):
        return "VALID"
    return "SAME" if padding == same_padding(x.shape[1:-1], spans, strides) else None


def with_height(b: Builder, node: Node, *filters: Value) -> Value:
    """A 1-D convolution or pool, as a 2-D one on an image of one row."""
    changes = {}
    for name, per_axis in node.attrs.items():
        if isinstance(per_axis, tuple):
            for_height = (0, 0) if name in ("padding", "crops") else 1
            changes[name] = (for_height, *per_axis)
    inputs = [b.unsqueeze(node.inputs[0], [1]), *(b.unsqueeze(x, [0]) for x in filters)]
    return b.squeeze(b.like(node, *inputs, **changes), [1])


@functools.lru_cache(maxsize=256)
def by_axis(name: str, steps: Steps) -> dict[str, int]:
    """Options such as stride_h and stride_w. Callers share the result, and must not change it."""
    return {f"{name}_{axis}": n for axis, n in zip("dhw"[-len(steps) :], steps, strict=True)}
