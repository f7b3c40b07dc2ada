"""Looks up the nodes of a GraphDef by name."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

from canonical.errors import InvalidGraphError, suggestion
from moco_py.importer.specs import NodeSpec, Tensor, read_node
from moco_py.reader.model import Model


class NodeIndex:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.node_defs: dict[str, Any] = {}
        for node_def in model.graph_def.node:
            first = self.node_defs.setdefault(node_def.name, node_def)
            if first is not node_def:
                raise InvalidGraphError(
                    f"two nodes are named '{first.name}' ({first.op} and {node_def.op})",
                    hint="rename one of them, or export the model again",
                )

    def read(self, name: str) -> NodeSpec:
        return read_node(self.node_defs[name], self.model.contents.get(name))

    def find(self, name: str, role: str) -> Tensor:
        """The tensor that the user means."""
        tensor = Tensor.parse(name)
        if tensor.node not in self.node_defs:
            hint = suggestion(tensor.node, self.node_defs) or "`moco inspect` lists likely tensors"
            raise InvalidGraphError(f"the {role} '{name}' is not in the graph", hint=hint)
        return tensor

    def needed_by(self, outputs: Iterable[Tensor], given: Container[Tensor]) -> dict[str, NodeSpec]:
        """The nodes on the way to `outputs`, by data or control edges, stopping at `given`."""
        specs: dict[str, NodeSpec] = {}
        pending = [tensor.node for tensor in outputs if tensor not in given]
        while pending:
            name = pending.pop()
            if name in specs:
                continue
            specs[name] = spec = self.read(name)
            sources = [tensor.node for tensor in spec.inputs if tensor not in given]
            if spec.controls:
                spec.controls = [node for node in spec.controls if Tensor(node) not in given]
            for source in (*sources, *spec.controls):
                if source not in self.node_defs:
                    hint = suggestion(source, self.node_defs) or "export the model again"
                    message = f"{spec} reads '{source}', which is not in the graph"
                    raise InvalidGraphError(message, hint=hint)
                pending.append(source)
        return specs
