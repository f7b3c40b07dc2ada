import contextlib
import json
import os
import pty
import shlex
import time

import numpy as np
import onnx
import pytest

from moco_py.cli import terminal
from tests.support.command import DIGITS, fails, moco, node, placeholder, process, succeeds

FEEDS = DIGITS.with_name("feeds.npz")
WITHOUT_TENSORFLOW = "sys.modules['tensorflow'] = None"


def has_pad(*flags):
    return " Pad(" in succeeds("convert", DIGITS, *flags)


def test_the_trained_model_reads_its_digits(tmp_path):
    result = moco("convert", DIGITS, "-o", tmp_path / "m.canon")
    assert result.err.splitlines() == [
        "detected inputs: image:0 f32[image_0,8,8,1]",
        "detected outputs: digit:0 i64[image_0]",
    ]
    succeeds("run", tmp_path / "m.canon", f"--feeds={FEEDS}", "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["digit:0"].tolist() == list(range(10))
    assert sorted(os.listdir(tmp_path)) == ["m.canon", "out.npz"]


@pytest.mark.parametrize("suffix", ["canon", "txt", "onnx", "tflite", "circle"])
def test_every_run_writes_the_same_bytes_quietly_and_without_tensorflow(tmp_path, suffix):
    for seed in "12":
        words = (
            "convert",
            DIGITS,
            "--inputs=image",
            "--outputs=digit",
            "-o",
            tmp_path / f"{seed}.{suffix}",
        )
        assert process(*words, prelude=WITHOUT_TENSORFLOW, env={"PYTHONHASHSEED": seed}) == (
            0,
            "",
            "",
        )
    assert (tmp_path / f"1.{suffix}").read_bytes() == (tmp_path / f"2.{suffix}").read_bytes()


def test_a_flag_beats_the_environment_which_beats_the_default(monkeypatch):
    assert (has_pad(), has_pad("--nofuse_pad"), has_pad("--fuse_pad=false")) == (False, True, True)
    assert (has_pad("--nooptimize"), has_pad("--nooptimize", "--fuse_pad")) == (True, False)
    default = succeeds("convert", DIGITS)
    monkeypatch.setenv("MOCO_FusePad", "0")
    monkeypatch.setenv("MOCO_HOME", "not a knob")
    assert has_pad()
    assert succeeds("convert", DIGITS, "--fuse_pad") == default


@pytest.mark.parametrize(
    "flags",
    [
        "-nofuse_pad",
        "--nofuse-pad",
        "--noFusePad",
        "--fuse_pad=false",
        "--FusePad=0",
        "--fuse_pad=f",
        "--fuse_pad --nofuse_pad",
        "--stop-after canonicalize",
        "-stop_after=canonicalize --verify=false --batch 3 --nobatch",
    ],
)
def test_every_spelling_of_a_flag_works(flags):
    assert has_pad(*flags.split())


def test_a_setting_may_come_before_the_model():
    assert "f32[3,8,8,1]" in succeeds("convert", "--batch", "3", DIGITS)


def test_a_flag_file_may_be_saved_anyhow(write):
    inner = write("inner.flags", "\ufeff--nofuse_pad \r\n")
    outer = write(
        "outer.flags", f"  # sizes\r\n\r\n--inputs='image[2,8,8,1]'\r\n--flagfile={inner}"
    )
    text = succeeds("convert", DIGITS, "--flagfile", outer)
    assert " Pad(" in text
    assert "f32[2,8,8,1]" in text
    write("inner.flags", f"--flagfile={outer}")
    assert "includes itself" in fails("convert", DIGITS, f"--flagfile={outer}", status=2)


@pytest.mark.parametrize("line", ["--outputs digit", "--outputs\tdigit", "--plain_names --verify"])
def test_a_flag_file_with_two_words_on_a_line_is_explained(line, write):
    flags = write("two.flags", line)
    assert "one flag on each line" in fails("convert", DIGITS, f"--flagfile={flags}", status=2)


def test_verify_notices_that_its_arguments_are_swapped(tmp_path):
    converted = tmp_path / "digits.onnx"
    succeeds("convert", DIGITS, "-o", converted)
    assert "the TensorFlow model first" in fails("verify", converted, DIGITS, status=2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["convrt"], "did you mean 'convert'?"),
        (["convert"], "required: MODEL"),
        (["convert", DIGITS, "out.onnx"], "unrecognized arguments: out.onnx"),
        (["convert", DIGITS, "out.onnx"], "as in: moco convert digits.pb -o "),
        (["convert", DIGITS, "--outputs", "probabilities", "digit"], "=probabilities,digit"),
        (["run"], "required: FILE"),
        (["run", "m.onnx", "feeds.npz"], "--feeds=feeds.npz"),
        (["convert", DIGITS, "-o", "m.tflite", "--runtime=litert"], "need no --runtime"),
        (["convert", DIGITS, "--fix=a=false,b=1"], "one --fix=NAME=JSON for each"),
        (["convert", DIGITS, "--nofuse_padd"], "did you mean '--nofuse_pad'?"),
        (["convert", DIGITS, "-o", "m.bin"], "end the name with one of .canon"),
        (["convert", DIGITS, "-o", "m.canon", "--opset=13"], "opset does not apply"),
        (["convert", DIGITS, "-o", "m.onnx", "--opset=7"], "13"),
        (["convert", DIGITS, "--inputs=image[1,8"], "cannot read the inputs"),
        (["convert", DIGITS, "--inputs=image[1.5]"], "cannot have the size '1.5'"),
        (["convert", DIGITS, "--fix=image"], "NAME=JSON"),
        (["convert", DIGITS, "--stop_after=lunch"], "import, infer, canonicalize"),
        (["convert", DIGITS, "--verify"], "give -o"),
        (["convert", DIGITS, "--opset=new"], "invalid int value: 'new'"),
        (["convert", DIGITS, "--opset=--"], "cannot be '--'"),
        (["convert", DIGITS, "--batch"], "expected one argument"),
        (["convert", DIGITS, "--noverify=1"], "--noverify"),
        (["convert", DIGITS, "--out=m.onnx"], "did you mean '--output'?"),
        (["convert", DIGITS, f"--stats={DIGITS}"], "would be overwritten"),
    ],
)
def test_wrong_usage_has_status_2(words, cause):
    assert cause in fails(*words, status=2)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("MOCO_FusePadd", "0", "did you mean 'FusePad'?"), ("MOCO_FusePad", "maybe", "use 0 or 1")],
)
def test_a_wrong_variable_is_an_error(monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    assert cause in fails("convert", DIGITS, status=2)


def test_stats_and_verbose_show_the_rules_that_fired(tmp_path):
    result = moco("convert", DIGITS, "-v", f"--stats={tmp_path / 's.json'}")
    stats = json.loads((tmp_path / "s.json").read_text())
    assert stats["rewrites"]["FusePad"] == 1
    assert list(stats["seconds"]) == [
        "read",
        "import",
        "infer",
        "canonicalize",
        "optimize",
        "write",
    ]
    assert "  CanonicalizeConv2D at 'net/conv2d/Conv2D'\n" in result.err
    assert "  FusePad at 'net/" in result.err


@pytest.mark.parametrize("flag", ["--inputs_as_nchw", "--inputs_as_nchw=image:0"])
def test_inputs_can_be_made_channels_first(tmp_path, flag):
    succeeds("convert", flag, DIGITS, "-o", tmp_path / "m.onnx", "--opset", "13")
    model = onnx.load(tmp_path / "m.onnx")
    assert [d.dim_value for d in model.graph.input[0].type.tensor_type.shape.dim][1:] == [1, 8, 8]
    assert model.opset_import[0].version == 13


def test_inspect_gives_a_command_that_converts(write, tmp_path, monkeypatch):
    inputs = (
        placeholder("x", -1, 3) + placeholder("keep_prob") + node("y", "RealDiv", "x", "keep_prob")
    )
    model = write("a model.pbtxt", inputs + node("label", "SerializeTensor", "y"))
    facts = json.loads(succeeds("inspect", model, "--json"))
    assert facts["inputs"] == [{"name": "x:0", "dtype": "float32", "shape": ["x_0", 3]}]
    assert facts["ops"] == {"Placeholder": 2, "SerializeTensor": 1, "RealDiv": 1}
    assert facts["training_flags"] == {"keep_prob": 1.0}
    assert [fault["op"] for fault in facts["unconvertible"]] == ["SerializeTensor"]
    assert facts["command"] in succeeds("inspect", model)
    monkeypatch.chdir(tmp_path)
    succeeds(*shlex.split(facts["command"])[1:])
    assert onnx.load("model.onnx").graph.output[0].name == "y:0"


def test_inspect_says_what_would_help(write):
    model = write("m.pbtxt", placeholder("x", 2) + node("y", "Mystery", "x"))
    assert "hints:\n  to keep it in the file, write a --plugin" in succeeds("inspect", model)


def test_inspect_reads_a_canonical_file(tmp_path):
    succeeds("convert", DIGITS, "-o", tmp_path / "m.canon")
    facts = json.loads(succeeds("inspect", tmp_path / "m.canon", "--json"))
    assert (facts["ops"]["Conv"], facts["outputs"][0]["dtype"]) == (3, "int64")


def test_the_lists_of_knobs_and_ops():
    knobs = {knob["name"]: knob for knob in json.loads(succeeds("knobs", "--json"))}
    assert (knobs["FusePad"]["default"], knobs["CompressWeightsToHalf"]["default"]) == (True, False)
    assert all(knob["help"] for knob in knobs.values())
    assert "--canonicalize_depthwise_conv2d_native" in succeeds("knobs")
    assert {"Conv2D", "Placeholder", "Switch"} <= set(succeeds("ops").split())
    assert "--inputs" in succeeds("convert", "--help")


def test_names_cannot_steer_the_terminal(write):
    model = write("m.pbtxt", node("\\033[2Jy", "Mystery"))
    assert "\x1b" not in fails("convert", model) + succeeds("inspect", model)


def test_slow_work_shows_progress_on_a_terminal(monkeypatch):
    monkeypatch.setattr(terminal, "PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    reader, writer = pty.openpty()
    os.set_blocking(reader, False)
    with open(writer, "w") as screen:
        monkeypatch.setattr("sys.stderr", screen)
        shown, deadline = b"", time.monotonic() + 30
        with terminal.progress_display() as progress, progress.stage("pondering"):
            while b"pondering" not in shown and time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    shown += os.read(reader, 4096)
    assert b"pondering" in shown


def test_a_random_op_that_stays_gets_a_warning(write):
    shape = node("shape", "Shape", "x") + node(
        "noise", "RandomUniform", "shape", dtype="type: DT_FLOAT"
    )
    model = write("m.pbtxt", placeholder("x", 3) + shape + node("y", "Mul", "x", "noise"))
    assert "warning: 'noise' draws random numbers" in moco("convert", model).err
