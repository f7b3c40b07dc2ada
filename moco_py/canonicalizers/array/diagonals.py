"""Diagonals and bands of matrices. Diagonal d holds the elements whose column − row is d."""

from __future__ import annotations

from typing import NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Operand, Size, Value, as_dim, known
from canonical.ir.types import I32, merge_shapes
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.indexing import rows_and_columns
from moco_py.canonicalizers.helpers.sizing import flatten, plus
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

_ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")


class Band(NamedTuple):
    """The diagonals from `high` down to `low`, packed as rows as long as the longest."""

    low: Size = 0
    high: Size = 0
    # TensorFlow's `align`: the side to which short superdiagonals, then subdiagonals, are moved.
    align: str = "LEFT_LEFT"
    # A single diagonal is packed without the axis that counts them.
    is_single: bool = True

    @classmethod
    def read(cls, b: Builder, op: TFOp, position: int, is_single: bool | None = None) -> Band:
        """`is_single` is what the ranks of the op's inputs tell, for a k that is not constant."""
        if not op.type.endswith(("V2", "V3")):
            return cls()
        align = "LEFT_LEFT" if op.type.endswith("V2") else op.choice("align", *_ALIGNMENTS)
        k = op.sizes(position)
        require(len(k) in (1, 2), f"its k must be one or two numbers, not {len(k)}")
        low, high = k[0], k[-1]
        gap = 0 if low is high else as_dim(high) - as_dim(low)
        if isinstance(gap, int):
            require(gap >= 0, "its k is not a range of diagonals")
            return cls(low, high, align, is_single=gap == 0)
        if is_single is None:
            return cls(low, _only_if_above(b, high, low), align, is_single=False)
        return cls(low, high, align, is_single)

    @property
    def packed_shape(self) -> list[Size]:
        return [] if self.is_single else [self.high - self.low + 1]

    def first_row(self, b: Builder) -> Size:
        """The least row in which any of the diagonals starts."""
        return b.larger(-self.high, 0)

    def first_column(self, b: Builder) -> Size:
        return b.larger(self.low, 0)

    def longest(self, b: Builder, rows: Size, columns: Size) -> Size:
        for size, reach in ((rows, -self.low), (columns, self.high)):
            if isinstance(size, int) and isinstance(reach, int):
                require(reach < max(size, 1), "its diagonals lie outside the matrix")
        return b.smaller(plus(rows, -self.first_row(b)), plus(columns, -self.first_column(b)))

    def indents(self, b: Builder, d: Value, rows: Size, columns: Size) -> Value:
        """Where each diagonal starts in its packed row."""
        spare = self.longest(b, rows, columns) - _lengths(b, d, rows, columns)
        above, below = (b.scalar(int(side == "RIGHT")) for side in self.align.split("_"))
        return spare * b.select(b.less(0, d), above, below)


def _only_if_above(b: Builder, high: Size, low: Size) -> Value:
    """`high`, by a Gather that fails at run time if it equals `low`.

    TensorFlow's result would then have another rank, which a converted graph cannot follow.
    """
    return b.gather(b.vector([low, high]), 2 - b.cast(b.less(low, high), I32), 0)


def _lengths(b: Builder, d: Value, rows: Size, columns: Size) -> Value:
    return b.minimum(rows + b.minimum(d, 0), columns - b.maximum(d, 0))


def _merge_last_two(b: Builder, x: Value) -> Value:
    return b.reshape(x, [*b.sizes(x)[:-2], b.count(x, [-2, -1])])


def _masked(b: Builder, mask: Value, x: Value, other: Operand) -> Value:
    verdicts = known(mask)
    return x if verdicts is not None and verdicts.all() else b.select(mask, x, other)


def _take_band(b: Builder, x: Value, band: Band, fill: Operand) -> Value:
    """The packed diagonals of x, gathered from each matrix as one flat row."""
    check_rank(x, 2)
    rows, columns = b.sizes(x)[-2:]
    steps = b.iota(band.longest(b, rows, columns))
    if band.is_single:
        first = band.first_row(b) * columns + band.first_column(b) if band.low else 0
        return b.gather(_merge_last_two(b, x), steps * (columns + 1) + first, -1)
    d = band.high - b.unsqueeze(b.iota(band.packed_shape[0]), [1])
    steps = steps - band.indents(b, d, rows, columns)
    inside = b.less(-1, steps) & b.less(steps, _lengths(b, d, rows, columns))
    places = (steps - b.minimum(d, 0)) * columns + steps + b.maximum(d, 0)
    taken = b.gather(_merge_last_two(b, x), b.select(inside, places, 0), -1)
    return _masked(b, inside, taken, fill)


