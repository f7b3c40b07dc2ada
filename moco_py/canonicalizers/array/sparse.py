"""Sparse tensors, which TensorFlow passes as rows of coordinates, values and a shape."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Size, Value
from canonical.ir.types import I32, I64, lowest, normalize_axis
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.indexing import strides_of, true_positions
from moco_py.canonicalizers.helpers.scattering import (
    inverse_permutation,
    overwrite,
    reduce_segments,
    segment_lengths,
)
from moco_py.canonicalizers.helpers.sizing import fixed_size
from moco_py.canonicalizers.helpers.sorting import ascending_order
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


def _coordinates(b: Builder, rows: Value, shape: Value) -> Value:
    """The rows, with the width that their tensor's shape implies."""
    check_rank(rows, 2, 2)
    check_rank(shape, 1, 1)
    if isinstance(rows.shape[1], int):
        return rows
    return b.reshape(rows, [b.size(rows, 0), fixed_size(shape, 0)])


def _column(b: Builder, rows: Value, axis: int) -> Value:
    return b.squeeze(b.slice(rows, 1, axis, axis + 1), [1])


def _flat_places(b: Builder, rows: Value, shape: Value) -> Value:
    return b.reduce(ops.ReduceSum, _coordinates(b, rows, shape) * strides_of(b, shape), [1])


def _in_row_major_order(b: Builder, rows: Value, values: Value, shape: Value) -> list[Value]:
    order = ascending_order(b, _flat_places(b, rows, shape))
    return [b.gather(rows, order, 0), b.gather(values, order, 0)]


@canonicalizer("SparseToDense")
def sparse_to_dense(b: Builder, op: TFOp) -> Value:
    rows, shape, values, default = op.inputs
    if rows.rank < 2:
        rows = b.reshape(rows, [-1, 1])
    rows = _coordinates(b, rows, shape)
    dense = b.broadcast(b.reshape(default, []), op.sizes(1, fixed_size(rows, 1)))
    values = b.broadcast(values, [b.size(rows, 0)])
    if op["validate_indices"]:  # Then no row repeats.
        return b.emit(ops.ScatterND, dense, rows, values, combine="replace")
    return overwrite(b, dense, rows, values)


@canonicalizer("SparseTensorDenseAdd")
def add_to_dense(b: Builder, op: TFOp) -> Value:
    rows, values, shape, dense = op.inputs
    return b.emit(ops.ScatterND, dense, _coordinates(b, rows, shape), values, combine="add")


@canonicalizer("SparseTensorDenseMatMul")
def multiply_by_dense(b: Builder, op: TFOp) -> Value:
    rows, values, shape, dense = op.inputs
    check_rank(dense, 2, 2)
    rows = _coordinates(b, rows, shape)
    outer = 1 if op["adjoint_a"] else 0  # The sparse axis that becomes the result's rows.
    dense = b.transpose(dense, [1, 0]) if op["adjoint_b"] else dense
    terms = b.gather(dense, _column(b, rows, 1 - outer), 0) * b.along_axis(values, 0, 2)
    return reduce_segments(b, terms, _column(b, rows, outer), op.sizes(2, 2)[outer])


def _sparse_dense_op(name: str) -> None:
    @canonicalizer(f"SparseDenseCwise{name}")
    def combine(b: Builder, op: TFOp) -> Value:
        rows, values, _, dense = op.inputs
        dense = b.broadcast(dense, op.sizes(2))
        return b.apply(name, values, b.emit(ops.GatherND, dense, rows))


for _name in ("Add", "Mul", "Div"):
    _sparse_dense_op(_name)


@canonicalizer("SparseReshape")
def sparse_reshape(b: Builder, op: TFOp) -> list[Value]:
    rows, shape, wanted = op.inputs
    check_rank(wanted, 1, 1)
    places = b.unsqueeze(_flat_places(b, rows, shape), [1])
    given = b.reduce(ops.ReduceProd, b.emit(ops.Abs, wanted), [0])
    missing = b.reduce(ops.ReduceProd, shape, [0]) // b.maximum(given, 1)
    wanted = b.select(b.less(wanted, 0), missing, wanted)
    divisors = b.maximum(wanted, 1)  # Runtimes refuse a zero even where there is nothing to divide.
    moved = places // strides_of(b, divisors) % divisors
    if isinstance(wanted.shape[0], int) and wanted.shape == shape.shape:
        # To the same shape TensorFlow hands on the indices, even those that lie beyond it.
        moved = b.select(b.reduce(ops.ReduceAll, b.equal(wanted, shape), [0]), rows, moved)
    return [moved, wanted]


@canonicalizer("SparseReorder")
def sparse_reorder(b: Builder, op: TFOp) -> list[Value]:
    return _in_row_major_order(b, *op.inputs)


