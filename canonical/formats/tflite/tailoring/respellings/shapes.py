"""For kernels that take only some ranks, axes or numbers of inputs."""

from __future__ import annotations

import math

import numpy as np

from canonical.formats.tflite.file.model import Operator, Tensor
from canonical.formats.tflite.file.schema import PADDINGS
from canonical.formats.tflite.tailoring.kernels import operands
from canonical.formats.tflite.tailoring.respellings.spelling import IMAGE_RANK, Spelling, respells
from canonical.formats.tflite.tailoring.runtimes.micro import MAX_CONCATENATED
from canonical.formats.tflite.windows import by_axis
from canonical.ir import Array, Dim
from canonical.ir.types import F32

_ELEMENTWISE = """
    ADD DIV EQUAL FLOOR_MOD LESS LESS_EQUAL MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU SELECT_V2
    SQUARED_DIFFERENCE SUB
"""
_REDUCING = "MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM"


@respells("MEAN REDUCE_MAX")
def reduce_by_pooling(s: Spelling, reduction: Operator) -> None:
    (x, axes), (result,) = operands(reduction), reduction.outputs
    over_pixels = axes.data is not None and axes.data.tolist() == [1, 2]
    if x.rank == result.rank == IMAGE_RANK and over_pixels and x.dtype == F32:
        builtin = "AVERAGE_POOL_2D" if reduction.builtin == "MEAN" else "MAX_POOL_2D"
        window = {"filter_height": x.shape[1], "filter_width": x.shape[2]}
        s.emit(
            builtin, [x], result, padding=PADDINGS["VALID"], **window | by_axis("stride", (1, 1))
        )


@respells("SOFTMAX")
def softmax_of_rows(s: Spelling, operator: Operator) -> None:
    (x,), (result,) = operands(operator), operator.outputs
    if x.rank not in (0, 2):
        shape = [math.prod(x.shape[:-1]), x.shape[-1]]
        s.again(operator, [s.reshaped(x, shape)], [rows := s.like(result, shape)])
        s.reshape(rows, result)


@respells("PRELU")
def slopes_as_a_row(s: Spelling, prelu: Operator) -> None:
    """Keras gives those that the pixels share as [1, 1, channels]."""
    x, slopes = operands(prelu)
    if slopes.data is not None and slopes.rank > 2 and slopes.data.size == slopes.shape[-1]:
        s.again(prelu, [x, s.reshaped(slopes, [1, slopes.shape[-1]])], prelu.outputs)


@respells(_REDUCING)
def reduce_then_reshape(s: Spelling, reduction: Operator) -> None:
    (x, axes), (result,) = operands(reduction), reduction.outputs
    if not reduction.options["keep_dims"] and axes.data is not None:
        kept = s.like(result, [1 if axis in axes.data else n for axis, n in enumerate(x.shape)])
        s.again(reduction, reduction.inputs, [kept], keep_dims=True)
        s.reshape(kept, result)


@respells("CONCATENATION")
def concatenate_in_groups(s: Spelling, concat: Operator) -> None:
    parts, (result,), axis = operands(concat), concat.outputs, concat.options["axis"]
    groups = []
    if len(parts) <= MAX_CONCATENATED:
        return
    for start in range(0, len(parts), MAX_CONCATENATED):
        group, shape = parts[start : start + MAX_CONCATENATED], list(result.shape)
        shape[axis] = sum(x.shape[axis] for x in group)
        groups.append(s.emit("CONCATENATION", group, s.like(result, shape), axis=axis))
    s.again(concat, groups, [result])


@respells()
def copy_repeated_inputs(s: Spelling, operator: Operator) -> None:
    inputs = [
        s.reshape(x, s.like(x)) if x and x.data is None and x in operator.inputs[:place] else x
        for place, x in enumerate(operator.inputs)
    ]
    if s.operators:
        s.again(operator, inputs, operator.outputs)


@respells(f"{_ELEMENTWISE} CONCATENATION GATHER SOFTMAX")
@respells("MIRROR_PAD PAD PADV2 SLICE STRIDED_SLICE TILE TRANSPOSE")
def in_four_axes(s: Spelling, operator: Operator) -> None:
    """With leading axes of size 1."""
    (result,), tensors = operator.outputs, operands(operator)
    is_uniform = operator.builtin in (*_ELEMENTWISE.split(), "CONCATENATION")
    data, parameters = (tensors, []) if is_uniform else (tensors[:1], tensors[1:])
    # A scalar constant suits any rank.
    lifted = [x for x in data if x.rank < IMAGE_RANK and (x.rank or x.data is None)]
    keeps_rank = result.rank == max(x.rank for x in data) <= IMAGE_RANK
    if not lifted or not keeps_rank or any(x.data is None for x in parameters):
        return
    added = IMAGE_RANK - result.rank
    inputs = [s.reshaped(x, _with_four_axes(x)) if x in lifted else x for x in data]
    for place, x in enumerate(parameters, start=1):
        assert x.data is not None
        extended = _for_more_axes(operator.builtin, place, x.data, added)
        inputs.append(x if extended is x.data else s.constant(extended))
    changes = {"axis": operator.options["axis"] + added} if "axis" in operator.options else {}
    for mask in {"begin_mask", "end_mask"} & operator.options.keys():
        changes[mask] = operator.options[mask] << added
    image = s.like(result, _with_four_axes(result)) if added else result
    s.again(operator, inputs, [image], **changes)
    if added:
        s.reshape(image, result)


def _with_four_axes(x: Tensor) -> list[Dim]:
    return [*[1] * (IMAGE_RANK - x.rank), *x.shape]


def _for_more_axes(builtin: str, place: int, parameter: Array, added: int) -> Array:
    """The input at that place, for data that has gained leading axes."""
    if builtin == "GATHER" or not parameter.ndim:
        return parameter
    if builtin == "TRANSPOSE":
        return np.concatenate([np.arange(added), parameter + added])
    is_start_or_padding = place == 1 and builtin != "TILE"
    leading = np.full((added, *parameter.shape[1:]), 0 if is_start_or_padding else 1)
    return np.concatenate([leading, parameter])
