"""Finds the channels that can be deleted without changing a result.

Channels that must stay or go together, such as those that meet in a sum, form a class. A class
can go if every layer that reads one of its channels reads only zeros there.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.constants import varies_only_along
from canonical.ir import Array, Graph, Node, Trait, Value
from canonical.ir.evaluate import run_kernel
from canonical.ir.types import compact
from canonical.ops.linear import LAYERS, is_depthwise

# The class of the channels that must stay.
NEEDED = 0
# Deleting a stray channel saves nothing, and leaves a count that vector kernels are slower at.
SMALLEST_ZERO_SHARE = 1 / 8

_POOLS = (ops.MaxPool, ops.AvgPool, ops.Resize)
_REDUCTIONS = (ops.ReduceMean, ops.ReduceSum, ops.ReduceMax, ops.ReduceMin)


class Channels(NamedTuple):
    """For each channel of a value: its class, whether it is one known number, and that number."""

    classes: Array
    is_known: Array
    numbers: Array

    @property
    def is_zero(self) -> Array:
        return np.asarray(self.is_known & (self.numbers == 0))

    @staticmethod
    def with_zeros(classes: Array, is_zero: Array) -> Channels:
        return Channels(classes, is_zero, np.zeros(len(classes)))


def kept_channels(graph: Graph, threshold: float) -> dict[Value, Array]:
    """Which channels to keep, for each value that loses some."""
    blank = {
        node: _blank_outputs(node, threshold)
        for node in graph.nodes_of(LAYERS)
        if _is_prunable(node)
    }
    if all(np.count_nonzero(mask) < SMALLEST_ZERO_SHARE * mask.size for mask in blank.values()):
        return {}
    analysis = _Analysis(blank, threshold)
    for node in graph.nodes:
        analysis.visit(node)
    return analysis.masks(graph.outputs)


def _is_prunable(node: Node) -> bool:
    return (
        layers.is_float_layer(node)
        and layers.owns_weights(node)
        and 0 not in node.inputs[1].shape
        and (node.attrs.get("groups", 1) == 1 or is_depthwise(node))
    )


def _blank_outputs(layer: Node, threshold: float) -> Array:
    """The output channels whose weights are all zero. Ordinary filters are read for one row."""
    weights = layer.inputs[1].data
    assert weights is not None
    _, output_axis = layers.weight_axes(layer)
    by_output = compact(weights).swapaxes(output_axis, -1)
    blank: Array = np.abs(by_output[(0,) * (weights.ndim - 1)]) <= threshold
    if np.count_nonzero(blank):
        leading = tuple(range(weights.ndim - 1))
        blank[blank] = (np.abs(by_output[..., blank]) <= threshold).all(leading)
    return blank.repeat(weights.shape[output_axis] // len(blank))


class _Analysis:
    def __init__(self, blank: dict[Node, Array], threshold: float) -> None:
        self.blank = blank
        self.threshold = threshold
        # A value that is absent keeps all its channels.
        self.channels: dict[Value, Channels] = {}
        # Union-find, on whole arrays of classes at a time.
        self.parents = np.arange(1 + sum(map(len, blank.values())))
        self.class_count = 1

    def roots(self, classes: Array) -> Array:
        found = self.parents[classes]
        while not np.array_equal(above := self.parents[found], found):
            found = above
        self.parents[classes] = found
        return found

    def join(self, first: Array, second: Array) -> None:
        """Makes each class of `first` stay or go together with its partner in `second`."""
        while not np.array_equal(a := self.roots(first), b := self.roots(second)):
            differs = a != b
            self.parents[np.maximum(a, b)[differs]] = np.minimum(a, b)[differs]

    def need(self, classes: Array) -> None:
        """Marks these classes as ones that must stay."""
        self.parents[self.roots(classes)] = NEEDED

    def need_all(self, values: list[Value]) -> None:
        for value in values:
            if value in self.channels:
                self.need(self.channels[value].classes)

    def of(self, x: Value) -> Channels:
        count = x.shape[-1]
        assert isinstance(count, int)
        unknown = Channels.with_zeros(np.full(count, NEEDED), np.zeros(count, bool))
        return self.channels.get(x, unknown)

    def visit(self, node: Node) -> None:
        if node in self.blank:
            result = self.layer(node)
        elif any(x in self.channels for x in node.inputs):
            result = self.channelwise(node)
        else:
            return
        if result is not None:
            self.channels[node.output] = result
        elif node.op is not ops.SizeOf or node["axis"] == node.inputs[0].rank - 1:
            self.need_all(node.inputs)

    def layer(self, layer: Node) -> Channels | None:
        x, blank = layer.inputs[0], self.blank[layer]
        bias = np.broadcast_to(layers.bias_of(layer), len(blank))
        bias = np.where(np.abs(bias) <= self.threshold, 0, bias)
        if is_depthwise(layer):
            if x not in self.channels:
                return Channels(np.full(len(blank), NEEDED), blank, bias)
            source, multiplier = self.channels[x], len(blank) // layer["groups"]
            is_known = blank | source.is_zero.repeat(multiplier)
            return Channels(source.classes.repeat(multiplier), is_known, bias)
        if x in self.channels and layers.reads_as_channels(layer, x):
            self.need(self.channels[x].classes[~self.channels[x].is_zero])
        else:
            self.need_all([x])
        self.class_count += len(blank)
        return Channels(np.arange(self.class_count - len(blank), self.class_count), blank, bias)

    def channelwise(self, node: Node) -> Channels | None:
        """The channels of a node that treats each by itself; None for any other node."""
        x, y = node.inputs[0], node.output
        if y.dtype.kind != "f" or not y.rank or not isinstance(y.shape[-1], int):
            return None
        if Trait.ELEMENTWISE in node.op.traits:
            is_plain = Trait.KEEPS_CONSTANTS not in node.op.traits
            return self.elementwise(node, y.shape[-1]) if is_plain else None
        if node.op is ops.Concat:
            return self.concat(node)
        spares_channels = node.op in _REDUCTIONS and x.rank - 1 not in node["axes"]
        if node.op in _POOLS or spares_channels or layers.pads_pixels_with_zeros(node):
            return Channels.with_zeros(self.of(x).classes, self.of(x).is_zero)
        if layers.keeps_channels_whole(node):
            return Channels(*(np.resize(field, y.shape[-1]) for field in self.of(x)))
        return None

    def concat(self, node: Node) -> Channels | None:
        if not all(isinstance(x.shape[-1], int) for x in node.inputs):
            return None
        parts = [self.of(x) for x in node.inputs]
        if node["axis"] == node.output.rank - 1:
            return Channels(*map(np.concatenate, zip(*parts, strict=True)))
        for part in parts[1:]:
            self.join(parts[0].classes, part.classes)
        return Channels.with_zeros(parts[0].classes, np.all([part.is_zero for part in parts], 0))

    def elementwise(self, node: Node, count: int) -> Channels | None:
        wide = [x for x in node.inputs if x.data is None and x.shape[-1:] not in ((), (1,))]
        if not wide or any(x.shape[-1] != count for x in wide):
            return None
        self.need_all([x for x in node.inputs if x not in wide])
        classes = self.of(wide[0]).classes
        for x in wide[1:]:
            self.join(classes, self.of(x).classes)

        def seen(x: Value) -> Channels:
            if x in wide:
                return self.of(x)
            if x.data is None or not x.data.size or not varies_only_along(x.data, -1):
                return Channels.with_zeros(classes, np.zeros(count, bool))
            numbers = np.broadcast_to(compact(x.data).ravel(), count)
            return Channels(classes, np.ones(count, bool), numbers)

        operands = [seen(x) for x in node.inputs]
        arrays = [c.numbers.astype(x.dtype) for c, x in zip(operands, node.inputs, strict=True)]
        (numbers,) = run_kernel(node.op, arrays, node.attrs, (), node.outputs)
        is_known = np.all([operand.is_known for operand in operands], 0)
        if node.op is ops.Mul:
            is_zero = operands[0].is_zero | operands[1].is_zero
            return Channels(classes, is_known | is_zero, np.where(is_zero, 0, numbers))
        return Channels(classes, is_known, numbers)

    def masks(self, outputs: list[Value]) -> dict[Value, Array]:
        self.need_all(outputs)
        for classes, _, _ in self.channels.values():
            if self.roots(classes).all():  # No tensor may become empty.
                self.need(classes[:1])
        kept = {x: self.roots(found.classes) == NEEDED for x, found in self.channels.items()}
        return {x: mask for x, mask in kept.items() if not mask.all()}
