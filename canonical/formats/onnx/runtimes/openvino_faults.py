"""Other spellings of what OpenVINO computes wrongly with no error."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.onnx.backend import for_opencv, for_openvino, legalizes
from canonical.ir import Node, Value
from canonical.ir.types import F32


def _has_fed_fill(node: Node) -> bool:
    return any(fill.data is None for fill in node.inputs[1:])


@legalizes(ops.Pad, when=_has_fed_fill, targets=lambda t: for_openvino(t) or for_opencv(t))
def select_the_fill(b: Builder, node: Node) -> Value:
    """OpenVINO pads with zeros unless the fill is a constant, and OpenCV 4 fails."""
    x, fill = node.inputs
    amounts = list(zip(node["before"], node["after"], strict=True))
    sizes = [1 if pair == (0, 0) else n for n, pair in zip(b.sizes(x), amounts, strict=True)]
    is_inside = b.less(0, b.pad(b.full(sizes, 1, F32), amounts))
    return b.select(is_inside, b.pad(x, amounts), fill)
