"""LiteRT's GPU delegate: what both gpu_compatibility.cc and the parsers of model_builder.cc take.

The delegate reads the axes of a tensor as B, BC, BWC or BHWC. So a rank says what each axis is, and
tensors of different ranks do not broadcast as they do on the CPU.
"""

from __future__ import annotations

import math

from canonical.errors import UnwritableError
from canonical.formats.tflite.file.model import Operator, Subgraph, Tensor
from canonical.formats.tflite.file.schema import MIRROR_MODES, PADDINGS
from canonical.formats.tflite.file.versions import version
from canonical.formats.tflite.tailoring.kernels import (
    Kernel,
    Objection,
    Runtime,
    channel_groups,
    computed_parameters,
    empty_tensors,
    hybrid_weights,
    is_constant,
    kernels,
    only_constants,
    operands,
    option,
    type_name,
)
from canonical.ir.types import BOOL, F16

MAX_AXES = 4
_HINT = "leave out --runtime, and the delegate will hand such ops to the CPU"

# It computes quantized tensors as floats.
_REAL = "f32 qi8 qu8"
_COMPARISONS = "EQUAL LESS LESS_EQUAL NOT_EQUAL"
# Most of its parsers take no version beyond 2. These may be newer.
_MAX_VERSIONS = {
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D", "DEQUANTIZE", "MUL", "TRANSPOSE_CONV"], 3),
    **dict.fromkeys(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"], 3),
    "FULLY_CONNECTED": 9,
}


def _rows(
    builtins: str, *objections: Objection, types: str = _REAL, min_rank: int = 0
) -> dict[str, Kernel]:
    return kernels(
        builtins, types, *objections, _newer_version, min_rank=min_rank, max_rank=MAX_AXES
    )


def _variables(operator: Operator) -> list[Tensor]:
    return [x for x in operands(operator) if x.data is None]


def _newer_version(operator: Operator) -> str | None:
    needed = version(operator)
    return f"of version {needed}" if needed > _MAX_VERSIONS.get(operator.builtin, 2) else None


def _scalars(operator: Operator) -> str | None:
    has_scalar = any(not x.rank for x in (*_variables(operator), *operator.outputs))
    return "on a scalar" if has_scalar else None


def _computed_integers(operator: Operator) -> str | None:
    return "on i32" if any(type_name(x) == "i32" for x in _variables(operator)) else None


def _repeated_input(operator: Operator) -> str | None:
    variables = _variables(operator)
    return "that reads one tensor twice" if len(set(variables)) < len(variables) else None


def _constant_input(operator: Operator) -> str | None:
    is_half_weights = operator.builtin == "DEQUANTIZE" and operands(operator)[0].dtype == F16
    return None if is_half_weights else only_constants(operator)


def _is_scalar(x: Tensor) -> bool:
    return x.data is not None and x.data.size == 1


def _unusual_broadcast(operator: Operator) -> str | None:
    """One operand has the result's shape. The other is a scalar, channels, or of the same rank."""
    result, (x, y) = operator.outputs[0], operands(operator)
    if is_constant(x) or (operator.builtin in ("ADD", "MUL") and x.shape != result.shape):
        x, y = y, x
    if y.data is None:
        fits = y.rank == result.rank and y.shape[0] == result.shape[0]
    else:
        is_channels = y.data.size == y.data.shape[-1] if y.rank else True
        is_image = y.rank == result.rank == MAX_AXES and y.shape[0] == 1
        fits = _is_scalar(y) or (is_channels and result.rank > 1) or is_image
    fits = fits and x.data is None and tuple(x.shape) == tuple(result.shape)
    return None if fits else "with this broadcast"


def _unusual_selection(select: Operator) -> str | None:
    shape, (condition, *choices) = tuple(select.outputs[0].shape), operands(select)
    are_whole = all(tuple(x.shape) == shape or (_is_scalar(x) and not x.rank) for x in choices)
    fits = are_whole and condition.data is None and tuple(condition.shape) == shape
    return None if fits and len(shape) == MAX_AXES else "with this broadcast"


def _unusual_cast(cast: Operator) -> str | None:
    types = type_name(operands(cast)[0]), type_name(cast.outputs[0])
    return None if types in (("bool", "f32"), ("f32", "i32")) else f"to {types[1]}"


def _dropped_axes(reduction: Operator) -> str | None:
    """Without keep_dims, the axes that are left must still be B and C."""
    x, axes = operands(reduction)
    assert axes.data is not None
    pools = x.rank > 2 and axes.data.tolist() == list(range(1, x.rank - 1))
    return None if reduction.options["keep_dims"] or pools else "without keep_dims"


def _several_rows_in_a_sample(dense: Operator) -> str | None:
    x, weights, *_ = operands(dense)
    fits = dense.outputs[0].rank == 2 and math.prod(x.shape[1:]) == weights.shape[1]
    return None if fits else "on several rows of a sample"


def _other_result_size(conv: Operator) -> str | None:
    """The parser does not read the result's shape, and so knows one size for each padding."""
    _, weights, x, *_ = operands(conv)
    for axis, name in (1, "stride_h"), (2, "stride_w"):
        stride = conv.options[name]
        last = stride if conv.options["padding"] == PADDINGS["SAME"] else weights.shape[axis]
        if conv.outputs[0].shape[axis] != (x.shape[axis] - 1) * stride + last:
            return "with this result size"
    return None


def _unusual_product(product: Operator) -> str | None:
    """The parser reads neither adj_x nor adj_y, and takes H to count the matrices."""
    x, y = operands(product)
    if is_constant(x) or is_constant(y):
        return "of a constant"
    is_plain = not (product.options["adj_x"] or product.options["adj_y"])
    is_stack = y.rank == MAX_AXES and x.shape[0] == 1 and x.shape[:2] == y.shape[:2]
    return None if is_plain and is_stack else "with this layout"


def _constant_part(concat: Operator) -> str | None:
    has_constant = any(map(is_constant, concat.inputs))
    return "of a constant" if has_constant and concat.outputs[0].rank < MAX_AXES else None


def _backward_steps(cut: Operator) -> str | None:
    steps = operands(cut)[3].data
    return "with a negative step" if steps is not None and (steps < 0).any() else None


def _symmetric(pad: Operator) -> str | None:
    return "in symmetric mode" if pad.options["mode"] == MIRROR_MODES["symmetric"] else None


def _unusual_positions(gather: Operator) -> str | None:
    return None if operands(gather)[1].rank == 1 else "of positions that are not a vector"


def _blocks_of_one(operator: Operator) -> str | None:
    return "with blocks of 1" if operator.options["block_size"] == 1 else None


def _one_comparison_for_each_reader(subgraph: Subgraph) -> Subgraph:
    """The delegate takes a comparison only if one CAST or SELECT_V2 alone reads it."""
    for x in (*subgraph.inputs, *subgraph.outputs):
        if x.dtype == BOOL:
            message = f"'{x.name}' is bool, which the GPU delegate can neither take nor give"
            raise UnwritableError(message, hint=_HINT, names=[x.name.partition(":")[0]])
    comparisons = {
        one.outputs[0]: one for one in subgraph.operators if one.builtin in _COMPARISONS.split()
    }
    read: set[Tensor | None] = set()
    operators = []
    for operator in subgraph.operators:
        condition, *others = operator.inputs
        if condition in comparisons and condition in read:
            own = Tensor(BOOL, condition.shape, condition.name)
            operators.append(comparisons[condition]._replace(outputs=[own]))
            operator = operator._replace(inputs=[own, *others])
        read.add(condition)
        operators.append(operator)
    return subgraph._replace(operators=operators)


RUNTIME = Runtime(
    kernels={
        **_rows("ABS COS ELU EXP FLOOR HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG RELU RELU6"),
        **_rows("RELU_N1_TO_1 RSQRT SIGN SIN SQRT SQUARE TANH QUANTIZE"),
        **_rows("DEQUANTIZE", types="qi8 qu8 f16"),
        **_rows("GELU", option("approximate")),
        **_rows("SOFTMAX", min_rank=2),
        **_rows("ADD DIV FLOOR_MOD MAXIMUM MINIMUM MUL POW SUB", _unusual_broadcast),
        **_rows(f"SQUARED_DIFFERENCE {_COMPARISONS}", _unusual_broadcast),
        **_rows("PRELU", computed_parameters, _unusual_broadcast, min_rank=MAX_AXES),
        **_rows("SELECT_V2", _unusual_selection, types="f32"),
        **_rows("CAST", _unusual_cast, types="f32 bool"),
        # Layers
        **_rows("CONV_2D DEPTHWISE_CONV_2D", computed_parameters, hybrid_weights, channel_groups),
        **_rows("TRANSPOSE_CONV", computed_parameters, hybrid_weights, _other_result_size),
        **_rows("FULLY_CONNECTED", computed_parameters, hybrid_weights, _several_rows_in_a_sample),
        **_rows("BATCH_MATMUL", _unusual_product, min_rank=MAX_AXES),
        **_rows("AVERAGE_POOL_2D MAX_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"),
        # Reductions
        **_rows("MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM", _dropped_axes),
        **_rows("CUMSUM", option("exclusive"), option("reverse"), types="f32"),
        # Data movement
        **_rows("RESHAPE SPLIT SPLIT_V"),
        **_rows("CONCATENATION", _constant_part),
        **_rows("PAD PADV2 SLICE TILE TRANSPOSE", computed_parameters, min_rank=MAX_AXES),
        **_rows("MIRROR_PAD", _symmetric, min_rank=MAX_AXES),
        **_rows("STRIDED_SLICE", option("shrink_axis_mask"), _backward_steps, min_rank=MAX_AXES),
        **_rows("GATHER", _unusual_positions, types="f32", min_rank=MAX_AXES),
        **_rows("DEPTH_TO_SPACE SPACE_TO_DEPTH", _blocks_of_one),
    },
    types=f"{_REAL} f16 bool i32 qi32",
    objections=(empty_tensors, _constant_input, _scalars, _computed_integers, _repeated_input),
    finish=_one_comparison_for_each_reader,
    hint=_HINT,
)
