"""Applies an op to strings before they are moved, so that it folds or only numbers are moved."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.integer_hashes import farmhash_of_digits, hashed_integers
from canonical.ir import Dim, Node, Trait, Value
from canonical.ir.types import I32, I64, STRING

_ALSO_MOVE = (
    *(ops.Concat, ops.Split, ops.Select, ops.Pad),
    *(ops.Gather, ops.GatherND, ops.ScatterND, ops.ReverseSequence),
)


def without_string_kernel(b: Builder, node: Node) -> Value | None:
    """For an elementwise op that the runtime lacks, if it needs no bytes at run time."""
    if node.op is ops.AsString:
        return _gather_written_positions(b, node)
    x = _moved_operand(node)
    if x is None:
        return None
    if integers := hashed_integers(node, x):
        return farmhash_of_digits(b, integers)
    sources = [value for value in _history(x) if not _is_moved(value)]
    if all(source.data is not None or hashed_integers(node, source) for source in sources):
        return apply_before_moving(b, node)
    return None


def reads_joined_strings(node: Node) -> bool:
    """Whether the strings of an elementwise op come from several tensors."""
    x = _moved_operand(node)
    return x is not None and any(len(_moved_inputs(value)) > 1 for value in _history(x))


def apply_before_moving(b: Builder, node: Node) -> Value | None:
    """
    Before: f(concat(x, y))
    After:  concat(f(x), f(y)), and likewise for the other ops that move elements
    """
    x = _moved_operand(node)
    if x is None or x.node is None or not _is_moved(x):
        return None

    def applied(strings: Value) -> Value:
        return b.like(node, *(strings if operand is x else operand for operand in node.inputs))

    inputs = [applied(y) if y.dtype == STRING else y for y in x.node.inputs]
    if x.node.op is ops.Pad and len(inputs) == 1:
        inputs.append(applied(b.const(b"")))
    return b.like_all(x.node, *inputs)[x.node.outputs.index(x)]


def _gather_written_positions(b: Builder, node: Node) -> Value | None:
    """
    Before: as_string(argmax(scores)), as a classifier without labels names its classes
    After:  gather(["0", "1", …], argmax(scores))
    """
    (positions,) = node.inputs
    count = _position_count(positions)
    if not isinstance(count, int):
        return None
    every_position = b.const(np.arange(count, dtype=positions.dtype))
    return b.gather(b.like(node, every_position), positions, 0)


def _position_count(x: Value) -> Dim | None:
    """The length of the axis, if x holds positions along one."""
    if x.node is None or x.dtype not in (I32, I64):
        return None
    if Trait.MOVES in x.node.op.traits or x.node.op is ops.Cast:
        return _position_count(x.node.inputs[0])
    if x.node.op in (ops.ArgMax, ops.ArgMin):
        axis: int = x.node["axis"]
        return x.node.inputs[0].shape[axis]
    if x.node.op is ops.TopK and x is x.node.outputs[1]:
        return x.node.inputs[0].shape[-1]
    return None


def _moved_operand(node: Node) -> Value | None:
    """The input of strings, if any other is a constant scalar or a table."""
    operands = node.inputs[:1] if node.op is ops.Lookup else node.inputs
    varying = [x for x in operands if x.rank or x.data is None]
    return varying[0] if len(varying) == 1 and varying[0].dtype == STRING else None


def _is_moved(x: Value) -> bool:
    return x.node is not None and (Trait.MOVES in x.node.op.traits or x.node.op in _ALSO_MOVE)


def _moved_inputs(x: Value) -> list[Value | None]:
    """The distinct tensors from which x is moved. None stands for the empty strings of padding."""
    if x.node is None or not _is_moved(x):
        return []
    strings = [y for y in dict.fromkeys(x.node.inputs) if y.dtype == STRING]
    return [*strings, None] if x.node.op is ops.Pad and len(strings) == 1 else [*strings]


def _history(x: Value) -> set[Value]:
    """x, and all that it is moved from."""
    found, pending = {x}, [x]
    while pending:
        earlier = {y for y in _moved_inputs(pending.pop()) if y} - found
        found |= earlier
        pending += earlier
    return found
