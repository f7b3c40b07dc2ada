"""The distance between two results."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from canonical.ir import Array
from canonical.ir.types import format_shape
from moco_py.reader.dtypes import spoken

# A float result may be off by this share of its largest magnitude.
TOLERANCE = 1e-4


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
    scale = float(np.abs(want).max(initial=0)) or 1.0
    error = float(np.abs(got.astype(np.float64) - want).max(initial=0)) / scale
    limit = max(tolerance, 4 * float(np.finfo(want.dtype).eps))
    return Difference(error, limit, f"error {error:.1e} of the largest value")
