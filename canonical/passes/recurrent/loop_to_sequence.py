"""Turns a loop over time into sequence ops."""

from __future__ import annotations

from typing import NamedTuple

from canonical import ops
from canonical.analysis.axes import behind_reshapes
from canonical.analysis.patterns.cells import Cell, is_zero, read_cell
from canonical.analysis.patterns.gates import width
from canonical.analysis.trip_counts import CountedLoop
from canonical.builder import Builder
from canonical.ir import Array, Dim, Node, Trait, Value, as_dim
from canonical.ir.dims import never_negative
from canonical.rewrite import Pass, Phase

FuseLoopToSequence = Pass(
    "FuseLoopToSequence",
    "Turns a loop that runs LSTM, GRU or RNN cells over time into one op for each cell.",
    phases=[Phase.RECOGNIZE, Phase.FOLD],
)


@FuseLoopToSequence.rule(ops.While)
def fuse_loop(b: Builder, node: Node) -> dict[Value, Value] | None:
    """
    Before: for t in range(T): h = cell(x[t], h); y[t] = h
    After:  y, h = sequence(x, h)

    The weights are constant f32. Cells may be stacked, and an LSTM may project its h if that starts
    at zero. A mask must compare t with the samples' lengths.
    """
    if ops.MatMul not in node["body"].ops:
        return None
    loop = CountedLoop(b, node)
    return _Fusion(b, loop).results() if loop.bounds else None


class _Recurrence(NamedTuple):
    cell: Cell
    # Where the loop keeps h, and for an LSTM c.
    places: list[int]
    projection: Array | None


