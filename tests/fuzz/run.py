"""Fuzzes at length: python -m tests.fuzz.run --graphs 20000. With --replay, shows one plan."""

import argparse
import ast
import contextlib
import math
import os
import signal
import sys
import tempfile
from pathlib import Path

import canonical
import tests.conftest  # noqa: F401 - it quiets the runtimes
from tests.fuzz import workers
from tests.fuzz.tally import FAILURES, Tally

SEEDS_BETWEEN_LINES = 1000
SEEDS_BETWEEN_TABLES = 10_000
# Each graph makes several files and folders, which a disk takes long over.
MEMORY_FOLDER = "/dev/shm"


def fuzz(args):
    tally = Tally(args.seed)
    crew = [workers.Worker(args.targets, args.kind) for _ in range(args.processes)]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        for count, result in enumerate(workers.results(args.seed, crew), start=1):
            tally.add(result)
            if result.verdict == "unstable":
                print(f"unstable, seed {result.seed}: {result.detail}")
            if result.verdict in FAILURES:
                print(f'{result.verdict} {result.detail.strip()}\n  --replay "{result.replay}"')
            if tally.compared == args.graphs or tally.cpu_seconds > 60 * args.cpu_minutes:
                break
            if count % SEEDS_BETWEEN_TABLES == 0:
                print(tally.tables())
            if count % SEEDS_BETWEEN_LINES == 0:
                print(tally.progress())
    for worker in crew:
        worker.stop()
    print(tally.refusals())
    print("never fired:", ", ".join(name for name in crew[0].passes if not tally.fired[name]))
    print(tally.tables())
    print(tally.progress())
    return tally.verdicts["right"] == tally.compared > 0


def replay(args, scratch):
    engine = workers.prepare()
    given = ast.literal_eval(args.replay)
    plan = engine.make_plan(given, args.kind) if isinstance(given, int) else engine.Plan(*given)
    folder = args.keep or scratch
    Path(folder).mkdir(exist_ok=True)
    case = engine.make_case(plan, folder)
    outcome = engine.judge_case(case, args.targets or case.targets)
    print(outcome.verdict, outcome.detail, *outcome.refusals)
    print(case.unoptimized_text())
    converted = case.convert(outcome.failed_target or (args.targets or case.targets)[0])
    for graph in converted.values() if isinstance(converted, dict) else [converted]:
        print(canonical.to_text(graph, 0))
    return outcome.verdict == "right"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=1000, help="how many to compare")
    parser.add_argument("--cpu_minutes", type=float, default=math.inf, help="stop after so many")
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--kind", help="one of tests/fuzz/kinds.py, instead of a mix of all")
    parser.add_argument(
        "--targets", nargs="+", help="of tests/fuzz/cases/deployment.py, instead of the kind's own"
    )
    parser.add_argument("--replay", help="a seed, or a plan as a failure prints it")
    parser.add_argument("--keep", help="a new folder for the files of --replay")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    parent = MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        os.environ["TMPDIR"] = scratch  # So that what a killed worker leaves is removed too.
        return int(not (replay(args, scratch) if args.replay else fuzz(args)))


if __name__ == "__main__":
    sys.exit(main())
