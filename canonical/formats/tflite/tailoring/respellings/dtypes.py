"""For kernels that lack a dtype. Every result stays exact."""

from __future__ import annotations

import numpy as np

from canonical.formats.tflite.file.model import Operator, Quantization, Tensor
from canonical.formats.tflite.stored import real_values
from canonical.formats.tflite.tailoring.kernels import data_of, operands
from canonical.formats.tflite.tailoring.respellings.spelling import Spelling, respells, sizes
from canonical.ir.types import BOOL, F32, I8, I16, I32, U8

_COPYING = """
    BATCH_TO_SPACE_ND CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE GATHER GATHER_ND MIRROR_PAD
    PACK PAD PADV2 RESHAPE RESIZE_NEAREST_NEIGHBOR SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH
    SPLIT SPLIT_V STRIDED_SLICE TILE TRANSPOSE UNPACK
"""

# With this, a quantized tensor's real values are its integers.
_UNIT_SCALE = Quantization([1.0], [0])
# An i32 is this times its high part, plus its low part. A float holds either part exactly.
_HIGH_UNIT = 4096


@respells("CAST")
def cast_u8_by_dequantizing(s: Spelling, cast: Operator) -> None:
    (x,), (result,) = operands(cast), cast.outputs
    if x.dtype == U8 and x.quantization in (None, _UNIT_SCALE):
        x.quantization = _UNIT_SCALE
        floats = s.emit("DEQUANTIZE", [x], result if result.dtype == F32 else s.retyped(x, F32))
        if floats is not result:
            s.cast(floats, result)


@respells("CAST")
def cast_to_u8_by_requantizing(s: Spelling, cast: Operator) -> None:
    """x − 128 wraps around in i8 just where x would in u8."""
    (x,), (result,) = operands(cast), cast.outputs
    if result.dtype != U8 or result.quantization not in (None, _UNIT_SCALE):
        return
    integers = x if x.dtype == I32 else s.cast(x, s.retyped(x, I32))
    centred = s.emit("SUB", [integers, s.constant(128)], s.like(integers))
    wrapped = s.cast(s.cast(centred, s.retyped(x, I8)), s.retyped(x, F32))
    result.quantization = _UNIT_SCALE
    s.emit("QUANTIZE", [s.emit("ADD", [wrapped, s.constant(128, F32)], s.like(wrapped))], result)


@respells("CAST")
def cast_to_bool_by_comparing(s: Spelling, cast: Operator) -> None:
    (x,), (result,) = operands(cast), cast.outputs
    if (x.dtype, result.dtype) == (F32, BOOL):
        s.emit("NOT_EQUAL", [x, s.constant(0, F32)], result)


@respells("QUANTIZE")
def quantize_to_u8_through_i8(s: Spelling, quantize: Operator) -> None:
    (x,), (result,) = operands(quantize), quantize.outputs
    if result.dtype == U8 and result.quantization and x.dtype != I8:
        (zero,) = result.quantization.zero_points
        signed = s.retyped(x, I8, result.quantization._replace(zero_points=[zero - 128]))
        s.emit("QUANTIZE", [s.emit("QUANTIZE", [x], signed)], result)


@respells()
def compute_on_real_values(s: Spelling, operator: Operator) -> None:
    """For quantized tensors."""
    is_quantized = any(x.quantization not in (None, _UNIT_SCALE) for x in operands(operator))
    if not is_quantized or operator.builtin in ("QUANTIZE", "DEQUANTIZE", "IF", "WHILE", "CAST"):
        return

    def real(x: Tensor | None) -> Tensor | None:
        if x is None or x.quantization is None:
            return x
        if x.data is not None:
            return s.constant(real_values(x), F32)
        return s.emit("DEQUANTIZE", [x], s.retyped(x, F32))

    results = [s.retyped(y, F32) if y.quantization else y for y in operator.outputs]
    s.again(operator, list(map(real, operator.inputs)), results)
    for floats, y in zip(results, operator.outputs, strict=True):
        if floats is not y:
            s.emit("QUANTIZE", [floats], y)


def _on_floats(s: Spelling, operator: Operator, data: dict[Tensor, Tensor]) -> list[Tensor]:
    """The operator's results, when these of its inputs are replaced by others as floats."""
    floats = {old: s.cast(new, s.retyped(new, F32)) for old, new in data.items()}
    results = [s.retyped(y, F32) for y in operator.outputs]
    s.again(operator, [x and floats.get(x, x) for x in operator.inputs], results)
    return results


def _copied_inputs(operator: Operator) -> list[Tensor]:
    """Those whose elements end up in the result."""
    tensors, data = operands(operator), data_of(operator)
    places = {"SELECT_V2": (1, 2), "PADV2": (0, 2), "DYNAMIC_UPDATE_SLICE": (0, 1)}
    if operator.builtin in ("CONCATENATION", "PACK", "MAXIMUM", "MINIMUM"):
        return tensors
    assert data is not None
    return [tensors[i] for i in places[operator.builtin]] if operator.builtin in places else [data]


@respells(f"{_COPYING} MAXIMUM MINIMUM")
def copy_as_floats(s: Spelling, operator: Operator) -> None:
    result = operator.outputs[0]
    if result.dtype in (BOOL, I8, U8, I16) and result.quantization in (None, _UNIT_SCALE):
        floats = _on_floats(s, operator, {x: x for x in _copied_inputs(operator)})
        for x, y in zip(floats, operator.outputs, strict=True):
            s.cast(x, y)


@respells("SELECT_V2")
def select_by_multiplying(s: Spelling, select: Operator) -> None:
    """It needs no floats, which --io_type forbids."""
    (condition, x, y), (result,) = operands(select), select.outputs
    if result.dtype == I32:
        takes_x = s.cast(condition, s.retyped(condition, I32))
        takes_y = s.emit("SUB", [s.constant(1), takes_x], s.like(takes_x))
        parts = [
            s.emit("MUL", pair, s.like(result, np.broadcast_shapes(*map(sizes, pair))))
            for pair in ([x, takes_x], [y, takes_y])
        ]
        s.emit("ADD", parts, result)


@respells(_COPYING)
def copy_in_two_parts(s: Spelling, operator: Operator) -> None:
    if operator.outputs[0].dtype != I32:
        return
    unit, highs, lows = s.constant(_HIGH_UNIT), {}, {}
    for x in _copied_inputs(operator):
        if x.data is not None:
            highs[x], lows[x] = map(s.constant, np.divmod(x.data, _HIGH_UNIT))
            continue
        highs[x] = s.emit("DIV", [x, unit], s.like(x))
        lows[x] = s.emit("SUB", [x, s.emit("MUL", [highs[x], unit], s.like(x))], s.like(x))
    parts = _on_floats(s, operator, highs), _on_floats(s, operator, lows)
    for high, low, y in zip(*parts, operator.outputs, strict=True):
        scaled = s.emit("MUL", [s.cast(high, s.like(y)), unit], s.like(y))
        s.emit("ADD", [scaled, s.cast(low, s.like(y))], y)


@respells("NEG")
def negate_by_multiplying(s: Spelling, negation: Operator) -> None:
    (x,) = operands(negation)
    s.emit("MUL", [x, s.constant(-1, x.dtype)], negation.outputs[0])
