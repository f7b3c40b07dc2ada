"""Several -o give the files that one -o each would, or else none."""

import json
import os
from pathlib import Path

import pytest

from moco_py import pipeline
from tests.support.command import DIGITS, TESTDATA, fails, moco, node, placeholder, succeeds

FEEDS = DIGITS.with_name("feeds.npz")
ALL = ("m.onnx", "m.tflite", "m.circle", "m.canon", "m.txt", "m.cc")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(folder, model, names, *flags):
    os.mkdir(folder)
    succeeds("convert", model, *(f"--output={folder}/{name}" for name in names), *flags)
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_as_if_apart(model, flags_by_name, *shared):
    every_flag = {flag for flags in flags_by_name.values() for flag in flags}
    apart = {}
    for name, flags in flags_by_name.items():
        apart |= written(f"only {name}", model, [name], *flags, *shared)
    assert written("together", model, flags_by_name, *every_flag, *shared) == apart


@pytest.mark.parametrize("flags", ["", "--batch=3 --mean=2 --plain_names --quantize_weights"])
def test_each_file_is_what_a_single_output_gives(flags):
    assert_as_if_apart(DIGITS, dict.fromkeys(ALL, ()), *flags.split())


def test_a_loop_is_not_shared_between_targets():
    model = TESTDATA / "formats" / "golden1" / "loop_1.pb"
    flags = f"--flagfile={model.with_suffix('.flags')}"
    assert_as_if_apart(model, dict.fromkeys(("m.tflite", "m.onnx", "m.canon"), ()), flags)


def test_each_target_is_calibrated_for_itself():
    flags = f"--calibrate={FEEDS}", "--outputs=probabilities"
    assert_as_if_apart(DIGITS, dict.fromkeys(("m.onnx", "m.tflite"), ()), *flags)


def test_a_flag_applies_to_the_formats_that_take_it():
    own = {"m.onnx": ["--opset=15", "--inputs_as_nchw=image"], "m.tflite": ["--runtime=micro"]}
    assert_as_if_apart(DIGITS, own | {"m.canon": []})
    said = moco("convert", DIGITS, "-o", "m.onnx", "-o", "m.tflite", "--runtime=micro").err
    assert "m.onnx: micro does not load this format" in said
    assert "m.tflite: micro needs fixed sizes" in said
    assert said.count("detected inputs") == 1


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--opset=15", "--opset does not apply to a .canon or .tflite file"),
        ("--runtime=tensorrt", "write .onnx for it"),
        ("--runtime=mikro", "did you mean 'micro'?"),
        ("--stop_after=infer", "only .txt and .canon"),
        ("--output=./sub/../m.tflite", "named twice"),
    ],
)
def test_a_flag_that_suits_no_output_is_refused(flag, cause):
    assert cause in fails("convert", DIGITS, "-o", "m.canon", "-o", "m.tflite", flag, status=2)


def test_the_model_is_imported_once_and_optimized_once_for_each_target(monkeypatch):
    calls = []
    for name in ("to_dialect", "optimize"):
        real = getattr(pipeline, name)
        monkeypatch.setattr(pipeline, name, lambda *a, f=real, n=name: calls.append(n) or f(*a))
    written("all", DIGITS, ALL)
    assert calls == ["to_dialect", *["optimize"] * 4]


def test_a_later_failure_leaves_no_file_and_gets_its_own_hint(write):
    model = write("m.pbtxt", placeholder("x", 2, dtype="DT_DOUBLE") + node("y", "Tanh", "x"))
    write("m.canon", "earlier")
    message = fails("convert", model, "-o", "m.canon", "-o", "m.onnx", "-o", "m.tflite")
    assert "TFLite" in message and "--convert_precision=f64:f32" in message
    assert sorted(os.listdir()) == ["m.canon", "m.pbtxt"]
    assert Path("m.canon").read_text() == "earlier"


def test_each_file_is_verified_and_one_mismatch_stops_all():
    words = "convert", DIGITS, "-o", "m.onnx", "-o", "m.tflite", "--outputs=probabilities"
    said = moco(*words, "--verify", "--compress_weights_to_half", "--tolerance=1e-9").err
    assert "no file is written, since 'm.onnx' differs" in said
    assert os.listdir() == []
    said = moco(*words, "--verify").err
    assert "verified: ONNX Runtime" in said and "verified: LiteRT" in said
    assert sorted(os.listdir()) == ["m.onnx", "m.tflite"]


def test_stats_count_each_target_apart():
    def stats(*names):
        succeeds("convert", DIGITS, *(f"--output={name}" for name in names), "--stats=s.json")
        return json.loads(Path("s.json").read_text())

    both = stats("m.onnx", "m.tflite")
    assert both["rewrites"] == stats("m.onnx")["rewrites"]
    assert both["outputs"]["m.tflite"]["rewrites"] == stats("m.tflite")["rewrites"]
