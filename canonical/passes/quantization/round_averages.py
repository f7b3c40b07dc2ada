"""Quantizes the result of an average, so that integer kernels can follow it."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.quantization import AVERAGES, dequantized, lacks_quantizer
from canonical.ir import Node
from canonical.passes.quantization.switches import quantization_pass
from canonical.rewrite import Phase, Replacement, Rewriter

RoundAverages = quantization_pass(
    "RoundAverages",
    "Quantizes an average of quantized values, so that the layer after it takes integers.",
    [Phase.QUANTIZE],
    lossy=True,
)


@RoundAverages.rule(*AVERAGES)
def round_average(b: Rewriter, node: Node) -> Replacement:
    """
    Before: mean(D(q))
    After:  D(Q(mean(D(q)))), with the scale and zero point of q

    A layer or a quantizer follows. An average that has a quantizer of its own is left alone, unless
    the target's kernel needs the same scale on both sides.
    """
    x, y = dequantized(node.inputs[0]), node.output
    if x is None or not x.is_activation or node.attrs.get("method") == "nearest":
        return None
    has_quantizer = y.only_user and y.only_user.op in (ops.Quantize, ops.FakeQuant)
    if has_quantizer and (node.op is ops.ReduceMean or not b.target.fuses_qdq):
        return None
    return {y: x.round_trip(b, y)} if lacks_quantizer(y, x) else None
