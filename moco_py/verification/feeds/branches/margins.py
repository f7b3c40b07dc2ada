"""How far each truth value is from turning: positive where it is true, negative where false.

A search can follow this number where the truth value itself stays the same.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.ir import Array, Node, Trait
from canonical.ir.evaluate import run_kernel
from canonical.ir.types import F64

_COMPARISONS = (ops.Less, ops.LessEqual, ops.Equal, ops.NotEqual)
_MIN_DISTANCE, _MAX_DISTANCE = 1e-30, 1e30


def plain_margin(truth: Array) -> Array:
    return np.asarray(np.where(truth, 1.0, -1.0))


def margin_of(
    node: Node, operands: Sequence[Array], margins: Sequence[Array], truth: Array
) -> Array:
    """Of a node whose result is `truth`. `margins` are those of its bool inputs."""
    with np.errstate(all="ignore"):
        distance = np.abs(_signed(node, operands, margins, truth))
    distance = np.clip(np.nan_to_num(distance, nan=_MAX_DISTANCE), _MIN_DISTANCE, _MAX_DISTANCE)
    return np.asarray(np.where(truth, distance, -distance))


def _signed(node: Node, operands: Sequence[Array], margins: Sequence[Array], truth: Array) -> Array:
    op, kind = node.op, node.inputs[0].dtype.kind if node.inputs else None
    if kind in ("f", "i", "u") and (op in _COMPARISONS or op is ops.Cast):
        gap = np.abs(operands[0].astype(F64) - (operands[1] if len(operands) > 1 else 0))
        return np.asarray(gap if kind == "f" else gap + 0.5)
    if op is ops.Not:
        return margins[0]
    if op in (ops.And, ops.Or):
        sign = 1 if op is ops.And else -1
        return _of_all(sign * np.stack(np.broadcast_arrays(*margins)), (0,))
    if op in (ops.ReduceAll, ops.ReduceAny):
        sign = 1 if op is ops.ReduceAll else -1
        return _of_all(sign * margins[0], tuple(node["axes"])).reshape(truth.shape)
    if Trait.MOVES in op.traits:
        sizes, types = (
            operands[len(node.inputs) :],
            [y.type._replace(dtype=F64) for y in node.outputs],
        )
        return run_kernel(op, margins, node.attrs, sizes, types)[0]
    return plain_margin(truth)


def _of_all(margins: Array, axes: tuple[int, ...]) -> Array:
    """Every false one has to turn, so each that comes nearer counts."""
    missing = np.minimum(margins, 0).sum(axes)
    return np.asarray(np.where(missing < 0, missing, margins.min(axes, initial=_MAX_DISTANCE)))
