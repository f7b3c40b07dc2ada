"""Turns unrolled cells into sequence ops."""

from __future__ import annotations

from typing import NamedTuple

from canonical import ops
from canonical.analysis.axes import behind_reshapes
from canonical.analysis.patterns.cells import Cell, Layer, is_zero, read_cell
from canonical.analysis.patterns.gates import width
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.graph import Origin
from canonical.rewrite import Pass, Phase, Rewriter, only_with

FuseCells = Pass(
    "FuseCells",
    "Turns the arithmetic of a single cell into an LSTM or GRU op of one step.",
    phases=[Phase.RESTRUCTURE],
    default=False,
)
FuseCellChain = Pass(
    "FuseCellChain",
    "Turns a chain of unrolled cells into one LSTM, GRU or RNN op.",
    phases=[Phase.RECOGNIZE, Phase.FOLD],
    default=lambda target: target.runs_sequences,
)

# How many nodes may lie between a cell's product with x and its h′.
LONGEST_CELL = 24


@FuseCells.rule(ops.Mul, ops.Add)
def fuse_cell(b: Builder, node: Node) -> dict[Value, Value] | None:
    """
    Before: o·tanh(f·c + i·g), or z·h + (1 − z)·n
    After:  lstm(x, h, c), or gru(x, h), of one step

    Each gate is a dense f32 layer with an activation.
    """
    cell = read_cell(node.output)
    if cell is None or cell.op is ops.RNN:
        return None
    # An LSTM treats its sources alike, so any one of the right width can be taken for h.
    fitting = [x for x in cell.sources[1:] if width(x) == width(node.output)]
    last_fitting = fitting[-1] if fitting else None
    h = cell.memory if cell.op is ops.GRU else last_fitting
    inputs = [x for x in cell.sources if x is not h]
    if not inputs or any(x in cell.results for x in inputs):
        return None
    x = b.unsqueeze(b.concat(inputs, 1), [0])
    states = [h, cell.memory] if cell.op is ops.LSTM else [h]
    _, *finals = cell.layer(h).build(b, x, states)
    return dict(zip(cell.results, finals, strict=True))


class Row(NamedTuple):
    """One of the equal `pieces` that an axis of a tensor is cut into."""

    tensor: Value
    axis: int
    pieces: int
    place: int


def read_row(value: Value, places: dict[Value, int]) -> Row | None:
    """The piece that the value is a reshape of. `places` remembers those of each Split."""
    piece = behind_reshapes(value)
    node = piece.produced_by(ops.Split, ops.Slice, ops.Gather)
    if node is None:
        return None
    tensor = node.inputs[0]
    if node.op is ops.Split:
        if piece not in places:
            even = len({output.shape for output in node.outputs}) == 1
            places |= {output: i if even else -1 for i, output in enumerate(node.outputs)}
        row = Row(tensor, node["axis"], len(node.outputs), places[piece])
        return row if row.place >= 0 else None
    if node.op is ops.Gather:
        position = node.inputs[1]
        axis, place = node["axis"], None if position.rank else position.scalar
    else:
        cuts = zip(node["starts"], node["stops"], node["steps"], strict=True)
        axes = [axis for axis, cut in enumerate(cuts) if cut != (None, None, 1)]
        if len(axes) != 1 or piece.shape[axes[0]] != 1 or node["steps"][axes[0]] != 1:
            return None
        axis, place = axes[0], node["starts"][axes[0]] or 0
    count = tensor.shape[axis]
    if isinstance(count, int) and isinstance(place, int) and -count <= place < count:
        return Row(tensor, axis, count, place % count)
    return None


class _Chain:
    """Cells that each hand their state to the next, and read the next row of the same tensors."""

    def __init__(self, cell: Cell, h: Value | None, rows: list[Row], origin: Origin) -> None:
        self.cells, self.h, self.rows, self.origin = [cell], h, rows, origin
        self.stride = 0
        self.layer: Layer | None = None

    def extend(self, cell: Cell, rows: list[Row]) -> bool:
        first, (h, *c) = self.cells[0], self.cells[-1].results
        if cell.op is not first.op or cell.memory not in (None, *(c or [h])):
            return False
        stride = self.stride or rows[0].place - self.rows[0].place
        expected = [row._replace(place=row.place + stride * len(self.cells)) for row in self.rows]
        if abs(stride) != 1 or rows != expected or width(h) != width(cell.results[0]):
            return False
        layer, known = cell.layer(h), self.layer or first.layer(self.h)
        # A first cell whose state is zero does not show the recurrent weights.
        if self.layer is None and self.h not in first.sources:
            known = known._replace(recurrent=layer.recurrent)
        if not layer.equals(known):
            return False
        self.cells.append(cell)
        self.stride, self.layer = stride, layer
        return True

    def replacements(self, b: Builder, moved: dict[Value, Value]) -> dict[Value, Value]:
        assert self.layer is not None
        first, last, steps = self.cells[0], self.cells[-1], len(self.cells)
        parts = []
        sources = [x for x in first.sources if x is not self.h]
        for source, row in zip(sources, self.rows, strict=True):
            start = row.place if self.stride > 0 else row.place - steps + 1
            tensor = moved.get(row.tensor, row.tensor)
            whole = _as_sequence(b, row._replace(tensor=tensor), width(source))
            parts.append(b.slice(whole, 0, start, start + steps))
        states = [self.h, first.memory] if first.op is ops.LSTM else [self.h]
        initial = [state and moved.get(state, state) for state in states]
        y, _, *c = self.layer.build(b, b.concat(parts, 2), initial, backward=self.stride < 0)
        pieces = [b.squeeze(piece, [0]) for piece in b.split(y, 0, [1] * steps)]
        if self.stride < 0:
            pieces.reverse()
        outputs = [cell.results[0] for cell in self.cells] + last.results[1:]
        return dict(zip(outputs, pieces + c, strict=True))


