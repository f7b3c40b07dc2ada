"""Reading and joining strings."""

from __future__ import annotations

from collections.abc import Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value
from canonical.ir.strings import as_text
from canonical.ir.types import STRING
from moco_py.lowering.tf_op import TFOp


def constant_text(op: TFOp, position: int) -> str:
    """A constant input of one string, as text that keeps every byte."""
    array = op.constant(position)
    require(array.dtype == STRING and array.size == 1, f"its input {position} must be one string")
    return as_text(array.item())


def joined(b: Builder, parts: Sequence[Value], separator: str) -> Value:
    result, *others = parts
    for part in others:
        # The separator goes onto the part, where it folds if that is a constant.
        suffix = b.emit(ops.StringConcat, separator, part) if separator else part
        result = b.emit(ops.StringConcat, result, suffix)
    return result
