"""Looks up the nodes of a GraphDef by name."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError, UnsupportedError, suggestion
from moco_py.importer.examples import PARSERS, Feature, dense_features
from moco_py.importer.specs import NodeSpec, Tensor, read_attributes, read_edges
from moco_py.options.customop import CustomOp
from moco_py.reader.dtypes import spoken
from moco_py.reader.model import Model
from moco_py.reader.registry import signature_of
from moco_py.reader.table_ops import TABLES


class IndexedNode:
    """All of a NodeDef but its attributes. It is read once, since each access to one is slow."""

    __slots__ = ("controls", "inputs", "name", "op", "position")

    def __init__(self, position: int, node_def: Any) -> None:
        self.position = position
        self.name: str = node_def.name
        self.op = sys.intern(node_def.op)
        self.inputs, self.controls = read_edges(node_def)


class _NodeDefs(Mapping[str, Any]):
    """Holds no NodeDef, since the library gets slower with each message that Python holds."""

    def __init__(self, graph_def: Any, nodes: Mapping[str, IndexedNode]) -> None:
        self.in_order = graph_def.node
        self._nodes = nodes

    def __getitem__(self, name: str) -> Any:
        return self.in_order[self._nodes[name].position]

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)


class NodeIndex:
    def __init__(self, model: Model, custom_ops: Mapping[str, CustomOp] | None = None) -> None:
        self.model = model
        self.custom_ops = custom_ops or {}
        self.nodes: dict[str, IndexedNode] = {}
        for position, node_def in enumerate(model.graph_def.node):
            node = IndexedNode(position, node_def)
            first = self.nodes.setdefault(node.name, node)
            if first is not node:
                raise InvalidGraphError(
                    f"two nodes are named '{first.name}' ({first.op} and {node.op})",
                    hint="rename one of them, or export the model again",
                )
        self.node_defs = _NodeDefs(model.graph_def, self.nodes)
        for name, custom in self.custom_ops.items():
            actual = self.nodes[self.find(name, "custom op").node].op
            if actual != custom.op:
                raise InvalidGraphError(f"the custom op '{name}' is a {actual}, not a {custom.op}")

    def for_signature(self, model: Model) -> NodeIndex:
        """The index of another signature in the same graph."""
        other = copy.copy(self)
        other.model = model
        other.all_ops, other.features = self.all_ops, self.features  # So they are found once.
        return other

    @functools.cached_property
    def all_ops(self) -> set[str]:
        functions = self.model.graph_def.library.function
        in_functions = {node.op for function in functions for node in function.node_def}
        return {node.op for node in self.nodes.values()} | in_functions

    @property
    def has_tables(self) -> bool:
        return not self.all_ops.isdisjoint(TABLES)

    @functools.cached_property
    def features(self) -> dict[Tensor, Feature]:
        """The tensors that are parsed from an input of serialized Examples."""
        return {} if self.all_ops.isdisjoint(PARSERS) else dense_features(self.node_defs)

    def read(self, name: str) -> NodeSpec:
        node = self.nodes[name]
        spec = NodeSpec(name, node.op, [*node.inputs], [*node.controls], {})
        stored = self.node_defs.in_order[node.position].attr
        read_attributes(spec, stored, self.model.contents.get(name))
        return _as_custom_call(spec, self.custom_ops[name]) if name in self.custom_ops else spec

    def find(self, name: str, role: str) -> Tensor:
        """The tensor that the user means. A feature also goes by its key."""
        tensor = Tensor.parse(name)
        if tensor.node not in self.node_defs:
            for parsed, feature in self.features.items():
                if name == feature.key:
                    return parsed
            hint = suggestion(tensor.node, self.node_defs) or "`moco inspect` lists likely tensors"
            message = f"the {role} '{name}' is not in the graph"
            if damage := next(self._damage(), None):
                message += f"\nthe graph is also incomplete: {damage}"
            raise InvalidGraphError(message, hint=hint)
        return tensor

    def _damage(self) -> Iterator[str]:
        """Faults anywhere in the graph, which may be why a tensor is missing."""
        for name, node in self.nodes.items():
            sources = [tensor.node for tensor in node.inputs]
            for source in sources:
                if source not in self.node_defs:
                    yield f"{node.op} '{name}' reads '{source}', which is not in it"
            signature = signature_of(node.op)
            for argument in signature.inputs[len(sources) :] if signature else ():
                if not argument.number_attr and not argument.type_list_attr:
                    yield f"{node.op} '{name}' lacks its input '{argument.name}'"

    def needed_by(self, outputs: Iterable[Tensor], given: Container[Tensor]) -> dict[str, NodeSpec]:
        """The nodes on the way to `outputs`, by data or control edges, stopping at `given`."""
        specs: dict[str, NodeSpec] = {}
        pending = list(outputs)
        while pending:
            tensor = pending.pop()
            name = tensor.node
            if name in specs or tensor in given:
                continue
            if name not in self.nodes:  # Finds the reader to blame.
                for spec in specs.values():
                    self.check_sources(spec, [*(x.node for x in spec.inputs), *spec.controls])
            specs[name] = spec = self.read(name)
            pending += spec.inputs
            if spec.controls:
                spec.controls = [node for node in spec.controls if Tensor(node) not in given]
                pending += map(Tensor, spec.controls)
        return specs

    def check_sources(self, reader: object, sources: Iterable[str]) -> None:
        for source in sources:
            if source not in self.nodes:
                hint = suggestion(source, self.nodes) or "export the model again"
                message = f"{reader} reads '{source}', which is not in the graph"
                raise InvalidGraphError(message, hint=hint)


def _as_custom_call(spec: NodeSpec, custom: CustomOp) -> NodeSpec:
    for key, value in spec.attrs.items():
        if not isinstance(value, int | float | str | np.dtype):
            carried = "a custom op carries only single numbers, strings and types"
            raise UnsupportedError(f"{spec} has the attribute '{key}', but {carried}")
    options = tuple(
        (key, spoken(value) if isinstance(value, np.dtype) else value)
        for key, value in sorted(spec.attrs.items())
    )
    attrs = {"kind": spec.op, "dtype": custom.dtype, "shape": custom.shape, "options": options}
    return NodeSpec(spec.name, "CustomCall", spec.inputs, spec.controls, attrs)
