"""Addition, which takes in a scaling of the channels before it."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.formats.onnx.layouts import Layout
from canonical.formats.onnx.registry import SINGLE, WIDE, Reads, writes
from canonical.formats.onnx.scope import Scope
from canonical.formats.onnx.writers.elementwise import elementwise
from canonical.ir import Array, Node, Value

# Some providers reject an epsilon of 0. With this one the divisor is exactly 1 in any precision.
EPSILON = 2.0**-10


@writes(ops.Add, dtypes=WIDE, reads=Reads.ANY)
def add(g: Scope, node: Node) -> None:
    if not _write_batch_norm(g, node):
        elementwise(g, node, "Add")


def _write_batch_norm(g: Scope, node: Node) -> bool:
    """x·scale + shift on channels that lie second, which ONNX Runtime can then keep blocked."""
    scaled, shift = _constant_last(node)
    product = scaled.produced_only_for_me(ops.Mul)
    if product is None or shift.data is None or scaled.rank < 3 or scaled.dtype not in SINGLE:
        return False
    (x, scale), layout = _constant_last(product), g.layout(scaled)
    if x.shape != node.output.shape or scale.scalar is not None:
        return False
    vectors = [_per_channel(factor, x, layout) for factor in (scale, shift)]
    if vectors[0] is None or vectors[1] is None:
        return False
    vectors += [np.full_like(vectors[0], number) for number in (0, 1 - EPSILON)]
    inputs = [g.read(x, layout), *map(g.const, vectors)]
    g.emit(node, "BatchNormalization", inputs, layout, epsilon=EPSILON)
    return True


def _constant_last(node: Node) -> tuple[Value, Value]:
    first, second = node.inputs
    return (first, second) if first.data is None else (second, first)


def _per_channel(factor: Value, x: Value, layout: Layout) -> Array | None:
    channels, axis = x.shape[layout[1]], layout[1] - x.rank
    if factor.data is None or not isinstance(channels, int):
        return None
    length = factor.shape[axis] if factor.rank >= -axis else 1
    return np.broadcast_to(factor.data.ravel(), channels) if factor.data.size == length else None
