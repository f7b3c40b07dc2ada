"""Times whole conversions of SavedModels that have more and more of one thing, with peak memory.

Linear growth gives at most ×10. The smallest model shows how much of the cost is fixed.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.zoo import CACHE, MOCO, Cost, measure, print_heading, print_row

SMALLEST = 2
USUAL = {"variables": 300, "functions": 100, "signatures": 10, "tf1_signatures": 10, "samples": 200}


def sizes_of(kind):
    return SMALLEST, USUAL[kind], 10 * USUAL[kind]


def folder_of(kind, count):
    return CACHE / "growth" / f"{kind}_{count}"


def make_missing(kinds):
    """In one other process, since a child's peak memory counts that of its parent."""
    folders = [folder_of(kind, count) for kind in kinds for count in sizes_of(kind)]
    if missing := [folder for folder in folders if not folder.exists()]:
        maker = [sys.executable, "-m", "benchmarks.make_growing_models"]
        subprocess.run([*maker, *missing], check=True)


def flags_for(kind, folder, count):
    if kind.endswith("signatures"):
        return [f"--signature=head{number}" for number in range(count)]
    return [f"--calibrate={folder / 'samples.npy'}"] if kind == "samples" else []


def best_cost(kind, count, repeats):
    folder = folder_of(kind, count)
    with tempfile.TemporaryDirectory() as scratch:
        command = [*MOCO, "convert", folder, *flags_for(kind, folder, count), "-o"]
        runs = [measure([*command, Path(scratch, f"{n}.tflite")]) for n in range(repeats)]
    if None in runs:
        sys.exit(f"converting {folder} failed")
    return Cost(*map(min, zip(*runs, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"of {', '.join(USUAL)}; all if none is named")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    kinds = args.kinds or list(USUAL)
    make_missing(kinds)
    print_heading("seconds / MB", f"with {SMALLEST}", "usual", "ten times that", "growth")
    for kind in kinds:
        _, usual, large = costs = [best_cost(kind, n, args.repeats) for n in sizes_of(kind)]
        cells = [f"{cost.seconds:.2f} / {cost.megabytes:.0f}" for cost in costs]
        growth = f"×{large.seconds / usual.seconds:.1f} / ×{large.megabytes / usual.megabytes:.1f}"
        print_row(f"{kind}: {USUAL[kind]:,} → {10 * USUAL[kind]:,}", *cells, growth)


if __name__ == "__main__":
    main()
