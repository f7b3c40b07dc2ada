"""Undoes `--io_type`, for another target to quantize its own way, or to compare with floats."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.integer_ends import NOTE, integer_ends
from canonical.builder import Builder
from canonical.ir import Graph, Value
from canonical.ir.types import F32


def restore_float_ends(graph: Graph) -> None:
    """model(q) → D(model(Q(x)))."""
    b, ends = Builder(graph), integer_ends(graph.notes)
    if not graph.notes.pop(NOTE, None):
        return
    for position, (name, q) in enumerate(zip(graph.input_names, graph.inputs, strict=True)):
        if name in ends:
            x = graph.inputs[position] = Value(graph, None, q.type._replace(dtype=F32))
            attrs = {"dtype": q.dtype, "rounding": "any", "inverted": False}
            graph.redirect(q, b.emit(ops.Quantize, x, *ends[name], **attrs), list(q.users))
    outputs = list(graph.outputs)
    for position, name in enumerate(graph.output_names):
        if name in ends:
            scale, zero = (b.const(number, F32) for number in ends[name])
            outputs[position] = b.emit(ops.Dequantize, outputs[position], scale, zero)
    graph.set_outputs(outputs)
