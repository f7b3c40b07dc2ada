"""What convolutions and pools share: their padding, and the slices that stand in for a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from canonical import ops
from canonical.builder import Builder
from canonical.formats.onnx.backend import SINGLE
from canonical.ir import Node, Size, Value
from canonical.ir.types import I64, U64, lowest
from canonical.ops.windows import Padding, Steps, extents, is_unpadded
from canonical.sliding import same_total, sliced_taps, unpadded

MAX_WINDOW_AXES = 3


def _geometry(node: Node) -> tuple[Any, Steps]:
    """The window and the dilations."""
    if node.op is ops.Conv:
        return node.inputs[1].shape[:-2], node["dilations"]
    return node["window"], (1,) * len(node["window"])


def needs_taps(node: Node) -> bool:
    """Whether no kernel serves, so that the op is computed from `taps_of`."""
    x = node.inputs[0]
    if x.rank - 2 > MAX_WINDOW_AXES and (node.op is not ops.Conv or node.inputs[1].static_shape):
        return True
    return x.dtype in (I64, U64) if node.op is ops.MaxPool else x.dtype not in SINGLE


def needs_explicit_padding(node: Node) -> bool:
    """Whether the operator cannot pad by itself."""
    padding = node["padding"]
    window, dilations = _geometry(node)
    if padding == "same":
        # SAME_UPPER takes no dilation, and shifts a window that is shorter than its stride.
        fits = (isinstance(n, int) and n >= s for n, s in zip(window, node["strides"], strict=True))
        return max(dilations) > 1 or not all(fits) or needs_taps(node)
    if needs_taps(node):
        return not is_unpadded(padding)
    too_wide = (max(amounts) >= size for amounts, size in zip(padding, window, strict=True))
    return node.op is not ops.Conv and any(too_wide)


def _amounts(b: Builder, node: Node) -> Sequence[tuple[Size, Size]]:
    if node["padding"] != "same":
        return list(node["padding"])
    x = node.inputs[0]
    window, dilations = _geometry(node)
    if node.op is ops.Conv:
        window = b.sizes(node.inputs[1])[:-2]
    amounts = []
    for axis, span in enumerate(extents(window, dilations)):
        total = same_total(b, b.size(x, axis + 1), span, node["strides"][axis])
        low = total / 2  # ONNX has no floored division.
        amounts.append((b.as_size(low), b.as_size(total - low)))
    return amounts


def pad_first(b: Builder, node: Node) -> Value:
    x, amounts = node.inputs[0], [(0, 0), *_amounts(b, node), (0, 0)]
    fill = b.const(lowest(x.dtype), x.dtype) if node.op is ops.MaxPool else None
    result = b.like(node, b.pad(x, amounts, fill), padding=unpadded(x.rank))
    if node.op is ops.AvgPool and not node["counts_padding"]:
        ones = b.full([1, *b.sizes(x)[1:-1], 1], 1, x.dtype)
        result = result / b.like(node, b.pad(ones, amounts), padding=unpadded(x.rank))
    return result


def taps_of(b: Builder, node: Node) -> list[Value]:
    """For each position in the window, the slice of the input that it sees."""
    window, dilations = _geometry(node)
    return sliced_taps(b, node.inputs[0], window, node["strides"], dilations)


def padding_attributes(padding: Padding) -> dict[str, Any]:
    if padding == "same":
        return {"auto_pad": "SAME_UPPER"}
    return {"pads": [low for low, _ in padding] + [high for _, high in padding]}
