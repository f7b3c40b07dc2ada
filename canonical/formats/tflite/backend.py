"""TFLite's table of writers and legalizations, which the modules of `ops` fill.

Its variants are the two schemas, TFLite and Circle.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from canonical.builder import Builder
from canonical.formats.backend import (
    Backend,
    Condition,
    RewriteT,
    TargetTest,
    Writer,
    data_dtype,
    every_target,
    is_promotable,
)
from canonical.formats.legalizations.control_flow import unroll_where_needed
from canonical.formats.tflite.file.schema import Schema
from canonical.formats.tflite.promotion import on_promoted_dtype, only_copies
from canonical.ir import Node, OpKind, Value
from canonical.ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U64
from canonical.rewrite import Replacement

Fusion: TypeAlias = Callable[[Any, Node], bool]
FusionT = TypeVar("FusionT", bound=Fusion)

# The dtypes that kernels take. Most read an 8-bit or 16-bit operand of arithmetic as quantized.
FLOAT = frozenset({F32})
WORDS = FLOAT | {I32}
NUMERIC = WORDS | {I64}
COMPARABLE = NUMERIC | {I8, I16, U8}
MOVABLE = COMPARABLE | {BOOL}

# XNNPACK claims some operators on tensors of a higher rank than this, and then fails.
MAX_AXES = 6


class TFLiteBackend(Backend):
    def __init__(self) -> None:
        super().__init__("TFLite")
        self.fusions: dict[OpKind, list[Fusion]] = {}

    def fuses(self, *kinds: OpKind) -> Callable[[FusionT], FusionT]:
        """Registers a function that may write a node with those before it, and says if it did."""

        def register(fusion: FusionT) -> FusionT:
            for kind in kinds:
                self.fusions.setdefault(kind, []).append(fusion)
            return fusion

        return register

    def promote(self, b: Builder, node: Node, writer: Writer | None) -> list[Value] | None:
        """Promotes for the fallbacks too, which are written for f32, i32 and i64."""
        dtypes = _dtypes_of(writer)
        return None if data_dtype(node) in dtypes else on_promoted_dtype(b, node, dtypes)

    def fall_back(self, b: Builder, node: Node, writer: Writer | None) -> Replacement:
        """Gives up on f64 and u64 arithmetic, so that the error names the op and not its parts."""
        dtype = data_dtype(node)
        lacks_dtype = dtype in (F64, U64) and dtype not in _dtypes_of(writer)
        if lacks_dtype and is_promotable(node) and not only_copies(node):
            return None
        return super().fall_back(b, node, writer)


def _dtypes_of(writer: Writer | None) -> frozenset[Any]:
    return writer.dtypes if writer else NUMERIC


BACKEND = TFLiteBackend()
unroll_where_needed(BACKEND)
writes = functools.partial(BACKEND.writes, dtypes=FLOAT)
fuses = BACKEND.fuses
fallback = BACKEND.fallback
legalizes = BACKEND.legalizes


def avoids(
    schema: Schema,
    *kinds: OpKind,
    when: Condition = lambda node: True,
    targets: TargetTest = every_target,
) -> Callable[[RewriteT], RewriteT]:
    """Registers a legalization for nodes that a writer takes, but one schema's runtime does not."""

    def applies(node: Node) -> object:
        return BACKEND.missing_kernel(node, schema) is None and when(node)

    return legalizes(*kinds, when=applies, variants=[schema], targets=targets)
