"""Recognizes one step of an LSTM, a GRU or a plain RNN by what it computes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis.constants import uniform
from canonical.analysis.patterns.gates import (
    Dense,
    Gate,
    Term,
    read_activation,
    read_affine,
    read_gate,
    width,
)
from canonical.builder import Builder
from canonical.ir import Array, OpKind, Value
from canonical.ir.types import F32


class Cell(NamedTuple):
    """The gates are in the op's order, and read their sources through matrices alone."""

    op: OpKind
    attrs: dict[str, Any]
    gates: list[Dense]
    # h′, and for an LSTM c′.
    results: list[Value]
    # A GRU's h, or an LSTM's c. An LSTM reads h like any input, so one cell cannot identify it.
    memory: Value | None = None
    # A GRU's bias inside the reset, or an LSTM's peepholes.
    extra: Array | None = None

    @property
    def sources(self) -> list[Value]:
        """The values that the gates read, other than constant zeros."""
        read = (term.source for gate in self.gates for term in gate.terms)
        return [source for source in dict.fromkeys(read) if not is_zero(source)]

    def layer(self, h: Value | None) -> Layer:
        """The cell's weights, given which of its sources is the state."""
        units, inputs = width(self.results[0]), [x for x in self.sources if x is not h]

        def matrix(source: Value | None, depth: int) -> Array:
            result = np.zeros((len(self.gates), units, depth), F32)
            for block, gate in zip(result, self.gates, strict=True):
                for term in gate.terms:
                    if term.source is source:
                        block += term.factor.T
            return result.reshape(-1, depth)

        bias = np.zeros((2, len(self.gates), units), F32)
        bias[0] = [gate.bias for gate in self.gates]
        if self.op is ops.GRU:
            bias[1, -1] = self.extra
        weights = np.hstack([matrix(x, width(x)) for x in inputs])
        recurrent = matrix(h, width(h) if h is not None and h in self.sources else units)
        peepholes = [self.extra] if self.op is ops.LSTM and self.extra is not None else []
        return Layer(self.op, self.attrs, weights, recurrent, bias.ravel(), peepholes)


class Layer(NamedTuple):
    op: OpKind
    attrs: dict[str, Any]
    weights: Array
    recurrent: Array
    bias: Array
    peepholes: list[Array]

    @property
    def arrays(self) -> list[Array]:
        return [self.weights, self.recurrent, self.bias, *self.peepholes]

    def equals(self, other: Layer) -> bool:
        if self.op is not other.op or self.attrs != other.attrs:
            return False
        return all(map(np.array_equal, self.arrays, other.arrays))

    def build(
        self,
        b: Builder,
        x: Value,
        initial: Sequence[Value | None],
        *lengths: Value,
        backward: bool = False,
    ) -> list[Value]:
        """Every h as [T,B,H], and the final states. An initial state of None is zero."""
        for state in filter(None, initial):
            batch = state.shape[0] if state.rank == 2 else 1
            if isinstance(batch, int) and batch != 1:
                # An x of unknown batch size may be one sample, which the cell gives to every row.
                x = b.broadcast(x, [b.size(x, 0), batch, b.size(x, 2)])
        size = [b.size(x, 1), self.recurrent.shape[1]]
        states = [
            b.const(0, F32) if s is None or is_zero(s) else b.unsqueeze(b.broadcast(s, size), [0])
            for s in initial
        ]
        weights, recurrent, bias, *peepholes = (b.const(array[None]) for array in self.arrays)
        limits = [b.broadcast(vector, size[:1]) for vector in lengths]
        inputs = [x, weights, recurrent, bias, *states, *peepholes, *limits]
        y, *finals = b.emit_all(self.op, *inputs, reverse=(backward,), **self.attrs)
        return [b.squeeze(y, [1]), *(b.squeeze(final, [0]) for final in finals)]


def is_zero(value: Value) -> bool:
    return bool(uniform(value) == 0)


def read_cell(output: Value) -> Cell | None:
    """The cell whose h′ this is."""
    if output.node is None or not width(output):
        return None
    cells = itertools.chain(_lstms(output), _grus(output), _rnns(output))
    return next(filter(_is_regular, cells), None)


def _is_regular(cell: Cell) -> bool:
    """Whether all gates are dense layers, with nothing broadcast that the op would not."""
    output, terms = cell.results[0], [term for gate in cell.gates for term in gate.terms]
    return (
        all(len(gate.bias) == width(output) for gate in cell.gates)
        and all(result.shape[1:] == output.shape[1:] for result in cell.results)
        and all(term.factor.ndim == 2 for term in terms)
        and (cell.memory not in cell.sources or width(cell.memory) == width(output))
        and all(x.shape[0] != 1 or output.shape[0] == 1 for x in cell.sources)
        and bool(cell.sources)
    )


