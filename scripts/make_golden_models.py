"""Writes the small models in testdata/golden: one for each recipe of the fuzzer, each chosen so
that as many passes as possible fire on it, and one for each remaining family of ops.

Run it from the project's root as `python -m scripts.make_golden_models`, then `make goldens`.
"""

from pathlib import Path

import tensorflow as tf

from canonical.rewrite.knobs import KNOBS
from tests.fuzz import engine
from tests.fuzz.draw import RECIPES
from tests.harness import floats, ints, trace, weights

FOLDER = Path("testdata/golden")
SEEDS = range(40)

FAMILIES = {
    "special_functions": (lambda x: tf.math.lgamma(x + 2) * tf.atan(x), floats(4)),
    "bitwise": (lambda n: tf.bitwise.left_shift(n, 3) ^ n, ints(4)),
    "segments": (lambda x: tf.math.unsorted_segment_max(x, [1, 0, 1], 2), floats(3, 2)),
    "diagonals": (lambda x: tf.linalg.band_part(x, 1, 0) + tf.eye(3), floats(3, 3)),
    "linear_algebra": (lambda x: tf.linalg.inv(x + 4 * tf.eye(3)), floats(3, 3)),
    "fourier": (lambda x: tf.abs(tf.signal.rfft(x)), floats(2, 8)),
    "boxes": (lambda x: tf.image.non_max_suppression(x, x[:, 0], 3), floats(6, 4)),
    "colours": (lambda x: tf.image.rgb_to_hsv(tf.sigmoid(x)), floats(2, 2, 3)),
    "volumes": (
        lambda x: tf.nn.conv3d(x, weights(2, 2, 2, 1, 2), [1] * 5, "SAME"),
        floats(1, 3, 3, 3, 1),
    ),
    "fake_quant": (
        lambda x: tf.quantization.fake_quant_with_min_max_args(x, -1, 2) @ weights(3, 2),
        floats(2, 3),
    ),
}


def save(name, model, flags=()):
    sizes = {n: ",".join(str(size or "?") for size in shape) for n, shape in model.inputs.items()}
    inputs = ",".join(f"{n}[{listed}]" for n, listed in sizes.items())
    lines = [f"--inputs={inputs}", f"--outputs={','.join(model.outputs)}", *flags]
    graph_def = model.graph_def
    graph_def.ClearField("debug_info")
    (FOLDER / f"{name}.pb").write_bytes(graph_def.SerializeToString(deterministic=True))
    (FOLDER / f"{name}.flags").write_text("\n".join(lines) + "\n")


def candidates(recipe, knobs):
    for seed in SEEDS:
        model, inner = engine.grow(engine.Plan(seed, ((recipe, seed),), ()))
        if len(inner) > len(model.inputs) and engine.reference(model, inner):
            yield model, set(model.convert(**knobs).rewrites)


def main():
    FOLDER.mkdir(exist_ok=True)
    for name, (build, feed) in FAMILIES.items():
        save(name, trace(build, feed))
    optional = dict.fromkeys(engine.exact_passes(), True)
    covered = set()
    for recipe in RECIPES:
        found = [(*pair, False) for pair in candidates(recipe, {})]
        found += [(*pair, True) for pair in candidates(recipe, optional)]
        for number in range(1, len(found)):
            model, fired, forced = max(
                found, key=lambda c: (c[1] > covered & c[1], not c[2], len(c[1] - covered))
            )
            if number > 1 and fired <= covered:
                break
            flags = [f"--{KNOBS[name].flag}" for name in sorted(fired)] if forced else []
            save(f"{recipe}_{number}", model, flags)
            covered |= fired
    print("no golden model for:", ", ".join(name for name in optional if name not in covered))


if __name__ == "__main__":
    main()
