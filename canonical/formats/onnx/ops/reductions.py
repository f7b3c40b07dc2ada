"""Ops that combine or rank the elements along axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import computed_in
from canonical.formats.legalizations.long_sums import is_long_sum
from canonical.formats.onnx.backend import (
    COMMON,
    ORDERED,
    REAL,
    SINGLE,
    Reads,
    for_onnx_runtime,
    legalizes,
    writes,
)
from canonical.formats.onnx.file.model import Tensor
from canonical.formats.onnx.layouts import Form, Layout, order_of, without_axes
from canonical.formats.onnx.ops.pooling import has_global_pool
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node, Value
from canonical.ir.axes import pick
from canonical.ir.types import F16, F32, F64, I32, I64, highest, lowest


def _reduced(g: Scope, kind: str, x: Tensor, places: Sequence[int], keep_dims: bool) -> Tensor:
    if kind == "ReduceSum" or g.opset >= 18:  # There the axes are an input.
        return g.op(kind, x, g.ints(places), keepdims=keep_dims)
    return g.op(kind, x, axes=places, keepdims=keep_dims)


def _reduced_as(g: Scope, node: Node, x: Tensor, places: Sequence[int]) -> Tensor:
    """OpenCV 4 is wrong over three axes, unless the first is short, so it gets two at a time."""
    held = pick(node.inputs[0].shape, g.layout(node.inputs[0]))
    if g.target.avoids_opencv_faults and len(places) < len(held):
        while len(places) > (3 if held[places[0]] in (1, 2) else 2):
            x, places = _reduced(g, node.op.name, x, places[-2:], node["keep_dims"]), places[:-2]
    return _reduced(g, node.op.name, x, places, node["keep_dims"])


def _placed(g: Scope, node: Node) -> tuple[Tensor, list[int], Layout]:
    """The input as it lies, the places of the reduced axes there, and the result's layout."""
    x, axes = node.inputs[0], node["axes"]
    layout = g.layout(x)
    left = layout if node["keep_dims"] else without_axes(layout, axes)
    return g.read(x, layout), sorted(map(layout.index, axes)), left


@legalizes(
    *(ops.ReduceSum, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin, ops.ReduceMean),
    when=lambda node: 0 in pick(node.inputs[0].shape, node["axes"]),
)
def reduce_nothing(b: Builder, node: Node) -> Value:
    """Runtimes disagree about the result, or fail."""
    (x,), axes = node.inputs, node["axes"]
    with np.errstate(invalid="ignore"):
        neutral = node.op.run(np.empty(0, x.dtype), axes=(0,), keep_dims=False)
    sizes = [1 if axis in axes else size for axis, size in enumerate(b.sizes(x))]
    result = b.full(sizes, neutral, x.dtype)
    return result if node["keep_dims"] else b.squeeze(result, axes)


def reduce(g: Scope, node: Node) -> None:
    x, places, layout = _placed(g, node)
    g.bind(node.output, _reduced_as(g, node, x, places), layout)


writes(ops.ReduceSum, ops.ReduceProd, dtypes=COMMON, reads=Reads.ANY, ignores_sign=True)(reduce)


@writes(ops.ReduceMax, ops.ReduceMin, dtypes=ORDERED, reads=Reads.ANY)
def reduce_extreme(g: Scope, node: Node) -> None:
    x, places, layout = _placed(g, node)
    result = _reduced_as(g, node, x, places)
    if node.output.dtype.kind == "f" and g.target.guards_extremes:
        # ONNX Runtime skips some NaNs. Clipping to the sum of magnitudes brings them back, and
        # changes no other result.
        bound = _reduced(g, "ReduceL1", x, places, node["keep_dims"])
        if node.op is ops.ReduceMax:
            result = g.op("Min", result, bound)
        else:
            result = g.op("Max", result, g.op("Neg", bound))
    g.bind(node.output, result, layout)


@legalizes(ops.ReduceAny, ops.ReduceAll)
def count_truths(b: Builder, node: Node) -> Value:
    """In floats, which every runtime can sum. Rounding never takes such a count back to 0."""
    ones = b.cast(node.inputs[0], F32)
    if node.op is ops.ReduceAny:
        return b.less(0.5, b.emit(ops.ReduceSum, ones, **node.attributes))
    return b.less(b.emit(ops.ReduceSum, 1 - ones, **node.attributes), 0.5)


