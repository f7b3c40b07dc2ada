"""Each command's --help groups its flags, explains them in sentences, and has examples that run."""

import importlib
import shlex
import shutil

import pytest

from moco_py.cli import COMMANDS
from tests.support.command import DIGITS, succeeds


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_run(command, tmp_path, monkeypatch):
    shutil.copytree(DIGITS.parent, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    lines = succeeds(command, "--help").partition("\nexamples:\n")[2].splitlines()
    examples = list(map(shlex.split, lines))
    assert ["moco", command] in [words[:2] for words in examples]
    for words in examples:
        succeeds(*words[1:])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_a_group_and_has_a_sentence(command):
    shown = succeeds(command, "--help")
    assert "\noptions:" not in shown
    assert max(map(len, shown.splitlines())) <= 100
    parser = importlib.import_module(f"moco_py.cli.{command}").parser()
    texts = [parser.description, *(action.help for action in parser._actions)]
    for text in set(texts) - {"==SUPPRESS=="}:
        assert text[0].isupper() and text.endswith("."), text
