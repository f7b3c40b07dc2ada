"""The package boundary, the absence of import cycles, and the frozen public API."""

import ast
import graphlib
import importlib.metadata
import inspect
import re
import sys
import tomllib

import pytest

import canonical
import moco_py
from tests.support.command import ROOT

RUNTIME_USERS = ("canonical.runtimes", "moco_py.verification")
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("canonical", "moco_py")
    for path in (ROOT / package).rglob("*.py")
}


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in SOURCES else node.module for member in members)


def importers(package):
    return {
        name
        for name, path in SOURCES.items()
        if any(m.split(".")[0] == package for m in imported(ast.walk(ast.parse(path.read_bytes()))))
    }


def test_the_canonical_package_stands_alone():
    assert {name.split(".")[0] for name in importers("moco_py")} == {"moco_py"}


def test_only_the_oracle_imports_tensorflow_and_the_runtimes():
    for package in ("tensorflow", "onnxruntime", "ai_edge_litert", "onert"):
        assert {name for name in importers(package) if not name.startswith(RUNTIME_USERS)} == set()


# Each part of a package imports only from itself and from the rows above its own.
LAYERS = {
    "canonical": [
        "errors discovery operator_tables",
        "targets",
        "ir",
        "ops",
        "builder interpreter",
        "analysis sliding",
        "rewrite",
        "passes formats",
        "storage report",
        "runtimes",
        "calibration",
    ],
    "moco_py": [
        "reader",
        "options sources",
        "importer",
        "lowering",
        "canonicalizers plugins inference renaming",
        "input_shapes",
        "pipeline inspection",
        "signatures reconversion verification hints",
        "cli",
        "__main__",
    ],
}


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_one_way(package):
    """Imports inside functions, and those for type checking alone, count too."""
    rows = {part: row for row, parts in enumerate(LAYERS[package]) for part in parts.split()}
    wrong = []
    for name, path in SOURCES.items():
        if not name.startswith(f"{package}."):
            continue
        part = name.split(".")[1]
        for module in imported(ast.walk(ast.parse(path.read_bytes()))):
            other = module.split(".")[1] if module.startswith(f"{package}.") else part
            if other != part and rows[other] >= rows[part]:
                wrong.append(f"{name} imports {module}")
    assert wrong == []


def test_what_a_module_imports_as_it_loads_is_a_required_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    required = {re.match(r"[\w-]+", entry)[0] for entry in project["dependencies"]}
    owners = importlib.metadata.packages_distributions()
    missing = set()
    for name, path in SOURCES.items():
        if name.startswith(RUNTIME_USERS):
            continue
        for module in imported(ast.parse(path.read_bytes()).body):
            package = module.split(".")[0]
            is_foreign = package not in (*LAYERS, *sys.stdlib_module_names)
            if is_foreign and required.isdisjoint(owners[package]):
                missing.add(f"{name} imports {package}")
    assert missing == set()


def test_no_import_has_a_star():
    assert [name for name, path in SOURCES.items() if b" import *" in path.read_bytes()] == []


def test_no_imports_form_a_cycle():
    edges = {
        name: set(imported(ast.parse(path.read_bytes()).body)) for name, path in SOURCES.items()
    }
    assert set(graphlib.TopologicalSorter(edges).static_order()) >= SOURCES.keys()


def test_the_public_api_keeps_its_names_and_arguments():
    promised = {
        moco_py.convert: "model inputs outputs fix info customop signature knobs target "
        "stop_after progress",
        moco_py.verify: "model converted feeds signature tolerance seed progress",
        moco_py.import_graph: "model inputs outputs fix info customop signature progress",
        moco_py.infer: "graph progress",
        moco_py.canonicalize: "graph knobs partial progress",
        moco_py.canonicalizer: "ops ignores replace",
        canonical.run: "graph feeds",
        canonical.save: "graph path opset inputs_as_nchw outputs_as_nchw",
        canonical.load: "path",
        canonical.optimize: "graph knobs progress",
        canonical.legalize: "graph target obstacle adapt",
        canonical.to_text: "graph most_weight_bytes",
        canonical.from_text: "text",
        canonical.verify: "graph",
    }
    for function, arguments in promised.items():
        assert " ".join(inspect.signature(function).parameters).startswith(arguments)
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    assert [name for name in (*canonical.__all__, *moco_py.__all__) if name not in page] == []
