"""Finds the integer ops whose numbers are so small that float32 holds them exactly."""

from __future__ import annotations

import math

from canonical import ops
from canonical.analysis.elements import MAX_EXACT_IN_FLOAT
from canonical.formats.backend import data_dtype
from canonical.formats.legalizations.integers import holds_sizes
from canonical.ir import Node, Trait, Value
from canonical.ir.types import BOOL, highest, lowest

# What an unknown size is taken to stay below.
_MAX_SIZE = 2**16
_MAX_DEPTH = 8
_PICKING = (ops.Maximum, ops.Minimum, ops.ReduceMax, ops.ReduceMin, ops.Neg, ops.Abs)


def is_exact_in_float(node: Node) -> bool:
    """For a reduction, a cumulative sum, an arg-max or a division."""
    operands = [x for x in node.inputs if x.dtype == data_dtype(node)]
    return max(map(_bound, [*operands, node.output])) <= MAX_EXACT_IN_FLOAT


def _bound(x: Value, depth: int = 0) -> float:
    """A number that no element exceeds in magnitude."""
    if x.data is not None:
        return max(-int(x.data.min(initial=0)), int(x.data.max(initial=0)))
    if x.dtype.kind == "f":
        return math.inf
    if holds_sizes(x):
        return MAX_EXACT_IN_FLOAT
    by_dtype = 1 if x.dtype == BOOL else max(highest(x.dtype), -lowest(x.dtype))
    if x.node is None or depth == _MAX_DEPTH:
        return float(by_dtype)
    return float(min(by_dtype, _bound_of_result(x.node, depth + 1)))


def _bound_of_result(node: Node, depth: int) -> float:
    if node.op in (ops.ArgMax, ops.ArgMin):
        return _count(node.inputs[0], [node["axis"]])
    if node.op in (ops.ReduceSum, ops.CumSum):
        axes = node.attrs.get("axes") or [node["axis"]]
        return _bound(node.inputs[0], depth) * _count(node.inputs[0], axes)
    if node.op in (ops.Cast, ops.Gather, ops.FloorDiv, ops.Div):
        return _bound(node.inputs[0], depth)
    if node.op is ops.FloorMod:
        return _bound(node.inputs[1], depth)
    if node.op in (ops.Add, ops.Sub, ops.Mul):
        x, y = (_bound(operand, depth) for operand in node.inputs)
        return x * y if node.op is ops.Mul else x + y
    if Trait.MOVES in node.op.traits or node.op in (*_PICKING, ops.Select):
        return max(_bound(x, depth) for x in node.inputs)
    return math.inf


def _count(x: Value, axes: list[int]) -> int:
    sizes = [x.shape[axis] for axis in axes]
    return math.prod(size if isinstance(size, int) else _MAX_SIZE for size in sizes)
