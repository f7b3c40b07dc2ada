"""Restates the ops whose operator a runtime lacks, and checks the operators that are written."""

from __future__ import annotations

import math

from canonical import ops
from canonical.analysis.elements import MAX_EXACT_IN_FLOAT
from canonical.builder import Builder
from canonical.errors import Refusal, UnwritableError
from canonical.formats.backend import TargetTest
from canonical.formats.legalizations.control_flow import compute_both_branches
from canonical.formats.legalizations.logic import logic_on_floats
from canonical.formats.onnx.backend import legalizes
from canonical.formats.onnx.file.model import Model
from canonical.formats.onnx.ops.integers import complement
from canonical.formats.onnx.ops.recurrent import step_by_step
from canonical.formats.onnx.ops.sources import CUSTOM_DOMAIN
from canonical.ir import Node, Value
from canonical.ir.types import BOOL, F32, I32
from canonical.rewrite import expand


def check_operators(model: Model, name: str) -> None:
    """Refuses a model with operators that its runtime lacks. Custom ones are the user's to add."""
    refusals = [
        Refusal(operator.kind, operator.name, f"is not an operator of {model.target.runtime}")
        for operator in model.body.all_operators()
        if operator.domain != CUSTOM_DOMAIN and not model.target.has_onnx_operator(operator.kind)
    ]
    if refusals:
        raise UnwritableError.listing(refusals, name)


def _lacks(operator: str) -> TargetTest:
    return lambda target: not target.has_onnx_operator(operator)


legalizes(ops.Mish, targets=_lacks("Mish"))(expand)
legalizes(ops.ReverseSequence, targets=_lacks("ReverseSequence"))(expand)
legalizes(ops.Quantize, targets=_lacks("QuantizeLinear"))(expand)
legalizes(ops.Dequantize, targets=_lacks("DequantizeLinear"))(expand)
legalizes(ops.GRU, targets=_lacks("GRU"))(step_by_step)
legalizes(ops.RNN, targets=_lacks("RNN"))(step_by_step)


def _on_bools(node: Node) -> bool:
    return bool(node.output.dtype == BOOL)


legalizes(ops.Not, when=lambda node: not _on_bools(node), targets=_lacks("BitwiseNot"))(complement)


legalizes(ops.And, ops.Or, ops.Xor, when=_on_bools, targets=_lacks("And"))(logic_on_floats)


@legalizes(ops.GatherND, targets=_lacks("GatherND"), reason="needs fixed sizes, and up to 2²⁴ rows")
def gather_from_rows(b: Builder, node: Node) -> Value | None:
    (x, positions), shape = node.inputs, node.inputs[0].static_shape
    depth = positions.shape[-1]
    if shape is None or not isinstance(depth, int) or math.prod(shape[:depth]) > MAX_EXACT_IN_FLOAT:
        return None
    steps = [math.prod(shape[axis + 1 : depth]) for axis in range(depth)]
    rows = b.reduce(ops.ReduceSum, b.cast(positions, F32) * b.const(steps, F32), [-1])
    return b.gather(b.reshape(x, [-1, *shape[depth:]]), b.cast(rows, I32), 0)


legalizes(
    ops.If,
    targets=_lacks("If"),
    reason="has branches that differ in shape, or that guard a lookup, a loop or a division",
)(compute_both_branches)
