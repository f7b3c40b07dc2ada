"""Restates the ops whose operator a runtime lacks, and checks the operators that are written."""

from __future__ import annotations

import math

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, aligned_rows
from canonical.formats.backend import TargetTest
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
    rows = [
        (operator.kind, f"'{operator.name}'", f"is not an operator of {model.target.runtime}")
        for operator in model.body.all_operators()
        if operator.domain != CUSTOM_DOMAIN and not model.target.has_onnx_operator(operator.kind)
    ]
    if rows:
        count = "1 op" if len(rows) == 1 else f"{len(rows)} ops"
        raise UnsupportedError(f"{count} cannot be written as {name}\n{aligned_rows(rows)}")


def _lacks(operator: str) -> TargetTest:
    return lambda target: not target.has_onnx_operator(operator)


legalizes(ops.Mish, targets=_lacks("Mish"))(expand)
legalizes(ops.ReverseSequence, targets=_lacks("ReverseSequence"))(expand)
legalizes(ops.Quantize, targets=_lacks("QuantizeLinear"))(expand)
legalizes(ops.Dequantize, targets=_lacks("DequantizeLinear"))(expand)
legalizes(ops.GRU, targets=_lacks("GRU"))(step_by_step)
legalizes(ops.RNN, targets=_lacks("RNN"))(step_by_step)


def _on_truths(node: Node) -> bool:
    return bool(node.output.dtype == BOOL)


legalizes(ops.Not, when=lambda node: not _on_truths(node), targets=_lacks("BitwiseNot"))(complement)


@legalizes(ops.And, ops.Or, ops.Xor, when=_on_truths, targets=_lacks("And"))
def count_true_operands(b: Builder, node: Node) -> Value:
    first, second = (b.cast(x, F32) for x in node.inputs)
    if node.op is ops.Xor:
        return b.equal(first + second, 1)
    return b.less(1.5 if node.op is ops.And else 0.5, first + second)


@legalizes(ops.GatherND, targets=_lacks("GatherND"), reason="needs every size")
def gather_from_rows(b: Builder, node: Node) -> Value | None:
    (x, positions), shape = node.inputs, node.inputs[0].static_shape
    depth = positions.shape[-1]
    if shape is None or not isinstance(depth, int):
        return None
    steps = [math.prod(shape[axis + 1 : depth]) for axis in range(depth)]
    rows = b.reduce(ops.ReduceSum, b.cast(positions, F32) * b.const(steps, F32), [-1])
    return b.gather(b.reshape(x, [-1, *shape[depth:]]), b.cast(rows, I32), 0)


@legalizes(ops.If, targets=_lacks("If"), reason="has branches whose results differ in shape")
def select_between_branches(b: Builder, node: Node) -> list[Value] | None:
    condition, *arguments = node.inputs
    if any(y.static_shape is None for y in node.outputs):
        return None
    then, otherwise = (b.inline(region, arguments) for region in node.regions)
    return [b.select(condition, *pair) for pair in zip(then, otherwise, strict=True)]
