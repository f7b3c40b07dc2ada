"""The table of how each op commutes with a dequantization: f(D(q)) = D′(f′(q)).

A row takes a node and what its first input was dequantized from. It builds f′ and gives each result
as a QuantizedValue, or None where its condition fails.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from canonical import ops
from canonical.analysis.affine import STEPS, step_input, step_map
from canonical.analysis.quantization import (
    STEP_TOLERANCE,
    QuantizedValue,
    dequantized,
    is_epsilon,
    narrowed,
    varying_axes,
    whole,
)
from canonical.builder import Builder
from canonical.ir import Array, Node, OpKind, Trait, Value
from canonical.ir.evaluate import run_kernel
from canonical.ir.types import F32, F64, I32, highest, lowest

Results: TypeAlias = list[QuantizedValue] | None
Commute: TypeAlias = Callable[[Builder, Node, QuantizedValue], Results]


class Row(NamedTuple):
    family: str
    roots: Sequence[OpKind | Trait]
    commute: Commute


TABLE: list[Row] = []


def commutes(family: str, *roots: OpKind | Trait) -> Callable[[Commute], Commute]:
    def add(commute: Commute) -> Commute:
        TABLE.append(Row(family, roots, commute))
        return commute

    return add


def _quantize(x: QuantizedValue, number: float) -> Array | None:
    """The quantized value for a real number, saturated; None if it falls between two."""
    steps = number / x.scale
    if is_epsilon(steps):
        return None
    q = np.clip(steps + x.zero, lowest(x.q.dtype), highest(x.q.dtype))
    return q if x.q.dtype.kind == "f" else whole(q, STEP_TOLERANCE)


def _real(y: Value) -> Results:
    """For an op whose result needs no dequantizing."""
    return [QuantizedValue(y, np.ones(()), np.zeros(()))]


def _across(b: Builder, node: Node, x: QuantizedValue, q: Value) -> Results:
    """The node on q, if the scale and zero point are constant along the axes that it mixes."""
    axes = node.attrs.get("axes", range(1, q.rank - 1))
    if not x.is_constant_along(axes):
        return None

    def remaining(array: Array) -> Array:
        if node.attrs.get("keep_dims", True):
            return array
        return narrowed(array[(None,) * (q.rank - array.ndim)].squeeze(axes))

    return [QuantizedValue(b.like(node, q), remaining(x.scale), remaining(x.zero))]


@commutes("Layout", Trait.MOVES)
def through_moves(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: f(D(q))
    After:  D(f(q))

    f only copies elements. The scale and zero point are rearranged with them, and must still vary
    along one axis at most. Where they vary, all sizes must be known.
    """
    parts = [part for value in node.inputs if (part := dequantized(value))]
    if len(parts) < len(node.inputs) or any(part.q.dtype != x.q.dtype for part in parts):
        return None
    moved = b.like_all(node, *(part.q for part in parts))
    if x.is_per_tensor and all(map(x.has_parameters_of, parts)):
        return [x._replace(q=q) for q in moved]
    if node.has_runtime_sizes or any(part.q.static_shape is None for part in parts):
        return None

    def rearranged(arrays: list[Array]) -> list[Array]:
        shapes = [part.q.static_shape or () for part in parts]
        spread = list(map(np.broadcast_to, [array.astype(F32) for array in arrays], shapes))
        results = run_kernel(node.op, spread, node.attrs, (), node.outputs)
        return [narrowed(result).astype(F64) for result in results]

    scales, zeros = rearranged([p.scale for p in parts]), rearranged([p.zero for p in parts])
    results = list(map(QuantizedValue, moved, scales, zeros))
    is_regular = all(len(varying_axes(y.q.rank, y.scale, y.zero)) <= 1 for y in results)
    return results if is_regular else None


