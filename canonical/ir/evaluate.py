"""Applies an op's type rule and kernel, and works out what is known before run time.

`Value.contents` holds the array of a Const, and of any short result that follows from constants
and shapes. A short integer result that is only partly known holds an object array of
dimensions, with None where nothing is known. So Shape → StridedSlice → Pack → Reshape gives a
known shape even when the batch size is unknown.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from canonical.errors import RunError
from canonical.ir.dims import Dim, Expr, may_wrap, unknown
from canonical.ir.graph import Value, fill_slots
from canonical.ir.op import OpKind, Trait
from canonical.ir.types import I32, I64, STRING, Array, TensorType, is_splat, static_shape

# A tensor of at most this many elements is short: its contents are worked out even without folding.
SHORT = 64
# Folding may build a constant of this many elements, or as many as its inputs store.
MAX_FOLDED_ELEMENTS = 1 << 20

_TRACKED_DTYPES = {I32, I64}


def known(value: Value) -> Array | None:
    """The elements of a value, if every one is known."""
    contents = value.contents
    return (
        None
        if contents is None or (contents.dtype.hasobject and value.dtype != STRING)
        else contents
    )


def as_dim(size: Value | int) -> Dim:
    """A size as an entry of a shape. A scalar of which nothing is known gives a new unknown."""
    if not isinstance(size, Value):
        return size
    dim: Dim | None = None if size.contents is None else size.contents.item()
    return unknown() if dim is None else dim


def infer_types(
    op: OpKind, inputs: Sequence[Value], attrs: dict[str, Any], sizes: Sequence[Value]
) -> list[TensorType]:
    if sizes:
        attrs = _with_sizes(op, attrs, [*inputs, *map(as_dim, sizes)])
    types = op.infer(*inputs, **attrs)
    return types if isinstance(types, list) else [types]


def run_kernel(
    op: OpKind,
    arrays: Sequence[Array],
    attrs: dict[str, Any],
    sizes: Sequence[Array],
    types: Sequence[TensorType | Value],
) -> list[Array]:
    if sizes:
        attrs = _with_sizes(op, attrs, [*arrays, *map(int, sizes)])
    try:
        with np.errstate(all="ignore"):
            results = op.run(*arrays, **attrs)
            listed = results if isinstance(results, list) else [results]
            return [np.asarray(r, type.dtype) for r, type in zip(listed, types, strict=True)]
    except (IndexError, ValueError) as error:  # NumPy raises these for bad indices and shapes.
        raise RunError(str(error)) from error


def infer_contents(
    op: OpKind,
    inputs: Sequence[Value],
    attrs: dict[str, Any],
    sizes: Sequence[Value],
    types: Sequence[TensorType],
    any_size: bool,
) -> list[Array] | None:
    """What is known of the results' elements. Long results are computed only with `any_size`."""
    arrays = []
    for operand in (*inputs, *sizes) if sizes else inputs:
        if operand.contents is None or (array := known(operand)) is None:
            tracked = op.track is not None and not sizes and types[0].dtype in _TRACKED_DTYPES
            return _track(op, inputs, attrs, types) if tracked else None
        arrays.append(array)
    # Even a short compressed constant stays unknown, or the ops that read it would fold it away.
    if op.regions or Trait.VOLATILE in op.traits or Trait.KEEPS_CONSTANTS in op.traits:
        return None
    shapes = [static_shape(type.shape) for type in types]
    stored = sum(1 if is_splat(array) else array.size for array in arrays)
    # The ops whose sizes depend on data give at most a few elements for each that they read.
    produced = sum(stored if shape is None else math.prod(shape) for shape in shapes)
    if produced > SHORT and not any_size:
        return None
    try:
        if produced > SHORT and (splats := _fold_splats(op, arrays, attrs, types)):
            return splats
        largest = max([produced, *(array.size for array in arrays)])
        if largest > max(stored, MAX_FOLDED_ELEMENTS):
            return None
        return run_kernel(op, arrays[: len(inputs)], attrs, arrays[len(inputs) :], types)
    except RunError:  # The node may lie in a branch that is never taken.
        return None


def _with_sizes(op: OpKind, attrs: dict[str, Any], operands: Sequence[Any]) -> dict[str, Any]:
    return attrs | {name: fill_slots(attrs[name], operands) for name in op.sizes}


def _fold_splats(
    op: OpKind, arrays: list[Array], attrs: dict[str, Any], types: Sequence[TensorType]
) -> list[Array] | None:
    """If each input repeats one value, computes the one value that the result repeats."""
    if not arrays or not all(map(is_splat, arrays)):
        return None
    elements = [np.asarray(array.flat[0], array.dtype) for array in arrays]
    if Trait.ELEMENTWISE in op.traits:
        (element,) = run_kernel(op, elements, attrs, (), types)
    elif Trait.MOVES in op.traits and len(arrays) == 1:
        (element,) = elements
    else:
        return None
    return [np.broadcast_to(element, static_shape(type.shape) or ()) for type in types]


def _is_short(shape: Sequence[Dim]) -> bool:
    sizes = static_shape(shape)
    return sizes is not None and math.prod(sizes) <= SHORT


def _track(
    op: OpKind, inputs: Sequence[Value], attrs: dict[str, Any], types: Sequence[TensorType]
) -> list[Array] | None:
    """The contents of short integer results, where the inputs are only partly known."""
    assert op.track is not None
    if all(x.contents is None for x in inputs):
        return None
    if not all(_is_short(x.shape) and x.dtype in _TRACKED_DTYPES for x in inputs):
        return None
    if not all(_is_short(type.shape) for type in types):
        return None
    # A new array of objects is full of None.
    arrays = [
        np.empty(x.static_shape or (), object) if x.contents is None else x.contents.astype(object)
        for x in inputs
    ]
    try:
        results = op.track(*arrays, **attrs)
    except RunError:
        return None
    if results is None:
        return None
    if Trait.ELEMENTWISE in op.traits and types[0].dtype == I64:
        for_each_element = np.frompyfunc(_unless_wrap_cancels, len(arrays) + 1, 1)
        results = for_each_element(results, *arrays)
    listed = results if isinstance(results, list) else [results]
    return [_settled(np.asarray(r, object), type) for r, type in zip(listed, types, strict=True)]


def _unless_wrap_cancels(result: Dim | None, *operands: Dim | None) -> Dim | None:
    """Forgets an i64 result in which a term cancelled that may have overflowed.

    Casts are not tracked, so two i64 values with the same expression differ at run time if one of
    them overflowed as an i32 before it was cast.
    """
    may_have_wrapped = any(dim is not None and may_wrap(dim) for dim in operands)
    return None if may_have_wrapped and result is not None and not may_wrap(result) else result


def _settled(dims: Array, type: TensorType) -> Array:
    """Wraps integers as at run time. Gives an integer array if every element is known."""
    half = 2 ** (8 * type.dtype.itemsize - 1)

    def wrapped(dim: Dim | None) -> Dim | None:
        if isinstance(dim, Expr):
            return dim if all(-half <= factor < half for _, factor in dim.terms) else None
        return None if dim is None else (dim + half) % (2 * half) - half

    elements = [wrapped(dim) for dim in dims.flat]
    is_known = all(isinstance(dim, int) for dim in elements)
    return np.array(elements, type.dtype if is_known else object).reshape(dims.shape)
