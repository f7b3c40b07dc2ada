"""Quantized weights."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.interpreter import evaluate
from canonical.ir import Node, Value
from canonical.passes.folding import ConstantFolding


@ConstantFolding.rule(ops.FakeQuant, ops.Dequantize)
def fold_quantized_constant(b: Builder, node: Node) -> Value | None:
    """FQ(c) → c, and D(c) → c."""
    if any(operand.data is None for operand in node.inputs):
        return None
    return b.const(evaluate(node.output))
