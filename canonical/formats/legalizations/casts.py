"""Casts from floats to integers, for runtimes that may leave the fraction on."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.elements import is_whole, value_range
from canonical.builder import Builder
from canonical.ir import Node, Value


def cuts_off_fractions(cast: Node) -> bool:
    return cast.output.dtype.kind in "iu" and not is_whole(cast.inputs[0])


def truncate_first(b: Builder, cast: Node) -> Value:
    (x,) = cast.inputs
    if value_range(x)[0] >= 0:
        return b.like(cast, b.emit(ops.Floor, x))
    return b.like(cast, b.emit(ops.Sign, x) * b.emit(ops.Floor, b.emit(ops.Abs, x)))
