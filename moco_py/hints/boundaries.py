"""Which tensors of a graph in the TF dialect can be an input or an output of a file."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from canonical.ir import Node, Value
from moco_py.importer.dialect import tf_name
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import declared_dtype
from moco_py.importer.specs import Tensor
from moco_py.reader import dtypes
from moco_py.reader.registry import Argument, signature_of
from moco_py.sources.names import is_node_name

_CUSTOM_OPS_WITH_PARTS = re.compile("Tokenize|Split|Ragged|Sparse")
_POSITIONS = re.compile("indices|splits")


def cut_point(index: NodeIndex, value: Value) -> Tensor | None:
    """The name by which a flag can cut at the value, if it has one and a file can hold it."""
    tensor = _own_name(index, value) or _name_among_readers(index, value)
    if tensor is None or not is_node_name(tensor.node) or _is_flow(value):
        return None
    dtype = declared_dtype(index, tensor) if value.dtype == dtypes.UNKNOWN else value.dtype
    return None if dtypes.storage(dtype).names else tensor


def _own_name(index: NodeIndex, value: Value) -> Tensor | None:
    node, graph = value.node, value.graph
    if node is None or node.name not in index.node_defs:
        return None
    if tf_name(node) == "TFPull":
        return Tensor.parse(graph.input_names[graph.inputs.index(node.inputs[0])])
    tensor, op = Tensor(node.name, node.outputs.index(value)), index.node_defs[node.name].op
    if op in ("Merge", "RefMerge"):  # A conditional is named after the Merge of its first result.
        return None if tensor.port else tensor
    return tensor if tf_name(node) in (op, "CustomCall", "PartitionedCall") else None


def _name_among_readers(index: NodeIndex, value: Value) -> Tensor | None:
    """A TF1 loop has lost the names of its Exits, but the nodes that read them still tell."""
    for reader in value.users:
        node_def = index.node_defs.get(reader.name)
        if node_def is not None and tf_name(reader) == "TFPush":
            return Tensor(reader.name)
        if node_def is not None and tf_name(reader) == node_def.op:
            return Tensor.parse(node_def.input[reader.inputs.index(value)])
    return None


def _is_flow(value: Value) -> bool:
    """A TensorArray is passed on as a float that holds nothing."""
    assert value.node is not None
    if tf_name(value.node).startswith("TensorArray"):
        names = _result_names(value.node)
        if any(name.startswith("flow") and y is value for y, name in names.items()):
            return True
    readers = [user for user in value.users if tf_name(user).startswith("TensorArray")]
    return any(_operand_names(reader).get(value) == "flow_in" for reader in readers)


def gives_parts(node: Node) -> bool:
    """Whether its results are the parts of a sparse or ragged tensor, as a tokenizer's are."""
    if signature_of(tf_name(node)) is None:
        return _CUSTOM_OPS_WITH_PARTS.search(tf_name(node)) is not None
    names = _result_names(node).values()
    return any(map(_POSITIONS.search, names)) and any("values" in name for name in names)


def _operand_names(node: Node) -> dict[Value, str]:
    signature = signature_of(tf_name(node))
    return _named(node.inputs, signature.inputs, node.attrs) if signature else {}


def _result_names(node: Node) -> dict[Value, str]:
    signature = signature_of(tf_name(node))
    return _named(node.outputs, signature.outputs, node.attrs) if signature else {}


def _named(
    values: Sequence[Value], arguments: Sequence[Argument], attrs: Mapping[str, Any]
) -> dict[Value, str]:
    names = [argument.name for argument in arguments for _ in range(argument.length(attrs))]
    return dict(zip(values, names, strict=False))
