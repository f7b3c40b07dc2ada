"""A .canon or text file as the input of `moco convert`."""

from pathlib import Path

import numpy as np
import pytest

import moco_py
from canonical import runtimes
from tests.support.command import DIGITS, TESTDATA, fails, moco, succeeds

FEEDS = DIGITS.with_name("feeds.npz")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(*flags, name="m.canon"):
    succeeds("convert", DIGITS, "--outputs=probabilities", "-o", name, *flags)
    return name


@pytest.mark.parametrize("name", ["m.canon", "m.txt"])
@pytest.mark.parametrize("stage", ["import", "infer", "canonicalize"])
def test_an_unfinished_graph_gives_the_same_file_as_the_model(name, stage):
    source = stored(f"--stop_after={stage}", "--rename=image=x", name=name)
    succeeds("convert", source, "-o", "resumed.onnx", "--mean=image[2]")
    direct = stored("--rename=image=x", "--mean=image[2]", name="direct.onnx")
    assert Path("resumed.onnx").read_bytes() == Path(direct).read_bytes()


def test_between_canonical_formats_nothing_changes():
    succeeds("convert", stored("--plain_names", "--mean=3"), "-o", "m.txt")
    succeeds("convert", "m.txt", "-o", "again.canon", "--mean=3")
    assert Path("again.canon").read_bytes() == Path("m.canon").read_bytes()


@pytest.mark.parametrize(
    ("earlier", "later", "output"),
    [
        ("--plain_names --std=2", "--mean=0.5 --batch=3", "m.onnx"),
        ("--mean=0.5 --batch=2", "--mean=0.5 --batch=4 --rename=image=x", "m.tflite"),
        ("--nooptimize", "--optimize --compress_weights_to_half", "m.onnx"),
    ],
)
def test_knobs_add_to_those_of_the_file_and_it_still_verifies(earlier, later, output):
    succeeds("convert", stored(*earlier.split()), "-o", output, *later.split())
    assert moco_py.verify(DIGITS, output).matches
    direct = stored(*earlier.split(), *later.split(), name=f"direct{Path(output).suffix}")
    resumed, wanted = (runtimes.load(Path(path)) for path in (output, direct))
    resumed.notes.pop("old_batch", None)  # Only the file had a fixed one.
    assert (resumed.inputs, resumed.notes) == (wanted.inputs, wanted.notes)


def test_a_runtime_gets_its_own_edits():
    succeeds("convert", DIGITS, "-o", "m.canon")
    succeeds("convert", "m.canon", "-o", "m.tflite", "--runtime=micro")
    file = runtimes.load(Path("m.tflite"))
    (digit,) = file.run({"image:0": np.load(FEEDS)["image:0"][7:8]})
    assert (digit.dtype, digit.tolist()) == (np.int32, [7])


def test_it_is_calibrated_like_the_model():
    flags = f"--calibrate={FEEDS}", "--io_type=int8"
    succeeds("convert", stored(), "-o", "m.tflite", *flags)
    file = runtimes.load(Path("m.tflite"))
    assert file.native.get_input_details()[0]["dtype"] == np.int8
    assert file.run(dict(np.load(FEEDS)))[0].argmax(1).tolist() == list(range(10))


def test_a_calibrated_file_gets_integer_ends_for_its_new_format():
    succeeds(
        "convert",
        stored(f"--calibrate={FEEDS}", "--io_type=int8"),
        "-o",
        "m.tflite",
        "--io_type=uint8",
    )
    file = runtimes.load(Path("m.tflite"))
    assert file.native.get_input_details()[0]["dtype"] == np.uint8
    assert file.run(dict(np.load(FEEDS)))[0].argmax(1).tolist() == list(range(10))


@pytest.mark.parametrize("name", ["version1.canon", "version1.txt", "version2_state.canon"])
def test_files_of_every_version_convert(name):
    succeeds("convert", TESTDATA / "formats" / name, "-o", "m.onnx")
    wanted = runtimes.load(TESTDATA / "formats" / name)
    assert runtimes.load(Path("m.onnx")).outputs == wanted.outputs


@pytest.mark.parametrize(
    ("earlier", "flag", "cause"),
    [
        *(
            ("", flag, f"{flag.partition('=')[0]} applies only to a TensorFlow model")
            for flag in ("--inputs=a", "--outputs=a", "--fix=a=1", "--signature=a", "--tags=")
        ),
        ("", "--verify", "--verify needs the TensorFlow model"),
        ("", "--report=r.html", "--report needs the TensorFlow model"),
        ("", "--stop_after=infer", "past that stage"),
        ("--mean=1", "--mean=2", "was made with --mean"),
        ("--mean=1", "--std=2", "--std cannot follow the --mean"),
        ("--quantize_weights", "--noquantize_weights", "was made with --quantize_weights"),
        ("--quantize_weights", f"--calibrate={FEEDS}", "needs float32 weights"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused_by_name(earlier, flag, cause):
    assert cause in fails("convert", stored(*earlier.split()), "-o", "n.canon", flag, status=2)


def test_turning_a_pass_off_is_said_to_come_too_late():
    assert "--nofuse_pad undoes none" in moco("convert", stored(), "--nofuse_pad").err


def test_text_may_be_saved_anyhow(write):
    text = Path(stored(name="m.txt")).read_text()
    saved = write("saved.txt", "\ufeff\r\n# mine\r\n" + text.replace("\n", "\r\n"))
    assert succeeds("convert", saved) == succeeds("convert", "m.txt")
