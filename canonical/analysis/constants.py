"""Arithmetic on constants that says when a result would not survive in its type."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from canonical import ops
from canonical.ir import Array, DType, Value
from canonical.ir.types import F16, F32, F64, compact

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Integer constants are merged in float64, where a product of two of these is exact.
LARGEST_MERGED_INTEGER = 1 << 24


def uniform(value: Value) -> Any:
    """The number that fills a constant or a broadcast constant, if one does."""
    node = value.node
    return (node.inputs[0] if node and node.op is ops.Broadcast else value).scalar


def varies_only_along(array: Array, axis: int | None) -> bool:
    """Whether the array broadcasts on every other axis. `axis` counts from the end, as −1."""
    for place, size in enumerate(compact(array).shape, -array.ndim):
        if size != 1 and place != axis:
            return False
    return True


def peak(numbers: ArrayLike) -> float:
    """The largest magnitude, or NaN if there is one. On a short array, `max` takes much longer."""
    sizes = np.asarray(np.abs(numbers))
    return sizes.item(sizes.argmax()) if sizes.size else 0.0


@functools.cache
def _normal_range(dtype: DType) -> tuple[float, float]:
    limits = np.finfo(dtype)
    return float(limits.tiny), float(limits.max)


def fitted(exact: Array, dtype: DType) -> Array | None:
    """Float64 numbers in `dtype`, unless one is out of its range."""
    if dtype.kind == "f":
        _, largest = _normal_range(dtype)
        fits = peak(exact) <= largest
    else:
        limits = np.iinfo(dtype)
        is_exact = peak(exact) <= LARGEST_MERGED_INTEGER
        fits = is_exact and bool(((exact >= limits.min) & (exact <= limits.max)).all())
    return np.asarray(exact, dtype) if fits else None


def fitted_factor(exact: Array, dtype: DType) -> Array | None:
    """As `fitted`, for numbers that multiply and so must not underflow either."""
    if dtype.kind != "f" or not exact.size:
        return fitted(exact, dtype)
    smallest, largest = _normal_range(dtype)
    sizes = np.asarray(np.abs(exact), F64)
    if sizes.item(sizes.argmin()) < smallest and sizes[sizes < smallest].any():
        return None
    return np.asarray(exact, dtype) if sizes.item(sizes.argmax()) <= largest else None


def scaled(weights: Array, factor: Array) -> Array | None:
    """weights·factor, unless that overflows, or underflows where it matters."""
    stored = compact(weights)
    narrow = fitted_factor(factor, F64 if weights.dtype == F64 else F32)
    faults: list[str] = []
    # The processor's flags report both faults, so ordinary weights are read only once.
    with np.errstate(over="call", under="call", invalid="call", call=lambda k, _: faults.append(k)):
        product = (stored * (factor if narrow is None else narrow)).astype(stored.dtype, copy=False)
    if faults and (set(faults) != {"underflow"} or _loses_digits(stored, factor)):
        return None
    return product if product.shape == weights.shape else np.broadcast_to(product, weights.shape)


def _loses_digits(weights: Array, factor: Array) -> bool:
    """Underflow is harmless beside a weight of normal size, whose rounding is larger.

    Trained float32 filters have dead channels that vanish, so there any channel will do. Half
    precision underflows at sizes that still count, so each channel needs its own.
    """
    factor = factor.reshape((1,) * (weights.ndim - factor.ndim) + factor.shape)
    alike = tuple(axis for axis, n in enumerate(factor.shape) if n == 1)
    peaks = np.abs(weights).max(alike, keepdims=True) * np.abs(factor)
    return fitted_factor(peaks if weights.dtype == F16 else peaks.max(), weights.dtype) is None


def fits(operand: Value, x: Value) -> bool:
    """Whether broadcasting with the operand is sure to leave x's shape as it is."""
    if x.shape[x.rank - operand.rank :] == operand.shape:
        return True
    pairs = zip(reversed(operand.shape), reversed(x.shape), strict=False)
    return operand.rank <= x.rank and all(m == 1 or m == n for m, n in pairs)


def number(operand: Value, x: Value) -> float | None:
    """The finite float that fills a constant which does not enlarge x."""
    if operand.data is None or operand.dtype.kind != "f" or not fits(operand, x):
        return None
    scalar: float | None = operand.scalar
    return scalar if scalar is not None and math.isfinite(scalar) else None
