"""Judges a result by how far rounding moves TensorFlow's own."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from canonical.ir import Array
from canonical.ir.types import format_shape
from moco_py.verification.difference import Difference, magnitudes

# A file may move this many times as many elements as rounding does, this many times as far.
MARGIN = 2
# If rounding moves half of an output's elements this far, a wrong file could pass too.
LARGE_MOVE = 0.005


class WithinRounding(Difference):
    """It is beyond the tolerance, but TensorFlow's own result moves as far."""

    __slots__ = ()


class WithinLargeRounding(WithinRounding):
    """Rounding moves so much of the result that a match proves little."""

    __slots__ = ()


def allowing_for_rounding(
    found: Difference, got: Array, want: Array, jittered: Iterable[Array]
) -> Difference:
    """`found`, unless it is too large and the `jittered` results explain it.

    They are slow to get, so only as many are taken as that needs.
    """
    if found.is_small or (got.dtype, got.ndim) != (want.dtype, want.ndim):
        return found
    if got.shape != want.shape:
        return _allowing_for_sizes(found, got, want, jittered)
    if not np.isfinite(found.error):
        return found
    spread = _Spread(got, want, found.limit)
    alike, resized = 0, 0
    for other in jittered:
        if other.shape != want.shape:
            resized += 1
            continue
        alike += 1
        spread.add(other)
        if spread.explains_errors():
            kind = WithinLargeRounding if spread.is_large() else WithinRounding
            return kind(found.error, found.error, f"{found.text}; {spread}")
    if resized > alike:  # Rounding chooses which boxes there are, so their places do not match.
        text = f"{found.text}; rounding mostly changes the size of TensorFlow's"
        return WithinLargeRounding(found.error, found.error, text)
    return found


def _allowing_for_sizes(
    found: Difference, got: Array, want: Array, jittered: Iterable[Array]
) -> Difference:
    """The number of boxes, say, may hang on a score that lies at its threshold."""
    off = np.abs(np.subtract(got.shape, want.shape))
    for other in jittered:
        if other.ndim != want.ndim:
            continue
        if (off <= MARGIN * np.abs(np.subtract(other.shape, want.shape))).all():
            text = f"{found.text}; rounding makes TensorFlow's {format_shape(other.shape)}"
            return WithinLargeRounding(found.error, found.error, text)
    return found


class _Spread:
    """How TensorFlow's results scatter around `want`, beside the errors of `got`."""

    def __init__(self, got: Array, want: Array, limit: float) -> None:
        self._want, self._is_float = want, want.dtype.kind == "f"
        self._units = magnitudes(want) if self._is_float else np.ones(())
        # The limit is on the size of errors for floats, and on their share for the rest.
        self._slack = limit if self._is_float else 0
        self._spare_elements = 0 if self._is_float else int(limit * want.size)
        self._errors = self._offsets(got)
        self._lowest, self._highest = np.zeros(want.size), np.zeros(want.size)
        # The n-th is the most that the n-th largest move has been in any run.
        self._moves = np.zeros(want.size)

    def _offsets(self, result: Array) -> Array:
        """A NaN or an infinity counts as no move, so that it excuses nothing."""
        if result.dtype.kind not in "fiu":
            return np.ravel(result != self._want).astype(float)
        with np.errstate(all="ignore"):
            offsets = (result.astype(float) - self._want.astype(float)) / self._units
        if not self._is_float:  # Large integers may be equal as floats.
            offsets = np.where((offsets == 0) & (result != self._want), 1, offsets)
        return np.ravel(np.where(np.isfinite(offsets), offsets, 0))

    def add(self, result: Array) -> None:
        offsets = self._offsets(result)
        self._lowest = np.minimum(self._lowest, offsets)
        self._highest = np.maximum(self._highest, offsets)
        self._moves = np.maximum(self._moves, _descending(offsets))

    def explains_errors(self) -> bool:
        """An element may lie between TensorFlow's own values for it.

        Where one flip sets off many, no two runs move the same elements. So the other errors may
        be as many and as large as the moves.
        """
        errors, slack = self._errors, self._slack
        outside = errors[(errors < self._lowest - slack) | (errors > self._highest + slack)]
        ranked = _descending(outside)[self._spare_elements :]
        return bool((ranked <= MARGIN * self._moves[np.arange(len(ranked)) // MARGIN]).all())

    def is_large(self) -> bool:
        return bool(self._moves[len(self._moves) // 2] > LARGE_MOVE)

    def __str__(self) -> str:
        if self._is_float:
            return f"rounding moves TensorFlow's by {self._moves[0]:.1e}"
        return f"rounding changes {np.count_nonzero(self._moves)} of TensorFlow's"


def _descending(offsets: Array) -> Array:
    return np.sort(np.abs(offsets))[::-1]
