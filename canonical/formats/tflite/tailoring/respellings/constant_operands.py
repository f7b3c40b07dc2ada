"""Arithmetic with constants, for a runtime that takes them only as weights."""

from __future__ import annotations

import numpy as np

from canonical.formats.tflite.file.model import Operator, Tensor
from canonical.formats.tflite.tailoring.kernels import is_constant, operands
from canonical.formats.tflite.tailoring.respellings.spelling import (
    IMAGE_RANK,
    POINTWISE,
    Spelling,
    respells,
    sizes,
)
from canonical.ir import Array
from canonical.ir.types import F32


@respells("ADD SUB MUL DIV")
def scale_and_shift_by_convolving(s: Spelling, operator: Operator) -> None:
    (first, second), (result,) = operands(operator), operator.outputs
    x, numbers = _with_channel_constant(operator)
    if numbers is None or x.rank != IMAGE_RANK or (operator.builtin == "DIV" and x is second):
        return
    scale, shift = np.ones_like(numbers), np.zeros_like(numbers)
    if operator.builtin in ("MUL", "DIV"):
        scale = numbers if operator.builtin == "MUL" else 1 / numbers
    elif operator.builtin == "SUB":
        scale, shift = (scale, -numbers) if x is first else (-scale, numbers)
    else:
        shift = numbers
    inputs = [x, s.constant(scale.reshape(1, 1, 1, -1), F32), s.constant(shift, F32)]
    options = POINTWISE | {"activation": operator.options.get("activation")}
    s.emit("DEPTHWISE_CONV_2D", inputs, result, depth_multiplier=1, **options)


def _with_channel_constant(operator: Operator) -> tuple[Tensor, Array | None]:
    """The computed operand, and the other's number for each channel if it is such a constant."""
    x, constant = sorted(operands(operator), key=is_constant)
    by_channel = all(size == 1 for size in constant.shape[:-1])
    is_whole = x.rank and x.shape == operator.outputs[0].shape
    if constant.data is None or x.dtype != F32 or not is_whole:
        return x, None
    return x, np.broadcast_to(constant.data.ravel(), sizes(x)[-1:]) if by_channel else None


def _computed_rows(s: Spelling, x: Tensor, row: Array) -> Tensor:
    """A constant row for each row of the matrix x, as a result: the sigmoid of 0·x is ½."""
    zeros = s.constant(np.zeros((1, sizes(x)[1])), F32)
    nought = s.emit("FULLY_CONNECTED", [x, zeros], s.like(x, [x.shape[0], 1]))
    half = s.emit("LOGISTIC", [nought], s.like(nought))
    doubled = s.constant(2 * row.reshape(-1, 1), F32)
    return s.emit("FULLY_CONNECTED", [half, doubled], s.like(x, [x.shape[0], row.size]))


@respells("FULLY_CONNECTED")
def add_the_bias_afterwards(s: Spelling, dense: Operator) -> None:
    (x, weights, *bias), (result,) = operands(dense), dense.outputs
    if bias and x.dtype == F32:
        s.again(dense, [x, weights], [product := s.like(result)], activation=None)
        s.emit("ADD", [product, *bias], result, activation=dense.options.get("activation"))


@respells("ADD SUB MUL")
def compute_the_constant(s: Spelling, operator: Operator) -> None:
    x, numbers = _with_channel_constant(operator)
    if numbers is not None and x.rank == 2:
        rows = _computed_rows(s, x, numbers)
        s.again(operator, [x if one is x else rows for one in operator.inputs], operator.outputs)


@respells("SUB")
def add_the_negation(s: Spelling, difference: Operator) -> None:
    (x, y), (result,) = operands(difference), difference.outputs
    if x.dtype == F32:
        negated = s.constant(-y.data, F32) if y.data is not None else s.emit("NEG", [y], s.like(y))
        s.emit("ADD", [x, negated], result, **difference.options)
