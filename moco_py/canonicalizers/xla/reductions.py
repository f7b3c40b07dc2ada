"""Reductions over whole axes, by a function that the op holds."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.interpreter import Program, evaluate
from canonical.ir import OpKind, Trait, Value
from canonical.ir.types import BOOL, I32, I64, highest, lowest, merge_shapes
from canonical.ops.checks import check_axes
from moco_py.canonicalizers.xla.computations import (
    Computation,
    is_always,
    usual_reducer,
    with_initial,
)
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

# What a function of these ops does depends only on the order of its arguments.
_ORDER_OPS = {
    *(ops.Less, ops.LessEqual, ops.Equal, ops.NotEqual, ops.Maximum, ops.Minimum),
    *(ops.And, ops.Or, ops.Not, ops.Select),
}


@canonicalizer("XlaReduce", "XlaVariadicReduce", "XlaVariadicReduceV2")
def reduce(b: Builder, op: TFOp) -> list[Value]:
    """The inputs are the operands, and then an initial value for each."""
    count = len(op.node.outputs)
    operands, initials = op.inputs[:count], op.inputs[count:]
    require(operands and not any(x.rank for x in initials), "needs a scalar for each operand")
    for operand in operands:
        merge_shapes(operand.shape, operands[0].shape)
    axes = sorted(op["dimensions_to_reduce"])
    check_axes(axes, operands[0].rank)
    dtypes = [x.dtype for x in operands]
    computation = Computation(b, op, "reducer", dtypes * 2, dtypes)
    if reducer := usual_reducer(computation):
        return [with_initial(b, reducer, b.reduce(reducer.reduction, operands[0], axes), *initials)]
    has_positions = count == 2 and len(axes) == 1 and _holds_positions(operands[1], axes[0])
    if has_positions and (found := _as_arg_extreme(b, computation, operands[0], initials, *axes)):
        return found
    return _reduce_in_pairs(b, computation, operands, initials, axes)


def _holds_positions(x: Value, axis: int) -> bool:
    """Whether each element is its own position along the axis."""
    from_end, length = axis - x.rank, x.shape[axis]
    while x.node and x.node.op is ops.Broadcast:
        x = x.node.inputs[0]
    if x.dtype not in (I32, I64) or x.rank < -from_end or x.shape[from_end] != length:
        return False
    if (array := evaluate(x)) is not None:
        rows = np.moveaxis(array, from_end, -1)
        return bool((rows == np.arange(rows.shape[-1])).all())
    while x.node and Trait.RESHAPES in x.node.op.traits:
        x = x.node.inputs[0]
    if cast := x.produced_by(ops.Cast):
        x = cast.inputs[0]
    return bool(x.produced_by(ops.Iota)) and x.shape == (length,)


def _as_arg_extreme(
    b: Builder, computation: Computation, x: Value, initials: Sequence[Value], axis: int
) -> list[Value] | None:
    """JAX's argmax and argmin reduce the values together with their positions."""
    kind = _extreme_chosen(computation)
    if kind is None or x.shape[axis] == 0:
        return None
    worst, best = (False, True) if x.dtype == BOOL else (lowest(x.dtype), highest(x.dtype))
    if kind is ops.ArgMin:
        worst, best = best, worst
    if not all(map(is_always, initials, [worst, 0])):
        return None
    numbers = b.cast(x, I32) if x.dtype == BOOL else x
    extreme = b.reduce(ops.ReduceMax if kind is ops.ArgMax else ops.ReduceMin, numbers, [axis])
    if x.dtype.kind == "f":  # NaN wins in JAX, and never in ArgMax.
        numbers = b.select(b.equal(x, x), x, best)
    return [b.cast(extreme, x.dtype), b.emit(kind, numbers, axis=axis, dtype=initials[1].dtype)]


def _extreme_chosen(computation: Computation) -> OpKind | None:
    """ArgMax or ArgMin, if the reducer keeps that value, or NaN, and in a tie the first position.

    It is run on its four arguments in every order, which for `_ORDER_OPS` is every case.
    """
    if not {node.op for node in computation.graph.nodes} <= _ORDER_OPS:
        return None
    dtypes = [argument.dtype for argument in computation.arguments]
    values = [0, 1, 2, 3, *([np.nan] if dtypes[0].kind == "f" else [])]
    cases = np.array(list(itertools.product(values, range(4), repeat=2)))
    cases = cases[np.isnan(cases).sum(1) < 2]  # Of two NaNs, either may win.
    x, i, y, j = columns = [cases[:, n].astype(dtype) for n, dtype in enumerate(dtypes)]

    b = Builder()
    inputs = [b.input(str(n), column.dtype, column.shape) for n, column in enumerate(columns)]
    value, position = computation.apply(b, inputs)
    results = Program(b.finish({"value": value, "position": position}))(*columns)
    for kind, beats in ((ops.ArgMax, np.greater), (ops.ArgMin, np.less)):
        keeps_x = beats(x, y) | np.isnan(x) | ((x == y) & (i < j))
        wanted = np.where(keeps_x, x, y), np.where(keeps_x, i, j)
        if np.array_equal(results, wanted, equal_nan=True):
            return kind
    return None


def _reduce_in_pairs(
    b: Builder,
    computation: Computation,
    operands: Sequence[Value],
    initials: Sequence[Value],
    axes: Sequence[int],
) -> list[Value]:
    """Any other reducer halves the elements in each round. XLA leaves their order open too."""
    first = operands[0]
    others = [axis for axis in range(first.rank) if axis not in axes]
    length, shape = b.count(first, axes), [b.size(first, axis) for axis in others]
    if not isinstance(length, int):
        raise UnsupportedError("needs axes of known size for a reducer of its own")

    def part(rows: Sequence[Value], start: int, stop: int, step: int = 1) -> list[Value]:
        return [b.slice(x, 0, start, stop, step) for x in rows]

    def as_rows(x: Value, initial: Value) -> Value:
        own = b.reshape(b.transpose(x, [*axes, *others]), [length, *shape])
        return b.concat([b.broadcast(initial, [1, *shape]), own], 0)

    rows = list(map(as_rows, operands, initials))
    length += 1
    while length > 1:
        half, is_odd = divmod(length, 2)
        results = computation.apply(b, [*part(rows, 0, 2 * half, 2), *part(rows, 1, length, 2)])
        results = [b.broadcast(y, [half, *shape]) for y in results]
        if is_odd:
            pairs = zip(results, part(rows, length - 1, length), strict=True)
            results = [b.concat(pair, 0) for pair in pairs]
        rows, length = results, half + is_odd
    return [b.squeeze(x, [0]) for x in rows]
