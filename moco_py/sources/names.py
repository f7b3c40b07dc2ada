"""Names for the nodes that a source adds to a graph."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterable


def is_node_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9.][\w./-]*", name, re.ASCII) is not None


class Names:
    """Gives out each name once, with a number after it if it is asked for again."""

    def __init__(self, taken: Iterable[str] = (), reserved: Container[str] = ()) -> None:
        """`reserved` are taken too. They are not copied, so many graphs can share them."""
        self._taken = set(taken)
        self._reserved = reserved
        self._clashes: Counter[str] = Counter()

    def __contains__(self, name: str) -> bool:
        return name in self._taken or name in self._reserved

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._taken or name in self._reserved:
            self._clashes[wanted] += 1
            name = f"{wanted}_{self._clashes[wanted]}"
        self._taken.add(name)
        return name