@canonicalizer("SparseFillEmptyRows")
def fill_empty_rows(b: Builder, op: TFOp) -> list[Value]:
    rows, values, shape, default = op.inputs
    rows, count = _coordinates(b, rows, shape), b.size(values, 0)
    require(rows.shape[1], "needs a rank of at least 1")
    is_empty = b.equal(segment_lengths(b, _column(b, rows, 0), op.sizes(2)[0]), 0)
    added = b.emit(ops.NonZero, is_empty, dtype=I64)
    added_rows = b.pad(added, [(0, 0), (0, fixed_size(rows, 1) - 1)])
    rows = b.concat([rows, added_rows], 0)
    values = b.concat([values, b.broadcast(default, [b.size(added, 0)])], 0)
    order = ascending_order(b, _column(b, rows, 0))
    moved_to = b.cast(b.slice(inverse_permutation(b, order), 0, 0, count), I64)
    return [b.gather(rows, order, 0), b.gather(values, order, 0), is_empty, moved_to]


@canonicalizer("SparseSlice")
def sparse_slice(b: Builder, op: TFOp) -> list[Value]:
    rows, values, shape, start, size = op.inputs
    rows = _coordinates(b, rows, shape) - start
    inside = b.less(-1, rows) & b.less(rows, size)
    kept = true_positions(b, b.reduce(ops.ReduceAll, inside, [1]))
    shape = b.maximum(b.minimum(shape - start, size), 0)
    return [b.gather(rows, kept, 0), b.gather(values, kept, 0), shape]


@canonicalizer("SparseConcat")
def sparse_concat(b: Builder, op: TFOp) -> list[Value]:
    inputs, count = op.inputs, op["N"]
    require(count, "has nothing to join")
    shapes = inputs[2 * count :]
    check_rank(shapes[0], 1, 1)
    rank = fixed_size(shapes[0], 0)
    axis = normalize_axis(op["concat_dim"], rank)
    joined = b.const([a == axis for a in range(rank)], I64)
    offset, parts = b.full([rank], 0, I64), []
    for rows, shape in zip(inputs[:count], shapes, strict=True):
        parts.append(_coordinates(b, rows, shape) + offset)
        offset = offset + shape * joined
    shape = offset + shapes[0] * (1 - joined)
    values = b.concat(inputs[count : 2 * count], 0)
    return [*_in_row_major_order(b, b.concat(parts, 0), values, shape), shape]


def _groups(b: Builder, rows: Value, shape: Value) -> tuple[Value, Size]:
    """A label that equal rows share, in order of first appearance, and the number of labels."""
    distinct, labels = b.emit_all(ops.Unique, _flat_places(b, rows, shape))
    return labels, b.size(distinct, 0)


@canonicalizer("SparseAdd")
def sparse_add(b: Builder, op: TFOp) -> list[Value]:
    """The threshold drops only those elements that both tensors have."""
    rows, values, shape, other_rows, other_values, _, threshold = op.inputs
    rows = b.concat([_coordinates(b, x, shape) for x in (rows, other_rows)], 0)
    rows, values = _in_row_major_order(b, rows, b.concat([values, other_values], 0), shape)
    labels, count = _groups(b, rows, shape)
    sums = reduce_segments(b, values, labels, count)
    terms = segment_lengths(b, labels, count)
    is_large = b.emit(ops.LessEqual, threshold, b.emit(ops.Abs, sums))
    kept = true_positions(b, is_large | b.equal(terms, 1))
    firsts = b.emit(ops.CumSum, terms, axis=0, exclusive=True, reverse=False)
    return [b.gather(rows, b.gather(firsts, kept, 0), 0), b.gather(sums, kept, 0), shape]


@canonicalizer("SparseSoftmax")
def sparse_softmax(b: Builder, op: TFOp) -> Value:
    """The results are in row-major order, whatever the order of the input."""
    rows, values, shape = op.inputs
    rows, values = _in_row_major_order(b, _coordinates(b, rows, shape), values, shape)
    labels, count = _groups(b, b.slice(rows, 1, 0, -1), b.slice(shape, 0, 0, -1))
    peaks = reduce_segments(b, values, labels, count, "max", lowest(values.dtype))
    powers = b.emit(ops.Exp, values - b.gather(peaks, labels, 0))
    return powers / b.gather(reduce_segments(b, powers, labels, count), labels, 0)


@canonicalizer("SparseReduceSum", "SparseReduceMax")
def sparse_reduce(b: Builder, op: TFOp) -> Value:
    """Only the stored values take part, and where there are none the result is zero."""
    rows, values, shape, _ = op.inputs
    rows, sizes = _coordinates(b, rows, shape), op.sizes(2)
    axes = {normalize_axis(axis, len(sizes)) for axis in op.numbers(3)}
    rows *= b.const([axis not in axes for axis in range(len(sizes))], I64)
    sizes = [1 if axis in axes else size for axis, size in enumerate(sizes)]

    def scattered(values: Value, combine: str, start: float) -> Value:
        initial = b.full(sizes, start, values.dtype)
        return b.emit(ops.ScatterND, initial, rows, values, combine=combine)

    if op.type == "SparseReduceSum":
        results = scattered(values, "add", 0)
    else:
        counts = scattered(b.full(b.sizes(values), 1, I32), "add", 0)
        is_stored = b.less(0, counts)
        results = b.select(is_stored, scattered(values, "max", lowest(values.dtype)), 0)
    return results if op["keep_dims"] else b.squeeze(results, axes)
