"""Ops that change, measure, write or read each string by itself."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value
from canonical.ir.types import BOOL, NUMBERS, STRING, STRINGS
from canonical.ops.checks import common_dtype
from moco_py.canonicalizers.helpers.registration import one_to_one
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

one_to_one(ops.StringStrip, "StringStrip")


@canonicalizer("StringLower", "StringUpper")
def change_case(b: Builder, op: TFOp) -> Value:
    kind = ops.StringLower if op.type == "StringLower" else ops.StringUpper
    return b.emit(kind, *op.inputs, encoding=op.choice("encoding", "", "utf-8") or "ascii")


@canonicalizer("StringLength")
def string_length(b: Builder, op: TFOp) -> Value:
    in_bytes = op.choice("unit", "BYTE", "UTF8_CHAR") == "BYTE"
    return b.emit(ops.StringLength, *op.inputs, unit="byte" if in_bytes else "character")


@canonicalizer("StringToNumber")
def string_to_number(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.StringToNumber, *op.inputs, dtype=op.dtype("out_type"))


@canonicalizer("AsString")
def as_string(b: Builder, op: TFOp) -> Value:
    """A bool takes no notice of the width, nor does a string without one of the precision."""
    (x,) = op.inputs
    flag, width = op.choice("fill", "", " ", "+", "-", "0", "#"), op["width"]
    if x.dtype == BOOL:
        return b.select(x, b.const(b"true"), b.const(b"false"))
    kind = common_dtype(NUMBERS + STRINGS, x).kind
    letter, precision = "s" if kind == STRINGS else "d", ""
    if kind == "u" and flag in ("+", " "):  # C leaves no room for the sign of an unsigned number.
        flag = ""
    if kind == "f":
        require(not (op["shortest"] and op["scientific"]), "is both shortest and scientific")
        letter = "g" if op["shortest"] else "e" if op["scientific"] else "f"
    if kind in ("f", STRINGS) and op["precision"] >= 0:
        precision = f".{op['precision']}"
    if x.dtype == STRING and width <= 0:
        return x
    return b.emit(ops.AsString, x, format=f"%{flag}{width if width > 0 else ''}{precision}{letter}")
