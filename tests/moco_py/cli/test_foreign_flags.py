"""A flag of another converter gets an error that names ours."""

import re

import pytest
from tensorflow.lite.python import tflite_convert

from moco_py.cli import convert
from moco_py.cli.foreign_flags import FOREIGN_FLAGS
from tests.support.command import DIGITS, fails


@pytest.mark.parametrize(
    ("flag", "tool", "ours"),
    [
        ("--saved-model=folder", "tf2onnx", "moco convert MODEL"),
        ("--signature_def=serve", "tf2onnx", "--signature"),
        ("--input_shapes=1,8:1,4", "tflite_convert", "--inputs='a[1,8],b[1,4]'"),
        ("--output_array=y", "tflite_convert", "--outputs"),
        ("--compress_to_fp16", "ovc", "--compress_weights_to_half"),
        ("--input=x", "tf2onnx and ovc", "--inputs"),
    ],
)
def test_the_error_names_the_tool_and_our_flag(flag, tool, ours):
    error, *hints = fails("convert", DIGITS, flag, status=2).splitlines()
    assert error == f"error: {flag.partition('=')[0]} is a flag of {tool}, not of moco"
    assert ours in hints[-1]


def test_a_whole_command_is_answered_at_once():
    flags = "--graph_def_file", DIGITS, "--output_file=m.tflite", "--output_arrays", "digit"
    assert fails("convert", *flags, status=2).splitlines()[2:] == [
        "hint: for tflite_convert's --output_file, use -o",
        "hint: for tflite_convert's --output_arrays, use --outputs",
    ]


def test_the_tensor_names_that_ovc_takes_as_output_are_not_dropped(tmp_path):
    flags = "--output=digit", "-o", tmp_path / "m.onnx"
    assert "--outputs names tensors" in fails("convert", DIGITS, *flags, status=2)


def test_a_misspelled_flag_of_ours_is_no_foreign_one():
    assert "did you mean '--opset'?" in fails("convert", DIGITS, "--opsett=13", status=2)


def is_ours(flag):
    parser = convert.parser()
    return bool(parser._action(flag) or parser._knob(flag)[0])


def test_every_flag_that_is_named_exists_and_none_is_shadowed():
    for flags in FOREIGN_FLAGS.values():
        named = {flag for advice in flags.values() for flag in re.findall(r"--(\w+)", advice)}
        assert {flag for flag in named if not is_ours(flag)} == set()
        assert set(filter(is_ours, flags)) == set()


def test_every_flag_of_tflite_convert_is_answered():
    usage = "".join(tflite_convert._get_parser(is_v2).format_usage() for is_v2 in (False, True))
    flags = set(re.findall(r"--(\w+)", usage))
    theirs = {flag for flag in flags if not is_ours(flag)}
    assert theirs == FOREIGN_FLAGS["tflite_convert"].keys()
