"""Graphs, nodes and values.

A graph is whatever its outputs depend on: it keeps no list of nodes, so a rewrite has no
insertion point to choose and dead nodes simply drop out. A region is a graph held in an
attribute. It is closed, and reads nothing but its own inputs.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, Union

import numpy as np

from canonical.errors import InvalidGraphError
from canonical.ir.dims import Shape
from canonical.ir.op import MAY_HOLD_REGIONS, Const, OpKind, Return
from canonical.ir.types import (
    STRING,
    Array,
    DType,
    TensorType,
    is_splat,
    shapes_may_equal,
    static_shape,
)
from canonical.targets import Target

# TF node names, nested so that merging two origins takes constant time.
Origin: TypeAlias = str | tuple["Origin", ...]
# A number or an array stands for a constant with the dtype of the values beside it.
Operand: TypeAlias = Union["Value", Array, float, np.generic, bytes, str]
# An integer, or an i32 scalar that is computed at run time.
Size: TypeAlias = Union[int, "Value"]


class Slot(NamedTuple):
    """In an attribute, a size that `Node.operands[position]` supplies at run time."""

    position: int


class State(NamedTuple):
    """For an input that lasts between calls: the output that feeds it, and its first value."""

    output: str
    initial: Array


class Ends(NamedTuple):
    """Inputs and outputs by name."""

    inputs: dict[str, Value]
    outputs: dict[str, Value]


class Arithmetic(Protocol):
    def apply(self, op_name: str, *inputs: Operand) -> Value: ...


class Value:
    """A typed tensor: a graph input or a node's result. Operators build nodes."""

    __slots__ = ("contents", "data", "dtype", "graph", "node", "ranked", "shape", "users")
    __array_ufunc__ = None

    def __init__(self, graph: Graph, node: Node | None, type: TensorType) -> None:
        self.graph = graph
        self.node = node
        self.dtype: DType
        self.shape: Shape
        self.dtype, self.shape, self.ranked = type
        # Each reader, in order of arrival, and how many of its operands this value is.
        self.users: dict[Node, int] = {}
        # The elements, where known before run time. See `canonical.ir.evaluate`.
        self.contents: Array | None = None
        # The array of a Const.
        self.data: Array | None = None

    def __repr__(self) -> str:
        return f"<{self.node.op.name if self.node else 'input'} {self.type}>"

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape, self.ranked)

    @type.setter
    def type(self, type: TensorType) -> None:
        self.dtype, self.shape, self.ranked = type

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        return static_shape(self.shape)

    @property
    def scalar(self) -> Any:
        """The Python number that fills a Const, if one does. Its shape may still broadcast."""
        data = self.data
        if data is None or not data.size or data.dtype == STRING:
            return None
        first = data.item(0)
        if is_splat(data) or (data.item(-1) == first and (data == first).all()):
            return first
        return None

    @property
    def only_user(self) -> Node | None:
        """The one node that reads this value, unless it is also a graph output."""
        if len(self.users) != 1:
            return None
        (user,) = self.users
        return None if user.op is Return else user

    def admits(self, other: Value) -> bool:
        """Whether one tensor could have the types of both."""
        return self.dtype == other.dtype and shapes_may_equal(self.shape, other.shape)

    def produced_by(self, *ops: OpKind) -> Node | None:
        return self.node if self.node is not None and self.node.op in ops else None

    def produced_only_for_me(self, *ops: OpKind) -> Node | None:
        """The producer, if it is one of `ops` and no second node or graph output reads this."""
        node = self.node
        return node if node is not None and node.op in ops and len(self.users) == 1 else None

    def __add__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Mul", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Mul", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Div", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return self.graph.builder.apply("FloorDiv", self, other)

    def __rfloordiv__(self, other: Operand) -> Value:
        return self.graph.builder.apply("FloorDiv", other, self)

    def __mod__(self, other: Operand) -> Value:
        return self.graph.builder.apply("FloorMod", self, other)

    def __rmod__(self, other: Operand) -> Value:
        return self.graph.builder.apply("FloorMod", other, self)

    def __and__(self, other: Operand) -> Value:
        return self.graph.builder.apply("And", self, other)

    def __or__(self, other: Operand) -> Value:
        return self.graph.builder.apply("Or", self, other)

    def __neg__(self) -> Value:
        return self.graph.builder.apply("Neg", self)

    def __invert__(self) -> Value:
        return self.graph.builder.apply("Not", self)


