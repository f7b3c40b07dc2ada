"""Converts huge graphs: many nodes, many bytes, and much text."""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf import text_format

from benchmarks.synthetic import SHAPES, graph_of, heavy_graph
from benchmarks.zoo import MOCO, Cost, measure, print_heading, print_row

TARGETS = ("canon", "onnx", "tflite")
CHECKOUT = Path(__file__).parents[1]
# The smaller graph takes so little time that one run of it would be mostly noise.
SMALL_RUNS = 3


def save(path, build, *arguments):
    encode = (
        text_format.MessageToBytes if path.suffix == ".pbtxt" else lambda g: g.SerializeToString()
    )
    path.write_bytes(encode(build(*arguments)))


def built(path: Path, build, *arguments) -> Path:
    """Built apart, since a child process starts out with its parent's peak memory."""
    builder = multiprocessing.Process(target=save, args=(path, build, *arguments))
    builder.start()
    builder.join()
    return path


def unpacked(revision: str, folder: Path) -> Path:
    archive = ["git", "archive", revision, "canonical", "moco_py"]
    files = subprocess.run(archive, cwd=CHECKOUT, stdout=subprocess.PIPE)
    if files.returncode:
        sys.exit(f"cannot unpack the revision '{revision}'")
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=files.stdout, cwd=folder, check=True)
    return folder


def convert(model: Path, target: str, code: Path = CHECKOUT) -> Cost:
    """With the packages in the folder `code`, which `python -m` finds before any others."""
    output = model.with_suffix(f".{target}")
    cost = measure([*MOCO, "convert", str(model), "-o", str(output)], code)
    if cost is None:
        sys.exit(f"the code in {code} cannot convert {model.name} to {target}")
    output.unlink()
    return cost


def shape_rows(shape: str, nodes: int, runs: int, earlier: Path | None, folder: Path) -> None:
    sizes = (20, nodes // 10, nodes)
    tiny, small, large = (built(folder / f"{shape}{n}.pb", graph_of, shape, n) for n in sizes)
    versions = [CHECKOUT, earlier] if earlier else [CHECKOUT]
    for target in TARGETS:
        for code in versions:
            convert(tiny, target, code)  # Compiles the bytecode, as installing would.
        tenth = min(convert(small, target).seconds for _ in range(SMALL_RUNS))
        # The versions take turns, so that a busy spell of the machine slows both.
        turns = [[convert(large, target, code).seconds for code in versions] for _ in range(runs)]
        now, *before = map(min, zip(*turns, strict=True))
        cells = [f"{tenth:.2f}", f"{now:.2f}", f"×{now / tenth:.1f}"]
        for seconds in before:
            cells += [f"{seconds:.2f}", f"{now / seconds:.2f}"]
        print_row(shape, target, *cells)


def file_row(model: Path) -> None:
    costs = [convert(model, target) for target in TARGETS]
    cells = (f"{cost.seconds:.1f} / {cost.megabytes:,.0f}" for cost in costs)
    print_row(f"{model.stat().st_size / 1e6:,.0f} MB {model.suffix}", *cells)
    model.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    every_part = [*SHAPES, "heavy", "text"]
    parser.add_argument("parts", nargs="*", default=every_part, help=", ".join(every_part))
    parser.add_argument("--against", metavar="REVISION", help="also time this git revision")
    parser.add_argument("--nodes", type=int, default=100_000, help="of the larger graphs")
    parser.add_argument("--runs", type=int, default=1, help="of each larger graph; the best counts")
    arguments = parser.parse_args()
    parts, revision, nodes = arguments.parts, arguments.against, arguments.nodes
    if unknown := set(parts) - set(every_part):
        parser.error(f"unknown part '{min(unknown)}'; choose from {', '.join(every_part)}")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if shapes := [part for part in parts if part in SHAPES]:
            earlier = unpacked(revision, folder / "earlier") if revision else None
            compared = [f"{nodes:,} in {revision}", "ratio"] if revision else []
            sizes = f"{nodes // 10:,} nodes", f"{nodes:,} nodes"
            print_heading("seconds", "format", *sizes, "growth", *compared)
            for shape in shapes:
                shape_rows(shape, nodes, arguments.runs, earlier, folder)
            print()
        if "heavy" in parts or "text" in parts:
            print_heading("seconds / peak MB", *TARGETS)
        if "heavy" in parts:
            file_row(built(folder / "heavy.pb", heavy_graph, 1.9e9, 2048))
        if "text" in parts:
            file_row(built(folder / "text.pbtxt", heavy_graph, 7.4e6, 512))


if __name__ == "__main__":
    main()
