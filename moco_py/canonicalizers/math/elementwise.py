"""Arithmetic, logic and comparison."""

from __future__ import annotations

import functools
import math

from canonical import ops
from canonical.builder import Builder
from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.ir import Value
from canonical.ir.types import STRING, broadcast_shapes, merge_shapes
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.registration import one_to_one
from moco_py.lowering.bfloat16 import cast_to_bfloat16
from moco_py.lowering.table import all_canonicalizers, canonicalizer
from moco_py.lowering.tf_op import Lowered, TFOp
from moco_py.reader.dtypes import BFLOAT16
from moco_py.reader.registry import signature_of

for _op in (
    *(ops.Abs, ops.Neg, ops.Sign, ops.Floor, ops.Ceil, ops.Sqrt, ops.Rsqrt, ops.Exp, ops.Log),
    *(ops.Sin, ops.Cos, ops.Tanh, ops.Erf, ops.Erfc, ops.Sub, ops.Mul, ops.Pow, ops.Atan2),
    *(ops.FloorDiv, ops.FloorMod, ops.Maximum, ops.Minimum, ops.Less, ops.LessEqual),
):
    one_to_one(_op, _op.name)

one_to_one(ops.Div, "RealDiv", "Div")
one_to_one(ops.Rem, "TruncateMod", "Mod")
one_to_one(ops.And, "LogicalAnd")
one_to_one(ops.Or, "LogicalOr")
one_to_one(ops.Not, "LogicalNot")
one_to_one(ops.Select, "SelectV2")


@canonicalizer("Add", "AddV2")
def add(b: Builder, op: TFOp) -> Value:
    x, y = op.inputs
    return b.emit(ops.StringConcat if x.dtype == STRING else ops.Add, x, y)


@canonicalizer("Equal", "NotEqual")
def equality(b: Builder, op: TFOp) -> Value:
    """With incompatible_shape_error=False, shapes that do not broadcast give one bool scalar."""
    x, y = op.inputs
    if not op["incompatible_shape_error"]:
        try:
            broadcast_shapes(x.shape, y.shape)
        except InvalidGraphError:
            return b.const(op.type == "NotEqual")
    return b.apply(op.type, x, y)


@canonicalizer("ApproximateEqual")
def approximate_equal(b: Builder, op: TFOp) -> Value:
    x, y = op.inputs
    merge_shapes(x.shape, y.shape)
    return b.emit(ops.LessEqual, b.emit(ops.Abs, x - y), op["tolerance"])


@canonicalizer("IsNan")
def is_nan(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    return b.emit(ops.NotEqual, x, x)


@canonicalizer("IsInf")
def is_infinite(b: Builder, op: TFOp) -> Value:
    return b.equal(b.emit(ops.Abs, *op.inputs), math.inf)


@canonicalizer("IsFinite")
def is_finite(b: Builder, op: TFOp) -> Value:
    return b.less(b.emit(ops.Abs, *op.inputs), math.inf)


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


@canonicalizer("AddN", "AccumulateNV2", ignores=["shape"])
def add_n(b: Builder, op: TFOp) -> Value:
    require(op.inputs, "has no inputs")
    functools.reduce(merge_shapes, [x.shape for x in op.inputs])  # AddN does not broadcast.
    return functools.reduce(Value.__add__, op.inputs)


@canonicalizer("BiasAdd", "BiasAddV1")
def bias_add(b: Builder, op: TFOp) -> Value:
    x, bias = op.inputs
    check_rank(x, 2)
    merge_shapes(bias.shape, [x.shape[op.channel_axis]])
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


@canonicalizer("TruncateDiv")
def truncated_quotient(b: Builder, op: TFOp) -> Value:
    quotient = b.emit(ops.Div, *op.inputs)
    if quotient.dtype.kind != "f":
        return quotient
    return b.select(b.less(quotient, 0), b.emit(ops.Ceil, quotient), b.emit(ops.Floor, quotient))


@canonicalizer("DivNoNan")
def divide_or_zero(b: Builder, op: TFOp) -> Value:
    x, y = op.inputs
    return b.select(b.equal(y, 0), 0, x / y)


@canonicalizer("MulNoNan")
def multiply_or_zero(b: Builder, op: TFOp) -> Value:
    x, y = op.inputs
    return b.select(b.equal(y, 0), 0, x * y)


@canonicalizer("Xdivy")
def zero_or_divide(b: Builder, op: TFOp) -> Value:
    x, y = op.inputs
    return b.select(b.equal(x, 0), 0, x / y)


@canonicalizer("Cross")
def cross_product(b: Builder, op: TFOp) -> Value:
    x, y = op.inputs
    check_rank(x, 1)
    merge_shapes(merge_shapes(x.shape, y.shape)[-1:], [3])

    def rotated(vectors: Value) -> Value:
        return b.gather(vectors, b.vector([1, 2, 0]), -1)

    return rotated(x * rotated(y) - rotated(x) * y)


@canonicalizer("ClipByValue")
def clip_by_value(b: Builder, op: TFOp) -> Value:
    x, low, high = op.inputs
    return b.maximum(b.minimum(x, high), low)


@canonicalizer("Select")
def select_rows(b: Builder, op: TFOp) -> Value:
    """A vector condition picks whole rows."""
    condition, x, y = op.inputs
    rows = b.along_axis(condition, 0, x.rank) if condition.rank == 1 else condition
    # Unlike SelectV2 it never broadcasts, so a loop's state keeps its unknown batch.
    return b.assume(b.select(rows, x, y), x.shape)


@canonicalizer("Cast")
def cast(b: Builder, op: TFOp) -> Lowered:
    x, dtype = op.input(0), op.dtype("DstT")
    if op["DstT"] == BFLOAT16:
        return cast_to_bfloat16(b, op.node, x)
    if not (x.dtype.kind == dtype.kind == "f" and dtype.itemsize < x.dtype.itemsize):
        op.get("Truncate")  # It matters only where a float loses digits.
    return b.cast(x, dtype)


@canonicalizer("_UnaryOpsComposition")
def unary_composition(b: Builder, op: TFOp) -> Value:
    """Grappler's chain of ops that each have one input and no attribute."""
    (x,) = op.inputs
    for name in op["op_names"]:
        signature = signature_of(name) if name in all_canonicalizers() else None
        if signature is None or len(signature.inputs) != 1 or set(signature.kinds) != {"T"}:
            raise UnsupportedError(f"does not support {name!r} in op_names")
        result = all_canonicalizers()[name].build(b, TFOp(op.caller, b, op.node, [x]))
        if not isinstance(result, Value) or result.dtype != x.dtype:
            raise UnsupportedError(f"does not support {name!r} in op_names")
        x = result
    return x
