"""Where an op puts the batch's axis, if only its first input has one.

A rule takes the node and the axis in that input. It gives the axis in the results, or None if
the op would mix samples.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from canonical import ops
from canonical.ir import Node, OpKind

AxisRule: TypeAlias = Callable[[Node, int], int | None]


def _image_by_image(node: Node, axis: int) -> int | None:
    return 0 if axis == 0 else None


def _element_by_element(node: Node, axis: int) -> int | None:
    return axis


def _transposed(node: Node, axis: int) -> int | None:
    return int(node["perm"].index(axis))


def _enlarged(node: Node, axis: int) -> int | None:
    x, y = node.inputs[0], node.output
    own = axis + y.rank - x.rank
    return own if x.shape[axis] == y.shape[own] else None


def _sliced(node: Node, axis: int) -> int | None:
    is_forward_to_the_end = node["steps"][axis] == 1 and node["stops"][axis] is None
    return _enlarged(node, axis) if is_forward_to_the_end else None


def _beside_new_axis(node: Node, axis: int) -> int | None:
    return axis + 1 if node["axis"] <= axis else axis


def _beside_axis(node: Node, axis: int) -> int | None:
    """The op works along one axis, in whose place it may put none or several."""
    if axis == node["axis"]:
        return None
    return axis if axis < node["axis"] else axis + node.output.rank - node.inputs[0].rank


def _before_last_axis(node: Node, axis: int) -> int | None:
    return axis if axis < node.inputs[0].rank - 1 else None


def _beside_axes(node: Node, axis: int) -> int | None:
    if axis in node["axes"]:
        return None
    drops_axes = node.output.rank < node.inputs[0].rank
    return axis - sum(a < axis for a in node["axes"]) if drops_axes else axis


_OPS_BY_RULE: dict[AxisRule, tuple[OpKind, ...]] = {
    _image_by_image: (
        *(ops.Conv, ops.ConvTranspose, ops.MaxPool, ops.AvgPool, ops.Resize, ops.LocalResponseNorm),
        *(ops.DepthToSpace, ops.SpaceToDepth, ops.SpaceToBatch, ops.BatchToSpace),
    ),
    _element_by_element: (ops.Lookup,),
    _transposed: (ops.Transpose,),
    _enlarged: (ops.Pad, ops.MirrorPad, ops.Tile, ops.Broadcast),
    _sliced: (ops.Slice,),
    _beside_new_axis: (ops.OneHot,),
    _beside_axis: (
        *(ops.Softmax, ops.LogSoftmax, ops.CumSum, ops.Split),
        *(ops.ArgMax, ops.ArgMin, ops.Gather),
    ),
    _before_last_axis: (ops.TopK,),
    _beside_axes: (
        *(ops.ReduceAll, ops.ReduceAny, ops.ReduceMax, ops.ReduceMin),
        *(ops.ReduceMean, ops.ReduceProd, ops.ReduceSum, ops.L2Normalize),
    ),
}
AXIS_RULES: dict[OpKind, AxisRule] = {
    op: rule for rule, kinds in _OPS_BY_RULE.items() for op in kinds
}
