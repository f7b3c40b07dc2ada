"""Follows a table's handle back to the op that creates the table, through function calls too."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping

from canonical.errors import UnsupportedError
from moco_py.importer.functions import MAX_INLINED_NODES, Library
from moco_py.importer.regions import CALLS, WHILES, check_nesting
from moco_py.importer.specs import NodeSpec, Tensor
from moco_py.reader.attributes import FunctionName
from moco_py.reader.table_ops import TABLES

Nodes = dict[str, NodeSpec]

_PASS_ON_FIRST = {
    *(prefix + op for op in ("Identity", "Enter", "Switch") for prefix in ("", "Ref")),
    *("PlaceholderWithDefault", "ReadVariableOp"),
}
_PASS_ON_EACH = ("IdentityN", *WHILES)


def source_of(tensor: Tensor, nodes: Mapping[str, NodeSpec]) -> NodeSpec | None:
    """The node before those that only pass a handle or a file's name on."""
    seen = set()
    while tensor not in seen and (spec := nodes.get(tensor.node)):
        seen.add(tensor)
        place = tensor.port if spec.op in _PASS_ON_EACH else 0
        if spec.op not in (*_PASS_ON_FIRST, *_PASS_ON_EACH) or place >= len(spec.inputs):
            return spec
        tensor = spec.inputs[place]
    return None


def tables_among(tensors: Iterable[Tensor], nodes: Mapping[str, NodeSpec]) -> list[NodeSpec]:
    sources = (source_of(tensor, nodes) for tensor in tensors)
    return [spec for spec in sources if spec and spec.op in TABLES]


def table_id(table: NodeSpec) -> Hashable:
    """Equal for the nodes that give one table."""
    return table.attrs.get("container"), table.attrs.get("shared_name") or table.name


def inline_calls(nodes: Nodes, library: Library, ops: Collection[str]) -> None:
    """Inlines, in place, the calls that hold one of `ops` and write no variable."""
    pending = [(spec, 0) for spec in nodes.values() if spec.op in CALLS]
    limit = len(nodes) + MAX_INLINED_NODES
    while pending:
        call, depth = pending.pop()
        function = call.attrs.get("f")
        if not isinstance(function, FunctionName) or not library.is_inlinable_for(function, ops):
            continue
        check_nesting(depth)
        inlined = _inlined(call, function, library)
        nodes.update((spec.name, spec) for spec in inlined)
        if len(nodes) > limit:
            raise UnsupportedError(f"inlining {call} would add over {MAX_INLINED_NODES:,} nodes")
        pending += [(spec, depth + 1) for spec in inlined if spec.op in CALLS]


def _inlined(call: NodeSpec, function: FunctionName, library: Library) -> list[NodeSpec]:
    """The function's nodes, and under the call's name one that gives its results."""
    body = library.body_of(function)
    arguments = dict(zip(body.inputs, call.inputs, strict=False))
    names = {name: f"{call.name}:{name}" for name in body.nodes}

    def outer(tensors: list[Tensor]) -> list[Tensor]:
        return [arguments.get(x) or Tensor(names.get(x.node, x.node), x.port) for x in tensors]

    inlined = []
    for name, spec in body.nodes.items():
        controls = [names[source] for source in spec.controls if source in names]
        inlined.append(NodeSpec(names[name], spec.op, outer(spec.inputs), controls, spec.attrs))
        if "frame_name" in spec.attrs:  # Each call has loops of its own.
            spec.attrs["frame_name"] = f"{call.name}/{spec.attrs['frame_name']}"
    types = {"T": call.attrs.get("Tout", ())}
    return [*inlined, NodeSpec(call.name, "IdentityN", outer(body.outputs), call.controls, types)]
