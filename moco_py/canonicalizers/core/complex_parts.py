"""Complex tensors, held as two real ones, and the ops that treat both parts alike."""

from __future__ import annotations

import numpy as np

from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value
from moco_py.canonicalizers.helpers.complex_tensors import COMPLEX, Complex
from moco_py.lowering.table import CANONICALIZERS, variant
from moco_py.lowering.tf_op import Bundle, Lowered, TFOp, tensors_of


@variant(COMPLEX, "Const", "HostConst")
def const(b: Builder, op: TFOp) -> Complex:
    array, stored = op["value"], np.result_type(COMPLEX[op["dtype"]], np.complex64)
    require(array is not None and array.dtype == stored, "its value is not of its dtype")
    return Complex(b.const(array.real), b.const(array.imag))


@variant(COMPLEX, "Cast")
def cast(b: Builder, op: TFOp) -> Lowered:
    if op["DstT"] not in COMPLEX:
        return _build_on_part(b, op, 0)[0]
    (x,) = op.arguments
    parts = x.parts() if isinstance(x, Complex) else op.inputs
    real, *imag = (b.cast(part, COMPLEX[op["DstT"]]) for part in parts)
    return Complex(real, imag[0] if imag else b.full(b.sizes(real), 0, real.dtype))


MOVING_OPS = (
    *("Reshape", "Squeeze", "ExpandDims", "Transpose", "Concat", "ConcatV2", "Pack", "Unpack"),
    *("Split", "SplitV", "Slice", "StridedSlice", "Tile", "BroadcastTo", "Reverse", "ReverseV2"),
    *("Pad", "PadV2", "MirrorPad", "Roll", "Gather", "GatherV2", "GatherNd", "Select", "SelectV2"),
    *("Fill", "ZerosLike", "EnsureShape", "ReverseSequence", "SpaceToBatchND", "BatchToSpaceND"),
    *("SpaceToDepth", "DepthToSpace", "MatrixBandPart", "Diag", "DiagPart", "TensorScatterUpdate"),
    *(f"Matrix{op}{v}" for op in ("Diag", "DiagPart", "SetDiag") for v in ("", "V2", "V3")),
)
SUMMING_OPS = (
    *("Add", "AddV2", "AddN", "Sub", "Neg", "BiasAdd", "Sum", "Mean", "Cumsum", "ScatterNd"),
    *("SegmentSum", "UnsortedSegmentSum", "TensorScatterAdd", "TensorScatterSub"),
)


def _build_on_part(b: Builder, op: TFOp, position: int) -> list[Value]:
    """Runs the op's usual canonicalizer on the real parts (position 0) or the imaginary ones."""
    whole = op.arguments
    op.arguments = [x.parts()[position] if isinstance(x, Complex) else x for x in whole]
    try:
        built = CANONICALIZERS[op.type].build(b, op)
    finally:
        op.arguments = whole
    return tensors_of([built] if isinstance(built, Value | Bundle) else built)


@variant(COMPLEX, *MOVING_OPS, *SUMMING_OPS)
def on_each_part(b: Builder, op: TFOp) -> list[Complex]:
    pairs = zip(_build_on_part(b, op, 0), _build_on_part(b, op, 1), strict=True)
    return [Complex(real, b.assume(imag, real.shape)) for real, imag in pairs]


@variant(COMPLEX, "Shape", "ShapeN", "Size", "Rank")
def measure(b: Builder, op: TFOp) -> list[Value]:
    return _build_on_part(b, op, 0)
