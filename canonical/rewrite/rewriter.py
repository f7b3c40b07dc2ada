"""A builder that can also put what it built in the place of existing values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from canonical.builder import Builder
from canonical.ir import Graph, Node, Operand, Trait, Value
from canonical.ir.graph import Origin
from canonical.ir.memory import release_pages
from canonical.ir.op import Return
from canonical.ir.types import merge_shapes
from canonical.rewrite.knobs import Knobs


class Rewriter(Builder):
    def __init__(self, graph: Graph, knobs: Knobs) -> None:
        super().__init__(graph)
        self.knobs = knobs
        self.target = knobs.target_record
        # The nodes at which rules may now match, and the name of each node replaced.
        self.touched: list[Node] = []
        self.replaced: list[str] = []
        # The nodes that now know more about an operand than when they were built.
        self.stale: set[Node] = set()

    def like_all(self, node: Node, *inputs: Operand, **changes: Any) -> list[Value]:
        """A node that is built again keeps its own origin, whichever node the rule started at."""
        outer_origin, self.origin = self.origin, node.origin
        try:
            return super().like_all(node, *inputs, **changes)
        finally:
            self.origin = outer_origin

    def replace(self, replacements: Mapping[Value, Value]) -> None:
        """Rewires every older reader of each key, then erases what is no longer read."""
        built = set(self.created)
        pairs = [(old, new) for old, new in replacements.items() if old is not new]
        for old, new in pairs:
            assert old.admits(new), f"{new} cannot replace {old}"
            users = [user for user in old.users if user not in built]
            if _says_more(new, old):
                self.stale.update(users)
            if new.node in built:
                new.shape = merge_shapes(old.shape, new.shape)
            self.graph.redirect(old, new, users)
            self.touched += users
        self.touched += reversed(self.created)
        # An erased node that was built again lives on there. The others go into the replacement.
        rebuilt = {id(node.origin) for node in built}
        for old, new in pairs:
            if old.node is None:
                continue
            origins = self._erase_unused([old.node])
            if new.node in built:
                heir = _behind_views(new.node, built)
                own = heir.origin
                absorbed = [x for x in reversed(origins) if x is own or id(x) not in rebuilt]
                heir.origin = (*absorbed, own)
                new.node.origin = (new.node.origin, old.node.name or ())
        if pairs:
            producer = pairs[0][0].node
            self.replaced.append(producer.name if producer else "")
        self.discard()

    def discard(self) -> None:
        """Erases what was built and is not read."""
        self._erase_unused(self.created)
        self._sizes.clear()

    def _erase_unused(self, pending: list[Node]) -> list[Origin]:
        origins = []
        while pending:
            node = pending.pop()
            if node.is_erased or node.output.users or (len(node.outputs) > 1 and _is_read(node)):
                continue
            if (data := node.output.data) is None:
                origins.append(node.origin)
            else:
                release_pages(data)
            for operand in node.operands:
                users = operand.users
                if users.pop(node, 0) and not users and operand.node is not None:
                    pending.append(operand.node)
            node.erase()
        return origins

    def next_touched(self) -> list[Node]:
        touched, self.touched = self.touched, []
        return [node for node in touched if node.op is not Return]


def _behind_views(last: Node, built: set[Node]) -> Node:
    """The new node that does the work, if `last` only reshapes or moves what that computes."""
    node = last
    while Trait.MOVES in node.op.traits and len(node.inputs) == 1:
        source = node.inputs[0].node
        if source is None or source not in built:
            return last
        node = source
    return node


def _is_read(node: Node) -> bool:
    return any(output.users for output in node.outputs)


def _says_more(new: Value, old: Value) -> bool:
    if new.data is not None and old.data is None:
        return True
    return new.shape != old.shape and any(
        isinstance(n, int) and not isinstance(m, int)
        for n, m in zip(new.shape, old.shape, strict=True)
    )
