"""Adds nodes for the objects that functions capture: variables, constants, assets and tables."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from canonical.errors import UnsupportedError
from canonical.ir import Array
from moco_py.reader.attributes import decode_shape
from moco_py.reader.table_ops import MUTABLE_TABLES
from moco_py.sources.meta_graph import set_text
from moco_py.sources.saved_model.checkpoint_keys import CheckpointKeys
from moco_py.sources.saved_model.inlining import RESOURCE, FlatGraph, set_shape
from moco_py.sources.saved_model.library import Library
from moco_py.sources.saved_model.object_graph import ObjectGraph
from moco_py.sources.variables import Checkpoint


class StoredTensors(NamedTuple):
    """Where a SavedModel keeps the values of its objects."""

    # By name, the Consts of the MetaGraph's own graph, and the contents of the large ones.
    constants: Mapping[str, Any]
    contents: Mapping[str, memoryview]
    # AssetFileDefs.
    assets: Sequence[Any]
    keys: CheckpointKeys


class Captures:
    """Objects go by their numbers, and each is added once."""

    def __init__(
        self,
        graph: FlatGraph,
        library: Library,
        objects: ObjectGraph,
        stored: StoredTensors,
        names: Mapping[int, str],
    ) -> None:
        """`names` are those that the graph has reserved for variables."""
        self._graph = graph
        self._library = library
        self._objects = objects
        self._stored = stored
        self._names = names
        self.tensors: dict[int, str] = {}
        # What the Model has under these names.
        self.variables: dict[str, Callable[[], Array]] = {}
        self.tables: dict[str, Callable[[], tuple[Array, Array]]] = {}
        self.checkpoint: Checkpoint | None = None

    def add(self, function: str, numbers: Sequence[int]) -> list[str]:
        """The tensors of the objects that the function takes last."""
        parameters = self._library.function(function).definition.signature.input_arg
        last = parameters[max(len(parameters) - len(numbers), 0) :]
        new = {n: p for n, p in zip(numbers, last, strict=False) if n not in self.tensors}
        variables = {
            number: self._names.get(number) or self._graph.names.claim(parameter.name)
            for number, parameter in new.items()
            if parameter.type == RESOURCE and self._objects.is_variable(number)
        }
        if variables:
            self._add_variables(variables)
        for number, parameter in new.items():
            if number not in self.tensors:
                self.tensors[number] = self._add_object(number, parameter.name)
        return [self.tensors[number] for number in numbers if number in self.tensors]

    def add_table_contents(self) -> list[str]:
        """Finds the stored tables, and gives the nodes that run the initializers of the others."""
        mutable = [
            number
            for number in self.tensors
            for function in self._objects.methods(number, "_create_resource")
            if self._library.holds(function, MUTABLE_TABLES)
        ]
        for number, key in self._checkpoint_keys(mutable).items() if mutable else ():
            assert self.checkpoint is not None
            read = functools.partial(self.checkpoint.read_table, f"{key}-keys", f"{key}-values")
            self.tables[self.tensors[number]] = read

        init_ops = []
        for function, concrete in self._objects.table_initializers:
            name = self._graph.names.claim("initialize")
            arguments = self.add(function, concrete.bound_inputs)
            effects = self._graph.inline(function, arguments, f"{name}/").effects
            init_ops.append(self._graph.add(name, "NoOp", effects).name)
        return init_ops

    def _checkpoint_keys(self, numbers: Sequence[int]) -> dict[int, str]:
        self.checkpoint = self._stored.keys.checkpoint
        return self._stored.keys.find(numbers)

    def _add_variables(self, names: Mapping[int, str]) -> None:
        keys, checkpoint = self._checkpoint_keys(list(names)), self.checkpoint
        assert checkpoint is not None
        for number, name in names.items():
            saved, key = self._objects.get(number), keys.get(number)
            node = self._graph.add(name, "VarHandleOp", dtype=saved.variable.dtype)
            node.attr["shared_name"].s = name.encode()
            shape = decode_shape(saved.variable.shape)
            if key is not None and not saved.HasField("variable"):  # It is sharded.
                node.attr["dtype"].type, shape, _ = checkpoint.find(key)
            set_shape(node, shape)
            if key is not None:
                dtype = node.attr["dtype"].type
                self.variables[name] = functools.partial(checkpoint.read, name, key, dtype, shape)
        self.tensors |= names

    def _add_object(self, number: int, parameter: str) -> str:
        """The tensor of a captured object that is no variable."""
        graph, stored = self._graph, self._stored
        saved, name = self._objects.get(number), graph.names.claim(parameter)
        kind = saved.WhichOneof("kind")
        if kind == "constant" and (constant := stored.constants.get(saved.constant.operation)):
            graph.add(name, "Const").MergeFrom(type(constant)(attr=constant.attr))
            if constant.name in stored.contents:
                graph.contents[name] = stored.contents[constant.name]
            return name
        if kind == "asset" and 0 <= saved.asset.asset_file_def_index < len(stored.assets):
            asset = stored.assets[saved.asset.asset_file_def_index]
            set_text(graph.add(name, "Const"), asset.filename)
            return name
        for function, concrete in self._objects.methods(number, "_create_resource").items():
            if all(self._objects.get(n).HasField("constant") for n in concrete.bound_inputs):
                arguments = self.add(function, concrete.bound_inputs)
                for handle in graph.inline(function, arguments, f"{name}/").results:
                    return handle
        raise UnsupportedError(f"the SavedModel's {kind or 'object'} '{name}' cannot be read")
