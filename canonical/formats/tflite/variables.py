"""Keeps a model's state inside the file, in resource variables."""

from __future__ import annotations

from collections.abc import Iterable

from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.formats.tflite.file.model import Operator, Subgraph, Tensor
from canonical.formats.tflite.file.schema import RESOURCE, TENSOR_TYPES
from canonical.ir import Graph, TensorType
from canonical.ir.types import F32, I32, STRING, static_shape


def initial_values(graphs: Iterable[Graph]) -> Graph:
    """A graph whose outputs are the first values of the state, under its names."""
    b = Builder()
    state = {name: one for graph in graphs for name, one in graph.state.items()}
    for name, one in state.items():
        if one.initial.dtype == STRING:
            message = f"the state '{name}' holds strings, which LiteRT's variables cannot"
            raise UnsupportedError(message, hint="carry it yourself, with --state=io")
    return b.finish({name: b.const(one.initial) for name, one in state.items()})


def as_initializer(subgraph: Subgraph, graphs: Iterable[Graph]) -> Subgraph:
    """The subgraph of `initial_values`, assigning its outputs instead of returning them."""
    types = {name: old.type for graph in graphs for name, old, _ in graph.state_values()}
    operators = list(subgraph.operators)
    for value in subgraph.outputs:
        variable = _Variable(value.name, types[value.name])
        operators += [variable.open(), *variable.assign(value)]
    return Subgraph(subgraph.name, [], [], operators)


def with_variables(subgraph: Subgraph, graph: Graph, initializer: int) -> Subgraph:
    """The subgraph, reading its state first and assigning it last.

    `initializer` is the index of the subgraph that runs once, before the first call.
    """
    inputs = {tensor.name: tensor for tensor in subgraph.inputs}
    outputs = {tensor.name: tensor for tensor in subgraph.outputs}
    before = [Operator("CALL_ONCE", [], [], {"init_subgraph_index": initializer})]
    after = []
    for name, old, _ in graph.state_values():
        variable = _Variable(name, old.type)
        before += [variable.open(), *variable.read(inputs.pop(name))]
        after += variable.assign(outputs.pop(graph.state[name].output))
    operators = [*before, *subgraph.operators, *after]
    return Subgraph(subgraph.name, list(inputs.values()), list(outputs.values()), operators)


class _Variable:
    def __init__(self, name: str, type: TensorType) -> None:
        self._name = name
        self._handle = Tensor(RESOURCE, (), f"{name}/handle")
        self._changes_size = static_shape(type.shape) is None
        # XNNPACK takes over variables of floats, and keeps them at one size. It leaves integers.
        self._is_held_as_bits = self._changes_size and type.dtype == F32

    def open(self) -> Operator:
        options = {"container": "", "shared_name": self._name}
        return Operator("VAR_HANDLE", [], [self._handle], options)

    def assign(self, value: Tensor) -> list[Operator]:
        if not self._is_held_as_bits:
            return [Operator("ASSIGN_VARIABLE", [self._handle, value], [], {})]
        bits = Tensor(I32, value.shape, f"{self._name}/assigned")
        return [
            Operator("BITCAST", [value], [bits], {}),
            Operator("ASSIGN_VARIABLE", [self._handle, bits], [], {}),
        ]

    def read(self, value: Tensor) -> list[Operator]:
        if not self._changes_size:
            return [Operator("READ_VARIABLE", [self._handle], [value], {})]
        # LiteRT gives a result the variable's present size only if it is declared a scalar.
        read = Tensor(I32 if self._is_held_as_bits else value.dtype, (), f"{self._name}/read")
        shape = Tensor(I32, (value.rank,), f"{self._name}/shape")
        sized = Tensor(I32, value.shape, f"{self._name}/bits") if self._is_held_as_bits else value
        operators = [
            Operator("READ_VARIABLE", [self._handle], [read], {}),
            Operator("SHAPE", [read], [shape], {"out_type": TENSOR_TYPES[I32]}),
            Operator("RESHAPE", [read, shape], [sized], {}),
        ]
        if self._is_held_as_bits:
            operators.append(Operator("BITCAST", [sized], [value], {}))
        return operators
