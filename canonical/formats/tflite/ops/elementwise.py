"""Arithmetic, logic and comparison."""

from __future__ import annotations

from collections.abc import Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import EVERY_DTYPE
from canonical.formats.legalizations.integers import may_overflow
from canonical.formats.tflite.backend import (
    COMPARABLE,
    FLOAT,
    MAX_AXES,
    MOVABLE,
    NUMERIC,
    WORDS,
    fallback,
    fuses,
    writes,
)
from canonical.formats.tflite.file.schema import TFLITE
from canonical.formats.tflite.promotion import WIDER, Bitcast
from canonical.formats.tflite.ranks import broadcast_sizes, merged, runs
from canonical.formats.tflite.writer import Port, Writer, cast_options
from canonical.ir import DType, Node, OpKind, Value
from canonical.ir.types import BOOL, F32, F64, I32, I64, U64, highest, lowest

_BUILTINS: dict[OpKind, tuple[str, frozenset[DType]]] = {
    ops.Abs: ("ABS", WORDS),
    ops.Add: ("ADD", NUMERIC),
    ops.And: ("LOGICAL_AND", frozenset({BOOL})),
    ops.Ceil: ("CEIL", FLOAT),
    ops.Cos: ("COS", FLOAT),
    ops.Div: ("DIV", WORDS),
    ops.Equal: ("EQUAL", NUMERIC | {BOOL}),
    ops.Exp: ("EXP", FLOAT),
    ops.Floor: ("FLOOR", FLOAT),
    # The float kernel divides in double precision, so that 1 // 0.1 is 9 and not TensorFlow's 10.
    ops.FloorDiv: ("FLOOR_DIV", frozenset({I32})),
    ops.FloorMod: ("FLOOR_MOD", NUMERIC),
    ops.Less: ("LESS", NUMERIC),
    ops.LessEqual: ("LESS_EQUAL", NUMERIC),
    ops.Log: ("LOG", FLOAT),
    ops.Maximum: ("MAXIMUM", COMPARABLE),
    ops.Minimum: ("MINIMUM", COMPARABLE),
    ops.Mul: ("MUL", NUMERIC),
    ops.Neg: ("NEG", NUMERIC),
    ops.Not: ("LOGICAL_NOT", frozenset({BOOL})),
    ops.NotEqual: ("NOT_EQUAL", NUMERIC | {BOOL}),
    ops.Or: ("LOGICAL_OR", frozenset({BOOL})),
    # The int32 kernel computes in double precision, and does not wrap.
    ops.Pow: ("POW", FLOAT),
    ops.Round: ("ROUND", FLOAT),
    ops.Select: ("SELECT_V2", MOVABLE),
    ops.Sign: ("SIGN", WORDS | {F64}),
    ops.Sin: ("SIN", FLOAT),
    ops.Sqrt: ("SQRT", FLOAT),
    ops.Sub: ("SUB", NUMERIC),
    ops.Tanh: ("TANH", FLOAT),
}

# erf(x) ≈ tanh(x·P(x²)) up to x = 4, where it rounds to 1. A minimax fit, highest power first.
_ERF_POLYNOMIAL = (
    1.41893593e-07,
    -5.6690265e-06,
    8.76398641e-05,
    -0.000619789578,
    -0.000191826895,
    0.102769055,
    1.12837927,
)
_ERF_SATURATES = 4.0


def builtin(w: Writer, node: Node) -> None:
    divides = node.op in (ops.Div, ops.FloorDiv, ops.FloorMod)
    # onert's division does not trap, and it could not select integers.
    traps = divides and w.schema is TFLITE and may_overflow(node)
    inputs = _without_minus_one(w, node) if traps else node.inputs
    w.emit(_BUILTINS[node.op][0], inputs, node.outputs)


def _without_minus_one(w: Writer, division: Node) -> Sequence[Port]:
    """Other operands with the same result: x/−1 is −x/1."""
    (x, y), dtype = division.inputs, division.output.dtype
    is_minus_one = w.compute("EQUAL", [y, w.constant(-1, dtype)], BOOL, y.shape)
    divisor = w.compute("SELECT_V2", [is_minus_one, w.constant(1, dtype), y], dtype, y.shape)
    if division.op is ops.FloorMod:
        return x, divisor
    negated = w.compute("NEG", [x], dtype, x.shape)
    dividend = w.compute("SELECT_V2", [is_minus_one, negated, x], dtype, division.output.shape)
    return dividend, divisor


for _op, (_, _dtypes) in _BUILTINS.items():  # Only the kernels that broadcast limit the rank.
    writes(_op, dtypes=_dtypes, max_rank=None if issubclass(_op, ops.Unary) else MAX_AXES)(builtin)


@fuses(ops.Mul)
def square(w: Writer, node: Node) -> bool:
    x, y = node.inputs
    if x is not y or x.dtype != F32:
        return False
    if difference := x.produced_only_for_me(ops.Sub):
        w.emit("SQUARED_DIFFERENCE", difference.inputs, node.outputs)
    else:
        w.emit("SQUARE", [x], node.outputs)
    return True


@writes(ops.Xor, dtypes={BOOL, I32}, max_rank=MAX_AXES)
def xor(w: Writer, node: Node) -> None:
    w.emit("NOT_EQUAL" if node.output.dtype == BOOL else "BITWISE_XOR", node.inputs, node.outputs)


