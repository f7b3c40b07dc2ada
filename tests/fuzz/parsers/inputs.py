"""For each parser, the sound files that it starts from, and the ways in which they are damaged."""

import fnmatch
import functools
import io
import random
import shutil
from typing import NamedTuple

import numpy as np
from google.protobuf import text_format

from moco_py.reader.schema import GraphDef, container_class
from tests.fuzz.parsers.damage import archives, canon_files, checkpoints
from tests.fuzz.parsers.damage.json_values import damage_json
from tests.fuzz.parsers.damage.messages import damage_message
from tests.fuzz.parsers.damage.raw import damage_bytes, damage_words
from tests.support.command import DIGITS, TESTDATA, dims, node, placeholder


class Input(NamedTuple):
    # By its path in the folder in which the command runs, each file's bytes.
    files: dict[str, bytes]
    # The model's path, and any flags.
    words: list[str]


@functools.cache
def saved(name, model="", *flags):
    """One of the models that make_seeds.py has saved."""
    folder = TESTDATA / "parsers" / name
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {f"m/{path.relative_to(folder)}": path.read_bytes() for path in paths}
    return Input(files, [f"m/{model}", *flags])


def copy_of(name, folder):
    return shutil.copytree(TESTDATA / "parsers" / name, folder / name)


def single(name, data):
    return Input({name: data}, [name])


def in_file(pattern, *damages):
    """Damages one of the files whose paths match."""

    def damage(given, rng):
        name = rng.choice(fnmatch.filter(given.files, pattern))
        given.files[name] = rng.choice(damages)(given.files[name], rng)

    return damage


def fields_of(message_class, within=""):
    return functools.partial(damage_message, message_class, within=within)


def packed(pack):
    def damage(given, rng):
        archive = pack(given.files, rng)
        given.files.clear()
        given.files["archive"], given.words[0] = archive, "archive"

    return damage


def stored_tensor(given, rng):
    checkpoints.damage_stored_tensor(given.files, rng)


def _pitfalls():
    return [path.read_bytes() for path in sorted(TESTDATA.glob("pitfalls/*/model.pb"))]


def _as_text(graph_def):
    return text_format.MessageToBytes(GraphDef.FromString(graph_def))


def _goldens():
    """Those that lack no weights."""
    paths = sorted(TESTDATA.glob("golden/*.golden.txt"))
    return [path for path in paths if b"]@" not in path.read_bytes()]


def _with_feeds(golden):
    """A loop is never run, since a damaged one may well be endless."""
    given = single("m.txt", golden.read_bytes())
    if b"While(" not in given.files["m.txt"]:
        with np.load(golden.with_suffix(".npz")) as arrays, io.BytesIO() as feeds:
            inputs = [name for name in arrays if name.startswith("input ")]
            np.savez(feeds, **{name.removeprefix("input "): arrays[name] for name in inputs})
            given.files["feeds.npz"] = feeds.getvalue()
    return given


def _with_side_file(flag, name, text):
    graph = placeholder("in/x", -1, 2) + node("my/op", "Mine", "in/x", T="type: DT_FLOAT", k="i: 3")
    graph += node("relu", "Relu", "in/x")
    return Input({"m.pbtxt": graph.encode(), name: text.encode()}, ["m.pbtxt", f"--{flag}={name}"])


_INFO = "input, in/x:0, TF_FLOAT, [3, 2]\noutput, relu:0, TF_FLOAT, [3, 2]\n"
_CUSTOM_OP = f"""custom_op {{ name: "my/op" op: "Mine"
  attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
  attr {{ key: "output_shape" value {{ shape {{ {dims(1, 8)} }} }} }} }}"""
_FLAGS = "# Ends\n--inputs=in/x:0[n,2]\n--outputs='relu'\n--nofuse_pad\n"

