"""Removes ops that change nothing."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.constants import uniform
from canonical.builder import Builder
from canonical.ir import DType, Node, OpKind, Trait, Value
from canonical.ir.types import BOOL
from canonical.rewrite import EVERY_PHASE, Pass

RemoveNoOps = Pass(
    "RemoveNoOps",
    "Removes ops that leave their input as it is.",
    phases=EVERY_PHASE,
    aliases=("RemoveTFIdentityNode", "RemoveForwardNode", "ResolveRedundantReshape"),
)

_NEUTRAL: dict[OpKind, float] = {
    ops.Add: 0,
    ops.Sub: 0,
    ops.Or: 0,
    ops.Xor: 0,
    ops.Mul: 1,
    ops.Div: 1,
    ops.Pow: 1,
    ops.And: 1,
    ops.Maximum: -np.inf,
    ops.Minimum: np.inf,
}
_IDLE_AT_EQUAL_SHAPE = (ops.Pad, ops.MirrorPad, ops.Broadcast, ops.Tile, ops.Resize, ops.Split)


@RemoveNoOps.rule(*_NEUTRAL)
def remove_neutral_operand(b: Builder, node: Node) -> Value | None:
    """
    Before: x ± 0, x·1, x/1, pow(x, 1), x and true, x or false
    After:  x

    The constant broadcasts to the shape of x.
    """
    if node.op is ops.And and node.output.dtype != BOOL:
        return None
    x, y = node.inputs
    orders = ((x, y), (y, x)) if Trait.COMMUTATIVE in node.op.traits else ((x, y),)
    for kept, other in orders:
        if kept.shape == node.output.shape and uniform(other) == _NEUTRAL[node.op]:
            return kept
    return None


@RemoveNoOps.rule(Trait.RESHAPES, ops.Concat, ops.Slice, *_IDLE_AT_EQUAL_SHAPE)
def remove_idle_layout(b: Builder, node: Node) -> Value | None:
    """
    Before: reshape(x), or a pad, tile, resize, split, concat or forward slice
    After:  x

    The result has the shape of x.
    """
    x = node.inputs[0]
    if len(node.outputs) > 1 or x.shape != node.output.shape:
        return None
    return None if node.op is ops.Slice and min(node["steps"], default=1) < 0 else x


@RemoveNoOps.rule(ops.Transpose)
def remove_identity_permutation(b: Builder, node: Node) -> Value | None:
    """
    Before: transpose(x, [0, 1, …])
    After:  x
    """
    return node.inputs[0] if list(node["perm"]) == sorted(node["perm"]) else None


@RemoveNoOps.rule(ops.Gather)
def remove_identity_gather(b: Builder, node: Node) -> Value | None:
    """
    Before: gather(x, [0, 1, …, n − 1])
    After:  x

    The axis has size n.
    """
    x, positions = node.inputs
    if positions.rank != 1 or x.shape != node.output.shape:
        return None
    data = positions.data
    in_order = data is not None and np.array_equal(data, np.arange(data.size))
    return x if in_order or positions.produced_by(ops.Iota) else None


@RemoveNoOps.rule(ops.ScatterND)
def remove_empty_scatter(b: Builder, node: Node) -> Value | None:
    """
    Before: scatter(x, no updates)
    After:  x
    """
    return node.inputs[0] if 0 in node.inputs[2].shape else None


@RemoveNoOps.rule(ops.MaxPool, ops.AvgPool)
def remove_unit_pool(b: Builder, pool: Node) -> Value | None:
    """
    Before: pool(x, window=1, stride=1)
    After:  x
    """
    is_unit = {*pool["window"], *pool["strides"]} == {1}
    return pool.inputs[0] if is_unit and pool.inputs[0].shape == pool.output.shape else None


@RemoveNoOps.rule(Trait.REDUCES)
def remove_unit_reduction(b: Builder, node: Node) -> Value | None:
    """
    Before: reduce(x, axes)
    After:  x, or squeeze(x, axes)

    Each of the axes has size 1.
    """
    x = node.inputs[0]
    if any(x.shape[axis] != 1 for axis in node["axes"]):
        return None
    return x if node["keep_dims"] else b.squeeze(x, node["axes"])


@RemoveNoOps.rule(ops.Neg, ops.Not, ops.Relu, ops.Abs)
def remove_repetition(b: Builder, node: Node) -> Value | None:
    """
    Before: −(−x), not not x, relu(relu(x)), abs(abs(x))
    After:  x, x, relu(x), abs(x)
    """
    if not (inner := node.inputs[0].produced_by(node.op)):
        return None
    return inner.inputs[0] if node.op in (ops.Neg, ops.Not) else inner.output


@RemoveNoOps.rule(ops.Cast)
def remove_idle_cast(b: Builder, cast: Node) -> Value | None:
    """
    Before: cast(x, x.dtype), or cast(cast(x, wider), x.dtype)
    After:  x

    The wider type holds every value of x's type.
    """
    x = cast.inputs[0]
    if x.dtype == cast.output.dtype:
        return x
    inner = x.produced_by(ops.Cast)
    source = inner.inputs[0] if inner else x
    return source if source.dtype == cast.output.dtype and _holds(x.dtype, source.dtype) else None


def _holds(wide: DType, narrow: DType) -> bool:
    # NumPy calls a cast from 64-bit integers to float64 safe, though it rounds.
    return bool(np.can_cast(narrow, wide)) and (narrow == BOOL or wide.itemsize > narrow.itemsize)
