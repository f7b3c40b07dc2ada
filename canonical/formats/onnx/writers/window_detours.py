"""The paddings and dtypes that ONNX Runtime's convolutions and pools do not take."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from canonical import ops
from canonical.builder import Builder
from canonical.formats.onnx.registry import SINGLE, detour, refuse
from canonical.ir import Node, Size, Value
from canonical.ir.types import F64, I64, U64, lowest
from canonical.ops.windows import Steps, extents

MOST_POOLED_AXES = 3


def _geometry(node: Node) -> tuple[Any, Steps]:
    """The window and the dilations."""
    if node.op is ops.Conv:
        return node.inputs[1].shape[:-2], node["dilations"]
    return node["window"], (1,) * len(node["window"])


def _needs_taps(node: Node, opset: int) -> bool:
    x = node.inputs[0]
    if node.op is not ops.Conv and x.rank - 2 > MOST_POOLED_AXES:
        return True
    return x.dtype in (I64, U64) if node.op is ops.MaxPool else x.dtype not in SINGLE


def _needs_explicit_padding(node: Node, opset: int) -> bool:
    padding, (window, dilations) = node["padding"], _geometry(node)
    if padding == "same":
        # SAME_UPPER takes no dilation, and shifts a window that is shorter than its stride.
        fits = (isinstance(n, int) and n >= s for n, s in zip(window, node["strides"], strict=True))
        return max(dilations) > 1 or not all(fits) or _needs_taps(node, opset)
    if _needs_taps(node, opset):
        return any(map(any, padding))
    too_wide = (max(amounts) >= size for amounts, size in zip(padding, window, strict=True))
    return node.op is not ops.Conv and any(too_wide)


def _amounts(b: Builder, node: Node) -> Sequence[tuple[Size, Size]]:
    if node["padding"] != "same":
        return list(node["padding"])
    x, (window, dilations) = node.inputs[0], _geometry(node)
    if node.op is ops.Conv:
        window = b.sizes(node.inputs[1])[:-2]
    amounts = []
    for axis, span in enumerate(extents(window, dilations)):
        size, stride = b.scalar(b.size(x, axis + 1)), node["strides"][axis]
        total = b.maximum(span - 1 - (size + (stride - 1)) % stride, 0)
        low = total / 2
        amounts.append((b.as_size(low), b.as_size(total - low)))
    return amounts


@detour(ops.Conv, ops.MaxPool, ops.AvgPool, when=_needs_explicit_padding)
def pad_first(b: Builder, node: Node) -> Value:
    x, amounts = node.inputs[0], [(0, 0), *_amounts(b, node), (0, 0)]
    fill = b.const(lowest(x.dtype), x.dtype) if node.op is ops.MaxPool else None
    changes: dict[str, Any] = {"padding": ((0, 0),) * (x.rank - 2)}
    result = b.like(node, b.pad(x, amounts, fill), **changes)
    if node.op is ops.AvgPool and not node["counts_padding"]:
        ones = b.full([1, *b.sizes(x)[1:-1], 1], 1, x.dtype)
        result = result / b.like(node, b.pad(ones, amounts), **changes)
    return result


def _taps(b: Builder, node: Node) -> list[Value]:
    """For each place in an unpadded window, the elements that the results see there."""
    window, dilations = _geometry(node)
    cuts = [
        [slice(i * step, (i + 1 - size) * step or None, stride) for i in range(size)]
        for size, step, stride in zip(window, dilations, node["strides"], strict=True)
    ]
    x = node.inputs[0]
    return [b.slices(x, dict(enumerate(cut, start=1))) for cut in itertools.product(*cuts)]


@detour(ops.MaxPool, when=_needs_taps)
def max_of_taps(b: Builder, node: Node) -> Value:
    return functools.reduce(b.maximum, _taps(b, node))


@detour(ops.AvgPool, when=_needs_taps)
def mean_of_taps(b: Builder, node: Node) -> Value:
    first, *others = _taps(b, node)
    return sum(others, first) / math.prod(node["window"])


refuse(
    ops.Conv,
    ops.ConvTranspose,
    when=lambda node, opset: node.output.dtype not in SINGLE and not node.inputs[1].static_shape,
    reason="needs a filter of known size for this dtype",
)


@detour(ops.Conv, when=_needs_taps)
def product_of_taps(b: Builder, node: Node) -> Value:
    _, weights, *bias = node.inputs
    sizes: Any = weights.shape
    groups, inputs, outputs = node["groups"], sizes[-2], sizes[-1]
    taps = _taps(b, node)
    patches = b.concat([b.reshape(tap, [-1, groups, inputs]) for tap in taps], 2)
    filters = b.reshape(weights, [len(taps) * inputs, groups, outputs // groups])
    product = b.matmul(b.transpose(patches, [1, 0, 2]), b.transpose(filters, [1, 0, 2]))
    result = b.reshape(b.transpose(product, [1, 0, 2]), [*b.sizes(taps[0])[:-1], outputs])
    return result + bias[0] if bias else result


@detour(ops.ConvTranspose, when=lambda node, opset: node.output.dtype == F64)
def convolve_spread_input(b: Builder, node: Node) -> Value:
    """A plain convolution with the flipped filter, over the input with zeros between its pixels."""
    x, weights, *bias = node.inputs
    spans = extents(weights.shape[:-2], node["dilations"])
    for axis, stride in enumerate(node["strides"], start=1):
        sizes, gaps = b.sizes(x), [(0, 0)] * (x.rank + 1)
        sizes[axis], gaps[axis + 1] = sizes[axis] * stride, (0, stride - 1)
        x = b.reshape(b.pad(b.unsqueeze(x, [axis + 1]), gaps), sizes)
    axes = list(zip(spans, node["strides"], node["crops"], strict=True))
    ends = [(span - 1 - low, span - stride - high) for span, stride, (low, high) in axes]
    x = b.pad(x, [(0, 0), *((max(low, 0), max(high, 0)) for low, high in ends), (0, 0)])
    cuts = [slice(max(-low, 0), min(high, 0) or None) for low, high in ends]
    flipped = b.slices(weights, dict.fromkeys(range(x.rank - 2), slice(None, None, -1)))
    x = b.slices(x, dict(enumerate(cuts, start=1)))
    return b.conv(x, flipped, *bias, dilations=node["dilations"])


def _extends_too_far(node: Node, opset: int) -> bool:
    """ONNX's output_padding must be less than the stride."""
    return any(
        -high >= step for (_, high), step in zip(node["crops"], node["strides"], strict=True)
    )


@detour(ops.ConvTranspose, when=_extends_too_far)
def extend_afterwards(b: Builder, node: Node) -> Value:
    x, weights, *bias = node.inputs
    attrs = node.attributes | {"crops": ((0, 0),) * (x.rank - 2)}
    extensions = [(0, max(-high, 0)) for _, high in node["crops"]]
    full = b.pad(b.emit(ops.ConvTranspose, x, weights, **attrs), [(0, 0), *extensions, (0, 0)])
    cuts = [slice(low, -high if high > 0 else None) for low, high in node["crops"]]
    result = b.slices(full, dict(enumerate(cuts, start=1)))
    return result + bias[0] if bias else result
