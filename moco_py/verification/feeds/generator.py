"""Draws feeds for all the inputs of a graph."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from canonical import Graph
from canonical.ir import Array, TensorType
from canonical.ir.types import STRING, static_shape
from moco_py.verification.feeds.demand import Demand
from moco_py.verification.feeds.demand_propagation import input_demands
from moco_py.verification.feeds.dependence import InputDependence
from moco_py.verification.feeds.numbers import FALLBACKS, PLAIN, Fallback, NumberGenerator, Style
from moco_py.verification.feeds.row_sampler import RowSampler
from moco_py.verification.feeds.sizes import Types, sizes_in
from moco_py.verification.feeds.strings import StringGenerator

# An input up to this size that can change a tensor's size is a setting, and not data.
MAX_SETTING_ELEMENTS = 16


class FeedGenerator:
    def __init__(self, graph: Graph, seed: int) -> None:
        self.graph, self.dependence = graph, InputDependence(graph)
        self._inputs = dict(zip(graph.input_names, graph.inputs, strict=True))
        self._rng = np.random.default_rng([seed, 1])
        self._sources: dict[str, NumberGenerator | StringGenerator] = {}
        self._demands: dict[tuple[object, ...], dict[str, Demand]] = {}
        sizing = 0
        for node in graph.all_nodes():
            for size in node.operands[len(node.inputs) :]:
                sizing |= self.dependence.inputs(size)
        self._sizing = set(self.dependence.names(sizing))

    def demands(self, types: Types) -> dict[str, Demand]:
        sizes = sizes_in(self.graph, types)
        if (key := tuple(sizes.items())) not in self._demands:
            self._demands[key] = input_demands(self.graph, self.dependence, sizes)
        return self._demands[key]

    def is_setting(self, name: str, shape: tuple[int, ...]) -> bool:
        """A large value for one could take all the memory there is."""
        return name in self._sizing and math.prod(shape) <= MAX_SETTING_ELEMENTS

    def candidates(
        self, types: Types, seed: int, style: Style = PLAIN
    ) -> Iterator[dict[str, Array]]:
        """Ever tamer feeds, for the caller to take the first that the model accepts."""
        earlier: list[dict[str, Array]] = []
        for fallback in FALLBACKS:
            feeds = self._draw(types, seed, style, fallback)
            if not any(all(map(np.array_equal, feeds.values(), old.values())) for old in earlier):
                earlier.append(feeds)
                yield feeds

    def _draw(self, types: Types, seed: int, style: Style, fallback: Fallback) -> dict[str, Array]:
        rng, demands = np.random.default_rng(seed), self.demands(types)
        return {
            name: self._draw_one(rng, name, type, demands[name], style, fallback)
            for name, type in types.items()
        }

    def redraw(self, name: str, types: Types, seed: int) -> Array:
        """One input, as the graph itself takes it."""
        rng, demand = np.random.default_rng([seed, 2]), self.demands(types)[name]
        return self._draw_one(rng, name, types[name], demand, Style(is_patchy=True), FALLBACKS[0])

    def _draw_one(
        self,
        rng: np.random.Generator,
        name: str,
        type: TensorType,
        demand: Demand,
        style: Style,
        fallback: Fallback,
    ) -> Array:
        if name not in self._sources and type.dtype == STRING:
            self._sources[name] = StringGenerator(self._inputs[name], self._rng)
        elif name not in self._sources:
            self._sources[name] = NumberGenerator(type.dtype, self._rng)
        source, shape = self._sources[name], static_shape(type.shape) or ()
        if isinstance(source, StringGenerator):
            return source.draw(rng, shape, fallback.known_share)
        if self.is_setting(name, shape):
            demand, style = Demand(demand.limits, demand.rows, keys=demand.keys), PLAIN
            if fallback.sizes and len(shape) <= 1:
                fallback = fallback._replace(integers=fallback.sizes)
        return source.draw(rng, shape, demand.fitted(shape), style, fallback)

    def mark_last_draw_seen(self) -> None:
        """Says that it was run, so that later draws go on to other rows."""
        for source in self._sources.values():
            source.mark_last_draw_seen()

    @property
    def tables(self) -> list[tuple[str, RowSampler]]:
        """Each with the input that picks its rows."""
        return [
            (name, sampler) for name, source in self._sources.items() for sampler in source.tables
        ]
