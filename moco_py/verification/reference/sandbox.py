"""Cuts a graph down to ops that only compute, before TensorFlow sees it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canonical.errors import InvalidGraphError, UnsupportedError
from moco_py.importer.specs import Tensor
from moco_py.reader.registry import signature_of
from moco_py.reader.schema import GraphDef
from moco_py.reader.table_ops import FILE_INITIALIZERS
from moco_py.sources.saved_model.library import MAX_CALL_DEPTH
from moco_py.verification.reference.harmless_ops import (
    FLOW_OPS,
    RESTORE_OPS,
    harmless_ops,
    writes_variable,
)
from moco_py.verification.reference.restoring import PREFIX, text_constant

Nodes = dict[str, Any]
# For each node that cannot run, the node that is to blame.
Faults = dict[str, Any]

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_FEED_SCOPE = "moco_feed/"
_ASSET = "moco_asset"
_FRAME_OPS = {prefix + op for op in FLOW_OPS if op != "Switch" for prefix in ("", "Ref")}


class MissingInputError(UnsupportedError):
    """An output needs a Placeholder that is not fed."""


class Part(NamedTuple):
    graph_def: Any
    # Whether a call changes a variable.
    writes: bool
    # The nodes that were refused, and without which some variable is not written.
    refused_sources: list[str]


class Sandbox:
    """A node that may do more than compute is left out, with all that reads data from it.

    A control edge from such a node comes from its inputs instead, so writes keep their order.
    """

    def __init__(
        self, graph_def: Any, prefix: str | None, has_variables: bool, assets: Path | None = None
    ) -> None:
        """A restore op stays only if it reads `PREFIX` or an argument, and then reads `prefix`.

        A vocabulary is read from the folder `assets`, wherever the graph says that it is.
        """
        self._assets = assets
        self._source = graph_def
        self._prefix = prefix
        self._has_variables = has_variables
        self._allowed = harmless_ops(has_variables)
        self._library = {f.signature.name: f for f in graph_def.library.function}
        self._functions: dict[str, Any] = {}
        self._function_faults: dict[str, Any] = {}
        self._callers: list[str] = []
        self._refused_sources: dict[str, None] = {}

    def part(
        self,
        fed: Mapping[Tensor, int],
        outputs: Sequence[Tensor],
        effects: str,
        setup: Sequence[str],
    ) -> Part:
        """What the outputs need, and as much as may run of the NoOps `effects` and `setup`.

        `fed` has the number of each feed's dtype.
        """
        call = [*(fed_name(t) if t in fed else t.node for t in outputs), effects]
        nodes = _needed(self._source, fed, [*call, *setup])
        faults = self._prune(nodes, PREFIX)
        for fault in (faults[name] for name in call if name in faults):
            raise _refusal(fault)
        part = GraphDef(versions=self._source.versions)
        part.node.extend(nodes.values())
        part.library.function.extend(self._called(nodes.values()))
        run = [nodes[name] for name in _ancestors(nodes, call)]
        run += [node for function in self._called(run) for node in function.node_def]
        writes = self._has_variables and any(writes_variable(node.op) for node in run)
        return Part(part, writes, list(self._refused_sources))

    def _prune(self, nodes: Nodes, prefix: str | None, awaited: Iterable[str] = ()) -> Faults:
        """In place. Each of the `awaited` nodes stays, if only as a NoOp."""
        own = {n.name for n in nodes.values() if n.op in RESTORE_OPS and n.input[:1] == [prefix]}
        if self._prefix is None:
            own = set()
        elif own:
            for name in own:
                nodes[name].input[0] = f"{PREFIX}:output:0" if self._callers else PREFIX
            nodes[PREFIX] = text_constant(PREFIX, self._prefix)
        own |= self._confine_vocabularies(nodes)
        faults = {name: f for name, node in nodes.items() if (f := self._fault(node, name in own))}
        _spread(faults, nodes)
        for name, fault in faults.items() if self._has_variables else ():
            if writes_variable(nodes[name].op):
                self._refused_sources[f"{fault.op} '{fault.name}'"] = None

        def bypass(name: str) -> list[str]:
            return _bypass(name, nodes, faults) if self._has_variables else []

        stand_ins = [_no_op(name, bypass(name)) for name in awaited if name in faults]
        for node in [node for name, node in nodes.items() if name not in faults]:
            if dropped := [s for s in node.input if s[:1] == "^" and s[1:] in faults]:
                kept = [source for source in node.input if source not in dropped]
                added = dict.fromkeys(edge for source in dropped for edge in bypass(source[1:]))
                node.input[:] = [*kept, *(edge for edge in added if edge not in kept)]
            _clear_settings(node)
        for name in faults:
            del nodes[name]
        nodes.update((node.name, node) for node in stand_ins)
        return faults

    def _confine_vocabularies(self, nodes: Nodes) -> set[str]:
        """Gives the nodes that can now read only an asset."""
        if self._assets is None:
            return set()
        readers = [n for n in nodes.values() if n.op in FILE_INITIALIZERS and len(n.input) >= 2]
        for reader in readers:
            path = _in_folder(f"{reader.name}/{_ASSET}", reader.input[1], self._assets)
            nodes[path.name] = path
            reader.input[1] = f"{path.name}:output:0" if self._callers else path.name
        return {reader.name for reader in readers}

    def _fault(self, node: Any, reads_own_file: bool) -> Any:
        if node.op in _PLACEHOLDERS and not node.name.startswith(_FEED_SCOPE):
            return node
        # An attribute may name a plain op where a function is expected.
        for op in (*(() if reads_own_file else (node.op,)), *_function_names(node.attr)):
            if op in self._allowed:
                continue
            is_function = op in self._library and signature_of(op) is None
            if not is_function or op in self._callers or len(self._callers) > MAX_CALL_DEPTH:
                return node
            if op not in self._functions:
                self._prune_function(op)
            if op in self._function_faults:
                return self._function_faults[op]
        return None

    def _prune_function(self, name: str) -> None:
        self._functions[name] = function = _copy(self._library[name])
        nodes = {node.name: _copy(node) for node in function.node_def}
        first_argument = next((argument.name for argument in function.signature.input_arg), None)
        self._callers.append(name)
        faults = self._prune(nodes, first_argument, function.control_ret.values())
        self._callers.pop()
        del function.node_def[:]
        function.node_def.extend(nodes.values())
        for result in map(_node_name, sorted(function.ret.values())):
            if result in faults:
                self._function_faults[name] = faults[result]

    def _called(self, callers: Iterable[Any]) -> list[Any]:
        """The functions that the nodes may call, at any depth."""
        found: set[str] = set()
        pending = list(callers) if self._functions else []
        while pending:
            caller = pending.pop()
            for name in {caller.op, *_function_names(caller.attr)} - found:
                if name in self._functions:
                    found.add(name)
                    pending += self._functions[name].node_def
        return [self._functions[name] for name in sorted(found)]


def fed_name(tensor: Tensor) -> str:
    return f"{_FEED_SCOPE}{tensor.node}/{tensor.port}"


def _refusal(fault: Any) -> UnsupportedError:
    if fault.op in _PLACEHOLDERS:
        return MissingInputError(f"the model needs '{fault.name}', which is no input of the file")
    return UnsupportedError(
        f"will not run {fault.op} '{fault.name}', which may do more than compute",
        hint="convert with --inputs or --outputs that cut it off",
    )


def _needed(graph_def: Any, fed: Mapping[Tensor, int], roots: Sequence[str]) -> Nodes:
    """Copies of the nodes by name, with a Placeholder for each fed tensor; `fed_name` names it."""
    defined = {node.name: node for node in graph_def.node}
    nodes = {fed_name(tensor): _placeholder(tensor, dtype) for tensor, dtype in fed.items()}
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name in nodes:
            continue
        if name not in defined:
            message = f"'{name}' is needed, but is not in the graph"
            raise InvalidGraphError(message, hint="export the model again")
        nodes[name] = node = _copy(defined[name])
        for position, source in enumerate(node.input):
            tensor = Tensor.parse(source.removeprefix("^"))
            if tensor in fed:
                node.input[position] = "^" * (source[0] == "^") + fed_name(tensor)
            else:
                pending.append(tensor.node)
    return nodes


def _copy(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def _no_op(name: str, controls: Sequence[str]) -> Any:
    return GraphDef().node.add(name=name, op="NoOp", input=controls)


def _in_folder(name: str, path: str, folder: Path) -> Any:
    """A node that replaces all of the path but its last part. `\\C` matches any byte."""
    node = GraphDef().node.add(name=name, op="StaticRegexReplace", input=[path])
    node.attr["pattern"].s = rb"^(\C*[/\\])?"
    node.attr["rewrite"].s = os.fsencode(folder.absolute()).replace(b"\\", b"\\\\") + b"/"
    node.attr["replace_global"].b = False
    return node


def _placeholder(tensor: Tensor, dtype: int) -> Any:
    node = GraphDef().node.add(name=fed_name(tensor), op="Placeholder")
    node.attr["dtype"].type = dtype
    node.attr["shape"].shape.unknown_rank = True
    return node


def _clear_settings(node: Any) -> None:
    """The model does not choose where or how TensorFlow runs it."""
    node.device = ""
    for key in {"_class", "_output_shapes", "config_proto"} & set(node.attr):
        del node.attr[key]


def _node_name(source: str) -> str:
    """Of an input in a graph or in a function."""
    return source.removeprefix("^").partition(":")[0]


def _function_names(attrs: Any) -> Iterator[str]:
    for value in attrs.values():
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function.name
            yield from _function_names(function.attr)


def _ancestors(nodes: Nodes, roots: Iterable[str]) -> set[str]:
    found, pending = set(), list(roots)
    while pending:
        if (name := pending.pop()) in nodes and name not in found:
            found.add(name)
            pending += map(_node_name, nodes[name].input)
    return found


def _bypass(name: str, nodes: Nodes, faults: Faults) -> list[str]:
    """Control inputs from the nearest nodes before `name` that run, in its own branch and loop."""
    seen, pending = set(), [name]
    while pending:
        if (name := pending.pop()) in nodes and name not in seen:
            seen.add(name)
            if name in faults and nodes[name].op not in _FRAME_OPS:
                pending += map(_node_name, nodes[name].input)
    return [f"^{name}" for name in sorted(seen - faults.keys())]


def _spread(faults: Faults, nodes: Nodes) -> None:
    """Whatever reads data from a faulty node cannot run either."""
    readers: dict[str, list[str]] = {}
    for name, node in nodes.items() if faults else ():
        for source in node.input:
            if source[:1] != "^":
                readers.setdefault(_node_name(source), []).append(name)
    pending = list(faults)
    while pending:
        name = pending.pop()
        for reader in readers.get(name, ()):
            if reader not in faults:
                faults[reader] = faults[name]
                pending.append(reader)
