"""The manual is current, its links lead somewhere, and its examples run."""

import re
import shlex
import shutil

import pytest

from canonical.passes.pipeline import PIPELINE
from moco_py.cli import COMMANDS
from tests.docs.generate import PAGES, before_and_after
from tests.support.command import ROOT, TESTDATA, process, succeeds

MANUAL = [ROOT / "README.md", ROOT / "BUILD.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_EXAMPLES = [
    "README.md",
    *(f"docs/reference/{n}.md" for n in ("cli", "hints", "python", "knobs", "dialect")),
    *(f"docs/reference/{n}.md" for n in ("migrating", "state", "verify", "goldens")),
    "docs/reference/deployment.md",
    "docs/reference/int8.md",
]


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs/reference" / name).read_text("utf-8") == PAGES[name](), "run `make docs`"


@pytest.mark.parametrize("one", PIPELINE, ids=lambda one: one.name)
def test_every_pass_shows_before_and_after(one):
    rows = before_and_after(one)
    assert rows
    assert None not in rows, 'start the docstring of each rule with "Before:" and "After:"'


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_run(name, tmp_path, monkeypatch):
    """Each Python block, and each moco command in a shell block, in order in one folder."""
    shutil.copytree(TESTDATA / "digits", tmp_path / "testdata" / "digits")
    shutil.copytree(TESTDATA / "digits", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / name).read_text("utf-8"), re.S)
    assert blocks
    namespace = {}
    for language, code in blocks:
        if language == "python":
            exec(code, namespace)
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("moco "):
                succeeds(*shlex.split(line, comments=True)[1:])


def test_the_plugin_examples_load(write):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/plugins.md").read_text("utf-8"), re.S
    )
    listed = process("ops", f"--plugin={write('ops.py', ''.join(blocks))}").out.split()
    assert {"Cube", "ScaledSum"} <= set(listed)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(command):
    pages = (ROOT / f"docs/reference/{name}.md" for name in ("cli", "verify", "goldens"))
    page = "".join(path.read_text("utf-8") for path in pages)
    flags = re.findall(r"--[a-z_]+", succeeds(command, "--help"))
    assert [flag for flag in flags if flag not in page] == []
