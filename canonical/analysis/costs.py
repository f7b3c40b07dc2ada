"""The size and work of a canonical graph.

Each unknown counts as 1, so a size of 128*batch counts as 128. A loop counts as one step,
unless constants and sizes decide how many it takes.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from canonical import ops
from canonical.analysis.trip_counts import CountedLoop
from canonical.builder import Builder
from canonical.ir import Array, Dim, Expr, Graph, Node, Trait, Value
from canonical.ir.dims import Terms
from canonical.ir.evaluate import run_kernel
from canonical.ir.graph import dependencies
from canonical.ir.types import I32, I64

# A loop that does not simply count up from 0 is followed for at most this many steps.
MAX_SIMULATED_STEPS = 10_000


def parameters(graph: Graph) -> int:
    return sum(node.output.data.size for node in graph.all_nodes() if node.output.data is not None)


def multiply_adds(graph: Graph) -> int:
    """Those of convolutions, matrix products and recurrent cells. An If counts its worst case."""
    return sum(map(_multiply_adds, graph.nodes))


def _multiply_adds(node: Node) -> int:
    if node.op is ops.Conv:
        return _count(node.output.shape) * _count(node.inputs[1].shape[:-1])
    if node.op is ops.ConvTranspose:
        return _count(node.inputs[0].shape[:-1]) * _count(node.inputs[1].shape)
    if node.op is ops.MatMul:
        x, y = node.inputs[:2]
        # One operand may know the depth where the other does not.
        x_depth = x.shape[-2 if node["transpose_x"] else -1]
        y_depth = y.shape[-1 if node["transpose_y"] else -2]
        return _count(node.output.shape) * max(_size(x_depth), _size(y_depth))
    if issubclass(node.op, ops.Recurrent):
        x, weights, recurrent = node.inputs[:3]
        return _count(x.shape[:2]) * (_count(weights.shape) + _count(recurrent.shape))
    if node.op is ops.If:
        return max(map(multiply_adds, node.regions))
    if node.op is ops.While:
        test, step = multiply_adds(node["condition"]), multiply_adds(node["body"])
        return test + _step_count(node) * (test + step) if test or step else 0
    return 0


def _count(dims: Iterable[Dim]) -> int:
    return math.prod(map(_size, dims))


def _size(dim: Dim) -> int:
    """An unknown size is at least 1, though an expression such as height-2 would be less."""
    return max(_evaluated(dim.terms), 1) if isinstance(dim, Expr) else dim


def _evaluated(terms: Terms) -> int:
    """The polynomial's value where each unknown is 1."""
    total = 0
    for atoms, factor in terms:
        quotients = [_evaluated(atom.numerator) // atom.divisor for atom in atoms if atom.numerator]
        total += factor * math.prod(quotients)
    return total


def _step_count(loop: Node) -> int:
    bounds = _scalars(CountedLoop(Builder(), loop, (I32, I64)).bounds, {})
    limits = [int(bound) for bound in bounds if bound is not None]
    if bounds and len(limits) == len(bounds):
        return max(min(limits), 0)
    return _simulated_steps(loop) or 1


def _simulated_steps(loop: Node) -> int | None:
    """Runs the loop on its known scalars alone, for as long as they decide its condition."""
    arguments = _scalars(loop.inputs, {})

    def results_of(region: Graph) -> list[Array | None]:
        return _scalars(region.outputs, dict(zip(region.inputs, arguments, strict=True)))

    for steps in range(MAX_SIMULATED_STEPS):
        (goes_on,) = results_of(loop["condition"])
        if goes_on is None or not goes_on:
            return None if goes_on is None else steps
        arguments[: len(loop.outputs)] = results_of(loop["body"])
    return None


def _scalars(values: Sequence[Value], given: dict[Value, Array | None]) -> list[Array | None]:
    """The number in each value that is a scalar, and follows from constants, sizes and `given`."""

    def number_in(value: Value) -> Array | None:
        return given[value] if value in given else _tracked_number(value)

    for node in dependencies([value for value in values if not value.rank]):
        if Trait.ELEMENTWISE in node.op.traits and not node.output.rank:
            arrays = [array for array in map(number_in, node.inputs) if array is not None]
            if len(arrays) == len(node.inputs):
                (given[node.output],) = run_kernel(node.op, arrays, node.attrs, (), node.outputs)
    return [number_in(value) for value in values]


def _tracked_number(value: Value) -> Array | None:
    if value.rank or value.contents is None or (number := value.contents.item()) is None:
        return None
    return np.asarray(_size(number) if isinstance(number, Expr) else number, value.dtype)
