"""What verify found, as text and as JSON."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from typing import Any, NamedTuple

from canonical.errors import aligned_rows
from canonical.ir.types import format_shape
from moco_py.verification.diagnosis import Fault
from moco_py.verification.difference import Difference
from moco_py.verification.file_interface import InterfaceError
from moco_py.verification.rounding import WithinRounding

# Of each signature. Later runs are summed up, but for the first that differs.
MAX_RUNS_SHOWN = 4


class Run(NamedTuple):
    """One set of feeds: the shape of each, and by output how far the file is from TensorFlow."""

    shapes: dict[str, tuple[int, ...]]
    differences: dict[str, Difference]
    # The key, in a file that has several.
    signature: str | None = None
    # Whether it starts from the state that the run before it left.
    continues: bool = False

    @property
    def matches(self) -> bool:
        return all(found.is_small for found in self.differences.values())


def _worst_rows(runs: list[Run]) -> str:
    rows = []
    for name in runs[0].differences:
        found = max((run.differences[name] for run in runs), key=_badness)
        rows.append((name, "ok" if found.is_small else "DIFFERS", found.text))
    return aligned_rows(rows)


class Verdict(NamedTuple):
    runtime: str
    runs: list[Run]
    warnings: list[str]
    # None where the file matches.
    fault: Fault | None

    @property
    def matches(self) -> bool:
        return self.fault is None

    def __str__(self) -> str:
        lines = []
        wrong = next((run for run in self.runs if not run.matches), None)
        counts: Counter[str | None] = Counter()
        further: dict[str | None, list[Run]] = {}
        for number, run in enumerate(self.runs, start=1):
            counts[run.signature] += 1
            if counts[run.signature] > MAX_RUNS_SHOWN and run is not wrong:
                further.setdefault(run.signature, []).append(run)
                continue
            fed = ", ".join(name + format_shape(shape) for name, shape in run.shapes.items())
            of = f" of {run.signature}" if run.signature else ""
            state = f" and the state after run {number - 1}" if run.continues else ""
            lines += [f"run {number}{of}, with {fed or 'no inputs'}{state}:", _worst_rows([run])]
        for signature, runs in further.items():
            of = f" of {signature}" if signature else ""
            heading = "1 more run" if len(runs) == 1 else f"the worst of {len(runs)} more runs"
            lines += [f"{heading}{of}:", _worst_rows(runs)]
        lines += [f"warning: {warning}" for warning in self.warnings]
        if self.fault is None:
            return "\n".join([*lines, f"verified: {self.runtime} gives TensorFlow's results"])
        lines.append(f"{self.runtime} differs from TensorFlow")
        right = len(list(itertools.takewhile(lambda run: run.matches, self.runs)))
        if any(run.continues for run in self.runs[right : right + 1]):
            lines[-1] += f" first in run {right + 1}, a later call of a model that writes variables"
        return "\n".join([*lines, str(self.fault)])

    def to_json(self) -> dict[str, Any]:
        """What `moco verify --json` prints. Each of `outputs` has the figures of its worst run."""
        by_output: dict[tuple[str | None, str], list[Difference]] = {}
        for run in self.runs:
            for name, found in run.differences.items():
                by_output.setdefault((run.signature, name), []).append(found)
        outputs = [
            {"name": name, "signature": signature, **_figures(max(found, key=_badness))}
            for (signature, name), found in by_output.items()
        ]
        return {
            "matches": self.matches,
            "runtime": self.runtime,
            "outputs": outputs,
            "runs": list(map(_run_as_json, self.runs)),
            "warnings": self.warnings,
            "fault": self.fault and {**self.fault._asdict(), "message": str(self.fault)},
        }


def misfit_as_json(error: InterfaceError) -> dict[str, Any]:
    """For a file that could not be run beside the model at all."""
    verdict = Verdict("", [], [], None).to_json()
    fault = {**Fault("interface")._asdict(), "message": str(error)}
    return verdict | {"matches": False, "runtime": None, "fault": fault}


def _run_as_json(run: Run) -> dict[str, Any]:
    return {
        "signature": run.signature,
        "inputs": [{"name": name, "shape": list(shape)} for name, shape in run.shapes.items()],
        "outputs": [{"name": name, **_figures(found)} for name, found in run.differences.items()],
    }


def _badness(found: Difference) -> tuple[bool, bool, float]:
    return not found.is_small, isinstance(found, WithinRounding), found.error


def _figures(found: Difference) -> dict[str, Any]:
    """JSON has no infinity."""
    return {
        "matches": found.is_small,
        "error": found.error if math.isfinite(found.error) else None,
        "within_rounding": isinstance(found, WithinRounding),
        "message": found.text,
    }