def _operands(value: Value, op: OpKind) -> list[Sequence[Value]]:
    """The inputs of a commutative op, in both orders."""
    node = value.produced_by(op)
    return [node.inputs, node.inputs[::-1]] if node else []


def _sums_of_products(value: Value) -> Iterator[tuple[Value, ...]]:
    """Each a, b, c and d for which the value is a·b + c·d."""
    for left, right in _operands(value, ops.Add):
        for first, second in itertools.product(_operands(left, ops.Mul), _operands(right, ops.Mul)):
            yield *first, *second


def _rnns(output: Value) -> Iterator[Cell]:
    if gate := read_gate(output):
        yield Cell(ops.RNN, {"activations": (gate.activation,)}, [gate.argument], [output])


def _lstms(output: Value) -> Iterator[Cell]:
    """Each way to read the value as o·act(f·c + i·g)."""
    for reveal, squashed in _operands(output, ops.Mul):
        squash, new, *_ = read_activation(squashed)
        for forget, old, admit, candidate in _sums_of_products(new):
            gates = [read_gate(x, (old, new)) for x in (admit, reveal, forget, candidate)]
            i, o, f, g = gates
            if not (i and o and f and g and i.activation == o.activation == f.activation):
                continue
            widths = {len(x.argument.bias) for x in (i, o, f)}
            if squash == "hard_sigmoid" or widths != {width(new)}:
                continue
            pairs = [_without_peephole(x.argument, c) for x, c in ((i, old), (o, new), (f, old))]
            arguments = [argument for argument, _ in pairs] + [g.argument]
            peepholes = np.concatenate([weights for _, weights in pairs])
            attrs = {"activations": (i.activation, g.activation, squash)}
            yield Cell(ops.LSTM, attrs, arguments, [output, new], old, peepholes)


def _without_peephole(gate: Dense, c: Value) -> tuple[Dense, Array]:
    weights, others = np.zeros_like(gate.bias), []
    for term in gate.terms:
        if term.source is c and term.factor.ndim == 1 and width(c) and term.is_whole:
            weights += term.factor
        else:
            others.append(term)
    return gate._replace(terms=others), weights


def _blends(value: Value) -> Iterator[tuple[Gate, Value, Value]]:
    """Each z, h and n for which the value is z·h + (1 − z)·n."""
    for kept, h, taken, n in _sums_of_products(value):
        z = read_gate(kept)
        rest = read_gate(taken) if z else None
        if z and rest and (opposite := rest.complement()) and _are_equal(z, opposite):
            yield z, h, n
    for base, step in _operands(value, ops.Add):
        for share, difference in _operands(step, ops.Mul):
            gap = difference.produced_by(ops.Sub)
            if gap and gap.inputs[1] is base and (z := read_gate(share)):
                yield z, gap.inputs[0], base
                if opposite := z.complement():
                    yield opposite, base, gap.inputs[0]


def _are_equal(a: Gate, b: Gate) -> bool:
    left, right = a.argument, b.argument
    if a.activation != b.activation or len(left.terms) != len(right.terms):
        return False
    return np.array_equal(left.bias, right.bias) and all(
        p.source is q.source and p.start == q.start and np.array_equal(p.factor, q.factor)
        for p, q in zip(left.terms, right.terms, strict=True)
    )


def _grus(output: Value) -> Iterator[Cell]:
    """Each way to read the value as z·h + (1 − z)·n, where n reads h through a reset gate r."""
    for z, h, candidate in _blends(output):
        if not (n := read_gate(candidate)):
            continue
        for term in n.argument.terms:
            others = [other for other in n.argument.terms if other is not term]
            for reset, operand in _operands(term.source, ops.Mul):
                r, inner = read_gate(reset), _under_reset(term, operand, h)
                if not (r and inner and r.activation == z.activation):
                    continue
                if any(other.source is h for other in others):
                    continue
                gates = [z.argument, r.argument, n.argument._replace(terms=others + inner.terms)]
                attrs = {
                    "activations": (z.activation, n.activation),
                    "reset_after": term.factor.ndim == 1,
                }
                yield Cell(ops.GRU, attrs, gates, [output], h, inner.bias)


def _under_reset(term: Term, operand: Value, h: Value) -> Dense | None:
    """The candidate's term r·operand as a function of h, as if r were 1."""
    if term.factor.ndim == 2:
        is_state = operand is h or (is_zero(operand) and is_zero(h))
        bias = np.zeros(term.factor.shape[1], F32)
        return Dense([Term(h, 0, term.factor)], bias) if is_state else None
    inner = read_affine(operand) if term.is_whole and width(operand) == len(term.factor) else None
    if inner is None or any(other.source is not h for other in inner.terms):
        return None
    return inner.mapped(term.factor)
