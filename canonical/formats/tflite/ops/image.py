"""Ops on images and boxes."""

from __future__ import annotations

import math

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.tflite.backend import FLOAT, fallback, writes
from canonical.formats.tflite.ops.sources import write_custom
from canonical.formats.tflite.writer import Writer
from canonical.ir import Dim, Node, Op, TensorType, Trait, Value
from canonical.ir.types import F32, I8, I16, I32, U8


class PaddedSuppression(Op, abstract=True):
    """As NonMaxSuppression, but gives `limit` positions and the count of those that are real.

    It also drops a box whose overlap equals the bound, and picks at will among equal scores.
    """

    traits = (Trait.VOLATILE,)  # It has no kernel to be folded with.
    sizes = ("limit",)

    @staticmethod
    def infer(*inputs: Value, limit: Dim) -> list[TensorType]:
        return [TensorType(I32, (limit,)), TensorType(I32, ())]


def _not_an_image(node: Node) -> str | None:
    return None if node.output.rank == 4 else "needs two spatial axes"


@writes(ops.Resize, dtypes=FLOAT | {I8, I16, I32, U8}, unless=_not_an_image)
def resize(w: Writer, node: Node) -> None:
    w.emit(
        "RESIZE_BILINEAR" if node["method"] == "linear" else "RESIZE_NEAREST_NEIGHBOR",
        [*node.inputs, w.sizes(node["shape"])],
        node.outputs,
        align_corners=node["coordinates"] == "align_corners",
        half_pixel_centers=node["coordinates"] == "half_pixel",
    )


@writes(PaddedSuppression)
def padded_suppression(w: Writer, node: Node) -> None:
    boxes, scores, *bounds = node.inputs
    w.emit("NON_MAX_SUPPRESSION_V4", [boxes, scores, w.size(node["limit"]), *bounds], node.outputs)


def _set_apart(b: Builder, boxes: Value, may_overlap: Value) -> Value:
    """Moves each empty box to an area of its own, and every box unless they `may_overlap`.

    The kernel queues a picked box again, and drops it only for overlapping itself.
    """
    first, second = b.split(boxes, 1, [2, 2])
    areas = b.reduce(ops.ReduceProd, b.emit(ops.Abs, second - first), [1], keep_dims=True)
    reach = b.reduce(ops.ReduceMax, b.emit(ops.Abs, boxes), [0, 1]) + 1
    places = b.unsqueeze(b.iota(b.size(boxes, 0), F32), [1])
    apart = (places * np.array([1, 0, 1, 0]) + np.array([1, 0, 1.5, 1])) * reach
    return b.select(b.less(0, areas) & may_overlap, boxes, apart)


@fallback(ops.NonMaxSuppression)
def suppress_as_tensorflow_does(b: Builder, node: Node) -> Value:
    boxes, scores, max_overlap, min_score = node.inputs
    # One more box, which is never picked, spares the kernels an empty input.
    boxes = b.pad(boxes, [(0, 1), (0, 0)])
    scores = b.select(b.less(min_score, scores), scores, -math.inf)
    scores = b.pad(scores, [(0, 1)], b.const(-math.inf, F32))
    # Scores are replaced by ranks, which never tie. A box that scores too low gets the rank 0.
    count = b.size(scores, 0)
    best, order = b.emit_all(ops.TopK, scores, k=count)
    ranks = b.select(b.less(min_score, best), b.cast(count - b.iota(count), F32), 0)
    # The bound is raised to the next float. It cannot pass 1, so there all boxes are set apart.
    limits = np.finfo(F32)
    bound = max_overlap + b.maximum(max_overlap * (0.6 * limits.eps), limits.tiny)
    boxes = _set_apart(b, b.gather(boxes, order, 0), may_overlap=b.less(max_overlap, 1))
    picks, picked_count = b.emit_all(
        PaddedSuppression, boxes, ranks, b.minimum(bound, 1), 0.5, limit=node["limit"]
    )
    return b.gather(order, b.slice(picks, 0, None, picked_count), 0)


@writes(ops.DetectionPostProcess, targets=lambda target: target.has_detection_postprocess)
def detection_post_process(w: Writer, node: Node) -> None:
    """A custom operator that LiteRT registers itself. The op's attributes are its options."""
    write_custom(w, node, "TFLite_Detection_PostProcess", node.attrs)
