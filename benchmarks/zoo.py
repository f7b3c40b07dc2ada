"""The zoo's networks, and the commands that convert them: ours and the peers'."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

CACHE = Path.home() / ".cache" / "moco-zoo"
MOCO = [sys.executable, "-m", "moco_py"]

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
# An installed package has its bytecode, so a checkout should too.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

_FLOOR = """
import sys, numpy, google.protobuf.descriptor_pb2
open(sys.argv[2], "wb").write(open(sys.argv[1], "rb").read())
"""
_OPENVINO = """
import json, sys, openvino
model = openvino.convert_model(sys.argv[1], input=[("x:0", json.loads(sys.argv[3]))])
openvino.save_model(model, sys.argv[2], compress_to_fp16=False)
"""
_GOOGLE = """
import json, sys, tensorflow as tf
converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
    sys.argv[1], ["x"], ["Identity"], {"x": json.loads(sys.argv[3])}
)
open(sys.argv[2], "wb").write(converter.convert())
"""
SUFFIXES = {"floor": "copy", "openvino": "xml", "tf2onnx": "onnx", "google": "tflite"}


class Network(NamedTuple):
    folder: Path
    spec: dict

    @property
    def model(self) -> Path:
        return self.folder / "model.pb"

    def feeds(self, seed: int = 0) -> dict[str, np.ndarray]:
        feed = self.spec["inputs"]["x:0"]
        values = np.random.default_rng(seed).uniform(*feed["range"], feed["shape"])
        return {"x:0": values.astype(feed["dtype"])}

    def command(self, converter: str, output: Path, peers: str) -> list[str]:
        """`converter` is a peer, or one of our formats."""
        shape = str(self.spec["inputs"]["x:0"]["shape"]).replace(" ", "")
        model, signature = str(self.model), [f"--inputs=x:0{shape}", "--outputs=Identity:0"]
        if converter == "tf2onnx":
            flags = [f"--graphdef={model}", f"--output={output}", "--opset=18", *signature]
            return [peers, "-m", "tf2onnx.convert", *flags]
        script = {"floor": _FLOOR, "openvino": _OPENVINO, "google": _GOOGLE}.get(converter)
        if script:
            return [peers, "-c", script, model, str(output), shape]
        return [*MOCO, "convert", model, "-o", str(output), *signature]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: list[str], folder: Path | None = None) -> Cost | None:
    """The wall time and peak resident memory of a whole process; None if it fails."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    return None if status else Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def command_line(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="networks; all if none is named")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the peers")
    return parser


def networks(names: list[str]) -> list[Network]:
    """Built on first use: 940 MB, in about two minutes."""
    root = CACHE / "zoo"
    if not root.exists():
        draft = CACHE / "unfinished"
        subprocess.run([sys.executable, "-m", "benchmarks.make_zoo", draft], check=True)
        draft.rename(root)
    folders = [root / name for name in names] or sorted(root.iterdir())
    return [Network(folder, json.loads((folder / "case.json").read_text())) for folder in folders]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))
