"""A module and a row of FORMATS give a format its suffix, as docs/reference/backends.md says."""

import sys

import pytest

import canonical
import moco_py
from canonical import formats
from tests.support.command import DIGITS, succeeds

MODULE = """
def write(graph, path, files, opset=None):
    with files.open(path) as file:
        file.write(f"{graph.target.name} {opset}".encode())
"""


@pytest.fixture
def add_row(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(MODULE)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    yield lambda *row: monkeypatch.setitem(formats.FORMATS, ".toy", formats.Format("toy", *row))
    sys.modules.pop("canonical.formats.toy", None)


@pytest.mark.parametrize(
    ("target", "made_for", "written_for"),
    [
        ("canon", "onnx", "onnx"),
        ("tflite", "onnx", "tflite"),
        ("toy", "canon", "canon"),
        ("toy", "tflite", "tflite"),
    ],
)
def test_save(add_row, tmp_path, target, made_for, written_for):
    add_row(target, ("opset",))
    canonical.save(moco_py.convert(DIGITS, target=made_for), tmp_path / "m.toy", opset=3)
    assert (tmp_path / "m.toy").read_text() == f"{written_for} 3"


@pytest.mark.parametrize(("target", "written_for"), [("onnx", "onnx"), ("toy", "canon")])
def test_the_command(add_row, tmp_path, target, written_for):
    add_row(target)
    succeeds("convert", DIGITS, "-o", tmp_path / "m.toy")
    assert (tmp_path / "m.toy").read_text() == f"{written_for} None"
