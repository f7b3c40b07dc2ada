"""Follows what a graph asks of its tensors back to its inputs."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from canonical import Graph, RunError, ops
from canonical.ir import Array, Dim, Node, Value, known
from canonical.ir.evaluate import run_kernel
from moco_py.verification.feeds.demand import Demand, Interval
from moco_py.verification.feeds.demand_rules import (
    MAX_TRACED_ELEMENTS,
    asked_by,
    has_rule,
    unit_shape,
)
from moco_py.verification.feeds.dependence import SIZES, InputDependence, region_arguments
from moco_py.verification.feeds.sizes import size_at


def input_demands(
    graph: Graph, dependence: InputDependence, sizes: Mapping[Dim, int]
) -> dict[str, Demand]:
    """By the inputs' names."""
    propagator = _Propagator(dependence, sizes)
    propagator.go_forward(graph, graph.inputs)
    for y in graph.outputs:
        if y.dtype.kind == "f":
            propagator.ask(y, Demand(span=Interval.of(-1, 1)))
    with np.errstate(all="ignore"):
        propagator.go_back(graph)
    return {
        name: propagator.demand(x) for name, x in zip(graph.input_names, graph.inputs, strict=True)
    }


class _Propagator:
    def __init__(self, dependence: InputDependence, sizes: Mapping[Dim, int]) -> None:
        self._dependence, self._sizes = dependence, sizes
        # The values from which rules lead back to an input.
        self._traced: set[Value] = set()
        self._constants: dict[Value, Array] = {}
        self._demands: dict[Value, Demand] = {}

    def causes(self, x: Value) -> int:
        return self._dependence.inputs(x)

    def size(self, dim: Dim) -> int | None:
        return size_at(dim, self._sizes)

    def constant(self, x: Value) -> Array | None:
        x = self._dependence.outermost(x)
        return self._constants.get(x, known(x))

    def demand(self, x: Value) -> Demand:
        return self._demands.get(x, Demand())

    def ask(self, x: Value, demand: Demand) -> None:
        if x in self._traced:
            demand = demand.fitted(unit_shape(x))
            self._demands[x] = self._demands[x].merged(demand) if x in self._demands else demand

    def go_forward(self, graph: Graph, traced: list[Value]) -> None:
        """Finds the traced values, and computes those that follow from the sizes."""
        self._traced.update(traced)
        for node in graph.nodes:
            is_traced = not self._traced.isdisjoint(node.inputs)
            if node.op.regions and is_traced:
                passed = [inner for x, inner in region_arguments(node) if x in self._traced]
                for region in node.regions:
                    self.go_forward(region, passed)
            if is_traced and (node.op.regions or has_rule(node.op)):
                self._traced.update(y for y in node.outputs if y.dtype != bool)
            elif node.op is not ops.Const and not node.op.regions:
                self._compute(node)

    def _compute(self, node: Node) -> None:
        if self._dependence.causes(node.output) & ~SIZES:
            return
        if node.op is ops.SizeOf:
            if (size := self.size(node.inputs[0].shape[node["axis"]])) is not None:
                self._constants[node.output] = np.array(size, node.output.dtype)
            return
        arrays = [array for x in node.operands if (array := self.constant(x)) is not None]
        elements = math.prod(self.size(dim) or 1 for dim in node.output.shape)
        if len(arrays) == len(node.operands) and elements <= MAX_TRACED_ELEMENTS:
            count = len(node.inputs)
            try:
                results = run_kernel(
                    node.op, arrays[:count], node.attrs, arrays[count:], node.outputs
                )
            except RunError:  # The node may lie in a branch that is never taken.
                return
            self._constants.update(zip(node.outputs, results, strict=True))

    def go_back(self, graph: Graph) -> None:
        for node in reversed(graph.nodes):
            if self._traced.isdisjoint(node.inputs):
                continue
            if node.op.regions:
                self._go_back_through_regions(node)
                continue
            for x, demand in asked_by(self, node, list(map(self.demand, node.outputs))):
                self.ask(x, demand)

    def _go_back_through_regions(self, node: Node) -> None:
        for region in node.regions if node.op is ops.If else [node["body"]]:
            for y, result in zip(node.outputs, region.outputs, strict=True):
                self.ask(result, self.demand(y))
        for region in node.regions:
            self.go_back(region)
        # A branch may be there to keep the inputs that choose it within its limits.
        deciding = self.causes(node.inputs[0]) if node.op is ops.If else 0
        for x, inner in region_arguments(node):
            demand = self.demand(inner)
            self.ask(x, demand.unlimited() if self.causes(x) & deciding else demand)
