"""Measures verify's verdicts: the right files that it passes, and the wrong ones that it fails.

    python -m benchmarks.verdicts [FOLDER...] [--mutants=N] [--jobs=N] [--seed=N]

Each model is converted to ONNX and to TFLite, and verified. One of the two files is then written
again with one weight tensor, attribute or operator changed. Such a mutant counts if an output
moves by 1% of its largest value, on the case's own feeds or on draws that verify never sees.

Those draws keep the case's sizes and strings, and the range of its integers. So a change that shows
only in a rare row or branch seldom counts, and the figure says little about such faults.
"""

import argparse
import functools
import multiprocessing
import os
import tempfile
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import canonical
import moco_py
from benchmarks.mutants import KINDS, mutants
from benchmarks.verdict_cases import Case, Feeds, find_cases, witnesses
from canonical import Error, Graph, runtimes
from canonical.analysis.costs import parameters
from canonical.analysis.effects import volatile_nodes
from moco_py.verification import comparison
from moco_py.verification.difference import difference
from moco_py.verification.samples import all_finite

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}

FORMATS = ("onnx", "tflite")
MIN_CHANGE = 0.01
TRIES_PER_MUTANT = 5
# A model with more parameters gets one mutant, and fewer inputs to show that it counts.
LARGE = 3_000_000


class Outcome(NamedTuple):
    # A format for a right file, and a kind of change for a mutant.
    group: str
    # passed, failed, unverifiable (verify gave an error) or refused (it did not convert).
    verdict: str
    about: str


class _Mismatch(Exception):
    pass


class _WithoutDiagnosis(canonical.Progress):
    """Finding what is at fault takes longer than the verdict, and does not change it."""

    def stage(self, name: str) -> Any:
        if name == "diagnose":
            raise _Mismatch
        return super().stage(name)


def judged(case: Case, file: Path, seed: int) -> tuple[str, str]:
    try:
        # These runs only add detail, once another has settled the verdict.
        with mock.patch.object(comparison, "FEW_JITTERED_RUNS", 0):
            verdict = moco_py.verify(case.model, file, seed=seed, progress=_WithoutDiagnosis())
    except _Mismatch:
        return "failed", ""
    except Error as error:
        return "unverifiable", error.message
    return "passed" if verdict.matches else "failed", "; ".join(verdict.warnings)


def measure(case: Case, mutant_count: int, seed: int) -> list[Outcome]:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    outcomes, is_mutated = [], False
    with tempfile.TemporaryDirectory() as folder:
        for format in map(str, rng.permutation(FORMATS)):
            file = Path(folder, f"model.{format}")
            try:
                graph = moco_py.convert(case.model, **case.arguments, target=format)
                canonical.save(graph, file)
            except Error as error:
                outcomes.append(Outcome(format, "refused", f"{case.name}: {error.message}"))
                continue
            verdict, why = judged(case, file, seed)
            outcomes.append(Outcome(format, verdict, f"{case.name}: {why}"))
            if verdict == "passed" and not is_mutated and mutant_count:
                outcomes += _of_mutants(case, graph, file, rng, mutant_count, seed)
                is_mutated = True
    return outcomes


def _of_mutants(
    case: Case, graph: Graph, file: Path, rng: np.random.Generator, count: int, seed: int
) -> Iterator[Outcome]:
    if volatile_nodes(graph):  # Its outputs move without any change.
        return
    session, right = runtimes.load(file), []
    inputs = witnesses(case, session.inputs, rng)
    if parameters(graph) > LARGE:
        count, inputs = 1, inputs[::4]
    for feeds in inputs:
        try:
            right.append((feeds, session.run(feeds)))
        except Error:
            continue
    del session
    wrong = file.with_stem("mutant")
    for mutant in mutants(graph, rng, count * TRIES_PER_MUTANT):
        if change := _change(mutant.graph, wrong, right):
            verdict, why = judged(case, wrong, seed)
            about = f"{case.name}{file.suffix}: {mutant.description} moves {change:.2g}; {why}"
            yield Outcome(mutant.kind, verdict, about)
            if not (count := count - 1):
                return


def _change(mutant: Graph, file: Path, right: Sequence[tuple[Feeds, list[Any]]]) -> float:
    """How far an output moves, if that counts. A mutant that does not run is too easy to count."""
    try:
        canonical.save(mutant, file)
        session = runtimes.load(file)
        for feeds, wanted in right:
            errors = [
                difference(*pair).error for pair in zip(session.run(feeds), wanted, strict=True)
            ]
            if all_finite(wanted) and max(errors) >= MIN_CHANGE:
                return max(errors)
    except Error:
        pass
    return 0


def report(cases: Sequence[Case], options: argparse.Namespace) -> None:
    """Prints each wrong verdict as it comes, and then the two figures."""
    counts: Counter[tuple[str, str]] = Counter()
    work = functools.partial(measure, mutant_count=options.mutants, seed=options.seed)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for outcomes in (pool.map if options.jobs > 1 else map)(work, cases):
            for group, verdict, about in outcomes:
                counts[group, verdict] += 1
                if verdict not in (("passed", "refused") if group in FORMATS else ("failed",)):
                    print(f"{group} {verdict}: {' '.join(about.split())[:300]}", flush=True)
    for format in FORMATS:
        passed, failed = counts[format, "passed"], counts[format, "failed"]
        apart = (
            f"{counts[format, 'unverifiable']} unverifiable, {counts[format, 'refused']} refused"
        )
        print(f"right {format} files passed: {_share(passed, passed + failed)}; {apart}")
    for title, kinds in [*((kind, [kind]) for kind in KINDS), ("all", KINDS)]:
        total = sum(count for (group, _), count in counts.items() if group in kinds)
        print(f"{title} mutants failed: {_share(sum(counts[k, 'failed'] for k in kinds), total)}")


def _share(part: int, total: int) -> str:
    return f"{part} of {total} ({part / max(total, 1):.1%})"


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folders", nargs="*", type=Path, default=[Path(__file__).parents[1] / "testdata"]
    )
    parser.add_argument("--mutants", type=int, default=2, help="for each model")
    parser.add_argument("--dynamic", action="store_true", help="leave unknown sizes unknown")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth model")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    return parser


def main() -> None:
    parser = command_line()
    options = parser.parse_args()
    cases = [case for one in options.folders for case in find_cases(one, not options.dynamic)]
    if not cases:
        parser.error("there is no .pb or .pbtxt file in these folders")
    report(cases[:: options.every], options)


if __name__ == "__main__":
    main()
