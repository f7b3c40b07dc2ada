"""A pass is a knob with rewrites attached."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from canonical.ir import Graph, Node, OpKind, Trait, Value
from canonical.rewrite.knobs import Knob, Knobs, Optimize

if TYPE_CHECKING:
    from canonical.rewrite.rewriter import Rewriter

# For the root's results, or for any values by dict. Each must equal the value that it replaces.
Replacement: TypeAlias = Value | Sequence[Value] | Mapping[Value, Value] | None
Rule: TypeAlias = Callable[["Rewriter", Node], Replacement]
Sweep: TypeAlias = Callable[["Rewriter"], None]
Transform: TypeAlias = Callable[[Graph, Knobs], int]

RuleT = TypeVar("RuleT", bound=Rule)
RewriteT = TypeVar("RewriteT", bound=Rule | Sweep)


class Phase(enum.Enum):
    """Each phase runs to its fixed point, in this order. Opposite rules never share one."""

    EDIT = "These passes edit the model's inputs as you ask, and simplify its sizes."
    RECOGNIZE = "These passes turn known patterns into single ops, before folding hides them."
    FOLD = "These passes fold constants into layers, and remove needless reshapes and transposes."
    RESTRUCTURE = "These passes move work from one layer to another, or change loops."
    QUANTIZE = "These passes insert Quantize and Dequantize ops, and move them into place."
    EXPAND = "These passes rewrite ops in the simpler forms that a target or a flag asks for."
    PRECISION = "These passes change the dtypes of tensors."


# Every pass that has been defined so far. canonical/passes/pipeline.py imports and orders them.
PASSES: list[Pass] = []


class Pass(Knob):
    """A named group of rewrites. `counterparts` are other tools' passes that do the same job.

    A pass that is on by default is off under `--nooptimize`. A lossy one is off by default.

    The docstring of each rule has a line "Before:", a line "After:", and then its conditions.
    The manual is made from those. A pass that has no such rule gives the two as `example`.
    """

    def __init__(
        self,
        name: str,
        help: str,
        *,
        phases: Sequence[Phase],
        lossy: bool = False,
        counterparts: Sequence[str] = (),
        example: tuple[str, str] | None = None,
        **knob: Any,
    ) -> None:
        knob.setdefault("default", not lossy)
        super().__init__(name, help, needs=Optimize, **knob)
        self.phases = phases
        self.lossy = lossy
        self.counterparts = counterparts
        self.example = example
        self.rules: list[tuple[Sequence[OpKind | Trait], Rule]] = []
        self.sweeps: list[Sweep] = []
        self.transforms: list[Transform] = []
        PASSES.append(self)

    def rule(self, *roots: OpKind | Trait) -> Callable[[RuleT], RuleT]:
        """Adds a function that is tried on each node of these ops, or with one of these traits.

        It checks, builds and returns a replacement, or returns None. It changes no node: the
        driver rewires, and discards whatever was built in vain.
        """

        def add(rule: RuleT) -> RuleT:
            self.rules.append((roots, rule))
            return rule

        return add

    def sweep(self, sweep: Sweep) -> Sweep:
        """Adds a function that looks at a whole graph or region, and calls `replace` itself."""
        self.sweeps.append(sweep)
        return sweep

    def transform(self, transform: Transform) -> Transform:
        """Adds a function that edits the graph in place as its phase starts, counting changes."""
        self.transforms.append(transform)
        return transform


def only_with(*ops: OpKind) -> Callable[[RewriteT], RewriteT]:
    """Marks a rule or sweep whose pattern holds one of these ops, beside its root.

    The driver does not try it in a graph or region that has none of them.
    """

    def mark(rewrite: RewriteT) -> RewriteT:
        vars(rewrite)["only_with"] = ops
        return rewrite

    return mark


def may_match(rewrite: Rule | Sweep, graph: Graph) -> bool:
    ops = getattr(rewrite, "only_with", None)
    return ops is None or not graph.ops.isdisjoint(ops)


def note_loss(graph: Graph, cause: Pass) -> None:
    """Lists the pass in the note "lossy", by which a verifier knows to allow for it."""
    names = {*graph.notes.get("lossy", "").split(","), cause.name} - {""}
    graph.notes["lossy"] = ",".join(sorted(names))
