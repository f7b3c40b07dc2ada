"""The distance between two results."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from canonical.ir import Array
from canonical.ir.types import format_shape
from moco_py.reader.dtypes import spoken

# A float result may be off by this share of its largest magnitude.
TOLERANCE = 1e-4
# A mask is this many times as far from zero as all other elements, and as 1.
MASK_GAP = 1000


class Difference(NamedTuple):
    """For floats, the largest error over the largest magnitude; else the share that differs."""

    error: float
    limit: float
    text: str

    @property
    def is_small(self) -> bool:
        return self.error <= self.limit


def difference(got: Array, want: Array, tolerance: float = TOLERANCE) -> Difference:
    """Integers and strings must be equal, unless the tolerance has been widened."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        shown = [spoken(array.dtype) + format_shape(array.shape) for array in (got, want)]
        return Difference(np.inf, 0, f"is {shown[0]}, not {shown[1]}")
    if want.dtype.kind != "f":
        count = int(np.count_nonzero(got != want))
        limit = tolerance if tolerance > TOLERANCE else 0
        return Difference(
            count / max(want.size, 1), limit, f"{count} of {want.size} elements differ"
        )
    finite = np.isfinite(want) & np.isfinite(got)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return Difference(np.inf, 0, "has NaN or infinity in other places")
    got, want = got[finite], want[finite]
    error = float((np.abs(got.astype(np.float64) - want) / magnitudes(want)).max(initial=0))
    limit = max(tolerance, 4 * float(np.finfo(want.dtype).eps))
    return Difference(error, limit, f"error {error:.1e} of the largest value")


def magnitudes(want: Array) -> Array:
    """What errors are measured against: the largest finite magnitude.

    Where scores are masked with a number such as −10⁹, that would hide every error. So a mask is
    held to its own size, and the other elements to the largest among them.
    """
    sizes = np.where(np.isfinite(want), np.abs(want), 0).astype(np.float64)
    largest = sizes.max(initial=0)
    is_mask = (want < 0) & (sizes > largest / MASK_GAP**0.5)
    rest = sizes[~is_mask].max(initial=0)
    if rest and largest > MASK_GAP * max(rest, 1):
        return np.where(is_mask, sizes, rest)
    return np.asarray(largest or 1.0)
