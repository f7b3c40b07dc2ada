"""Decides which ops compute in integers, and so which tensors get a scale and zero point."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from canonical import ops
from canonical.analysis.constants import peak
from canonical.analysis.quantized_ranges import AS_GOOD_AS_INFINITE, FIXED_RANGES
from canonical.ir import Array, Graph, Node, Trait, Value
from canonical.ir.types import F32
from canonical.ops.linear import LAYERS

# Their integer kernels give the result any scale that it needs.
_RESCALING = (
    *(ops.Add, ops.Sub, ops.Mul, ops.ReduceMean, ops.Concat),
    *(ops.LeakyRelu, ops.PRelu, ops.HardSwish, ops.Sigmoid, ops.Tanh),
)
# Quantizing before one of these or after it comes to the same.
_SELECTING = (ops.Relu, ops.Clamp, ops.MaxPool, ops.ReduceMax, ops.ReduceMin)
# Their integer kernels round the result to the scale of the input.
_AVERAGING = (ops.AvgPool, ops.Resize)
MIN_TABLE_SIZE = 1024


class Point(NamedTuple):
    """A tensor that is quantized."""

    value: Value
    # What is left of it after the rectifiers and pools that alone read it. Only that needs a range.
    observed: Value


def is_quantizable_layer(node: Node) -> bool:
    """A product of two activations counts too."""
    if node.op not in LAYERS or node.output.dtype != F32 or node.inputs[0].data is not None:
        return False
    weights, *bias = node.inputs[1:]
    if weights.data is None:
        return node.op is ops.MatMul and not bias
    is_matrix = node.op is not ops.MatMul or (weights.rank == 2 and not node["transpose_x"])
    return is_matrix and weights.data.size > 0 and all(x.data is not None for x in bias)


def embeddings(graph: Graph) -> list[Node]:
    """The Gathers from large tables whose rows go on to a layer."""
    before_layer: set[Value] = set()
    found = []
    for node in reversed(graph.nodes):
        if node.op in LAYERS or not before_layer.isdisjoint(node.outputs):
            before_layer.update(node.inputs)
            if node.op is ops.Gather and _is_large_table(node.inputs[0].data):
                found.append(node)
    return found[::-1]


def _is_large_table(data: Array | None) -> bool:
    if data is None or data.dtype != F32 or data.ndim < 2:
        return False
    return data.size >= MIN_TABLE_SIZE and peak(data) < AS_GOOD_AS_INFINITE


def has_weights(layer: Node) -> bool:
    return layer.inputs[1].data is not None


def has_own_weights(layer: Node) -> bool:
    """Layers that share their weights must all scale and round them alike."""
    return has_weights(layer) and len(layer.inputs[1].users) == 1


def activations(node: Node) -> list[Value]:
    return [x for x in node.inputs if x.data is None and x.dtype == F32]


def keeps_scale(node: Node) -> bool:
    """Whether the node's integer results can have the scale and zero point of its input."""
    if node.op is ops.Clamp:
        return bool(node["low"] <= 0 <= node["high"])
    if node.op is ops.Pad:
        return len(node.inputs) == 1
    is_mover = Trait.MOVES in node.op.traits and node.op is not ops.Concat
    return is_mover or node.op in _SELECTING + _AVERAGING


def is_average(node: Node) -> bool:
    return node.op in _AVERAGING and node.attrs.get("method") != "nearest"


class Placement:
    """The `layers` compute in integers, and so do the ops between them that have integer kernels.

    What comes before the first layer and after the last stays in floats, which is more accurate,
    unless `integer_ends` asks for all of it.
    """

    def __init__(
        self, graph: Graph, layers: Collection[Node], floats: Collection[Node], integer_ends: bool
    ) -> None:
        """The nodes in `floats` stay in floats, whatever lies around them."""
        self.layers, self.floats, self.integer_ends = layers, floats, integer_ends
        self.integer_nodes = _integer_nodes(graph, layers, integer_ends, floats)
        gives_floats = graph.target is not None and graph.target.has_float_products
        # For each tensor that exists as integers, the one whose scale and zero point it has.
        self.sources: dict[Value, Value] = {}
        if integer_ends:
            self.sources |= {x: x for x in graph.inputs if x.dtype == F32}
        for node in graph.nodes:
            if node in self.integer_nodes:
                for x in activations(node):
                    self.sources.setdefault(x, x)
                is_read_so = any(not self.integer_nodes.isdisjoint(y.users) for y in node.outputs)
                if node.op is ops.MatMul and gives_floats and not (is_read_so or integer_ends):
                    continue
                for y in node.outputs:
                    self.sources[y] = self.sources[node.inputs[0]] if keeps_scale(node) else y
        if integer_ends:
            for y in graph.outputs:
                if y.dtype == F32 and y.data is None:
                    self.sources.setdefault(y, y)
        own = [x for x, source in self.sources.items() if x is source]
        self.points = [Point(x, self._observed(x)) for x in own]

    def only_reader(self, x: Value) -> Node | None:
        """The one node that reads x, if it computes in integers."""
        return x.only_user if x.only_user in self.integer_nodes else None

    def last_of_chain(self, x: Value) -> Value:
        """The last tensor that is made from x by selecting elements, with no other reader."""
        while (node := self.only_reader(x)) and keeps_scale(node) and not is_average(node):
            if len(node.outputs) > 1:
                break
            x = node.output
        return x

    def is_only_concatenated(self, x: Value) -> bool:
        """Then x can take the scale of the concatenation, and needs none of its own."""
        reader = self.only_reader(self.last_of_chain(x))
        return reader is not None and reader.op is ops.Concat

    def _observed(self, x: Value) -> Value:
        last = self.last_of_chain(x)
        while last is not x and last.node is not None and last.node.op not in _SELECTING:
            last = last.node.inputs[0]
        return last


def _integer_nodes(
    graph: Graph, layers: Collection[Node], integer_ends: bool, floats: Collection[Node]
) -> set[Node]:
    """Those that can get all their inputs as integers, and whose results are wanted so."""
    available = {x for layer in layers for x in (*activations(layer), layer.output)}
    wanted = {x for layer in layers for x in activations(layer)}
    able = []
    for node in graph.nodes:
        inputs = activations(node)
        has_kernel = bool(inputs) and (keeps_scale(node) or node.op in _RESCALING)
        if integer_ends:  # These are slower or less exact in integers, but nothing else is allowed.
            has_kernel |= bool(inputs) and node.op in (*FIXED_RANGES, ops.ReduceSum)
        if has_kernel and node not in floats and (integer_ends or available.issuperset(inputs)):
            available.update(node.outputs)
            able.append(node)
    chosen = set(layers)
    for node in reversed(able):
        is_fused = node.op in (ops.Relu, ops.Clamp) and _is_fusable(node.inputs[0], layers)
        if integer_ends or is_fused or not wanted.isdisjoint(node.outputs):
            wanted.update(activations(node))
            chosen.add(node)
    return chosen


def _is_fusable(x: Value, layers: Collection[Node]) -> bool:
    return x.node in layers and x.only_user is not None
