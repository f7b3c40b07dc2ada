"""Singular values and symmetric eigenvalues.

The vectors are refused: their signs are an accident of TensorFlow's algorithm.
"""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Size, Value
from moco_py.canonicalizers.counting import repeat
from moco_py.canonicalizers.linear_algebra import grid, matrices, square_matrices, transposed
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp

# Jacobi's method converges quadratically, in about log₂ n + 4 sweeps.
SWEEPS = 16


def magnitude(b: Builder, x: Value) -> Value:
    """A divisor for each matrix that keeps the squares of its elements in range."""
    largest = b.reduce(ops.ReduceMax, b.emit(ops.Abs, x), [-2, -1], keep_dims=True)
    return b.select(b.less(0, largest), largest, 1)


def orthogonalized(b: Builder, x: Value, width: Size | None = None) -> Value:
    """Rotates pairs of rows until all are orthogonal in their first `width` columns.

    An odd number of rows gains one.
    """
    rows = b.size(x, -2)
    half = (rows + 1) // 2
    x = b.pad(x, [*[(0, 0)] * (x.rank - 2), (0, half * 2 - rows), (0, 0)])

    # A round-robin tournament: row i meets row n − 1 − i, then all but the first move on a seat.
    seats = b.iota(half * 2)
    others = b.maximum(b.scalar(half * 2 - 1), 1)
    next_seats = b.select(b.equal(seats, 0), 0, seats % others + 1)

    def dot(u: Value, v: Value) -> Value:
        return b.reduce(ops.ReduceSum, b.slice(u * v, -1, None, width), [-1], keep_dims=True)

    # Of two rows of equal length, each must turn the opposite way.
    side = b.cast(b.unsqueeze(b.less(seats, half), [1]), x.dtype) * 2 - 1

    negligible = float(np.finfo(x.dtype).tiny) ** 0.5

    def rotate(_: Value, x: Value) -> list[Value]:
        partners = b.slice(x, -2, None, None, -1)
        gap, overlap = dot(partners, partners) - dot(x, x), dot(x, partners) * 2
        spread = b.emit(ops.Abs, gap) + b.emit(ops.Sqrt, gap * gap + overlap * overlap)
        direction = b.select(b.equal(gap, 0), side, b.emit(ops.Sign, gap))
        tangent = b.select(b.less(negligible, spread), direction * overlap / spread, 0)
        rotated = (x - tangent * partners) / b.emit(ops.Sqrt, tangent * tangent + 1)
        return [b.gather(rotated, next_seats, -2)]

    return repeat(b, others * SWEEPS, rotate, [x])[0]


def _singular_values(b: Builder, x: Value) -> Value:
    height, width = b.sizes(x)[-2:]
    if isinstance(height, int) and isinstance(width, int) and height > width:
        x = transposed(b, x)
    scale = magnitude(b, x)
    rows = orthogonalized(b, x / scale)
    lengths = b.emit(ops.Sqrt, b.reduce(ops.ReduceSum, rows * rows, [-1])) * b.squeeze(scale, [-1])
    return b.emit_all(ops.TopK, lengths, k=b.minimum(b.scalar(height), width))[0]


@canonicalizer("Svd", "BatchSvd", ignores=["compute_uv", "full_matrices"])
def singular_values(b: Builder, op: TFOp) -> Value:
    return _singular_values(b, matrices(op))


@canonicalizer("SelfAdjointEigV2", "BatchSelfAdjointEigV2", ignores=["compute_v"])
def eigenvalues(b: Builder, op: TFOp) -> Value:
    """Shifted so that none is negative, they are the singular values."""
    x = square_matrices(op)
    rows, columns = grid(b, x)
    x = b.select(b.less(rows, columns), transposed(b, x), x)
    row_sums = b.reduce(ops.ReduceSum, b.emit(ops.Abs, x), [-1])
    shift = b.reduce(ops.ReduceMax, row_sums, [-1], keep_dims=True)
    shifted = b.select(b.equal(rows, columns), x + b.unsqueeze(shift, [-1]), x)
    return b.slice(_singular_values(b, shifted), -1, None, None, -1) - shift
