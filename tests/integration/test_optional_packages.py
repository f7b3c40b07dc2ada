"""What works with only the required dependencies, and what says which package it lacks."""

import sys

import pytest

from tests.support.command import DIGITS, fails, process, succeeds


def without(*packages):
    return f"sys.modules.update(dict.fromkeys({packages}))"


@pytest.mark.parametrize("suffix", ["canon", "txt", "onnx", "tflite", "circle"])
def test_converting_needs_neither_onnx_nor_ml_dtypes(suffix, tmp_path):
    output = tmp_path / f"digits.{suffix}"
    result = process("convert", DIGITS, "-o", output, prelude=without("onnx", "ml_dtypes"))
    assert output.exists(), result.err


@pytest.mark.parametrize(
    ("format", "package"),
    [("onnx", "onnxruntime"), ("tflite", "ai_edge_litert"), ("circle", "onert")],
)
def test_a_file_is_inspected_without_its_runtime_and_running_names_the_extra(
    format, package, tmp_path, monkeypatch
):
    succeeds("convert", DIGITS, "-o", output := tmp_path / f"digits.{format}")
    for name in (package, "onnx", "circle_schema"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "image:0  float32" in succeeds("inspect", output)
    hint = f"install the extra moco-tf[{format}], or: pip install {package.replace('_', '-')}\n"
    assert fails("run", output).endswith(hint)
    assert fails("verify", DIGITS, output).endswith(hint.replace("[onnx]", "[verify]"))


@pytest.mark.parametrize(
    ("format", "lacking", "extras"),
    [
        ("canon", "tensorflow is", "verify"),
        ("onnx", "tensorflow and onnxruntime are", "verify"),
        ("tflite", "tensorflow and ai-edge-litert are", "verify,tflite"),
    ],
)
def test_verify_names_all_that_it_lacks_at_once(format, lacking, extras, tmp_path, monkeypatch):
    succeeds("convert", DIGITS, "-o", output := tmp_path / f"digits.{format}")
    for name in ("tensorflow", "onnx", "onnxruntime", "ai_edge_litert"):
        monkeypatch.setitem(sys.modules, name, None)
    message = fails("verify", DIGITS, output)
    assert message.startswith(f"error: {lacking} needed to verify a conversion\n")
    assert f"moco-tf[{extras}]" in message
