"""The graph that TensorFlow runs for a model: as it was saved, or as moco has flattened it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from moco_py.importer.specs import Tensor
from moco_py.reader.model import Model, Original
from moco_py.reader.schema import GraphDef, container_class
from moco_py.sources.meta_graph import name_assets
from moco_py.verification.reference.object_calls import ObjectCalls
from moco_py.verification.reference.restoring import StoredVariables, variable_defs

_CALL = "moco_call"
_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


class Program(NamedTuple):
    graph_def: Any
    # The graph's names for the model's tensors. None if they are the same.
    tensors: Mapping[str, str] | None = None
    # Groups of ops that, run one after the other, give the variables their first values.
    setup: Sequence[Sequence[str]] = ()

    def tensor(self, name: str) -> Tensor:
        return Tensor.parse(name if self.tensors is None else self.tensors[name])


def is_flattened(model: Model) -> bool:
    """Whether the model's graph is of moco's making, as that of a TF2 SavedModel is."""
    return model.original is not None and model.original.function is not None


def original_exposes(model: Model, tensors: Collection[str]) -> bool:
    return model.original is None or model.original.tensors.keys() >= set(tensors)


def original_program(model: Model, stored: StoredVariables | None) -> Program:
    if model.original is None:
        return Program(_with_contents(model))
    meta_graph = _meta_graph(model.original)
    name_assets(meta_graph, meta_graph.graph_def)
    if not is_flattened(model):
        counters = [v.initializer_name for v in variable_defs(meta_graph, "local_variables")]
        restore = stored.add_saver(meta_graph) if stored else []
        setup = [list(filter(None, counters)), restore, _init_ops(meta_graph)]
        return Program(meta_graph.graph_def, setup=setup)
    if model.signature not in meta_graph.signature_def or _has_unrestored_variables(meta_graph):
        return _traced_call(meta_graph, model, stored)
    defined, tensors = meta_graph.signature_def[model.signature], dict(model.original.tensors)
    for name, spec in model.signatures[model.signature or ""].outputs.items():
        if spec.key in defined.outputs and defined.outputs[spec.key].name:
            tensors[name] = defined.outputs[spec.key].name
    restore = stored.add_saver(meta_graph) if stored else []
    return Program(meta_graph.graph_def, tensors, [restore, _init_ops(meta_graph)])


def flat_program(model: Model, stored: StoredVariables | None) -> Program:
    graph_def = _with_contents(model)
    if stored is None or model.original is None:
        return Program(graph_def)
    objects, numbers = _meta_graph(model.original).object_graph_def.nodes, model.original.objects
    keys = stored.keys_by_object(objects)
    restore = [
        stored.add_restore(graph_def, node, keys[numbers[node.name]])
        for node in list(graph_def.node)
        if numbers.get(node.name) in keys
    ]
    restore += stored.add_table_restores(graph_def, objects, {n: x for x, n in numbers.items()})
    return Program(graph_def, setup=[restore])


def _meta_graph(original: Original) -> Any:
    return container_class("MetaGraphDef").FromString(original.meta_graph)


def _with_contents(model: Model) -> Any:
    graph_def = GraphDef()
    graph_def.CopyFrom(model.graph_def)
    for node in graph_def.node:
        if node.op == "Const" and node.name in model.contents:
            node.attr["value"].tensor.tensor_content = bytes(model.contents[node.name])
    return graph_def


def _init_ops(meta_graph: Any) -> list[str]:
    """What TensorFlow's loader runs after it has restored the variables."""
    ops = [info.name for info in meta_graph.signature_def[_INIT_SIGNATURE].outputs.values()]
    for name in _INIT_COLLECTIONS:
        ops += meta_graph.collection_def[name].node_list.value
    return ops


def _has_unrestored_variables(meta_graph: Any) -> bool:
    """tf.saved_model.save gives a Keras 3 model's signatures handles that its saver overlooks.

    Such a model runs only by its object graph, as in tf.saved_model.load.
    """
    nodes = {node.name: node for node in meta_graph.graph_def.node}

    def handles(call: str) -> set[str]:
        node = nodes.get(Tensor.parse(call).node)
        inputs = node.input if node else ()
        return {name for name in inputs if name in nodes and nodes[name].op == "VarHandleOp"}

    restored = handles(meta_graph.saver_def.restore_op_name)
    calls = (
        info.name for one in meta_graph.signature_def.values() for info in one.outputs.values()
    )
    return not all(handles(call) <= restored for call in calls)


def _traced_call(meta_graph: Any, model: Model, stored: StoredVariables | None) -> Program:
    """A call of the concrete function, on the objects that it captures."""
    assert model.original is not None
    calls = ObjectCalls(meta_graph, stored)
    function = calls.signature(model.original.function or "")
    count = len(function.input_arg) - len(calls.captures(function.name))
    graph_def = meta_graph.graph_def
    arguments = [_add_argument(graph_def, one, model) for one in function.input_arg[:count]]
    calls.add_call(_CALL, function.name, arguments)
    tensors = {name: f"{_CALL}:{port}" for port, name in enumerate(model.outputs or ())}
    for argument, node_name in zip(function.input_arg, arguments, strict=False):
        tensors[f"{argument.name}:0"] = node_name
    return Program(graph_def, tensors, calls.add_setup(has_tables=bool(model.init_ops)))


def _add_argument(graph_def: Any, argument: Any, model: Model) -> str:
    """The one argument that is no input is the training flag."""
    name, is_input = f"moco_argument/{argument.name}", f"{argument.name}:0" in (model.inputs or ())
    node = graph_def.node.add(name=name, op="Placeholder" if is_input else "Const")
    node.attr["dtype"].type = argument.type
    if not is_input:
        node.attr["value"].tensor.dtype = argument.type
        node.attr["value"].tensor.bool_val.append(False)
    return name
