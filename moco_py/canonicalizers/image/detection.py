"""TFLite's custom op for the last stage of an SSD."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Value
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp
from moco_py.reader.registry import DETECTION_POSTPROCESS

_REQUIRED = (
    *("num_classes", "max_detections", "max_classes_per_detection"),
    *("nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"),
)
# Early exporters lack these. The values are those of LiteRT's kernel.
_DEFAULTS = {"use_regular_nms": False, "detections_per_class": 100}


@canonicalizer(DETECTION_POSTPROCESS)
def detection_post_process(b: Builder, op: TFOp) -> list[Value]:
    options = {name: op[name] for name in _REQUIRED}
    options |= {name: op.get(name, default) for name, default in _DEFAULTS.items()}
    return b.emit_all(ops.DetectionPostProcess, *op.inputs, **options)
