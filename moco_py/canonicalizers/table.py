"""The canonicalizers by TF op."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

from canonical.builder import Builder
from canonical.rewrite import Knob
from moco_py.tf_op import Lowered, TFOp

Build = Callable[[Builder, TFOp], Lowered | Sequence[Lowered]]
BuildT = TypeVar("BuildT", bound=Build)


class Canonicalizer(NamedTuple):
    build: Build
    knob: Knob
    ignores: Collection[str]


CANONICALIZERS: dict[str, Canonicalizer] = {}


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
