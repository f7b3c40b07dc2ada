"""Compares a converted file, in its real runtime, with TensorFlow."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canonical import Builder, Error, Graph, Progress, RunError, UsageError, runtimes
from canonical.analysis.effects import volatile_nodes
from canonical.errors import aligned_rows
from canonical.ir.types import format_shape
from canonical.passes.quantization.float_ends import restore_float_ends
from moco_py.options.request import parse_tags
from moco_py.reader.model import Source
from moco_py.sources import open_model
from moco_py.verification.diagnosis import Fault, diagnose
from moco_py.verification.difference import Difference
from moco_py.verification.oracle import Call, Oracle
from moco_py.verification.schedule import Sample, Schedule
from moco_py.verification.trial import Trial, input_shapes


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
        for number, run in enumerate(self.runs, start=1):
            fed = ", ".join(name + format_shape(shape) for name, shape in run.shapes.items())
            rows = [
                (n, "ok" if d.is_small else "DIFFERS", d.text) for n, d in run.differences.items()
            ]
            of = f" of {run.signature}" if run.signature else ""
            state = f" and the state after run {number - 1}" if run.continues else ""
            lines += [f"run {number}{of}, with {fed or 'no inputs'}{state}:", aligned_rows(rows)]
        lines += [f"warning: {warning}" for warning in self.warnings]
        if self.fault is None:
            return "\n".join([*lines, f"verified: {self.runtime} gives TensorFlow's results"])
        lines.append(f"{self.runtime} differs from TensorFlow")
        right = len(list(itertools.takewhile(lambda run: run.matches, self.runs)))
        if any(run.continues for run in self.runs[right : right + 1]):
            lines[-1] += f" first in run {right + 1}, a later call of a model that writes variables"
        return "\n".join([*lines, str(self.fault)])


def verify(
    model: Source,
    converted: str | os.PathLike[str],
    *,
    feeds: Mapping[str, Any] | None = None,
    signature: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    tags: str | Sequence[str] | None = None,
    runtime: str | None = None,
) -> Verdict:
    """Runs both on `feeds`, or on seeded random inputs, and traces a mismatch to its cause.

    `signature`, `tags` and `runtime` are by default the file's own. Of a file with several
    signatures, all are compared.
    """
    progress = progress or Progress()
    with progress.stage("verify"):
        trials = _trials(model, Path(converted), signature, tags, tolerance, runtime)
        oracle = Oracle(trials)
        graphs = {trial: _graph_or_interface(trial) for trial in trials}
        if any(map(volatile_nodes, graphs.values())):
            hint = "switch dropout off with --fix, or cut the random op off with --inputs"
            raise RunError("the model draws random numbers, so no two runs agree", hint=hint)
        schedule = Schedule(oracle, graphs, feeds, seed)
        runs = [
            _run(sample, len(trials) > 1, oracle.keeps_state and number > 0, schedule.is_random)
            for number, sample in enumerate(schedule.samples)
        ]
    lossy = [
        trial for trial in trials if trial.why_lossy and tolerance is None and not trial.figures
    ]
    warnings = [f"the tolerance is {t.tolerance}, since {t.why_lossy} rounds" for t in lossy]
    if any(trial.judges_by_figures for trial in trials):
        warnings.append("the file is calibrated, so it may lose what calibration measured")
    if runtime is None:
        warnings += _stand_in_warnings(trials[0].file)
    warnings = list(dict.fromkeys([*warnings, *oracle.warnings, *schedule.warnings]))
    calls, fault = [sample.call for sample in schedule.samples], None
    if (wrong := next((n for n, run in enumerate(runs) if not run.matches), None)) is not None:
        with progress.stage("diagnose"):
            earlier = calls[:wrong] if oracle.keeps_state else []
            fault = _fault(oracle, earlier, calls[wrong], runs[wrong])
    return Verdict(trials[0].file.runtime, runs, warnings, fault)


def _trials(
    model: Source,
    path: Path,
    signature: str | Sequence[str] | None,
    tags: str | Sequence[str] | None,
    tolerance: float | None,
    runtime: str | None,
) -> list[Trial]:
    """Where the file has one signature, `signature` says which of the model's that is."""
    files = runtimes.load_signatures(path, runtime=runtime)
    asked = list(dict.fromkeys([signature] if isinstance(signature, str) else signature or ()))
    if len(files) == 1:
        if len(asked) > 1:
            raise UsageError(f"'{path.name}' has only one signature")
        keys = {key: next(iter(asked), file.notes.get("signature")) for key, file in files.items()}
    else:
        keys = {key: key for key in asked or files}
    trials = []
    for key, own_key in keys.items():
        if key not in files:
            hint = f"choose with --signature from: {', '.join(files)}"
            raise UsageError(f"'{path.name}' has no signature '{key}'", hint=hint)
        chosen = files[key].notes.get("tags") if tags is None else tags
        own_tags = None if chosen is None else parse_tags(chosen)
        opened = open_model(
            model, signature=own_key, tags=own_tags, shapes=input_shapes(files[key])
        )
        trials.append(Trial(opened, path, key, files[key], tolerance, runtime))
    return trials


def _stand_in_warnings(file: runtimes.Session) -> list[str]:
    tailored_to = file.notes.get("runtime")
    reason = tailored_to and runtimes.why_unavailable(tailored_to)
    return [f"{reason}, so the file was run in {file.runtime}"] if reason else []


def _run(sample: Sample, is_one_of_several: bool, continues: bool, is_random: bool) -> Run:
    (trial, feeds), answers = sample
    try:
        results = zip(trial.file.outputs, trial.file.run(feeds), answers, strict=True)
        differences = [trial.judge(*result, is_random) for result in results]
    except RunError as error:
        differences = [Difference(float("inf"), 0, error.message)] * len(answers)
    shapes = {name: feed.shape for name, feed in feeds.items()}
    by_output = dict(zip(trial.file.outputs, differences, strict=True))
    return Run(shapes, by_output, trial.key if is_one_of_several else None, continues)


def _fault(oracle: Oracle, earlier: Sequence[Call], call: Call, run: Run) -> Fault:
    name = next(name for name, found in run.differences.items() if not found.is_small)
    output = call.trial.outputs[call.trial.file.outputs.index(name)]
    try:
        return diagnose(oracle, earlier, call, output)
    except Error as error:
        message = f"'{name}' differs from TensorFlow's, and converting again fails: {error.message}"
        raise RunError(message, hint=error.hint) from error


def _graph_or_interface(trial: Trial) -> Graph:
    """A graph with the file's inputs. The model's own also says which sizes they may have."""
    try:
        graph = trial.convert(trial.outputs, trial.knobs)
        restore_float_ends(graph)
    except Error:  # Another converter may have written the file.
        graph = Builder().graph
        for name, type in trial.file.inputs.items():
            graph.add_input(type, name)
    return graph
