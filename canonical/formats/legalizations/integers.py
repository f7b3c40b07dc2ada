"""Integer division and powers, which wrap in TensorFlow where the runtimes crash or round."""

from __future__ import annotations

from canonical import ops
from canonical.ir import Dim, Node, Value
from canonical.ir.dims import never_negative
from canonical.ir.types import I32, I64, lowest

DIVISIONS = (ops.Div, ops.FloorDiv, ops.FloorMod, ops.Rem)


def may_overflow(division: Node) -> bool:
    """Whether it may divide the lowest integer by −1, which kills the process."""
    x, y = division.inputs
    return x.dtype in (I32, I64) and _may_be_lowest(x) and _may_be_minus_one(y)


def holds_sizes(x: Value) -> bool:
    """Whether all its elements are known in terms of sizes, and none is negative."""
    sizes = _sizes_in(x) if x.data is None else x.data.ravel().tolist()
    return sizes is not None and all(map(never_negative, sizes))


def power_by_squaring(x: Value, exponent: int) -> Value:
    """For a positive exponent, whose bits are taken from the highest down."""
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = result * result
        if bit == "1":
            result = result * x
    return result


def _is_widened(x: Value, kinds: str) -> bool:
    """Whether x comes from a narrower dtype of these kinds."""
    if cast := x.produced_by(ops.Cast):
        source = cast.inputs[0].dtype
        return source.kind in kinds and source.itemsize < x.dtype.itemsize
    return False


def _sizes_in(x: Value) -> list[Dim] | None:
    """The elements of x, if all are known in terms of sizes."""
    if x.contents is None:
        return None
    sizes: list[Dim] = x.contents.ravel().tolist()
    return None if None in sizes else sizes


def _may_be_lowest(x: Value) -> bool:
    if x.data is not None:
        return bool((x.data == lowest(x.dtype)).any())
    return not _is_widened(x, "biu") and _sizes_in(x) is None


def _may_be_minus_one(y: Value) -> bool:
    if y.data is not None:
        return bool((y.data == -1).any())
    if (sizes := _sizes_in(y)) is not None:
        return not all(map(never_negative, sizes))
    return not _is_widened(y, "bu")
