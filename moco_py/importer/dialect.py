"""Builds the TF dialect from node records."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

from canonical.errors import InvalidGraphError
from canonical.ir import Graph, Node, OpKind, Value
from canonical.ir.op import foreign_op
from moco_py.importer.regions import REGION_ATTRS, UNTYPED, schedule
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.reader.registry import MAX_ARGUMENTS, signature_of


@functools.cache
def tf_op(name: str) -> OpKind:
    return foreign_op(f"tf.{name}")


def tf_name(node: Node) -> str:
    """The op as TensorFlow calls it."""
    return _without_dialect(node.op.name)


@functools.cache
def _without_dialect(name: str) -> str:
    """All nodes of an op get the same string, which every table then finds at once."""
    return sys.intern(name.removeprefix("tf."))


def behind_identities(value: Value) -> Value:
    while (node := value.node) and tf_name(node) in ("Identity", "IdentityN"):
        value = node.inputs[node.outputs.index(value)]
    return value


def build_graph(body: Body, outputs: Sequence[Tensor]) -> Graph:
    """The outermost graph, with a TFPull after each input and a TFPush before each output.

    `outputs` name the body's, which control flow and fixed values may have moved to other nodes.
    """

    def marked(op: str, value: Value, tensor: Tensor) -> Value:
        return Node(graph, tf_op(op), [value], {}, [UNTYPED], tensor.node).output

    graph = Graph()
    given = {
        tensor: marked("TFPull", graph.add_input(type, str(tensor)), tensor)
        for tensor, type in body.inputs.items()
    }
    named = zip(_add_nodes(graph, body, given, {}), outputs, strict=True)
    pushed = [marked("TFPush", value, name) for value, name in named]
    graph.set_outputs(pushed, [str(name) for name in outputs])
    return graph


def _region(attr: Any, regions: dict[int, Graph]) -> Any:
    """The attribute with a graph for each body. A function is built once for all its calls."""
    if not isinstance(attr, Body):
        return tuple(_region(body, regions) for body in attr)
    if id(attr) not in regions:
        regions[id(attr)] = graph = Graph()
        given = {tensor: graph.add_input(type) for tensor, type in attr.inputs.items()}
        graph.set_outputs(_add_nodes(graph, attr, given, regions))
    return regions[id(attr)]


def _add_nodes(
    graph: Graph, body: Body, given: dict[Tensor, Value], regions: dict[int, Graph]
) -> list[Value]:
    """Builds the body on the values of its inputs, and gives those of its outputs."""
    order = schedule(body)
    ports_read: dict[str, int] = {}
    results: dict[str, list[Value]] = {}

    def values_of(tensors: list[Tensor]) -> list[Value]:
        values = []
        for tensor in tensors:
            try:
                values.append(given.get(tensor) or results[tensor.node][tensor.port])
            except IndexError:
                has = f"{body.nodes[tensor.node]} has {_outputs(len(results[tensor.node]))}"
                raise InvalidGraphError(f"there is no tensor '{tensor}': {has}") from None
        return values

    for spec in order:
        count = output_count(spec)
        if count is None:
            ports_read = ports_read or _ports_read(body, order)
            count = min(ports_read[spec.name], MAX_ARGUMENTS)
        attrs = spec.attrs
        if spec.op in REGION_ATTRS:
            attrs = attrs | {key: _region(attrs[key], regions) for key in REGION_ATTRS[spec.op]}
        inputs = values_of(spec.inputs)
        node = Node(graph, tf_op(spec.op), inputs, attrs, [UNTYPED] * count, spec.name)
        results[spec.name] = node.outputs
    return values_of(body.outputs)


def _ports_read(body: Body, specs: list[NodeSpec]) -> dict[str, int]:
    """How many outputs each node must have for these nodes and the body's outputs."""
    counts: dict[str, int] = {}
    for tensor in (*body.outputs, *(tensor for spec in specs for tensor in spec.inputs)):
        if tensor not in body.inputs:
            counts[tensor.node] = max(counts.get(tensor.node, 0), tensor.port + 1)
    return counts


def output_count(spec: NodeSpec) -> int | None:
    """None for an op that we do not know."""
    signature = signature_of(spec.op)
    if signature is None:
        return None
    if not signature.has_lists:
        return len(signature.outputs)
    try:
        return sum([argument.length(spec.attrs) for argument in signature.outputs])
    except InvalidGraphError as error:
        raise InvalidGraphError(f"{spec} {error.message}") from error


def _outputs(count: int) -> str:
    return "1 output" if count == 1 else f"{count} outputs"
