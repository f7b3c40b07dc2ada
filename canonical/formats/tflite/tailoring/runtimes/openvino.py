"""OpenVINO: the operators in its TFLite front end's op_table.cpp, less those that it gets wrong."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.openvino_quantization import (
    clamp_by_maxima,
    reads_quantized_values,
)
from canonical.formats.legalizations.openvino_rewrites import (
    avoid_openvino_rewrites,
    is_for_openvino,
)
from canonical.formats.tflite.backend import BACKEND
from canonical.formats.tflite.file.model import Operator
from canonical.formats.tflite.tailoring.exact_integers import is_exact_in_float
from canonical.formats.tflite.tailoring.kernels import (
    ANY_RANK,
    Runtime,
    hybrid_weights,
    kernels,
    operands,
)
from canonical.ir import Node, Value
from canonical.ir.types import I32, I64, U32
from canonical.rewrite import expand

_TYPES = "f32 f16 f64 i64 i32 i16 i8 u32 u16 u8 bool qi8 qu8 qi32"
# The CPU plug-in computes these on floats, whatever their dtype.
_ROUND_INTEGERS = (
    *(ops.FloorDiv, ops.FloorMod, ops.Div, ops.CumSum),
    *(ops.ReduceSum, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin),
)


def _clamps_quantized_values_to_floats(clamp: Node) -> bool:
    """Before a quantizer, the file has an integer operator for it."""
    is_quantized_again = all(user.op is ops.Quantize for user in clamp.output.users)
    return not is_quantized_again and reads_quantized_values(clamp)


def _may_meet_a_transposition(log_softmax: Node) -> bool:
    """It moves one past the op, and keeps the axis. Only the op itself can work on integers."""
    return ops.Transpose in log_softmax.output.graph.ops or not reads_quantized_values(log_softmax)


def _makes_a_scalar(reshape: Node) -> bool:
    return reshape.output.rank == 0 and set(reshape.inputs[0].shape) == {1}


@BACKEND.legalizes(ops.Reshape, when=_makes_a_scalar, targets=is_for_openvino)
def squeeze_every_axis(b: Builder, reshape: Node) -> Value:
    """Unless the axes are listed, it must know that their sizes are 1, and may not."""
    x = reshape.inputs[0]
    return b.emit(ops.Squeeze, x, axes=tuple(range(x.rank)))


avoid_openvino_rewrites(BACKEND)
BACKEND.legalizes(ops.LogSoftmax, when=_may_meet_a_transposition, targets=is_for_openvino)(expand)
BACKEND.legalizes(ops.Clamp, when=_clamps_quantized_values_to_floats, targets=is_for_openvino)(
    clamp_by_maxima
)


def _empty_constants(operator: Operator) -> str | None:
    is_empty = any(x.data is not None and not x.data.size for x in operands(operator))
    return "on an empty constant" if is_empty else None


def _wide_constants(operator: Operator) -> str | None:
    """The CPU plug-in computes i64 and u32 as i32."""
    for x in operands(operator):
        if x.dtype in (I64, U32) and x.data is not None and (x.data != x.data.astype(I32)).any():
            return "on a constant beyond i32"
    return None


def _node_obstacle(node: Node) -> str | None:
    if node.op in _ROUND_INTEGERS and node.output.dtype.kind in "iu":
        return None if is_exact_in_float(node) else "would round integers beyond 2²⁴ in openvino"
    if node.op is ops.While:
        if node.output.graph.is_region:
            return "is a loop inside another, which openvino cannot load"
        carried = zip(node["body"].inputs, node.outputs, strict=False)
        if any(result.users and not argument.users for argument, result in carried):
            return "would lose a value that it only overwrites in openvino, if it took no step"
    return None


# Left out are L2_NORMALIZATION, which gets another epsilon, SCATTER_ND, which does not add, and
# TILE, SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, past which it moves a transposition wrongly.
_BUILTINS = """
    ABS ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BROADCAST_TO CAST CEIL
    CONCATENATION CONV_3D COS CUMSUM DEPTH_TO_SPACE DEQUANTIZE DIV ELU EQUAL EXP EXPAND_DIMS FILL
    FLOOR FLOOR_DIV FLOOR_MOD GATHER GATHER_ND GELU HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM
    MIRROR_PAD MUL NEG NOT_EQUAL ONE_HOT PACK PAD PADV2 POW PRELU QUANTIZE RANGE REDUCE_ALL
    REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6 RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE ROUND RSQRT SELECT_V2 SHAPE SIGN SIN SLICE SOFTMAX
    SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE
    STRIDED_SLICE SUB SUM TANH TOPK_V2 TRANSPOSE UNIQUE UNPACK WHERE WHILE
"""

RUNTIME = Runtime(
    kernels={
        **kernels(_BUILTINS, _TYPES, max_rank=ANY_RANK),
        **kernels("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", _TYPES, hybrid_weights),
        **kernels("TRANSPOSE_CONV", _TYPES, hybrid_weights),
    },
    types=_TYPES,
    objections=(_empty_constants, _wide_constants),
    node_obstacle=_node_obstacle,
    hint="write a .onnx file, of which OpenVINO runs more",
)
