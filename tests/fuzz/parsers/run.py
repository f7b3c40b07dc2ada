"""Fuzzes the parsers at length: python -m tests.fuzz.parsers.run --inputs 10000."""

import argparse
import re
import shlex
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import tests.conftest  # noqa: F401 - it clears the knobs from the environment
from tests.fuzz.parsers.inputs import PARSERS, damaged_input
from tests.fuzz.parsers.worker import PASSING, Worker, write_files
from tests.support.command import ROOT


class Tally:
    def __init__(self):
        self.verdicts = Counter()
        self.seconds = self.slowest = 0.0

    def add(self, outcome):
        self.verdicts[outcome.verdict if outcome.verdict in PASSING else "failed"] += 1
        self.seconds += outcome.cpu_seconds
        self.slowest = max(self.slowest, outcome.cpu_seconds)

    def __str__(self):
        counts = "".join(f"{self.verdicts[verdict]:10,}" for verdict in (*PASSING, "failed"))
        return f"{self.verdicts.total():10,}{counts}{self.seconds:10.1f}{self.slowest:10.2f}"


def place_of(outcome):
    """Failures in one place are shown once."""
    return outcome.verdict, *re.findall(r'\.py(?:", line |:)\d+', outcome.message)[-2:]


def keep(parser, number, outcome, root):
    files, words = damaged_input(parser, number)
    folder = root / re.sub(r"\W+", "_", f"{parser} {number}").strip("_")
    write_files(folder, files)
    print(f"{outcome.verdict}: cd {shlex.quote(str(folder))} && moco {shlex.join(words)}")
    for line in outcome.message.splitlines()[-8:]:
        print(f"    {line[:200].encode(errors='backslashreplace').decode()}")
    sys.stdout.flush()


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--inputs", type=int, default=1000, help="how many for each parser")
    flags.add_argument("--seed", type=int, default=0, help="the number of the first input")
    flags.add_argument("--parser", action="append", choices=PARSERS, help="else all of them")
    flags.add_argument("--keep", type=Path, default=ROOT / "build" / "parsers", metavar="FOLDER")
    arguments = flags.parse_args()

    tallies, total, shown = defaultdict(Tally), Tally(), set()
    with tempfile.TemporaryDirectory() as scratch, Worker(scratch) as worker:
        for parser in arguments.parser or PARSERS:
            for number in range(arguments.seed, arguments.seed + arguments.inputs):
                outcome = worker.outcome(parser, number)
                tallies[parser].add(outcome)
                total.add(outcome)
                if outcome.verdict not in PASSING and (parser, place_of(outcome)) not in shown:
                    shown.add((parser, place_of(outcome)))
                    keep(parser, number, outcome, arguments.keep)
    headings = ("inputs", *PASSING, "failed", "CPU s", "slowest")
    print(" " * 16 + "".join(f"{heading:>10}" for heading in headings))
    for name, tally in (*tallies.items(), ("all", total)):
        print(f"{name:16}{tally}")
    return 1 if total.verdicts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
