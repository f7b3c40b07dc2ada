"""Adds up how far a quantized model's results are from the float model's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from canonical.calibration.samples import Sample
from canonical.ir import Array
from canonical.ir.types import F64

Run = Callable[[Sample], Sample]
# Float rounding alone leaves about this many decibels, and JSON has no infinity.
MAX_SNR = 140.0


def decibels(signal: float, noise: float) -> float:
    if not math.isfinite(noise) or (noise > 0 and signal <= 0):
        return -MAX_SNR
    return min(10 * math.log10(signal / noise), MAX_SNR) if noise > 0 else MAX_SNR


class Tally:
    """One tensor, over many samples."""

    def __init__(self) -> None:
        self.signal = self.noise = 0.0
        self.least_snr = MAX_SNR
        # Rows of class scores, or elements that are not floats.
        self.decisions = self.same_decisions = 0
        self.samples = self.same_shapes = 0

    def add(self, got: Array, wanted: Array) -> None:
        self.samples += 1
        if got.shape != wanted.shape:
            return
        self.same_shapes += 1
        if wanted.dtype.kind == "f":
            self._add_noise(got, wanted)
            if wanted.ndim < 2 or wanted.shape[-1] < 2:
                return
            got, wanted = got.argmax(-1), wanted.argmax(-1)
        self.decisions += wanted.size
        self.same_decisions += int(np.count_nonzero(got == wanted))

    def _add_noise(self, got: Array, wanted: Array) -> None:
        # What the float model makes infinite is a mask, and not a signal.
        is_finite = np.isfinite(wanted)
        exact = wanted[is_finite].astype(F64)
        error = got[is_finite] - exact
        signal, noise = float(exact @ exact), float(error @ error)
        self.signal += signal
        self.noise += noise
        if signal:
            self.least_snr = min(self.least_snr, decibels(signal, noise))

    @property
    def snr(self) -> float:
        return decibels(self.signal, self.noise)


def compare(run: Run, samples: Iterable[Sample], answers: Iterable[Sample]) -> list[Tally]:
    tallies: list[Tally] = []
    with np.errstate(all="ignore"):
        for sample, answer in zip(samples, answers, strict=True):
            tallies = tallies or [Tally() for _ in answer]
            for tally, got, wanted in zip(tallies, run(sample), answer, strict=True):
                tally.add(got, wanted)
    return tallies


def combined_snr(tallies: Sequence[Tally]) -> float:
    """Each tensor counts alike, whatever its size and magnitude."""
    return decibels(len(tallies), sum(10 ** (-tally.snr / 10) for tally in tallies))
