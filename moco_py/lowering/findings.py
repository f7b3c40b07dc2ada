"""Remembers what tracing a loop or conditional has found.

A region is traced again whenever its state turns out to be more general than was assumed. Were
each nested one to find that out anew, the work would double with every level.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from canonical.ir import Dim, Expr, Node, Value, known
from canonical.ir.evaluate import SHORT
from canonical.ir.strings import elements_key

if TYPE_CHECKING:
    from moco_py.lowering.tensor_list import ListBundle


class Findings:
    """What holds for one TF node, whenever its arguments are alike."""

    def __init__(self, unknown_sizes: list[Dim]) -> None:
        # Those of the arguments when the lists below were found.
        self.unknown_sizes = unknown_sizes
        # The position and axis of each size of a loop's state that changes.
        self.varying: set[tuple[int, int]] = set()
        # By place, a list in the most general form that it takes there.
        self.lists: dict[int, ListBundle] = {}
        # By place, a value that could not be converted.
        self.culprits: dict[int, Value] = {}
        # Whether a loop ends up unrolled, once that is known.
        self.is_unrolled: bool | None = None


class FindingsTable:
    def __init__(self) -> None:
        self._findings: dict[Hashable, Findings] = {}

    def of(self, node: Node, arguments: Sequence[Value]) -> Findings:
        sizes = unknown_sizes(arguments)
        key = node, *(_likeness(x, sizes) for x in arguments)
        return self._findings.setdefault(key, Findings(sizes))


def unknown_sizes(values: Sequence[Value]) -> list[Dim]:
    """In the order in which they first appear, in shapes or as contents."""
    found: dict[Dim, None] = {}
    for x in values:
        for dim in (*x.shape, *_symbolic_contents(x)):
            if isinstance(dim, Expr):
                found[dim] = None
    return list(found)


def _symbolic_contents(x: Value) -> list[Dim | None]:
    return list(x.contents.flat) if x.contents is not None and known(x) is None else []


def _likeness(x: Value, unknown: list[Dim]) -> Hashable:
    """All that is known of the value, but for the names of its unknown sizes."""
    dims = [
        ("unknown", unknown.index(dim)) if isinstance(dim, Expr) else dim
        for dim in (*x.shape, *_symbolic_contents(x))
    ]
    array = known(x)
    elements = array is not None and (array.size > SHORT or elements_key(array))
    return x.dtype, x.ranked, x.rank, *dims, elements
