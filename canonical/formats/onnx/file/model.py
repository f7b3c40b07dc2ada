"""An ONNX model in memory. Its weights are views of the canonical graph's."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from canonical.ir import Array, Dim, DType
from canonical.targets import Target


class Tensor:
    """A value of the ONNX graph. Nodes hold the object, so it can still be renamed."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


class Port(NamedTuple):
    """A tensor with a declared type."""

    tensor: Tensor
    dtype: DType
    shape: Sequence[Dim]


class Initializer(NamedTuple):
    """The elements of `array`, in row-major order, as a tensor of `shape`."""

    tensor: Tensor
    array: Array
    shape: tuple[int, ...]


class Operator(NamedTuple):
    kind: str
    name: str
    # None skips an optional input.
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    attributes: dict[str, Any]
    domain: str


class Body:
    """The main graph, or the subgraph of an If or a Loop."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        self.operators: list[Operator] = []
        self.initializers: list[Initializer] = []
        self.constants: dict[Hashable, Tensor] = {}
        # Types that ONNX cannot infer.
        self.annotations: list[Port] = []
        # The operators' results that are not yet outputs.
        self.temporaries: set[Tensor] = set()

    def all_operators(self) -> Iterator[Operator]:
        for operator in self.operators:
            yield operator
            for attribute in operator.attributes.values():
                if isinstance(attribute, Body):
                    yield from attribute.all_operators()

    def prune(self, live: set[Tensor | None]) -> None:
        """Drops the operators that no output needs, and adds what the others read to `live`."""
        live.update(port.tensor for port in self.outputs)
        kept = []
        for operator in reversed(self.operators):
            if not live.isdisjoint(operator.outputs):
                kept.append(operator)
                live.update(operator.inputs)
                for attribute in operator.attributes.values():
                    if isinstance(attribute, Body):
                        attribute.prune(live)
        self.operators = kept[::-1]
        self.initializers = [one for one in self.initializers if one.tensor in live]


class Model:
    def __init__(self, opset: int, target: Target, reserved: Iterable[str]) -> None:
        self.opset = opset
        self.target = target
        self.body = Body("main")
        self.domains = {"": opset}
        self.notes: dict[str, str] = {}
        self._repeats = dict.fromkeys(reserved, 0)

    def unique_name(self, stem: str) -> str:
        name = stem
        while name in self._repeats:
            self._repeats[stem] += 1
            name = f"{stem}_{self._repeats[stem]}"
        self._repeats[name] = 0
        return name

    def prune(self) -> None:
        self.body.prune(set())
