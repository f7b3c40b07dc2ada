"""The manual is current and complete, and its links lead somewhere."""

import re

import pytest

from canonical.passes.pipeline import built_in_passes
from moco_py.cli import COMMANDS
from tests.docs.generate import PAGES, before_and_after
from tests.docs.pages import MANUAL, anchors, links, path_in_repository
from tests.support.command import ROOT, succeeds


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs/reference" / name).read_text("utf-8") == PAGES[name](), "run `make docs`"


@pytest.mark.parametrize("one", built_in_passes(), ids=lambda one: one.name)
def test_every_pass_shows_before_and_after(one):
    rows = before_and_after(one)
    assert rows
    assert None not in rows, 'start the docstring of each rule with "Before:" and "After:"'


@pytest.mark.parametrize("page", MANUAL, ids=path_in_repository)
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in links(page.read_text("utf-8")):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text("utf-8"))):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_index_lists_every_page():
    docs = ROOT / "docs"
    listed = {file for file, _ in links((docs / "README.md").read_text("utf-8"))}
    pages = {page.relative_to(docs).as_posix() for page in docs.rglob("*.md")}
    assert pages - listed == {"README.md"}, "add the page to docs/README.md"


def test_the_walkthrough_names_code_that_exists():
    page = (ROOT / "docs/internals/walkthrough.md").read_text("utf-8")
    mentions = re.findall(r"(?:`(\w+)`\s+in\s+)?`((?:canonical|moco_py)/\S+)`", page)
    assert any(name for name, _ in mentions)
    for name, path in mentions:
        assert (ROOT / path).exists(), path
        if name:
            source = (ROOT / path).read_text("utf-8")
            assert re.search(rf"^(def|class) {name}\b", source, re.M), f"{path} lacks {name}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(command):
    pages = (ROOT / f"docs/reference/{name}.md" for name in ("cli", "verify", "goldens"))
    page = "".join(path.read_text("utf-8") for path in pages)
    flags = re.findall(r"--[a-z_]+", succeeds(command, "--help"))
    assert [flag for flag in flags if flag not in page] == []
