"""Compares a converted file, in its real runtime, with TensorFlow."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from canonical import Error, Progress, RunError, UsageError, runtimes
from canonical.errors import InvalidGraphError
from canonical.runtimes import packages
from moco_py.options.request import parse_tags
from moco_py.reader.model import Source
from moco_py.sources import open_model
from moco_py.verification.calibrated import accuracy_on, pooled
from moco_py.verification.diagnosis import Fault, diagnose
from moco_py.verification.difference import Difference
from moco_py.verification.file_interface import InterfaceError
from moco_py.verification.losses import Loss
from moco_py.verification.oracle import FEW_JITTERED_RUNS, MAX_JITTERED_RUNS, Call, Jittered, Oracle
from moco_py.verification.pinned_files import DRAWS, draws_random_numbers, pinned_copy
from moco_py.verification.reference.sandbox import MissingInputError
from moco_py.verification.rounding import WithinLargeRounding, WithinRounding
from moco_py.verification.schedule import Sample, Schedule
from moco_py.verification.trial import Trial, input_shapes
from moco_py.verification.verdict import MAX_RUNS_SHOWN, Run, Verdict

_EXTRAS = {"tensorflow": "verify", "onnxruntime": "verify"}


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
    progress, path = progress or Progress(), Path(converted)
    if tolerance is not None and not tolerance >= 0:
        raise UsageError(f"--tolerance cannot be {tolerance}")
    modules = ["tensorflow", *runtimes.modules_to_run(path, runtime)]
    packages.require_all(modules, "to verify a conversion", _EXTRAS)
    with progress.stage("verify"):
        trials = _trials(model, path, signature, tags, tolerance, runtime)
    if not any(draws_random_numbers(trial.graph) for trial in trials):
        verdict = _compare(trials, feeds, seed, progress)
    else:
        verdict = _compare_pinned(trials, feeds, seed, progress, runtime)
    warnings = [*_tolerance_warnings(trials), *_rounding_warnings(verdict.runs)]
    if runtime is None:
        warnings += _stand_in_warnings(trials[0].file)
    return verdict._replace(warnings=list(dict.fromkeys([*warnings, *verdict.warnings])))


def _compare(
    trials: Sequence[Trial], feeds: Mapping[str, Any] | None, seed: int, progress: Progress
) -> Verdict:
    with progress.stage("verify"):
        oracle, schedule = _ask_tensorflow(trials, feeds, seed)
        calls = [sample.call for sample in schedule.samples]
        runs: list[Run] = []
        for number, sample in enumerate(schedule.samples):
            is_open = all(run.matches for run in runs)
            if not is_open and number >= MAX_RUNS_SHOWN * len(trials):
                break
            earlier = calls[:number] if oracle.keeps_state else []
            count = MAX_JITTERED_RUNS if is_open else FEW_JITTERED_RUNS
            differences = _differences(oracle, earlier, sample, schedule.is_random, count)
            shapes = {name: feed.shape for name, feed in sample.call.feeds.items()}
            key = sample.call.trial.key if len(trials) > 1 else None
            runs.append(Run(shapes, differences, key, continues=bool(earlier)))
        _pool_decisions(runs, schedule)
    fault = None
    if (wrong := next((n for n, run in enumerate(runs) if not run.matches), None)) is not None:
        with progress.stage("diagnose"):
            earlier = calls[:wrong] if oracle.keeps_state else []
            fault = _fault(oracle, earlier, calls[wrong], runs[wrong])
    warnings = [*oracle.warnings, *schedule.warnings, *(schedule.caveats if fault else ())]
    return Verdict(trials[0].file.runtime, runs, warnings, fault)


def _compare_pinned(
    trials: Sequence[Trial],
    feeds: Mapping[str, Any] | None,
    seed: int,
    progress: Progress,
    runtime: str | None,
) -> Verdict:
    """No runtime has TensorFlow's random numbers, so both sides get the same fixed ones."""
    verdicts = []
    for draw in DRAWS:
        with tempfile.TemporaryDirectory() as folder:
            path = pinned_copy(trials[0].path, draw, Path(folder))
            files = runtimes.load_signatures(path, runtime=runtime)
            pinned = [trial.with_draw(draw, path, files[trial.key]) for trial in trials]
            verdicts.append(_compare(pinned, feeds, seed, progress))
        if not verdicts[-1].matches:
            break
    # The later draws have dropout drop everything, so their warnings would mislead.
    warning = "the model draws random numbers; they were replaced by the same ones on both sides"
    runs = [run for verdict in verdicts for run in verdict.runs]
    return verdicts[-1]._replace(runs=runs, warnings=[warning, *verdicts[0].warnings])


