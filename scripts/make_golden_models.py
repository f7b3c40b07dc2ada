"""Writes the small models in testdata/golden: one for each recipe of the fuzzer, each chosen so
that as many passes as possible fire on it, and one for each remaining family of ops.

Run it from the project's root as `python -m scripts.make_golden_models`, then `make goldens`.
"""

import functools
from pathlib import Path

import tensorflow as tf

import tests.conftest  # noqa: F401 - it quiets TensorFlow
from canonical.rewrite.knobs import knob_named
from tests.fuzz.cases.case import UnfitError
from tests.fuzz.cases.frozen import FrozenCase
from tests.fuzz.feeds import ordinary
from tests.fuzz.kinds import FROZEN_RECIPES
from tests.fuzz.plans import Plan, exact_passes
from tests.support.harness import floats, ints, strings, trace, weights

FOLDER = Path("testdata/golden")
SEEDS = range(16)


def look_up(x, keys, values):
    """The table is filled on the way to the result, so the graph needs no init op."""
    values = tf.constant(values, tf.int64)
    table = tf.raw_ops.HashTableV2(key_dtype=x.dtype, value_dtype=tf.int64, shared_name="table")
    keys = tf.constant(keys, x.dtype)
    filled = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=keys, values=values)
    with tf.control_dependencies([filled]):
        default = tf.constant(0, tf.int64)
        return tf.raw_ops.LookupTableFindV2(table_handle=table, keys=x, default_value=default)


def translation(words):
    return tf.gather(["?", "chat", "café"], look_up(words, ["cat", "coffee"], [1, 2]))


def tagged_words(text):
    return "#" + tf.strings.split(tf.strings.lower(text), ",").values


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
    "integer_table": (lambda n: look_up(n, [7, -3, 10**6], [1, 2, 3]), ints(8, dtype="int64")),
    "string_table": (translation, strings(8)),
    "text": (tagged_words, strings(3)),
}


def recurrence(x, unrolled=False):
    kernel, recurrent = weights(3, 2), weights(2, 2)

    def cell(h, row):
        return tf.tanh(row @ kernel + h @ recurrent)

    if unrolled:
        return functools.reduce(cell, tf.unstack(x), tf.ones([1, 2]))
    return tf.concat([tf.scan(cell, x, tf.ones([1, 2]), reverse=way) for way in (False, True)], 2)


def padded_decoder(x):
    padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    return tf.nn.conv2d_transpose(padded, weights(3, 3, 2, 1), [1, 5, 5, 2], 1, "SAME")


def quantized_layer(x):
    def quantized(y, limit):
        return tf.quantization.fake_quant_with_min_max_args(y, -limit, limit, narrow_range=True)

    return quantized(quantized(x, 2) @ quantized(weights(3, 2), 2), 8)


IMAGE, GRID = floats(1, 3, 3, 1), [[[2, 0], [2, 1]]]
# For the passes that no recipe sets off alone: a model, its feed, and the flags it needs.
PATTERNS = {
    "where": (lambda n: tf.where(tf.cast(n, tf.bool)), ints(4)),
    "select": (lambda x: tf.where([True], x, -x), floats(3)),
    "padded_decoder": (padded_decoder, IMAGE),
    "cell_chain": (lambda x: recurrence(x, unrolled=True), floats(4, 1, 3)),
    "directions": (recurrence, floats(4, 1, 3), "--split_directions"),
    "row_scatter": (lambda x: tf.tensor_scatter_nd_update(x, GRID, -x[:1]), floats(3, 2)),
    "upsampling": (lambda x: tf.repeat(x, 2, 3), floats(1, 2, 2, 3), "--transpose_around_resize"),
    "binary": (lambda x: x @ tf.sign(weights(64, 32)), floats(1, 64), "--fuse_binary_conv"),
    "integer_layer": (quantized_layer, floats(2, 3), "--quantized"),
    "expanded_quantizers": (quantized_layer, floats(2, 3), "--expand_fake_quant"),
    "half_weights": (lambda x: x @ weights(16, 8), floats(1, 16), "--compress_weights_to_half"),
    "narrow_indices": (lambda x: tf.argmax(x, 1), floats(2, 3), "--convert_precision=i64:i32"),
    "other_batch": (lambda x: tf.reshape(x, [1, 9]) @ weights(9, 2), IMAGE, "--batch=2"),
}


def save(name, model, flags=()):
    sizes = {n: ",".join(str(size or "?") for size in shape) for n, shape in model.inputs.items()}
    inputs = ",".join(f"{n}[{listed}]" for n, listed in sizes.items())
    lines = [f"--inputs={inputs}", f"--outputs={','.join(model.outputs)}", *flags]
    graph_def = model.graph_def
    graph_def.ClearField("debug_info")
    (FOLDER / f"{name}.pb").write_bytes(graph_def.SerializeToString(deterministic=True))
    (FOLDER / f"{name}.flags").write_text("\n".join(lines) + "\n")


def candidates(recipe, optional):
    """Models of one recipe with the flags they need, and the passes that fire on them."""
    for seed in SEEDS:
        try:
            case = FrozenCase(Plan(seed, ((recipe, seed),), ()), ordinary, FOLDER)
        except UnfitError:
            continue
        model = case.model
        if len(case.inner) == len(model.inputs) or case.is_unfit():
            continue
        yield model, [], set(model.convert().rewrites)
        forced = sorted(model.convert(**optional).rewrites)
        fired = set(model.convert(**dict.fromkeys(forced, True)).rewrites)
        yield model, [f"--{knob_named(name).flag}" for name in forced], fired


def main():
    FOLDER.mkdir(exist_ok=True)
    covered = set()
    for name, (build, feed, *flags) in (FAMILIES | PATTERNS).items():
        save(name, model := trace(build, feed), flags)
        knobs = {flag[2:].partition("=")[0]: flag.partition("=")[2] or True for flag in flags}
        covered.update(model.convert(**knobs).rewrites)
    optional = dict.fromkeys(exact_passes(), True)
    for recipe in FROZEN_RECIPES:
        found = list(candidates(recipe, optional))
        for number in range(1, len(found)):
            useful = [one for one in found if one[2] - covered] or found[: number == 1]
            if not useful:
                break
            model, flags, fired = max(useful, key=lambda one: (not one[1], len(one[2] - covered)))
            save(f"{recipe}_{number}", model, flags)
            covered |= fired
    print("no golden model for:", ", ".join(name for name in optional if name not in covered))


if __name__ == "__main__":
    main()
