"""Reads arithmetic with constants as a map x → scale·x + shift.

A "step" is one such node: x ± c, c ± x, x·c, x/c or −x, where c is a constant.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis.cancellation import can_move_shift
from canonical.analysis.constants import (
    LARGEST_MERGED_INTEGER,
    fitted_factor,
    number,
    peak,
    varies_only_along,
)
from canonical.ir import Array, Node, OpKind, Trait, Value
from canonical.ir.types import F64, compact

STEPS = (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Neg)
_ROUNDINGS: tuple[OpKind, ...] = (
    *(ops.Floor, ops.Ceil, ops.Round, ops.FloorDiv, ops.FloorMod, ops.Rem),
    *(ops.Quantize, ops.FakeQuant),
)
_ROUNDING_HORIZON = 4
# How many steps `affine_sources` and `affine_results` follow.
_MAX_CHAIN = 8


class Affine(NamedTuple):
    """x → scale·x + shift, in float64."""

    scale: Array
    shift: Array

    @staticmethod
    def identity() -> Affine:
        return _IDENTITY

    @property
    def scales(self) -> bool:
        return self.scale is not _IDENTITY.scale and bool(np.count_nonzero(self.scale != 1))

    @property
    def shifts(self) -> bool:
        return self.shift is not _IDENTITY.shift and bool(np.count_nonzero(self.shift))

    def applied_to(self, x: Array) -> Array:
        """scale·x + shift. Most layers start with no bias, which takes no arithmetic."""
        return Affine(_IDENTITY.scale, x).then(self).shift if np.count_nonzero(x) else self.shift

    @np.errstate(all="ignore")  # Callers check for overflow, with `fitted`.
    def then(self, after: Affine) -> Affine:
        if self is _IDENTITY:
            return after
        if after.scale is _IDENTITY.scale:
            return Affine(self.scale, self.shift + after.shift if self.shifts else after.shift)
        shift = self.shift * after.scale + after.shift if self.shifts else after.shift
        return Affine(self.scale * after.scale, shift)


_IDENTITY = Affine(np.broadcast_to(1.0, ()), np.broadcast_to(0.0, ()))


def step_input(node: Node | None) -> Value | None:
    """The x of a step whose result has the shape of x. It does not read the constant."""
    x = _variable_operand(node)
    return x if node and x and x.shape == node.output.shape else None


def _variable_operand(node: Node | None) -> Value | None:
    if node is None or node.op not in STEPS:
        return None
    x, other = node.inputs[0], node.inputs[-1]
    if node.op is ops.Div and (x.dtype.kind != "f" or other.data is None):
        return None
    if node.op is not ops.Neg and other.data is None:
        x, other = other, x
        if other.data is None:
            return None
    return x if x.data is None else None


def step_constant(node: Node) -> Array:
    """The c of a node that has a `step_input`."""
    for x in node.inputs:
        if x.data is not None:
            return x.data
    return _IDENTITY.shift


def step_map(node: Node) -> Affine | None:
    """What a node that has a `step_input` does to it, unless its constant is extreme."""
    constant = compact(step_constant(node)).astype(F64)
    limit = np.inf if node.output.dtype.kind == "f" else LARGEST_MERGED_INTEGER
    if not peak(constant) < limit:
        return None
    one, zero = _IDENTITY
    if node.op is ops.Mul:
        return Affine(constant, zero)
    if node.op is ops.Div:
        is_invertible = (np.abs(constant) >= np.finfo(F64).tiny).all()
        return Affine(1 / constant, zero) if is_invertible else None
    if node.op is ops.Add:
        return Affine(one, constant)
    negates = node.op is ops.Neg or node.inputs[0].data is not None
    return Affine(-one, constant) if negates else Affine(one, -constant)


def is_rounded(source: Value, result: Value) -> bool:
    """Whether the result is soon rounded to an integer, so that its last digit matters.

    It is taken to be if its source is a cast scalar or vector, as in arithmetic on sizes.
    """
    if result.dtype.kind != "f":
        return False
    if source.produced_by(ops.Cast) and source.rank <= 1:
        return True
    for _ in range(_ROUNDING_HORIZON):
        for user in result.users:
            if user.op in _ROUNDINGS or (user.op is ops.Cast and user.output.dtype.kind != "f"):
                return True
        reader = result.only_user
        if reader is None or Trait.ELEMENTWISE not in reader.op.traits:
            break
        result = reader.output
    return False


class Relation(NamedTuple):
    """A value, and the scale and offset of an affine map between it and another."""

    value: Value
    scale: float = 1.0
    offset: float = 0.0


def scalar_step(node: Node | None) -> Relation | None:
    """The node as scale·value + offset, if it is a step whose constant is one float."""
    x = _variable_operand(node)
    if node is None or x is None:
        return None
    for operand in node.inputs:
        if operand is not x and number(operand, x) is None:
            return None
    step = step_map(node)
    return None if step is None else Relation(x, step.scale.item(0), step.shift.item(0))


def channel_step(node: Node, axis: int | None = -1) -> Affine | None:
    """The `step_map` of a step whose constant varies only along `axis`, as vectors."""
    step = step_map(node) if varies_only_along(step_constant(node), axis) else None
    return None if step is None else Affine(step.scale.ravel(), step.shift.ravel())


def affine_sources(y: Value) -> list[Relation]:
    """Each way to write y as scale·value + offset, from y itself back to the earliest value."""
    found = [Relation(y)]
    while len(found) < _MAX_CHAIN:
        value, scale, offset = found[-1]
        step = scalar_step(value.node) if len(value.users) == 1 else None
        if step is None or not can_move_shift(step.offset, scale, offset, y):
            break
        if fitted_factor(np.array(scale * step.scale), y.dtype) is None:
            break
        found.append(Relation(step.value, scale * step.scale, scale * step.offset + offset))
    return found


def affine_results(x: Value) -> Iterator[Relation]:
    """x, and each later value that equals scale·x + offset."""
    value, scale, offset = x, 1.0, 0.0
    for _ in range(_MAX_CHAIN):
        yield Relation(value, scale, offset)
        user = value.only_user
        step = scalar_step(user)
        if user is None or step is None:
            return
        if not can_move_shift(offset, step.scale, step.offset, user.output):
            return
        value = user.output
        scale, offset = step.scale * scale, step.scale * offset + step.offset
