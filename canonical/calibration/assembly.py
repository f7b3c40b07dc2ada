"""Builds the graph of a plan: FakeQuant on its tensors, and its weights as integers."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from canonical import ops
from canonical.analysis.layers import weight_axes
from canonical.analysis.quantization import QuantizedValue, narrowed
from canonical.analysis.quantized_ranges import Range
from canonical.builder import Builder
from canonical.calibration import matrices
from canonical.calibration.placement import Placement, activations, is_average
from canonical.calibration.plan import Plan
from canonical.calibration.rounding import equalized
from canonical.ir import Graph, Node, Value
from canonical.ir.copy import copy_node, with_copied_regions
from canonical.ir.types import F32


def assemble(plan: Plan, layers: Collection[Node], outputs: Sequence[Value]) -> Graph:
    """Only `layers` are quantized. The outputs are tensors of the float model, and get no names."""
    assembly = _Assembly(plan, layers)
    assembly.b.graph.set_outputs([assembly.computed[y] for y in outputs])
    return assembly.b.graph


def layer_errors(plan: Plan, layers: Sequence[Node]) -> Graph:
    """For each layer, by channel, the power of its result and of its error on exact inputs."""
    assembly = _Assembly(plan, ())
    b, powers = assembly.b, []
    for layer in layers:
        y = layer.output
        exact, rounded = assembly.computed[y], assembly.as_integer_layer(layer)
        if y in plan.quantizers:
            rounded = assembly.fake_quant(y, rounded)
            low, high = plan.bounds(y)
            exact = b.emit(ops.Clamp, exact, low=float(low), high=float(high))
            if plan.study.scheme.is_symmetric:  # Then saturating does not clamp it.
                rounded = b.emit(ops.Clamp, rounded, low=float(low), high=float(high))
        for x in exact, rounded - exact:
            powers.append(b.reduce(ops.ReduceSum, x * x, range(x.rank - 1)))
    b.graph.set_outputs(powers)
    return b.graph


class _Assembly:
    def __init__(self, plan: Plan, layers: Collection[Node]) -> None:
        source, whole = plan.study.graph, plan.study.placement
        self._plan, self.b = plan, Builder()
        self._embeddings = {node for node in layers if node.op is ops.Gather}
        integer_ends = whole.integer_ends and bool(layers)
        self._placement = Placement(
            source, {*layers} - self._embeddings, whole.floats, integer_ends
        )
        # What stands for each tensor of the float model: as it is computed, and once quantized.
        self.computed: dict[Value, Value] = {}
        self._quantized: dict[Value, Value] = {}
        self._weights: dict[object, Value] = {}
        self.b.graph.target = source.target
        for name, x in zip(source.input_names, source.inputs, strict=True):
            self.computed[x] = self.b.graph.add_input(x.type, name)
            if integer_ends and x.dtype == F32:
                self.b.origin = name.rpartition(":")[0] or name
                self.computed[x] = self._as_quantized(x)
        for node in source.nodes:
            self.b.origin = node.origin
            self._add(node)

    def _add(self, node: Node) -> None:
        if node.op is ops.Const:
            self.computed[node.output] = self.b.const(node.output.data)
            return
        is_integer, placement = node in self._placement.integer_nodes, self._placement
        if node.op is ops.Clamp and node.output not in placement.sources:
            self.computed[node.output] = self._float_clamp(node)
            return
        operands = self._integer_operands(node) if is_integer else self._float_operands(node)
        for old, new in zip(node.outputs, self._copy(node, operands), strict=True):
            self.computed[old] = new
            if old not in placement.sources or not (is_integer or placement.integer_ends):
                continue
            if placement.sources[old] is old or is_average(node) or self._cuts_range(node):
                self.computed[old] = self._as_quantized(old)
            self._quantized[old] = self.computed[old]

    def _cuts_range(self, node: Node) -> bool:
        """Whether it is a clamp to a bound that may lie between two quantized values."""
        source = self._plan.study.placement.sources.get(node.outputs[0])
        if node.op is not ops.Clamp or source not in self._plan.quantizers:
            return False
        scale, low, high = self._plan.quantizer(node.output)
        bounds = [node[end] / scale for end in ("low", "high") if node[end]]
        return any(low + 0.5 < bound < high - 0.5 for bound in bounds)

    def _copy(self, node: Node, operands: list[Value]) -> list[Value]:
        if node in self._plan.rounded:  # It may have gained a bias.
            types = [node.output.type]
            return Node(self.b.graph, node.op, operands, node.attrs, types, node.origin).outputs
        copy = copy_node(self.b.graph, node, operands, with_copied_regions(node))
        for old, new in zip(node.outputs, copy.outputs, strict=True):
            new.contents = old.contents
        return copy.outputs

    def _float_clamp(self, clamp: Node) -> Value:
        """Its bound is divided as its channels are, so that layers in floats stay exact."""
        x, divisors = self.computed[clamp.inputs[0]], self._plan.divisors(clamp.output)
        if (divisors == 1).all():
            return self._copy(clamp, [x])[0]
        bounds = self.b.const(clamp["high"] / divisors, F32)
        return self.b.emit(ops.Minimum, self.b.emit(ops.Relu, x), bounds)

    def as_integer_layer(self, layer: Node) -> Value:
        return self._copy(layer, self._integer_operands(layer))[0]

    def _integer_operands(self, node: Node) -> list[Value]:
        inputs = activations(node)
        operands = [
            self._as_quantized(x) if x in inputs else self.computed[x] for x in node.operands
        ]
        if node in self._plan.rounded:
            operands[1:] = self._stored_weights(node), self.b.const(self._plan.rounded[node].bias)
        return operands

    def _stored_weights(self, layer: Node) -> Value:
        """Layers that shared their weights still do, if their scales came out alike."""
        weights, scales, zeros, _ = self._plan.rounded[layer]
        key = layer.inputs[1], weight_axes(layer), scales.tobytes()
        if key not in self._weights:
            if weight_axes(layer)[1] == -2:
                scales, zeros = scales[:, None], zeros[:, None]
            stored = QuantizedValue(self.b.const(weights), scales, narrowed(zeros))
            self._weights[key] = stored.real(self.b)
        return self._weights[key]

    def _float_operands(self, node: Node) -> list[Value]:
        operands = [self.computed[x] for x in node.operands]
        if node in self._embeddings:
            operands[0] = self._stored_table(node.inputs[0])
        elif node in self._plan.rounded:
            divisors = self._plan.divisors(node.inputs[0]), self._plan.divisors(node.output)
            if any((one != 1).any() for one in divisors):
                weights, bias = equalized(node, *divisors)
                operands[1:] = (
                    self.b.const(matrices.as_weights(node, weights)),
                    self.b.const(bias, F32),
                )
        return operands

    def _stored_table(self, table: Value) -> Value:
        if table not in self._quantized:
            assert table.data is not None
            scale, zero = table_range = Range.covering([table.data.min(), table.data.max()])
            q = self.b.const(table_range.quantized(table.data))
            stored = QuantizedValue(q, np.asarray(scale), np.asarray(float(zero)))
            self._quantized[table] = stored.real(self.b)
        return self._quantized[table]

    def _as_quantized(self, x: Value) -> Value:
        if x not in self._quantized:
            self._quantized[x] = self.fake_quant(x, self.computed[x])
        return self._quantized[x]

    def fake_quant(self, x: Value, computed: Value) -> Value:
        """A tensor that overflows has no range, and stays as it is."""
        if self._plan.study.placement.sources.get(x) not in self._plan.quantizers:
            return computed
        scale, low, high = self._plan.quantizer(x)
        attrs = {"low": low, "high": high, "rounding": "any", "inverted": False}
        return self.b.emit(ops.FakeQuant, computed, 0, scale, scale, 0, **attrs)
