"""Other operators with the same result, for one that a runtime lacks. All sizes must be known."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from canonical.formats.tflite.file.model import Operator, Quantization, Tensor
from canonical.formats.tflite.file.schema import ACTIVATIONS, PADDINGS
from canonical.formats.tflite.stored import real_values
from canonical.formats.tflite.tailoring.kernels import Runtime, data_of, operands
from canonical.formats.tflite.windows import by_axis
from canonical.formats.tflite.writer import cast_options
from canonical.ir import Array, Dim, DType
from canonical.ir.types import BOOL, F32, I8, I16, I32, U8, static_shape

# How often a respelling may be respelled in turn.
MAX_DEPTH = 4
IMAGE_RANK = 4

_ELEMENTWISE = """
    ADD DIV EQUAL FLOOR_MOD LESS LESS_EQUAL MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU SELECT_V2
    SQUARED_DIFFERENCE SUB
"""
_COPYING = """
    BATCH_TO_SPACE_ND CONCATENATION DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE GATHER GATHER_ND MIRROR_PAD
    PACK PAD PADV2 RESHAPE RESIZE_NEAREST_NEIGHBOR SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH
    SPLIT SPLIT_V STRIDED_SLICE TILE TRANSPOSE UNPACK
"""
_REDUCING = "MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM"
_POINTWISE: dict[str, Any] = {
    "padding": PADDINGS["VALID"],
    **by_axis("stride", (1, 1)),
    **by_axis("dilation", (1, 1)),
}


class Spelling:
    """The operators that are to stand for one. A rule that declines leaves it empty."""

    def __init__(self, operator: Operator) -> None:
        self.operators: list[Operator] = []
        self._name = operator.outputs[0].name

    def emit(
        self, builtin: str, inputs: Sequence[Tensor], result: Tensor, **options: Any
    ) -> Tensor:
        self.operators.append(Operator(builtin, inputs, [result], options))
        return result

    def again(
        self,
        operator: Operator,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        **changes: Any,
    ) -> None:
        """The operator on other tensors, or with other options."""
        options = {**operator.options, **changes}
        self.operators.append(operator._replace(inputs=inputs, outputs=outputs, options=options))

    def like(self, x: Tensor, shape: Sequence[Dim] | None = None) -> Tensor:
        """A new tensor with the dtype and quantization of x."""
        tensor = Tensor(x.dtype, tuple(x.shape if shape is None else shape), self._name)
        tensor.quantization = x.quantization
        return tensor

    def retyped(self, x: Tensor, dtype: DType, quantization: Quantization | None = None) -> Tensor:
        """A new tensor with the shape of x."""
        tensor = Tensor(dtype, x.shape, self._name)
        tensor.quantization = quantization
        return tensor

    def constant(self, data: Any, dtype: DType = I32) -> Tensor:
        values = np.asarray(data, dtype)
        return Tensor(dtype, values.shape, self._name, values)

    def reshape(self, x: Tensor, result: Tensor) -> Tensor:
        if not result.rank:
            return self.emit("SQUEEZE", [x], result, squeeze_dims=array("i"))
        return self.emit("RESHAPE", [x, self.constant(result.shape)], result)

    def reshaped(self, x: Tensor, shape: Sequence[Any]) -> Tensor:
        if tuple(shape) == tuple(x.shape):
            return x
        result = self.like(x, shape)
        if x.data is None:
            return self.reshape(x, result)
        result.data = x.data.reshape(shape)
        return result

    def cast(self, x: Tensor, result: Tensor) -> Tensor:
        if x.data is not None:
            return self.constant(x.data, result.dtype)
        return self.emit("CAST", [x], result, **cast_options(x.dtype, result.dtype))


Rule: TypeAlias = Callable[[Spelling, Operator], None]
# Each rule with the builtins that it is for, or with none if it is for all.
_RULES: list[tuple[frozenset[str], Rule]] = []


def respells(builtins: str = "") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.append((frozenset(builtins.split()), rule))
        return rule

    return register


def respelled(operator: Operator, runtime: Runtime, depth: int = 0) -> list[Operator] | None:
    """The operator itself, or else the first of its spellings that the runtime can run."""
    if not runtime.lacks(operator):
        return [operator]
    is_static = all(static_shape(x.shape) is not None for x in operands(operator))
    if depth == MAX_DEPTH or not is_static or not (operator.inputs and operator.outputs):
        return None
    for builtins, rule in _RULES:
        if builtins and operator.builtin not in builtins:
            continue
        spelling = Spelling(operator)
        rule(spelling, operator)
        parts = [respelled(part, runtime, depth + 1) for part in spelling.operators]
        if parts and None not in parts:
            return [one for part in parts for one in part or ()]
    return None


# What the writer has fused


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
    sizes = iter(result.shape)
    shape = [1 if mask >> axis & 1 else next(sizes) for axis in range(operands(cut)[0].rank)]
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
    outputs, inputs = weights.shape
    s.emit(
        "CONV_2D",
        [
            s.reshaped(x, [*pixels, inputs]),
            s.reshaped(weights, [outputs, 1, 1, inputs]),
            bias[0] if bias else s.constant(np.zeros(static_shape([outputs]) or ()), F32),
        ],
        image := result if result.rank == IMAGE_RANK else s.like(result, [*pixels, outputs]),
        activation=dense.options.get("activation"),
        **_POINTWISE,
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


# Constants, for kernels that take none


@respells("ADD SUB MUL DIV")
def scale_and_shift_by_convolving(s: Spelling, operator: Operator) -> None:
    (first, second), (result,) = operands(operator), operator.outputs
    x, constant = (first, second) if first.data is None else (second, first)
    if constant.data is None or not _holds_channels(constant) or x.shape != result.shape:
        return
    if x.rank != IMAGE_RANK or x.dtype != F32 or (operator.builtin == "DIV" and x is second):
        return
    numbers = np.broadcast_to(constant.data.ravel(), x.shape[-1:])
    scale, shift = np.ones_like(numbers), np.zeros_like(numbers)
    if operator.builtin in ("MUL", "DIV"):
        scale = numbers if operator.builtin == "MUL" else 1 / numbers
    elif operator.builtin == "SUB":
        scale, shift = (scale, -numbers) if x is first else (-scale, numbers)
    else:
        shift = numbers
    inputs = [x, s.constant(scale.reshape(1, 1, 1, -1), F32), s.constant(shift, F32)]
    options = _POINTWISE | {"activation": operator.options.get("activation")}
    s.emit("DEPTHWISE_CONV_2D", inputs, result, depth_multiplier=1, **options)


def _holds_channels(constant: Tensor) -> bool:
    return all(size == 1 for size in constant.shape[:-1])


def _computed_rows(s: Spelling, x: Tensor, row: Array) -> Tensor:
    """A constant row for each row of the matrix x, as a result: the sigmoid of 0·x is ½."""
    zeros = s.constant(np.zeros_like(row, shape=(1, x.shape[1])), F32)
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
    (first, second), (result,) = operands(operator), operator.outputs
    x, constant = (first, second) if first.data is None else (second, first)
    if constant.data is None or not _holds_channels(constant) or x.shape != result.shape:
        return
    if x.rank == 2 and x.dtype == F32:
        rows = _computed_rows(s, x, np.broadcast_to(constant.data.ravel(), x.shape[-1:]))
        s.again(operator, [x, rows] if x is first else [rows, x], [result])


@respells("SUB")
def add_the_negation(s: Spelling, difference: Operator) -> None:
    (x, y), (result,) = operands(difference), difference.outputs
    if x.dtype == F32:
        negated = s.constant(-y.data, F32) if y.data is not None else s.emit("NEG", [y], s.like(y))
        s.emit("ADD", [x, negated], result, **difference.options)


# Limits on ranks and inputs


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
    group_size, groups = 10, []
    if len(parts) <= group_size:
        return
    for start in range(0, len(parts), group_size):
        group, shape = parts[start : start + group_size], list(result.shape)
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


# Missing dtypes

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
