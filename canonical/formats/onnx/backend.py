"""ONNX's table of writers and legalizations, which the modules of `ops` fill.

Its variants are the opsets.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Self

import numpy as np

from canonical.builder import Builder
from canonical.formats.backend import (
    EVERY_DTYPE,
    Backend,
    Condition,
    Rewrite,
    TargetTest,
    Writer,
    WriteT,
    computed_in,
    data_dtype,
    every_target,
)
from canonical.formats.legalizations.control_flow import unroll_where_needed
from canonical.formats.onnx.file.schema import IR_VERSIONS
from canonical.ir import DType, Graph, Node, OpKind, Value
from canonical.ir.types import F16, F32, F64, I8, I32, I64, U8, U32, U64
from canonical.rewrite import Replacement
from canonical.targets import Target

DEFAULT_OPSET = 18

# The dtypes that kernels take. ONNX Runtime computes float16 with its float32 kernels.
SINGLE = (F16, F32)
REAL = (*SINGLE, F64)
COMMON = (*REAL, I32, I64)
ORDERED = (*COMMON, I8, U8)
WIDE = (*COMMON, U32, U64)

# A dtype is promoted to one that holds all its values. The 64-bit integers are left out,
# because NumPy deems it safe to round them to float64.
_PROMOTIONS = {
    dtype: [wider for wider in (U8, I32, I64, F32, F64) if np.can_cast(dtype, wider)]
    for dtype in EVERY_DTYPE - {I64, U64}
}


class Reads(enum.Enum):
    """The layout that a writer needs, which its producers then try to give it."""

    NATURAL = "Every input as the canonical graph has it."
    CHANNELS_FIRST = "The first input with its channels second."
    ANY = "Whichever the results are wanted in."
    IMAGE = "As ANY where the runtime has every axis, and else as CHANNELS_FIRST."
    NOTHING = "None in particular, whatever layout the results are wanted in."


class Limit(NamedTuple):
    """What some runtimes ask of every op, whatever its kind."""

    obstacle: Callable[[Node, Target], str | None]
    rewrite: Rewrite
    targets: TargetTest


class OnnxBackend(Backend):
    def __init__(self) -> None:
        super().__init__("ONNX", promotions=_PROMOTIONS, runtime="ONNX Runtime")
        self.reads: dict[OpKind, Reads] = {}
        # These give the same bits on i64 as on u64.
        self.ignoring_sign: set[OpKind] = set()
        # The opset that a node needs if it meets the condition.
        self.opset_needs: dict[OpKind, list[tuple[Condition, int]]] = {}
        self._limits: list[Limit] = []

    def limits(
        self,
        obstacle: Callable[[Node, Target], str | None],
        rewrite: Rewrite = lambda b, node: None,
        *,
        targets: TargetTest,
    ) -> None:
        """Registers a check of the nodes that a writer would take, and a rewrite for them."""
        self._limits.append(Limit(obstacle, rewrite, targets))

    def for_target(self, target: Target) -> Self:
        tailored = super().for_target(target)
        tailored._limits = [limit for limit in self._limits if limit.targets(target)]
        tailored.promotions = {
            dtype: [one for one in wider if target.has_dtype(one.name)]
            for dtype, wider in self.promotions.items()
        }
        return tailored

    def obstacle(self, node: Node, variant: Any = None) -> str | None:
        reason = super().obstacle(node, variant)
        for limit in self._limits:
            reason = reason or limit.obstacle(node, self.target)
        return reason

    def adapt(self, b: Builder, node: Node, variant: Any = None) -> Replacement:
        if super().obstacle(node, variant):
            return super().adapt(b, node, variant)
        exceeded = next(limit for limit in self._limits if limit.obstacle(node, self.target))
        return exceeded.rewrite(b, node)

    def default_opset(self, graph: Graph) -> int:
        """The lowest from DEFAULT_OPSET up that the graph needs."""
        nodes = [node for region in graph.graphs() for node in region.nodes_of(self.opset_needs)]
        needed = [n for node in nodes for when, n in self.opset_needs[node.op] if when(node)]
        return max([DEFAULT_OPSET, *needed])

    def promote(self, b: Builder, node: Node, writer: Writer | None) -> list[Value] | None:
        if writer and data_dtype(node) == U64 and node.op in self.ignoring_sign:
            return computed_in(I64, b, node)
        return super().promote(b, node, writer)


BACKEND = OnnxBackend()
unroll_where_needed(BACKEND)
legalizes = BACKEND.legalizes
refuses = BACKEND.refuses


def writes(
    *kinds: OpKind,
    dtypes: Collection[DType] = EVERY_DTYPE,
    since: int = min(IR_VERSIONS),
    reads: Reads = Reads.NATURAL,
    ignores_sign: bool = False,
    targets: TargetTest = every_target,
) -> Callable[[WriteT], WriteT]:
    """Registers `write(scope, node)`, which adds operators and binds the node's results.

    `dtypes` are those for which ONNX Runtime's CPU provider has a sound kernel. Before the opset
    `since`, the op is expanded.
    """
    BACKEND.reads.update(dict.fromkeys(kinds, reads))
    if ignores_sign:
        BACKEND.ignoring_sign.update(kinds)
    opsets = range(since, max(IR_VERSIONS) + 1)
    return BACKEND.writes(*kinds, dtypes=dtypes, variants=opsets, targets=targets)


def for_onnx_runtime(target: Target) -> bool:
    return target.avoids_onnx_runtime_faults


def for_opencv(target: Target) -> bool:
    return target.avoids_opencv_faults


def for_openvino(target: Target) -> bool:
    return target.avoids_openvino_faults


def needs_opset(
    opset: int, *kinds: OpKind, when: Condition = lambda node: True, what: str = ""
) -> None:
    """Raises the default opset for such nodes, and refuses them in an earlier one."""
    for kind in kinds:
        BACKEND.opset_needs.setdefault(kind, []).append((when, opset))
    reason = f"needs opset {opset} {what}".strip()
    refuses(*kinds, when=when, variants=opsets_before(opset), reason=reason)


def opsets_before(opset: int) -> range:
    return range(min(IR_VERSIONS), opset)
