"""Ops that read or write at computed positions."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.onnx.registry import Reads, computed_in, detour, writes
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node, Value
from canonical.ir.types import BOOL, F16, F32, F64, I32, I64
from canonical.rewrite import expand

# The first opset in which ScatterND has each reduction.
REDUCTIONS = {"replace": 13, "add": 16, "mul": 16, "min": 18, "max": 18}
COMBINERS = {"add": ops.Add, "mul": ops.Mul, "min": ops.Minimum, "max": ops.Maximum}


@writes(ops.Gather, reads=Reads.NOTHING)
def gather(g: Scope, node: Node) -> None:
    (x, positions), axis = node.inputs, node["axis"]
    layout = g.layout(x)
    place, added = layout.index(axis), range(axis, axis + positions.rank)
    others = [a if a < axis else a + positions.rank - 1 for a in layout]
    result = (*others[:place], *added, *others[place + 1 :])
    g.emit(node, "Gather", [g.read(x, layout), g.read(positions)], result, axis=place)


@writes(ops.GatherND)
def gather_nd(g: Scope, node: Node) -> None:
    x, positions = node.inputs
    g.emit(node, "GatherND", [g.read(x), g.read_as(positions, I64)])


@detour(
    ops.ScatterND, when=lambda node, _: node["combine"] != "replace" and node.output.dtype == F16
)
def scatter_in_single_precision(b: Builder, node: Node) -> list[Value]:
    return computed_in(F32, b, node)


@detour(ops.ScatterND, when=lambda node, opset: opset < REDUCTIONS[node["combine"]])
def scatter_one_by_one(b: Builder, node: Node) -> Value:
    x, positions, updates = node.inputs
    count, depth = b.count(positions, range(positions.rank - 1)), b.size(positions, -1)
    rows = b.reshape(positions, [count, 1, depth])
    slices = b.reshape(updates, [count, 1, *b.sizes(updates)[positions.rank - 1 :]])

    def step(turn: Value, x: Value) -> list[Value]:
        row = b.gather(rows, turn, 0)
        old, new = b.emit(ops.GatherND, x, row), b.gather(slices, turn, 0)
        combined = b.emit(COMBINERS[node["combine"]], old, new)
        return [turn + 1, b.emit(ops.ScatterND, x, row, combined, combine="replace")]

    return b.loop(lambda turn, _: b.less(turn, count), step, [b.scalar(0), x])[1]


@writes(ops.ScatterND)
def scatter_nd(g: Scope, node: Node) -> None:
    x, positions, updates = node.inputs
    reduction = {} if node["combine"] == "replace" else {"reduction": node["combine"]}
    g.emit(node, "ScatterND", [g.read(x), g.read_as(positions, I64), g.read(updates)], **reduction)


@writes(ops.ReverseSequence, reads=Reads.NOTHING)
def reverse_sequence(g: Scope, node: Node) -> None:
    (x, lengths), time, batch = node.inputs, node["axis"], node["batch_axis"]
    # ONNX wants the two axes first, in either order.
    layout = tuple(sorted(g.layout(x), key=lambda axis: axis not in (time, batch)))
    inputs = [g.read(x, layout), g.read_as(lengths, I64)]
    axes = {"time_axis": layout.index(time), "batch_axis": layout.index(batch)}
    g.emit(node, "ReverseSequence", inputs, layout, **axes)


@detour(ops.NonZero, when=lambda node, opset: not node.inputs[0].rank)
def scalar_non_zero(b: Builder, node: Node) -> Value:
    return b.slice(b.like(node, b.unsqueeze(node.inputs[0], [0])), 1, 0, 0)


@writes(ops.NonZero)
def non_zero(g: Scope, node: Node) -> None:
    columns = g.op("NonZero", g.read_as(node.inputs[0], BOOL))
    g.bind(node.output, g.cast(columns, I64, node["dtype"]), (1, 0))


@writes(ops.Unique, dtypes=(F32, F64, I64), ignores_sign=True)
def unique(g: Scope, node: Node) -> None:
    distinct, _, places = g.op_all("Unique", [g.read(node.inputs[0])], 3, {"sorted": 0})
    g.bind(node.outputs[0], distinct)
    g.bind(node.outputs[1], g.cast(places, I64, I32))


# ONNX's OneHot counts negative positions from the end.
detour(ops.OneHot, when=lambda node, opset: True)(expand)
