"""What the tables of test cases show about each TensorFlow op."""

import functools
import importlib
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import canonical
import moco_py
from canonical.ir.types import dtype_name
from moco_py.reader import dtypes
from tests.support.command import ROOT

DTYPE_ATTRIBUTES = ("T", "Tparams", "SrcT", "dtype", "element_dtype")


@dataclass
class Coverage:
    # Whether TensorFlow itself runs the op to give some case its answers.
    is_compared: bool = False
    # By target, the dtypes in which some case is written.
    written: dict = field(default_factory=lambda: defaultdict(set))


def tested_models():
    for path in sorted((ROOT / "tests" / "moco_py").rglob("test_*.py")):
        module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        if hasattr(module, "cases"):
            assert "cases.test()" in path.read_text("utf-8"), f"nothing runs the cases of {path}"
            yield from (make() for make, _ in module.cases.entries.values())


def has_stand_in(model):
    """Whether the case brings answers of its own, so that TensorFlow never runs its graph."""
    return "answers" in vars(model)


def needed_nodes(model):
    """The nodes that the outputs depend on, and those of the functions that they call."""
    graph_def = model.graph_def
    by_name = {node.name: node for node in graph_def.node}
    needed, pending = {}, list(model.outputs)
    while pending:
        name = pending.pop().lstrip("^").partition(":")[0]
        if name not in needed:
            needed[name] = by_name[name]
            pending += by_name[name].input

    uncalled = {function.signature.name: function for function in graph_def.library.function}
    pending = list(needed.values())
    while pending:
        node = pending.pop()
        yield node
        for attribute in node.attr.values():
            for callee in (attribute.func, *attribute.list.func):
                if callee.name in uncalled:
                    pending += uncalled.pop(callee.name).node_def


def main_dtype(node):
    """Empty for an op that has no dtype attribute, or a list of dtypes as While has."""
    keys = [key for key in DTYPE_ATTRIBUTES if key in node.attr and node.attr[key].HasField("type")]
    dtype = dtypes.from_number(node.attr[keys[0]].type) if keys else dtypes.UNKNOWN
    return dtype_name(dtype).removeprefix("tf.").replace("unknown", "")


def targets_that_write(model, folder):
    signature = {"inputs": model.inputs, "outputs": model.outputs, "fix": model.fix}
    graph = moco_py.convert(model.data, **signature, knobs={"Optimize": False})
    yield "canon"
    for target in ("onnx", "tflite"):
        try:
            canonical.save(graph, Path(folder, f"m.{target}"))
        except canonical.UnsupportedError:
            continue
        yield target


@functools.cache
def coverage_by_op():
    found = defaultdict(Coverage)
    with tempfile.TemporaryDirectory() as folder:
        for model in tested_models():
            targets = list(targets_that_write(model, folder))
            for node in needed_nodes(model):
                found[node.op].is_compared |= not has_stand_in(model)
                for target in targets:
                    found[node.op].written[target].add(main_dtype(node))
    return found
