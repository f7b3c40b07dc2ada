"""Flags, paths, sizes and files at their edges get an error of their own, never a traceback."""

import os
import random

import numpy as np
import pytest

from tests.support.command import const, fails, moco, node, placeholder, succeeds

X = placeholder("x", -1, -1)
RELU = X + node("y", "Relu", "x")
FLATTENED = X + const("s", [1], "int_val: -1", "DT_INT32") + node("y", "Reshape", "x", "s")
TILED = X + const("s", [2], "int_val: 70000", "DT_INT32") + node("t", "Tile", "x", "s")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    succeeds("convert", write("m.pbtxt", RELU), "-o", "m.canon")
    np.savez("feeds.npz", x=np.ones((2, 2)))


@pytest.mark.parametrize("flag", ["--nofuse_pad=1", "--nofuse_pad=", "--nobatch=4"])
def test_a_negated_knob_takes_no_value(flag):
    assert "takes no value" in fails("convert", "m.pbtxt", flag, status=2)


@pytest.mark.parametrize("path", ["loop.onnx", "loop.onnx/m.onnx", "m" * 300 + ".onnx"], ids=len)
def test_a_path_that_leads_nowhere(path):
    os.symlink("loop.onnx", "loop.onnx")
    for flag in ("output", "stats", "report"):
        assert "cannot write" in fails("convert", "m.pbtxt", f"--{flag}={path}")
    assert "cannot write" in fails("run", "m.canon", "--feeds=feeds.npz", "-o", path)
    for command in ("convert", "inspect", "run"):
        assert "cannot read" in fails(command, path)
    assert "cannot read" in fails("convert", "m.pbtxt", f"--flagfile={path}", status=2)
    assert "no TensorFlow model" in fails("golden", "check", path)
    assert sorted(os.listdir()) == ["feeds.npz", "loop.onnx", "m.canon", "m.pbtxt"]


def test_a_flag_file_that_is_not_text(write):
    flags = write("flags", "--stats=a\0b")
    assert "not text" in fails("convert", "m.pbtxt", f"--flagfile={flags}", status=2)


@pytest.mark.parametrize("suffix", ["tflite", "circle"])
@pytest.mark.parametrize(
    ("model", "sizes", "culprit"),
    [
        (RELU, "3000000000,1", "'x:0' is f32[3000000000,1]"),
        (FLATTENED, "70000,70000", "'x:0' is f32[70000,70000]"),
        (TILED, "1,1", "'t' is f32[70000,70000]"),
    ],
    ids=["size", "product", "result"],
)
def test_a_tensor_too_large_for_a_flatbuffer_fits_the_others(write, model, sizes, culprit, suffix):
    words = ("convert", write("m.pbtxt", model), f"--inputs=x[{sizes}]", "-o")
    assert culprit in fails(*words, f"m.{suffix}")
    succeeds(*words, "m.onnx")
    succeeds(*words, "m.canon")


@pytest.mark.parametrize(
    ("model", "sizes", "cause"),
    [
        (X + node("y", "Shape", "x"), "3000000000,1", "3000000000"),
        (X + node("y", "Size", "x"), "70000,70000", "4900000000"),
        (FLATTENED, "9999999999,9999999999", "no memory can hold"),
        (
            TILED + FLATTENED.replace(X, "").replace('"s"', '"n"').replace('"x"', '"t"'),
            "70000,70000",
            "too large",
        ),
    ],
    ids=["shape", "size", "input", "result"],
)
def test_a_size_beyond_its_integer(write, model, sizes, cause):
    assert cause in fails(
        "convert", write("m.pbtxt", model), f"--inputs=x[{sizes}]", "-o", "m.onnx"
    )


def test_a_fixed_value_with_too_many_axes(write):
    model = write("m.pbtxt", RELU.replace(X, node("x", "Placeholder", dtype="type: DT_FLOAT")))
    assert "over 32 axes" in fails("convert", model, f"--fix=x={'[' * 40}1{']' * 40}")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_feeds_are_refused_or_read_right(tmp_path, write, save):
    save("feeds.npz", x=np.array([[1.0, -2.0]]))
    data, rng = (tmp_path / "feeds.npz").read_bytes(), random.Random(0)
    right, refused = succeeds("run", "m.canon", "--feeds=feeds.npz"), 0
    for position in range(len(data)):
        for byte in (9, rng.randrange(256)):
            write("feeds.npz", data[:position] + bytes([byte]) + data[position + 1 :])
            result = moco("run", "m.canon", "--feeds=feeds.npz")
            assert result[:2] in ((0, right), (1, "")), result.err
            refused += result.status
    assert refused > len(data) / 2
