"""A graph as the page draws it: numbered nodes, each after those that it reads, in groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from canonical.ir import Graph, Node, Value
from canonical.ir.types import dtype_name
from canonical.report.groups import Item, grouped, scope_path
from canonical.report.operators import (
    MARKERS,
    behind_identities,
    constant_behind,
    is_operator,
    op_name,
)

MAX_ATTRIBUTE_LENGTH = 200
MAX_ELEMENTS_SHOWN = 8

# The frame's label for each attribute whose region takes the node's inputs, in the order drawn.
_REGION_LABELS = {
    **dict.fromkeys(("cond", "condition"), "condition"),
    "body": "body",
    **dict.fromkeys(("then", "then_branch"), "then"),
    **dict.fromkeys(("otherwise", "else_branch"), "else"),
    "branches": "branch",
    "f": "function",
}


class Picture:
    """Constants are not drawn; the nodes that read them list them."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[dict[str, Any]] = []
        # The number of each operator, and of each input and output by name.
        self.operators: dict[Node, int] = {}
        self.inputs: dict[str, int] = {}
        self.outputs: dict[str, int] = {}
        # For a region's input or a marker's result, the outer value that it stands for.
        self._aliases: dict[Value, Value] = {}
        self._drawn_by: dict[Value, int] = {}
        self._drawn_regions: set[Graph] = set()

        for name, value in zip(graph.input_names, graph.inputs, strict=True):
            self.inputs[name] = self._drawn_by[value] = self._add_terminal("input", name, value, [])
        items = [self._item(number) for number in self.inputs.values()]
        items += self._add_operators(graph)
        for name, value in zip(graph.output_names, graph.outputs, strict=True):
            self.outputs[name] = self._add_terminal("output", name, value, [value])
            items.append(self._item(self.outputs[name]))
        self._tree = grouped(items)

    @property
    def operator_count(self) -> int:
        return len(self.operators)

    def number_of(self, node: Node) -> int | None:
        """A marker has the number of what it marks."""
        return self._drawn_by.get(self._resolved(node.output))

    def as_json(self) -> dict[str, Any]:
        counts = Counter(map(op_name, self.operators))
        return {"nodes": self.nodes, "tree": self._tree, "ops": counts.most_common()}

    def _add_operators(self, graph: Graph) -> list[Item]:
        items = []
        for node in graph.nodes:
            if node.op.name in MARKERS:
                self._aliases[node.output] = self._resolved(node.inputs[0])
            elif node.regions and self._drawn_regions.isdisjoint(node.regions):
                items.append(self._add_control_flow(node))
            elif is_operator(node):
                number = self._add_operator(node, self._sources(node.operands))
                items.append(self._item(number, scope_path(node.name)))
        return items

    def _add_operator(self, node: Node, reads: Iterable[int]) -> int:
        names = sorted(name for name, attr in node.attrs.items() if not isinstance(attr, Graph))
        self.operators[node] = number = len(self.nodes)
        self._drawn_by |= dict.fromkeys(node.outputs, number)
        self.nodes.append(
            {
                "kind": "operator",
                "name": node.name,
                "op": op_name(node),
                "inputs": [self._input(x) for x in node.operands],
                "outputs": [str(value.type) for value in node.outputs],
                "firstRead": next(n for n, value in enumerate(node.outputs) if value.users),
                "attrs": [[name, _shown(node[name])] for name in names],
                "reads": sorted(reads),
            }
        )
        return number

    def _add_terminal(self, kind: str, name: str, value: Value, inputs: Sequence[Value]) -> int:
        self.nodes.append(
            {
                "kind": kind,
                "name": name,
                "op": kind,
                "inputs": [self._input(x) for x in inputs],
                "outputs": [str(value.type)],
                "reads": sorted(self._sources(inputs)),
            }
        )
        return len(self.nodes) - 1

    def _add_control_flow(self, node: Node) -> Item:
        """A group with a frame for each region, above the node that takes their results."""
        first = len(self.nodes)
        frames = [self._add_region(node, *named) for named in _named_regions(node)]
        read_inside = {source for entry in self.nodes[first:] for source in entry["reads"]}
        results = self._sources(y for region in node.regions for y in region.outputs)
        if "body" in node.attrs:  # TensorFlow's loops return their invariants too.
            results = {number for number in results if number >= first}
        number = self._add_operator(node, results | (self._sources(node.operands) - read_inside))
        members = [*(frame for frame in frames if frame["members"]), number]
        group = {"kind": "control", "label": op_name(node), "members": members}
        reads = {source for entry in self.nodes[first:] for source in entry["reads"]}
        return Item(group, range(first, number + 1), reads, scope_path(node.name))

    def _add_region(self, node: Node, attribute: str, label: str, region: Graph) -> dict[str, Any]:
        items: list[Item] = []
        variables: dict[int, int] = {}
        # A region takes the node's last inputs; an If's first is its condition.
        operands = node.inputs[len(node.inputs) - len(region.inputs) :]
        for place, argument in enumerate(region.inputs):
            if attribute not in _REGION_LABELS:  # A reducer's arguments are single elements.
                number = self._add_terminal("argument", node.name, argument, [])
            elif not _is_loop_variable(node, place):
                self._aliases[argument] = self._resolved(operands[place])
                continue
            elif argument.users:
                initial = operands[place]
                typed = argument if argument.ranked else initial
                number = self._add_terminal("variable", node.name, typed, [initial])
                variables[place] = number
            else:
                continue
            self.nodes[number]["op"] += f" {place}"
            self._drawn_by[argument] = number
            items.append(self._item(number))
        if region not in self._drawn_regions:
            self._drawn_regions.add(region)
            items += self._add_operators(region)
        if attribute == "body":
            for place, number in variables.items():
                self.nodes[number]["next"] = self._input(region.outputs[place])
        return {"kind": "region", "label": label, "members": grouped(items)}

    def _item(self, number: int, path: Sequence[str] = ()) -> Item:
        return Item(number, range(number, number + 1), self.nodes[number]["reads"], path)

    def _resolved(self, value: Value) -> Value:
        return self._aliases.get(value, value)

    def _sources(self, values: Iterable[Value]) -> set[int]:
        return {self._drawn_by[x] for x in map(self._resolved, values) if x in self._drawn_by}

    def _input(self, operand: Value) -> dict[str, Any]:
        """Its type, and either the node that it comes `from` or what `constant` it is."""
        value = self._resolved(operand)
        entry: dict[str, Any] = {"type": str(value.type)}
        if constant := constant_behind(value):
            entry["constant"] = _elements(constant.attrs.get("value", constant.output.data))
            if constant.op.is_foreign and value.node is not None:
                entry["names"] = list(dict.fromkeys([constant.name, value.node.name]))
        elif value in self._drawn_by:
            entry["from"] = self._drawn_by[value]
        return entry


