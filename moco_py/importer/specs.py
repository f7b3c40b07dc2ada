"""Nodes as plain records, which may still form cycles and hold control edges."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from canonical.errors import Error, InvalidGraphError
from canonical.ir import TensorType
from moco_py.reader import dtypes
from moco_py.reader.attributes import IS_LOWERED, RESULT_NAMES, decode
from moco_py.reader.registry import Signature, signature_of
from moco_py.reader.schema import AttrValue
from moco_py.reader.tensors import to_array


class Tensor(NamedTuple):
    node: str
    port: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.port}"

    @classmethod
    def parse(cls, name: str) -> Tensor:
        if ":" not in name:
            return tuple.__new__(cls, (name, 0))  # Twice as fast as cls(name), for every edge.
        node, _, port = name.rpartition(":")
        return cls(node, int(port)) if port.isdecimal() and len(port) < 10 else cls(name)


class NodeSpec:
    __slots__ = ("attrs", "controls", "inputs", "name", "op")

    def __init__(
        self, name: str, op: str, inputs: list[Tensor], controls: list[str], attrs: dict[str, Any]
    ) -> None:
        self.name = name
        self.op = op
        self.inputs = inputs
        self.controls = controls
        self.attrs = attrs

    def __str__(self) -> str:
        return f"{self.op} '{self.name}'"


class Body(NamedTuple):
    """A graph, a function, a branch or a part of a loop. In an attribute it becomes a region."""

    nodes: dict[str, NodeSpec]
    # These tensors are given from outside, whichever node would compute them.
    inputs: dict[Tensor, TensorType]
    outputs: list[Tensor]


_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
_UNKNOWN_OP = Signature([], [], {})


def read_edges(node_def: Any) -> tuple[list[Tensor], list[str]]:
    """The tensors that the node reads, and the nodes that it waits for."""
    inputs, controls = [], []
    for name in node_def.input[:]:
        if name[:1] == "^":
            controls.append(name[1:])
        else:
            inputs.append(Tensor.parse(name))
    return inputs, controls


def read_node(node_def: Any, in_function: bool = False) -> NodeSpec:
    spec = NodeSpec(node_def.name, node_def.op, *read_edges(node_def), {})
    read_attributes(spec, node_def.attr, in_function=in_function)
    return spec


def read_attributes(
    spec: NodeSpec, stored: Any, content: memoryview | None = None, in_function: bool = False
) -> None:
    """Fills in the defaults too. Type inference supplies the types that inputs imply."""
    signature, attrs = signature_of(spec.op) or _UNKNOWN_OP, spec.attrs
    attrs |= signature.fixed_defaults
    try:
        for key in stored:
            # The others are notes on placement and the like, which never change a result.
            if key[:1] != "_" or key in (IS_LOWERED, RESULT_NAMES):
                kind = signature.kinds.get(key)
                attrs[key] = _attribute(key, kind, stored[key], content, in_function)
    except Error as error:
        raise type(error)(f"{spec}: {error.message}", hint=error.hint) from error
    for argument in signature.inputs if signature.has_lists else ():
        if argument.number_attr and argument.number_attr not in attrs:
            attrs[argument.number_attr] = max(len(spec.inputs) - len(signature.inputs) + 1, 0)


def _attribute(
    key: str, kind: str | None, value: Any, content: memoryview | None, in_function: bool
) -> Any:
    if kind == "type" and (number := value.type):
        return dtypes.from_number(number)
    if key == "value" and kind in (None, "tensor") and value.HasField("tensor"):
        return to_array(value.tensor, content)
    return _decoded(key, kind, value.SerializeToString(), in_function)


@functools.lru_cache(maxsize=1024)
def _decoded(key: str, kind: str | None, data: bytes, in_function: bool) -> Any:
    """A graph repeats a few dozen attributes thousands of times."""
    value = AttrValue.FromString(data)
    if value.HasField("placeholder"):
        if not in_function:
            raise InvalidGraphError(f"the attribute '{key}' is a placeholder outside a function")
    elif kind is not None and not _is_kind(value, kind):
        raise InvalidGraphError(f"the attribute '{key}' must be of type {kind}")
    return decode(value)


def _is_kind(value: Any, kind: str) -> bool:
    if not kind.startswith("list("):
        return bool(value.WhichOneof("value") == _FIELDS.get(kind, kind))
    fields = {field.name for field, _ in value.list.ListFields()}
    element = kind[5:-1]
    return value.WhichOneof("value") in ("list", None) and fields <= {_FIELDS.get(element, element)}
