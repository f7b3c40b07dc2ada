"""Ops that combine or rank the elements along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from canonical import ops
from canonical.formats.backend import computed_in
from canonical.formats.tflite.ops.reductions import first_equal_to_extreme
from canonical.formats.tflite.tailoring.exact_integers import is_exact_in_float
from canonical.formats.tflite.tailoring.substitutes.table import has, is_static, substitutes
from canonical.ir import Node, OpKind, Value
from canonical.ir.types import F32, I32
from canonical.rewrite import Rewriter

# Each of the k largest elements takes about ten operators to find.
MAX_K = 64
# A GPU may compute in float16, which holds no larger position exactly.
MAX_FLOAT_POSITION = 2048

_COMBINERS: dict[OpKind, OpKind] = {
    ops.ReduceSum: ops.Add,
    ops.ReduceProd: ops.Mul,
    ops.ReduceMax: ops.Maximum,
    ops.ReduceMin: ops.Minimum,
}


@substitutes(ops.ReduceSum, ops.ReduceMax, ops.ReduceMin, ops.CumSum, ops.ArgMax, ops.ArgMin)
def small_integers_as_floats(b: Rewriter, node: Node) -> list[Value] | None:
    is_exact = node.inputs[0].dtype == I32 and is_exact_in_float(node)
    return computed_in(F32, b, node) if is_exact else None


@substitutes(ops.ReduceAny, ops.ReduceAll)
def truth_by_extremes(b: Rewriter, node: Node) -> Value:
    extreme = ops.ReduceMax if node.op is ops.ReduceAny else ops.ReduceMin
    return b.less(0.5, b.emit(extreme, b.cast(node.inputs[0], F32), **node.attributes))


@substitutes(*_COMBINERS)
def reduce_by_halving(b: Rewriter, node: Node) -> Value | None:
    (x,), shape = node.inputs, node.output.static_shape
    if shape is None or not is_static(node) or 0 in x.shape:
        return None
    for axis in node["axes"]:
        size: Any = x.shape[axis]
        while size > 1:
            half, rest = divmod(size, 2)
            first, second, *odd = b.split(x, axis, [half, half, 1][: 2 + rest])
            x = b.concat([b.emit(_COMBINERS[node.op], first, second), *odd], axis)
            size = half + rest
    return b.reshape(x, shape)


@substitutes(ops.CumSum)
def plain_cumulative_sum(b: Rewriter, node: Node) -> Value | None:
    (x,), axis = node.inputs, node["axis"]
    if node["reverse"]:
        forward = b.like(node, b.slice(x, axis, None, None, -1), reverse=False)
        return b.slice(forward, axis, None, None, -1)
    if not node["exclusive"]:
        return None
    delayed = b.pad(x, [(int(other == axis), 0) for other in range(x.rank)])
    return b.like(node, b.slice(delayed, axis, None, -1), exclusive=False)


@substitutes(ops.ArgMax, ops.ArgMin)
def least_position_of_extreme(b: Rewriter, node: Node) -> Value | None:
    (x,), axis = node.inputs, node["axis"]
    size = x.shape[axis]
    if has(b, "ARG_MAX") or x.dtype != F32 or not isinstance(size, int):
        return None
    if size > MAX_FLOAT_POSITION:
        return None
    reduction = ops.ReduceMax if node.op is ops.ArgMax else ops.ReduceMin
    misses = b.emit(ops.NotEqual, x, b.reduce(reduction, x, [axis], keep_dims=True))
    positions = b.maximum(b.cast(misses, F32) * size, b.along_axis(b.iota(size, F32), axis, x.rank))
    return b.cast(b.reduce(ops.ReduceMin, positions, [axis]), node["dtype"])


@substitutes(ops.ArgMax, ops.ArgMin)
def position_among_integers(b: Rewriter, node: Node) -> Value | None:
    is_due_to_dtype = has(b, "ARG_MAX") and node.inputs[0].dtype == I32
    return first_equal_to_extreme(b, node) if is_due_to_dtype else None


@substitutes(ops.TopK)
def top_k_one_by_one(b: Rewriter, node: Node) -> list[Value] | None:
    (x,), k = node.inputs, node["k"]
    if x.dtype != F32 or not is_static(node) or not 0 < k <= MAX_K or not has(b, "ARG_MAX"):
        return None
    last, places = x.rank - 1, b.iota(b.size(x, x.rank - 1))
    # −∞ marks what is taken, so an element that is −∞ itself has to rank above that.
    remaining = b.maximum(x, np.finfo(F32).min)
    values, positions = [], []
    for _ in range(k):
        best = b.unsqueeze(b.emit(ops.ArgMax, remaining, axis=last, dtype=I32), [last])
        is_best = b.equal(places, best)
        values.append(b.reduce(ops.ReduceSum, b.select(is_best, x, 0), [last], keep_dims=True))
        positions.append(best)
        remaining = b.select(is_best, -math.inf, remaining)
    return [b.concat(values, last), b.concat(positions, last)]
