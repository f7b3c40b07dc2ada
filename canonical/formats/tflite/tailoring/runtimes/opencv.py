"""OpenCV's tflite_importer.cpp, as far as releases 4.11 and 5 both get it right.

It keeps each tensor of four axes as NCHW, inputs and outputs too, and translates only some of an
operator's axes and constants to that. So an image stays an image until a RESHAPE flattens it.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from canonical.errors import UnsupportedError
from canonical.formats.tflite.file.model import Operator, Subgraph, Tensor
from canonical.formats.tflite.file.schema import ACTIVATIONS, PADDINGS
from canonical.formats.tflite.tailoring.kernels import (
    Kernel,
    Objection,
    Runtime,
    channel_groups,
    computed_parameters,
    empty_tensors,
    is_constant,
    kernels,
    only_constants,
    operands,
)
from canonical.ir.types import I32

IMAGE_RANK = 4


def _rows(builtins: str, *objections: Objection, min_rank: int = 2) -> dict[str, Kernel]:
    return kernels(builtins, "f32", *objections, min_rank=min_rank, max_rank=IMAGE_RANK)


def _other_activation(operator: Operator) -> str | None:
    is_missing = operator.options.get("activation") == ACTIVATIONS["RELU_N1_TO_1"]
    return "with a clamp to [−1, 1]" if is_missing else None


def _unusual_broadcast(operator: Operator) -> str | None:
    """An image may meet one number for each of its channels, as in squeeze-and-excite."""
    (x, y), shape = operands(operator), tuple(operator.outputs[0].shape)
    allowed = [shape, (shape[0], 1, 1, shape[-1])] if len(shape) == IMAGE_RANK else [shape]
    return (
        None if tuple(x.shape) in allowed and tuple(y.shape) in allowed else "with this broadcast"
    )


def _unusual_slopes(prelu: Operator) -> str | None:
    x, slopes = operands(prelu)
    return None if tuple(slopes.shape) == (1, x.shape[-1]) else "with this broadcast"


def _bias(dense: Operator) -> str | None:
    """OpenCV 4.11 ignores it."""
    return "with a bias" if operands(dense)[2:] else None


def _padded_and_dilated(conv: Operator) -> str | None:
    """It would pad as for a filter without gaps."""
    is_dilated = max(conv.options["dilation_h"], conv.options["dilation_w"]) > 1
    return (
        "dilated and SAME" if is_dilated and conv.options["padding"] == PADDINGS["SAME"] else None
    )


def _padded(average: Operator) -> str | None:
    """It would count the padding."""
    return "with SAME padding" if average.options["padding"] == PADDINGS["SAME"] else None


def _makes_an_image(reshape: Operator) -> str | None:
    x, y = operands(reshape)[0], reshape.outputs[0]
    return "to four axes" if y.rank == IMAGE_RANK and tuple(x.shape) != tuple(y.shape) else None


def _not_a_matrix(operator: Operator) -> str | None:
    return None if operands(operator)[0].rank == 2 else "on more than 2 axes"


def _constant_operand(operator: Operator) -> str | None:
    return "of a constant" if any(map(is_constant, operator.inputs)) else None


def _with_copies(subgraph: Subgraph) -> Subgraph:
    """Adds the copies without which OpenCV 4 would hand out or read another tensor."""
    readers = Counter([*subgraph.outputs, *(x for one in subgraph.operators for x in one.inputs)])
    for x in subgraph.inputs:
        if not readers[x]:
            message = f"OpenCV 4 cannot run a file with an input that nothing reads: '{x.name}'"
            raise UnsupportedError(message, hint="leave it out of --inputs")
    operators = []
    for operator in subgraph.operators:
        (x, *others), (y,) = operands(operator), operator.outputs
        if operator.builtin == "RESHAPE" and y.rank < x.rank == IMAGE_RANK and readers[x] > 1:
            # The reshape would transpose the image for its other readers too.
            own = Tensor(x.dtype, x.shape, x.name)
            operators += [_copy(x, own), operator._replace(inputs=[own, *others])]
        elif operator.options.get("activation") and y in subgraph.outputs:
            # The output's name would go to the layer before the activation.
            activated = Tensor(y.dtype, y.shape, y.name)
            operators += [operator._replace(outputs=[activated]), _copy(activated, y)]
        else:
            operators.append(operator)
    return subgraph._replace(operators=operators)


def _copy(x: Tensor, y: Tensor) -> Operator:
    shape = Tensor(I32, (x.rank,), x.name, np.array(x.shape, I32))
    return Operator("RESHAPE", [x, shape], [y], {})


RUNTIME = Runtime(
    kernels={
        **_rows("HARD_SWISH LEAKY_RELU LOGISTIC RELU"),
        **_rows("PRELU", computed_parameters, _unusual_slopes, min_rank=IMAGE_RANK),
        **_rows("ADD MUL", _constant_operand, _unusual_broadcast),
        **_rows(
            "CONV_2D DEPTHWISE_CONV_2D", computed_parameters, channel_groups, _padded_and_dilated
        ),
        **_rows("FULLY_CONNECTED", computed_parameters, _not_a_matrix, _bias),
        **_rows("SOFTMAX", _not_a_matrix),
        **_rows("AVERAGE_POOL_2D", _padded),
        **_rows("MAX_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"),
        **_rows("PAD", min_rank=IMAGE_RANK),
        **_rows("RESHAPE", _makes_an_image),
        **_rows("CONCATENATION", _constant_operand),
    },
    types="f32 i32",
    objections=(empty_tensors, only_constants, _other_activation),
    finish=_with_copies,
    hint="write a .onnx file, of which OpenCV runs much more",
)