def _put_band(
    b: Builder, packed: Value, band: Band, rows: Size, columns: Size, background: Operand
) -> Value:
    """Matrices with the packed diagonals in the band, and `background` elsewhere."""
    longest = band.longest(b, rows, columns)
    wanted = [as_dim(size) for size in (*band.packed_shape, longest)]
    merge_shapes(packed.shape[-len(wanted) :], wanted)
    row, column = rows_and_columns(b, rows, columns)
    if band.is_single:
        above = band.first_row(b)
        below = b.as_size(rows - longest - above)
        amounts = [*[(0, 0)] * (packed.rank - 1), (above, below)]
        by_row = b.unsqueeze(b.pad(packed, amounts), [-1])
        return b.select(b.equal(row + band.low, column), by_row, background)
    d = column - row
    inside = b.less(band.low - 1, d) & b.less(d, band.high + 1)
    places = (band.high - d) * longest + b.minimum(row, column) + band.indents(b, d, rows, columns)
    spread = b.gather(_merge_last_two(b, packed), b.select(inside, places, 0), -1)
    return b.select(inside, spread, background)


@canonicalizer("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3", "BatchMatrixDiagPart")
def matrix_diag_part(b: Builder, op: TFOp) -> Value:
    x, *settings = op.inputs
    fill = settings[1] if settings else b.const(0, x.dtype)
    return _take_band(b, x, Band.read(b, op, 1), fill)


@canonicalizer("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", "BatchMatrixSetDiag")
def matrix_set_diag(b: Builder, op: TFOp) -> Value:
    x, packed = op.input(0), op.input(1)
    band = Band.read(b, op, 2, is_single=packed.rank < x.rank)
    check_rank(x, 2)
    merge_shapes(x.shape[:-2], packed.shape[: -1 - len(band.packed_shape)])
    return _put_band(b, packed, band, b.size(x, -2), b.size(x, -1), x)


@canonicalizer(
    "MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", "BatchMatrixDiag", aliases=["ExpandEye"]
)
def matrix_diag(b: Builder, op: TFOp) -> Value:
    """A size of −1 is the least that fits. If both are, the matrix is square."""
    packed, *settings = op.inputs
    check_rank(packed, 1)
    has_one_row = packed.shape[-2:-1] in ((), (1,))
    band = Band.read(b, op, 1, is_single=True if has_one_row else None)
    longest = b.size(packed, -1)
    least = [plus(longest, band.first_row(b)), plus(longest, band.first_column(b))]
    given = [op.size(2), op.size(3)] if settings else [-1, -1]
    if given == [-1, -1]:
        given = [plus(longest, b.larger(band.first_row(b), band.first_column(b)))] * 2
    elif any(isinstance(size, Value) for size in given):
        # Only at run time is it known whether both are −1. `neither` is then 1, and otherwise 0.
        neither = b.cast(b.less(b.larger(*given), 0), I32)
        least = [b.larger(size, neither * b.larger(*least)) for size in least]
    rows, columns = (
        size if isinstance(size, int) and size != -1 else b.larger(size, fitting)
        for size, fitting in zip(given, least, strict=True)
    )
    fill = settings[3] if settings else b.const(0, packed.dtype)
    return _put_band(b, packed, band, rows, columns, fill)


@canonicalizer("Diag")
def diag(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    check_rank(x, 1)
    count = b.count(x, range(x.rank))
    matrix = _put_band(b, flatten(b, x), Band(), count, count, 0)
    return b.reshape(matrix, b.sizes(x) * 2)


@canonicalizer("DiagPart")
def diag_part(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    check_rank(x, 2)
    half = x.rank // 2
    merge_shapes(x.shape[:half], x.shape[half:])
    matrix = b.reshape(x, [b.count(x, range(half))] * 2)
    return b.reshape(_take_band(b, matrix, Band(), 0), b.sizes(x)[:half])


@canonicalizer("MatrixBandPart", "BatchMatrixBandPart")
def matrix_band_part(b: Builder, op: TFOp) -> Value:
    """A negative count keeps the whole triangle."""
    x = op.input(0)
    check_rank(x, 2)
    row, column = rows_and_columns(b, b.size(x, -2), b.size(x, -1))
    limits = []
    for count, near, far in ((op.size(1), column, row), (op.size(2), row, column)):
        if isinstance(count, Value):
            limits.append(b.emit(ops.LessEqual, far - count, near) | b.less(count, 0))
        elif count >= 0:
            limits.append(b.emit(ops.LessEqual, far - count, near))
    if not limits:
        return x
    in_band = limits[0] & limits[1] if len(limits) == 2 else limits[0]
    return _masked(b, in_band, x, b.const(0, x.dtype))
