"""The parts of what the writer has made one operator."""

from __future__ import annotations

import math

import numpy as np

from canonical.formats.tflite.file.model import Operator
from canonical.formats.tflite.file.schema import ACTIVATIONS
from canonical.formats.tflite.tailoring.kernels import operands
from canonical.formats.tflite.tailoring.respellings.spelling import (
    IMAGE_RANK,
    POINTWISE,
    Spelling,
    respells,
    sizes,
)
from canonical.ir.types import F32


@respells("EXPAND_DIMS SQUEEZE")
def as_reshape(s: Spelling, operator: Operator) -> None:
    if operator.outputs[0].rank:
        s.reshape(operands(operator)[0], operator.outputs[0])


@respells("FILL")
def fill_by_broadcasting(s: Spelling, fill: Operator) -> None:
    shape, number = operands(fill)
    s.emit("BROADCAST_TO", [s.reshaped(number, [1]), shape], fill.outputs[0])


@respells("PACK")
def pack_by_concatenating(s: Spelling, pack: Operator) -> None:
    axis, (result,) = pack.options.get("axis", 0), pack.outputs
    shape = [*result.shape[:axis], 1, *result.shape[axis + 1 :]]
    s.emit("CONCATENATION", [s.reshaped(x, shape) for x in operands(pack)], result, axis=axis)


@respells("UNPACK")
def unpack_by_splitting(s: Spelling, unpack: Operator) -> None:
    axis, (x,) = unpack.options["axis"], operands(unpack)
    parts = [s.like(x, [*x.shape[:axis], 1, *x.shape[axis + 1 :]]) for _ in unpack.outputs]
    s.operators.append(Operator("SPLIT", [s.constant(axis), x], parts, {"num_splits": len(parts)}))
    for part, result in zip(parts, unpack.outputs, strict=True):
        s.reshape(part, result)


@respells("SQUARE SQUARED_DIFFERENCE")
def square_by_multiplying(s: Spelling, square: Operator) -> None:
    (x, *others), (result,) = operands(square), square.outputs
    if result.dtype == F32:
        x = s.emit("SUB", [x, *others], s.like(result)) if others else x
        s.emit("MUL", [x, x], result)


@respells("STRIDED_SLICE")
def slice_then_reshape(s: Spelling, cut: Operator) -> None:
    (result,), mask = cut.outputs, cut.options.get("shrink_axis_mask", 0)
    rest = iter(result.shape)
    shape = [1 if mask >> axis & 1 else next(rest) for axis in range(operands(cut)[0].rank)]
    if mask:
        s.again(cut, cut.inputs, [kept := s.like(result, shape)], shrink_axis_mask=0)
        s.reshape(kept, result)


@respells("FULLY_CONNECTED")
def dense_as_convolution(s: Spelling, dense: Operator) -> None:
    """It leaves the batch as it is, where a reshape to rows would multiply it."""
    (x, weights, *bias), (result,) = operands(dense), dense.outputs
    if not 2 < result.rank <= IMAGE_RANK or (not bias and result.dtype != F32):
        return
    pixels = [x.shape[0], *[1] * (IMAGE_RANK - x.rank), *x.shape[1:-1]]
    outputs, inputs = sizes(weights)
    s.emit(
        "CONV_2D",
        [
            s.reshaped(x, [*pixels, inputs]),
            s.reshaped(weights, [outputs, 1, 1, inputs]),
            bias[0] if bias else s.constant(np.zeros(outputs), F32),
        ],
        image := result if result.rank == IMAGE_RANK else s.like(result, [*pixels, outputs]),
        activation=dense.options.get("activation"),
        **POINTWISE,
    )
    if image is not result:
        s.reshape(image, result)


@respells("FULLY_CONNECTED")
def dense_on_rows(s: Spelling, dense: Operator) -> None:
    (x, weights, *_), (result,) = operands(dense), dense.outputs
    rows = math.prod(result.shape[:-1])
    if x.rank != 2:
        inputs = [s.reshaped(x, [rows, weights.shape[1]]), *dense.inputs[1:]]
        matrix = result if result.rank == 2 else s.like(result, [rows, weights.shape[0]])
        s.again(dense, inputs, [matrix], keep_num_dims=False)
        if matrix is not result:
            s.reshape(matrix, result)


@respells()
def activate_afterwards(s: Spelling, operator: Operator) -> None:
    if code := operator.options.get("activation"):
        (result,) = operator.outputs
        s.again(operator, operator.inputs, [plain := s.like(result)], activation=None)
        s.emit(next(name for name in ACTIVATIONS if ACTIVATIONS[name] == code), [plain], result)


@respells("RELU6 RELU_N1_TO_1")
def activate_in_a_product(s: Spelling, activation: Operator) -> None:
    (x,), (result,) = operands(activation), activation.outputs
    if x.dtype == F32:
        s.emit("MUL", [x, s.constant(1, F32)], result, activation=ACTIVATIONS[activation.builtin])
