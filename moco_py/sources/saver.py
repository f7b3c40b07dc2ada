"""Finds the stored variables and tables of a TF1 graph, by reading the ops that restore them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from canonical.errors import UnsupportedError
from canonical.ir import Array
from moco_py.reader.attributes import decode_shape
from moco_py.reader.model import Model, Original
from moco_py.reader.schema import container_class
from moco_py.reader.table_ops import IMPORTS
from moco_py.reader.tensors import to_array
from moco_py.sources.cudnn_saveable import RESTORE_OPS, packs_cudnn_params, restore_in_parts
from moco_py.sources.meta_graph import MetaGraph, name_assets
from moco_py.sources.variables import Checkpoint
from moco_py.sources.variables.slices import Slice

_VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_ASSIGN_OPS = ("Assign", "AssignVariableOp")
_WRITE_OPS = re.compile(r"(?:Resource)?(?:Assign|Scatter|StridedSliceAssign|(?:Sparse)?Apply)")
_PASS_ON = ("Identity", "RefIdentity", "Switch", "RefSwitch", "Enter", "RefEnter")

Nodes = Mapping[str, Any]


class _Saved(NamedTuple):
    """Where in the checkpoint a variable is."""

    key: str
    # For one part of a partitioned variable.
    slice: Slice | None = None
    # Whether the Saver gives the value the variable's shape.
    reshaped: bool = False


def restored_model(
    meta_graph: MetaGraph, original: Original, prefix: Path, init_ops: Sequence[str] = ()
) -> Model:
    """The graph with the values that its variables have after restoring, and after `init_ops`."""
    graph_def, contents = meta_graph.graph()
    name_assets(meta_graph.proto, graph_def)
    nodes = {node.name: node for node in graph_def.node}
    restore_op = meta_graph.proto.saver_def.restore_op_name
    for name, write in _cudnn_buffers_saved_in_parts(restore_op, nodes).items():
        restore_in_parts(graph_def, nodes, nodes[name], write)
    variables = {name: node for name, node in nodes.items() if node.op in _VARIABLE_OPS}
    if restore_op:
        saved, tables = _restored_by(restore_op, nodes)
    else:
        saved, tables = _saved_by_default(meta_graph, variables), {}
    saved = {name: place for name, place in saved.items() if name in variables}
    readers: dict[str, Callable[[], Array]] = {}
    model = Model(graph_def, contents, variables=readers, original=original, init_ops=init_ops)
    if saved or tables:
        checkpoint = Checkpoint(prefix)
        for name, place in saved.items():
            if place.key in checkpoint:
                readers[name] = functools.partial(_read, checkpoint, place, variables[name])
        model = model._replace(
            original=original._replace(checkpoint=prefix),
            variable_files=checkpoint.mapped_files,
            tables={x: functools.partial(checkpoint.read_table, *tables[x]) for x in tables},
        )
    for name, write in _writes_before(init_ops, nodes):
        if name in variables:
            is_again = name in readers and name not in saved
            is_plain = write.op in _ASSIGN_OPS and _node_name(write.input[0]) == name
            value = nodes.get(write.input[1]) if is_plain and not is_again else None
            readers[name] = functools.partial(_initial_value, name, value, contents)
    return model


def _read(checkpoint: Checkpoint, place: _Saved, node: Any) -> Array:
    shape = decode_shape(node.attr["shape"].shape) if "shape" in node.attr else None
    if node.op == "Variable" and not shape:  # This old op wrote an unknown shape as a scalar's.
        shape = None
    dtype = node.attr["dtype"].type if "dtype" in node.attr else 0
    return checkpoint.read(node.name, place.key, dtype, shape, place.slice, place.reshaped)


def _initial_value(name: str, value: Any, contents: Mapping[str, memoryview]) -> Array:
    if value is not None and value.op == "Const" and "value" in value.attr:
        array = to_array(value.attr["value"].tensor, contents.get(value.name))
        if array is not None:
            return array
    raise UnsupportedError(
        f"the variable '{name}' is computed when the SavedModel is loaded",
        hint="export the model with that variable saved, and not written by its main op",
    )


def _node_name(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def _run_by(ops: Iterable[str], nodes: Nodes) -> Iterator[Any]:
    pending, seen = list(map(_node_name, ops)), set()
    while pending:
        name = pending.pop()
        if name not in seen and name in nodes:
            seen.add(name)
            yield nodes[name]
            pending += map(_node_name, nodes[name].input)


def _writes_before(ops: Iterable[str], nodes: Nodes) -> Iterator[tuple[str, Any]]:
    """Each node that running `ops` would write a variable with, after that variable's name."""
    for node in _run_by(ops, nodes):
        if len(node.input) >= 2 and _WRITE_OPS.match(node.op):
            yield _variable_behind(_node_name(node.input[0]), nodes), node