def _as_sequence(b: Builder, row: Row, depth: int) -> Value:
    tensor, axis = row.tensor, row.axis
    if tensor.shape[axis] != row.pieces:
        sizes = b.sizes(tensor)
        tensor = b.reshape(tensor, [*sizes[:axis], row.pieces, -1, *sizes[axis + 1 :]])
    return b.reshape(b.move_axis(tensor, axis, 0), [row.pieces, -1, depth])


@FuseCellChain.sweep
@only_with(ops.MatMul)
def fuse_chains(b: Rewriter) -> None:
    """
    Before: cell(x[2], cell(x[1], cell(x[0], h)))
    After:  sequence(x, h)

    All the cells have the same weights.
    """
    places: dict[Value, int] = {}
    chains: list[_Chain] = []
    open_ends: dict[Value, _Chain] = {}
    for node in _near_rows(b.graph.nodes, places):
        if (cell := read_cell(node.output)) is None:
            continue
        read = {source: read_row(source, places) for source in cell.sources}
        rows = [row for row in read.values() if row]
        others = [source for source, row in read.items() if row is None]
        if not rows or len(others) > 1:
            continue
        h = others[0] if others else None
        if cell.op is ops.GRU and h is not _unless_zero(cell.memory):
            continue
        if h in open_ends and open_ends[h].extend(cell, rows):
            open_ends[node.output] = open_ends.pop(h)
        else:
            chains.append(_Chain(cell, h, rows, node.origin))
            open_ends[node.output] = chains[-1]
    moved: dict[Value, Value] = {}
    for chain in chains:
        if chain.layer is not None:
            b.origin = chain.origin
            replacements = chain.replacements(b, moved)
            moved |= replacements
            b.replace(replacements)


def _unless_zero(state: Value | None) -> Value | None:
    return None if state is None or is_zero(state) else state


def _near_rows(nodes: list[Node], places: dict[Value, int]) -> list[Node]:
    """The nodes a few steps behind a product with a row: the only ones that may end a cell."""

    def multiplies_a_row(node: Node) -> bool:
        joined = node.inputs[0].produced_by(ops.Concat)
        return any(read_row(x, places) for x in (joined.inputs if joined else node.inputs[:1]))

    products = [node for node in nodes if node.op is ops.MatMul and multiplies_a_row(node)]
    if len(products) < 2:
        return []
    distances: dict[Node | None, int] = dict.fromkeys(products, 0)
    for node in nodes:
        of_inputs = [distances.get(x.node, LONGEST_CELL) for x in node.inputs]
        nearest = min(of_inputs, default=LONGEST_CELL)
        if nearest < LONGEST_CELL:
            distances.setdefault(node, nearest + 1)
    return [node for node in nodes if node in distances]


@FuseCellChain.rule(ops.Reshape, ops.Squeeze, ops.Gather)
def read_final_state(b: Builder, node: Node) -> Value | None:
    """
    Before: y, h = sequence(x); y[−1]
    After:  h

    No other step of y is read.
    """
    piece = behind_reshapes(node.output).node
    y = behind_reshapes(piece.inputs[0]) if piece and piece.inputs else None
    layer = y and y.produced_by(ops.LSTM, ops.GRU, ops.RNN)
    if not (piece and layer and y is layer.output and node.output.shape == y.shape[2:]):
        return None
    assert issubclass(layer.op, ops.Recurrent)
    row, (backward, *others) = read_row(node.output, {}), layer["reverse"]
    if others or len(layer.inputs) > 1 + layer.op.parameters:
        return None
    if not row or row.axis != 0 or row.pieces != y.shape[0]:
        return None
    if row.place != (0 if backward else row.pieces - 1):
        return None
    alone = sum(bool(output.users) for output in piece.outputs) == 1
    return b.squeeze(layer.outputs[1], [0]) if alone else None
