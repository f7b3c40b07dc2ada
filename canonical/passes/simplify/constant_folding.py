"""Computes ahead of time what does not depend on the inputs."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.interpreter import evaluate
from canonical.ir import OPS, Node, Trait, Value
from canonical.ops.linear import LAYERS
from canonical.rewrite import EVERY_PHASE, Pass, Rewriter

ConstantFolding = Pass(
    "ConstantFolding",
    "Evaluates ops on constants and on known shapes.",
    phases=EVERY_PHASE,
    aliases=(
        "ConstantFoldAdd",
        "ConstantFoldMul",
        "ConstantFoldPack",
        "ConstantFoldStridedSlice",
        "ResolveConstantShape",
    ),
)

_UNFOLDED = {Trait.VOLATILE, Trait.KEEPS_CONSTANTS}
_FOLDABLE = [op for op in OPS.values() if op is not ops.Const and _UNFOLDED.isdisjoint(op.traits)]


@ConstantFolding.rule(*_FOLDABLE)
def fold_constants(b: Builder, node: Node) -> list[Value] | None:
    """
    Before: f(c₁, …, cₙ)
    After:  its value, as a constant

    The result is not far larger than the inputs.
    """
    for operand in node.operands:
        if operand.data is None:
            return None
    results = b.like_all(node)
    return results if results[0].data is not None else None


@ConstantFolding.rule(ops.SizeOf)
def fold_known_size(b: Builder, node: Node) -> Value | None:
    """
    Before: shape(x)[i]
    After:  a constant

    The size is known while converting.
    """
    dim = node.inputs[0].shape[node["axis"]]
    return b.scalar(dim) if isinstance(dim, int) else None


@ConstantFolding.rule(ops.FakeQuant, ops.Dequantize)
def fold_to_floats(b: Rewriter, node: Node) -> Value | None:
    """
    Before: FQ(c), or D(c)
    After:  a float constant

    Quantized weights stay integers if FoldQuantConstants is on, or if QuantizeWeights made them.
    """
    if any(x.data is None for x in node.inputs) or b.knobs.is_on("FoldQuantConstants"):
        return None
    if node.op is ops.Dequantize and b.knobs.is_on("QuantizeWeights") and _are_weights(node.output):
        return None
    return b.const(evaluate(node.output))


def _are_weights(x: Value) -> bool:
    return all(user.op in LAYERS or issubclass(user.op, ops.Recurrent) for user in x.users)
