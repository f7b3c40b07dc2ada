"""Ops that combine or rank the elements along axes."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.flatbuffer.ranks import along
from canonical.formats.flatbuffer.registry import (
    COMPARABLE,
    MOST_AXES,
    NUMERIC,
    WORDS,
    adapts,
    writes,
)
from canonical.formats.flatbuffer.schema import TENSOR_TYPES
from canonical.formats.flatbuffer.writer import Port, Writer
from canonical.ir import Node, OpKind, Value
from canonical.ir.types import BOOL, I8, I32, U8

_REDUCERS: dict[OpKind, str] = {
    ops.ReduceAll: "REDUCE_ALL",
    ops.ReduceAny: "REDUCE_ANY",
    ops.ReduceMax: "REDUCE_MAX",
    ops.ReduceMean: "MEAN",
    ops.ReduceMin: "REDUCE_MIN",
    ops.ReduceProd: "REDUCE_PROD",
    ops.ReduceSum: "SUM",
}


@writes(*_REDUCERS, dtypes=NUMERIC | {BOOL}, rank=MOST_AXES)
def reduce(w: Writer, node: Node) -> None:
    inputs: list[Port] = [*node.inputs, w.constant(node["axes"])]
    w.emit(_REDUCERS[node.op], inputs, node.outputs, keep_dims=node["keep_dims"])


@adapts(*_REDUCERS)
def reduce_axis_by_axis(b: Builder, node: Node) -> Value:
    (x,), axes = node.inputs, node["axes"]
    for axis in axes:
        x = along(b, x, axis, lambda rows: b.reduce(node.op, rows, [1], keep_dims=True))
    return x if node["keep_dims"] else b.squeeze(x, axes)


@writes(ops.ArgMax, ops.ArgMin, dtypes=WORDS | {I8, U8})
def position_of_extreme(w: Writer, node: Node) -> None:
    builtin = "ARG_MAX" if node.op is ops.ArgMax else "ARG_MIN"
    inputs: list[Port] = [*node.inputs, w.constant(node["axis"])]
    w.emit(builtin, inputs, node.outputs, output_type=TENSOR_TYPES[node["dtype"]])


@adapts(ops.ArgMax, ops.ArgMin)
def first_equal_to_extreme(b: Builder, node: Node) -> Value:
    (x,), reducer = node.inputs, ops.ReduceMax if node.op is ops.ArgMax else ops.ReduceMin
    hits = b.equal(x, b.reduce(reducer, x, [node["axis"]], keep_dims=True))
    return b.emit(ops.ArgMax, b.cast(hits, I32), **node.attributes)


@writes(ops.CumSum, dtypes=NUMERIC)
def cumulative_sum(w: Writer, node: Node) -> None:
    inputs: list[Port] = [*node.inputs, w.constant(node["axis"])]
    w.emit("CUMSUM", inputs, node.outputs, exclusive=node["exclusive"], reverse=node["reverse"])


@writes(ops.TopK, dtypes=COMPARABLE)
def top_k(w: Writer, node: Node) -> None:
    w.emit("TOPK_V2", [*node.inputs, w.size(node["k"])], node.outputs)
