"""The TFLite file as C source."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from canonical.formats.c_array import array_name
from tests.support.command import DIGITS, TESTDATA, fails, moco, succeeds
from tests.support.exporters import X, save_module
from tests.support.runtimes import load

# It prints the array, and fails unless that is aligned.
PROGRAM = """
#include <stdint.h>
#include <stdio.h>
#include "8-bit model.v2.h"
#include "8-bit model.v2.h"

int main(void) {
  fwrite(model_8_bit_model_v2_tflite, 1, model_8_bit_model_v2_tflite_len, stdout);
  const unsigned char *volatile address = model_8_bit_model_v2_tflite;
  return (uintptr_t)address % 16 != 0;
}
"""
C, CPP = ["gcc", "-x", "c", "-std=c99"], ["g++", "-x", "c++", "-std=c++11"]


@pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("g++")), reason="needs gcc and g++")
@pytest.mark.parametrize(("for_model", "for_program"), [(C, CPP), (CPP, C)])
def test_the_compiled_array_is_the_tflite_file(tmp_path, for_model, for_program):
    for name in "8-bit model.v2.cc", "m.tflite":
        succeeds("convert", DIGITS, "-o", tmp_path / name)
    (tmp_path / "main.c").write_text(PROGRAM)

    def run(*words):
        return subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    strictly = "-Wall", "-Wextra", "-Werror", "-pedantic", "-c"
    run(*for_model, *strictly, "8-bit model.v2.cc", "-o", "model.o")
    run(*for_program, *strictly, "main.c", "-o", "main.o")
    run("g++", "main.o", "model.o", "-o", "program")
    assert run("./program") == (tmp_path / "m.tflite").read_bytes()


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("person_detect.cc", "person_detect_tflite"),
        ("int.c", "int_tflite"),
        ("__Private.cpp", "Private_tflite"),
        ('a"b\\c\n.cc', "a_b_c_tflite"),
        ("東京.cc", "model_tflite"),
    ],
)
def test_any_file_name_gives_an_identifier(file, name):
    assert array_name(Path(file)) == name


def test_verify_runs_the_array_in_tflite_micro(tmp_path):
    model, path = TESTDATA / "quantized_digits" / "digits.pb", tmp_path / "digits.cc"
    flags = "--quantized", "--io_type=int8", "--runtime=micro", "--verify"
    assert "verified: TFLite Micro" in moco("convert", model, "-o", path, *flags).err
    assert sorted(file.name for file in tmp_path.iterdir()) == ["digits.cc", "digits.h"]

    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    succeeds("verify", model, path)
    path.write_bytes(path.read_bytes()[:2000])
    assert "holds no array of bytes" in fails("verify", model, path)


def test_state_that_the_caller_carries_lies_beside_the_source(tmp_path):
    def add(module, x):
        return module.total.assign_add(tf.reduce_sum(x))

    graph = moco_py.convert(save_module(tmp_path / "saved", add, total=tf.Variable(5.0)))
    canonical.save(graph, tmp_path / "m.c", state="io")
    session = load(tmp_path / "m.c")
    totals = [session.run({"x:0": X})[0] for _ in range(2)]
    np.testing.assert_allclose(totals, [5 + X.sum(), 5 + 2 * X.sum()], rtol=1e-6)


def test_the_header_may_not_be_another_output(tmp_path):
    flags = "-o", tmp_path / "m.cc", "--stats", tmp_path / "m.h"
    assert "m.h" in fails("convert", DIGITS, *flags, status=2)
    assert not list(tmp_path.iterdir())
