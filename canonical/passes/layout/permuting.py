"""Rebuilds an op to work on its inputs as they were before a transpose.

The "source" of a value x under a perm is the tensor for which x = transpose(source, perm).
"""

from __future__ import annotations

from typing import Any

from canonical import ops
from canonical.analysis.axes import (
    PER_AXIS_ATTRIBUTES,
    RESHAPES,
    aligned_inputs,
    perm_after,
    permute,
)
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.axes import Axes, inverse, non_unit_axes, pick

# The source already built for a value under a perm.
Sources = dict[tuple[Value, Axes], Value]


def source_of(b: Builder, x: Value, perm: Axes) -> Value:
    """What x is the transpose of, once broadcasting has given it the full rank."""
    if not non_unit_axes(x.shape):
        transpose = x.produced_by(ops.Transpose)
        return transpose.inputs[0] if transpose else x
    source = permute(b, b.unsqueeze(x, range(len(perm) - x.rank)), inverse(perm))
    if source.data is None or x.rank == len(perm):
        return source
    return b.squeeze(source, range(non_unit_axes(source.shape)[0]))


def sink_transpose(b: Builder, node: Node, perm: Axes, sources: Sources) -> list[Value]:
    """The node's results, computed on the sources of its inputs and transposed afterwards."""
    after = perm_after(node, perm)
    assert after is not None
    for x in aligned_inputs(node):
        if (x, perm) not in sources:
            sources[x, perm] = source_of(b, x, perm)
    inputs = [sources[x, perm] for x in aligned_inputs(node)]
    shapes = [pick(y.shape, inverse(after)) for y in node.outputs]
    if node.op in RESHAPES:
        reshaped = b.reshape_to(inputs[0], shapes[0])
        results = [reshaped or b.reshape(inputs[0], pick(node["shape"], inverse(after)))]
    else:
        results = b.like_all(node, *inputs, **_permuted_attributes(node, perm))
    return [permute(b, b.assume(y, shape), after) for y, shape in zip(results, shapes, strict=True)]


def _permuted_attributes(node: Node, perm: Axes) -> dict[str, Any]:
    attrs: dict[str, Any] = {
        name: pick(node[name], inverse(perm)) for name in PER_AXIS_ATTRIBUTES.get(node.op, ())
    }
    if "axis" in node.attrs:
        attrs["axis"] = perm[node["axis"]]
    if "axes" in node.attrs:
        attrs["axes"] = tuple(sorted(pick(perm, node["axes"])))
    return attrs
