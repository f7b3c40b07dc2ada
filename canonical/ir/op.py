"""What an op is: one class that holds its type rule, its kernel and its traits."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from canonical.errors import UsageError


class Trait(enum.Enum):
    ELEMENTWISE = "Each result element depends on the elements broadcast to its place."
    COMMUTATIVE = "The two inputs may be swapped."
    MOVES = "Each result element is a copy of an input element."
    RESHAPES = "The result holds the elements of the input, in the same order."
    REDUCES = "Has the attributes `axes` and `keep_dims`."
    VOLATILE = "Equal inputs may give different results, so it is never folded or shared."
    KEEPS_CONSTANTS = "Reads a compressed constant, which folding would decompress in the file."


class Op:
    """Subclassing defines an op; the class itself is the value of `Node.op`.

    `infer(*inputs, **attrs)` gives the result's type, or a list of types. `run(*arrays, **attrs)`
    computes the results. A composite op also has `expand(builder, *inputs, **attrs)`, which
    builds it from simpler ops for a target that lacks it, and names in `expanded_by` the pass
    that does so on request.

    The attributes named in `sizes` may hold values computed at run time. `infer` sees those as
    dimensions, `run` as integers, and `expand` as values. `run` sees a region as a function.
    """

    name: ClassVar[str]
    traits: ClassVar[tuple[Trait, ...]] = ()
    sizes: ClassVar[tuple[str, ...]] = ()
    regions: ClassVar[tuple[str, ...]] = ()
    infer: ClassVar[Callable[..., Any]]
    run: ClassVar[Callable[..., Any]]
    expand: ClassVar[Callable[..., Any] | None] = None
    expanded_by: ClassVar[str | None] = None
    # Like `run`, for shape arithmetic ahead of time. Its arrays hold integers, symbolic sizes, and
    # None for an element of which nothing is known.
    track: ClassVar[Callable[..., Any] | None] = None
    is_foreign: ClassVar[bool] = False

    def __init_subclass__(cls, abstract: bool = False) -> None:
        cls.name = cls.__name__
        if cls.regions or cls.is_foreign:
            MAY_HOLD_REGIONS.add(cls)
        if abstract:
            return
        # A module may define its own op again, as a notebook does, but not another module's.
        owner = OPS.get(cls.name, cls).__module__
        if owner != cls.__module__:
            hint = "give the class another name; files tell ops apart by name alone"
            raise UsageError(f"there is an op called {cls.name} already, in {owner}", hint=hint)
        OPS[cls.name] = cls


OpKind: TypeAlias = type[Op]

OPS: dict[str, OpKind] = {}
# The ops with `regions`, and the foreign ones, which may have one in any attribute.
MAY_HOLD_REGIONS: set[OpKind] = set()


class Const(Op):
    """A read-only tensor, held by the node's result."""


class Return(Op, abstract=True):
    """Reads a graph's outputs, so that being an output counts as a use."""


@functools.cache
def foreign_op(name: str) -> OpKind:
    """An op of another dialect, such as `tf.Conv2D`. The IR carries it but cannot run it."""

    class Foreign(Op, abstract=True):
        is_foreign = True
        traits = (Trait.VOLATILE,)

    Foreign.name = name
    return Foreign
