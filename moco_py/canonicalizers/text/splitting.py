"""Ops that cut strings at separators, and the replacements that come down to that."""

from __future__ import annotations

import string

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.ir import Value
from canonical.ir.strings import as_bytes, as_text
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.patterns import literal_rewrite, plain_pattern
from moco_py.canonicalizers.helpers.ragged import as_sparse, lengths_of, masked, value_places
from moco_py.canonicalizers.helpers.sizing import flatten
from moco_py.canonicalizers.helpers.strings import constant_text
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


@canonicalizer("StringSplit")
def split_at_bytes(b: Builder, op: TFOp) -> list[Value]:
    """Each byte of the delimiter is one by itself."""
    x, distinct = op.input(0), dict.fromkeys(as_bytes(constant_text(op, 1)))
    separators = tuple(as_text(bytes([byte])) for byte in distinct)
    pieces, splits = b.emit_all(
        ops.StringSplit, x, separators=separators, skip_empty=op["skip_empty"], max_splits=None
    )
    if separators and not op["skip_empty"]:  # Even so, an empty string has no piece.
        is_filled = b.emit(ops.NotEqual, x, b"")
        pieces, splits = masked(
            b, pieces, splits, b.gather(is_filled, value_places(b, splits)[0], 0)
        )
    return as_sparse(b, pieces, splits)


@canonicalizer("StringSplitV2")
def split(b: Builder, op: TFOp) -> list[Value]:
    """Without a separator it cuts at runs of whitespace."""
    x, separator, limit = op.input(0), constant_text(op, 1), op["maxsplit"]
    check_rank(x, 1, 1)
    if limit == 0:
        return as_sparse(b, x, b.iota(b.size(x, 0) + 1))
    pieces, splits = b.emit_all(
        ops.StringSplit,
        x,
        separators=(separator,) if separator else tuple(string.whitespace),
        skip_empty=not separator,
        max_splits=limit if limit > 0 else None,
    )
    return as_sparse(b, pieces, splits)


@canonicalizer("StaticRegexReplace", "RegexReplace")
def regex_replace(b: Builder, op: TFOp) -> Value:
    """Cuts at the matches, and joins the pieces with the rewrite."""
    x, everywhere = op.input(0), op["replace_global"]
    if op.type == "StaticRegexReplace":
        source, rewrite = op["pattern"], op["rewrite"]
    else:
        source, rewrite = constant_text(op, 1), constant_text(op, 2)
    pattern, rewrite = plain_pattern(source), literal_rewrite(rewrite)
    if pattern.repeats and not everywhere:
        raise UnsupportedError("does not support replace_global=False with a + in the pattern")
    pieces, splits = b.emit_all(
        ops.StringSplit,
        flatten(b, x),
        separators=pattern.choices,
        skip_empty=False,
        max_splits=None if everywhere else 1,
    )
    if pattern.repeats and rewrite:  # An empty piece between two others lies inside one match.
        rows, columns = value_places(b, splits)
        is_last = b.equal(columns + 1, b.gather(lengths_of(b, splits), rows, 0))
        is_kept = b.emit(ops.NotEqual, pieces, b"") | b.equal(columns, 0) | is_last
        pieces, splits = masked(b, pieces, splits, is_kept)
    return b.reshape(b.emit(ops.RaggedJoin, pieces, splits, separator=rewrite), b.sizes(x))
