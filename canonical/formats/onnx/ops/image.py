"""Ops on images and boxes."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.onnx.backend import SINGLE, Reads, legalizes, writes
from canonical.formats.onnx.file.model import Tensor
from canonical.formats.onnx.layouts import channels_first, natural
from canonical.formats.onnx.scope import Scope
from canonical.ir import Dim, Node, Trait, Value
from canonical.ir.axes import pick
from canonical.ir.dims import exact_quotient
from canonical.ir.types import F32, I8, I32, I64, U8
from canonical.ops.image import source_positions
from canonical.rewrite import expand

# Where a size is unknown, a whole factor is checked on an image of this length.
TRIAL_LENGTH = 1 << 13
# No rounding error moves a position by this share of the image's length.
MARGIN = 1e-6
# Each row that NonMaxSuppression gives is (image, class, box).
BOX_COLUMN = 2


def _spatial(node: Node) -> list[tuple[Dim, Dim]]:
    return list(zip(node.inputs[0].shape[1:-1], node.output.shape[1:-1], strict=True))


def _whole_factors(node: Node) -> list[int] | None:
    factors = []
    for old, new in _spatial(node):
        factor = exact_quotient([new], [old])
        if not isinstance(factor, int) or factor < 1 or old * factor != new:
            return None
        factors.append(factor)
    return factors


def _nearest_mode(node: Node) -> tuple[str, str] | None:
    """ONNX's coordinates and rounding that pick the very pixels that TensorFlow picks."""
    coordinates, factors = node["coordinates"], _whole_factors(node)
    if factors and all(
        _repeats_pixels(old, factor, coordinates)
        for (old, _), factor in zip(_spatial(node), factors, strict=True)
    ):
        return "asymmetric", "floor"
    if all(_rounds_alike(old, new, coordinates) for old, new in _spatial(node)):
        return coordinates, "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
    return None


def _repeats_pixels(old: Dim, factor: int, coordinates: str) -> bool:
    if not isinstance(old, int):
        if coordinates == "align_corners":
            return False
        old = TRIAL_LENGTH
    picked = source_positions(old, old * factor, coordinates, "nearest").astype(I64)
    return np.array_equal(picked, np.arange(old * factor) // factor)


def _rounds_alike(old: Dim, new: Dim, coordinates: str) -> bool:
    """Whether no position is so near the edge of a pixel that runtimes may differ about it."""
    if not isinstance(old, int) or not isinstance(new, int) or not old or not new:
        return False
    positions = source_positions(old, new, coordinates, "nearest")
    if coordinates == "asymmetric":  # Here ONNX Runtime divides where TensorFlow multiplies.
        theirs = np.arange(new, dtype=F32) / (np.float32(new) / np.float32(old))
        exact = np.arange(new) * old // new
        return all(np.array_equal(one.astype(I64), exact) for one in (positions, theirs))
    # A position that was clipped to the last pixel may have lain on its edge.
    pixels = np.arange(new)
    if coordinates == "half_pixel":
        edges = (pixels + 0.5) * old / new
    else:
        edges = pixels * (old - 1) / max(new - 1, 1) + 0.5
    return bool((np.abs(edges - np.rint(edges)) > MARGIN * old).all())


def _has_no_operator(node: Node) -> bool:
    if node["method"] == "nearest":
        return _nearest_mode(node) is None
    return node.output.rank not in (4, 5)


def _has_its_rows_last(resize: Node) -> bool:
    """ONNX Runtime moves the Transpose of such an image past the Resize, and then has no kernel."""
    x = resize.inputs[0]
    if resize["method"] == "nearest" or x.rank != 4 or any(a == b for a, b in _spatial(resize)):
        return False
    if x.shape[1] == 1 and x.shape[2] != 1:  # An axis of size 1 is put last.
        return True
    while x.node and Trait.ELEMENTWISE in x.node.op.traits:
        x = next((one for one in x.node.inputs if one.data is None), x.node.inputs[0])
    transpose = x.produced_by(ops.Transpose)
    return transpose is not None and transpose["perm"] == (0, 3, 1, 2)


legalizes(ops.Resize, when=_has_no_operator)(expand)
legalizes(ops.Resize, when=_has_its_rows_last, targets=lambda t: t.avoids_onnx_runtime_faults)(
    expand
)


@writes(ops.Resize, dtypes=(*SINGLE, I8, U8, I32), reads=Reads.IMAGE)
def resize(g: Scope, node: Node) -> None:
    x, method, rank = node.inputs[0], node["method"], node.output.rank
    layouts = [channels_first(rank)]
    if rank == 4 and g.target.has_every_axis:
        layouts.append(natural(rank))
    layout = g.choose_layout(node, layouts)
    attributes = {"mode": method, "coordinate_transformation_mode": node["coordinates"]}
    if method == "nearest" and (mode := _nearest_mode(node)):
        attributes["coordinate_transformation_mode"], attributes["nearest_mode"] = mode
    image = g.read(x, layout)
    if factors := _whole_factors(node):
        scales = g.const(pick([1, *factors, 1], layout), F32)
        g.emit(node, "Resize", [image, None, scales], layout, **attributes)
        return
    batch, channels = (g.size(x, axis) for axis in (0, rank - 1))
    sizes = [batch, *node["shape"], channels]
    g.emit(node, "Resize", [image, None, None, g.sizes(pick(sizes, layout))], layout, **attributes)


@legalizes(ops.NonMaxSuppression, when=lambda node: node.inputs[1].shape == (0,))
def pick_no_box(b: Builder, node: Node) -> Value:
    """OpenVINO would crash."""
    return b.const(np.empty(0, I32))


def _max_overlap(g: Scope, bound: Value) -> Tensor:
    """OpenVINO drops a box whose overlap equals the bound, so it gets the next higher float."""
    if bound.data is None or not g.target.avoids_openvino_faults:
        return g.read(bound)
    raised = max(np.nextafter(bound.data, np.float32(2)), np.finfo(F32).tiny)
    return g.const(min(raised, 1) if g.target.avoids_onnx_runtime_faults else raised, F32)


@writes(ops.NonMaxSuppression, dtypes=(F32,))
def non_max_suppression(g: Scope, node: Node) -> None:
    boxes, scores, _, min_score = map(g.read, node.inputs)
    inputs = [
        g.op("Reshape", boxes, g.ints([1, -1, 4])),  # OpenVINO must know of the 4, even in a loop.
        g.op("Unsqueeze", scores, g.ints([0, 1])),
        g.sizes([node["limit"]]),
        _max_overlap(g, node.inputs[2]),
        min_score,
    ]
    rows = g.op("NonMaxSuppression", *inputs)
    picked = g.op("Gather", rows, g.const(BOX_COLUMN, I64), axis=1)
    g.bind(node.output, g.cast(picked, I64, I32))
