"""Judges a calibrated file by the noise that calibration measured, not by a fixed tolerance."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from canonical.analysis.calibration_figures import Accuracy, Figures, draw
from canonical.calibration.comparison import Tally
from canonical.ir import Array, TensorType
from canonical.ir.types import static_shape
from moco_py.verification.difference import Difference, difference

# One input may be this many decibels worse than the worst that calibration met.
MARGIN = 10
# A saturated softmax can be exact on every sample and still lose this much on the next.
MAX_DEMANDED_SNR = 20
# Decisions may change twice as often as they did, and in this share more.
SPARE_DISAGREEMENT = 0.1
# Any one decision may change, so an output such as a class is drawn until it has made this many.
MIN_DECISIONS = 32


def accuracy_on(figures: Figures, output: str, is_random: bool) -> Accuracy:
    return (is_random and figures.random_outputs.get(output)) or figures.outputs[output]


def demanded_snr(measured: Accuracy) -> float:
    least = -math.inf if measured.least_snr is None else measured.least_snr
    return min(least - MARGIN, MAX_DEMANDED_SNR)


def calibrated_difference(got: Array, want: Array, measured: Accuracy) -> Difference:
    """For floats, the error is the amplitude of the noise over that of the signal."""
    found = difference(got, want)
    if got.shape != want.shape and measured.same_shape < 1:
        return Difference(0, 0, f"{found.text}, as happened on some samples")
    if not math.isfinite(found.error) or not want.size:
        return found
    if want.dtype.kind != "f":
        return found._replace(limit=math.ceil(_may_change(measured) * want.size) / want.size)
    tally, demanded = Tally(), demanded_snr(measured)
    tally.add(got, want)
    text = f"{tally.snr:.1f} dB, where {demanded:.1f} would do"
    return Difference(10 ** (-tally.snr / 20), 10 ** (-demanded / 20), text)


def _may_change(measured: Accuracy) -> float:
    return 2 * (1 - (measured.agreement or 0)) + SPARE_DISAGREEMENT


def pooled(
    found: Sequence[Difference], sizes: Sequence[int], measured: Accuracy
) -> list[Difference]:
    """An integer output's runs, judged together. If too much changed, each change counts."""
    counted = [(one.error, n) for one, n in zip(found, sizes, strict=True) if one.is_small]
    changed, total = round(sum(share * n for share, n in counted)), sum(n for _, n in counted)
    expected = _may_change(measured) * total
    if changed <= math.ceil(expected + 2 * math.sqrt(expected)):  # Two standard deviations.
        return list(found)
    more = f", and {changed} of {total} in all runs"
    return [one._replace(limit=0, text=one.text + more) if one.error else one for one in found]


def drawn_in_range(
    figures: Figures, types: Mapping[str, TensorType], seed: int
) -> dict[str, Array]:
    """Feeds for the inputs whose range is known. Beyond it, the file clips."""
    random = np.random.default_rng(seed)
    return {
        name: draw(random, figures.input_ranges[name], type.dtype, static_shape(type.shape) or ())
        for name, type in types.items()
        if name in figures.input_ranges
    }
