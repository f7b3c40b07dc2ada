"""Says when (x + b)·c + d may become x·c + (bc + d).

Where x is near −b the first form is accurate, since the sum cancels exactly. The second is off
there by the rounding of bc. That is harmless only if bc is small beside the result, whose size we
take to be 1, and beside d, which may be all that keeps the result from zero.

Trained constants have odd channels by chance, so each limit is tight for most channels and loose
for the worst one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis.constants import peak
from canonical.ir import Array, DType, Node, Trait, Value
from canonical.ir.types import F16, F32, F64

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Limit(NamedTuple):
    """More than half of the channels must be within `typical`, and all within `worst`."""

    typical: float
    worst: float

    def admits(self, amounts: Array) -> bool:
        largest = peak(amounts)
        if largest <= self.typical:
            return True
        most_are_small = 2 * np.count_nonzero(np.abs(amounts) > self.typical) < amounts.size
        return bool(most_are_small and largest <= self.worst)


# How large bc may be. The shift of a batch norm is within this. A timestamp, an attention mask of
# −10⁴, and the 2²³ that is added to round a float are not.
_SHIFT = {F16: Limit(4, 4), F32: Limit(32, 256), F64: Limit(2**16, 2**20)}
# How many times larger than d it may be. At the looser limit, the sum still has a few bits of d.
_SHIFT_OVER_ADDEND = {F16: Limit(16, 2**10), F32: Limit(256, 2**20), F64: Limit(2**20, 2**48)}

_MAX_VISITED = 16
_POLES = (ops.Log, ops.Sqrt, ops.Rsqrt)
_MAY_HAVE_POLES = (*_POLES, ops.Pow, ops.Div)
_LIFT_FROM_ZERO = (ops.Exp, ops.Sigmoid, ops.Softplus, ops.Cos)


def can_move_shift(shift: ArrayLike, scale: ArrayLike, addend: ArrayLike, result: Value) -> bool:
    """Whether `result`, which is (x + shift)·scale + addend, may be computed with one sum."""
    dtype = result.dtype
    if dtype.kind != "f" or not np.count_nonzero(shift):
        return True
    b, c, d = np.asarray(shift, F64), np.asarray(scale, F64), np.asarray(addend, F64)
    if _is_harmless(b, c, d, result):
        return True
    return is_exact_factor(c) and not d.any()


@np.errstate(all="ignore")  # An overflow gives ∞, which every limit refuses.
def _is_harmless(b: Array, c: Array, d: Array, result: Value) -> bool:
    """Whether the rounding of b·c is lost in that of `result`."""
    moved, limit = b * c, _SHIFT_OVER_ADDEND[result.dtype]
    if not is_modest(b, result.dtype) or not _SHIFT[result.dtype].admits(moved):
        return False
    if addends := np.count_nonzero(d):
        ratios = moved / d
        if addends < d.size:
            ratios = ratios[np.broadcast_to(d != 0, ratios.shape)]
        if not limit.admits(ratios):
            return False
    if not is_sensitive_near_zero(result):
        return True
    keeps_every_digit = abs(moved) <= limit.typical * np.minimum(abs(d), abs(moved + d))
    return bool(keeps_every_digit.all())


def can_distribute_shift(shift: Array, terms: Array, result: Value) -> bool:
    """Whether `result`, which is (x + b)·W, may be computed as x·W + b·W.

    `terms` has, for each channel of the result, the norm of the terms of b·W. Tiny weights make
    those small but the result too, so b must also be modest. A dead channel's b may be any size.
    """
    limit = _SHIFT[result.dtype]
    is_small = Limit(limit.worst, np.inf).admits(shift) and limit.admits(terms)
    return is_small and not is_sensitive_near_zero(result)


def is_modest(shift: ArrayLike, dtype: DType) -> bool:
    """Whether a number near 1 keeps the digits that matter if the shift is added and taken away."""
    return peak(shift) <= _SHIFT[dtype].worst


def is_exact_factor(scale: ArrayLike) -> bool:
    """Whether all are powers of two, of either sign, by which a product does not round."""
    return bool((np.abs(np.frexp(scale)[0]) == 0.5).all())


def is_sensitive_near_zero(value: Value) -> bool:
    """Whether a logarithm, a root or a division soon magnifies a small error in a small value."""
    if value.graph.ops.isdisjoint(_MAY_HAVE_POLES):
        return False
    reached = [value]
    for x in reached:
        for user in x.users:
            if _has_pole(user, x):
                return True
            if len(reached) < _MAX_VISITED and _passes_small_values(user):
                reached += user.outputs
    return False


def _has_pole(node: Node, x: Value) -> bool:
    if node.op is ops.Pow:
        exponent = node.inputs[1].data
        return node.inputs[0] is x and (exponent is None or bool((exponent < 1).any()))
    return node.op in _POLES or (node.op is ops.Div and node.inputs[1] is x)


def _passes_small_values(node: Node) -> bool:
    if node.op in (ops.Add, ops.Sub):
        return any(x.data is not None for x in node.inputs)
    is_elementwise = Trait.ELEMENTWISE in node.op.traits and node.op not in _LIFT_FROM_ZERO
    return is_elementwise or Trait.MOVES in node.op.traits
