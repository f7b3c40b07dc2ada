"""Post-training int8 beside Google's converter and ONNX Runtime's quantizer.

A name is one of the zoo, or a folder with a model.pb and a case.json. The model has one float
input. 64 samples calibrate it, and 64 others give the signal-to-noise ratio of its first output
against the float file. Images are crops of scikit-learn's two photographs; other inputs are noise.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.latency import load, race
from benchmarks.zoo import MOCO, command_line, measure, networks, print_heading, print_row
from canonical import runtimes

COUNT = 64
CNNS = ["mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "resnet50", "densenet121", "unet"]

_GOOGLE = """
import json, sys, numpy as np, tensorflow as tf
model, output, samples, name, outputs = sys.argv[1:]
samples, name = np.load(samples), name.removesuffix(":0")
outputs = [one.removesuffix(":0") for one in outputs.split(",")]
converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
    model, [name], outputs, {name: samples.shape[1:]}
)
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([x] for x in samples)
open(output, "wb").write(converter.convert())
"""
# Unsigned weights, as in our files: without VNNI, the signed kernels saturate.
_ONNX_RUNTIME = """
import sys, numpy as np
from onnxruntime import quantization as q
model, output, samples, name, _ = sys.argv[1:]
class Reader(q.CalibrationDataReader):
    left = iter(np.load(samples))
    def get_next(self):
        return next(({name: x} for x in self.left), None)
types = dict.fromkeys(["activation_type", "weight_type"], q.QuantType.QUInt8)
q.quantize_static(model, output, Reader(), per_channel=True, **types)
"""
PEERS = {"tflite": ("Google", _GOOGLE), "onnx": ("ONNX Runtime", _ONNX_RUNTIME)}


def draw(feed, seed):
    random, shape = np.random.default_rng(seed), feed["shape"]
    low, high = feed.get("range") or (0, 1)
    if len(shape) != 4 or shape[3] not in (1, 3):
        return random.uniform(low, high, (COUNT, *shape)).astype("float32")
    mode = "L" if shape[3] == 1 else "RGB"
    photos = [Image.fromarray(pixels).convert(mode) for pixels in load_sample_images().images]
    crops = []
    for number in range(COUNT * shape[0]):
        photo = photos[number % len(photos)]
        side = int(min(photo.size) * random.uniform(0.3, 1))
        left, top = (int(random.integers(size - side + 1)) for size in photo.size)
        crops.append(photo.resize((shape[2], shape[1]), box=(left, top, left + side, top + side)))
    pixels = np.stack(crops).reshape(COUNT, *shape)
    return (low + (high - low) * (pixels / 255)).astype("float32")


def results(path, trial):
    session = runtimes.load(path, threads=1, guarded=False)
    (name,) = session.inputs
    return np.stack([session.run({name: x})[0] for x in trial]).astype(float)


def compare(folder, target, args, scratch):
    """Our figures and the peer's: decibels, kilobytes, seconds to convert, milliseconds to run."""
    spec = json.loads((folder / "case.json").read_text())
    ((name, feed),) = spec["inputs"].items()
    outputs, model, samples = (
        ",".join(spec["outputs"]),
        folder / "model.pb",
        scratch / "samples.npy",
    )
    np.save(samples, draw(feed, seed=0))
    convert = [*MOCO, "convert", model, f"--inputs={name}{feed['shape']}", f"--outputs={outputs}"]
    convert += [f"--fix={key}={value}" for key, value in spec.get("fix", {}).items()]
    exact, ours, theirs = scratch / "float.onnx", *(scratch / f"{n}.{target}" for n in "ab")
    assert measure([*convert, "-o", exact])
    source = exact if target == "onnx" else model
    costs = [
        measure([*convert, "-o", ours, f"--calibrate={samples}"]),
        measure([args.peers, "-c", PEERS[target][1], source, theirs, samples, name, outputs]),
    ]
    assert costs[0]
    if costs[1] is None:
        return None
    trial = draw(feed, seed=1)
    want = results(exact, trial)
    noises = [np.sum((results(path, trial) - want) ** 2) for path in (ours, theirs)]
    return [
        [10 * np.log10(np.sum(want**2) / noise) for noise in noises],
        [path.stat().st_size / 1000 for path in (ours, theirs)],
        [cost.seconds for cost in costs],
        race(load(ours, trial[0])[0], load(theirs, trial[0])[0], args.seconds)[:2],
    ]


def main():
    parser = command_line(__doc__)
    parser.add_argument("--target", choices=PEERS, action="append")
    parser.add_argument("--seconds", type=float, default=1, help="for each race")
    args = parser.parse_args()
    names = args.names or CNNS
    folders = [Path(n) if Path(n).is_dir() else networks([n])[0].folder for n in names]
    for target in args.target or PEERS:
        print_heading(
            f"{target}: moco / {PEERS[target][0]}", "dB", "KB", "s to convert", "ms to run"
        )
        rows = []
        for folder in folders:
            with tempfile.TemporaryDirectory() as scratch:
                row = compare(folder, target, args, Path(scratch))
            if row is None:
                print(f"{folder.name}: the peer fails", file=sys.stderr)
                continue
            rows.append(row)
            formats = (".1f", ".0f", ".1f", ".3g")
            cells = (f"{x:{f}} / {y:{f}}" for (x, y), f in zip(row, formats, strict=True))
            print_row(folder.name, *cells)
        leads, *others = zip(*rows, strict=True)
        ratios = (f"**{geometric_mean(x / y for x, y in column):.2f}**" for column in others)
        print_row(
            "**mean lead, and ratios**", f"**{fmean(x - y for x, y in leads):+.1f}**", *ratios
        )
        print()


if __name__ == "__main__":
    main()
