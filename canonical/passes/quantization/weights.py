"""Keeps quantized weights as integers."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.affine import STEPS
from canonical.analysis.neighbours import reaches
from canonical.analysis.quantization import dequantized, parameters_of, store
from canonical.interpreter import evaluate
from canonical.ir import Node, Trait, Value
from canonical.ir.evaluate import run_kernel
from canonical.ir.types import F32, I32
from canonical.ops.linear import LAYERS
from canonical.passes.quantization.commutation import through_moves
from canonical.passes.quantization.switches import EARLY, quantization_pass
from canonical.rewrite import Rewriter

FoldQuantConstants = quantization_pass(
    "FoldQuantConstants",
    "Stores quantized weights as integers, followed by a Dequantize that is not folded.",
    EARLY,
)
MoveLayoutIntoWeights = quantization_pass(
    "MoveLayoutIntoWeights",
    "Reshapes and transposes stored integer weights ahead of time.",
    EARLY,
)


def _is_constant(node: Node) -> bool:
    return all(operand.data is not None for operand in node.inputs)


@FoldQuantConstants.rule(ops.FakeQuant, ops.Dequantize)
def fold_quantized_constant(b: Rewriter, node: Node) -> Value | None:
    """
    Before: FQ(W)
    After:  D(a constant of integers)

    W is the weights of a layer or the table of a Gather. Other constants, such as the parameters of
    a batch norm, become floats so that they can fold.
    """
    if not _is_constant(node):
        return None
    parameters = parameters_of(node)
    if parameters and reaches(node.output, _reads_as_weights, _rearranges_weights):
        if node.op is ops.Dequantize:
            return None
        if max(-node["low"], node["high"]) < 2**16:
            x, origin, step, _, zero = (np.asarray(x.data) for x in node.inputs)
            arrays = [x, origin, step, np.ones((), F32), zero]
            (offsets,) = run_kernel(node.op, arrays, node.attrs, (), node.outputs)
            _, _, scale, _ = parameters
            if np.isfinite(offsets).all() and (stored := store(b, offsets.astype(I32), scale)):
                return stored
    return b.const(evaluate(node.output))


def _reads_as_weights(node: Node, x: Value) -> bool:
    return (node.op in LAYERS and x in node.inputs[:2]) or node.op is ops.Gather


def _rearranges_weights(node: Node) -> bool:
    """Whether weights are still weights after the node: it moves them, or scales or shifts them."""
    if node.op in STEPS:
        return all(x.data is not None or x.shape == node.output.shape for x in node.inputs)
    return Trait.MOVES in node.op.traits


@MoveLayoutIntoWeights.rule(Trait.RESHAPES, ops.Transpose, ops.Slice, ops.Split, ops.Concat)
def move_layout_into_weights(b: Rewriter, node: Node) -> list[Value] | None:
    """
    Before: f(D(W))
    After:  D(f(W)), where f(W) is a constant

    f only moves elements, and the new scale varies along one axis at most.
    """
    x = dequantized(node.inputs[0])
    if x is None or x.q.data is None:
        return None
    moved = through_moves(b, node, x)
    if moved is None or any(y.q.data is None for y in moved):
        return None
    return [y.real(b) for y in moved]
