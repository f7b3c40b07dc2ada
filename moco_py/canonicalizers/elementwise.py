"""Arithmetic, logic and comparison."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import OpKind, Value
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import Lowered, TFOp


def one_to_one(target: OpKind, *names: str, ignores: Sequence[str] = ()) -> None:
    """Registers TF ops that mean just what a canonical op means."""
    canonicalizer(*names, ignores=ignores)(lambda b, op: b.emit(target, *op.inputs))


for _op in (
    *(ops.Abs, ops.Neg, ops.Sign, ops.Floor, ops.Ceil, ops.Sqrt, ops.Rsqrt, ops.Exp, ops.Log),
    *(ops.Sin, ops.Cos, ops.Tanh, ops.Erf, ops.Erfc, ops.Sub, ops.Mul, ops.Pow, ops.Atan2),
    *(ops.FloorDiv, ops.FloorMod, ops.Maximum, ops.Minimum),
    *(ops.Equal, ops.NotEqual, ops.Less, ops.LessEqual),
):
    one_to_one(_op, _op.name)

one_to_one(ops.Add, "Add", "AddV2")
one_to_one(ops.Div, "RealDiv", "Div")
one_to_one(ops.Rem, "TruncateMod", "Mod")
one_to_one(ops.And, "LogicalAnd")
one_to_one(ops.Or, "LogicalOr")
one_to_one(ops.Not, "LogicalNot")
one_to_one(ops.Select, "SelectV2")


@canonicalizer("Greater")
def greater(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.Less, *reversed(op.inputs))


@canonicalizer("GreaterEqual")
def greater_equal(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.LessEqual, *reversed(op.inputs))


@canonicalizer("Round", "Rint")
def round_to_even(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    return b.emit(ops.Round, x) if x.dtype.kind == "f" else x


@canonicalizer("AddN")
def add_n(b: Builder, op: TFOp) -> Value:
    require(op.inputs, "has no inputs")
    return functools.reduce(Value.__add__, op.inputs)


@canonicalizer("BiasAdd", "BiasAddV1")
def bias_add(b: Builder, op: TFOp) -> Value:
    x, bias = op.inputs
    return x + b.along_axis(bias, op.channel_axis, x.rank)


@canonicalizer("Square")
def square(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    return x * x


@canonicalizer("SquaredDifference", aliases=["ResolveSquaredDifference"])
def squared_difference(b: Builder, op: TFOp) -> Value:
    x, y = op.inputs
    difference = x - y
    return difference * difference


@canonicalizer("Reciprocal", "Inv")
def reciprocal(b: Builder, op: TFOp) -> Value:
    return 1 / op.input(0)


@canonicalizer("ClipByValue")
def clip_by_value(b: Builder, op: TFOp) -> Value:
    x, low, high = op.inputs
    return b.maximum(b.minimum(x, high), low)


@canonicalizer("Select")
def select_rows(b: Builder, op: TFOp) -> Value:
    """A vector condition picks whole rows."""
    condition, x, y = op.inputs
    return b.select(b.along_axis(condition, 0, x.rank) if condition.rank == 1 else condition, x, y)


@canonicalizer("Cast")
def cast(b: Builder, op: TFOp) -> Lowered:
    return b.cast(op.input(0), op.dtype("DstT"))
