"""Makes a Model of one function of a TF2 SavedModel, with all that the function captures."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from moco_py.reader.model import Model, Original, TensorSpec
from moco_py.reader.table_ops import TABLES
from moco_py.sources.meta_graph import MetaGraph, components
from moco_py.sources.names import Names
from moco_py.sources.saved_model.captures import Captures, StoredTensors
from moco_py.sources.saved_model.checkpoint_keys import CheckpointKeys
from moco_py.sources.saved_model.inlining import FlatGraph, set_shape
from moco_py.sources.saved_model.library import Library
from moco_py.sources.saved_model.object_graph import ObjectGraph
from moco_py.sources.saved_model.traces import Trace


class TF2SavedModel:
    def __init__(self, meta_graph: MetaGraph, prefix: Path) -> None:
        """`prefix` is that of the variables' files."""
        self._proto = meta_graph.proto
        # Of the MetaGraph's own graph, only the constants that functions capture are needed.
        self._graph_def, contents, functions = meta_graph.graph_and_functions()
        constants = {node.name: node for node in self._graph_def.node if node.op == "Const"}
        self._library = Library(functions, self._proto.meta_info_def.stripped_op_list.op)
        self._objects = ObjectGraph(self._proto.object_graph_def, self._library)
        keys = CheckpointKeys(self._objects.objects, prefix)
        self._stored = StoredTensors(constants, contents, self._proto.asset_file_def, keys)
        self.traces = self._objects.traces()
        self._signatures = {key: trace.signature for key, trace in self.traces.items()}
        self._variable_names = self._objects.variable_names(self.traces.values())
        self._reserved = frozenset(self._variable_names.values())

    def model(self, key: str, original: Original) -> Model:
        trace = self.traces[key]
        function = self._library.function(trace.function).definition.signature
        new_outputs = [name for name, is_new in trace.output_nodes.items() if is_new]
        graph = FlatGraph(self._library, Names([*trace.parameters, *new_outputs], self._reserved))
        graph.graph_def.versions.CopyFrom(self._graph_def.versions)

        input_count = len(trace.parameters)
        for parameter in function.input_arg[:input_count]:
            _add_input(graph, parameter, trace.signature.inputs.get(f"{parameter.name}:0"))
        captures = Captures(graph, self._library, self._objects, self._stored, self._variable_names)
        arguments = [*trace.parameters, *captures.add(trace.function, trace.captures)]
        _add_body(graph, trace, function, arguments)
        has_tables = any(node.op in TABLES for node in graph.graph_def.node)
        init_ops = captures.add_table_contents() if has_tables else []

        checkpoint = captures.checkpoint
        original = original._replace(
            checkpoint=self._stored.keys.prefix if checkpoint else None,
            function=trace.function,
            tensors=self._original_tensors(key, function),
            objects={name: number for number, name in captures.tensors.items()},
        )
        return Model(
            graph.graph_def,
            graph.contents,
            inputs=list(trace.signature.inputs),
            outputs=list(trace.signature.outputs),
            variables=captures.variables,
            signature=key,
            signatures=self._signatures,
            original=original,
            variable_files=checkpoint.mapped_files if checkpoint else (),
            tables=captures.tables,
            init_ops=init_ops,
        )

    def _original_tensors(self, key: str, function: Any) -> dict[str, str]:
        inputs, outputs = self.traces[key].signature
        if key not in self._proto.signature_def:
            results = [result.name for result in function.output_arg]
            arguments = {name: name.removesuffix(":0") for name in inputs}
            return arguments | dict(zip(outputs, results, strict=True))
        defined = self._proto.signature_def[key]
        fed = {n: defined.inputs[s.key].name for n, s in inputs.items() if s.key in defined.inputs}
        fetched = [n for k in sorted(defined.outputs) for n, _ in components(k, defined.outputs[k])]
        return fed | dict(zip(outputs, fetched, strict=False))


def _add_input(graph: FlatGraph, parameter: Any, spec: TensorSpec | None) -> None:
    """The one argument that is no input is the training flag of `__call__`."""
    if spec is None:
        tensor = graph.add(parameter.name, "Const", dtype=parameter.type).attr["value"].tensor
        tensor.dtype, tensor.bool_val[:] = parameter.type, [False]
    else:
        set_shape(graph.add(parameter.name, "Placeholder", dtype=parameter.type), spec.shape)


def _add_body(graph: FlatGraph, trace: Trace, function: Any, arguments: list[str]) -> None:
    """Every output waits for the function's side effects."""
    results, effects = graph.inline(trace.function, arguments)
    done = graph.names.claim("Func/output_control_node")
    graph.add(done, "NoOp", effects)
    outputs = zip(trace.output_nodes.items(), function.output_arg, results, strict=True)
    own = set()
    for (name, is_new), output, result in outputs:
        if is_new:
            graph.add(name, "Identity", [result, f"^{done}"], T=output.type)
        else:
            own.add(result)
    for node in graph.graph_def.node if own else ():
        if node.name in own and f"^{node.name}" not in effects:
            node.input.append(f"^{done}")
