"""Calls the functions of a TF2 SavedModel by its object graph, as tf.saved_model.load does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from moco_py.verification.reference.restoring import StoredVariables, text_constant


class ObjectCalls:
    """Adds its nodes to the MetaGraph's own graph. Objects go by their numbers."""

    def __init__(self, meta_graph: Any, stored: StoredVariables | None) -> None:
        self._meta_graph = meta_graph
        self._graph_def = meta_graph.graph_def
        self._objects = meta_graph.object_graph_def.nodes
        self._signatures = {f.signature.name: f.signature for f in self._graph_def.library.function}
        self._stored = stored
        self._keys = stored.keys_by_object(self._objects) if stored else {}
        self._tensors: dict[int, str] = {}
        self._restores: list[str] = []

    def signature(self, function: str) -> Any:
        return self._signatures[function]

    def captures(self, function: str) -> Sequence[int]:
        return list(self._meta_graph.object_graph_def.concrete_functions[function].bound_inputs)

    def add_call(self, name: str, function: str, arguments: Sequence[str] = ()) -> str:
        signature = self._signatures[function]
        captured = zip(self.captures(function), signature.input_arg[len(arguments) :], strict=True)
        operands = [*arguments, *(self._tensor(number, one.type) for number, one in captured)]
        call = self._graph_def.node.add(name=name, op="StatefulPartitionedCall", input=operands)
        call.attr["f"].func.name = function
        call.attr["Tin"].list.type[:] = [argument.type for argument in signature.input_arg]
        call.attr["Tout"].list.type[:] = [result.type for result in signature.output_arg]
        return name

    def add_setup(self, has_tables: bool) -> list[list[str]]:
        """The ops that restore what the calls have captured, and then the initializers."""
        initializers = [
            self.add_call(f"moco_initialize/{number}", function)
            for number in (range(len(self._objects)) if has_tables else ())
            for function in self._method(number, "_initialize")
        ]
        stored, graph_def = self._stored, self._graph_def
        tables = (
            stored.add_table_restores(graph_def, self._objects, self._tensors) if stored else []
        )
        return [[*self._restores, *tables], initializers]

    def _method(self, number: int, name: str) -> list[str]:
        """The concrete function, if the object is a resource that has one."""
        saved = self._objects[number]
        children = saved.children if saved.HasField("resource") else ()
        methods = [self._objects[child.node_id] for child in children if child.local_name == name]
        return [function for method in methods for function in method.function.concrete_functions][
            :1
        ]

    def _tensor(self, number: int, dtype: int) -> str:
        if number in self._tensors:
            return self._tensors[number]
        saved, graph_def = self._objects[number], self._graph_def
        name = saved.constant.operation or f"moco_capture/{number}"
        self._tensors[number] = name
        if saved.HasField("asset"):
            asset = self._meta_graph.asset_file_def[saved.asset.asset_file_def_index]
            graph_def.node.append(text_constant(name, asset.filename))
        elif self._stored and number in self._keys:
            node = graph_def.node.add(name=name, op="VarHandleOp")
            node.attr["dtype"].type = self._stored.dtypes[self._keys[number]]
            node.attr["shape"].shape.unknown_rank = True
            self._restores.append(self._stored.add_restore(graph_def, node, self._keys[number]))
        elif creators := self._method(number, "_create_resource"):
            self.add_call(name, creators[0])
        elif not saved.HasField("constant"):
            graph_def.node.add(name=name, op="Placeholder").attr["dtype"].type = dtype
        return name
