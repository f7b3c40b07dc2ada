"""Runs the examples of a page. The docstring of test_examples.py has the rules."""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import canonical
from moco_py.cli import DONE, FAILED, MISUSED, main
from tests.docs.pages import blocks
from tests.docs.shown_output import is_shown
from tests.support.command import ROOT, TESTDATA

# These need the network or a GPU, take minutes, or would run the tests again.
NOT_RUN = re.compile(
    r"(pip|git|make|trtexec|pytest|\.ci/run|\.venv/\S+|source|python3? -m (pip|venv))( |$)"
    r"|python3? (-m )?(benchmarks|tests|scripts)[./]"
)
ONLY_SHOWN = ("", "text", "c", "cpp", "kotlin", "json", "yaml", "toml", "diff")
FILE_NAME = re.compile(r"# ([\w/-]+\.\w+)\n")
EXCERPT = re.compile(r"# From (\S+)\n")
FAILS = re.compile(r"# fails$", re.M)
QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
SHELL_SYNTAX = re.compile(r"[|&;<>$*]")


def enter_a_new_folder(parent):
    """It looks both like the root of a clone and like testdata/digits."""
    folder = parent / "digits"
    for name in ("digits", "quantized_digits"):
        shutil.copytree(TESTDATA / name, parent / name)
    shutil.copytree(parent, parent / "testdata")
    (parent / "testdata").rename(folder / "testdata")
    os.chdir(folder)


def run_examples(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        try:
            _run_block(block, namespace)
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"in the block at line {block.line} of the page")
            raise


def _run_block(block, namespace):
    if excerpt := EXCERPT.match(block.code):
        source = (ROOT / excerpt[1]).read_text("utf-8")
        assert is_shown(source, f"…{block.code[excerpt.end() :]}…"), f"{excerpt[1]} differs"
    elif name := FILE_NAME.match(block.code):
        Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
        Path(name[1]).write_text(block.code, "utf-8")
    elif block.language == "python":
        _compare(_run_python(block.code, namespace), block.shown)
    elif block.language == "sh":
        _compare("".join(map(_run_command, _lines(block.code))), block.shown)
    elif block.language == "console":
        for entry in re.split(r"^\$ ", block.code, flags=re.M)[1:]:
            command, *shown = _lines(entry)
            _compare(_run_command(command), "\n".join(shown) or None)
    else:
        assert block.language in ONLY_SHOWN, f"write sh, console or python, not {block.language}"


def _compare(real, shown):
    assert shown is None or is_shown(real, shown), f"the page shows:\n{shown}\nbut it is:\n{real}"


def _lines(code):
    return code.replace("\\\n", " ").splitlines()


@contextlib.contextmanager
def _terminal():
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        yield out


def _run_python(code, namespace):
    if FAILS.search(code):
        with pytest.raises(canonical.Error) as refusal:
            exec(code, namespace)
        return str(refusal.value)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        exec(code, namespace)
    return out.getvalue()


def _run_command(line):
    words = shlex.split(line, comments=True)
    if not words or NOT_RUN.match(line):
        return ""
    if words[0] == "cd":
        (folder,) = words[1:]
        os.chdir(folder)
        return ""
    if words[0] == "moco" and not SHELL_SYNTAX.search(QUOTED.sub("", line)):
        with _terminal() as out:
            status = main(words[1:])
        printed = out.getvalue()
    else:
        status, printed = _run_in_a_shell(line)
    expected = (FAILED, MISUSED) if FAILS.search(line) else (DONE,)
    assert status in expected, f"`{line}` exits with {status}:\n{printed}"
    return printed


def _run_in_a_shell(line):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    return done.returncode, done.stdout
