"""What a plain conversion does not use, it does not import. Nor does it linger at its end."""

import shutil
import subprocess
import sys

import pytest

from tests.support.command import DIGITS, ROOT, process

LIBRARIES = "tensorflow onnx rich absl ai_edge_litert safetensors decimal logging dataclasses"
# Each stands for all the modules within it too.
CANONICAL = """
    calibration runtimes report analysis.calibration_figures passes.optional passes.expand
    passes.precision passes.interface.batch_size passes.interface.preprocessing
    passes.quantization.commutation passes.quantization.io_type formats.text.parser
    formats.tflite.tailoring formats.tflite.onert formats.tflite.integer_only
    formats.tflite.variables formats.tflite.dynamic_range
"""
MOCO_PY = """
    hints verification signatures inspection importer.tables importer.variables.values
    importer.control_flow.loops lowering.seeds lowering.tensor_list sources.saved_model
    sources.variables sources.archive canonicalizers.text canonicalizers.signal
"""
UNUSED = [
    *LIBRARIES.split(),
    *(f"canonical.{name}" for name in CANONICAL.split()),
    *(f"moco_py.{name}" for name in MOCO_PY.split()),
]
# Each module costs about a thousandth of a small conversion. To add one, make another lazy.
MAX_OWN_MODULES = {"canon": 240, "onnx": 290, "tflite": 285}
REPORT = "import atexit; atexit.register(lambda: print(*sys.modules))"


@pytest.mark.parametrize("suffix", MAX_OWN_MODULES)
def test_a_plain_conversion_imports_no_other_feature(suffix, tmp_path):
    result = process("convert", DIGITS, "-o", tmp_path / f"m.{suffix}", prelude=REPORT)
    loaded = result.out.split()
    assert result.status == 0 and "moco_py.pipeline" in loaded
    assert [name for name in UNUSED if name in loaded] == []
    own = [name for name in loaded if name.startswith(("canonical", "moco_py"))]
    assert len(own) <= MAX_OWN_MODULES[suffix]


def test_the_features_that_are_named_exist():
    paths = [ROOT / name.replace(".", "/") for name in UNUSED if "." in name]
    assert [path for path in paths if not (path.is_dir() or path.with_suffix(".py").exists())] == []


def command(*words):
    words = [sys.executable, "-m", "moco_py", *map(str, words)]
    return subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=120)


def test_skipping_the_teardown_loses_no_output():
    quick, usual = command("convert", DIGITS), process("convert", DIGITS)
    assert (quick.returncode, quick.stdout, quick.stderr) == usual
    assert "Conv" in quick.stdout


def test_skipping_the_teardown_leaves_no_unpacked_folder(tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "model", "gztar", DIGITS.parent, DIGITS.name)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    assert command("convert", archive, "-o", tmp_path / "m.onnx").returncode == 0
    assert list(temporary.iterdir()) == []


def test_a_file_that_a_plug_in_left_open_is_flushed(write, tmp_path):
    log = tmp_path / "log"
    plugin = write("plugin.py", f"log = open({str(log)!r}, 'w')\nlog.write('loaded')\n")
    assert command("convert", DIGITS, "--plugin", plugin).returncode == 0
    assert log.read_text() == "loaded"
