"""XLA's general convolution and its general matrix product."""

from __future__ import annotations

import string
from collections.abc import Iterable

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import DType, Value
from canonical.ir.axes import inverse
from canonical.ir.types import NUMBERS
from canonical.ops.checks import check_rank, common_dtype
from canonical.ops.windows import Steps, extents
from moco_py.canonicalizers.helpers.geometry import known_window
from moco_py.canonicalizers.linalg.einsum import contract
from moco_py.canonicalizers.xla.dimension_numbers import (
    check_names_every_axis,
    dimension_numbers,
    other_axes,
)
from moco_py.canonicalizers.xla.slicing import Edges, dilated
from moco_py.canonicalizers.xla.windows import plain_amounts, steps, with_plain_padding
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

# It lets an accelerator keep fewer digits. A CPU keeps them all.
PRECISION_HINTS = ["precision_config"]


def _operands(b: Builder, op: TFOp) -> tuple[Value, Value, DType]:
    """Both operands in the dtype in which their products are summed, and the result's dtype."""
    x, y = op.input(0), op.input(1)
    result = op.dtype("preferred_element_type") if op.type.endswith("V2") else x.dtype
    given = [common_dtype(NUMBERS, operand) for operand in (x, y)]
    floats = [dtype for dtype in given if dtype.kind == "f"]
    if floats and result.kind != "f":
        raise UnsupportedError(f"does not support preferred_element_type={result} for {floats[0]}")
    summed = np.result_type(result, *floats)
    return b.cast(x, summed), b.cast(y, summed), result


@canonicalizer("XlaDot", "XlaDotV2", ignores=PRECISION_HINTS)
def dot(b: Builder, op: TFOp) -> Value:
    """The result has the batch axes, then the other axes of x, and then those of y."""
    x, y, dtype = _operands(b, op)
    numbers = dimension_numbers(op, "DotDimensionNumbers")
    batch = list(numbers.lhs_batch_dimensions)
    x_paired = [*batch, *numbers.lhs_contracting_dimensions]
    y_paired = [*numbers.rhs_batch_dimensions, *numbers.rhs_contracting_dimensions]
    counts_match = len(x_paired) == len(y_paired) and len(batch) == len(
        numbers.rhs_batch_dimensions
    )
    require(counts_match, "its dimension_numbers leave an axis without a partner")
    x_free, y_free = other_axes(x.rank, x_paired), other_axes(y.rank, y_paired)

    # The axes are numbered through both operands, and a paired one has its partner's number.
    partners = dict(zip(y_paired, x_paired, strict=True))
    y_axes = [partners.get(axis, x.rank + axis) for axis in range(y.rank)]
    result_axes = [*batch, *x_free, *(y_axes[axis] for axis in y_free)]
    equation = f"{_labels(range(x.rank))},{_labels(y_axes)}->{_labels(result_axes)}"
    return b.cast(contract(b, equation, [x, y]), dtype)


def _labels(axes: Iterable[int]) -> str:
    return "".join(string.ascii_letters[axis] for axis in axes)


@canonicalizer("XlaEinsum")
def einsum(b: Builder, op: TFOp) -> Value:
    return contract(b, op["equation"], op.inputs)


@canonicalizer("XlaConv", "XlaConvV2", ignores=PRECISION_HINTS)
def conv(b: Builder, op: TFOp) -> Value:
    x, weights, dtype = _operands(b, op)
    check_rank(x, 3)
    x_order, filter_order, result_order = _conv_layouts(op)
    for operand, order in ((x, x_order), (weights, filter_order), (x, result_order)):
        check_names_every_axis(operand, order)
    x, weights = b.transpose(x, x_order), b.transpose(weights, filter_order)
    groups, batch_groups = op.number(6), op.get("batch_group_count", 1)
    require(min(groups, batch_groups) == 1, "may have groups of features or of the batch, not both")
    if batch_groups > 1:
        x, groups = _batch_groups_as_channels(b, x, batch_groups), batch_groups

    count = x.rank - 2
    strides, x_dilations, dilations = (steps(op, position, count) for position in (2, 4, 5))
    y = _convolve(b, x, weights, strides, op.size_pairs(3, count), x_dilations, dilations, groups)
    return b.cast(b.transpose(y, inverse(result_order)), dtype)


def _conv_layouts(op: TFOp) -> tuple[list[int], list[int], list[int]]:
    """The axes of the input, the filter and the result, each in the order that Conv wants."""
    n = dimension_numbers(op, "ConvolutionDimensionNumbers")
    filter_channels = n.kernel_input_feature_dimension, n.kernel_output_feature_dimension
    return (
        [n.input_batch_dimension, *n.input_spatial_dimensions, n.input_feature_dimension],
        [*n.kernel_spatial_dimensions, *filter_channels],
        [n.output_batch_dimension, *n.output_spatial_dimensions, n.output_feature_dimension],
    )


def _batch_groups_as_channels(b: Builder, x: Value, groups: int) -> Value:
    """Each run of the batch meets its own run of filters, as a group of channels does."""
    batch, *spatial, channels = b.sizes(x)
    by_group = b.reshape(x, [groups, b.product([batch // groups, *spatial]), channels])
    return b.reshape(b.move_axis(by_group, 0, 1), [batch // groups, *spatial, groups * channels])


def _convolve(
    b: Builder,
    x: Value,
    weights: Value,
    strides: Steps,
    edges: Edges,
    x_dilations: Steps,
    dilations: Steps,
    groups: int,
) -> Value:
    """With a dilated input it is a transposed convolution, where ConvTranspose can express it."""
    may_transpose = max(x_dilations) > 1 and max(strides) == groups == 1 and x.dtype.kind == "f"
    if may_transpose and (amounts := plain_amounts(edges)):
        spans = extents(known_window(weights.shape[:-2]), dilations)
        axes = zip(spans, amounts, strict=True)
        crops = tuple((span - 1 - low, span - 1 - high) for span, (low, high) in axes)
        if all(low >= 0 for low, _ in crops):
            flipped = b.slices(weights, dict.fromkeys(range(len(spans)), slice(None, None, -1)))
            geometry = {"strides": x_dilations, "dilations": dilations, "crops": crops}
            return b.emit(ops.ConvTranspose, x, flipped, **geometry)
    x, padding = with_plain_padding(b, dilated(b, x, (1, *x_dilations, 1)), edges)
    return b.conv(x, weights, strides=strides, dilations=dilations, padding=padding, groups=groups)
