"""Functions that stand for an op which TensorFlow lacks.

The Object Detection API ends a TF2 model for TFLite in a function that returns zeros. Its attribute
`_implements` names the op that a converter must put in its place, with that op's attributes.
"""

from __future__ import annotations

from typing import Any

from canonical.errors import InvalidGraphError
from moco_py.reader.registry import DETECTION_POSTPROCESS

IMPLEMENTS = "_implements"
# The op's results, in order.
_RESULTS = ("boxes", "classes", "scores", "num_detections")


def has_dummy_body(definition: Any) -> bool:
    if IMPLEMENTS not in definition.attr:
        return False
    implemented = definition.attr[IMPLEMENTS]
    # TensorFlow stores the attribute as text if it cannot parse it.
    return DETECTION_POSTPROCESS in implemented.func.name + implemented.s.decode(errors="replace")


def without_dummy_body(definition: Any) -> Any:
    """The FunctionDef itself, or one that runs the op which it stands for."""
    if not has_dummy_body(definition):
        return definition
    signature, implemented = definition.signature, definition.attr[IMPLEMENTS].func
    if implemented.name != DETECTION_POSTPROCESS or len(signature.output_arg) != len(_RESULTS):
        raise InvalidGraphError(
            f"the function '{signature.name}' stands for {DETECTION_POSTPROCESS}, "
            "but lacks that op's attributes or its four results",
            hint="export the model with the Object Detection API's export_tflite_graph_tf2.py",
        )
    real = type(definition)(signature=signature)
    node = real.node_def.add(name=DETECTION_POSTPROCESS, op=DETECTION_POSTPROCESS)
    node.input.extend(argument.name for argument in signature.input_arg)
    for key, value in implemented.attr.items():
        node.attr[key].CopyFrom(value)
    for output, result in zip(signature.output_arg, _RESULTS, strict=True):
        real.ret[output.name] = f"{node.name}:{result}:0"
    return real
