"""Runs moco's files in other runtimes than ONNX Runtime and LiteRT.

    python -m tests.consumers.run [TARGET...] [--consumers a,b] [-k WORD] [--record]

It prints each case that is not right. --record writes them to exceptions/, which the tests read.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import canonical
from canonical.ir import TensorType
from canonical.runtimes.isolated import ENGINES, as_declared
from canonical.runtimes.worker import Engine, Worker
from canonical.targets import target_named
from tests.consumers.cases import all_cases

SCRIPT = Path(__file__).with_name("engines.py")
OLD_PYTHON = str(Path(sys.prefix, "old", "bin", "python"))
MAX_SECONDS = 60

CONSUMERS = {
    "onnxruntime1.16": Engine("", "onnxruntime", "", "onnxruntime", SCRIPT, OLD_PYTHON),
    "opencv4": ENGINES["opencv"]._replace(python=OLD_PYTHON),
    "opencv5": ENGINES["opencv"],
    "openvino": ENGINES["openvino"],
    "tract": Engine("", "tract", "", "tract", SCRIPT),
    "tensorrt_table": Engine("", "onnxruntime", "", "tensorrt_table", SCRIPT),
    "tflite2.14": Engine(
        "", "tflite_runtime.interpreter", "", "tflite_runtime", SCRIPT, OLD_PYTHON
    ),
    "micro": ENGINES["micro"],
}
CONSUMERS_OF = {
    "onnx": ["onnxruntime1.16", "opencv4", "opencv5", "openvino", "tract"],
    "tflite": ["tflite2.14", "micro", "openvino"],
    "onnx/opencv": ["opencv4", "opencv5"],
    "onnx/openvino": ["openvino"],
    "onnx/tensorrt": ["tensorrt_table"],
    "tflite/micro": ["micro"],
    # The delegate cannot run here, so this shows only that the file computes the right thing.
    "tflite/gpu": ["tflite2.14"],
    "tflite/opencv": ["opencv4", "opencv5"],
    "tflite/openvino": ["openvino"],
}


class Outcome(NamedTuple):
    # right, wrong (with no error), fails (in the runtime) or refused (by moco)
    verdict: str
    detail: str = ""


def is_installed(consumer):
    engine = CONSUMERS[consumer]
    package = engine.module.partition(".")[0]
    script = f"import importlib.util as u, sys; sys.exit(not u.find_spec('{package}'))"
    return Path(engine.python).exists() and not subprocess.call([engine.python, "-c", script])


class Consumer:
    """One process serves file after file, until one fails."""

    def __init__(self, name):
        self._engine, self._worker = CONSUMERS[name], None

    def judge(self, path, case):
        self._worker = self._worker or Worker(self._engine, MAX_SECONDS)
        try:
            self._worker.load(path, list(case.wanted), 1)
            results = self._worker.run(case.feeds)
        except RuntimeError as error:
            self._worker = None
            return Outcome("fails", " ".join(str(error).split())[-200:])
        return compare(results, case)


def compare(results, case):
    wanted = list(case.wanted.values())
    if len(results) != len(wanted):
        return Outcome("wrong", f"{len(results)} results")
    results = as_declared(results, [TensorType(y.dtype, y.shape) for y in wanted])
    for place, (got, want) in enumerate(zip(results, wanted, strict=True)):
        if got.shape != want.shape:
            return Outcome("wrong", f"output {place} has the shape {got.shape}, not {want.shape}")
        if want.dtype.kind == "f":
            scale = float(np.abs(want[np.isfinite(want)]).max(initial=0)) or 1.0
            differs = ~np.isclose(got, want, 0, case.tolerance * scale, equal_nan=True)
        else:
            differs = np.asarray(got != want)
        if differs.any():
            return Outcome("wrong", f"output {place} has {got[differs][0]} for {want[differs][0]}")
    return Outcome("right")


def outcomes(target, consumers, word=""):
    """By consumer and case."""
    tailored = target_named(target)
    running = {name: Consumer(name) for name in consumers}
    found = {name: {} for name in consumers}
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, case) in enumerate(all_cases(tailored.format).items()):
            if word not in name:
                continue
            path, refusal = Path(folder, f"{number}.{tailored.format}"), None
            try:
                case.write(path, tailored.runtime)
            except canonical.UnsupportedError as error:
                refusal = Outcome("refused", " ".join(error.message.split())[:200])
            for key, consumer in running.items():
                found[key][name] = refusal or consumer.judge(path, case)
    return found


def exceptions_path(target, consumer):
    return Path(__file__).with_name("exceptions") / f"{target.replace('/', '_')}_in_{consumer}.txt"


def read_exceptions(target, consumer):
    lines = exceptions_path(target, consumer).read_text("utf-8").splitlines()
    return {name: verdict for verdict, name in (line.split(maxsplit=1) for line in lines)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(CONSUMERS_OF))
    parser.add_argument("--consumers", default=",".join(CONSUMERS))
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("-k", default="", dest="word")
    choice.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    for target in arguments.targets:
        chosen = [name for name in CONSUMERS_OF[target] if name in arguments.consumers.split(",")]
        for consumer, found in outcomes(target, chosen, arguments.word).items():
            print(f"{target} in {consumer}: {dict(Counter(one.verdict for one in found.values()))}")
            bad = sorted((v, name, why) for name, (v, why) in found.items() if v != "right")
            for verdict, name, why in bad:
                print(f"  {verdict:8}{name}: {why}")
            if arguments.record:
                text = "".join(f"{verdict:8}{name}\n" for verdict, name, _ in bad)
                exceptions_path(target, consumer).write_text(text, "utf-8", newline="\n")


if __name__ == "__main__":
    main()
