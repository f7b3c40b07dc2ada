"""Ops on too many axes, or on none. Reshapes are left around them, and cancel in pairs."""

from __future__ import annotations

from canonical import ops
from canonical.formats.tflite.ops.elementwise import in_fewer_axes
from canonical.formats.tflite.ops.layout import (
    broadcast_axis_by_axis,
    concat_in_three_axes,
    pad_axis_by_axis,
    transpose_in_fewer_axes,
)
from canonical.formats.tflite.ops.linear import simplify_matmul
from canonical.formats.tflite.ops.reductions import reduce_axis_by_axis
from canonical.formats.tflite.ops.slicing import slice_axis_by_axis
from canonical.formats.tflite.ranks import (
    along,
    around,
    before_reshapes,
    broadcast_sizes,
    merged,
    restored,
)
from canonical.formats.tflite.tailoring.substitutes.table import substitutes
from canonical.ir import OPS, Node, OpKind, Trait, Value
from canonical.rewrite import Replacement, Rewriter
from canonical.rewrite.passes import Rule

# Every runtime has its kernels for this many.
MAX_AXES = 4

_ELEMENTWISE = [op for op in OPS.values() if Trait.ELEMENTWISE in op.traits]
_REDUCTIONS = [op for op in OPS.values() if issubclass(op, ops.Reduce)]
_RESHAPES = (ops.Reshape, ops.Squeeze, ops.Unsqueeze)


def _has_many_axes(node: Node) -> bool:
    return any(x.rank > MAX_AXES for x in (*node.inputs, *node.outputs))


def _with_many_axes(rewrite: Rule, *kinds: OpKind) -> None:
    substitutes(*kinds)(lambda b, node: rewrite(b, node) if _has_many_axes(node) else None)


@substitutes(*_RESHAPES)
def merge_reshapes(b: Rewriter, node: Node) -> Value | None:
    source, shape = before_reshapes(node.inputs[0]), node.output.static_shape
    return None if source is node.inputs[0] or shape is None else b.reshape(source, shape)


def _elementwise(b: Rewriter, node: Node) -> Value:
    return in_fewer_axes(b, node, MAX_AXES)


def _transpose(b: Rewriter, node: Node) -> Value:
    return transpose_in_fewer_axes(b, node, MAX_AXES)


def _along_its_axis(b: Rewriter, node: Node) -> Value:
    return along(b, node.inputs[0], node["axis"], lambda rows: b.like(node, rows, axis=1))


def _split(b: Rewriter, node: Node) -> list[Value]:
    (x,), axis = node.inputs, node["axis"]
    return [restored(b, y, x, axis) for y in b.like_all(node, around(b, x, axis), axis=1)]


def _product(b: Rewriter, node: Node) -> Replacement:
    x, y = node.inputs[:2]
    if y.rank > 2 or node["transpose_x"]:
        return simplify_matmul(b, node)
    rows = b.like(node, merged(b, x, [range(x.rank - 1), [x.rank - 1]]))
    return b.reshape(rows, [*b.sizes(x)[:-1], b.size(rows, 1)])


_with_many_axes(_elementwise, *_ELEMENTWISE)
_with_many_axes(_transpose, ops.Transpose)
_with_many_axes(_along_its_axis, ops.Softmax, ops.CumSum)
_with_many_axes(_split, ops.Split)
_with_many_axes(_product, ops.MatMul)
_with_many_axes(broadcast_axis_by_axis, ops.Broadcast)
_with_many_axes(concat_in_three_axes, ops.Concat)
_with_many_axes(pad_axis_by_axis, ops.Pad, ops.MirrorPad)
_with_many_axes(reduce_axis_by_axis, *_REDUCTIONS)
_with_many_axes(slice_axis_by_axis, ops.Slice)


def _is_reshaped_to_a_scalar(x: Value) -> bool:
    return not x.rank and before_reshapes(x).rank > 0


@substitutes(*_REDUCTIONS)
def reduce_to_a_vector(b: Rewriter, node: Node) -> Value | None:
    return None if node.output.rank else b.reshape(b.like(node, keep_dims=True), [])


@substitutes(*_ELEMENTWISE)
def read_vectors_for_scalars(b: Rewriter, node: Node) -> Value | None:
    if not any(map(_is_reshaped_to_a_scalar, node.inputs)):
        return None
    ones = [1] * max(node.output.rank, 1)
    inputs = [b.reshape(x, ones) if _is_reshaped_to_a_scalar(x) else x for x in node.inputs]
    return b.reshape(b.like(node, *inputs), broadcast_sizes(b, node.inputs))
