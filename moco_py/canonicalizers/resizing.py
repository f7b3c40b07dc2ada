"""Image resizing."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value, as_dim
from canonical.ir.types import F32
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp


def coordinates(op: TFOp) -> str:
    aligned, half_pixel = op["align_corners"], op.get("half_pixel_centers")
    require(not (aligned and half_pixel), "cannot have both align_corners and half_pixel_centers")
    return "align_corners" if aligned else "half_pixel" if half_pixel else "asymmetric"


def resize(b: Builder, op: TFOp, x: Value, method: str) -> Value:
    shape, mode = op.sizes(1, 2), coordinates(op)
    if x.rank == 4 and tuple(map(as_dim, shape)) == x.shape[1:3]:
        return x
    return b.emit(ops.Resize, x, shape=shape, method=method, coordinates=mode)


@canonicalizer("ResizeBilinear")
def resize_bilinear(b: Builder, op: TFOp) -> Value:
    return resize(b, op, b.cast(op.input(0), F32), "linear")


@canonicalizer("ResizeNearestNeighbor")
def resize_nearest(b: Builder, op: TFOp) -> Value:
    return resize(b, op, op.input(0), "nearest")
