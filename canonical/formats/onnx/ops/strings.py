"""Ops on strings."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import Condition
from canonical.formats.legalizations.string_readers import without_string_kernel
from canonical.formats.legalizations.strings import (
    gather_moved_positions,
    gathers_string_rows,
    has_strings,
)
from canonical.formats.onnx.backend import BACKEND, Reads, legalizes, needs_opset, refuses, writes
from canonical.formats.onnx.operators import ALLOWZERO_OPSET
from canonical.formats.onnx.ops.elementwise import elementwise
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node, OpKind, Value
from canonical.ir.strings import as_strings, is_utf8
from canonical.ir.types import I32, I64, STRING
from canonical.ops.numerals import NUMERALS

BACKEND.also_take_strings(
    *(ops.Reshape, ops.Squeeze, ops.Unsqueeze, ops.Transpose, ops.Broadcast, ops.Tile),
    *(ops.Concat, ops.Split, ops.Slice, ops.Select, ops.ReverseSequence),
    *(ops.Gather, ops.GatherND, ops.ScatterND, ops.Unique),
    *(ops.Equal, ops.NotEqual, ops.SizeOf, ops.While, ops.Custom),
)
needs_opset(19, ops.Equal, ops.NotEqual, when=has_strings, what="on strings")
legalizes(ops.Gather, when=gathers_string_rows)(gather_moved_positions)
legalizes(ops.Pad, ops.MirrorPad, when=has_strings)(gather_moved_positions)

needs_opset(ALLOWZERO_OPSET, ops.StringLower, ops.StringUpper)
needs_opset(20, ops.StringConcat, ops.StringSplit, ops.RaggedJoin, ops.StringToNumber)


def _lacks(*kinds: OpKind, when: Condition = lambda node: True, reason: str) -> None:
    legalizes(*kinds, when=when, reason=reason)(without_string_kernel)


_lacks(ops.StringHash, reason="has no operator in ONNX; only unsalted hashes of integers convert")
_lacks(ops.StringLength, ops.StringStrip, reason="has no operator in ONNX")
_lacks(
    *(ops.StringLower, ops.StringUpper),
    when=lambda node: node["encoding"] != "ascii",
    reason="changes case by Unicode's rules, and ONNX only by those of the machine's locale",
)
_lacks(
    ops.AsString,
    when=lambda node: node["format"] != "%d",
    reason="has a format, but ONNX's Cast writes only plain integers as TensorFlow does",
)


@writes(ops.StringConcat, dtypes=[STRING], reads=Reads.ANY)
def string_concat(g: Scope, node: Node) -> None:
    elementwise(g, node, "StringConcat")


@writes(ops.AsString, reads=Reads.ANY)
def as_string(g: Scope, node: Node) -> None:
    elementwise(g, node, "Cast", to=STRING)


@writes(ops.StringToNumber, dtypes=[STRING])
def string_to_number(g: Scope, node: Node) -> None:
    """Cast stops at what it cannot read, and wraps. Such strings are emptied, so that it fails."""
    x, dtype = g.read(node.inputs[0]), node["dtype"]
    nothing = g.const(as_strings(b""))
    x = g.op("Where", g.op("RegexFullMatch", x, pattern=NUMERALS[dtype.kind]), x, nothing)
    if dtype.kind != "f" and dtype.itemsize < 8:
        wide = g.op("Cast", x, to=I64)
        fits = g.op("Equal", wide, g.cast(g.cast(wide, I64, dtype), dtype, I64))
        x = g.op("Where", fits, x, nothing)
    g.emit(node, "Cast", [x], to=dtype)


@writes(ops.StringLower, ops.StringUpper, dtypes=[STRING])
def change_case(g: Scope, node: Node) -> None:
    """In the locale C only ASCII letters change. The operator takes no empty vector."""
    x, end = g.read(node.inputs[0]), g.ints([-1])
    vector = g.op("Concat", g.op("Reshape", x, end), g.const(as_strings([b""])), axis=0)
    action = "LOWER" if node.op is ops.StringLower else "UPPER"
    options = {"case_change_action": action, "is_case_sensitive": 1, "locale": "C"}
    changed = g.op("Slice", g.op("StringNormalizer", vector, **options), g.ints([0]), end)
    g.emit(node, "Reshape", [changed, g.op("Shape", x)], allowzero=1)


def _cuts_characters(node: Node) -> bool:
    return not node["separators"] or not all(map(is_utf8, node["separators"]))


def _takes_several_steps(node: Node) -> bool:
    return bool(node["skip_empty"] or len(node["separators"]) > 1)


refuses(ops.StringSplit, when=_cuts_characters, reason="cuts between bytes, and ONNX holds UTF-8")


@legalizes(ops.StringSplit, when=_takes_several_steps, reason="has a limit and several separators")
def split_at_each_in_turn(b: Builder, node: Node) -> list[Value] | None:
    """ONNX's StringSplit takes one separator. Its own whitespace is only " " in ONNX Runtime."""
    if node["max_splits"] is not None:
        return None
    pieces, splits = node.inputs[0], None
    for separator in node["separators"]:
        pieces, finer = b.like_all(node, pieces, separators=(separator,), skip_empty=False)
        splits = b.gather(finer, splits, 0) if splits else finer
    assert splits
    if not node["skip_empty"]:
        return [pieces, splits]
    is_filled = b.emit(ops.NotEqual, pieces, b"")
    kept = b.squeeze(b.emit(ops.NonZero, is_filled, dtype=I64), [1])
    flags = b.pad(b.cast(is_filled, I32), [(1, 0)])
    kept_before = b.emit(ops.CumSum, flags, axis=0, exclusive=False, reverse=False)
    return [b.gather(pieces, kept, 0), b.gather(kept_before, splits, 0)]


@writes(ops.StringSplit, dtypes=[STRING])
def string_split(g: Scope, node: Node) -> None:
    """ONNX gives a padded row for each string, and no piece of an empty one, where we want one."""
    x, (separator,) = g.read(node.inputs[0]), node["separators"]
    limit = {} if node["max_splits"] is None else {"maxsplit": node["max_splits"]}
    rows, counts = g.op_all("StringSplit", [x], 2, {"delimiter": separator, **limit})
    zero, one, last_axis = g.const(0, I64), g.const(1, I64), g.ints([1])
    counts = g.op("Max", counts, one)
    # If all strings are empty there is no column, so they are appended as one.
    rows = g.op("Concat", rows, g.op("Unsqueeze", x, last_axis), axis=1)
    columns = g.op("Range", zero, g.op("Gather", g.op("Shape", rows), one), one)
    is_piece = g.op("Less", columns, g.op("Unsqueeze", counts, last_axis))
    g.bind(node.outputs[0], g.op("Compress", rows, g.op("Reshape", is_piece, g.ints([-1]))))
    splits = g.op("CumSum", g.op("Concat", g.ints([0]), counts, axis=0), zero)
    g.bind(node.outputs[1], g.cast(splits, I64, I32))
