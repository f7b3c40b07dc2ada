"""The lowest version of each builtin that serves, as TensorFlow's op_version.cc defines them."""

from __future__ import annotations

from collections.abc import Callable

from canonical.formats.tflite.file.model import Operator, Tensor
from canonical.ir import DType
from canonical.ir.types import BOOL, F16, F32, F64, I8, I16, I32, I64, STRING, U8, U16, U32

_I8 = {I8: 2}
_I8_I16 = {I8: 2, I16: 3}

# The version that brought each dtype of the operand that holds the data.
BY_DTYPE: dict[str, dict[DType, int]] = {
    **dict.fromkeys(["ARG_MAX", "ARG_MIN", "DEPTH_TO_SPACE", "EQUAL", "L2_NORMALIZATION"], _I8),
    **dict.fromkeys(["LESS", "LESS_EQUAL", "LOG_SOFTMAX", "NOT_EQUAL", "SPACE_TO_DEPTH"], _I8),
    **dict.fromkeys(["SPLIT_V", "SQUARED_DIFFERENCE", "SUM", "TRANSPOSE_CONV", "GELU"], _I8),
    **dict.fromkeys(["AVERAGE_POOL_2D", "BATCH_MATMUL", "LOGISTIC", "MAX_POOL_2D"], _I8_I16),
    **dict.fromkeys(["MEAN", "MIRROR_PAD", "REDUCE_MAX", "REDUCE_MIN", "RELU6"], _I8_I16),
    **dict.fromkeys(["RSQRT", "SOFTMAX", "TANH", "TOPK_V2"], _I8_I16),
    **{name: {I8: 2, I16: 4} for name in ["MAXIMUM", "MINIMUM", "RESIZE_BILINEAR"]},
    **{name: {I8: 2, I16: 4} for name in ["BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"]},
    **{name: {I8: 2, I16: 3, BOOL: 5} for name in ["PAD", "PADV2"]},
    **{name: {I8: 2, I16: 3, U32: 4} for name in ["CONCATENATION", "PACK"]},
    "ABS": {I32: 5},
    "ADD": {I8: 2, I16: 3, I64: 4},
    "BROADCAST_TO": {I8: 3, I16: 3},
    "CONV_2D": {I8: 3, I16: 4},
    "DEPTHWISE_CONV_2D": {I8: 3, I16: 5},
    "DEQUANTIZE": {I8: 2, I16: 3, F16: 3},
    "DYNAMIC_UPDATE_SLICE": {F16: 3, I16: 4},
    "FILL": {BOOL: 2, I8: 3, I16: 3, F16: 4},
    "FULLY_CONNECTED": {I8: 4, I16: 7},
    "GATHER": {I8: 2, BOOL: 3, I16: 4},
    "GATHER_ND": {I16: 3, BOOL: 5},
    "LEAKY_RELU": {I16: 2},
    "MUL": {I8: 2, I16: 4, I64: 5},
    "RELU": {I8: 2, U8: 2, I16: 3},
    "RESIZE_NEAREST_NEIGHBOR": {I8: 2, I16: 4},
    "SIGN": {I32: 2},
    "SLICE": {I8: 2, I16: 4, U32: 6},
    "SPLIT": {I8: 2, I32: 3, I16: 4},
    "STRIDED_SLICE": {I8: 2, BOOL: 3, U32: 7},
    "SUB": {I8: 2, I64: 4, I16: 5},
    "TILE": {I8: 3},
    "TRANSPOSE": {I8: 2, BOOL: 3, I16: 5},
    "UNPACK": {I8: 2, U8: 2, BOOL: 3, I16: 4},
    "WHERE": {F32: 2, I8: 2, I32: 2, I64: 2, U8: 2},
}
_WITH_STRINGS = {"EQUAL": 3, "NOT_EQUAL": 3, "SQUEEZE": 2, "STRIDED_SLICE": 5}
_DATA_COMES_SECOND = ("FILL", "SPLIT", "TRANSPOSE_CONV")
_CASTS = {U32: 2, I8: 3, U16: 4, F16: 5, F64: 5}


