"""Converts huge graphs: many nodes, many bytes, and much text."""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from google.protobuf import text_format

from benchmarks.synthetic import SHAPES, graph_of, heavy_graph
from benchmarks.zoo import MOCO, measure, print_heading, print_row

TARGETS = ("canon", "onnx", "tflite")


def save(path, build, *arguments):
    encode = (
        text_format.MessageToBytes if path.suffix == ".pbtxt" else lambda g: g.SerializeToString()
    )
    path.write_bytes(encode(build(*arguments)))


def convert(name, build, *arguments):
    """The file's size in MB, and the cost of converting it to each target."""
    with tempfile.TemporaryDirectory() as folder:
        model, costs = Path(folder, name), []
        # Built apart, since a child process starts out with its parent's peak memory.
        builder = multiprocessing.Process(target=save, args=(model, build, *arguments))
        builder.start()
        builder.join()
        for target in TARGETS:
            output = model.with_suffix(f".{target}")
            costs.append(measure([*MOCO, "convert", str(model), "-o", str(output)]))
            output.unlink()
        return model.stat().st_size / 1e6, costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SHAPES, "heavy", "text"])
    parts = parser.parse_args().parts
    print_heading("seconds for 10,000 → 100,000 nodes", *TARGETS)
    for shape in [part for part in parts if part in SHAPES]:
        small, large = (convert("m.pb", graph_of, shape, nodes)[1] for nodes in (10_000, 100_000))
        pairs = [(a.seconds, b.seconds) for a, b in zip(small, large, strict=True)]
        print_row(shape, *(f"{a:.1f} → {b:.1f} (×{b / a:.1f})" for a, b in pairs))
    print()
    print_heading("seconds / peak MB", *TARGETS)
    for part, name, size, side in (("heavy", "m.pb", 1.9e9, 2048), ("text", "m.pbtxt", 7.4e6, 512)):
        if part in parts:
            megabytes, costs = convert(name, heavy_graph, size, side)
            cells = (f"{cost.seconds:.1f} / {cost.megabytes:,.0f}" for cost in costs)
            print_row(f"{megabytes:,.0f} MB {Path(name).suffix}", *cells)


if __name__ == "__main__":
    main()
