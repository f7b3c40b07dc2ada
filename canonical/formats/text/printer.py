"""Prints a graph. The text depends on nothing but the graph's structure."""

from __future__ import annotations

import functools
import json
import re
from collections import defaultdict
from typing import Any

import numpy as np

from canonical.ir import Array, DType, Graph, Node, Shape, TensorType, Value
from canonical.ir.memory import view_key
from canonical.ir.op import Const
from canonical.ir.strings import as_text, packed
from canonical.ir.types import ANY, STRING, dtype_name, is_splat

VERSION = 2
MAX_INLINE_ELEMENTS = 16
WORD = r"[A-Za-z_][A-Za-z0-9_.]*"

_is_word = re.compile(WORD).fullmatch
_quoted = json.encoder.encode_basestring_ascii


def print_graph(graph: Graph) -> tuple[str, list[Array]]:
    """The text, and the weights that it calls @0, @1 and so on."""
    printer = _Printer()
    lines = [f"canon {VERSION}"]
    if graph.target is not None:
        lines.append(f"target {_word(graph.target.name)}")
    lines += [f"note {_quoted(key)} = {_quoted(note)}" for key, note in sorted(graph.notes.items())]
    for name, (output, initial) in graph.state.items():
        lines.append(f"state {_quoted(name)} from {_quoted(output)} = {printer.array(initial)}")
    lines.append(printer.graph(graph, ""))
    return "\n".join(lines) + "\n", printer.weights


class _Printer:
    def __init__(self) -> None:
        self.weights: list[Array] = []
        self._weight_numbers: dict[object, int] = {}
        self._names: dict[Value, str] = {}
        self._counts: dict[str, int] = defaultdict(int)
        self._unknowns: dict[int, int] = {}
        self._types: dict[tuple[DType, Shape, bool], str] = {}

    def graph(self, graph: Graph, indent: str) -> str:
        inputs = [self._define(value, "in") for value in graph.inputs]
        types = [self._type(value.dtype, value.shape, value.ranked) for value in graph.inputs]
        labelled = _labelled(inputs, graph.input_names)
        signature = [f"{name}: {type}" for name, type in zip(labelled, types, strict=True)]
        lines = [f"graph({', '.join(signature)}) {{"]
        lines += [self._node(node, indent + "  ") for node in graph.nodes]
        outputs = _labelled([self._names[value] for value in graph.outputs], graph.output_names)
        lines += [f"{indent}  return {', '.join(outputs)}", indent + "}"]
        return "\n".join(lines)

    def array(self, array: Array) -> str:
        return self._type(array.dtype, array.shape) + self._elements(array)

    def _node(self, node: Node, indent: str) -> str:
        origins = node.origins
        source = f" from {', '.join(map(_quoted, origins))}" if origins else ""
        if node.op is Const and (data := node.output.contents) is not None:
            return f"{indent}{self._define(node.output, 'const')} = {self.array(data)}{source}"
        stem = "tf" if node.op.is_foreign else node.op.name.lower()
        results, types = [], []
        for output in node.outputs:
            results.append(self._define(output, stem))
        inputs = ", ".join([self._names[value] for value in node.inputs])
        call = f"{_word(node.op.name)}({inputs})"
        for name in sorted(node.attrs):
            call += f" {_word(name)}={self._attribute(node[name], indent)}"
        for output in node.outputs:
            types.append(self._type(output.dtype, output.shape, output.ranked))
        return f"{indent}{', '.join(results)} = {call} : {', '.join(types)}{source}"

    def _define(self, value: Value, stem: str) -> str:
        # Counting each op apart keeps a change to one node from renaming all that follow.
        self._counts[stem] += 1
        self._names[value] = name = f"%{stem}.{self._counts[stem]}"
        return name

    def _type(self, dtype: DType, shape: Shape, ranked: bool = True) -> str:
        key = dtype, shape, ranked
        if key not in self._types:
            self._types[key] = TensorType(*key).text(self._unknown_number)
        return self._types[key]

    def _unknown_number(self, serial: int) -> int:
        return self._unknowns.setdefault(serial, len(self._unknowns) + 1)

    def _attribute(self, attr: Any, indent: str) -> str:
        if type(attr) is int:  # By far the commonest, and a match takes its time.
            return str(attr)
        match attr:
            case tuple() | list():
                return f"[{','.join([self._attribute(item, indent) for item in attr])}]"
            case bool() | np.bool_() | None:
                return str(attr).lower()
            case int() | np.integer():
                return str(attr)
            case float() | np.floating():
                return repr(float(attr))
            case np.ndarray() if attr.dtype.kind in ANY:
                return self.array(attr)
            case np.ndarray():
                return _quoted(f"{attr.dtype}{list(attr.shape)}")
            case np.dtype():
                return dtype_name(attr)
            case Value():
                return self._names[attr]
            case Graph():
                return self.graph(attr, indent)
        return _quoted(str(attr))

    def _elements(self, array: Array) -> str:
        if is_splat(array) or array.size <= MAX_INLINE_ELEMENTS:
            elements = array.flat[:1] if is_splat(array) else array.flat
            if array.dtype == STRING:
                return f"{{{', '.join([_quoted(as_text(element)) for element in elements])}}}"
            return f"{{{', '.join(map(str, elements)).lower()}}}"
        # A region reads the weights of the graph around it through a Const of its own.
        number = self._weight_numbers.setdefault(view_key(array), len(self.weights))
        if number == len(self.weights):
            self.weights.append(packed(array) if array.dtype == STRING else array)
        return f"@{number}"


@functools.lru_cache(maxsize=1024)
def _word(name: str) -> str:
    return name if _is_word(name) else _quoted(name)


def _labelled(values: list[str], names: list[str]) -> list[str]:
    """Each value with its name. Those of a region have none."""
    if not names:
        return values
    return [f"{value} {_quoted(name)}" for value, name in zip(values, names, strict=True)]
