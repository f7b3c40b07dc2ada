"""Removes the batch norms that stand before their ReLU and convolution, as in ResNet v2."""

from __future__ import annotations

import itertools

import numpy as np

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.affine import channel_step, step_input
from canonical.analysis.cancellation import can_move_shift, is_sensitive_near_zero
from canonical.analysis.layers import MAX_CROSSED
from canonical.analysis.scaling import (
    factor_out_scale,
    is_faster_than_a_shift,
    is_scale_then_shift,
    plan_scaling,
    scale_readers,
)
from canonical.builder import Builder
from canonical.ir import Array, DType, Node, Value
from canonical.ir.types import F16
from canonical.ops.linear import LAYERS
from canonical.rewrite import Pass, Phase, Rewriter, only_with

# Adding a shift δ to a skip connection and taking it away later costs an error of |δ|·2⁻²⁴. These
# limit the largest δ: by itself, and as a multiple of the median over the channels.
LARGEST_CARRIED_SHIFT = 64
LARGEST_SHIFT_OVER_MEDIAN = 256

FusePreActivationBatchNorm = Pass(
    "FusePreActivationBatchNorm",
    "Folds a batch norm before a ReLU into the convolutions after and before it.",
    phases=[Phase.RESTRUCTURE],
)


@FusePreActivationBatchNorm.rule(ops.Relu)
@only_with(*LAYERS)
def move_scale_forward(b: Rewriter, relu: Node) -> dict[Value, Value] | None:
    """
    Before: layer(relu(γ·x + β), W)
    After:  layer(relu(x + β/γ), W·γ)

    Every γ is positive, and only layers read the ReLU. For ONNX there must also be a bias before x
    that can take the shift, which DenseNet does not have.
    """
    norm = relu.inputs[0].produced_only_for_me(ops.Add)
    if norm is None or not is_scale_then_shift(norm):
        return None
    if is_faster_than_a_shift(b.target, norm) and not _follows_a_bias(norm):
        return None
    plan = plan_scaling(relu.output, is_positive=True)
    b.origin = norm.origin
    if not plan or not (factored := factor_out_scale(b, norm)):
        return None
    shifted, scale = factored
    if scale.min() <= 0:
        return None
    return scale_readers(b, plan, b.like(relu, shifted), scale)


@FusePreActivationBatchNorm.rule(ops.Relu)
@only_with(*LAYERS)
def move_shift_backward(b: Builder, relu: Node) -> dict[Value, Value] | None:
    """
    Before: relu(layer(x, W) + b + y + δ)
    After:  relu(layer(x, W) + (b + δ) + y)

    Only sums and pools lie between the layer and δ. A skip connection that starts just before δ
    then carries δ too, so it must end in a sum with another layer, whose bias loses δ. δ must be so
    small that this costs no precision.
    """
    shift = relu.inputs[0].produced_only_for_me(ops.Add)
    x = step_input(shift)
    if shift is None or x is None or len(x.users) > 2 or not (source := _path_to_bias(x)):
        return None
    step = channel_step(shift)
    if step is None:
        return None
    delta = step.shift
    if is_sensitive_near_zero(relu.output):
        return None
    if not (shifted := _shifted(b, source, delta)):
        return None
    skip = next((user for user in x.users if user is not shift), None)
    if skip is None:
        return {shift.output: shifted}
    rejoined = _rejoined(b, x, shifted, skip, delta) if _can_carry(delta, x.dtype) else None
    return None if rejoined is None else {shift.output: shifted, **rejoined}


def _follows_a_bias(norm: Node) -> bool:
    product = step_input(norm)
    x = step_input(product.node) if product else None
    return x is not None and _path_to_bias(x) is not None


def _can_carry(delta: Array, dtype: DType) -> bool:
    sizes = np.abs(delta)
    limit = min(LARGEST_CARRIED_SHIFT, LARGEST_SHIFT_OVER_MEDIAN * float(np.median(sizes)))
    return dtype != F16 and bool(sizes.max() <= limit)


def _path_to_bias(x: Value, depth: int = 0) -> list[Node] | None:
    """The nodes from a layer down to x, if a shift of the layer's result shifts x alone."""
    node = x.node
    if node is None or depth > MAX_CROSSED:
        return None
    if layers.is_float_layer(node):
        return [node]
    if node.op is ops.Add or layers.commutes_with_shift(node):
        for operand in node.inputs:
            is_private = operand.users == {node: 1} and operand.shape[-1:] == x.shape[-1:]
            if is_private and (path := _path_to_bias(operand, depth + 1)):
                return [*path, node]
    return None


def _shifted(b: Builder, path: list[Node], delta: Array) -> Value | None:
    layer, bias = path[0], layers.bias_of(path[0])
    if not can_move_shift(bias, 1, delta, path[-1].output):
        return None
    y = layers.with_bias(b, layer, layer.inputs[1], bias + delta)
    for before, node in itertools.pairwise(path):
        y = y and layers.rebuilt(b, node, before.output, y)
    return y


def _rejoined(
    b: Builder, x: Value, shifted: Value, reader: Node, delta: Array
) -> dict[Value, Value] | None:
    """The sum that ends the skip path from x, built on `shifted` with δ taken off its branch."""
    for _ in range(MAX_CROSSED):
        if not layers.commutes_with_shift(reader) or not (following := reader.output.only_user):
            break
        x, shifted, reader = reader.output, layers.rebuilt(b, reader, x, shifted), following
    if reader.op is not ops.Add or is_sensitive_near_zero(reader.output):
        return None
    first, second = reader.inputs
    branch = second if first is x else first
    if branch is x or len(branch.users) > 1 or branch.shape[-1:] != x.shape[-1:]:
        return None
    path = _path_to_bias(branch)
    compensated = _shifted(b, path, -delta) if path else None
    if compensated is None:
        return None
    terms = [shifted if term is x else compensated for term in reader.inputs]
    return {reader.output: b.like(reader, *terms)}
