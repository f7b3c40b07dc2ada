"""Removes the reshapes and transposes around matrix products."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.affine import scalar_step
from canonical.analysis.axes import RESHAPES, swap_last_axes
from canonical.analysis.neighbours import follows_weights, is_reshaped_soon
from canonical.analysis.quantization import stored_weights
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.axes import pick
from canonical.ir.types import F16
from canonical.rewrite import Pass, Phase, Replacement

# Beyond this, q·c might overflow or underflow where (q·k)·c does not.
LARGEST_MOVED_SCALE = 2.0**24

SimplifyMatMulLayout = Pass(
    "SimplifyMatMulLayout",
    "Removes the reshapes and transposes around a MatMul that it does not need.",
    phases=[Phase.FOLD, Phase.RESTRUCTURE],
)

_FLAGS = ("transpose_x", "transpose_y")


def _flattening(dense: Node) -> Node | None:
    """The reshape before a product that treats each row alike."""
    if dense["transpose_x"] or dense.inputs[1].rank != 2:
        return None
    return dense.inputs[0].produced_by(*RESHAPES)


@SimplifyMatMulLayout.rule(ops.MatMul)
def multiply_before_flattening(b: Builder, dense: Node) -> Value | None:
    """
    Before: reshape(reshape(x) @ W)
    After:  reshape(x @ W)

    The inner reshape leaves the last axis alone.
    """
    if not (flatten := _flattening(dense)) or not is_reshaped_soon(dense.output):
        return None
    (x,) = flatten.inputs
    if x.rank < 2 or x.shape[-1] != flatten.output.shape[-1] or x.produced_by(*RESHAPES):
        return None
    return b.reshape_to(b.like(dense, x), dense.output.shape)


@SimplifyMatMulLayout.rule(ops.MatMul)
def multiply_after_unflattening(b: Builder, dense: Node) -> Replacement:
    """
    Before: reshape(reshape(x) @ W)
    After:  reshape(x) @ W

    The outer reshape leaves the last axis alone.
    """
    flatten, unflatten = _flattening(dense), dense.output.only_user
    if not flatten or not unflatten or unflatten.op not in RESHAPES:
        return None
    rows, y = dense.inputs[0], unflatten.output
    if y.rank < 2 or y.shape[-1] != dense.output.shape[-1] or len(rows.users) > 1:
        return None
    if unflatten.op is not ops.Reshape:
        x = b.reshape_to(rows, (*y.shape[:-1], rows.shape[-1]))
    else:
        x = b.reshape(rows, [*unflatten["shape"][:-1], b.size(rows, -1)])
    return x and {y: b.like(dense, x)}


@SimplifyMatMulLayout.rule(ops.MatMul)
def merge_transpose_with_flag(b: Builder, node: Node) -> Value | None:
    """
    Before: matmul(transpose(x), y)
    After:  matmul(x, y, transpose_x=True)

    The transpose swaps the last two axes. With any other transpose, the reverse is done: it takes
    over a `transpose_x` or `transpose_y` that is set. A quantized layer keeps its transpose, since
    no integer kernel has those attributes.
    """
    if stored_weights(node.inputs[1]):
        return None
    for position, flag in enumerate(_FLAGS):
        operand = node.inputs[position]
        if not (transpose := operand.produced_by(ops.Transpose)):
            continue
        swap = swap_last_axes(operand.rank)
        if transpose["perm"] == swap or (node[flag] and len(operand.users) == 1):
            inputs = node.inputs[:2]
            inputs[position] = b.transpose(transpose.inputs[0], pick(transpose["perm"], swap))
            return b.like(node, *inputs, **{flag: not node[flag]})
    return None


@SimplifyMatMulLayout.rule(ops.Transpose)
def swap_operands(b: Builder, transpose: Node) -> Value | None:
    """
    Before: transpose(x @ y)
    After:  transpose(y) @ transpose(x)

    An operand is transposed already, and y is not constant.
    """
    node = transpose.inputs[0].produced_only_for_me(ops.MatMul)
    if not node or len(node.inputs) > 2 or transpose["perm"] != swap_last_axes(node.output.rank):
        return None
    x, y = node.inputs
    flagged = node["transpose_x"] or node["transpose_y"]
    if y.data is None and (flagged or any(z.produced_only_for_me(ops.Transpose) for z in (x, y))):
        flags = {"transpose_x": not node["transpose_y"], "transpose_y": not node["transpose_x"]}
        return b.like(node, y, x, **flags)
    return None


@SimplifyMatMulLayout.rule(ops.MatMul)
def bring_scale_to_projection(b: Builder, node: Node) -> Replacement:
    """
    Before: (q @ k)·c
    After:  (q·c) @ k

    c is a scalar, and q or k comes from a layer whose weights can take it, as in attention.
    """
    scaling = node.output.only_user
    step = scalar_step(scaling)
    if not scaling or not step or step.offset or len(node.inputs) > 2:
        return None
    if not 1 / LARGEST_MOVED_SCALE <= abs(step.scale) <= LARGEST_MOVED_SCALE:
        return None
    if any(x.data is not None for x in node.inputs) or node.inputs[0] is node.inputs[1]:
        return None
    for position, x in enumerate(node.inputs):
        if follows_weights(x) and x.dtype != F16:  # There q·c might underflow.
            operands = list(node.inputs)
            operands[position] = x * step.scale
            return {scaling.output: b.like(node, *operands)}
    return None
