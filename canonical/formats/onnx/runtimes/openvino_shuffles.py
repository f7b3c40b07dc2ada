"""OpenVINO folds a Gather that reorders channels into the next convolution, in the wrong order.

It takes the Gather for a swap of RGB and BGR, which is its own inverse. ShuffleNet's is not.
"""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.neighbours import reaches
from canonical.builder import Builder
from canonical.formats.legalizations.openvino_rewrites import is_for_openvino
from canonical.formats.onnx.backend import for_openvino, legalizes
from canonical.ir import Node, OpKind, Trait, Value

_QUANTIZERS = (ops.Quantize, ops.Dequantize)


def _is_one_way_permutation(gather: Node) -> bool:
    """Whether it takes each position once, and is not its own inverse."""
    x, positions = gather.inputs
    order = positions.data
    if order is None or order.shape != (x.shape[gather["axis"]],):
        return False
    identity = np.arange(order.size)
    return np.array_equal(np.sort(order), identity) and not np.array_equal(order[order], identity)


def _is_dense_conv(node: Node, x: Value) -> bool:
    return node.op is ops.Conv and node["groups"] == 1 and node.inputs[0] is x


def _shuffles_for_a_conv(gather: Node, stop_at: tuple[OpKind, ...] = ()) -> bool:
    def keeps_channels(node: Node) -> bool:
        keeps = Trait.ELEMENTWISE in node.op.traits or node.op in (ops.Pad, ops.Transpose)
        return keeps and node.op not in stop_at

    return _is_one_way_permutation(gather) and reaches(
        gather.output, _is_dense_conv, keeps_channels
    )


def _shuffles_for_a_float_conv(gather: Node) -> bool:
    """In a plain file, a Slice must not come between an integer op and its quantizer."""
    return _shuffles_for_a_conv(gather, stop_at=_QUANTIZERS)


@legalizes(ops.Gather, when=_shuffles_for_a_conv, targets=is_for_openvino)
@legalizes(ops.Gather, when=_shuffles_for_a_float_conv, targets=for_openvino)
def gather_a_spare_channel(b: Builder, gather: Node) -> Value:
    x, positions = gather.inputs
    assert positions.data is not None
    longer = b.const(np.append(positions.data, 0), positions.dtype)
    return b.slice(b.like(gather, x, longer), gather["axis"], 0, positions.data.size)