def _input(operator: Operator, position: int) -> Tensor:
    tensor = operator.inputs[position]
    assert tensor is not None
    return tensor


def _by_rank(versions: dict[int, int]) -> Callable[[Operator], int]:
    return lambda op: versions.get(_input(op, 0).rank, 1)


def _by_option(**versions: int) -> Callable[[Operator], int]:
    return lambda op: max(n if op.options.get(name) else 1 for name, n in versions.items())


def _broadcasts_beyond_rank_4(version: int) -> Callable[[Operator], int]:
    return lambda op: (
        version if op.outputs[0].rank > 4 and _input(op, 0).shape != _input(op, 1).shape else 1
    )


def _is_grouped(conv: Operator) -> bool:
    channels = _input(conv, 0).shape[-1]
    return isinstance(channels, int) and channels != _input(conv, 1).shape[-1]


def _is_per_channel(tensor: Tensor) -> bool:
    return tensor.quantization is not None and len(tensor.quantization.scales) > 1


def _is_dilated(conv: Operator) -> bool:
    return bool(conv.options["dilation_h"] > 1 or conv.options["dilation_w"] > 1)


def _mul(operator: Operator) -> int:
    """Version 3 can scale a quantized product up."""
    x, y, product = (z.quantization for z in (*operator.inputs, *operator.outputs) if z)
    return 3 if x and y and product and x.scales[0] * y.scales[0] >= product.scales[0] else 1


def _transpose_conv(operator: Operator) -> int:
    has_bias = len(operator.inputs) > 3
    return 3 if has_bias else 1


# The version that anything else about an operator calls for.
BY_FEATURE: dict[str, Callable[[Operator], int]] = {
    **dict.fromkeys(["BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"], _by_rank({3: 3})),
    **dict.fromkeys(["MAXIMUM", "MINIMUM", "SUB"], _broadcasts_beyond_rank_4(3)),
    **dict.fromkeys(["PAD", "PADV2", "STRIDED_SLICE"], _by_rank({5: 4})),
    "BROADCAST_TO": lambda op: 2,  # Version 1 was withdrawn.
    "CAST": lambda op: max(_CASTS.get(x.dtype, 1) for x in (_input(op, 0), op.outputs[0])),
    "CONV_2D": lambda op: 6 if _is_grouped(op) else 1,
    "DEPTHWISE_CONV_2D": lambda op: 2 if _is_dilated(op) else 1,
    "DEQUANTIZE": lambda op: 5 if _is_per_channel(_input(op, 0)) else 1,
    "DIV": _broadcasts_beyond_rank_4(2),
    "FULLY_CONNECTED": _by_option(keep_num_dims=5),
    "MUL": _mul,
    "QUANTIZE": lambda op: 2 if op.outputs[0].dtype == I16 else 1,
    "RESIZE_BILINEAR": _by_option(half_pixel_centers=3),
    "RESIZE_NEAREST_NEIGHBOR": _by_option(half_pixel_centers=3, align_corners=3),
    "SLICE": _by_rank({5: 5}),
    "TRANSPOSE": _by_rank({5: 4, 6: 6}),
    "TRANSPOSE_CONV": _transpose_conv,
}


# For a layer with a float input and int8 weights: with one scale, and with one for each channel.
_HYBRID = {"CONV_2D": (2, 5), "FULLY_CONNECTED": (9, 12)}


def version(operator: Operator) -> int:
    builtin, needed = operator.builtin, 1
    if builtin in _WITH_STRINGS and _input(operator, 0).dtype == STRING:
        needed = _WITH_STRINGS[builtin]
    elif builtin in _HYBRID and (_input(operator, 0).dtype, _input(operator, 1).dtype) == (F32, I8):
        needed = _HYBRID[builtin][_is_per_channel(_input(operator, 1))]
    elif builtin in BY_DTYPE:
        data = _input(operator, 1 if builtin in _DATA_COMES_SECOND else 0)
        needed = BY_DTYPE[builtin].get(data.dtype, 1)
    return max(needed, BY_FEATURE[builtin](operator)) if builtin in BY_FEATURE else needed
