"""Finds the floats that may hold a mask, such as −10³⁰ or −∞."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from canonical import ops
from canonical.formats.tflite.promotion import Bitcast
from canonical.ir import Graph, Node, Value
from canonical.ir.types import compact
from canonical.ops.linear import LAYERS

# A constant beyond this is a mask. Kernels first fail at about 10²⁶.
MAX_MODERATE = 1e15

_BOUNDED = (ops.Sigmoid, ops.Tanh, ops.Softmax, ops.Sin, ops.Cos, ops.Sign, ops.L2Normalize)
_UNBOUNDED = (ops.Log, ops.Exp, ops.Pow, ops.Custom, Bitcast)


def possibly_masked(graph: Graph) -> set[Value]:
    """The values, in regions too, that a huge constant reaches, or anything else unbounded.

    Only a constant is followed through a convolution or matrix product. What is fed to a layer is
    taken to be data, or every activation of every network would count.
    """
    flows: dict[Value, list[Value]] = defaultdict(list)
    flows_outside_layers: dict[Value, list[Value]] = defaultdict(list)
    constants, unbounded = [], list(graph.inputs)
    for node in graph.all_nodes():
        if node.op is ops.Const and _is_huge(node.output):
            constants.append(node.output)
        if _is_unbounded(node):
            unbounded += node.outputs
        for source, result in _flows(node):
            flows[source].append(result)
            if node.op not in LAYERS or source in node.inputs[2:]:
                flows_outside_layers[source].append(result)
    return _floats_reached(constants, flows) | _floats_reached(unbounded, flows_outside_layers)


def _is_huge(constant: Value) -> bool:
    if constant.data is None or constant.dtype.kind != "f":
        return False
    data = compact(constant.data)  # np.abs would copy all the weights.
    return max(float(data.max(initial=0)), -float(data.min(initial=0))) > MAX_MODERATE


def _is_unbounded(node: Node) -> bool:
    """Whether moderate inputs can give a huge result."""
    if node.op is ops.Div:
        divisor = node.inputs[1].data
        return divisor is None or not compact(divisor).all()
    return node.op in _UNBOUNDED


def _is_bounded(node: Node) -> bool:
    """Whether huge inputs give a moderate result."""
    if node.op is ops.Clamp:
        return math.isfinite(node["high"] - node["low"])
    return node.op in _BOUNDED


def _flows(node: Node) -> Iterator[tuple[Value, Value]]:
    """Each value whose magnitude can pass through the node, with the value that it reaches."""
    if node.op is ops.If:
        for branch in node["then"], node["otherwise"]:
            yield from zip(node.inputs[1:], branch.inputs, strict=True)
            yield from zip(branch.outputs, node.outputs, strict=True)
    elif node.op is ops.While:
        body = node["body"]
        for readers in body.inputs, node["condition"].inputs, node.outputs:
            yield from zip(node.inputs, readers, strict=False)
            yield from zip(body.outputs, readers, strict=False)
    elif not _is_bounded(node):
        yield from ((x, y) for x in node.inputs for y in node.outputs)


def _floats_reached(sources: Iterable[Value], flows: dict[Value, list[Value]]) -> set[Value]:
    reached, pending = set(), list(sources)
    while pending:
        x = pending.pop()
        if x.dtype.kind == "f" and x not in reached:
            reached.add(x)
            pending += flows[x]
    return reached
