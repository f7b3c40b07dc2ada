"""Ops that only guide XLA's compiler, or prepare the operands of another op."""

from __future__ import annotations

import numpy as np

from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Value
from canonical.ir.types import FLOATS
from canonical.ops.checks import check_axes, common_dtype
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import Lowered, TFOp
from moco_py.reader.dtypes import BFLOAT16

BFLOAT16_MANTISSA_BITS = 7


@canonicalizer("XlaSharding", "XlaOptimizationBarrier", ignores=["sharding", "unspecified_dims"])
def pass_on(b: Builder, op: TFOp) -> list[Lowered]:
    return op.arguments


@canonicalizer("XlaReducePrecision")
def reduce_precision(b: Builder, op: TFOp) -> Value:
    """JAX rounds a value to its own precision, so that XLA keeps no more digits than that."""
    (x,) = op.inputs
    own = np.finfo(common_dtype(FLOATS, x))
    mantissa_bits = BFLOAT16_MANTISSA_BITS if op["T"] == BFLOAT16 else own.nmant
    for attr, bits in (("exponent_bits", own.nexp), ("mantissa_bits", mantissa_bits)):
        if op[attr] < bits:
            raise UnsupportedError(f"does not support {attr}={op[attr]} for {x.dtype}")
    return x


@canonicalizer("XlaBroadcastHelper")
def align_ranks(b: Builder, op: TFOp) -> list[Value]:
    """`broadcast_dims` says where the axes of the lower-ranked operand lie in the other."""
    x, y, axes = op.input(0), op.input(1), op.numbers(2)
    lower, rank = sorted([x.rank, y.rank])
    if not axes:
        require(lower in (0, rank), f"needs broadcast_dims for {x.type} and {y.type}")
        return [x, y]
    require(len(axes) == lower, f"needs {lower} broadcast_dims, not {len(axes)}")
    check_axes(axes, rank)
    added = [axis for axis in range(rank) if axis not in axes]
    return [operand if operand.rank == rank else b.unsqueeze(operand, added) for operand in (x, y)]
