"""The list of passes is complete, and the modules that define them stand apart."""

import ast
import importlib
import pkgutil

import pytest

import canonical.passes
from canonical.passes.counterparts import COUNTERPARTS
from canonical.passes.pipeline import built_in_passes, passes_in_order
from canonical.rewrite import Pass
from canonical.rewrite.passes import PASSES
from canonical.targets import TARGETS
from tests.support.command import DIGITS, process

MODULES = {
    found.name: importlib.import_module(found.name)
    for found in pkgutil.walk_packages(canonical.passes.__path__, "canonical.passes.")
    if found.name not in ("canonical.passes.pipeline", "canonical.passes.optional")
}
OWN_PASS = """
import atexit
from canonical import ops
from canonical.rewrite import Pass, Phase

seen = []
Watch = Pass("Watch", "Looks at products.", phases=[Phase.FOLD], counterparts=["Other"])
Watch.rule(ops.MatMul)(lambda b, node: seen.append(node.op.name))
atexit.register(lambda: print(*set(seen)))
"""


def imports_of(module):
    for node in ast.walk(ast.parse(module.__loader__.get_source(module.__name__))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_pipeline_lists_every_pass_once():
    assert sorted(one.name for one in built_in_passes()) == sorted(one.name for one in PASSES)


@pytest.mark.parametrize("target", TARGETS)
def test_the_passes_that_are_not_imported_would_not_run(target, monkeypatch):
    knobs = canonical.Knobs(target=target)
    wanted = [one for one in built_in_passes() if knobs[one] and one.phases]
    monkeypatch.setattr("canonical.passes.pipeline.PASSES", [])
    assert [one for one in passes_in_order(knobs) if knobs[one] and one.phases] == wanted


def test_a_module_with_a_pass_imports_no_other():
    with_passes = {
        name
        for name, module in MODULES.items()
        if any(isinstance(x, Pass) for x in vars(module).values()) or hasattr(module, "SINKS")
    }
    assert "canonical.passes.layout.sink_relu" in with_passes
    for name, module in MODULES.items():
        assert with_passes.isdisjoint(imports_of(module)), name


def test_a_pass_of_the_users_own_runs_and_has_a_flag(tmp_path):
    arguments = "convert", DIGITS, "-o", tmp_path / "m.onnx"
    assert process(*arguments, prelude=OWN_PASS).out.split() == ["MatMul"]
    assert process(*arguments, "--nowatch", prelude=OWN_PASS).out.split() == []


def test_counterparts_are_listed_for_passes_that_exist():
    assert COUNTERPARTS.keys() <= {one.name for one in built_in_passes()}
