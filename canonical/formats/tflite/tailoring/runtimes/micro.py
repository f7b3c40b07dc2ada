"""TFLite Micro: the operators of its PythonOpsResolver, and the dtypes of its reference kernels."""

from __future__ import annotations

from canonical.formats.tflite.file.model import Operator
from canonical.formats.tflite.tailoring.kernels import (
    ANY_RANK,
    Runtime,
    computed_parameters,
    empty_tensors,
    hybrid_weights,
    kernels,
    operands,
    type_name,
)

MAX_CONCATENATED = 10

_TYPES = "f32 i32 i16 i8 u8 bool qi8 qu8 qi16 qi32 qi64 resource"
_CASTABLE = "f32 i32 i16 i8 bool"
_FLOAT_OR_INT8 = "f32 qi8"
_FLOAT_OR_QUANTIZED = "f32 qi8 qi16"
_MOVABLE = "f32 i32 i16 i8 qi8 qi16"


def _many_inputs(concat: Operator) -> str | None:
    return f"of over {MAX_CONCATENATED} tensors" if len(concat.inputs) > MAX_CONCATENATED else None


def _other_result(cast: Operator) -> str | None:
    result = type_name(cast.outputs[0])
    return None if result in _CASTABLE.split() else f"to {result}"


def _u8_without_i8(quantize: Operator) -> str | None:
    types = type_name(operands(quantize)[0]), type_name(quantize.outputs[0])
    return f"from {types[0]} to {types[1]}" if "qu8" in types and "qi8" not in types else None


def _several_scales(dequantize: Operator) -> str | None:
    quantization = operands(dequantize)[0].quantization
    return "with several scales" if quantization and len(quantization.scales) > 1 else None


RUNTIME = Runtime(
    kernels={
        **kernels("ABS CEIL COS ELU EXP FLOOR LOG NEG ROUND RSQRT SIN SQRT SQUARE", "f32"),
        **kernels("HARD_SWISH RELU RELU6", _FLOAT_OR_INT8),
        **kernels("LEAKY_RELU LOGISTIC SOFTMAX TANH", _FLOAT_OR_QUANTIZED),
        **kernels("LOG_SOFTMAX", "f32"),
        **kernels("L2_NORMALIZATION PRELU SQUARED_DIFFERENCE", _FLOAT_OR_INT8, max_rank=4),
        **kernels("FLOOR_MOD", "f32", max_rank=4),
        **kernels("ADD MUL SUB", "f32 i32 qi8 qi16", max_rank=5),
        **kernels("DIV", "f32 i32", max_rank=5),
        **kernels("MAXIMUM MINIMUM", _MOVABLE, max_rank=5),
        **kernels("LESS LESS_EQUAL", "f32 i32", max_rank=4),
        **kernels("EQUAL NOT_EQUAL", "f32 i32 bool", max_rank=4),
        **kernels("LOGICAL_AND LOGICAL_NOT LOGICAL_OR", "bool", max_rank=4),
        **kernels("SELECT_V2", "f32 i16 i8", max_rank=5),
        **kernels("CAST", f"{_CASTABLE} qi8", _other_result),
        **kernels("QUANTIZE", "f32 qi8 qu8 qi16", _u8_without_i8),
        **kernels("DEQUANTIZE", "qi8 qu8 qi16", _several_scales),
        # Layers
        **kernels("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", _FLOAT_OR_QUANTIZED, hybrid_weights),
        **kernels("TRANSPOSE_CONV", _FLOAT_OR_QUANTIZED, hybrid_weights),
        **kernels("BATCH_MATMUL", _FLOAT_OR_INT8, max_rank=5),
        **kernels("AVERAGE_POOL_2D MAX_POOL_2D", _FLOAT_OR_QUANTIZED),
        **kernels("RESIZE_BILINEAR", _FLOAT_OR_INT8, computed_parameters),
        **kernels("RESIZE_NEAREST_NEIGHBOR", "f32 i16 i8 qi8 qi16", computed_parameters),
        # Reductions
        **kernels("MEAN SUM", _FLOAT_OR_QUANTIZED, max_rank=4),
        **kernels("REDUCE_MAX REDUCE_MIN", _FLOAT_OR_INT8, max_rank=4),
        **kernels("REDUCE_ALL", "bool", max_rank=4),
        **kernels("ARG_MAX ARG_MIN", "f32 i8 qi8"),
        **kernels("CUMSUM", "f32"),
        # Data movement
        **kernels("RESHAPE", _TYPES, computed_parameters, max_rank=ANY_RANK),
        **kernels("SQUEEZE", _TYPES),
        **kernels("CONCATENATION", f"{_MOVABLE} bool", _many_inputs),
        **kernels("PACK SPLIT UNPACK", _MOVABLE),
        **kernels("SPLIT_V", _MOVABLE, computed_parameters),
        **kernels("SLICE", f"{_MOVABLE} bool", max_rank=5),
        **kernels("STRIDED_SLICE", _MOVABLE, computed_parameters, max_rank=4),
        **kernels("PAD PADV2", _MOVABLE, computed_parameters, max_rank=5),
        **kernels("TRANSPOSE", "f32 i16 i8 qi8 qi16", max_rank=5),
        **kernels("BROADCAST_TO", _TYPES, computed_parameters, max_rank=5),
        **kernels("FILL", "f32 i32 i8", computed_parameters),
        **kernels("MIRROR_PAD", "f32 i8 qi8", computed_parameters, max_rank=5),
        **kernels("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", "f32 i8 qi8", computed_parameters),
        **kernels("DEPTH_TO_SPACE SPACE_TO_DEPTH GATHER", "f32 i8 qi8"),
        **kernels("GATHER_ND", "f32 i8 qi8", max_rank=5),
        **kernels("DYNAMIC_UPDATE_SLICE", "f32 i32", max_rank=5),
        # A program registers the kernels of its custom operators itself.
        **kernels("IF WHILE CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CUSTOM", _TYPES),
    },
    types=_TYPES,
    objections=(empty_tensors,),
)
