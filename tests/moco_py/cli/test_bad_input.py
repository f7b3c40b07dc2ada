"""Each fault gets a few lines that name it and the next step, status 1, and harms no file."""

import os

import numpy as np
import pytest

from tests.support.command import DIGITS, const, fails, node, placeholder, process, succeeds

X = placeholder("x", 2, 3)
RELU = X + node("y", "Relu", "x")
FOUR_GIGABYTES = "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))"

FAULTS = {
    "empty": ("", "is empty"),
    "blank": ("\ufeff \r\n", "is empty"),
    "truncated": (DIGITS.read_bytes()[:9000], "truncated"),
    "truncated text": (RELU[:-12], "not a text GraphDef: line"),
    "noise": (np.random.default_rng(0).bytes(500), "not a GraphDef"),
    "lfs": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    "saved model": (b"\x08\x01\x12\x02\x0a\x00", "holds no nodes"),
    "web page": ("\n<!DOCTYPE html>\n<html>", "a web page"),
    "utf-16": (RELU.encode("utf-16"), "save it as UTF-8"),
    "variable": (
        node("w", "VariableV2", dtype="type: DT_FLOAT") + X + node("y", "Mul", "x", "w"),
        "not frozen",
    ),
    "cycle": (
        X + node("a", "Mul", "x", "b") + node("b", "Neg", "a") + node("y", "Neg", "b"),
        "cycle",
    ),
    "dangling": (node("y", "Relu", "xx") + X, "Relu 'y' reads 'xx', which is not in the graph"),
    "duplicate": (RELU + node("y", "Neg", "x"), "two nodes are named 'y' (Relu and Neg)"),
    "no such port": (X + node("y", "Relu", "x:2"), "'x:2'"),
    "clash": (X + const("c", [4], "float_val: 1") + node("y", "Mul", "x", "c"), "[2,3] and [4]"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_model(write, tmp_path, fault):
    content, cause = FAULTS[fault]
    output = write("out.onnx", "precious")
    message = fails("convert", write("model.pb", content), "-o", output)
    assert cause in message
    assert "\nhint: " in message
    assert output.read_text() == "precious"
    assert sorted(os.listdir(tmp_path)) == ["model.pb", "out.onnx"]


@pytest.mark.parametrize(
    ("suffix", "name"),
    [("onnx", "ONNX"), ("tflite", "TFLite"), ("circle", "Circle"), ("canon", "canonical")],
)
def test_a_model_in_another_format(tmp_path, suffix, name):
    succeeds("convert", DIGITS, "-o", tmp_path / f"m.{suffix}")
    assert name in fails("convert", (tmp_path / f"m.{suffix}").rename(tmp_path / "m.pb"))


def test_wrong_paths_and_names(tmp_path):
    assert "No such file" in fails("convert", tmp_path / "absent.pb")
    assert "is a folder" in fails("convert", tmp_path)
    assert "create the folder" in fails("convert", DIGITS, "-o", tmp_path / "absent" / "m.onnx")
    assert "did you mean 'digit'?" in fails("convert", DIGITS, "--outputs=digits:0")
    assert "did you mean 'image'?" in fails("convert", DIGITS, "--inputs=Image[1,8,8,1]")


@pytest.mark.parametrize(
    "saved",
    [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n"), lambda t: f"\n\n  {t}\n \n"],
)
def test_text_converts_however_it_was_saved(write, saved):
    assert succeeds("convert", write("m.pb", saved(RELU))) == succeeds(
        "convert", write("m.pbtxt", RELU)
    )


@pytest.mark.parametrize("suffix", ["canon", "onnx", "tflite"])
def test_a_full_disk_harms_nothing(write, tmp_path, suffix):
    output = write(f"out.{suffix}", "precious")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    result = process(
        "convert", DIGITS, "-o", output, prelude=full, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert result.status == 1
    assert f"cannot write '{output}'" in result.err
    assert (output.read_text(), os.listdir(tmp_path)) == ("precious", [output.name])


@pytest.mark.parametrize("suffix", ["canon", "onnx", "tflite"])
@pytest.mark.parametrize(("size", "status"), [(1 << 40, 1), (1 << 30, 0)])
def test_a_tiny_file_with_a_huge_constant_ends_soon(write, tmp_path, suffix, size, status):
    huge = const("c", [size], "float_val: 2") + node("root", "Sqrt", "c")
    model = write("m.pbtxt", placeholder("x", 1) + huge + node("y", "Mul", "x", "root"))
    result = process("convert", model, "-o", tmp_path / f"m.{suffix}", prelude=FOUR_GIGABYTES)
    assert result.status == status or "cannot be written" in result.err, result.err
    assert "out of memory" not in result.err
    assert all(path.stat().st_size < 10_000 for path in tmp_path.iterdir())


def test_bad_feeds(tmp_path, write):
    model = tmp_path / "m.canon"
    succeeds("convert", DIGITS, "-o", model)

    def run(**feeds):
        np.savez(tmp_path / "in.npz", **feeds)
        return fails("run", model, f"--feeds={tmp_path / 'in.npz'}")

    assert "'image:0' (f32[image_0,8,8,1]) is not fed" in run()
    assert "did you mean 'image:0'?" in run(images=np.zeros((1, 8, 8, 1)))
    assert "but is fed float64[8,8]" in run(image=np.zeros((8, 8)))
    assert "not an .npz file" in fails("run", model, f"--feeds={write('in.npz', 'text')}")
    assert "not a converted file\nhint: convert it first" in fails("run", DIGITS)
    assert "not a .onnx file" in fails("run", write("m.onnx", ""))
