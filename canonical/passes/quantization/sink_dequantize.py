"""Moves a Dequantize down the graph, by the rules in commutation.py."""

from __future__ import annotations

import functools

from canonical import ops
from canonical.analysis.affine import step_input
from canonical.analysis.quantization import dequantized, lacks_quantizer
from canonical.ir import Node
from canonical.passes.quantization.commutation import TABLE, Commute
from canonical.passes.quantization.switches import quantization_pass
from canonical.rewrite import Phase, Replacement, Rewriter

_FAMILIES = {
    "Layout": "ops that only move elements, such as Reshape",
    "Monotone": "ReLUs, clamps, maxima and minima",
    "Averages": "means, sums and resizes",
    "Norms": "normalizations",
    "Eltwise": "elementwise sums and products",
}

SINKS = {
    family: quantization_pass(
        f"SinkDequantThrough{family}",
        f"Moves a Dequantize after {what}.",
        [Phase.QUANTIZE],
    )
    for family, what in _FAMILIES.items()
}


def _sink(commute: Commute, b: Rewriter, node: Node) -> Replacement:
    x = dequantized(step_input(node) or node.inputs[0])
    results = commute(b, node, x) if x else None
    if x is None or results is None:
        return None
    # A constant table is gathered from first for every target, or each run would dequantize it all.
    if not b.target.fuses_qdq or (node.op is ops.Gather and x.q.data is not None):
        return [y.real(b) for y in results]
    if not all(y.is_activation for y in results):
        return None
    if results[0].q is x.q:
        return results[0].real(b)
    # These runtimes find the integer kernel themselves, once a Quantize follows the op.
    pairs = zip(node.outputs, results, strict=True)
    return {y: result.round_trip(b, y) for y, result in pairs if lacks_quantizer(y, result)}


for _row in TABLE:
    _rule = functools.update_wrapper(functools.partial(_sink, _row.commute), _row.commute)
    SINKS[_row.family].rule(*_row.roots)(_rule)
