"""Checks that the type rules share."""

from __future__ import annotations

from collections.abc import Sequence

from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.ir import Array, Dim, DType, Value
from canonical.ir.types import (
    F16,
    F32,
    broadcast_shapes,
    dtype_name,
    format_shape,
    shapes_may_equal,
)


def common_dtype(kinds: str, first: Value, *others: Value | None) -> DType:
    """The one dtype of the values, which must be of these NumPy kinds."""
    dtype = first.dtype
    for other in others:
        if other is not None and other.dtype != dtype:
            raise InvalidGraphError(f"mixes {dtype_name(dtype)} and {dtype_name(other.dtype)}")
    if dtype.kind not in kinds:
        raise UnsupportedError(f"does not take {dtype_name(dtype)}")
    return dtype


def check_rank(value: Value, lowest: int, highest: int | None = None) -> None:
    """Without `highest`, any rank from `lowest` up will do."""
    rank = len(value.shape)
    if rank < lowest or (highest is not None and rank > highest):
        wanted = lowest if highest == lowest else f"{lowest} to {highest or 'any'}"
        raise InvalidGraphError(f"needs rank {wanted}, not {value.type}")


def check_axes(axes: Sequence[int], rank: int) -> None:
    if list(axes) != sorted(set(axes)) or not all(0 <= axis < rank for axis in axes):
        raise InvalidGraphError(f"axes {list(axes)} do not fit rank {rank}")


def check_sizes(sizes: Sequence[Dim], what: str) -> None:
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise InvalidGraphError(f"{what} {format_shape(sizes)} must not be negative")


def check_within(x: Value, what: str, *operands: Value) -> None:
    """Each operand must broadcast to the shape of x."""
    for operand in operands:
        shape = broadcast_shapes(x.shape, operand.shape)
        require(shapes_may_equal(shape, x.shape), f"{what} must not enlarge x")


def check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise InvalidGraphError(f"{name} is '{value}', not one of {', '.join(choices)}")


def widened(x: Array) -> Array:
    """float16 as float32, in which kernels compute and add up."""
    return x.astype(F32) if x.dtype == F16 else x
