"""The canonicalizers by TF op."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

from canonical.builder import Builder
from canonical.ir import DType
from canonical.rewrite import Knob
from moco_py.tf_op import Lowered, TFOp

Build = Callable[[Builder, TFOp], Lowered | Sequence[Lowered]]
BuildT = TypeVar("BuildT", bound=Build)


class Canonicalizer(NamedTuple):
    build: Build
    knob: Knob
    ignores: Collection[str]


CANONICALIZERS: dict[str, Canonicalizer] = {}
# By op, what builds a node that reads or gives a dtype which the canonical dialect lacks.
VARIANTS: dict[str, dict[DType, Build]] = {}


def canonicalizer(
    *ops: str, ignores: Collection[str] = (), aliases: Sequence[str] = ()
) -> Callable[[BuildT], BuildT]:
    """Registers the function for these TF ops, under one knob that each of them names.

    It returns a result for each output, or for the leading ones if it supports no others.
    `ignores` lists the attributes that cannot change a result.
    """

    def register(build: BuildT) -> BuildT:
        name, *others = (f"Canonicalize{op.lstrip('_')}" for op in ops)
        knob = Knob(name, f"Converts {', '.join(ops)}.", aliases=(*others, *aliases))
        for op in ops:
            assert op not in CANONICALIZERS, op
            CANONICALIZERS[op] = Canonicalizer(build, knob, ignores)
        return build

    return register


def variant(dtypes: Collection[DType], *ops: str) -> Callable[[BuildT], BuildT]:
    """Registers the function in place of these ops' canonicalizers, for nodes of these dtypes."""

    def register(build: BuildT) -> BuildT:
        for op in ops:
            VARIANTS.setdefault(op, {}).update(dict.fromkeys(dtypes, build))
        return build

    return register


def variant_for(op: TFOp) -> Build | None:
    if by_dtype := VARIANTS.get(op.type):
        for value in (*op.node.inputs[:1], *op.node.outputs[:1]):
            if value.dtype.names and value.dtype in by_dtype:
                return by_dtype[value.dtype]
    return None
