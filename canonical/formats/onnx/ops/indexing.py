"""Ops that read or write at computed positions."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import computed_in
from canonical.formats.onnx.backend import Reads, legalizes, opsets_before, writes
from canonical.formats.onnx.file.model import Tensor
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node, Value
from canonical.ir.types import BOOL, F16, F32, F64, I32, I64
from canonical.rewrite import expand
from canonical.targets import Target

COMBINERS = {"add": ops.Add, "mul": ops.Mul, "min": ops.Minimum, "max": ops.Maximum}


@writes(ops.Gather, reads=Reads.NOTHING)
def gather(g: Scope, node: Node) -> None:
    (x, positions), axis = node.inputs, node["axis"]
    layout = g.layout(x)
    if g.target.needs_opencv_forms and x.rank == 2 and 1 in x.shape:
        # OpenCV 4 gathers from a column, but not always from a row.
        layout = (1 - axis, axis) if x.shape[axis] == 1 else (axis, 1 - axis)
    # The result keeps x's layout, with the axes of the positions in the place of `axis`.
    place = layout.index(axis)
    added = range(axis, axis + positions.rank)
    others = [a if a < axis else a + positions.rank - 1 for a in layout]
    result = (*others[:place], *added, *others[place + 1 :])
    g.emit(node, "Gather", [g.read(x, layout), g.read(positions)], result, axis=place)


@writes(ops.GatherND)
def gather_nd(g: Scope, node: Node) -> None:
    x, positions = node.inputs
    g.emit(node, "GatherND", [g.read(x), g.read_as(positions, I64)])


def _combines(node: Node) -> bool:
    return bool(node["combine"] != "replace")


@legalizes(ops.ScatterND, when=lambda node: _combines(node) and node.output.dtype == F16)
def scatter_in_single_precision(b: Builder, node: Node) -> list[Value]:
    return computed_in(F32, b, node)


def _keeps_extreme(node: Node) -> bool:
    return node["combine"] in ("min", "max")


@legalizes(ops.ScatterND, when=_combines, variants=opsets_before(16))
@legalizes(ops.ScatterND, when=_keeps_extreme, variants=opsets_before(18))
def scatter_one_by_one(b: Builder, node: Node) -> Value:
    x, positions, updates = node.inputs
    count, depth = b.count(positions, range(positions.rank - 1)), b.size(positions, -1)
    rows = b.reshape(positions, [count, 1, depth])
    slices = b.reshape(updates, [count, 1, *b.sizes(updates)[positions.rank - 1 :]])

    def step(index: Value, x: Value) -> list[Value]:
        row = b.gather(rows, index, 0)
        old, new = b.emit(ops.GatherND, x, row), b.gather(slices, index, 0)
        combined = b.emit(COMBINERS[node["combine"]], old, new)
        return [b.emit(ops.ScatterND, x, row, combined, combine="replace")]

    return b.repeat(count, step, [x])[0]


def _combines_by_elements(target: Target) -> bool:
    """ONNX Runtime's ScatterND loses updates at repeated positions when it runs on several
    threads, and TensorRT's cannot combine."""
    return target.has_onnx_operator("ScatterElements")


def _combines_at_coordinates(node: Node) -> bool:
    return _combines(node) and node.inputs[1].shape[1:] != (1,)


@legalizes(ops.ScatterND, when=_combines_at_coordinates, targets=_combines_by_elements)
def scatter_into_rows(b: Builder, node: Node) -> Value:
    """Merges the indexed axes, since the writer's ScatterElements takes only one."""
    x, positions, updates = node.inputs
    sizes, depth = b.sizes(x), positions.shape[-1]
    assert isinstance(depth, int)
    count = b.count(positions, range(positions.rank - 1))
    rows = b.reshape(positions, [count, depth])
    rows, *inner = b.split(rows, 1, [1] * depth)
    for size, column in zip(sizes[1:], inner, strict=False):
        rows = rows * b.scalar(size, rows.dtype) + column
    flat = b.reshape(x, [b.product(sizes[:depth]), *sizes[depth:]])
    flat_updates = b.reshape(updates, [count, *sizes[depth:]])
    return b.reshape(b.like(node, flat, rows, flat_updates), sizes)


@writes(ops.ScatterND)
def scatter_nd(g: Scope, node: Node) -> None:
    x, positions, updates = node.inputs
    rows = g.read_as(positions, I64)
    if not _combines(node) or not _combines_by_elements(g.target):
        reduction = {"reduction": node["combine"]} if _combines(node) else {}
        g.emit(node, "ScatterND", [g.read(x), rows, g.read(updates)], **reduction)
        return
    rows = g.op("Reshape", rows, g.ints([0] + [1] * (x.rank - 1)))
    spread = g.op("Expand", rows, g.op("Shape", g.read(updates)))
    g.emit(node, "ScatterElements", [g.read(x), spread, g.read(updates)], reduction=node["combine"])


@writes(ops.ReverseSequence, reads=Reads.NOTHING)
def reverse_sequence(g: Scope, node: Node) -> None:
    (x, lengths), time, batch = node.inputs, node["axis"], node["batch_axis"]
    # ONNX wants the two axes first, in either order.
    layout = tuple(sorted(g.layout(x), key=lambda axis: axis not in (time, batch)))
    inputs = [g.read(x, layout), g.read_as(lengths, I64)]
    axes = {"time_axis": layout.index(time), "batch_axis": layout.index(batch)}
    g.emit(node, "ReverseSequence", inputs, layout, **axes)


@legalizes(ops.NonZero, when=lambda node: not node.inputs[0].rank)
def scalar_non_zero(b: Builder, node: Node) -> Value:
    return b.slice(b.like(node, b.unsqueeze(node.inputs[0], [0])), 1, 0, 0)


@writes(ops.NonZero)
def non_zero(g: Scope, node: Node) -> None:
    (x,) = node.inputs
    columns = g.op("NonZero", g.read_as(x, F32 if x.dtype == F32 else BOOL))
    g.bind(node.output, g.cast(columns, I64, node["dtype"]), (1, 0))


@writes(ops.Unique, dtypes=(F32, F64, I64), ignores_sign=True)
def unique(g: Scope, node: Node) -> None:
    def find(keys: Tensor) -> list[Tensor]:
        return g.op_all("Unique", [keys], 3, {"sorted": 0})

    (x,) = node.inputs
    elements = keys = g.read(x)
    if x.dtype.kind == "f":  # The kernel cannot order NaN, so each gets a negative key of its own.
        missing = g.op("IsNaN", elements)
        serials = g.op("CumSum", g.op("Cast", missing, to=I64), g.const(0, I64))
        _, _, groups = find(g.op("Where", missing, g.const(0, x.dtype), elements))
        keys = g.op("Where", missing, g.op("Neg", serials), groups)
    _, firsts, places = find(keys)
    g.bind(node.outputs[0], g.op("Gather", elements, firsts))
    g.bind(node.outputs[1], g.cast(places, I64, I32))


# ONNX's OneHot counts negative positions from the end.
legalizes(ops.OneHot)(expand)
