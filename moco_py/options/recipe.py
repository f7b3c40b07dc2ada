"""What the user asks to have done with a model once it is imported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from canonical import Graph, Progress, UsageError
from canonical.targets import target_named
from moco_py.options.knobs import resolve_knobs
from moco_py.options.tensor_names import parse_names

if TYPE_CHECKING:
    from canonical.calibration.samples import Source as Samples

STAGES = ("import", "infer", "canonicalize")


class Recipe:
    """For one target. The arguments are those of `moco_py.convert`, and are checked at once."""

    def __init__(
        self,
        *,
        knobs: Mapping[str, Any] | None = None,
        target: str = "canon",
        runtime: str | None = None,
        stop_after: str | None = None,
        plain_names: bool = False,
        rename: Mapping[str, str] | None = None,
        calibrate: Samples | None = None,
        activation_bits: int = 8,
        min_snr: float | None = None,
        keep_float: str | Sequence[str] = (),
    ) -> None:
        if stop_after not in (None, *STAGES):
            raise UsageError(f"unknown stage '{stop_after}'", hint=f"use {', '.join(STAGES)}")
        # With samples, only those that make the float graph.
        self.knobs = resolve_knobs(knobs, target_named(target, runtime).name)
        self.stop_after = stop_after
        self.plain_names = plain_names
        self.rename = rename or {}
        self.samples = calibrate
        names = parse_names(keep_float)
        if calibrate is not None:
            # Imported here to keep start-up short: few conversions need it.
            from canonical.calibration.pipeline import Options, split_knobs

            self._calibration = Options(activation_bits, min_snr, names)
            self._calibration.check(self.knobs, stop_after)
            self.knobs, self._late_knobs = split_knobs(self.knobs)
        elif activation_bits != 8 or min_snr is not None or names:
            raise UsageError(
                "--activation_bits, --min_snr and --keep_float need --calibrate=SAMPLES"
            )

    def calibrated(self, graph: Graph, progress: Progress) -> Graph:
        """A quantized copy if there are samples, and else the graph itself."""
        if self.samples is None:
            return graph
        from canonical.calibration.pipeline import calibrate

        with progress.stage("calibrate"):
            return calibrate(graph, self.samples, self._calibration, self._late_knobs, progress)
