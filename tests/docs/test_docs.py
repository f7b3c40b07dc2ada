"""The manual is current and complete, and its links lead somewhere."""

import ast
import re

import pytest
import tensorflow as tf

import canonical
import moco_py
from canonical.passes.pipeline import built_in_passes
from moco_py.cli import COMMANDS
from moco_py.lowering.supported_ops import supported_ops
from tests.docs.examples import EXCERPT
from tests.docs.generate import PAGES, before_and_after
from tests.docs.op_coverage import coverage_by_op, has_stand_in, main_dtype, needed_nodes
from tests.docs.pages import MANUAL, anchors, blocks, links, path_in_repository
from tests.support.command import ROOT, succeeds
from tests.support.harness import floats, trace

PUBLIC_NAMES = {"canonical": canonical.__all__, "moco_py": moco_py.__all__}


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


def internal_names(code):
    """The names that the code takes from moco's packages, and that they do not export."""
    used = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            used += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            used += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", ast.unparse(node)):
            used.append(ast.unparse(node))

    def is_internal(name):
        package, *members = name.split(".")
        if package not in PUBLIC_NAMES or not members:
            return False
        if members[0] == "ops" and members[1:]:
            return not isinstance(getattr(canonical.ops, members[1], None), type)
        return members[0] not in PUBLIC_NAMES[package]

    return sorted(set(filter(is_internal, used)))


@pytest.mark.parametrize("page", MANUAL, ids=path_in_repository)
def test_examples_use_only_the_public_api(page):
    for block in blocks(page.read_text("utf-8")):
        if block.language == "python" and not EXCERPT.match(block.code):
            assert internal_names(block.code) == [], f"in the block at line {block.line}"


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("from canonical import ops, save; canonical.ops.Relu.name; moco_py.verify(x).matches", []),
        ("from canonical.passes import optimize", ["canonical.passes.optimize"]),
        ("from canonical import ir", ["canonical.ir"]),
        ("import moco_py.cli", ["moco_py.cli"]),
        ("moco_py.pipeline", ["moco_py.pipeline"]),
        ("canonical.ops.linear", ["canonical.ops.linear"]),
    ],
)
def test_an_internal_name_is_noticed(code, names):
    assert internal_names(code) == names


def test_an_op_counts_as_compared_only_if_tensorflow_runs_it():
    def build(x):
        tf.sin(x)
        return tf.function(tf.cos, autograph=False)(x)

    model = trace(build, floats(3))
    needed = {node.op for node in needed_nodes(model)}
    assert "Cos" in needed and "Sin" not in needed
    assert not has_stand_in(model)
    model.answers = [[floats(3)]]
    assert has_stand_in(model)


def test_a_list_of_dtypes_is_not_shown_as_a_tested_dtype():
    model = trace(lambda x: tf.identity_n([tf.sin(x), x])[0], floats(3))
    found = {node.op: main_dtype(node) for node in needed_nodes(model)}
    assert (found["Sin"], found["IdentityN"]) == ("f32", "")


def test_the_precision_page_says_which_quantized_ops_were_compared():
    page = (ROOT / "docs/reference/precision.md").read_text("utf-8")
    rows = re.findall(r"^\| (.+) \| (.+) \|$", page, re.M)
    ops = {op for op in supported_ops() if "quant" in op.lower()}
    claimed = {
        op: not agreement.startswith("**Never compared")
        for names, agreement in rows
        for op in ops.intersection(re.findall(r"\w+", names))
        if "|" not in names
    }
    assert claimed == {op: coverage_by_op()[op].is_compared for op in ops}
