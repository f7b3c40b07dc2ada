"""Inputs, outputs, constants, and ops that pass their inputs on."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import BlockedError, Lowered, TFOp


@canonicalizer("TFPull", aliases=["CanonicalizePlaceholder"])
def graph_input(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    if x.dtype.names:
        raise BlockedError
    return x


@canonicalizer("TFPush")
def graph_output(b: Builder, op: TFOp) -> Value:
    return op.input(0)


@canonicalizer("Const", "HostConst")
def const(b: Builder, op: TFOp) -> Lowered:
    dtype, array = op.dtype("dtype"), op["value"]
    require(array is not None and array.dtype == dtype, "its value is not of its dtype")
    return b.const(array)


@canonicalizer("Identity", "IdentityN", "RefIdentity", "Snapshot", "DeepCopy")
def identity(b: Builder, op: TFOp) -> list[Lowered]:
    return op.arguments


@canonicalizer("StopGradient", "PreventGradient", ignores=["message"])
def stop_gradient(b: Builder, op: TFOp) -> list[Lowered]:
    return op.arguments


@canonicalizer("CheckNumerics", "CheckNumericsV2", ignores=["message"])
def check_numerics(b: Builder, op: TFOp) -> list[Lowered]:
    """Like Assert, it has no effect on valid input."""
    return op.arguments


@canonicalizer("Print", ignores=["message", "first_n", "summarize"])
def print_and_pass_on(b: Builder, op: TFOp) -> Lowered:
    """Nothing is printed."""
    return op.arguments[0]


@canonicalizer("PlaceholderWithDefault", ignores=["shape"])
def default_value(b: Builder, op: TFOp) -> list[Lowered]:
    return op.arguments


@canonicalizer("CustomCall")
def custom_call(b: Builder, op: TFOp) -> Value:
    op.refuse_bfloat16()
    result = {"dtype": op.dtype("dtype"), "shape": op["shape"]}
    return b.emit(ops.Custom, *op.inputs, kind=op["kind"], options=op["options"], **result)
