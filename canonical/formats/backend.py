"""The table behind an exporter: which nodes it writes, and how the others become such nodes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UsageError
from canonical.formats.legalizations.static_shapes import has_dynamic_result, require_static_inputs
from canonical.formats.legalizations.strings import has_strings
from canonical.ir import DType, Graph, Node, OpKind, Trait, Value
from canonical.ir.types import DTYPES, STRING, dtype_name
from canonical.rewrite import Replacement, expand, legalize
from canonical.targets import CANON, Target

Write: TypeAlias = Callable[[Any, Node], Any]
Rewrite: TypeAlias = Callable[[Builder, Node], Replacement]
Condition: TypeAlias = Callable[[Node], object]
TargetTest: TypeAlias = Callable[[Target], object]
Obstacle: TypeAlias = Callable[[Node], str | None]
# For each dtype, those that may compute in its place, the best first.
Promotions: TypeAlias = Mapping[Any, Iterable[DType | str]]
WriteT = TypeVar("WriteT", bound=Write)
RewriteT = TypeVar("RewriteT", bound=Rewrite)

# Strings are left out: few kernels take them, so a writer that does must say so.
EVERY_DTYPE = frozenset(DTYPES.values())

# The place of the input that holds positions or a condition, and so is never promoted.
SELECTORS: dict[OpKind, int] = {
    ops.Gather: 1,
    ops.GatherND: 1,
    ops.OneHot: 0,
    ops.ReverseSequence: 1,
    ops.ScatterND: 1,
    ops.Select: 0,
}


def every_target(target: Target) -> bool:
    return True


class Writer(NamedTuple):
    write: Write
    dtypes: frozenset[DType]
    max_rank: int | None
    unless: Obstacle | None
    variants: Container[Any] | None
    targets: TargetTest


class Legalization(NamedTuple):
    rewrite: Rewrite
    when: Condition
    reason: str
    variants: Container[Any] | None
    targets: TargetTest


class Backend:
    """Decorators fill the table, and `legalize` applies it. For each node, it takes the first of:

    1. a legalization whose condition holds;
    2. the op's writer, if the node is within its limits;
    3. the same op on a promoted dtype;
    4. a fallback that gives a replacement;
    5. the op's expansion.

    A variant is a version or dialect of the format, such as an opset. An entry with `variants`
    counts only for those. Likewise an entry with `targets`, a test of what a runtime has, counts
    only where that holds of the target which `for_target` was given.
    """

    def __init__(
        self, name: str, *, promotions: Promotions | None = None, runtime: str | None = None
    ) -> None:
        self.name = name
        self.runtime = runtime
        self.target = CANON
        self.promotions = {
            np.dtype(dtype): [np.dtype(one) for one in wider]
            for dtype, wider in (promotions or {}).items()
        }
        self.writers: dict[OpKind, Writer] = {}
        self.legalizations: dict[OpKind, list[Legalization]] = {}
        self.fallbacks: dict[OpKind, list[Rewrite]] = {}
        self._taking_strings: set[OpKind] = set()

    # Filling the table

    def writes(
        self,
        *kinds: OpKind,
        dtypes: Iterable[DType | str] = EVERY_DTYPE,
        max_rank: int | None = None,
        unless: Obstacle | None = None,
        variants: Container[Any] | None = None,
        targets: TargetTest = every_target,
    ) -> Callable[[WriteT], WriteT]:
        """Registers `write(out, node)`, where `out` is whatever the exporter writes into.

        It gets only nodes whose data has one of `dtypes`, whose tensors have at most `max_rank`
        axes, and in which `unless(node)` finds no obstacle.
        """
        taken = frozenset(np.dtype(dtype) for dtype in dtypes)

        def register(write: WriteT) -> WriteT:
            for kind in kinds:
                if kind in self.writers:
                    raise UsageError(f"{self.name} already has a writer for {kind.name}")
                self.writers[kind] = Writer(write, taken, max_rank, unless, variants, targets)
            return write

        return register

    def also_take_strings(self, *kinds: OpKind) -> None:
        """Lets the writers of these ops take strings, beside the dtypes that they name."""
        self._taking_strings.update(kinds)

    def legalizes(
        self,
        *kinds: OpKind,
        when: Condition = lambda node: True,
        reason: str = "cannot be restated",
        variants: Container[Any] | None = None,
        targets: TargetTest = every_target,
    ) -> Callable[[RewriteT], RewriteT]:
        """Registers `rewrite(builder, node)` for the nodes that meet `when(node)`.

        Such a node never reaches a writer: if the rewrite gives None, it is refused for `reason`.
        """

        def register(rewrite: RewriteT) -> RewriteT:
            legalization = Legalization(rewrite, when, reason, variants, targets)
            for kind in kinds:
                self.legalizations.setdefault(kind, []).append(legalization)
            return rewrite

        return register

    def refuses(
        self,
        *kinds: OpKind,
        when: Condition = lambda node: True,
        reason: str,
        variants: Container[Any] | None = None,
        targets: TargetTest = every_target,
    ) -> None:
        entry = self.legalizes(*kinds, when=when, reason=reason, variants=variants, targets=targets)
        entry(lambda b, node: None)

    def fallback(self, *kinds: OpKind) -> Callable[[RewriteT], RewriteT]:
        """Registers `rewrite(builder, node)` for nodes that no writer takes. It may give None."""

        def register(rewrite: RewriteT) -> RewriteT:
            for kind in kinds:
                self.fallbacks.setdefault(kind, []).append(rewrite)
            return rewrite

        return register

    # Using it

    def for_target(self, target: Target) -> Self:
        """The same tables, as they apply to one runtime. Rewrites see it as `builder.target`."""
        tailored = copy.copy(self)
        tailored.target = target
        tailored.runtime = target.runtime or self.runtime
        return tailored

    def legalize(self, graph: Graph, variant: Any = None, *, name: str | None = None) -> Graph:
        """An equivalent graph that the writers take. An error calls the format `name`."""
        name = name or self.name
        if self.target.runtime:
            name = f"{name} for {self.target.runtime}"
        if not self.target.has_dynamic_shapes:
            require_static_inputs(graph, name)
        return legalize(
            graph,
            name,
            lambda node: self.obstacle(node, variant),
            lambda b, node: self.adapt(b, node, variant),
            self.target.name,
        )

    def write(self, out: Any, node: Node) -> Any:
        """Calls the writer for a node of a legalized graph."""
        return self.writers[node.op].write(out, node)

    def obstacle(self, node: Node, variant: Any = None) -> str | None:
        """Why the node cannot be written as it is."""
        if node.op in self.legalizations:  # Most ops have none, and every node is asked about.
            legalization = self._legalization_for(node, variant)
            if legalization:
                return legalization.reason
        if not self.target.has_dynamic_shapes and has_dynamic_result(node):
            return "has a size that is known only at run time"
        if not self.target.has_strings and node.op is not ops.Const and has_strings(node):
            return f"works on strings, which {self.runtime} lacks"
        return self.missing_kernel(node, variant)

    def missing_kernel(self, node: Node, variant: Any = None) -> str | None:
        """Why no writer takes the node. A constant needs none, since its readers can write it."""
        if node.op is ops.Const and ops.Const not in self.writers:
            return None
        writer = self._writer_for(node, variant)
        dtype = data_dtype(node)
        takes_strings = node.op in self._taking_strings and dtype == STRING
        if writer is None or not (dtype in writer.dtypes or takes_strings):
            where = f" in {self.runtime}" if self.runtime else ""
            return f"has no kernel for {dtype_name(dtype)}{where}"
        limit = writer.max_rank
        if limit is not None:
            for value in node.inputs + node.outputs:
                if len(value.shape) > limit:
                    return f"has no kernel for more than {limit} axes"
        return writer.unless(node) if writer.unless else None

    def adapt(self, b: Builder, node: Node, variant: Any = None) -> Replacement:
        """A replacement for a node that has an obstacle, or None."""
        if legalization := self._legalization_for(node, variant):
            return legalization.rewrite(b, node)
        if not self.target.has_dynamic_shapes and has_dynamic_result(node):
            return None  # Whatever stood in for it would have the same unknown size.
        writer = self._writer_for(node, variant)
        promoted = self.promote(b, node, writer) if is_promotable(node) else None
        return promoted or self.fall_back(b, node, writer)

    def promote(self, b: Builder, node: Node, writer: Writer | None) -> list[Value] | None:
        """The node on a dtype that its writer takes, if its own is not one."""
        dtype = data_dtype(node)
        if writer is None or dtype in writer.dtypes:
            return None
        for wider in self.promotions.get(dtype, ()):
            if wider in writer.dtypes:
                return computed_in(wider, b, node)
        return None

    def fall_back(self, b: Builder, node: Node, writer: Writer | None) -> Replacement:
        for rewrite in self.fallbacks.get(node.op, ()):
            replacement = rewrite(b, node)
            if replacement is not None:
                return replacement
        return expand(b, node)

    def _writer_for(self, node: Node, variant: Any) -> Writer | None:
        writer = self.writers.get(node.op)
        return writer if writer and self._counts(writer, variant) else None

    def _legalization_for(self, node: Node, variant: Any) -> Legalization | None:
        for legalization in self.legalizations.get(node.op, ()):
            if self._counts(legalization, variant) and legalization.when(node):
                return legalization
        return None

    def _counts(self, entry: Writer | Legalization, variant: Any) -> bool:
        has_variant = entry.variants is None or variant in entry.variants
        return has_variant and (entry.targets is every_target or bool(entry.targets(self.target)))


def data_dtype(node: Node) -> DType:
    """The dtype that picks a node's kernel."""
    if not node.inputs:
        return node.output.dtype
    data_place = 1 if SELECTORS.get(node.op) == 0 else 0
    return node.inputs[data_place].dtype


def is_promotable(node: Node) -> bool:
    """Ops that convert between dtypes are not, nor are those whose regions fix their types."""
    if node.op is ops.Cast or Trait.KEEPS_CONSTANTS in node.op.traits or node.regions:
        return False
    return bool(node.inputs) or "dtype" in node.attrs


def computed_in(
    promoted: DType,
    b: Builder,
    node: Node,
    convert: Callable[[Builder, Value, DType], Value] = Builder.cast,
) -> list[Value]:
    """The node on data of the `promoted` dtype, with its results converted back."""
    dtype, selector = data_dtype(node), SELECTORS.get(node.op)
    if not node.inputs:
        return [convert(b, b.like(node, dtype=promoted), dtype)]
    inputs = [
        convert(b, x, promoted) if x.dtype == dtype and place != selector else x
        for place, x in enumerate(node.inputs)
    ]
    results = b.like_all(node, *inputs)
    return [
        new if new.dtype == old.dtype else convert(b, new, old.dtype)
        for new, old in zip(results, node.outputs, strict=True)
    ]
