"""The table that the other modules here fill."""

from __future__ import annotations

from collections.abc import Callable

from canonical.formats.tflite.tailoring.kernels import runtime_of
from canonical.ir import Node, OpKind
from canonical.rewrite import Replacement, Rewriter, expand
from canonical.rewrite.passes import Rule, RuleT

_SUBSTITUTES: dict[OpKind, list[Rule]] = {}


def substitutes(*kinds: OpKind) -> Callable[[RuleT], RuleT]:
    """Registers `rewrite(builder, node)`, which may give None."""

    def register(rewrite: RuleT) -> RuleT:
        for kind in kinds:
            _SUBSTITUTES.setdefault(kind, []).append(rewrite)
        return rewrite

    return register


def substitute(b: Rewriter, node: Node) -> Replacement:
    """The first substitute that serves, or else the op's expansion."""
    for rewrite in _SUBSTITUTES.get(node.op, ()):
        if (replacement := rewrite(b, node)) is not None:
            return replacement
    return expand(b, node)


def has(b: Rewriter, builtin: str) -> bool:
    """Whether the runtime has that operator at all."""
    return builtin in runtime_of(b.target).kernels


def is_static(node: Node) -> bool:
    return all(x.static_shape is not None for x in (*node.inputs, *node.outputs))
