"""XLA's sorts, as a TopK of all the keys and a Gather for each operand."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Value
from canonical.ir.types import BOOL, merge_shapes, normalize_axis
from moco_py.canonicalizers.helpers.indexing import gather_batches
from moco_py.canonicalizers.xla.computations import Computation
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


def _sorted_by(
    b: Builder, keys: Value, operands: Sequence[Value], axis: int, descending: bool = False
) -> list[Value]:
    """The sort is stable."""
    for operand in operands:
        merge_shapes(operand.shape, keys.shape)
    axis, last = normalize_axis(axis, keys.rank), keys.rank - 1
    if not descending:  # ~x reverses the order of integers, and unlike −x it cannot overflow.
        keys = -keys if keys.dtype.kind == "f" else ~keys
    _, order = b.emit_all(ops.TopK, b.move_axis(keys, axis, last), k=b.size(keys, axis))
    results = [gather_batches(b, b.move_axis(x, axis, last), order, last, last) for x in operands]
    return [b.move_axis(y, last, axis) for y in results]


@canonicalizer("XlaSort", "XlaKeyValueSort")
def sort(b: Builder, op: TFOp) -> list[Value]:
    return _sorted_by(b, op.input(0), op.inputs, -1)


@canonicalizer("XlaVariadicSort", ignores=["is_stable"])
def sort_by_comparator(b: Builder, op: TFOp) -> list[Value]:
    """The comparator takes two elements of each operand, and must compare one key of each."""
    operands = op.inputs[:-1]
    require(operands, "has nothing to sort")
    twice = [x for x in operands for _ in ("left", "right")]
    comparator = Computation(b, op, "comparator", [x.dtype for x in twice], [BOOL])
    lefts, rights = comparator.arguments[::2], comparator.arguments[1::2]
    if less := comparator.results[0].produced_by(ops.Less):
        smaller, larger = less.inputs
        for descending, sides in ((False, (lefts, rights)), (True, (rights, lefts))):
            if _is_same_function(smaller, larger, set(zip(*sides, strict=True))):
                (keys,) = comparator.apply(b, twice, [smaller])
                return _sorted_by(b, keys, operands, op.number(-1), descending)
    raise UnsupportedError("its comparator must compare one key, with < or >")


def _is_same_function(x: Value, y: Value, arguments: set[tuple[Value, Value]]) -> bool:
    """Whether x is computed from the first of each pair of arguments as y is from the second."""
    seen, pending = set(arguments), [(x, y)]
    while pending:
        if (pair := pending.pop()) in seen:
            continue
        seen.add(pair)
        one, other = (value.node for value in pair)
        if not one or not other or (one.op, one.attrs) != (other.op, other.attrs):
            return False
        if one.op is ops.Const and len({np.asarray(value.data).tobytes() for value in pair}) > 1:
            return False
        pending += zip(one.inputs, other.inputs, strict=True)
    return True