@commutes("Layout", ops.Gather)
def through_gather(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: gather(D(q))
    After:  D(gather(q))

    The scale and zero point vary only along later axes.
    """
    is_alike = x.is_constant_along(range(node["axis"] + 1))
    return [x._replace(q=b.like(node, x.q))] if is_alike else None


@commutes("Layout", ops.Pad)
def through_pad(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: pad(D(q), c)
    After:  D(pad(q, c/s + z))

    There is one scale and zero point, and they represent c exactly.
    """
    fill = node.inputs[1].scalar if node.inputs[1:] else 0
    if fill is None or not x.is_per_tensor or not x.span[0] <= fill <= x.span[1]:
        return None
    q = _quantize(x, fill)
    return None if q is None else [x._replace(q=b.like(node, x.q, q))]


@commutes("Monotone", ops.Relu, ops.Clamp)
def through_thresholds(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: clamp(D(q), low, high)
    After:  D(clamp(q, low/s + z, high/s + z))

    Each bound is represented exactly, or lies so far out that no value of q passes it.
    """
    floor, ceiling = node.attrs.get("low", 0), node.attrs.get("high", np.inf)
    least, largest = x.span
    if np.any(floor > largest) or np.any(ceiling < least):
        return None  # The result is then the bound itself, for which q has no value.
    low, high = _quantize(x, floor), _quantize(x, ceiling)
    if low is None or high is None:
        return None
    q = b.maximum(x.q, narrowed(low)) if (low > lowest(x.q.dtype)).any() else x.q
    q = b.minimum(q, narrowed(high)) if (high < highest(x.q.dtype)).any() else q
    return [x._replace(q=q)]


@commutes("Monotone", ops.MaxPool, ops.ReduceMax, ops.ReduceMin)
def through_extremes(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: max(D(q))
    After:  D(max(q))

    The scale and zero point are constant along the axes searched. A minimum is treated alike.
    """
    return _across(b, node, x, x.q)


@commutes("Monotone", ops.LeakyRelu, ops.PRelu)
def through_slopes(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: prelu(D(q))
    After:  s·prelu(q − z), in floats
    """
    return [QuantizedValue(b.like(node, x.centred(b, F32)), x.scale, np.zeros(()))]


@commutes("Averages", ops.AvgPool, ops.ReduceMean, ops.ReduceSum, ops.Resize)
def through_averages(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: mean(D(q))
    After:  D(mean(q)), with the mean in floats

    The scale and zero point are constant along the axes averaged. A sum, or a mean that counts
    padding, subtracts z first. A nearest-neighbour resize stays in integers.
    """
    if node.op is ops.ReduceSum or node.attrs.get("counts_padding"):
        return _across(b, node, x._replace(zero=np.zeros(())), x.centred(b, F32))
    only_copies = node.attrs.get("method") == "nearest"
    return _across(b, node, x, x.q if only_copies else x.cast(b, F32))


@commutes("Norms", ops.Normalize, ops.L2Normalize)
def through_norms(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: normalize(D(q), ε)
    After:  normalize(q − z, ε/s²)

    There is one scale. An ε outside the root becomes ε/s.
    """
    if x.scale.ndim:
        return None
    power = 2 if node.attrs.get("epsilon_inside", True) else 1
    epsilon = node["epsilon"] / float(x.scale) ** power
    # Subtracting the mean takes a scalar zero point away with it.
    ignores_zero = node.op is ops.Normalize and not x.zero.ndim
    q = x.cast(b, F32) if ignores_zero else x.centred(b, F32)
    return _real(b.like(node, q, epsilon=epsilon))


@commutes("Eltwise", *STEPS)
def through_arithmetic(b: Builder, node: Node, x: QuantizedValue) -> Results:
    """
    Before: a·D(q) + c, D(p) ± D(q), or D(p)·D(q)
    After:  D(q), D(p ± ratio·q), or D((p − z₁)·(q − z₂)), with a new scale and zero point

    a is positive, and the ratio is that of the two scales.
    """
    if step_input(node) is not None:
        affine = step_map(node)
        mapped = x.mapped(*affine) if affine else None
        # A zero point far outside the range of q would swallow the digits of q.
        return [mapped] if mapped and (np.abs(mapped.zero) < 2**20).all() else None
    y = dequantized(node.inputs[-1])
    if y is None or node.op not in (ops.Add, ops.Sub, ops.Mul) or not dequantized(node.inputs[0]):
        return None
    if node.op is ops.Mul:
        are_bytes = all(u.is_integral and u.q.dtype.itemsize == 1 for u in (x, y))
        dtype = I32 if are_bytes else F32
        product = x.centred(b, dtype) * y.centred(b, dtype)
        return [QuantizedValue(product, narrowed(x.scale * y.scale), np.zeros(()))]
    ratio = narrowed(y.scale / x.scale * (1 if node.op is ops.Add else -1))
    total = x.cast(b, F32) + y.cast(b, F32) * ratio
    return [QuantizedValue(total, x.scale, narrowed(x.zero + ratio * y.zero))]
