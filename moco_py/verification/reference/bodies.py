"""Edits the nodes of a GraphDef and of its functions alike, by adding calls of small functions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from moco_py.reader.registry import op_defs

# The name of an added function's result. It is that of the random ops, whose place a call may take.
RESULT = "output"


class Body:
    """The nodes of the main graph, or of one function. A tensor is named as their inputs do."""

    def __init__(self, graph_def: Any, function: Any = None) -> None:
        self._function = function
        self.name: str = "" if function is None else function.signature.name
        self._listed = graph_def.node if function is None else function.node_def
        self.nodes: dict[str, Any] = {node.name: node for node in self._listed}
        arguments = () if function is None else function.signature.input_arg
        self.arguments: list[str] = [argument.name for argument in arguments]

    def results(self, node: Any) -> dict[str, int]:
        """The number of each result's dtype, for an op that gives no lists."""
        return {
            self._result(node.name, argument.name, port): dtype_number(node, argument)
            for port, argument in enumerate(op_defs()[node.op].output_arg)
        }

    def _result(self, node: str, argument: str, port: int) -> str:
        return f"{node}:{port}" if self._function is None else f"{node}:{argument}:0"

    def add_call(self, function: str, inputs: Sequence[str], **numbers: int) -> str:
        """Gives the result's name. `numbers` are the call's attributes."""
        name = f"{function}/{len(self._listed)}"
        call = self._listed.add(name=name, op=function, input=inputs)
        for key, number in numbers.items():
            call.attr[key].i = number
        return self._result(name, RESULT, 0)

    def redirect(self, replacements: Mapping[str, str]) -> None:
        """Has all but the added calls read other tensors."""
        for node in self.nodes.values():
            sources = [source if ":" in source else f"{source}:0" for source in node.input]
            for position, source in enumerate(sources):
                if source in replacements:
                    node.input[position] = replacements[source]
        for key, source in dict(self._function.ret).items() if self._function else ():
            self._function.ret[key] = replacements.get(source, source)

    def fed_by(self, sources: Collection[str], blocking_ops: Collection[str]) -> set[str]:
        """The nodes that the data of `sources` reaches."""
        readers: dict[str, list[str]] = {}
        for name, node in self.nodes.items():
            for source in () if node.op in blocking_ops else node.input:
                readers.setdefault(producer(source), []).append(name)
        reached, pending = set(sources), list(sources)
        while pending:
            fresh = set(readers.get(pending.pop(), ())) - reached
            reached |= fresh
            pending += fresh
        return reached


def bodies(graph_def: Any) -> list[Body]:
    return [Body(graph_def), *(Body(graph_def, one) for one in graph_def.library.function)]


def producer(source: str) -> str:
    """The node behind a data input. A control input keeps its `^`, and so names none."""
    return source.partition(":")[0]


def dtype_number(node: Any, argument: Any) -> int:
    """Of one of the inputs or outputs that the node's op declares."""
    if not argument.type_attr:
        return int(argument.type)
    if argument.type_attr in node.attr:
        return int(node.attr[argument.type_attr].type)
    declared = {attr.name: attr for attr in op_defs()[node.op].attr}
    return int(declared[argument.type_attr].default_value.type)


def add_function(
    tf: Any, graph_def: Any, name: str, compute: Callable[..., Any], dtypes: Sequence[int]
) -> Any:
    """Traces `compute` into the graph's library, for arguments of any shape."""
    specs = [tf.TensorSpec(None, tf.as_dtype(number)) for number in dtypes]
    traced = tf.function(compute, autograph=False).get_concrete_function(*specs)
    function = graph_def.library.function.add()
    function.ParseFromString(traced.function_def.SerializeToString())
    (result,) = function.signature.output_arg
    function.ret[RESULT] = function.ret.pop(result.name)
    function.signature.name, result.name = name, RESULT
    return function
