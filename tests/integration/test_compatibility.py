"""The flags, knob names and JSON keys of the first release are still there, and mean the same."""

import importlib
import json

import pytest

from canonical.rewrite.knobs import find_knob
from tests.support.command import DIGITS, TESTDATA, succeeds

MODEL_FLAGS = "--inputs=x --outputs=y --fix=a=1 --info=i --customop=c --signature=s"
VERIFY_FLAGS = "--feeds=f.npz --tolerance=0.1 --seed=1"
COMMAND_LINES = {
    "convert": f"m.pb -o a.onnx --output=b.onnx {MODEL_FLAGS} {VERIFY_FLAGS} --opset=17 "
    "--inputs_as_nchw=x --outputs_as_nchw=y --stop_after=infer --stats=s.json --report=r.html "
    "--verify -v --verbose",
    "inspect": f"m.pb --json {MODEL_FLAGS}",
    "run": "m.canon --feeds=f.npz -o a.npz --output=b.npz",
    "verify": f"m.pb m.onnx {VERIFY_FLAGS} --signature=s",
    "golden": f"check . {MODEL_FLAGS}",
    "knobs": "--json",
    "ops": "--json",
}


def parse(command, *words):
    return importlib.import_module(f"moco_py.cli.{command}").parser().parse(words)


@pytest.mark.parametrize("command", COMMAND_LINES)
def test_every_flag_is_still_taken(command):
    words = COMMAND_LINES[command].split()
    arguments = parse(command, *words)
    for flag in (word[2:].partition("=")[0] for word in words if word.startswith("--")):
        assert getattr(arguments, flag), flag


def test_every_spelling_of_a_knob_still_names_that_knob():
    """Each line of the file has a knob's name, its flag and its aliases."""
    for line in (TESTDATA / "formats" / "knobs1.txt").read_text("utf-8").splitlines():
        name, flag, *aliases = line.split()
        assert {find_knob(spelling).name for spelling in (name, flag, *aliases)} == {name}
        assert f"--{find_knob(name).flag}" == flag
        knobs = parse("convert", "m.pb", flag.replace("--", "--no")).knobs
        assert list(knobs) == [name]
        assert not knobs[name]


def test_inspect_still_gives_every_key(tmp_path):
    def keys(path):
        return json.loads(succeeds("inspect", path, "--json")).keys()

    succeeds("convert", DIGITS, "-o", tmp_path / "m.canon")
    common = {"inputs", "outputs", "ops"}
    assert keys(DIGITS) >= common | {"training_flags", "unconvertible", "hints", "command"}
    assert keys(tmp_path / "m.canon") >= common | {"parameters", "notes"}
