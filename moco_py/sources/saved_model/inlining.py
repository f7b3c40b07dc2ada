"""Turns a function into a flat graph, whose nodes are named as TensorFlow's own inliner names them.

A node of a called function becomes `CALL/NODE`. The functions of If, Case and While stay functions.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from canonical.errors import UnsupportedError
from moco_py.reader import dtypes
from moco_py.reader.attributes import RESULT_NAMES
from moco_py.reader.registry import CUSTOM_SIGNATURES, MAX_ARGUMENTS
from moco_py.reader.schema import GraphDef
from moco_py.sources.names import Names
from moco_py.sources.saved_model.library import Library

# Inlining may add this many nodes to those that the functions hold.
MAX_INLINED_NODES = 500_000

RESOURCE = dtypes.to_number(dtypes.RESOURCE)


class Inlined(NamedTuple):
    results: list[str]
    # The nodes that must have run before the function is done, as control inputs.
    effects: list[str]


class _CallSite(NamedTuple):
    """The nodes that stand for a call: an Identity for each result, and a NoOp for its end."""

    function: str
    results: list[str]
    done: str


class FlatGraph:
    def __init__(self, library: Library, names: Names) -> None:
        self.graph_def = GraphDef()
        self.contents: dict[str, memoryview] = {}
        self.names = names
        self._library = library
        self._kept: set[str] = set()
        self._has_writes = False

    def add(self, name: str, op: str, inputs: Sequence[str] = (), **types: int) -> Any:
        node = self.graph_def.node.add(name=name, op=op, input=inputs)
        for key, dtype in types.items():
            node.attr[key].type = dtype
        return node

    def inline(self, function: str, arguments: Sequence[str], scope: str = "") -> Inlined:
        summary = self._library.summary(function)
        size = len(self.graph_def.node) + summary.size
        if size > self._library.parsed_node_count + MAX_INLINED_NODES:
            raise UnsupportedError(
                f"inlining the graph's functions would add over {MAX_INLINED_NODES:,} nodes",
                hint="export repeated calls as a tf.while_loop",
            )
        self._has_writes |= bool(summary.writes)
        return self._inline(function, arguments, scope, [])

    def _inline(self, name: str, arguments: Sequence[str], scope: str, gate: list[str]) -> Inlined:
        """Stateful nodes with no inputs wait for `gate`. The others do so through their inputs."""
        definition, contents = self._library.function(name)
        summary = self._library.summary(name)
        first = len(self.graph_def.node)
        self.graph_def.node.extend(definition.node_def)
        nodes = self.graph_def.node[first:]
        body = _Body(self._library, definition, nodes, arguments)
        for node in nodes:
            body.names[node.name] = self.names.claim(scope + node.name)
        for call, callee in summary.calls.items():
            body.calls[call] = self._call_site(body.names[call], callee)
        for node in nodes:
            inner_name, node.name = node.name, body.names[node.name]
            if inputs := body.tensors(node.input):
                node.input[:] = inputs
            if inner_name in body.calls:
                self._inline_call(node, body.calls[inner_name], gate)
            elif not inputs and gate and self._is_stateful(node.op):
                node.input[:] = gate
            elif node.op in ("Enter", "RefEnter"):  # Each call has loops of its own.
                node.attr["frame_name"].s = scope.encode() + node.attr["frame_name"].s
        self.contents.update({body.names[node]: content for node, content in contents.items()})
        self._keep(summary.named)
        effects = sorted(definition.control_ret.values())
        # After a Switch a write may never run, and then neither would what waits for it.
        if summary.writes and not any(node.op.endswith("Switch") for node in nodes):
            effects += summary.writes
        return Inlined(body.results(), body.tensors(f"^{node}" for node in dict.fromkeys(effects)))

    def _call_site(self, call: str, function: str) -> _CallSite:
        count = len(self._library.function(function).definition.signature.output_arg)
        results = [call]
        if count != 1:
            results = [self.names.claim(f"Func/{call}/output/_{port}") for port in range(count)]
        return _CallSite(function, results, self.names.claim(f"Func/{call}/output_control_node"))

    def _inline_call(self, node: Any, site: _CallSite, outer_gate: list[str]) -> None:
        signature = self._library.function(site.function).definition.signature
        arguments = [name for name in node.input if name[:1] != "^"]
        awaited = [*(name for name in node.input if name[:1] == "^"), *outer_gate]
        if len(arguments) != len(signature.input_arg):
            raise DecodeError(f"'{node.name}' gives its function the wrong number of arguments")
        if self._has_writes:  # A call starts after all its arguments, and so after their writes.
            awaited += map(_control_input, arguments)
        gate = []
        if awaited:
            start = self.names.claim(f"Func/{node.name}/input_control_node")
            self.add(start, "NoOp", list(dict.fromkeys(awaited)))
            gate = [f"^{start}"]
            for position, argument in enumerate(signature.input_arg):
                if argument.type == RESOURCE:
                    handle = self.names.claim(f"Func/{node.name}/input/_{position}")
                    self.add(handle, "Identity", [arguments[position], *gate], T=RESOURCE)
                    arguments[position] = handle
        results, effects = self._inline(site.function, arguments, f"{node.name}/", gate)
        self.add(site.done, "NoOp", [*effects, *gate])
        self._finish_call(node, site, results, [output.type for output in signature.output_arg])

    def _finish_call(
        self, node: Any, site: _CallSite, results: list[str], types: list[int]
    ) -> None:
        """Reading one result needs no other. The call's own node stays, for the user to name."""
        node.ClearField("attr")
        done = f"^{site.done}"
        if len(results) == 1:
            node.op, node.input[:], node.attr["T"].type = "Identity", [*results, done], types[0]
        elif results:
            for name, result, dtype in zip(site.results, results, types, strict=True):
                self.add(name, "Identity", [result, done], T=dtype)
            node.op, node.input[:], node.attr["T"].list.type[:] = "IdentityN", site.results, types
        else:
            node.op, node.input[:] = "NoOp", [done]

    def _is_stateful(self, op: str) -> bool:
        op_def = self._library.op_def(op)
        return op_def is None or bool(op_def.is_stateful)

    def _keep(self, functions: Iterable[str]) -> None:
        """Puts the functions, and all that they call, into the graph's library."""
        for name in functions:
            if name not in self._kept:
                self._kept.add(name)
                self.graph_def.library.function.add().MergeFromString(self._library.data[name])
                summary = self._library.summary(name)
                self._keep([*summary.calls.values(), *summary.named])


