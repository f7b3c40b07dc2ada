"""The last stage of a single-shot detector."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from canonical.errors import require
from canonical.ir import Array, Op, TensorType, Value
from canonical.ir.types import F32, I32, merge_shapes
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import check_rank
from canonical.ops.elementwise import Exp
from canonical.ops.image import NonMaxSuppression
from canonical.ops.reductions import ReduceMax, TopK


class _Options(NamedTuple):
    num_classes: int
    max_detections: int
    max_classes_per_detection: int
    detections_per_class: int
    use_regular_nms: bool
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float

    @property
    def rows(self) -> int:
        return self.max_detections * self.max_classes_per_detection

    @property
    def scales(self) -> Array:
        return np.array([self.y_scale, self.x_scale, self.h_scale, self.w_scale], F32)

    @property
    def thresholds(self) -> tuple[Array, Array]:
        """For NonMaxSuppression, which drops a score that equals its bound. Here that one stays."""
        below = np.nextafter(np.float32(self.nms_score_threshold), np.float32(-np.inf))
        # A processor may read a subnormal number as zero.
        bound = -np.finfo(F32).tiny if self.nms_score_threshold == 0 else below
        return np.array(self.nms_iou_threshold, F32), np.array(bound, F32)

    @property
    def limit_per_class(self) -> int:
        return min(self.detections_per_class, self.max_detections)


class DetectionPostProcess(Op):
    """TFLite's op of that name: the boxes, classes, scores and count of one image's detections.

    It decodes `encodings` [1, n, 4 or more] against `anchors` [n, 4], each (y, x, height, width).
    `scores` [1, n, classes] may start with a column for the background. Regular NMS suppresses
    within each class. Fast NMS suppresses once, by each box's best score, and gives every box
    `max_classes_per_detection` rows. Rows that are left over are zeros.

    Its attributes are TFLite's options: `num_classes`, `max_detections`,
    `max_classes_per_detection`, `detections_per_class`, `use_regular_nms`, `nms_score_threshold`,
    `nms_iou_threshold`, `y_scale`, `x_scale`, `h_scale` and `w_scale`.
    """

    @staticmethod
    def infer(encodings: Value, scores: Value, anchors: Value, **attrs: Any) -> list[TensorType]:
        options = _Options(**attrs)
        require(all(x.dtype == F32 for x in (encodings, scores, anchors)), "needs f32 inputs")
        check_rank(encodings, 3, 3)
        check_rank(scores, 3, 3)
        batch, count = merge_shapes(encodings.shape[:2], scores.shape[:2])
        merge_shapes(anchors.shape, (count, 4))
        require(not isinstance(batch, int) or batch == 1, f"takes one image, not {batch}")
        coordinates, columns = encodings.shape[2], scores.shape[2]
        require(not isinstance(coordinates, int) or coordinates >= 4, "a box needs four numbers")
        require(
            not isinstance(columns, int) or columns - options.num_classes in (0, 1),
            f"has {columns} scores for num_classes={options.num_classes}",
        )
        for name in ("num_classes", "max_detections", "max_classes_per_detection"):
            require(attrs[name] > 0, f"its {name} must be positive")
        if options.use_regular_nms:
            require(options.detections_per_class > 0, "its detections_per_class must be positive")
        require(0 < options.nms_iou_threshold <= 1, "its nms_iou_threshold must lie in (0, 1]")
        shapes = (1, options.rows, 4), (1, options.rows), (1, options.rows), (1,)
        return [TensorType(F32, shape) for shape in shapes]

    @staticmethod
    def run(encodings: Array, scores: Array, anchors: Array, **attrs: Any) -> list[Array]:
        options = _Options(**attrs)
        offsets = encodings.squeeze(0)[:, :4] / options.scales
        centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
        halves = np.exp(offsets[:, 2:]) * anchors[:, 2:] * 0.5
        boxes = np.concatenate([centres - halves, centres + halves], 1)
        scores = scores.squeeze(0)[:, -options.num_classes :]

        def suppress(ranks: Array, limit: int) -> Array:
            return NonMaxSuppression.run(boxes, ranks, *options.thresholds, limit=limit)

        # By row of the results, a box and its class.
        found: dict[int, tuple[int, int]] = {}
        if options.use_regular_nms:
            candidates = [
                (box, label)
                for label in range(options.num_classes)
                for box in suppress(scores[:, label], options.limit_per_class)
            ]
            candidates.sort(key=lambda candidate: -scores[candidate])
            found.update(enumerate(candidates[: options.max_detections]))
            count = len(found)
        else:
            picked = suppress(scores.max(1), options.max_detections)
            width = options.max_classes_per_detection
            for place, box in enumerate(picked):
                labels = np.argsort(-scores[box], kind="stable")[:width]
                found.update(enumerate([(box, label) for label in labels], place * width))
            count = len(picked)
        table = np.zeros((1, options.rows, 6), F32)
        for row, (box, label) in found.items():
            table[0, row] = *boxes[box], label, scores[box, label]
        return [table[..., :4], table[..., 4], table[..., 5], np.array([count], F32)]

    @staticmethod
    def expand(
        b: AbstractBuilder, encodings: Value, scores: Value, anchors: Value, **attrs: Any
    ) -> list[Value]:
        options = _Options(**attrs)
        encodings, scores = (b.reshape(x, b.sizes(x)[1:]) for x in (encodings, scores))
        shifts, growths = b.split(b.slice(encodings, 1, 0, 4) / options.scales, 1, [2, 2])
        anchor_centres, anchor_sizes = b.split(anchors, 1, [2, 2])
        centres = shifts * anchor_sizes + anchor_centres
        halves = b.emit(Exp, growths) * (anchor_sizes * 0.5)
        boxes = b.concat([centres - halves, centres + halves], 1)
        scores = b.slice(scores, 1, -options.num_classes, None)
        suppress = _regular_nms if options.use_regular_nms else _fast_nms
        found = suppress(b, boxes, scores, options)

        def in_rows(x: Value, *row_shape: int) -> Value:
            kept = b.select(b.reshape(found.is_used, [-1, *[1] * len(row_shape)]), x, 0)
            amounts = [(0, options.rows - b.size(kept, 0)), *[(0, 0)] * len(row_shape)]
            return b.unsqueeze(b.pad(kept, amounts), [0])

        return [
            in_rows(b.gather(boxes, found.boxes, 0), 4),
            in_rows(b.cast(found.classes, F32)),
            in_rows(found.scores),
            b.reshape(b.cast(found.number, F32), [1]),
        ]


class _Detections(NamedTuple):
    """Vectors of one fixed length, and the number of detections. A box is given by its position."""

    boxes: Value
    classes: Value
    scores: Value
    is_used: Value
    number: Value


def _suppress(
    b: AbstractBuilder, boxes: Value, scores: Value, limit: int, options: _Options
) -> tuple[Value, Value]:
    """The positions of the boxes picked, padded with zeros to `limit`, and how many there are."""
    picked = b.emit(NonMaxSuppression, boxes, scores, *options.thresholds, limit=limit)
    count = b.scalar(b.size(picked, 0))
    return b.assume(b.pad(picked, [(0, limit - count)]), [limit]), count


def _fast_nms(b: AbstractBuilder, boxes: Value, scores: Value, options: _Options) -> _Detections:
    limit, width = options.max_detections, options.max_classes_per_detection
    picked, count = _suppress(b, boxes, b.reduce(ReduceMax, scores, [1]), limit, options)
    filled = min(width, options.num_classes)
    best_scores, classes = (
        b.reshape(b.pad(x, [(0, 0), (0, width - filled)]), [options.rows])
        for x in b.emit_all(TopK, b.gather(scores, picked, 0), k=filled)
    )
    places, columns = b.iota(options.rows) // width, b.iota(options.rows) % width
    is_used = b.less(places, count) & b.less(columns, filled)
    return _Detections(b.gather(picked, places, 0), classes, best_scores, is_used, count)


def _regular_nms(b: AbstractBuilder, boxes: Value, scores: Value, options: _Options) -> _Detections:
    """Each step merges one class's picks into the best so far. The earlier class wins a tie."""
    limit, total = options.limit_per_class, options.max_detections
    by_class = b.transpose(scores, [1, 0])

    def merge_class(
        label: Value, best_boxes: Value, best_classes: Value, best_scores: Value, count: Value
    ) -> list[Value]:
        class_scores = b.gather(by_class, label, 0)
        picked, added = _suppress(b, boxes, class_scores, limit, options)
        ranks = b.select(b.less(b.iota(limit), added), b.gather(class_scores, picked, 0), -np.inf)
        best_scores, order = b.emit_all(TopK, b.concat([best_scores, ranks], 0), k=total)
        best_boxes = b.gather(b.concat([best_boxes, picked], 0), order, 0)
        best_classes = b.gather(b.concat([best_classes, b.broadcast(label, [limit])], 0), order, 0)
        return [label + 1, best_boxes, best_classes, best_scores, b.minimum(count + added, total)]

    zeros = b.full([total], 0, I32)
    _, best_boxes, best_classes, best_scores, count = b.loop(
        lambda label, *_: b.less(label, options.num_classes),
        merge_class,
        [b.scalar(0), zeros, zeros, b.full([total], -np.inf, F32), b.scalar(0)],
    )
    return _Detections(best_boxes, best_classes, best_scores, b.less(b.iota(total), count), count)
