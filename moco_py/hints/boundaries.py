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

# The importer rebuilds control flow, and gives the names of these to nodes with the same result.
_RESULTS_OF_CONTROL_FLOW = ("Merge", "RefMerge", "Exit", "RefExit")
_POSITIONS = re.compile("indices|splits")


def tensor_of(value: Value) -> Tensor:
    """What the model calls the value, if `can_cut_at` it."""
    assert value.node is not None
    if tf_name(value.node) == "TFPull":
        graph = value.graph
        return Tensor.parse(graph.input_names[graph.inputs.index(value.node.inputs[0])])
    return Tensor(value.node.name, value.node.outputs.index(value))


def can_cut_at(index: NodeIndex, value: Value) -> bool:
    """Whether a flag can name the value, and a file can hold it."""
    if not _has_its_name(index, value) or _is_flow(value):
        return False
    is_known = value.dtype != dtypes.UNKNOWN
    dtype = value.dtype if is_known else declared_dtype(index, tensor_of(value))
    return not dtypes.storage(dtype).names


def _has_its_name(index: NodeIndex, value: Value) -> bool:
    assert value.node is not None
    tensor = tensor_of(value)
    node_def = index.node_defs.get(tensor.node)
    if node_def is None or not is_node_name(tensor.node):
        return False
    if node_def.op in _RESULTS_OF_CONTROL_FLOW:
        return tensor.port == 0
    return tf_name(value.node) in (node_def.op, "TFPull", "CustomCall", "PartitionedCall")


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
        readers = [user for result in node.outputs for user in result.users]
        taken = [(x, name) for reader in readers for x, name in _operand_names(reader).items()]
        return any(x.node is node and "partition" in name for x, name in taken)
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
