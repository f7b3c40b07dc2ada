"""What calibration cost, as a file's note `calibration` holds it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from canonical.errors import InvalidGraphError, aligned_rows
from canonical.ir import Array, DType

NOTE = "calibration"
# Below this many decibels the noise is over a sixth of the signal.
POOR_SNR = 15
POOR_AGREEMENT = 0.8


class Accuracy(NamedTuple):
    """Of one output, against the float model. None where a figure does not apply."""

    # In decibels. For an output that is no float, that of the scores which decide it.
    snr: float | None
    # That of the worst sample.
    least_snr: float | None
    # The share of top classes, or of elements that are no floats, that stay the same.
    agreement: float | None
    # The share of samples on which the output keeps its shape, such as its number of boxes.
    same_shape: float

    @property
    def is_poor(self) -> bool:
        is_noisy = self.snr is not None and self.snr < POOR_SNR
        shares = self.same_shape, 1 if self.agreement is None else self.agreement
        return is_noisy or min(shares) < POOR_AGREEMENT

    def __str__(self) -> str:
        parts = [] if self.snr is None else [f"{self.snr:.1f} dB"]
        if self.agreement is not None:
            parts.append(f"top class or value agrees in {self.agreement:.1%}")
        if self.same_shape < 1:
            parts.append(f"shape agrees in {self.same_shape:.1%}")
        return ", ".join(parts) or "unchanged"


class Figures(NamedTuple):
    activation_bits: int
    samples: int
    # With none, the figures are from the one sample that calibrated.
    held_out: int
    # The runtime, or a simulation in floats.
    measured_in: str
    outputs: dict[str, Accuracy]
    # The signal-to-noise ratio of the worst layers, each when it is given exact inputs.
    layers: list[tuple[str, float]]
    # The layers that compute in floats, and why.
    float_layers: list[tuple[str, str]]
    # The least and the largest value of each input in the samples.
    input_ranges: dict[str, tuple[float, float]]
    # On inputs that are drawn evenly from those ranges, as `verify` draws them.
    random_outputs: dict[str, Accuracy]

    def as_json(self) -> dict[str, Any]:
        by_output = {
            field: {name: one._asdict() for name, one in getattr(self, field).items()}
            for field in ("outputs", "random_outputs")
        }
        return self._asdict() | by_output

    def __str__(self) -> str:
        basis = f"{self.held_out} more" if self.held_out else "that same one"
        lines = [
            f"calibrated on {self.samples} sample{'s' * (self.samples > 1)}. Signal to noise "
            f"against the float model, on {basis}, in {self.measured_in}:",
            aligned_rows([(name, str(one)) for name, one in self.outputs.items()]),
        ]
        if self.layers:
            rows = [(f"'{name}'", f"{snr:.1f} dB") for name, snr in self.layers]
            lines += ["the layers that lose most, each on exact inputs:", aligned_rows(rows)]
        if self.float_layers:
            rows = [(f"'{name}'", reason) for name, reason in self.float_layers]
            lines += ["these layers compute in floats:", aligned_rows(rows)]
        return "\n".join(lines)


def noted_figures(notes: Mapping[str, str]) -> Figures | None:
    if NOTE not in notes:
        return None
    try:
        fields = json.loads(notes[NOTE])
        for field in "outputs", "random_outputs":
            fields[field] = {name: Accuracy(**one) for name, one in fields[field].items()}
        return Figures(**fields)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidGraphError(f"the note '{NOTE}' is damaged") from error


def draw(
    random: np.random.Generator, bounds: Sequence[float], dtype: DType, shape: Sequence[int]
) -> Array:
    """Values that are spread evenly over an input's range."""
    low, high = bounds
    if dtype.kind == "f":
        return np.asarray(random.uniform(low, high, shape), dtype)
    return np.asarray(random.uniform(low, high + 1, shape) // 1, dtype)