class _Fusion:
    def __init__(self, b: Builder, loop: CountedLoop) -> None:
        self._b, self._loop = b, loop
        # Inside the loop, the lengths that its masks compare with.
        self._masks: set[Value] = set()
        self._lengths: Value | None = None
        self._steps: Value | None = None
        # For a matrix in the body, its values at all steps; and for a cell's result, its last.
        self._sequences: dict[Value, Value] = {}
        self._finals: dict[Value, Value] = {}
        self._zero_padded: set[Value] = set()

    def results(self) -> dict[Value, Value] | None:
        loop = self._loop
        updates = [self._unmasked(result) for result in loop.body.outputs]
        found = [self._recurrence(place, updates) for place in range(len(updates))]
        recurrences = {one.cell.results[0]: one for one in found if one}
        if not recurrences or not self._find_steps():
            return None
        for one in recurrences.values():
            for place in one.places:
                if updates[place][1] is not (loop.state[place] if self._masks else None):
                    return None
        for node in loop.body.nodes:
            if node.output in recurrences:
                self._run_cell(recurrences[node.output])
            elif (sequence := self._at_all_steps(node)) is not None:
                self._sequences[node.output] = sequence
        replacements = {}
        for place, output in enumerate(loop.node.outputs):
            if output.users:
                if (result := self._result(place)) is None or not output.type.admits(result.type):
                    return None
                replacements[output] = result
        return replacements

    # Reading the loop

    def _unmasked(self, value: Value) -> tuple[Value, Value | None]:
        """The value for a row that still runs, and, if there is a mask, for one that has ended."""
        select = value.produced_by(ops.Select)
        if select is None or select.inputs[0].shape[1:] != (1,):
            return value, None
        mask, chosen, other = select.inputs
        if test := behind_reshapes(mask).produced_by(ops.Less, ops.LessEqual):
            # The mask is t < lengths, or its opposite, lengths ≤ t.
            means_running = test.op is ops.Less
            count, lengths = test.inputs if means_running else reversed(test.inputs)
            if count in self._loop.counters and (lengths.node is None or lengths.data is not None):
                self._masks.add(lengths)
                return (chosen, other) if means_running else (other, chosen)
        return value, None

    def _recurrence(
        self, place: int, updates: list[tuple[Value, Value | None]]
    ) -> _Recurrence | None:
        state, update = self._loop.state, updates[place][0]
        h, projection = state[place], None
        product = update.produced_by(ops.MatMul)
        if product and len(product.inputs) == 2 and not product["transpose_x"]:
            update, projection = product.inputs[0], product.inputs[1].data
            starts_at_zero = is_zero(self._loop.node.inputs[place])
            if projection is None or projection.ndim > 2 or not starts_at_zero:
                return None
            projection = projection.T if product["transpose_y"] else projection
        cell = read_cell(update) if width(h) else None
        if cell is None or h not in cell.sources or len(cell.sources) < 2:
            return None
        if cell.op is not ops.LSTM:
            fits = projection is None and cell.memory in (None, h)
            return _Recurrence(cell, [place], None) if fits else None
        if cell.memory not in state or updates[state.index(cell.memory)][0] is not cell.results[1]:
            return None
        return _Recurrence(cell, [place, state.index(cell.memory)], projection)

    def _rows_read(self, node: Node) -> Value | None:
        """x, if the node is x[t]."""
        if node.op is ops.Gather and not node["axis"] and node.inputs[1] in self._loop.counters:
            return self._loop.outside(node.inputs[0]) if width(node.output) else None
        return None

    def _find_steps(self) -> bool:
        """Whether the loop takes every step of its inputs, or at least all that a row needs."""
        b, loop = self._b, self._loop
        for place in range(len(loop.state)):
            if (row := loop.stacked_row(place)) is not None:
                self._unmasked(behind_reshapes(row))
        inputs = [x for node in loop.body.nodes if (x := self._rows_read(node)) is not None]
        if len({x.shape[0] for x in inputs}) != 1 or len(self._masks) > 1:
            return False
        self._steps = b.scalar(b.size(inputs[0], 0))
        steps, lengths = inputs[0].shape[0], None
        if self._masks and (lengths := loop.outside(*self._masks)) is None:
            return False
        if not all(_reaches(bound, steps, lengths) for bound in loop.bounds):
            return False
        if lengths is None:
            return steps != 0
        if lengths.data is None or not isinstance(steps, int) or lengths.data.min() < steps:
            self._lengths = b.maximum(b.minimum(b.reshape(lengths, [-1]), self._steps), 0)
        return steps != 0

    # Building

    def _run_cell(self, one: _Recurrence) -> None:
        b, loop = self._b, self._loop
        cell, places, projection = one
        h = loop.state[places[0]]
        sources = [x for x in cell.sources if x is not h]
        if not all(x in self._sequences for x in sources):
            return
        layer = cell.layer(h)
        if projection is not None:
            layer = layer._replace(recurrent=layer.recurrent @ projection.T)
        x = b.concat([self._sequences[source] for source in sources], 2)
        lengths = [] if self._lengths is None else [self._lengths]
        y, *finals = layer.build(b, x, [loop.node.inputs[place] for place in places], *lengths)
        self._sequences[cell.results[0]] = y
        self._zero_padded.add(cell.results[0])
        if projection is not None:
            finals[0] = b.matmul(finals[0], b.const(projection))
        for place, final in zip(places, finals, strict=True):
            self._finals[loop.body.outputs[place]] = final

    def _at_all_steps(self, node: Node) -> Value | None:
        """The node's results at all the steps as one tensor, if it does not read the state."""
        if (rows := self._rows_read(node)) is not None:
            return rows
        if node.output.rank != 2 or not any(x in self._sequences for x in node.inputs):
            return None
        found = [self._sequences.get(x) or self._loop.outside(x) for x in node.inputs]
        inputs = [x for x in found if x is not None]
        if len(inputs) < len(found):
            return None
        if node.op is ops.Concat and all(x.rank == 3 for x in inputs):
            return self._b.concat(inputs, node["axis"] + 1)
        if Trait.ELEMENTWISE in node.op.traits or (node.op is ops.MatMul and inputs[1].rank == 2):
            return self._b.like(node, *inputs)
        return None

    def _result(self, place: int) -> Value | None:
        """The final value of a loop-carried variable, from the sequence ops that were built."""
        b, loop = self._b, self._loop
        update, initial = loop.body.outputs[place], loop.node.inputs[place]
        assert self._steps is not None
        if loop.state[place] in loop.counters:
            return self._steps if self._lengths is None else None
        last = behind_reshapes(update)
        if last in self._finals and update.shape in (last.shape, (1, *last.shape)):
            # A copy that the loop never reads is the state only once a step has been taken.
            final = self._finals[last]
            if update is last or self._lengths is None:
                return b.unsqueeze(final, range(update.rank - 2))
        row = loop.stacked_row(place)
        if row is None or initial.shape[0] != as_dim(self._steps):
            return None
        running, ended = self._unmasked(behind_reshapes(row))
        sequence = self._sequences.get(running)
        if sequence is None or row.shape[1:] != behind_reshapes(row).shape:
            return None
        if self._lengths is None:
            return sequence
        filler = None if ended is None else loop.outside(ended)
        if filler is None or not is_zero(filler) or not is_zero(initial):
            return None
        if running in self._zero_padded:
            return sequence
        steps = b.unsqueeze(b.iota(b.as_size(self._steps)), [1, 2])
        return b.select(b.less(steps, b.unsqueeze(self._lengths, [1])), sequence, 0)


def _reaches(bound: Value, steps: Dim, lengths: Value | None, depth: int = 3) -> bool:
    """Whether the bound is provably no less than the steps, or than each of the lengths."""
    if never_negative(as_dim(bound) - steps):
        return True
    if lengths is not None and lengths.data is not None and bound.data is not None:
        return bool(bound.data >= lengths.data.max())
    if depth and (pair := bound.produced_by(ops.Minimum, ops.Maximum)):
        verdicts = (_reaches(x, steps, lengths, depth - 1) for x in pair.inputs)
        return all(verdicts) if pair.op is ops.Minimum else any(verdicts)
    longest = bound.produced_by(ops.ReduceMax)
    source = behind_reshapes(longest.inputs[0] if longest else bound)
    return lengths is not None and source is behind_reshapes(lengths)
