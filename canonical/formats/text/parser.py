"""Reads what the printer writes, and verifies the result."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from canonical.errors import Error, InvalidGraphError
from canonical.formats.text.attribute_types import check_attributes
from canonical.formats.text.printer import VERSION, WORD
from canonical.ir import OPS, Array, Dim, DType, Graph, Node, State, TensorType, Value, dims, verify
from canonical.ir.emitter import MAX_NESTED_REGIONS
from canonical.ir.evaluate import infer_contents
from canonical.ir.graph import constant, move_sizes_to_slots
from canonical.ir.op import Const, foreign_op
from canonical.ir.strings import as_strings, unpacked
from canonical.ir.types import DTYPES_WITH_STRING, STRING, foreign_dtype, static_shape
from canonical.ir.verifier import verify_node
from canonical.targets import CANON, Target, find_target

T = TypeVar("T")

_TOKEN = re.compile(
    rf'\#[^\n]*|"(?:[^"\\\n]++|\\.)*+"|%{WORD}|[@?]\d+|{WORD}|\d+(?:\.\d*)?(?:e[+-]?\d+)?|\S', re.A
)
_KEYWORDS = {"true": True, "false": False, "none": None}
# What an element may be written as, by the kind of its dtype.
_PYTHON_TYPES = {"b": (bool,), "i": (int,), "u": (int,), "f": (int, float)}
_READABLE_VERSIONS = [str(version) for version in range(1, VERSION + 1)]
# A region takes more of Python's stack than a bracket does, so it counts as several.
_DEPTH_OF_A_REGION = 3
_MAX_NESTING = (_DEPTH_OF_A_REGION + 1) * MAX_NESTED_REGIONS
# Ends the tokens. There are two so that looking one ahead is always possible.
_END = ["", ""]


def parse_graph(text: str, weights: Mapping[str, Any] | None = None) -> Graph:
    """`weights` holds the bytes of @0, @1 and so on, where the text itself does not."""
    parser = _Parser(text, weights or {})
    try:
        graph = parser.file()
    except (ArithmeticError, ValueError) as error:
        raise InvalidGraphError(f"line {parser.line()}: {error}") from error
    except Error as error:
        raise InvalidGraphError(
            f"line {parser.line()}: {error.message}", hint=error.hint
        ) from error
    verify(graph)
    return graph


def read_version(text: str) -> int:
    """The format version that the text starts with, which must be one that can be read."""
    try:
        return _Parser(text.partition("\n")[0], {}).version()
    except ValueError as error:
        raise InvalidGraphError(f"line 1: {error}") from error


class _Parser:
    def __init__(self, text: str, weights: Mapping[str, Any]) -> None:
        self._text = text
        tokens = [token for token in _TOKEN.findall(text) if token[0] != "#"]
        self._tokens: list[str] = tokens + _END
        self._position = 0
        self._weights = dict(weights)
        self._unknowns: dict[str, Dim] = {}
        self._depth = 0

    def line(self) -> int:
        """The line of the last token that was taken."""
        starts = [found.start() for found in _TOKEN.finditer(self._text) if found[0][0] != "#"]
        taken = starts[: self._position]
        return self._text.count("\n", 0, taken[-1] if taken else 0) + 1

    def version(self) -> int:
        self._expect("canon")
        if (version := self._next()) not in _READABLE_VERSIONS:
            raise InvalidGraphError(
                f"this is format version {version[:20]}, and this moco reads up to {VERSION}",
                hint="upgrade moco",
            )
        return int(version)

    def file(self) -> Graph:
        version = self.version()
        self._take_weights()
        target = None
        if self._take("target"):
            name = self._word()
            target = find_target(name) or Target(name)  # Its back end may not be installed here.
        notes = {}
        while self._take("note"):
            key = self._string()
            self._expect("=")
            notes[key] = self._string()
        state = {}
        while self._take("state"):
            name = self._string()
            self._expect("from")
            output = self._string()
            self._expect("=")
            state[name] = State(output, self._array())
        self._expect("graph")
        graph = self._graph()
        # Version 1 names no target, but only a converted graph has knobs.
        if version == 1 and "knobs" in notes:
            target = CANON
        graph.notes, graph.target, graph.state = notes, target, state
        self._expect("")
        return graph

    def _take_weights(self) -> None:
        """Removes the lines such as `@0 = "base64"` from the end, since the graph needs them."""
        last_line = slice(-3 - len(_END), -len(_END))
        while len(self._tokens) > 3 + len(_END):
            name, equals, quoted = self._tokens[last_line]
            if not name.startswith("@") or equals != "=":
                break
            self._weights[name] = base64.b64decode(quoted[1:-1], validate=True)
            del self._tokens[last_line]

    # Tokens

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._position + ahead]

    def _next(self) -> str:
        token = self._peek()
        if not token:
            raise ValueError("the text ends too early")
        self._position += 1
        return token

    def _take(self, token: str) -> bool:
        found = self._tokens[self._position] == token
        if found:
            self._position += 1
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise ValueError(f"expected '{token or 'the end'}', found '{self._next()[:40]}'")

    def _string(self) -> str:
        token = self._next()
        if not token.startswith('"'):
            raise ValueError(f"expected a string, found '{token[:40]}'")
        return str(json.loads(token)) if "\\" in token else token[1:-1]

    def _word(self) -> str:
        return self._string() if self._peek().startswith('"') else self._next()

    def _list(self, item: Callable[[], T], closer: str | None = None) -> list[T]:
        """Items between commas: one or more, or any number up to `closer`."""
        if closer and self._take(closer):
            return []
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise ValueError("brackets are nested too deeply")
        items = [item()]
        while self._take(","):
            items.append(item())
        self._depth -= 1
        if closer:
            self._expect(closer)
        return items

    # Graphs

    def _graph(self) -> Graph:
        graph = Graph()
        values: dict[str, Value] = {}

        def label(names: list[str]) -> None:
            if self._peek().startswith('"'):
                names.append(self._string())

        def graph_input() -> None:
            name = self._next()
            label(graph.input_names)
            self._expect(":")
            _define(values, name, graph.add_input(self._type()))

        def output() -> Value:
            value = self._value(values)
            label(graph.output_names)
            return value

        self._expect("(")
        self._list(graph_input, ")")
        self._expect("{")
        self._depth += _DEPTH_OF_A_REGION
        while not self._take("return"):
            names = self._list(self._next)
            self._expect("=")
            node = self._node(graph, values)
            if len(names) != len(node.outputs):
                raise ValueError(f"{len(names)} names for {len(node.outputs)} results")
            for name, value in zip(names, node.outputs, strict=True):
                _define(values, name, value)
        self._depth -= _DEPTH_OF_A_REGION
        graph.set_outputs(self._list(output, "}"))
        return graph

    def _node(self, graph: Graph, values: dict[str, Value]) -> Node:
        if self._peek(1) == "[":
            return constant(graph, self._array(), self._origin())
        name = self._word()
        op = foreign_op(name) if name.startswith("tf.") else OPS.get(name)
        if op is None or op is Const:
            raise ValueError(f"unknown op '{name[:40]}'")
        self._expect("(")
        inputs = self._list(lambda: self._value(values), ")")
        attrs = {}
        while not self._take(":"):
            key = self._word()
            self._expect("=")
            attrs[key] = self._attribute(values if key in op.sizes else {})
        if missing := [key for key in op.sizes + op.regions if key not in attrs]:
            raise ValueError(f"{name} lacks the attribute '{missing[0]}'")
        check_attributes(op, attrs)
        sizes = move_sizes_to_slots(op, attrs, len(inputs))
        types = self._list(self._type)
        node = Node(graph, op, inputs, attrs, types, self._origin(), sizes)
        verify_node(node)
        if not op.is_foreign and (found := infer_contents(op, inputs, attrs, sizes, types, False)):
            for output, contents in zip(node.outputs, found, strict=True):
                output.contents = contents
        return node

    def _origin(self) -> tuple[str, ...]:
        return tuple(self._list(self._string)) if self._take("from") else ()

    def _value(self, values: dict[str, Value]) -> Value:
        name = self._next()
        if name not in values:
            raise ValueError(f"'{name[:40]}' is not a value defined above")
        return values[name]

    # Attributes and types

    def _attribute(self, values: dict[str, Value]) -> Any:
        token = self._peek()
        if self._take("["):
            return tuple(self._list(lambda: self._attribute(values), "]"))
        if self._take("graph"):
            return self._graph()
        if token.startswith("%"):
            return self._value(values)
        if token.startswith('"'):
            return self._string()
        if token in DTYPES_WITH_STRING or token.startswith("tf."):
            return self._array() if self._peek(1) == "[" else self._dtype()
        return self._scalar()

    def _scalar(self) -> Any:
        token = "-" + self._next() if self._take("-") else self._next()
        if token in _KEYWORDS:
            return _KEYWORDS[token]
        return int(token) if token.removeprefix("-").isdigit() else float(token)

    def _array(self) -> Array:
        type = self._type()
        shape = static_shape(type.shape)
        if shape is None or not type.ranked or type.dtype.names:
            raise ValueError(f"a constant cannot be {type}")
        if self._take("{"):
            flat = self._elements(type)
            array = (
                np.broadcast_to(flat.reshape(()), shape) if len(flat) == 1 else flat.reshape(shape)
            )
        elif (name := self._next()) not in self._weights:
            hint = "text from a terminal lacks large weights; write it with -o FILE.txt"
            raise InvalidGraphError(f"the weight '{name[:40]}' is missing", hint=hint)
        elif type.dtype == STRING:
            array = unpacked(self._weights[name], shape)
        else:
            array = np.frombuffer(self._weights[name], type.dtype).reshape(shape)
        array.flags.writeable = False
        return array

    def _elements(self, type: TensorType) -> Array:
        """Those up to the closing brace."""
        if type.dtype == STRING:
            return as_strings(self._list(self._string, "}"))
        elements = self._list(self._scalar, "}")
        wanted = _PYTHON_TYPES[type.dtype.kind]
        if not all(isinstance(element, wanted) for element in elements):
            raise ValueError(f"an element does not fit {type}")
        with np.errstate(over="raise"):
            return np.array(elements, type.dtype)

    def _dtype(self) -> DType:
        name = self._next()
        if name not in DTYPES_WITH_STRING and not name.startswith("tf."):
            raise ValueError(f"unknown element type '{name[:40]}'")
        return (
            DTYPES_WITH_STRING[name]
            if name in DTYPES_WITH_STRING
            else foreign_dtype(name.removeprefix("tf."))
        )

    def _type(self) -> TensorType:
        dtype = self._dtype()
        self._expect("[")
        if self._take("*"):
            self._expect("]")
            return TensorType(dtype, (), ranked=False)
        shape = tuple(self._list(self._dim, "]"))
        if any(isinstance(dim, int) and dim < 0 for dim in shape):
            raise ValueError("a size is negative")
        return TensorType(dtype, shape)

    def _dim(self) -> Dim:
        total: Dim = 0
        negative = self._take("-")
        while True:
            term = self._factor()
            while self._take("*"):
                term = term * self._factor()
            total = total - term if negative else total + term
            negative = self._take("-")
            if not negative and not self._take("+"):
                return total

    def _factor(self) -> Dim:
        token = self._next()
        if token.isdigit():
            return int(token)
        if token == "floor" and self._take("("):
            numerator, divisor = self._list(self._dim, ")")
            if not isinstance(divisor, int):
                raise ValueError("a divisor must be a number")
            return numerator // divisor
        if token == "?":
            return dims.unknown()
        if token.startswith("?"):
            return self._unknowns.setdefault(token, dims.unknown())
        if not token.isidentifier():
            raise ValueError(f"expected a size, found '{token[:40]}'")
        return dims.named(token)


def _define(values: dict[str, Value], name: str, value: Value) -> None:
    if not name.startswith("%") or values.setdefault(name, value) is not value:
        raise ValueError(f"'{name[:40]}' is not a new name for a value")
