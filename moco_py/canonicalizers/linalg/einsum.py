"""Einsum, as the fewest transposes and reshapes around one MatMul."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Dim, Size, Value, known
from canonical.ir.dims import may_equal
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

# The axes under an ellipsis are labelled from the right, with these and the following characters.
FIRST_ELLIPSIS_LABEL = 0x100


class Term(NamedTuple):
    """A tensor with one character for each axis."""

    value: Value
    labels: str

    def dim(self, label: str) -> Dim:
        return self.value.shape[self.labels.index(label)]


class Plan(NamedTuple):
    """One way to see a contraction as [batch, rows, depth] × [batch, depth, columns]."""

    left: Term
    right: Term
    batch: str
    rows: str
    depth: str
    columns: str

    @property
    def transposes_left(self) -> bool:
        return self.batch + self.depth + self.rows == self.left.labels and bool(self.rows)

    @property
    def transposes_right(self) -> bool:
        is_stored_so = self.batch + self.columns + self.depth == self.right.labels
        return is_stored_so and bool(self.columns) and known(self.right.value) is None

    def cost(self, wanted: str) -> tuple[int, bool, int]:
        """A key by which the least plan is the best.

        It counts the Transpose nodes first. Then it prefers a constant on the right, where
        runtimes expect weights, and last the fewest transpose flags on the MatMul.
        """
        left_fits = self.transposes_left or self.left.labels == self.batch + self.rows + self.depth
        right_fits = (
            self.transposes_right or self.right.labels == self.batch + self.depth + self.columns
        )
        left_known, right_known = (known(t.value) is not None for t in (self.left, self.right))
        moves = [
            not (left_fits or left_known),
            not (right_fits or right_known),
            self.batch + self.rows + self.columns != wanted,
        ]
        return sum(moves), left_known, self.transposes_left + self.transposes_right


@canonicalizer("Einsum", aliases=["ExpandEinsum"])
def einsum(b: Builder, op: TFOp) -> Value:
    return contract(b, op["equation"], op.inputs)


def contract(b: Builder, equation: str, inputs: Sequence[Value]) -> Value:
    terms, output = _parse(equation, inputs)
    wanted = "".join(dict.fromkeys(output))
    terms = [_diagonals(b, term) for term in terms]
    if len(terms) == 1:
        result = _summed(b, terms[0], wanted)
    else:
        x, y = terms
        x = _summed(b, _without_broadcast_axes(b, x, y), wanted + y.labels)
        y = _summed(b, _without_broadcast_axes(b, y, x), wanted + x.labels)
        result = _product(b, x, y, wanted)
    return _on_diagonals(b, Term(_arranged(b, result, wanted), wanted), output)


def _parse(equation: str, inputs: Sequence[Value]) -> tuple[list[Term], str]:
    subscripts = r"[^.,>-]*(?:\.\.\.)?[^.,>-]*"
    well_formed = re.fullmatch(f"{subscripts}(,{subscripts})?->{subscripts}", equation)
    require(well_formed and equation.isascii(), f"cannot read the equation '{equation}'")
    *given, output = re.split(",|->", equation)
    require(len(given) == len(inputs), f"'{equation}' does not take {len(inputs)} inputs")

    def spelled(text: str, count: int) -> str:
        """The subscripts, with `count` labels in place of the ellipsis."""
        labels = [chr(FIRST_ELLIPSIS_LABEL + n) for n in reversed(range(count))]
        return text.replace("...", "".join(labels))

    terms, widest = [], 0
    dims: dict[str, Dim] = {}
    for text, x in zip(given, inputs, strict=True):
        count = x.rank - len(text.replace("...", ""))
        terms.append(Term(x, spelled(text, count)))
        require(len(terms[-1].labels) == x.rank, f"'{text}' does not fit {x.type}")
        widest = max(widest, count)
        for label, dim in zip(terms[-1].labels, x.shape, strict=True):
            fits = not label.isascii() or may_equal(dims.setdefault(label, dim), dim)
            require(fits, f"'{label}' has two sizes in '{equation}'")
    require("..." in output or not widest, f"the output of '{equation}' lacks an ellipsis")
    require(set(output) <= {*dims, "."}, f"the output of '{equation}' has a new label")
    return terms, spelled(output, widest)


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _arranged(b: Builder, term: Term, labels: str) -> Value:
    return b.transpose(term.value, [term.labels.index(label) for label in labels])


def _aligned(b: Builder, term: Term, labels: str) -> Value:
    """The term, ready to broadcast against a tensor with these labels."""
    missing = [axis for axis, label in enumerate(labels) if label not in term.labels]
    return b.unsqueeze(_arranged(b, term, _among(labels, term.labels)), missing)


def _diagonals(b: Builder, term: Term) -> Term:
    """The term with each label once: a repeated label takes the diagonal of its axes."""
    x, labels = term
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        first, last = labels.index(repeated), labels.rindex(repeated)
        sizes = b.sizes(b.move_axis(x, last, first))
        side = sizes[first]
        sizes[first : first + 2] = [side * side]
        flat = b.reshape(b.move_axis(x, last, first), sizes)
        x = b.gather(flat, b.iota(side) * (side + 1), first)
        labels = labels[:last] + labels[last + 1 :]
    return Term(x, labels)


def _on_diagonals(b: Builder, term: Term, output: str) -> Value:
    """A label that the output repeats gives zeros off its diagonal."""
    firsts = [output.index(label) for label in output]
    x = b.unsqueeze(term.value, [axis for axis, first in enumerate(firsts) if first != axis])
    for axis, first in enumerate(firsts):
        if first != axis:
            places = b.iota(b.size(x, first))
            rows = b.along_axis(places, first, x.rank)
            columns = b.along_axis(places, axis, x.rank)
            x = b.select(b.equal(rows, columns), x, 0)
    return x


def _without_broadcast_axes(b: Builder, term: Term, other: Term) -> Term:
    """Drops the axes under the ellipsis on which the term only broadcasts against the other."""
    shared = [label for label in _among(term.labels, other.labels) if not label.isascii()]
    dropped = "".join(label for label in shared if term.dim(label) == 1 and other.dim(label) != 1)
    squeezed = b.squeeze(term.value, map(term.labels.index, dropped))
    return Term(squeezed, _without(term.labels, dropped))


def _summed(b: Builder, term: Term, kept: str) -> Term:
    axes = map(term.labels.index, _without(term.labels, kept))
    return Term(b.reduce(ops.ReduceSum, term.value, axes), _among(term.labels, kept))


def _plans(x: Term, y: Term, wanted: str) -> Iterator[Plan]:
    """Either term may be on the left, and each group of labels in the order of any tensor."""
    for left, right in ((x, y), (y, x)):
        shared = _among(left.labels, right.labels)
        rows, columns = _without(left.labels, shared), _without(right.labels, shared)
        batch, depth = _among(shared, wanted), _without(shared, wanted)
        for orders in itertools.product(
            (_among(wanted, batch), batch, _among(right.labels, batch)),
            (rows, _among(wanted, rows)),
            (depth, _among(right.labels, depth)),
            (columns, _among(wanted, columns)),
        ):
            yield Plan(left, right, *orders)


def _product(b: Builder, x: Term, y: Term, wanted: str) -> Term:
    if not _without(x.labels, wanted):
        return Term(_aligned(b, x, wanted) * _aligned(b, y, wanted), wanted)
    plan = min(_plans(x, y, wanted), key=lambda plan: plan.cost(wanted))
    left, right, batch, rows, depth, columns = plan

    def sizes(term: Term, groups: Sequence[str]) -> list[Size]:
        return [b.count(term.value, map(term.labels.index, group)) for group in groups]

    def matrices(term: Term, groups: Sequence[str]) -> Value:
        return b.reshape(_arranged(b, term, "".join(groups)), sizes(term, groups))

    # One matrix on the right broadcasts, so then the rows need not be merged.
    row_groups = [*rows] if rows and not batch else [rows]
    left_groups = [depth, rows] if plan.transposes_left else [*row_groups, depth]
    right_groups = [columns, depth] if plan.transposes_right else [depth, columns]
    result = b.matmul(
        matrices(left, [*batch, *left_groups]),
        matrices(right, [*batch, *right_groups]),
        transpose_x=plan.transposes_left,
        transpose_y=plan.transposes_right,
    )
    shape = [*b.sizes(result)[: len(batch)], *sizes(left, rows), *sizes(right, columns)]
    return Term(b.reshape(result, shape), batch + rows + columns)
