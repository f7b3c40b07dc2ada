"""Computes in the dtypes that a runtime has. Any other is left only at the model's ends."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.elements import may_be_large, value_range
from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.formats.backend import computed_in, data_dtype, is_promotable
from canonical.formats.onnx.backend import BACKEND, for_opencv
from canonical.ir import DType, Graph, Node, OpKind, Value
from canonical.ir.types import BOOL, F16, F32, I32, I64, U32, dtype_name, highest, lowest
from canonical.rewrite import Replacement, expand
from canonical.targets import Target

# The operators that are not named as their ops are.
_OPERATORS: dict[OpKind, str] = {
    ops.AvgPool: "AveragePool",
    ops.Clamp: "Clip",
    ops.FloorMod: "Mod",
    ops.LessEqual: "LessOrEqual",
    ops.Maximum: "Max",
    ops.Minimum: "Min",
    ops.MirrorPad: "Pad",
    ops.NotEqual: "Equal",
    ops.Select: "Where",
}


def check_ends(graph: Graph, target: Target, name: str) -> None:
    for role, names, values, dtypes in (
        ("input", graph.input_names, graph.inputs, target.input_dtypes),
        ("output", graph.output_names, graph.outputs, target.output_dtypes),
    ):
        for end, x in zip(names, values, strict=True):
            is_empty = 0 in x.shape and not target.has_empty_tensors
            if is_empty or (dtypes is not None and x.dtype.name not in dtypes):
                raise UnsupportedError(
                    f"the {role} '{end}' is {x.type}, and {name} has no such {role}",
                    hint=f"name another tensor in --{role}s",
                )


def _has(target: Target, dtype: DType) -> bool:
    return target.has_dtype(dtype.name)


def _promoted(dtype: DType) -> DType | None:
    if dtype.kind in "iu" and dtype.itemsize < 4:
        return I32
    return {F16: F32, U32: I64}.get(dtype)


def _lacks_dtype(node: Node, target: Target) -> str | None:
    if node.op in (ops.Const, ops.Cast, ops.SizeOf, ops.Quantize, ops.Dequantize):
        return None
    lacking = [x.dtype for x in node.inputs + node.outputs if not _has(target, x.dtype)]
    return f"has no kernel for {dtype_name(lacking[0])} in {target.runtime}" if lacking else None


def _promote(b: Builder, node: Node) -> Replacement:
    if node.op is ops.Widen:
        return b.cast(node.inputs[0], node.output.dtype)
    wider = _promoted(data_dtype(node))
    return computed_in(wider, b, node) if wider and is_promotable(node) else None


def _fits(x: Value, dtype: DType) -> bool:
    low, high = value_range(x)
    return bool(lowest(dtype) <= low and high <= highest(dtype))


def _must_wrap(node: Node, target: Target) -> str | None:
    """A Cast to an integer dtype that the runtime lacks cannot be trusted to wrap."""
    if node.op is not ops.Cast or node.output.dtype.kind not in "iu":
        return None
    dtype = node.output.dtype
    x = node.inputs[0]
    # OpenCV saturates or does nothing, and ONNX Runtime 1.16 drops such a Cast before another.
    is_distrusted = target.avoids_opencv_faults and x.dtype.kind in "iu" and dtype.itemsize < 4
    is_safe = (_has(target, dtype) and not is_distrusted) or _fits(x, dtype)
    return None if is_safe else f"has no kernel for {dtype_name(dtype)} in {target.runtime}"


def _wrap_first(b: Builder, cast: Node) -> Value | None:
    dtype = cast.output.dtype
    wider = _promoted(dtype)
    if wider is None:
        return None
    x, least = b.cast(cast.inputs[0], wider), int(lowest(dtype))
    span = 2 ** (8 * dtype.itemsize)
    return b.like(cast, (x + -least) % span + least if least else x % span)


def _casts_from_lacking(node: Node, target: Target) -> str | None:
    if node.op not in (ops.Cast, ops.SizeOf):
        return None
    (x,) = node.inputs
    if _has(target, x.dtype) or x.node is None:
        return None
    return f"has no kernel for {dtype_name(x.dtype)} in {target.runtime}"


def _skip_the_narrow_value(b: Builder, node: Node) -> Value | None:
    """What a promoted op gives need not be narrowed for the next."""
    (narrow,) = node.inputs
    first = narrow.produced_by(ops.Cast)
    wider = _promoted(narrow.dtype)
    if first is None or wider is None:
        return None
    if wider.kind != "f" and not _fits(first.inputs[0], narrow.dtype):
        return None  # It has yet to be wrapped.
    wide = b.cast(first.inputs[0], wider)
    return b.like(node, wide) if node.op is ops.SizeOf else b.cast(wide, node.output.dtype)


def _operator_takes(target: Target, node: Node, dtype: DType) -> bool:
    table, operator = target.onnx_operators, _OPERATORS.get(node.op, node.op.name)
    return table is None or operator not in table or table.takes(operator, dtype.name)


def _operator_lacks_dtype(node: Node, target: Target) -> str | None:
    dtype = data_dtype(node)
    if _operator_takes(target, node, dtype):
        return None
    return f"has no kernel for {dtype_name(dtype)} in {target.runtime}"


def _compute_in_floats(b: Builder, node: Node) -> Replacement:
    if node.op.expand and data_dtype(node) != BOOL:
        return expand(b, node)
    is_exact = node.op is ops.NonZero or not any(map(may_be_large, node.inputs))
    return computed_in(F32, b, node) if is_exact else None


def _lists_dtypes(target: Target) -> bool:
    return target.dtypes is not None


BACKEND.limits(_lacks_dtype, _promote, targets=_lists_dtypes)
BACKEND.limits(_must_wrap, _wrap_first, targets=lambda t: _lists_dtypes(t) or for_opencv(t))
BACKEND.limits(_casts_from_lacking, _skip_the_narrow_value, targets=_lists_dtypes)
BACKEND.limits(_operator_lacks_dtype, _compute_in_floats, targets=_lists_dtypes)
