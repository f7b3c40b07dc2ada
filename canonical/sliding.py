"""Builds convolutions and pools from pads and slices, where the dialect or a target lacks one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from canonical.builder import Builder
from canonical.ir import Node, Size, Value
from canonical.ops.windows import Amounts, Padding, Steps, extents


def unpadded(rank: int) -> Amounts:
    return ((0, 0),) * (rank - 2)


def same_total(b: Builder, size: Size, span: Size, stride: int) -> Value:
    """How much SAME pads one axis in all."""
    return b.maximum(span - 1 - (b.scalar(size) - 1) % stride, 0)


def same_amounts(b: Builder, size: Size, span: Size, stride: int) -> tuple[Size, Size]:
    """SAME's padding before and after one axis, whose size may be unknown."""
    total = b.as_size(same_total(b, size, span, stride))
    return total // 2, total - total // 2


def padded(
    b: Builder, x: Value, spans: Steps, strides: Steps, padding: Padding, fill: float = 0
) -> Value:
    """x with a Pad in place of a window op's padding, so that the op can be VALID."""
    amounts: Sequence[tuple[Size, Size]]
    if padding == "same":
        axes = zip(b.sizes(x)[1:-1], spans, strides, strict=True)
        amounts = [same_amounts(b, *axis) for axis in axes]
    else:
        amounts = padding
    return b.pad(x, [(0, 0), *amounts, (0, 0)], b.const(fill, x.dtype))


def sliced_taps(
    b: Builder, x: Value, window: Steps, strides: Steps, dilations: Steps
) -> list[Value]:
    """One slice of x for each element of a VALID window, in row-major order.

    A slice has the shape of the op's result, and holds the pixel under that element of the window.
    """
    cuts_by_axis = []
    for size, dilation, stride in zip(window, dilations, strides, strict=True):
        offsets = [i * dilation for i in range(size)]
        reach = (size - 1) * dilation
        cuts_by_axis.append([slice(at, at - reach or None, stride) for at in offsets])
    return [_slice_spatial(b, x, cuts) for cuts in itertools.product(*cuts_by_axis)]


def _slice_spatial(b: Builder, x: Value, cuts: Sequence[slice]) -> Value:
    return b.slices(x, dict(enumerate(cuts, start=1)))


def crop_afterwards(b: Builder, node: Node) -> Value:
    """A ConvTranspose without crops or bias, followed by a Pad, a Slice and an Add for them."""
    x, weights, *bias = node.inputs
    y = b.emit(node.op, x, weights, **node.attributes | {"crops": unpadded(x.rank)})
    # A negative crop at the far end adds zeros.
    extensions = [(0, max(-high, 0)) for _, high in node["crops"]]
    y = b.pad(y, [(0, 0), *extensions, (0, 0)])
    cuts = [slice(low, -high if high > 0 else None) for low, high in node["crops"]]
    y = _slice_spatial(b, y, cuts)
    return y + bias[0] if bias else y


def spread_out(b: Builder, x: Value, axis: int, stride: int, fill: Value | None = None) -> Value:
    """x with stride − 1 zeros, or copies of `fill`, after each element along `axis`."""
    sizes = b.sizes(x)
    rows = b.reshape(x, [b.product(sizes[: axis + 1]), 1, b.product(sizes[axis + 1 :])])
    sizes[axis] *= stride
    return b.reshape(b.pad(rows, [(0, 0), (0, stride - 1), (0, 0)], fill), sizes)


def convolve_spread(
    b: Builder,
    x: Value,
    flipped: Value,
    *,
    strides: Steps,
    dilations: Steps,
    crops: Amounts,
    groups: int = 1,
) -> Value:
    """A transposed convolution as a plain one, by the flipped filter, with zeros between pixels."""
    margins = []
    axes = zip(extents(flipped.shape[:-2], dilations), strides, crops, strict=True)
    for axis, (span, stride, (low, high)) in enumerate(axes, start=1):
        if stride > 1:
            x = spread_out(b, x, axis, stride)
        margins.append((span - 1 - low, span - stride - high))
    # A positive margin pads the input, and a negative one crops the result.
    padding = tuple((max(low, 0), max(high, 0)) for low, high in margins)
    y = b.conv(x, flipped, dilations=dilations, padding=padding, groups=groups)
    cuts = [slice(max(-low, 0), min(high, 0) or None) for low, high in margins]
    return _slice_spatial(b, y, cuts)
