"""Ops on strings. LiteRT can gather, reshape and compare them, but cannot join two tensors."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.string_readers import (
    apply_before_moving,
    reads_joined_strings,
    without_string_kernel,
)
from canonical.formats.legalizations.strings import (
    gather_moved_positions,
    gathers_string_rows,
    has_strings,
)
from canonical.formats.tflite.backend import BACKEND, legalizes
from canonical.ir import Node, Value

BACKEND.also_take_strings(
    *(ops.Const, ops.Reshape, ops.Squeeze, ops.Unsqueeze, ops.Gather),
    *(ops.Equal, ops.NotEqual, ops.SizeOf, ops.While, ops.Custom),
)

_MOVES = (
    *(ops.Transpose, ops.Broadcast, ops.Tile, ops.Concat, ops.Split, ops.Slice, ops.Select),
    *(ops.GatherND, ops.ScatterND, ops.ReverseSequence, ops.Pad, ops.MirrorPad),
)


@legalizes(ops.Gather, when=gathers_string_rows)
@legalizes(*_MOVES, when=has_strings, reason="would join strings that are known only at run time")
def gather_from_one_source(b: Builder, node: Node) -> list[Value] | None:
    return gather_moved_positions(b, node, may_join=False)


legalizes(ops.Equal, ops.NotEqual, ops.Lookup, when=reads_joined_strings)(apply_before_moving)


@legalizes(ops.SizeOf, when=reads_joined_strings)
def size_of_a_comparison(b: Builder, node: Node) -> Value:
    """That has the same shape, and can do without the joined strings."""
    return b.like(node, b.equal(node.inputs[0], b""))


_NO_KERNEL = "has no builtin operator; TFLite only moves, compares and looks up strings"
BACKEND.refuses(ops.StringSplit, ops.RaggedJoin, reason=_NO_KERNEL)
legalizes(
    *(ops.StringLower, ops.StringUpper, ops.StringStrip, ops.StringLength, ops.StringConcat),
    *(ops.AsString, ops.StringToNumber, ops.StringHash),
    reason=_NO_KERNEL,
)(without_string_kernel)
