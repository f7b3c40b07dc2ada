"""What TFLite files do without, because a runtime other than the newest LiteRT gets it wrong."""

from __future__ import annotations

import math

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import computed_in, data_dtype
from canonical.formats.legalizations.broadcasting import equalize_ranks, gets_axes_from_a_constant
from canonical.formats.legalizations.integers import holds_sizes
from canonical.formats.legalizations.logic import compare_with_zero
from canonical.formats.tflite.backend import avoids
from canonical.formats.tflite.file.schema import TFLITE
from canonical.formats.tflite.ops.elementwise import in_fewer_axes
from canonical.formats.tflite.ops.integers import round_toward_zero
from canonical.formats.tflite.ranks import merged
from canonical.ir import Dim, Node, OpKind, Value
from canonical.ir.types import BOOL, F32, I32, I64
from canonical.ops.image import source_positions
from canonical.rewrite import Replacement, expand

_MAX_BROADCAST_AXES = 4
# Up to this factor, i / factor in float32 never rounds to just below a whole number.
MAX_EXACT_FACTOR = 16
_COMPARISONS = (ops.Equal, ops.NotEqual, ops.Less, ops.LessEqual)
_ARITHMETIC = (ops.Add, ops.Sub, ops.Mul, ops.And, ops.Or, ops.Xor)
_WITH_A_CONSTANT = (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Maximum, ops.Minimum, ops.Pow)
_OF_NOTHING: dict[OpKind, float] = {
    ops.ReduceMax: -math.inf,
    ops.ReduceMin: math.inf,
    ops.ReduceMean: math.nan,
}


def _broadcasts_in_many_axes(node: Node) -> bool:
    """TensorFlow Lite 2.14 aborts on these."""
    x, y = node.inputs
    is_affected = node.op in _COMPARISONS or x.dtype in (BOOL, I32, I64)
    return is_affected and node.output.rank > _MAX_BROADCAST_AXES and x.shape != y.shape


@avoids(TFLITE, *_COMPARISONS, *_ARITHMETIC, when=_broadcasts_in_many_axes)
def broadcast_in_four_axes(b: Builder, node: Node) -> Value:
    return in_fewer_axes(b, node, _MAX_BROADCAST_AXES)


@avoids(TFLITE, ops.Pad, when=lambda node: any(fill.data is None for fill in node.inputs[1:]))
def pad_by_concatenating(b: Builder, node: Node) -> Value:
    """OpenVINO pads with zeros unless the fill is a constant."""
    x, fill = node.inputs
    for axis, amounts in enumerate(zip(node["before"], node["after"], strict=True)):
        sizes = b.sizes(x)
        before, after = (
            [] if amount == 0 else [b.broadcast(fill, [*sizes[:axis], amount, *sizes[axis + 1 :]])]
            for amount in amounts
        )
        x = b.concat([*before, x, *after], axis)
    return x


def _reduces_nothing(node: Node) -> bool:
    (x,) = node.inputs
    return x.dtype == F32 and any(x.shape[axis] == 0 for axis in node["axes"])


@avoids(TFLITE, *_OF_NOTHING, when=_reduces_nothing)
def reduction_of_nothing(b: Builder, node: Node) -> Value:
    """Older kernels start from the largest finite number, or divide by zero."""
    (x,), axes = node.inputs, node["axes"]
    fill = _OF_NOTHING[node.op]
    result = b.full([1 if axis in axes else b.size(x, axis) for axis in range(x.rank)], fill, F32)
    return result if node["keep_dims"] else b.squeeze(result, axes)


@avoids(TFLITE, ops.GatherND, when=lambda node: data_dtype(node) == BOOL)
def gather_as_integers(b: Builder, node: Node) -> list[Value]:
    """For bool, GATHER_ND needs a version that TensorFlow Lite 2.14 does not have."""
    return computed_in(I32, b, node)