class Node:
    """One use of an op. `operands` are its `inputs`, then the sizes that its attributes read."""

    __slots__ = ("attrs", "inputs", "op", "operands", "origin", "output", "outputs")

    # The first of the outputs.
    output: Value

    def __init__(
        self,
        graph: Graph,
        op: OpKind,
        inputs: list[Value],
        attrs: dict[str, Any],
        types: Sequence[TensorType],
        origin: Origin = (),
        sizes: Sequence[Value] = (),
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.operands = [*inputs, *sizes] if sizes else inputs
        self.attrs = attrs
        self.origin = origin
        if len(types) == 1:
            self.output = Value(graph, self, types[0])
            self.outputs = [self.output]
        else:
            self._add_outputs(graph, types)
        for operand in self.operands:
            operand.users[self] = operand.users.get(self, 0) + 1
        graph.ops.add(op)

    def _add_outputs(self, graph: Graph, types: Sequence[TensorType]) -> None:
        self.outputs = [Value(graph, self, type) for type in types]
        if types:
            self.output = self.outputs[0]

    def __repr__(self) -> str:
        return f"<{self.op.name} '{self.name}'>"

    def __getitem__(self, name: str) -> Any:
        """An attribute, with a value for each size that is computed at run time."""
        attr = self.attrs[name]
        return fill_slots(attr, self.operands) if name in self.op.sizes else attr

    @property
    def attributes(self) -> dict[str, Any]:
        """Every attribute, as indexing gives it."""
        return {name: self[name] for name in self.attrs} if self.op.sizes else dict(self.attrs)

    @property
    def has_runtime_sizes(self) -> bool:
        return self.operands is not self.inputs

    @property
    def is_erased(self) -> bool:
        return not self.outputs

    def erase(self) -> None:
        """Drops its links, so that a constant's memory goes as soon as no rule holds it."""
        self.outputs, self.inputs, self.operands = [], [], []
        del self.output

    @property
    def regions(self) -> list[Graph]:
        if not self.op.is_foreign:
            return [self.attrs[name] for name in self.op.regions]
        regions = []
        for attr in self.attrs.values():
            if type(attr) is Graph:
                regions.append(attr)
            elif type(attr) is tuple and Graph in map(type, attr):
                regions += [item for item in attr if isinstance(item, Graph)]
        return regions

    @property
    def origins(self) -> list[str]:
        """The names of the TF nodes that this node came from."""
        if isinstance(self.origin, str):
            return [self.origin]
        names: dict[str, None] = {}
        seen: set[int] = set()
        pending: list[Origin] = [self.origin]
        while pending:
            origin = pending.pop()
            if isinstance(origin, str):
                names[origin] = None
            elif id(origin) not in seen:
                seen.add(id(origin))
                pending.extend(reversed(origin))
        return list(names)

    @property
    def name(self) -> str:
        """The last TF node that this node came from, for messages."""
        origin = self.origin
        while not isinstance(origin, str):
            origin = origin[-1] if origin else ""
        return origin


class Graph:
    """A function from tensors to tensors. Only the outermost one names them."""

    __slots__ = (
        "_order",
        "_return",
        "builder",
        "input_names",
        "inputs",
        "notes",
        "ops",
        "output_names",
        "state",
        "target",
    )

    builder: Arithmetic

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.input_names: list[str] = []
        self.output_names: list[str] = []
        # Facts about the conversion, which every format keeps.
        self.notes: dict[str, str] = {}
        # By the name of its input, each variable that lasts from one call to the next.
        self.state: dict[str, State] = {}
        # What the graph was last optimized for, if it has been.
        self.target: Target | None = None
        # The op of every node that was ever built in it, so it has no node of any other op.
        self.ops: set[OpKind] = set()
        self._return = Node(self, Return, [], {}, ())
        self._order: list[Node] | None = None

    @property
    def outputs(self) -> list[Value]:
        return self._return.inputs

    @property
    def is_region(self) -> bool:
        """Whether it belongs to a node, as a loop's body does. Ask only a finished graph."""
        return not self.output_names

    def add_input(self, type: TensorType, name: str | None = None) -> Value:
        self.inputs.append(Value(self, None, type))
        if name is not None:
            self.input_names.append(name)
        return self.inputs[-1]

    def set_outputs(self, values: Sequence[Value], names: Sequence[str] | None = None) -> None:
        """Also makes every value forget the users that the new outputs do not need."""
        self._return = Node(self, Return, list(values), {}, ())
        self._order = None
        if names is not None:
            self.output_names = list(names)
        live = {*self.nodes, self._return}
        for value in self.values():
            if not live.issuperset(value.users):
                value.users = {user: n for user, n in value.users.items() if user in live}

    @property
    def nodes(self) -> list[Node]:
        """The nodes, each after those that it reads. The order depends on structure alone."""
        if self._order is None:
            self._order = dependencies(self.outputs)
        return self._order

    def nodes_of(self, ops: Collection[OpKind]) -> list[Node]:
        """Those of `nodes` that have one of these ops."""
        return [] if self.ops.isdisjoint(ops) else [node for node in self.nodes if node.op in ops]

    def values(self) -> list[Value]:
        return [*self.inputs, *[output for node in self.nodes for output in node.outputs]]

    def ends(self) -> Ends:
        """The inputs and outputs without those of the state."""
        inputs = dict(zip(self.input_names, self.inputs, strict=True))
        outputs = dict(zip(self.output_names, self.outputs, strict=True))
        for name, state in self.state.items():
            del inputs[name], outputs[state.output]
        return Ends(inputs, outputs)

    def state_values(self) -> list[tuple[str, Value, Value]]:
        """The name of each state, with its value before a call and after it."""
        if not self.state:
            return []
        inputs = dict(zip(self.input_names, self.inputs, strict=True))
        outputs = dict(zip(self.output_names, self.outputs, strict=True))
        return [(name, inputs[name], outputs[state.output]) for name, state in self.state.items()]

    def graphs(self) -> list[Graph]:
        """This graph, then its regions at every depth."""
        found, seen = [self], {self}
        for graph in found:
            for node in graph.nodes_of(MAY_HOLD_REGIONS):
                for region in node.regions:
                    if region not in seen:
                        seen.add(region)
                        found.append(region)
        return found

    def all_nodes(self) -> list[Node]:
        """The nodes of this graph and of its regions."""
        return [node for graph in self.graphs() for node in graph.nodes]

    def redirect(self, old: Value, new: Value, users: Sequence[Node]) -> None:
        """Makes `users` read `new` where they read `old`."""
        self._order = None
        for user in users:
            count = old.users.pop(user)
            new.users[user] = new.users.get(user, 0) + count
            position = -1
            for _ in range(count):
                position = user.operands.index(old, position + 1)
                user.operands[position] = new
                if position < len(user.inputs):
                    user.inputs[position] = new


def constant(graph: Graph, array: Array, origin: Origin) -> Node:
    node = Node(graph, Const, [], {}, (TensorType(array.dtype, array.shape),), origin)
    node.output.data = node.output.contents = array
    return node


def dependencies(values: Sequence[Value]) -> list[Node]:
    """The nodes that compute `values`, each after those that it reads."""
    order: list[Node] = []
    finished: dict[Node, bool] = {}
    pending = [value.node for value in reversed(values) if value.node is not None]
    while pending:
        node = pending.pop()
        if node in finished:
            if not finished[node]:
                finished[node] = True
                order.append(node)
            continue
        if not node.operands:
            finished[node] = True
            order.append(node)
            continue
        finished[node] = False
        pending.append(node)  # It comes up again once all that it reads is finished.
        for operand in reversed(node.operands):
            producer = operand.node
            if producer is None:
                continue
            if producer not in finished:
                pending.append(producer)
            elif not finished[producer]:
                raise InvalidGraphError(f"'{producer.name}' depends on itself")
    return order


def fill_slots(attr: Any, operands: Sequence[Any]) -> Any:
    """A size attribute with each slot replaced by its entry in `operands`."""
    if isinstance(attr, Slot):
        return operands[attr.position]
    if isinstance(attr, tuple):
        return tuple([operands[n.position] if isinstance(n, Slot) else n for n in attr])
    return attr


def move_sizes_to_slots(op: OpKind, attrs: dict[str, Any], input_count: int) -> list[Value]:
    """Puts slots in place of the values in `attrs`, and gives those values in order."""
    sizes: list[Value] = []

    def stored(size: Any) -> Any:
        if not isinstance(size, Value):
            return size
        sizes.append(size)
        return Slot(input_count + len(sizes) - 1)

    for name in op.sizes:
        attr = attrs[name]
        attrs[name] = tuple(map(stored, attr)) if isinstance(attr, tuple) else stored(attr)
    return sizes
