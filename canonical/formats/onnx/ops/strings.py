"""Ops on strings."""

from __future__ import annotations

from canonical import ops
from canonical.formats.legalizations.strings import (
    gather_moved_positions,
    gathers_string_rows,
    has_strings,
)
from canonical.formats.onnx.backend import BACKEND, legalizes, needs_opset

BACKEND.also_take_strings(
    *(ops.Reshape, ops.Squeeze, ops.Unsqueeze, ops.Transpose, ops.Broadcast, ops.Tile),
    *(ops.Concat, ops.Split, ops.Slice, ops.Select, ops.ReverseSequence),
    *(ops.Gather, ops.GatherND, ops.ScatterND, ops.Unique),
    *(ops.Equal, ops.NotEqual, ops.SizeOf, ops.While, ops.Custom),
)
needs_opset(19, ops.Equal, ops.NotEqual, when=has_strings, what="on strings")
legalizes(ops.Gather, when=gathers_string_rows)(gather_moved_positions)
legalizes(ops.Pad, ops.MirrorPad, when=has_strings)(gather_moved_positions)
