"""A MetaGraphDef, as SavedModels and .meta files hold it. Its graph is parsed on demand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from moco_py.reader import dtypes
from moco_py.reader.attributes import decode_shape
from moco_py.reader.binary import merge_binary
from moco_py.reader.files import is_binary, part_data
from moco_py.reader.model import ModelSignature, TensorSpec
from moco_py.reader.schema import GraphDef, container_class
from moco_py.reader.wire import split_field

_GRAPH_DEF_FIELD = 2  # Of a MetaGraphDef.
_LIBRARY_FIELD = 2  # Of a GraphDef.
_FUNCTION_FIELD = 1  # Of a FunctionDefLibrary.
_ASSETS_COLLECTION = "saved_model_assets"


def binary_message(path: Path, kind: str) -> memoryview:
    """The file's message in binary form, even if it was saved as text."""
    data = part_data(path)
    if is_binary(data):
        return data
    from moco_py.reader.text import parse_text

    message = parse_text(str(data, "utf-8-sig"), container_class(kind)())
    return memoryview(message.SerializeToString())


class MetaGraph:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._graph, others = split_field(data, _GRAPH_DEF_FIELD)
        # All but the graph.
        self.proto = container_class("MetaGraphDef")()
        for run in others:
            self.proto.MergeFromString(run)
        self.tags: list[str] = list(self.proto.meta_info_def.tags)

    def graph(self) -> tuple[Any, dict[str, memoryview]]:
        """The GraphDef, and the contents of its large constants."""
        return _parse_graph(self._graph)

    def graph_and_functions(self) -> tuple[Any, dict[str, memoryview], list[memoryview]]:
        """The same with no library, and the bytes of each FunctionDef."""
        runs, functions = [], []
        for part in self._graph:
            libraries, others = split_field(part, _LIBRARY_FIELD)
            runs += others
            for library in libraries:
                functions += split_field(library, _FUNCTION_FIELD)[0]
        return *_parse_graph(runs), functions


def _parse_graph(runs: Iterable[memoryview]) -> tuple[Any, dict[str, memoryview]]:
    graph_def, contents = GraphDef(), {}
    for run in runs:
        contents.update(merge_binary(graph_def, "node", run))
    if not graph_def.node:
        raise DecodeError("its graph holds no nodes")
    return graph_def, contents


def name_assets(meta_graph: Any, graph_def: Any) -> None:
    """Makes a constant of each tensor that TensorFlow's loader feeds with an asset's path.

    It holds the file's name in the folder `assets`.
    """
    assets = list(meta_graph.asset_file_def)
    for packed in meta_graph.collection_def[_ASSETS_COLLECTION].any_list.value:
        assets.append(container_class("AssetFileDef").FromString(packed.value))
    names = {asset.tensor_info.name.removesuffix(":0"): asset.filename for asset in assets}
    for node in graph_def.node if names else ():
        if node.name in names:
            set_text(node, names[node.name])


def set_text(node: Any, text: str) -> None:
    """Makes the node a Const of that string."""
    node.CopyFrom(type(node)(name=node.name, op="Const"))
    node.attr["dtype"].type = node.attr["value"].tensor.dtype = dtypes.to_number(dtypes.STRING)
    node.attr["value"].tensor.string_val.append(text.encode(errors="surrogateescape"))


def read_signature(signature_def: Any) -> ModelSignature:
    """The tensors in the order of their keys."""
    return ModelSignature(_tensors(signature_def.inputs), _tensors(signature_def.outputs))


def _tensors(infos: Mapping[str, Any]) -> dict[str, TensorSpec]:
    return {name: spec for key in sorted(infos) for name, spec in components(key, infos[key])}


def components(key: str, info: Any) -> list[tuple[str, TensorSpec]]:
    """The plain tensors of a TensorInfo, in the order in which TensorFlow flattens them."""
    dtype, shape = dtypes.from_number(info.dtype), decode_shape(info.tensor_shape)
    if info.HasField("composite_tensor"):
        return [pair for part in info.composite_tensor.components for pair in components(key, part)]
    if info.HasField("coo_sparse"):
        sparse, int64 = info.coo_sparse, dtypes.BY_NAME["int64"]
        rank = -1 if shape is None else len(shape)
        return [
            (sparse.indices_tensor_name, TensorSpec(key, int64, (-1, rank))),
            (sparse.values_tensor_name, TensorSpec(key, dtype, (-1,))),
            (sparse.dense_shape_tensor_name, TensorSpec(key, int64, (rank,))),
        ]
    return [(info.name, TensorSpec(key, dtype, shape))]
