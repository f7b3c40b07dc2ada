"""Slices whose starts are clamped, and padding that may be negative or lie between elements."""

from __future__ import annotations

from collections.abc import Sequence

from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Size, Value, as_dim
from canonical.ir.dims import never_negative
from canonical.ops.checks import check_rank, check_sizes
from canonical.sliding import spread_out
from moco_py.canonicalizers.helpers.scattering import scatter_rows
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

Edges = Sequence[tuple[Size, Size]]


def check_fit(lengths: Sequence[Size], x: Value) -> None:
    dims = list(map(as_dim, lengths))
    spare = [dim - length for dim, length in zip(x.shape, dims, strict=True)]
    check_sizes([*dims, *spare], "the slice's sizes and the elements left over")


def _partial_axes(
    b: Builder, x: Value, starts: Sequence[Size], lengths: Sequence[Size]
) -> list[tuple[int, Size, Size]]:
    """(axis, start, length) where a slice leaves something out. It is moved to lie within x."""
    check_fit(lengths, x)
    cuts = []
    for axis, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        if as_dim(length) != x.shape[axis]:
            start = b.larger(start, 0)
            start = 0 if start == 0 else b.smaller(start, b.size(x, axis) - length)
            cuts.append((axis, start, length))
    return cuts


def _read(b: Builder, x: Value, axis: int, start: Size, length: Size) -> Value:
    if isinstance(start, int) and isinstance(length, int):
        y = b.slice(x, axis, start, start + length)
        return b.assume(y, [*y.shape[:axis], length, *y.shape[axis + 1 :]])
    # Unlike a Slice from a computed start, a Gather has a shape that runtimes know in advance.
    return b.gather(x, b.iota(length) + start, axis)


def _write(b: Builder, x: Value, update: Value, axis: int, start: Size, length: Size) -> Value:
    if isinstance(start, int) and isinstance(length, int):
        parts = [b.slice(x, axis, 0, start), update, b.slice(x, axis, start + length, None)]
        return b.assume(b.concat([part for part in parts if part.shape[axis] != 0], axis), x.shape)
    rows, new_rows = b.move_axis(x, axis, 0), b.move_axis(update, axis, 0)
    return b.move_axis(scatter_rows(b, rows, b.iota(length) + start, new_rows, "replace"), 0, axis)


@canonicalizer("XlaDynamicSlice")
def dynamic_slice(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    for cut in _partial_axes(b, x, op.sizes(1, x.rank), op.sizes(2, x.rank)):
        x = _read(b, x, *cut)
    return x


@canonicalizer("XlaDynamicUpdateSlice")
def dynamic_update_slice(b: Builder, op: TFOp) -> Value:
    """Cuts down to the slice one axis at a time, and puts each part back into the one before."""
    x, update = op.input(0), op.input(1)
    check_rank(update, x.rank, x.rank)
    if 0 in update.shape:
        return x
    cuts = _partial_axes(b, x, op.sizes(2, x.rank), b.sizes(update))
    parts = [x]
    for cut in cuts[:-1]:
        parts.append(_read(b, parts[-1], *cut))
    for cut in reversed(cuts):
        update = _write(b, parts.pop(), update, *cut)
    return update


def dilated(b: Builder, x: Value, dilations: Sequence[int], fill: Value | None = None) -> Value:
    """x with dilation − 1 zeros, or copies of `fill`, between its elements."""
    for axis, dilation in enumerate(dilations):
        if dilation > 1:
            x = b.slice(spread_out(b, x, axis, dilation, fill), axis, None, 1 - dilation)
    return x


def _positive_part(b: Builder, amount: Size) -> Size:
    return amount if never_negative(as_dim(amount)) else b.larger(amount, 0)


def padded_or_cropped(b: Builder, x: Value, edges: Edges, fill: Value | None = None) -> Value:
    """A negative amount takes elements away, and may reach into the padding of the other end."""
    dims = [
        as_dim(low) + dim + as_dim(high) for (low, high), dim in zip(edges, x.shape, strict=True)
    ]
    check_sizes(dims, "the padded sizes")
    y = b.pad(x, [[_positive_part(b, amount) for amount in pair] for pair in edges], fill)
    cuts = {}
    for axis, (low, high) in enumerate(edges):
        if not (never_negative(as_dim(low)) and never_negative(as_dim(high))):
            start = _positive_part(b, -low)
            cuts[axis] = slice(start, start + low + b.size(x, axis) + high)
    return b.assume(b.slices(y, cuts), dims)


@canonicalizer("XlaPad")
def pad(b: Builder, op: TFOp) -> Value:
    x, fill, interior = op.input(0), op.input(1), op.numbers(4)
    require(len(interior) == x.rank, f"needs interior padding for each axis of {x.type}")
    check_sizes(interior, "the interior padding")
    edges = list(zip(op.sizes(2, x.rank), op.sizes(3, x.rank), strict=True))
    return padded_or_cropped(b, dilated(b, x, [n + 1 for n in interior], fill), edges, fill)
