"""Finds where a model chooses between two ways, and names them as TensorFlow's user would."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from canonical import Graph, ops
from canonical.ir import Node, Trait, Value
from moco_py.importer.regions import CASES, IFS, WHILES
from moco_py.verification.feeds.dependence import RANDOM, STATE, InputDependence

_SELECTS = ("Select", "SelectV2")
DECIDING_OPS = (ops.If, ops.While, ops.Select)

# The name and the op of each TF node.
TFNodes = Collection[tuple[str, str]]


class Branch(NamedTuple):
    """For a While, True is a first step, and False is no step at all."""

    node: Node
    outcome: bool


def condition_of(node: Node) -> Value:
    condition: Value = node["condition"].outputs[0] if node.op is ops.While else node.inputs[0]
    return condition


def named_branches(
    graph: Graph, dependence: InputDependence, tf_nodes: TFNodes
) -> dict[Branch, str | None]:
    """Outer ones come first. One without a name is worth a try, and no warning.

    `tf_nodes` tells the model's own choices from those that moco has made in lowering another op.
    """
    names: dict[Branch, str | None] = {}
    # A function's nodes have names of their own, so each region adds that of the node it is in.
    regions = [(graph, "")]
    for region, scope in regions:
        for node in region.nodes:
            if node.op not in DECIDING_OPS:
                continue
            if Branch(node, True) in names:  # It is part of a Case.
                regions += [(inner, scope) for inner in node.regions]
                continue
            regions += [(inner, f" in '{node.name}'") for inner in node.regions]
            if not dependence.causes(condition_of(node)) & RANDOM:
                parts = _parts(node, dependence, tf_nodes).items()
                names |= {one: part and f"{part} of '{node.name}'{scope}" for one, part in parts}
    return names


def _parts(node: Node, dependence: InputDependence, tf_nodes: TFNodes) -> dict[Branch, str | None]:
    def came_from(tf_ops: Collection[str]) -> bool:
        return any((node.name, op) in tf_nodes for op in tf_ops)

    condition = condition_of(node)
    if node.op is ops.While:
        is_chosen = came_from(WHILES) and dependence.inputs(condition)
        return {Branch(node, True): "the body", Branch(node, False): None} if is_chosen else {}
    if node.op is ops.If and came_from(CASES):
        return _case_parts(node, dependence)
    both = {Branch(node, True): "the true branch", Branch(node, False): "the false branch"}
    if node.op is ops.Select:
        is_flag = all(size == 1 for size in condition.shape)
        return {**both} if is_flag and came_from(_SELECTS) and dependence.causes(condition) else {}
    if not came_from(IFS):
        return {}
    return {one: None if _is_guard(one, dependence) else name for one, name in both.items()}


def _is_guard(branch: Branch, dependence: InputDependence) -> bool:
    """Whether it is a check of the kind that libraries add, of which a warning would be noise.

    Such a branch only asserts, which leaves nothing of it. Or a size chooses it, and it only pads,
    cuts or fills a tensor.
    """
    nodes = branch.node["then" if branch.outcome else "otherwise"].all_nodes()
    condition = condition_of(branch.node)
    is_steered = dependence.reads_values(condition) or dependence.causes(condition) & STATE
    return not nodes or (not is_steered and all(map(_only_arranges, nodes)))


def _only_arranges(node: Node) -> bool:
    if node.op is ops.Const:
        return node.output.rank == 0 or node.output.dtype.kind != "f"
    is_about_sizes = node.output.rank <= 1 and node.output.dtype.kind in "ib"
    return is_about_sizes or node.op is ops.Pad or Trait.MOVES in node.op.traits


def _case_parts(root: Node, dependence: InputDependence) -> dict[Branch, str | None]:
    """A Case has become a tree of Ifs on one index, whose leaves are its branches in order."""

    def index_of(node: Node) -> Value | None:
        test = node.op is ops.If and dependence.outermost(node.inputs[0]).produced_by(ops.Less)
        return dependence.outermost(test.inputs[0]) if test else None

    def walk(node: Node) -> Iterator[tuple[Branch, bool]]:
        for outcome, region in zip((True, False), node.regions, strict=True):
            inner = [one for one in region.nodes if index and index_of(one) is index]
            yield Branch(node, outcome), not inner
            for one in inner:
                yield from walk(one)

    index = index_of(root)
    found = dict(walk(root))
    leaves = [branch for branch, is_leaf in found.items() if is_leaf]
    names = {leaf: f"branch {number}" for number, leaf in enumerate(leaves)}
    return {branch: names.get(branch) for branch in found}
