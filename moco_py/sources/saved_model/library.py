"""The functions of a SavedModel. Most are never called, so each is parsed on first use."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from canonical.errors import UnsupportedError
from moco_py.reader.binary import merge_binary
from moco_py.reader.composites import without_dummy_body
from moco_py.reader.registry import op_defs
from moco_py.reader.schema import message_class
from moco_py.reader.wire import first_field

MAX_CALL_DEPTH = 64

_SIGNATURE_FIELD = 1  # Of a FunctionDef.
_NAME_FIELD = 1  # Of an OpDef.
_CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")
_WRITE_OPS = r"Assign|Resource(?:Scatter|Apply|SparseApply|StridedSliceAssign|CountUpTo)"


class Function(NamedTuple):
    definition: Any
    # By node name, the tensor_content of each large Const, which `definition` then lacks.
    contents: dict[str, memoryview]


class Summary(NamedTuple):
    """What a function does, with all that it calls."""

    # By node name, the function whose body can take that node's place.
    calls: dict[str, str]
    # The functions that its other nodes name, such as the body of a While.
    named: list[str]
    # The nodes that write a variable, themselves or in a function.
    writes: list[str]
    # With every call inlined: how many nodes it has, and how deep functions nest.
    size: int
    depth: int


class Library:
    def __init__(self, functions: Iterable[memoryview], listed_ops: Iterable[Any] = ()) -> None:
        """`listed_ops` are the model's own OpDefs, which tell the outputs of custom ops."""
        self.data = {
            str(first_field(first_field(data, _SIGNATURE_FIELD), _NAME_FIELD), "utf-8"): data
            for data in functions
        }
        self._ops = ChainMap(op_defs(), {op.name: op for op in listed_ops})  # type: ignore[arg-type]
        self._functions: dict[str, Function] = {}
        self.parsed_node_count = 0
        self._summaries: dict[str, Summary] = {}
        self._traits: dict[str, tuple[bool, bool]] = {}

    def function(self, name: str) -> Function:
        if name not in self._functions:
            if name not in self.data:
                raise DecodeError(f"it lacks the function '{name}'")
            definition = message_class("FunctionDef")()
            contents = merge_binary(definition, "node_def", self.data[name])
            self._functions[name] = Function(without_dummy_body(definition), contents)
            self.parsed_node_count += len(self._functions[name].definition.node_def)
        return self._functions[name]

    def op_def(self, op: str) -> Any:
        """None for an op that neither TensorFlow nor the model defines."""
        if op not in self._ops and op in self.data:
            return self.function(op).definition.signature
        return self._ops.get(op)

    def summary(self, name: str, callers: tuple[str, ...] = ()) -> Summary:
        if name in callers:
            chain = " → ".join([*callers[callers.index(name) :], name])
            hint = "write the recursion as a tf.while_loop"
            raise UnsupportedError(f"the function '{name}' calls itself: {chain}", hint=hint)
        if name not in self._summaries and len(callers) <= MAX_CALL_DEPTH:
            self._summaries[name] = self._summarize(name, (*callers, name))
        summary = self._summaries.get(name)
        if summary is None or len(callers) + summary.depth > MAX_CALL_DEPTH:
            raise UnsupportedError(f"functions are nested over {MAX_CALL_DEPTH} deep")
        return summary

    def holds(self, name: str, ops: Container[str]) -> bool:
        """Whether the function has one of the ops, itself or in one that it calls."""
        found, pending = {name}, [name]
        while pending:
            name = pending.pop()
            if any(node.op in ops for node in self.function(name).definition.node_def):
                return True
            summary = self.summary(name)
            callees = {*summary.calls.values(), *summary.named} - found
            found |= callees
            pending += callees
        return False

    def _summarize(self, name: str, callers: tuple[str, ...]) -> Summary:
        nodes = self.function(name).definition.node_def
        calls, writes = {}, []
        named: list[str] = []
        size, depth = len(nodes), 0
        for node in nodes:
            is_write, may_call = self._traits_of(node.op)
            if may_call:
                inner = {f: self.summary(f, callers) for f in self._functions_named_by(node)}
                is_write = any(summary.writes for summary in inner.values())
                depth = max([depth, *(summary.depth + 1 for summary in inner.values())])
                if (callee := self._inlinable_callee(node)) is not None:
                    calls[node.name] = callee
                    size += inner[callee].size
                else:
                    named += inner
            if is_write:
                writes.append(node.name)
        return Summary(calls, named, writes, size, depth)

    def _traits_of(self, op: str) -> tuple[bool, bool]:
        """Whether the op writes a variable, and whether it may call a function."""
        if op not in self._traits:
            known = self._ops.get(op)
            may_call = known is None or any("func" in attr.type for attr in known.attr)
            self._traits[op] = re.match(_WRITE_OPS, op) is not None, may_call
        return self._traits[op]

    def _functions_named_by(self, node: Any) -> list[str]:
        """One that is missing is left for the importer to report, if it is needed."""
        names = [*([] if node.op in self._ops else [node.op]), *_function_names(node.attr)]
        return [name for name in names if name in self.data]

    def _inlinable_callee(self, node: Any) -> str | None:
        """A function with attributes is left for the importer to instantiate."""
        name: str = node.op
        if name in _CALL_OPS and "f" in node.attr:
            name = node.attr["f"].func.name
        elif name in self._ops:
            return None
        is_plain = name in self.data and not self.function(name).definition.signature.attr
        return name if is_plain else None


def _function_names(attrs: Any) -> Iterator[str]:
    for key in sorted(attrs):
        value = attrs[key]
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function.name
            yield from _function_names(function.attr)