@avoids(
    TFLITE,
    ops.Div,
    when=lambda node: node.output.dtype == I32 and not all(map(holds_sizes, node.inputs)),
    targets=lambda target: not target.has_truncating_division,
)
def divide_by_floor_division(b: Builder, node: Node) -> Value | None:
    """OpenVINO's DIV rounds integers down, and not toward zero."""
    return round_toward_zero(b, node)


@avoids(TFLITE, ops.LogSoftmax, when=lambda node: node.output.rank > 2)
def log_softmax_of_rows(b: Builder, node: Node) -> Value:
    """OpenVINO's LOG_SOFTMAX works on the second axis, and not on the last."""
    (x,) = node.inputs
    rows = merged(b, x, [range(x.rank - 1), [x.rank - 1]])
    return b.reshape(b.like(node, rows, axis=1), b.sizes(x))


@avoids(TFLITE, ops.PRelu, when=lambda node: node.inputs[1].rank == 1 and node.output.rank > 2)
def slopes_as_a_row(b: Builder, node: Node) -> Value:
    """OpenVINO lays a vector of slopes along the second axis, if it may fit there."""
    x, slopes = node.inputs
    unpacking = slopes.produced_by(ops.Widen, ops.Dequantize)
    if unpacking and unpacking.inputs[0].data is not None:
        return b.like(node, x, b.like(unpacking, b.unsqueeze(unpacking.inputs[0], [0])))
    return b.like(node, x, b.unsqueeze(slopes, [0]))


def _casts_a_part_to_bool(cast: Node) -> bool:
    """OpenVINO then reads the first part of the split, whichever was meant."""
    (x,) = cast.inputs
    return cast["dtype"] == BOOL and x.dtype in (F32, I32) and x.produced_by(ops.Split) is not None


avoids(TFLITE, ops.Cast, when=_casts_a_part_to_bool)(compare_with_zero)


def _adds_axes_between_quantizers(node: Node) -> bool:
    """XNNPACK makes one lookup table of the float ops between quantizers, which keeps the rank."""
    return ops.Quantize in node.output.graph.ops and gets_axes_from_a_constant(node)


avoids(TFLITE, *_WITH_A_CONSTANT, when=_adds_axes_between_quantizers)(equalize_ranks)


def _reads_truncated_floats(non_zero: Node) -> bool:
    cast = non_zero.inputs[0].produced_by(ops.Cast)
    return cast is not None and cast.inputs[0].dtype.kind == "f" and cast["dtype"].kind in "iu"


@avoids(TFLITE, ops.NonZero, when=_reads_truncated_floats)
def non_zero_of_a_comparison(b: Builder, node: Node) -> Value:
    """OpenVINO drops a CAST before WHERE, and then finds the fractions too."""
    return b.like(node, b.emit(ops.NotEqual, node.inputs[0], 0))


# TensorFlow Lite 2.14 has no kernel for it.
avoids(TFLITE, ops.Resize, when=lambda node: node.output.dtype == I32)(expand)


@avoids(
    TFLITE,
    ops.Resize,
    when=lambda node: (node["method"], node["coordinates"]) == ("nearest", "half_pixel"),
    targets=lambda target: not target.has_half_pixel_nearest,
)
def nearest_without_half_pixels(b: Builder, node: Node) -> Replacement:
    """OpenVINO ignores half_pixel_centers. Mostly the same pixels are picked without it."""
    sizes = zip(node.inputs[0].shape[1:-1], node.output.shape[1:-1], strict=True)
    if all(_picks_the_same_pixels(old, new) for old, new in sizes):
        return b.like(node, coordinates="asymmetric")
    return expand(b, node)


def _picks_the_same_pixels(old: Dim, new: Dim) -> bool:
    if not (isinstance(old, int) and isinstance(new, int)):
        return any(new == old * factor for factor in range(1, MAX_EXACT_FACTOR + 1))
    half_pixel, asymmetric = (
        source_positions(old, new, coordinates, "nearest").astype(I32)
        for coordinates in ("half_pixel", "asymmetric")
    )
    return bool((half_pixel == asymmetric).all())