SavedModel = container_class("SavedModel")
TF2 = [saved("functions"), saved("without_signatures"), saved("tables")]
PARTITIONED = saved("partitioned", "m.meta", "--outputs=y")
OLD_FORMAT = saved("old_format", "m.meta", "--outputs=y")
TWO_CHECKPOINTS = saved("two_checkpoints", "", "--outputs=y")
COLUMNS = saved("columns", "model.pb", "--outputs=y")
TFJS = [saved("tfjs_quantized"), saved("tfjs_fused")]
TO_PACK = [saved("without_signatures"), saved("tfjs_fused"), TWO_CHECKPOINTS, COLUMNS]
CANON = [single("m.canon", f.read_bytes()) for f in sorted(TESTDATA.glob("formats/*2*.canon"))]
TEXT_FORMS = [
    single("m.txt", f.read_bytes()) for f in sorted(TESTDATA.glob("formats/version*.txt"))
]

# By parser: the sound inputs, and then the ways to damage one.
PARSERS = {
    "bundle index": (
        [*TF2, saved("tf1"), PARTITIONED],
        in_file("*.index", *[checkpoints.damage_index] * 9, damage_bytes),
    ),
    "stored objects": (TF2, stored_tensor),
    "old checkpoint": (
        [OLD_FORMAT],
        in_file("*-of-*", *[checkpoints.damage_old_format] * 9, damage_bytes),
    ),
    "checkpoint file": ([TWO_CHECKPOINTS], in_file("*/checkpoint", damage_words, damage_bytes)),
    ".meta": (
        [PARTITIONED, OLD_FORMAT, TWO_CHECKPOINTS],
        in_file("*.meta", *[fields_of(container_class("MetaGraphDef"))] * 9, damage_bytes),
    ),
    "SavedModel": (
        [*TF2, saved("tf1")],
        in_file("*.pb", fields_of(SavedModel), fields_of(SavedModel, "node"), damage_bytes),
    ),
    "object graph": (TF2, in_file("*.pb", fields_of(SavedModel, "object_graph_def"))),
    "TF.js": (TFJS, in_file("*.json", *[damage_json] * 9, damage_words)),
    "zip": (TO_PACK, packed(archives.damaged_zip)),
    "tar": (TO_PACK, packed(archives.damaged_tar)),
    "vocabulary": (
        [saved("tables"), COLUMNS, COLUMNS],
        in_file("*.txt", damage_words, damage_bytes),
    ),
    "table ops": ([COLUMNS], in_file("*.pb", fields_of(GraphDef))),
    ".canon": (
        CANON,
        in_file("*", *[canon_files.damage_contents] * 2, canon_files.damage_header, damage_bytes),
    ),
    "text form": (
        [*TEXT_FORMS * 5, *map(_with_feeds, _goldens())],
        in_file("*.txt", damage_words, canon_files.damage_attribute),
    ),
    "GraphDef": (
        [single("m.pb", data) for data in (*_pitfalls(), DIGITS.read_bytes())],
        in_file("*", fields_of(GraphDef), damage_bytes),
    ),
    "text GraphDef": (
        [single("m.pbtxt", _as_text(data)) for data in _pitfalls() if len(data) < 2000],
        in_file("*", damage_words),
    ),
    "side files": (
        [
            _with_side_file("info", "side.info", _INFO),
            _with_side_file("customop", "side.conf", _CUSTOM_OP),
            _with_side_file("flagfile", "side.flags", _FLAGS),
        ],
        in_file("side.*", damage_words),
    ),
}


def commands_for(given):
    if "feeds.npz" in given.files:
        return [["run", *given.words, "--feeds=feeds.npz"]]
    if given.words[0].endswith((".canon", ".txt")):
        return [["inspect", *given.words]]
    outputs = ("out.canon", "out.onnx", "out.tflite")
    return [*(["convert", *given.words, "-o", o] for o in outputs), ["inspect", *given.words]]


def damaged_input(parser, number):
    """The files, and the command that reads them."""
    rng = random.Random(f"{parser} {number}")
    sound, damage = PARSERS[parser]
    chosen = rng.choice(sound)
    given = Input(dict(chosen.files), list(chosen.words))
    damage(given, rng)
    return given.files, rng.choice(commands_for(given))
