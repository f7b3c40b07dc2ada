"""Hybrid kernels, which take int8 weights and quantize their float input as they run."""

from __future__ import annotations

from canonical.formats.tflite.file.model import Operator, Subgraph, Tensor
from canonical.ir.types import I8

# XNNPACK leaves a hybrid DEPTHWISE_CONV_2D to a kernel that is much slower than its float one.
_HYBRID_LAYERS = ("FULLY_CONNECTED", "CONV_2D")
_OUTPUT_AXIS = 0


def with_hybrid_kernels(subgraph: Subgraph) -> Subgraph:
    """Layers read their weights from before the DEQUANTIZE, where their kernel can."""
    stored = {
        one.outputs[0]: weights
        for one in subgraph.operators
        if one.builtin == "DEQUANTIZE" and (weights := one.inputs[0]) and weights.data is not None
    }
    operators = [_hybrid(one, stored) or one for one in subgraph.operators]
    read = {*subgraph.outputs, *(x for one in operators for x in one.inputs)}
    unread = stored.keys() - read
    return subgraph._replace(operators=[one for one in operators if unread.isdisjoint(one.outputs)])


def _hybrid(layer: Operator, stored: dict[Tensor, Tensor]) -> Operator | None:
    if layer.builtin not in _HYBRID_LAYERS:
        return None
    x, floats, *bias = layer.inputs
    weights = stored.get(floats) if floats else None
    if weights is None or weights.dtype != I8 or weights.quantization is None:
        return None
    scales, zero_points, axis = weights.quantization
    if any(zero_points) or (len(scales) > 1 and axis != _OUTPUT_AXIS):
        return None
    if layer.builtin == "FULLY_CONNECTED":
        options = {**layer.options, "asymmetric_quantize_inputs": True}
        return layer._replace(inputs=[x, weights, *bias], options=options)
    # For equal scales LiteRT picks an older kernel, which has neither groups nor a zero point.
    return layer._replace(inputs=[x, weights, *bias]) if len(set(scales)) > 1 else None