def _ask_tensorflow(
    trials: Sequence[Trial], feeds: Mapping[str, Any] | None, seed: int
) -> tuple[Oracle, Schedule]:
    try:
        oracle = Oracle(trials)
        return oracle, Schedule(oracle, {trial: trial.graph for trial in trials}, feeds, seed)
    except MissingInputError as error:
        raise InterfaceError(trials[0].path, error) from error
    except Error as error:
        for trial in trials:
            if isinstance(trial.refusal, InvalidGraphError):
                raise InterfaceError(trial.path, trial.refusal) from error
        raise


def _differences(
    oracle: Oracle, earlier: Sequence[Call], sample: Sample, is_random: bool, jittered_runs: int
) -> dict[str, Difference]:
    (trial, feeds), answers = sample.call, sample.answers
    try:
        results = trial.file.run(feeds)
    except RunError as error:
        return dict.fromkeys(trial.file.outputs, Difference(float("inf"), 0, error.message))
    jittered = Jittered(oracle, earlier, sample.call, trial.outputs)
    return {
        name: trial.judge(name, results[n], answers[n], is_random, jittered.of(n, jittered_runs))
        for n, name in enumerate(trial.file.outputs)
    }


def _pool_decisions(runs: Sequence[Run], schedule: Schedule) -> None:
    """In place. One run of a calibrated classifier is too little to judge it by."""
    for trial in dict.fromkeys(sample.call.trial for sample in schedule.samples):
        if trial.figures is None or not trial.judges_by_figures:
            continue
        pairs = zip(runs, schedule.samples, strict=False)
        own = [(run, sample.answers) for run, sample in pairs if sample.call.trial is trial]
        for position, name in enumerate(trial.file.outputs):
            answers = [results[position] for _, results in own]
            if any(answer.dtype.kind == "f" for answer in answers):
                continue
            found = [run.differences[name] for run, _ in own]
            measured = accuracy_on(trial.figures, name, schedule.is_random)
            judged = pooled(found, [answer.size for answer in answers], measured)
            for (run, _), one in zip(own, judged, strict=True):
                run.differences[name] = one


def _tolerance_warnings(trials: Sequence[Trial]) -> list[str]:
    if any(trial.judges_by_figures for trial in trials):
        return ["the file is calibrated, so it may lose what calibration measured"]
    outputs: dict[Loss, list[str]] = {}
    # The losses are also those of the state, which is no output.
    found = ((y, one.losses[y]) for one in trials for y in one.file.outputs if y in one.losses)
    for name, loss in dict.fromkeys(found):
        outputs.setdefault(loss, []).append(name)
    return [
        f"the tolerance is {loss.tolerance} for {_quoted(names)}, for the rounding in {loss.cause}"
        for loss, names in outputs.items()
    ]


def _rounding_warnings(runs: Sequence[Run]) -> list[str]:
    by_output: dict[str, list[Difference]] = {}
    for run in runs:
        for name, found in run.differences.items():
            by_output.setdefault(name, []).append(found)

    def outputs(kind: type[Difference], share: float) -> list[str]:
        """Those for which more than that share of the runs are of that kind."""
        return [
            name
            for name, found in by_output.items()
            if sum(isinstance(one, kind) for one in found) > share * len(found)
        ]

    warnings = []
    if names := outputs(WithinRounding, 0):
        warnings.append(
            f"rounding decided the verdict on {_quoted(names)}: the error is over the tolerance, "
            "but rounding errors move TensorFlow's own result as far"
        )
    if names := outputs(WithinLargeRounding, 0.5):
        warnings.append(
            f"rounding changes most of {_quoted(names)}, so a match proves little; "
            "try --feeds, or verify an earlier tensor too with --outputs"
        )
    return warnings


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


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


def _fault(oracle: Oracle, earlier: Sequence[Call], call: Call, run: Run) -> Fault:
    name = next(name for name, found in run.differences.items() if not found.is_small)
    output = call.trial.outputs[call.trial.file.outputs.index(name)]
    try:
        return diagnose(oracle, earlier, call, output)
    except Error as error:
        message = f"'{name}' differs from TensorFlow's, and converting again fails: {error.message}"
        raise RunError(message, hint=error.hint) from error
