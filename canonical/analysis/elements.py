"""What the ops that compute a tensor say of its elements: their range, and whether they are whole.

Each question looks at a limited number of producers, and assumes the worst of those beyond.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection

import numpy as np

from canonical import ops
from canonical.ir import Node, Trait, Value
from canonical.ir.types import BOOL, compact, highest, lowest

MAX_DEPTH = 10
MAX_PRODUCERS = 256
# Up to here, float32 holds every integer.
MAX_EXACT_IN_FLOAT = 2**24

_PICK_FROM_FIRST = (ops.Gather, ops.GatherND, ops.MaxPool)
_GIVE_POSITIONS = (ops.ArgMax, ops.ArgMin, ops.Iota, ops.NonMaxSuppression, ops.NonZero, ops.SizeOf)
_ROUND = (ops.Floor, ops.Ceil, ops.Round, ops.Sign)
_KEEP_WHOLE = (
    *(ops.Add, ops.Sub, ops.Mul, ops.Neg, ops.Abs, ops.Relu, ops.Maximum, ops.Minimum),
    *(ops.Cast, ops.Widen, ops.Select, ops.Pad, *_PICK_FROM_FIRST),
    *(ops.Conv, ops.MatMul, ops.CumSum, ops.ReduceSum, ops.ReduceMax, ops.ReduceMin),
)


def value_range(x: Value, depth: int = MAX_DEPTH) -> tuple[float, float]:
    """Bounds on the elements, NaN aside."""
    for _ in range(MAX_PRODUCERS):
        if x.node is None or not _picks_from_first(x.node):
            break
        x = x.node.inputs[0]
    if x.dtype == BOOL:
        return 0, 1
    if x.data is not None and x.data.size:
        distinct = compact(x.data)
        return distinct.min().item(), distinct.max().item()
    least, most = lowest(x.dtype), highest(x.dtype)
    found = _range_of_result(x.node, depth - 1) if x.node and depth else None
    # An integer that leaves the range of its dtype wraps around, to anywhere.
    return found if found and least <= found[0] and found[1] <= most else (least, most)


def _picks_from_first(node: Node) -> bool:
    return node.op in _PICK_FROM_FIRST or (Trait.MOVES in node.op.traits and len(node.inputs) == 1)


def _range_of_result(node: Node, depth: int) -> tuple[float, float] | None:
    op = node.op
    if op in _GIVE_POSITIONS:
        return 0, highest(node.output.dtype)
    if op in (ops.Sigmoid, ops.HardSigmoid, ops.Softmax):
        return 0, 1
    if op is ops.Clamp:
        return node["low"], node["high"]
    if op is ops.Abs and node.output.dtype.kind == "f":
        return 0, math.inf
    if op is ops.FloorMod and (divisor := node.inputs[1].scalar) and divisor > 0:
        return 0, divisor - (node.output.dtype.kind != "f")
    if op in (ops.Add, ops.Mul):
        first, second = (value_range(x, depth) for x in node.inputs)
        pairs = itertools.product(first, second)
        corners = [m + n if op is ops.Add else m and n and m * n for m, n in pairs]
        return None if any(map(math.isnan, corners)) else (min(corners), max(corners))
    if op in (ops.Cast, ops.Floor, ops.Ceil, ops.Round):
        low, high = value_range(node.inputs[0], depth)
        return float(np.floor(float(low))), float(np.ceil(float(high)))
    if op in (ops.Maximum, ops.Minimum, ops.Select, ops.Concat):
        parts = node.inputs[op is ops.Select :]
        lows, highs = zip(*(value_range(x, depth // len(parts)) for x in parts), strict=True)
        return (max if op is ops.Maximum else min)(lows), (min if op is ops.Minimum else max)(highs)
    if op is ops.Relu:
        low, high = value_range(node.inputs[0], depth)
        return max(low, 0), max(high, 0)
    if op is ops.Pad and len(node.inputs) == 1:
        low, high = value_range(node.inputs[0], depth)
        return min(low, 0), max(high, 0)
    return None


def is_whole(x: Value) -> bool:
    """Whether no element has a fraction."""
    reached = [x]
    for value in reached:
        node = value.node
        if value.dtype.kind != "f" or (node and node.op in _ROUND):
            continue
        if value.data is not None:
            if not _are_whole(compact(value.data)):
                return False
        elif node and _keeps_whole(node) and len(reached) < MAX_PRODUCERS:
            reached += [one for one in node.inputs if one not in reached]
        else:
            return False
    return True


def _keeps_whole(node: Node) -> bool:
    if node.op is ops.Clamp:
        return _are_whole([node["low"], node["high"]])
    return node.op in _KEEP_WHOLE or Trait.MOVES in node.op.traits


def _are_whole(numbers: object) -> bool:
    array = np.asarray(numbers)
    return bool((array == np.floor(array)).all())


def may_be_large(x: Value, large_arguments: Collection[Value] = ()) -> bool:
    """Whether x comes from integers that float32 may not hold.

    Those are a model's inputs, large constants, and products that can be seen to be large, as in a
    hash of bytes. Sizes, positions, what was a float, and the arguments of a region other than
    `large_arguments` are taken to be small.
    """
    reached = [x]
    for value in reached:
        node = value.node
        if value.dtype.kind not in "iu" or value.dtype.itemsize < 4:
            continue
        if node is None:
            if value.graph.input_names or value in large_arguments:
                return True
        elif value.data is not None:
            if value.data.size and max(map(abs, value_range(value))) > MAX_EXACT_IN_FLOAT:
                return True
        elif len(reached) >= MAX_PRODUCERS or _is_large_product(node):
            return True
        elif node.op not in _GIVE_POSITIONS:
            sources = node.inputs[:1] if node.op in _PICK_FROM_FIRST else node.inputs
            reached += [one for one in sources if one not in reached]
    return False


def _is_large_product(node: Node) -> bool:
    return node.op is ops.Mul and math.prod(map(_known_magnitude, node.inputs)) > MAX_EXACT_IN_FLOAT


def _known_magnitude(x: Value) -> float:
    """The largest magnitude of its elements, or 1 if only its dtype bounds them."""
    low, high = value_range(x)
    return max(-low, high) if high < highest(x.dtype) else 1