def _variable_behind(name: str, nodes: Nodes) -> str:
    """A write in a conditional or a loop reaches its variable through other nodes."""
    seen = set()
    while name not in seen and (node := nodes.get(name)) and node.op in _PASS_ON and node.input:
        seen.add(name)
        name = _node_name(node.input[0])
    return name


def _restored_by(restore_op: str, nodes: Nodes) -> tuple[dict[str, _Saved], dict[str, list[str]]]:
    """Where each variable is; and by a table's handle, where its keys and its values are."""

    @functools.cache
    def strings(tensor: str) -> list[bytes]:
        node = nodes.get(_node_name(tensor))
        if node is None or node.op != "Const" or "value" not in node.attr:
            raise DecodeError(f"its Saver's '{tensor}' is not a constant")
        return list(node.attr["value"].tensor.string_val)

    def string(tensor: str, position: int) -> str:
        """A constant's last value stands for all after it, and no value for empty strings."""
        listed = strings(tensor) or [b""]
        return listed[min(position, len(listed) - 1)].decode()

    def place_of(tensor: str) -> _Saved | None:
        if (found := _restore_behind(tensor, nodes)) is None:
            return None
        restore, port, reshaped = found
        spec = "" if restore.op == "Restore" else string(restore.input[2], port)
        return _Saved(string(restore.input[1], port), _parse_slice(spec), reshaped)

    variables, tables = {}, {}
    for node in _run_by([restore_op], nodes):
        if node.op in _ASSIGN_OPS and len(node.input) >= 2 and (place := place_of(node.input[1])):
            variables[_variable_behind(_node_name(node.input[0]), nodes)] = place
        elif node.op in IMPORTS:
            places = list(filter(None, map(place_of, node.input[1:3])))
            if len(places) == 2:
                tables[node.input[0]] = [place.key for place in places]
    return variables, tables


def _cudnn_buffers_saved_in_parts(restore_op: str, nodes: Nodes) -> dict[str, Any]:
    """By variable, the write that packs it. Most Savers store the buffer itself too."""
    writes = _writes_before([restore_op], nodes)
    packed = {name: write for name, write in writes if packs_cudnn_params(write, nodes)}
    whole = _restored_by(restore_op, nodes)[0] if packed else {}
    return {name: write for name, write in packed.items() if name in nodes and name not in whole}


def _restore_behind(tensor: str, nodes: Nodes) -> tuple[Any, int, bool] | None:
    """The op that reads `tensor` from the file, its port, and whether a Reshape comes between."""
    ops: list[str] = []
    while (node := nodes.get(_node_name(tensor))) is not None and node.input:
        if node.op in RESTORE_OPS and len(node.input) >= (2 if node.op == "Restore" else 3):
            return node, _integer(tensor.partition(":")[2] or "0"), "Reshape" in ops
        if node.op not in ("Identity", "Reshape") or ops.count(node.op) > 2:
            break
        ops.append(node.op)
        tensor = node.input[0]
    return None


def _parse_slice(spec: str) -> Slice | None:
    """From the whole shape and each axis' start and length, as in `10 4 5,5:-`."""
    if not spec:
        return None
    *sizes, extents = spec.split(" ")
    if len(sizes) != len(extents.split(":")):
        raise DecodeError(f"its Saver has the slice '{spec}'")
    result = []
    for size, extent in zip(sizes, extents.split(":"), strict=True):
        start, _, length = (f"0,{size}" if extent == "-" else extent).partition(",")
        result.append((_integer(start), _integer(length)))
    return tuple(result)


def _integer(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise DecodeError(f"its Saver has '{text}' in the place of a number")
    return int(text)


def _saved_by_default(meta_graph: MetaGraph, variables: Nodes) -> dict[str, _Saved]:
    """A graph with no Saver, such as a Hub module's, is restored by its variables' own names."""
    saved = {name: _Saved(name) for name in variables}
    for data in meta_graph.proto.collection_def["variables"].bytes_list.value:
        variable = container_class("VariableDef").FromString(data)
        if variable.HasField("save_slice_info_def"):
            info = variable.save_slice_info_def
            extents = tuple(zip(info.var_offset, info.var_shape, strict=False))
            saved[_node_name(variable.variable_name)] = _Saved(info.full_name, extents)
    return saved