def _may_be_zero(node: Node) -> str | None:
    """XNNPACK makes NaN of 1/√0. Norms keep clear of it with an epsilon."""
    guard = node.inputs[0].produced_by(ops.Add, ops.Maximum)
    is_guarded = guard and any((x.scalar or 0) > 0 for x in guard.inputs)
    return None if is_guarded else "is wrong at zero"


@writes(ops.Rsqrt, unless=_may_be_zero)
def rsqrt(w: Writer, node: Node) -> None:
    w.emit("RSQRT", node.inputs, node.outputs)


def _broadcasts(node: Node) -> str | None:
    return "cannot broadcast" if node.inputs[0].shape != node.inputs[1].shape else None


@writes(ops.Atan2, dtypes={F32, F64}, unless=_broadcasts)
def atan2(w: Writer, node: Node) -> None:
    w.emit("ATAN2", node.inputs, node.outputs)


@fallback(ops.Atan2)
def broadcast_first(b: Builder, node: Node) -> Value:
    return b.like(node, *_broadcast_together(b, node.inputs))


def _saturates(node: Node) -> bool:
    """Whether CAST would clip a float that TensorFlow wraps."""
    (x,), dtype = node.inputs, node["dtype"]
    if x.dtype.kind != "f" or dtype.kind not in "iu" or dtype not in WIDER:
        return False
    clamp = x.produced_by(ops.Clamp)
    return not (clamp and lowest(dtype) <= clamp["low"] and clamp["high"] <= highest(dtype))


def _cast_obstacle(node: Node) -> str | None:
    if node["dtype"] == U64:
        return "has no kernel for u64"
    return "saturates" if _saturates(node) else None


@writes(ops.Cast, dtypes=EVERY_DTYPE - {U64}, unless=_cast_obstacle)
def cast(w: Writer, node: Node) -> None:
    w.emit("CAST", node.inputs, node.outputs, **cast_options(node.inputs[0].dtype, node["dtype"]))


@fallback(ops.Cast)
def truncate_then_wrap(b: Builder, node: Node) -> Value | None:
    (x,), dtype = node.inputs, node["dtype"]
    return b.cast(b.cast(x, WIDER[dtype]), dtype) if _saturates(node) else None


@fallback(ops.Cast)
def cast_u64_by_its_bits(b: Builder, node: Node) -> Value | None:
    (x,), dtype = node.inputs, node["dtype"]
    if "f" in (x.dtype.kind, dtype.kind):
        return None
    x = b.emit(Bitcast, x, dtype=I64) if x.dtype == U64 else x
    return b.emit(Bitcast, b.cast(x, I64), dtype=U64) if dtype == U64 else b.cast(x, dtype)


@writes(Bitcast, dtypes=EVERY_DTYPE)
def bitcast(w: Writer, node: Node) -> None:
    w.emit("BITCAST", node.inputs, node.outputs)


@fallback(*_BUILTINS, ops.Xor, ops.PRelu)
def merge_axes(b: Builder, node: Node) -> Value | None:
    fits = node.output.rank <= MAX_AXES or len(node.inputs) == 1
    return None if fits else in_fewer_axes(b, node, MAX_AXES)


def in_fewer_axes(b: Builder, node: Node, max_rank: int) -> Value:
    """Neighbouring axes on which the inputs broadcast alike can be one."""
    rank = node.output.rank
    inputs = [b.unsqueeze(x, range(rank - x.rank)) for x in node.inputs]
    axes = [axis for axis in range(rank) if node.output.shape[axis] != 1]
    alike = runs([[x.shape[axis] == 1 for x in inputs] for axis in axes])
    groups = [[axes[place] for place in run] for run in alike] or [[]]
    # An unknown size may turn out to be 1, and so to broadcast.
    certain = all(len({x.shape[axis] for x in inputs} - {1}) < 2 for axis in range(rank))
    if len(groups) > max_rank or not certain:
        inputs, groups = _broadcast_together(b, inputs), [list(range(rank))]
    result = b.like(node, *[merged(b, x, groups) for x in inputs])
    return b.reshape(result, broadcast_sizes(b, node.inputs))


def _broadcast_together(b: Builder, values: Sequence[Value]) -> list[Value]:
    sizes = broadcast_sizes(b, values)
    first, *others = [b.emit(ops.Broadcast, x, shape=sizes) for x in values]
    return [first, *(b.assume(x, first.shape) for x in others)]


@fallback(ops.FloorDiv)
def floor_the_quotient(b: Builder, node: Node) -> Value | None:
    x, y = node.inputs
    return b.emit(ops.Floor, x / y) if x.dtype == F32 else None


@fallback(ops.Rem)
def remainder(b: Builder, node: Node) -> Value | None:
    x, y = node.inputs
    if x.dtype != F32:
        return None
    magnitude = b.emit(ops.Abs, x) % b.emit(ops.Abs, y)
    return b.select(b.less(x, 0), -magnitude, magnitude)


@fallback(ops.Erf)
def erf(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    squares = b.minimum(x * x, _ERF_SATURATES**2)
    total = squares * _ERF_POLYNOMIAL[0]
    for coefficient in _ERF_POLYNOMIAL[1:-1]:
        total = (total + coefficient) * squares
    return b.emit(ops.Tanh, (total + _ERF_POLYNOMIAL[-1]) * x)
