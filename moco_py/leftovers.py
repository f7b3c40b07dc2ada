"""Says which TF nodes could not be converted, why, and what to do next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from canonical.errors import UnsupportedError, aligned_rows
from moco_py.reader import dtypes
from moco_py.reader.registry import signature_of
from moco_py.tf_op import TFOp


class Leftover(NamedTuple):
    op: str
    name: str
    reason: str
    hint: str | None = None


def missing_canonicalizer(op: TFOp) -> Leftover:
    if signature_of(op.type) is None:
        hint = "describe it in a file for --customop, or cut it off with --inputs or --outputs"
        return Leftover(op.type, op.name, "is not a TensorFlow op that we know", hint)
    if any(value.dtype == dtypes.STRING for value in op.node.inputs):
        return Leftover(op.type, op.name, "reads a string")
    return Leftover(op.type, op.name, "has no canonicalizer")


def report(leftovers: Sequence[Leftover], outputs: Sequence[str]) -> UnsupportedError:
    count = "1 op" if len(leftovers) == 1 else f"{len(leftovers)} ops"
    goal = f"'{outputs[0]}'" if len(outputs) == 1 else "the outputs"
    rows = aligned_rows([(left.op, f"'{left.name}'", left.reason) for left in leftovers])
    cut = f"start after them with --inputs='{leftovers[-1].name}:0[SIZES]'"
    hint = next((left.hint for left in leftovers if left.hint), cut)
    return UnsupportedError(f"{count} on the way to {goal} cannot be converted\n{rows}", hint=hint)