def set_shape(node: Any, shape: tuple[int, ...] | None) -> None:
    node.attr["shape"].shape.unknown_rank = shape is None
    for size in shape or ():
        node.attr["shape"].shape.dim.add(size=size)


def _control_input(tensor: str) -> str:
    return "^" + tensor.partition(":")[0]


class _Body:
    """Translates a function's references, such as `node:values:1`, into the flat graph's."""

    def __init__(
        self, library: Library, definition: Any, copies: Sequence[Any], arguments: Sequence[str]
    ) -> None:
        """`copies` are the flat graph's nodes for the definition's, still under the same names."""
        self._library = library
        self._copies = {node.name: node for node in copies}
        self._definition = definition
        parameters = [argument.name for argument in definition.signature.input_arg]
        self._nodes = {node.name: node for node in definition.node_def}
        if len(parameters) != len(arguments) or len(self._nodes) != len(definition.node_def):
            raise DecodeError(f"the function '{definition.signature.name}' is malformed")
        self._arguments = dict(zip(parameters, arguments, strict=True))
        self._first_outputs: dict[str, str | None] = {}
        self.names: dict[str, str] = {}
        self.calls: dict[str, _CallSite] = {}

    def results(self) -> list[str]:
        outputs, returned = self._definition.signature.output_arg, self._definition.ret
        results = self.tensors(returned.get(output.name, output.name) for output in outputs)
        if len(results) != len(outputs) or any(name[:1] == "^" for name in results):
            raise DecodeError(f"the function '{self._definition.signature.name}' is malformed")
        return results

    def tensors(self, references: Iterable[str]) -> list[str]:
        found = []
        for reference in references:
            try:
                found += self._resolve(reference)
            except (KeyError, IndexError, ValueError) as error:
                function = self._definition.signature.name
                raise DecodeError(f"the function '{function}' lacks '{reference}'") from error
        return found

    def _resolve(self, reference: str) -> list[str]:
        if reference[:1] == "^":
            name = reference[1:]
            if name in self._arguments:
                return [_control_input(self._arguments[name])]
            return ["^" + (self.calls[name].done if name in self.calls else self.names[name])]
        name, _, output = reference.partition(":")
        if name in self._arguments and output in ("", "0"):
            return [self._arguments[name]]
        ports = self._ports(self._nodes[name], output)
        if name in self.calls:
            return [self.calls[name].results[port] for port in ports]
        return [f"{self.names[name]}:{port}" if port else self.names[name] for port in ports]

    def _ports(self, node: Any, output: str) -> Sequence[int]:
        """Of `argument:index`, or of the whole of `argument`."""
        if self._first_outputs.get(node.op) == output:
            return [0]
        wanted, _, index = output.partition(":")
        op_def, start = self._library.op_def(node.op), 0
        if op_def is None and node.op in CUSTOM_SIGNATURES:
            return [[result.name for result in CUSTOM_SIGNATURES[node.op].outputs].index(wanted)]
        if op_def is None:
            return [
                _port_by_name(self._copies[node.name], wanted if index in ("", "0") else output)
            ]
        for position, argument in enumerate(op_def.output_arg):
            ports = range(start, start + _length(argument, node, op_def))
            if argument.name == wanted:
                if position == 0:
                    self._first_outputs[node.op] = f"{wanted}:0"
                return [ports[int(index)]] if index else ports
            start = ports.stop
        raise KeyError(wanted)


def _port_by_name(node: Any, result: str) -> int:
    """Without an OpDef the order of results is unknown, so ports are given out as asked for."""
    names = node.attr[RESULT_NAMES].list.s
    if result.encode() not in names:
        names.append(result.encode())
    return list(names).index(result.encode())


def _length(argument: Any, node: Any, op_def: Any) -> int:
    """How many tensors an output argument stands for."""
    key = argument.number_attr or argument.type_list_attr
    if not key:
        return 1
    defaults = {attr.name: attr.default_value for attr in op_def.attr}
    value = node.attr[key] if key in node.attr else defaults[key]
    return min(value.i if argument.number_attr else len(value.list.type), MAX_ARGUMENTS)