def _named_regions(node: Node) -> list[tuple[str, str, Graph]]:
    """Each region with its attribute and its label."""
    named = []
    for attribute in dict.fromkeys([*_REGION_LABELS, *node.attrs]):
        attr, label = node.attrs.get(attribute), _REGION_LABELS.get(attribute, attribute)
        if isinstance(attr, Graph):
            named.append((attribute, label, attr))
        elif isinstance(attr, tuple):
            regions = [one for one in attr if isinstance(one, Graph)]
            named += [(attribute, f"{label} {n}", region) for n, region in enumerate(regions)]
    return named


def _is_loop_variable(node: Node, place: int) -> bool:
    """Whether the node is a loop whose body changes that input."""
    body = node.attrs.get("body")
    if not isinstance(body, Graph) or place >= len(body.outputs):
        return False
    return behind_identities(body.outputs[place]) is not body.inputs[place]


def _elements(array: Any) -> str:
    """Those of a short constant, as text."""
    if not isinstance(array, np.ndarray) or array.size > MAX_ELEMENTS_SHOWN:
        return ""
    return _shown(tuple(array.flat) if array.ndim else array[()])


def _shown(attr: Any) -> str:
    if isinstance(attr, tuple):
        return f"[{', '.join(map(_shown, attr))}]"[:MAX_ATTRIBUTE_LENGTH]
    if isinstance(attr, Value | Graph):
        return "…"
    return dtype_name(attr) if isinstance(attr, np.dtype) else str(attr)[:MAX_ATTRIBUTE_LENGTH]