@legalizes(ops.ReduceSum, ops.ReduceMean, when=is_long_sum, targets=for_onnx_runtime)
def sum_in_double_precision(b: Builder, node: Node) -> list[Value]:
    return computed_in(F64, b, node)


def _may_average_nothing(node: Node) -> bool:
    """ONNX Runtime's mean of nothing is 0. Images are taken to have pixels."""
    x, axes = node.inputs[0], node["axes"]
    dims = [x.shape[axis] for axis in axes]
    over_image = x.rank > 3 and axes == tuple(range(1, x.rank - 1))
    return not (over_image or all(isinstance(dim, int) for dim in dims))


@legalizes(ops.ReduceMean, when=_may_average_nothing)
def divide_sum(b: Builder, node: Node) -> Value | list[Value]:
    (x,) = node.inputs
    if x.dtype == F16:  # The sum or the count might overflow.
        return computed_in(F32, b, node)
    count = b.scalar(b.count(x, node["axes"]), x.dtype)
    return b.emit(ops.ReduceSum, x, **node.attributes) / count


@writes(ops.ReduceMean, dtypes=REAL, reads=Reads.ANY)
def mean(g: Scope, node: Node) -> None:
    x, y = node.inputs[0], node.output
    tensor, places, layout = _placed(g, node)
    is_pool = x.rank > 3 and places == list(range(2, x.rank)) and has_global_pool(g, x)
    if is_pool and x.dtype in SINGLE:
        shape = pick(y.shape, layout)[:2] + (1,) * len(places)
        g.forms[y] = [Form(g.op("GlobalAveragePool", tensor), order_of(y.shape, layout), shape)]
    else:
        reduce(g, node)


def _nan_fills_axis(x: Value, axis: int) -> bool:
    """Whether x comes from an op that spreads a NaN in its input all along the axis."""
    if activation := x.produced_by(ops.Relu, ops.Clamp, ops.Sigmoid, ops.Tanh):
        x = activation.inputs[0]
    if softmax := x.produced_by(ops.Softmax, ops.LogSoftmax):
        return bool(softmax["axis"] == axis)
    layer = x.produced_by(ops.MatMul, ops.Conv)
    if layer is None or layer.attrs.get("groups", 1) > 1:
        return False
    return axis == x.rank - 1 and all(factor.data is not None for factor in layer.inputs[1:])


@writes(ops.ArgMax, ops.ArgMin, dtypes=ORDERED, reads=Reads.NOTHING)
def arg_extreme(g: Scope, node: Node) -> None:
    x, axis = node.inputs[0], node["axis"]
    layout = g.layout(x)
    tensor = g.read(x, layout)
    if x.dtype.kind == "f" and g.target.guards_extremes and not _nan_fills_axis(x, axis):
        # In ONNX Runtime a leading NaN wins.
        loser = lowest(x.dtype) if node.op is ops.ArgMax else highest(x.dtype)
        tensor = g.op("Where", g.op("IsNaN", tensor), g.const(loser, x.dtype), tensor)
    found = g.op(node.op.name, tensor, axis=layout.index(axis), keepdims=0)
    g.bind(node.output, g.cast(found, I64, node["dtype"]), without_axes(layout, [axis]))


@writes(ops.CumSum, dtypes=set(COMMON) - {F16}, reads=Reads.ANY, ignores_sign=True)
def running_sum(g: Scope, node: Node) -> None:
    layout = g.choose_layout(node)
    inputs = [g.read(node.inputs[0], layout), g.const(layout.index(node["axis"]), I64)]
    g.emit(node, "CumSum", inputs, layout, exclusive=node["exclusive"], reverse=node["reverse"])


@writes(ops.TopK, dtypes=COMMON)
def top_k(g: Scope, node: Node) -> None:
    values, positions = g.op_all("TopK", [g.read(node.inputs[0]), g.sizes([node["k"]])], 2, {})
    g.bind(node.outputs[0], values)
    g.bind(node.outputs[1], g.cast(positions, I64, I32))
