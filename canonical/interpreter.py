"""Runs canonical graphs on NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from canonical.errors import RunError, suggestion
from canonical.ir import Array, Dim, Graph, Node, TensorType, Trait, Value, known
from canonical.ir.casting import checked_cast
from canonical.ir.evaluate import run_kernel
from canonical.ir.graph import dependencies
from canonical.ir.mapping import files_behind, reads_weights
from canonical.ir.op import Const
from canonical.ir.types import STRING, format_shape, shapes_may_equal


@reads_weights
def run(graph: Graph, feeds: Mapping[str, Any] | None = None) -> dict[str, Array]:
    """The outputs by name. An input's `:0` is optional, and state that is not fed starts anew."""
    results = Program(graph)(*checked_feeds(graph, feeds or {}))
    # A view of the model would change with the file, long after the run.
    results = [result.copy() if files_behind([result]) else result for result in results]
    return dict(zip(graph.output_names, results, strict=True))


def evaluate(value: Value) -> Array | None:
    """The elements of a value that depends on constants alone."""
    if (array := known(value)) is not None or value.node is None:
        return array
    arrays: dict[Value, Array] = {}
    nodes = dependencies([value])
    if any(Trait.VOLATILE in n.op.traits or any(not x.node for x in n.operands) for n in nodes):
        return None
    for node in nodes:
        _run_node(node, node.attrs, arrays)
    return arrays[value]


def checked_feeds(graph: Graph, feeds: Mapping[str, Any]) -> list[Array]:
    """One array for each input, converted where that loses no more than float precision."""
    types = {name: x.type for name, x in zip(graph.input_names, graph.inputs, strict=True)}
    defaults = {name: state.initial for name, state in graph.state.items()}
    return checked_arrays(types, feeds, defaults)


def checked_arrays(
    types: Mapping[str, TensorType], feeds: Mapping[str, Any], defaults: Mapping[str, Array]
) -> list[Array]:
    """As `checked_feeds`, for inputs of these names and types."""
    names = list(types)
    by_name = {name if name in types else f"{name}:0": feed for name, feed in feeds.items()}
    for name in feeds:
        if name not in types and f"{name}:0" not in types:
            hint = suggestion(name, names) or f"the inputs are: {', '.join(names) or 'none'}"
            raise RunError(f"the graph has no input '{name}'", hint=hint)
        if name not in types and f"{name}:0" in feeds:
            raise RunError(f"the input '{name}:0' is fed twice, also as '{name}'")
    by_name = {**defaults, **by_name}
    arrays = []
    sizes: dict[Dim, int] = {}
    for name, type in types.items():
        if name not in by_name:
            raise RunError(f"the input '{name}' ({type}) is not fed")
        try:
            # Real data has tails that round to zero, as they do when fed to TensorFlow.
            array = checked_cast(by_name[name], type.dtype, may_underflow=True)
        except ValueError as error:
            message = f"the input '{name}' is {type}, and cannot hold its feed: {error}"
            raise RunError(message) from error
        if type.ranked and not shapes_may_equal(array.shape, type.shape):
            given = "string" if array.dtype == STRING else np.asarray(by_name[name]).dtype
            shown = f"{given}{format_shape(array.shape)}"
            raise RunError(f"the input '{name}' is {type}, but is fed {shown}")
        for dim, size in zip(type.shape, array.shape, strict=type.ranked):
            if sizes.setdefault(dim, size) != size:
                raise RunError(f"the size '{dim}' is {sizes[dim]}, but in '{name}' it is {size}")
        arrays.append(array)
    return arrays


class Program:
    """A graph or region as a function from arrays to arrays."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        last_readers = {operand: node for node in graph.nodes for operand in node.operands}
        for output in graph.outputs:
            last_readers.pop(output, None)
        self._steps = [
            (
                node,
                node.attrs | {name: Program(node.attrs[name]) for name in node.op.regions},
                {operand for operand in node.operands if last_readers.get(operand) is node},
            )
            for node in graph.nodes
        ]

    def __call__(self, *inputs: Array) -> list[Array]:
        arrays = dict(zip(self.graph.inputs, inputs, strict=True))
        for node, attrs, spent in self._steps:
            _run_node(node, attrs, arrays)
            for value in spent:
                del arrays[value]
        return [arrays[output] for output in self.graph.outputs]


def _run_node(node: Node, attrs: dict[str, Any], arrays: dict[Value, Array]) -> None:
    if node.op is Const:
        assert node.output.contents is not None
        arrays[node.output] = node.output.contents
        return
    if node.op.is_foreign:
        raise RunError(f"{node.op.name} '{node.name}' is not a canonical op, so it cannot be run")
    operands, count = [arrays[operand] for operand in node.operands], len(node.inputs)
    try:
        results = run_kernel(node.op, operands[:count], attrs, operands[count:], node.outputs)
        for output, result in zip(node.outputs, results, strict=True):
            if not shapes_may_equal(result.shape, output.shape):
                raise RunError(f"gives {format_shape(result.shape)}, not {output.type}")
            arrays[output] = result
    except RunError as error:
        raise RunError(f"{node.op.name} '{node.name}': {error.message}") from error
