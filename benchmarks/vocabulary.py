"""Times the conversion of a table with a million keys, and lookups in it in both runtimes."""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.zoo import MOCO, measure, print_heading, print_row
from canonical import runtimes
from canonical.ir.strings import as_strings

FORMATS = ("onnx", "tflite")
CALLS = 200


def call_times(path, sample):
    """In seconds: to load the file and call it once, and a later call with one key and with all."""
    x = as_strings(sample["x"]) if sample["x"].dtype.kind == "S" else sample["x"]
    start = time.perf_counter()
    file = runtimes.load(path, threads=1, guarded=False)
    (y,) = file.run({"x:0": x})
    first_call = time.perf_counter() - start
    assert np.array_equal(y, sample["y"]), "the result differs from TensorFlow's"

    def later_call(keys):
        return median(timeit.repeat(lambda: file.run({"x:0": keys}), number=1, repeat=CALLS))

    return first_call, later_call(x[:1]), later_call(x)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=1_000_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        make = [sys.executable, "-m", "benchmarks.make_vocabulary", folder, str(args.keys)]
        subprocess.run(make, check=True)
        models = sorted(filter(Path.is_dir, Path(folder).iterdir()))
        # All are converted first, since a child's peak memory counts that of its parent.
        costs = {
            path: measure([*MOCO, "convert", path.parent, "-o", path])
            for path in (model / f"model.{format}" for model in models for format in FORMATS)
        }
        headings = "convert, s / MB", "file, MB", "load, s", "1 key, µs", "1,000 keys, µs"
        print_heading("table", "format", *headings)
        for path, cost in costs.items():
            first_call, one, all_keys = call_times(path, np.load(path.parent / "sample.npz"))
            print_row(
                path.parent.name,
                path.suffix,
                f"{cost.seconds:.2f} / {cost.megabytes:.0f}",
                f"{path.stat().st_size / 1e6:.0f}",
                f"{first_call:.2f}",
                *(f"{seconds * 1e6:.0f}" for seconds in (one, all_keys)),
            )


if __name__ == "__main__":
    main()
