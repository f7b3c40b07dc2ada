"""Which inputs can change each value of a graph, inside its regions too."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from canonical import Graph, ops
from canonical.ir import Node, Trait, Value
from canonical.ir.dims import unknowns_in

# A set of causes is an integer's bits: these three, and then one for each input's elements.
SIZES, RANDOM, STATE = 1, 2, 4
_FIRST_INPUT = 3


class InputDependence:
    def __init__(self, graph: Graph, follows_sizes: bool = True) -> None:
        """With `follows_sizes`, a size that the data decides, such as a count, has causes too."""
        self._graph, self._follows_sizes = graph, follows_sizes
        self._names = graph.input_names
        self._input_unknowns = unknowns_in(dim for x in graph.inputs for dim in x.shape)
        self._causes = {
            x: STATE if name in graph.state else 1 << (_FIRST_INPUT + position)
            for position, (name, x) in enumerate(zip(self._names, graph.inputs, strict=True))
        }
        # For a region's input that is the same in every step, the value outside.
        self._outer: dict[Value, Value] = {}
        self._spread(graph)

    def causes(self, x: Value) -> int:
        return self._causes.get(x, 0)

    def inputs(self, x: Value) -> int:
        """The causes that are elements of inputs."""
        return self.causes(x) >> _FIRST_INPUT << _FIRST_INPUT

    def reads_values(self, x: Value) -> bool:
        """Whether it is computed from the inputs' elements, and not only from tensors' sizes."""
        return bool(self._without_sizes.inputs(x))

    @functools.cached_property
    def _without_sizes(self) -> InputDependence:
        return InputDependence(self._graph, follows_sizes=False)

    def outermost(self, x: Value) -> Value:
        while x in self._outer:
            x = self._outer[x]
        return x

    def names(self, causes: int) -> list[str]:
        bits = reversed(f"{causes >> _FIRST_INPUT:b}")
        return [name for name, bit in zip(self._names, bits, strict=False) if bit == "1"]

    def _spread(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.op is ops.If:
                self._spread_through_if(node)
            elif node.op is ops.While:
                self._spread_through_loop(node)
            else:
                causes = self._of_plain(node)
                for y in node.outputs:
                    self._add(y, causes)

    def _of_plain(self, node: Node) -> int:
        if node.op is ops.SizeOf:
            dim = node.inputs[0].shape[node["axis"]]
            if not self._follows_sizes or unknowns_in([dim]) <= self._input_unknowns:
                return SIZES
        causes = RANDOM if Trait.VOLATILE in node.op.traits else 0
        for x in node.operands:
            causes |= self.causes(x)
        return causes

    def _spread_through_if(self, node: Node) -> None:
        for outside, inside in region_arguments(node):
            self._outer[inside] = outside
            self._add(inside, self.causes(outside))
        for region in node.regions:
            self._spread(region)
            for y, result in zip(node.outputs, region.outputs, strict=True):
                self._add(y, self.causes(result) | self.causes(node.inputs[0]))

    def _spread_through_loop(self, node: Node) -> None:
        test, body = node.regions
        count = len(body.outputs)
        for outside, inside in region_arguments(node):
            self._add(inside, self.causes(outside))
        for region in node.regions:
            self._outer.update(zip(region.inputs[count:], node.inputs[count:], strict=True))
        has_grown = True
        while has_grown:
            self._spread(body)
            carried = zip(body.inputs, body.outputs, strict=False)
            has_grown = any([self._add(x, self.causes(result)) for x, result in carried])  # noqa: C419
        for tested, x in zip(test.inputs, body.inputs, strict=True):
            self._add(tested, self.causes(x))
        self._spread(test)
        for y, x in zip(node.outputs, body.inputs, strict=False):
            self._add(y, self.causes(x) | self.causes(test.outputs[0]))

    def _add(self, x: Value, causes: int) -> bool:
        """Whether any of them is new."""
        old = self.causes(x)
        self._causes[x] = old | causes
        return self._causes[x] != old


def region_arguments(node: Node) -> Iterator[tuple[Value, Value]]:
    """Each value that an If or a While passes in, with the region's input that takes it."""
    passed = node.inputs[1:] if node.op is ops.If else node.inputs
    for region in node.regions:
        yield from zip(passed, region.inputs, strict=True)
