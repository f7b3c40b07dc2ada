"""Patterns that OpenVINO rewrites wrongly as it loads a file, in either format."""

from __future__ import annotations

import math

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import Backend
from canonical.formats.legalizations.casts import cuts_off_fractions, truncate_first
from canonical.ir import Node, Trait, Value
from canonical.targets import Target

# How far from a Gelu's √(2/π) a constant may be, for OpenVINO to take it for that.
GELU_TOLERANCE = 0.02


def is_for_openvino(target: Target) -> bool:
    return target.avoids_openvino_rewrites


def avoid_openvino_rewrites(backend: Backend) -> None:
    for op, when, rewrite in [
        # It drops a cast to an integer that another cast follows.
        (ops.Cast, cuts_off_fractions, truncate_first),
        (ops.Add, _resembles_a_gelu, _doubled_sigmoid),
        (ops.Clamp, _clamps_quantized_values, _clamp_by_maxima),
    ]:
        backend.legalizes(op, when=when, targets=is_for_openvino)(rewrite)


def _tanh_plus_one(add: Node) -> Node | None:
    for x, other in (add.inputs, add.inputs[::-1]):
        if other.scalar == 1 and x.shape == add.output.shape:
            return x.produced_by(ops.Tanh)
    return None


def _resembles_a_gelu(add: Node) -> bool:
    """It makes a Gelu of a formula whose constants are only near a Gelu's."""
    tanh = _tanh_plus_one(add)
    product = tanh and tanh.inputs[0].produced_by(ops.Mul)
    factors = [x.scalar for x in product.inputs if x.scalar is not None] if product else []
    return any(abs(factor - math.sqrt(2 / math.pi)) < GELU_TOLERANCE for factor in factors)


def _doubled_sigmoid(b: Builder, add: Node) -> Value:
    tanh = _tanh_plus_one(add)
    assert tanh is not None
    return b.emit(ops.Sigmoid, tanh.inputs[0] * 2) * 2


def _clamps_quantized_values(clamp: Node) -> bool:
    """It clamps the integers instead, at bounds that it has rounded."""
    reached = [clamp.inputs[0]]
    for x in reached:
        if x.produced_by(ops.Dequantize):
            return True
        keeps_integers = x.produced_by(ops.MaxPool, ops.Relu)
        if x.node and (keeps_integers or Trait.MOVES in x.node.op.traits):
            reached += [one for one in x.node.inputs if one not in reached]
    return False


def _clamp_by_maxima(b: Builder, clamp: Node) -> Value:
    """It would make a Clamp again of a maximum and a minimum."""
    x, low, high = clamp.inputs[0], clamp["low"], clamp["high"]
    return -b.maximum(-b.maximum(x, low), -high)
