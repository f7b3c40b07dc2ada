"""Computes an op in another dtype where that changes no result."""

from __future__ import annotations

from collections.abc import Collection

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import SELECTORS, computed_in, data_dtype
from canonical.ir import Array, DType, Node, Op, TensorType, Trait, Value
from canonical.ir.types import BOOL, F16, F32, I8, I16, I32, I64, STRING, U8, U16, U32

# Integers wrap when they are cast back, and float16 is rounded once for each op, as in TensorFlow.
WIDER = {F16: F32, BOOL: I32, I8: I32, I16: I32, U8: I32, U16: I32, U32: I64}


class Bitcast(Op, abstract=True):
    """The same bits as another dtype of the same width."""

    @staticmethod
    def infer(x: Value, *, dtype: DType) -> TensorType:
        return TensorType(dtype, x.shape)

    @staticmethod
    def run(x: Array, *, dtype: DType) -> Array:
        return x.view(dtype)


def on_promoted_dtype(b: Builder, node: Node, dtypes: Collection[DType]) -> list[Value] | None:
    """The node on a wider dtype; or, if it only copies 64-bit elements, on their bits."""
    dtype = data_dtype(node)
    if dtype in WIDER:
        return computed_in(WIDER[dtype], b, node, _cast)
    if dtype != STRING and I64 in dtypes and only_copies(node):
        return computed_in(I64, b, node, _bitcast)
    return None


def _cast(b: Builder, x: Value, dtype: DType) -> Value:
    """Weights in float16 stay so in the file, where a Cast would be folded."""
    is_weight = x.dtype == F16 and x.data is not None and x.scalar is None
    return b.emit(ops.Widen if is_weight else ops.Cast, x, dtype=dtype)


def _bitcast(b: Builder, x: Value, dtype: DType) -> Value:
    earlier = x.produced_by(Bitcast)
    if earlier and earlier.inputs[0].dtype == dtype:
        return earlier.inputs[0]
    return b.emit(Bitcast, x, dtype=dtype)


def only_copies(node: Node) -> bool:
    if node.op is ops.Resize:
        return bool(node["method"] == "nearest")
    if node.op is ops.ScatterND:
        return bool(node["combine"] == "replace")
    return Trait.MOVES in node.op.traits or node.op in SELECTORS or node.op is ops.Pad
