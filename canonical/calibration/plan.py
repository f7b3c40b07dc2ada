"""One way to quantize a model: every scale, zero point and rounded weight."""

from __future__ import annotations

from typing import NamedTuple

from canonical import ops
from canonical.analysis.quantized_ranges import AS_GOOD_AS_INFINITE
from canonical.calibration.equalization import Equalization
from canonical.calibration.placement import (
    Placement,
    Point,
    activations,
    embeddings,
    has_own_weights,
)
from canonical.calibration.ranges import Quantizer, Scheme, best_range, quantizer_for
from canonical.calibration.rounding import Operands, RoundedLayer, round_layer
from canonical.calibration.saturation import fixed_quantizer, useful_bounds
from canonical.calibration.statistics import Statistics
from canonical.ir import Array, Graph, Node, Value
from canonical.targets import CANON

# A part of a concatenation takes its scale, unless that is coarser than its own by more than this.
MAX_COARSENING = 2
# Nor may that cut off more than this share of the part's own range.
MAX_CUT = 0.1


class Recipe(NamedTuple):
    # From 0 to 1.
    equalization: float
    # Whether a range may leave out values that the samples showed.
    clips: bool


class Study(NamedTuple):
    """What is known of the float model, whatever the recipe."""

    graph: Graph
    placement: Placement
    statistics: Statistics
    scheme: Scheme
    # The layers and embeddings that can be quantized.
    layers: list[Node]
    equalization: Equalization
    # The points that can be given a range.
    ranged: set[Value]

    @staticmethod
    def of(graph: Graph, placement: Placement, statistics: Statistics, scheme: Scheme) -> Study:
        """A layer is left out if the samples never reach it, or make it overflow."""
        ranged = {
            point.value
            for point in placement.points
            if _has_range(point, placement, statistics, scheme)
        }

        def is_measured(layer: Node) -> bool:
            sources = [placement.sources.get(x) for x in (*activations(layer), layer.output)]
            return all(x in ranged for x in sources if x)

        layers = list(filter(is_measured, placement.layers))
        equalization = Equalization(graph, placement, layers, statistics)
        tables = [node for node in embeddings(graph) if node not in placement.floats]
        return Study(graph, placement, statistics, scheme, tables + layers, equalization, ranged)


def _has_range(point: Point, placement: Placement, statistics: Statistics, scheme: Scheme) -> bool:
    """A tensor that holds a mask has none, unless the ops after it bound its range."""
    seen, last = statistics.extremes[point.observed], placement.last_of_chain(point.value)
    if not seen.is_usable:
        return False
    bounds = useful_bounds(point.value, last, scheme, statistics.least_tops)
    sides = zip(seen.tails, bounds, strict=True)
    return all(min(tail.peaks.max(), abs(bound)) < AS_GOOD_AS_INFINITE for tail, bound in sides)


class Plan:
    def __init__(self, study: Study, recipe: Recipe, *, compensates: bool) -> None:
        """If it `compensates`, weights are rounded so that their errors cancel."""
        self.study, self.recipe = study, recipe
        self.quantizers: dict[Value, Quantizer] = {}
        for value, observed in study.placement.points:
            if value in study.ranged:
                self.quantizers[value] = self._own_quantizer(value, observed)
        self._align_concatenations()
        self.rounded: dict[Node, RoundedLayer] = {}
        for layer in [one for one in study.layers if one in study.statistics.moments]:
            moments = study.statistics.moments[layer]
            is_own = has_own_weights(layer)
            operands = self.operands(layer)
            self.rounded[layer] = round_layer(layer, moments, operands, compensates and is_own)

    def divisors(self, x: Value) -> Array:
        return self.study.equalization.divisors(x, self.recipe.equalization).actual

    def quantizer(self, x: Value) -> Quantizer:
        return self.quantizers[self.study.placement.sources[x]]

    def operands(self, layer: Node) -> Operands:
        x, y = layer.inputs[0], layer.output
        output_scale = self.quantizer(y).scale if y in self.study.placement.sources else 0
        target = self.study.graph.target or CANON
        has_zero_points = layer.op is ops.MatMul and target.has_dense_zero_points
        divisors = self.divisors(x), self.divisors(y)
        return Operands(*divisors, self.quantizer(x).scale, output_scale, has_zero_points)

    def bounds(self, x: Value) -> tuple[float, float]:
        _, placement, statistics, scheme, *_ = self.study
        return useful_bounds(x, placement.last_of_chain(x), scheme, statistics.least_tops)

    def _fixed_quantizer(self, x: Value) -> Quantizer | None:
        graph, placement, _, scheme, *_ = self.study
        target_prescribes = (graph.target or CANON).has_fixed_ranges
        is_prescribed = x.node in placement.integer_nodes and (
            target_prescribes or placement.integer_ends
        )
        return fixed_quantizer(x, scheme, is_prescribed)

    def _own_quantizer(self, x: Value, observed: Value) -> Quantizer:
        study = self.study
        if fixed := self._fixed_quantizer(x):
            return fixed
        seen = study.statistics.extremes[observed]
        divisors = study.equalization.divisors(observed, self.recipe.equalization)
        bounds = self.bounds(x)
        low, high = best_range(seen, divisors, study.scheme, self.recipe.clips, bounds)
        return quantizer_for(low, high, study.scheme, bounds)

    def _align_concatenations(self) -> None:
        """A part that has the scale of the whole is copied, and not rounded a second time."""
        placement, aligned = self.study.placement, set()
        for node in reversed(self.study.graph.nodes):
            whole = self.quantizers.get(node.output) if node.op is ops.Concat else None
            if whole is None or node not in placement.integer_nodes:
                continue
            for part in activations(node):
                source = placement.sources[part]
                own = self.quantizers.get(source)
                if own is None or source in aligned or self._fixed_quantizer(source):
                    continue
                if _can_replace(whole, own) or placement.is_only_concatenated(source):
                    self.quantizers[source] = whole
                    aligned.add(source)


def _can_replace(whole: Quantizer, own: Quantizer) -> bool:
    """The whole may lack a side that other readers need, where a rectifier lies between."""
    below = max(whole.low * whole.scale - own.low * own.scale, 0)
    above = max(own.high * own.scale - whole.high * whole.scale, 0)
    return below + above <= MAX_CUT * own.span and whole.span <= MAX_COARSENING * own.span
