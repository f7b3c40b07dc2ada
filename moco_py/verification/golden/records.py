"""Records a golden, or checks a conversion against one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canonical import Error, RunError
from canonical.formats.files import OutputFiles
from canonical.ir import Array
from moco_py.reader.model import read_text
from moco_py.verification.difference import Difference, difference
from moco_py.verification.golden.folder import GoldenFiles
from moco_py.verification.golden.results import Results, outputs_on, results_to_record, weights_of
from moco_py.verification.golden.structure import diff
from moco_py.verification.golden.subject import Subject

_GONE = Difference(math.inf, 0, "it is gone")


class Check(NamedTuple):
    """How one format of one model compares with its golden."""

    diff: Sequence[str] = ()
    # By the name of each recorded output.
    outputs: Mapping[str, Difference] = {}
    # Why it could not be converted, run or compared.
    error: str | None = None
    # Their names in the text. They are compared only if the structure is the same.
    changed_weights: Sequence[str] = ()

    @property
    def changed_outputs(self) -> dict[str, Difference]:
        return {name: found for name, found in self.outputs.items() if not found.is_small}

    def passes(self, results_only: bool) -> bool:
        is_same_graph = not self.diff and not self.changed_weights
        return not self.error and not self.changed_outputs and (results_only or is_same_graph)

    def to_json(self, results_only: bool) -> dict[str, Any]:
        outputs = {
            name: {
                "matches": found.is_small,
                "error": found.error if math.isfinite(found.error) else None,
                "text": found.text,
            }
            for name, found in self.outputs.items()
        }
        return {
            "matches": self.passes(results_only),
            "results_changed": bool(self.changed_outputs),
            "structure_changed": bool(self.diff),
            "changed_weights": list(self.changed_weights),
            "outputs": outputs,
            "diff": list(self.diff),
            "error": self.error,
        }


def check(subject: Subject, golden: GoldenFiles, tolerance: float) -> Check:
    if not all(path.exists() for path in golden):
        return Check(error="it has no golden files yet")
    lines, recorded = diff(read_text(golden.text), subject.text()), Results.read(golden.arrays)
    try:
        outputs = outputs_on(subject, recorded.inputs) if recorded.outputs else {}
    except RunError as error:
        return Check(lines, error=f"it does not run on the recorded inputs: {error.message}")
    weights = [] if lines else _changed(weights_of(subject), recorded.weights, tolerance)
    return Check(lines, _differences(outputs, recorded.outputs, tolerance), changed_weights=weights)


def record(
    subject: Subject,
    golden: GoldenFiles,
    tolerance: float,
    feeds: Mapping[str, Array] | None,
    files: OutputFiles,
) -> list[Path]:
    """Writes only the files that a check would now fail on, and gives their paths."""
    written, text, earlier = [], subject.text(), _earlier_results(golden.arrays)
    if not golden.text.exists() or diff(read_text(golden.text), text):
        files.write_text(golden.text, text)
        written.append(golden.text)
    results = results_to_record(subject, feeds, earlier)._replace(weights=weights_of(subject))
    has_other_weights = written and earlier and results.weights.keys() != earlier.weights.keys()
    if earlier is None or has_other_weights or not _are_alike(results, earlier, tolerance):
        results.write(golden.arrays, files)
        written.append(golden.arrays)
    return written


def _earlier_results(path: Path) -> Results | None:
    try:
        return Results.read(path)
    except Error:  # Recording is also how a missing or damaged file is mended.
        return None


def _are_alike(new: Results, old: Results, tolerance: float) -> bool:
    if (new.inputs.keys(), new.outputs.keys()) != (old.inputs.keys(), old.outputs.keys()):
        return False
    return not (
        _changed(new.inputs, old.inputs, 0)
        or _changed(new.outputs, old.outputs, tolerance)
        or _changed(new.weights, old.weights, tolerance)
    )


def _changed(
    now: Mapping[str, Array], recorded: Mapping[str, Array], tolerance: float
) -> list[str]:
    return [name for name, x in _differences(now, recorded, tolerance).items() if not x.is_small]


def _differences(
    now: Mapping[str, Array], recorded: Mapping[str, Array], tolerance: float
) -> dict[str, Difference]:
    return {
        name: difference(now[name], array, tolerance) if name in now else _GONE
        for name, array in recorded.items()
    }
