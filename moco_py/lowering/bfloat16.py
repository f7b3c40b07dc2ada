"""bfloat16 tensors, which are held and computed as float32.

Results keep the digits that TensorFlow rounds away after each op, so layers fuse as they would in
a float32 model. A Cast to bfloat16 still rounds where that is free, or is all that it is there for.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Array, Node, Value, known
from canonical.ir.types import F32, I32, U32, compact
from moco_py.importer.dialect import tf_name
from moco_py.lowering.tf_op import Lowered
from moco_py.reader.dtypes import BFLOAT16

_FRACTION_BITS = 7
# Below this exponent the gap between neighbours is subnormal, which runtimes read as zero.
_MIN_EXPONENT, _MAX_EXPONENT = -126 + _FRACTION_BITS, 127

# The ops through which a float32 model reads weights that are only stored in bfloat16.
_READING_OPS = {
    *("Const", "ReadVariableOp", "Identity", "Gather", "GatherV2", "ResourceGather"),
    *("Reshape", "Transpose", "Slice", "StridedSlice"),
}


def cast_to_bfloat16(b: Builder, cast: Node, x: Value) -> Value:
    x = b.cast(x, F32)
    if (array := known(x)) is not None:
        return b.const(np.broadcast_to(_rounded_array(compact(array)), array.shape))
    return _rounded(b, x) if _is_only_cast_back(cast) else x


def has_excess_precision(lowered: Mapping[Value, Lowered]) -> bool:
    """Whether some bfloat16 tensor of TensorFlow's may have become one with more digits."""

    def is_exact(node: Node, result: Lowered) -> bool:
        if tf_name(node) != "Cast":
            return tf_name(node) in _READING_OPS
        is_constant = isinstance(result, Value) and known(result) is not None
        return is_constant or _is_only_cast_back(node)

    return BFLOAT16 in {value.dtype for value in lowered} and any(
        value.dtype == BFLOAT16 and value.node and not is_exact(value.node, result)
        for value, result in lowered.items()
    )


def _is_only_cast_back(cast: Node) -> bool:
    return all(tf_name(user) == "Cast" for user in cast.output.users)


def _rounded_array(array: Array) -> Array:
    """bfloat16 is the upper half of a float32. A tie goes to the even neighbour."""
    bits = np.atleast_1d(array).view(U32)
    bits = bits + (0x7FFF + (bits >> 16 & 1))
    rounded = (bits & 0xFFFF0000).view(F32).reshape(array.shape)
    return np.where(np.isnan(array), array, rounded)


def _rounded(b: Builder, x: Value) -> Value:
    """The nearest multiple of the gap between the bfloat16 numbers around x."""
    size = b.emit(ops.Abs, x)
    powers = np.exp2(np.arange(_MIN_EXPONENT, _MAX_EXPONENT + 1)).astype(F32)
    last = len(powers) - 1
    # The logarithm is not exact, so it only picks the power of two that is nearest.
    exponent = b.emit(ops.Log, b.minimum(b.maximum(size, powers[0]), powers[-1])) / math.log(2)
    place = b.cast(exponent + (0.5 - _MIN_EXPONENT), I32)
    nearest = b.gather(b.const(powers), b.minimum(b.maximum(place, 0), last), 0)
    is_below = b.less(size, nearest) & b.less(powers[0], size)
    gap = b.select(is_below, nearest * 0.5, nearest) * 2.0**-_FRACTION_BITS
    return b.emit(ops.Round, x / gap) * gap
