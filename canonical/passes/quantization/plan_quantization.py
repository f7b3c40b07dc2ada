"""Chooses between signed and unsigned bytes, as the target's kernels prefer."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.quantization import QuantizedValue, dequantized, quantized, stored_weights
from canonical.ir import DType, Node
from canonical.ir.types import I8, I32, U8, lowest
from canonical.ops.linear import LAYERS
from canonical.passes.quantization.switches import quantization_pass
from canonical.rewrite import Phase, Rewriter
from canonical.rewrite.knobs import knob_named

PlanQuantization = quantization_pass(
    "PlanQuantization",
    "Chooses int8 or uint8 for all eight-bit tensors, as the target's kernels need.",
    [Phase.EXPAND],
)


def is_symmetric(weights: QuantizedValue) -> bool:
    """Whether constant weights lie within ±127 of their zero point, as TFLite's i8 kernels need."""
    return bool(np.abs(weights.offsets()).max() <= 127)


def _planned_dtype(b: Rewriter) -> DType:
    if not b.target.prefers_int8:
        return U8
    if not b.target.has_uint8_kernels or b.knobs[knob_named("IoType")] == "int8":
        return I8
    filters = {node.inputs[1]: None for node in b.graph.nodes if node.op in LAYERS}
    weights = [stored for x in filters if (stored := stored_weights(x))]
    fit_unsigned = all(stored.is_per_tensor for stored in weights)
    return U8 if fit_unsigned and not all(map(is_symmetric, weights)) else I8


@PlanQuantization.sweep
def plan_quantization(b: Rewriter) -> None:
    """
    Before: D(q, z)
    After:  D(q ± 128, z ± 128)

    q is a constant, rows gathered from one, or the result of a Quantize, and only Dequantize ops
    read it. ONNX and Circle get u8. TFLite gets i8, whose kernels need symmetric weights. Its u8
    kernels need one scale for a whole filter instead. It gets u8 if only those fit every layer,
    unless --io_type or TFLite Micro needs i8.
    """
    readers = [node for node in b.graph.nodes if node.op is ops.Dequantize]
    if not b.target.fuses_qdq or not readers:
        return
    dtype = _planned_dtype(b)
    for q in dict.fromkeys(node.inputs[0] for node in readers):
        if q.dtype in (I8, U8) and q.dtype != dtype and q.node is not None:
            _retype(b, q.node, dtype)


def _retype(b: Rewriter, source: Node, dtype: DType) -> None:
    q = source.output
    shift = lowest(dtype) - lowest(q.dtype)
    readings = {
        user.output: reading
        for user in q.users
        if user.op is ops.Dequantize and (reading := dequantized(user.output))
    }
    if len(readings) < len(q.users):
        return
    b.origin = source.origin
    if q.data is not None:
        moved = b.const(q.data.astype(I32) + shift, dtype)
    elif source.op is ops.Gather and (table := source.inputs[0].data) is not None:
        moved = b.like(source, b.const(table.astype(I32) + shift, dtype))
    elif before := quantized(source):
        moved = b.like(source, *source.inputs[:2], before.zero + shift, dtype=dtype)
    else:
        return
    shifted = {y: QuantizedValue(moved, x.scale, x.zero + shift) for y, x in readings.items()}
    b.replace({y: x.real(b) for y, x in shifted.items()})
