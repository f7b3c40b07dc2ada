"""Patterns that OpenVINO rewrites wrongly as it loads a file, in either format."""

from __future__ import annotations

import math

from canonical import ops
from canonical.analysis.axes import behind_reshapes
from canonical.builder import Builder
from canonical.formats.backend import Backend
from canonical.formats.legalizations.broadcasting import equalize_ranks
from canonical.formats.legalizations.casts import cuts_off_fractions, truncate_first
from canonical.ir import Array, Node, Trait, Value
from canonical.ir.types import BOOL, F32
from canonical.ops.windows import extents, is_unpadded
from canonical.sliding import padded, unpadded
from canonical.targets import Target

# How far from a Gelu's √(2/π) a constant may be, for OpenVINO to take it for that.
GELU_TOLERANCE = 0.02
# With a constant, these become a convolution's weights or bias.
_MERGED_INTO_CONV = (ops.Add, ops.Sub, ops.Mul, ops.Div)


def is_for_openvino(target: Target) -> bool:
    return target.avoids_openvino_rewrites


def avoid_openvino_rewrites(backend: Backend) -> None:
    for op, when, rewrite in [
        # It drops a cast to an integer that another cast follows.
        (ops.Cast, cuts_off_fractions, truncate_first),
        (ops.Add, _resembles_a_gelu, _doubled_sigmoid),
        (ops.Mul, _resembles_slopes_for_axis_1, equalize_ranks),
        (ops.Reshape, _is_an_output_in_shared_memory, _with_a_copy),
        (ops.Gather, _gathers_one_known_position, _slice_it),
        (ops.Conv, _skips_padded_pixels, _skip_them_first),
        (ops.Conv, _pads_a_pad_by_unknown_amounts, _pad_before),
        (ops.MaxPool, _is_between_conv_and_activation, _pool_a_copy),
        (ops.Concat, _joins_unstacked_parts_of_unknown_size, _join_a_copy),
        (ops.MatMul, _has_scales_along_its_depth, _multiply_by_float_weights),
    ]:
        backend.legalizes(op, when=when, targets=is_for_openvino)(rewrite)


def _copy(b: Builder, x: Value) -> Value:
    """It would drop an Identity, or a product with 1."""
    return b.emit(ops.LogicalOr, x, x) if x.dtype == BOOL else b.maximum(x, x)


def _tanh_plus_one(add: Node) -> Node | None:
    for x, other in (add.inputs, add.inputs[::-1]):
        if other.scalar == 1 and x.shape == add.output.shape:
            return x.produced_by(ops.Tanh)
    return None


def _resembles_a_gelu(add: Node) -> bool:
    """It makes a Gelu of a formula whose constants are only near a Gelu's."""
    tanh = _tanh_plus_one(add)
    product = tanh and tanh.inputs[0].produced_by(ops.Mul)
    factors = [x.scalar for x in product.inputs if x.scalar is not None] if product else []
    return any(abs(factor - math.sqrt(2 / math.pi)) < GELU_TOLERANCE for factor in factors)


def _doubled_sigmoid(b: Builder, add: Node) -> Value:
    tanh = _tanh_plus_one(add)
    assert tanh is not None
    return b.emit(ops.Sigmoid, tanh.inputs[0] * 2) * 2


def _resembles_slopes_for_axis_1(product: Node) -> bool:
    """It makes a PRelu of such a product, and that lays a vector along axis 1 if it fits there."""
    y = product.output
    if y.rank < 3 or y.shape[-1] == 1 or not any(x.rank == 1 for x in product.inputs):
        return False
    return y.shape[1] == y.shape[-1] or not isinstance(y.shape[1], int)


def _unpacked(x: Value) -> Array | None:
    """The weights that x dequantizes, with one operator or with arithmetic."""
    node = x.produced_by(ops.Dequantize, ops.Widen, ops.Cast, ops.Sub, ops.Mul)
    if node is None or any(one.data is None for one in node.inputs[1:]):
        return x.data
    stored = _unpacked(node.inputs[0])
    parameters = [one.data for one in node.inputs[1:]]
    return None if stored is None else node.op.run(stored, *parameters, **node.attrs)


def _has_scales_along_its_depth(product: Node) -> bool:
    scaling = product.inputs[1].produced_by(ops.Dequantize, ops.Mul)
    if scaling is None:
        return False
    depth = -1 if product["transpose_y"] else -2
    varies = (1, 1, *scaling.inputs[1].shape)[depth] != 1
    return varies and _unpacked(product.inputs[1]) is not None


def _multiply_by_float_weights(b: Builder, product: Node) -> Value:
    """It takes the scales of int8 weights to be those of the output's channels."""
    x, weights, *bias = product.inputs
    return b.like(product, x, b.const(_unpacked(weights), weights.dtype), *bias)


def _padded_input(b: Builder, conv: Node) -> Value:
    x, weights = conv.inputs[:2]
    spans = extents(b.sizes(weights)[:-2], conv["dilations"])
    return padded(b, x, spans, conv["strides"], conv["padding"])


def _skips_padded_pixels(conv: Node) -> bool:
    """It moves the strides of a pointwise convolution to the layers before, but not its padding."""
    x, weights = conv.inputs[:2]
    if any(size != 1 for size in weights.shape[:-2]) or max(conv["strides"]) == 1:
        return False
    pads = conv["padding"] != "same" and not is_unpadded(conv["padding"])
    return pads or bool(x.produced_by(ops.Pad))


def _skip_them_first(b: Builder, conv: Node) -> Value:
    cuts = {axis: slice(None, None, step) for axis, step in enumerate(conv["strides"], start=1)}
    x = b.slices(_padded_input(b, conv), cuts)
    return b.like(conv, x, strides=(1,) * len(cuts), padding=unpadded(x.rank))


def _pads_a_pad_by_unknown_amounts(conv: Node) -> bool:
    """It merges the Pad into the convolution, and forgets the padding that SAME stood for."""
    x = conv.inputs[0]
    has_unknown_sizes = not all(isinstance(size, int) for size in x.shape[1:-1])
    return conv["padding"] == "same" and has_unknown_sizes and bool(x.produced_by(ops.Pad))


def _pad_before(b: Builder, conv: Node) -> Value:
    return b.like(conv, _padded_input(b, conv), padding=unpadded(conv.output.rank))


def _is_between_conv_and_activation(pool: Node) -> bool:
    """It moves the activation before the pool, even one that dips, as Gelu and Abs do."""
    x = pool.inputs[0]
    while x.node is not None and x.node.op in _MERGED_INTO_CONV:
        x = next((one for one in x.node.inputs if one.data is None), x.node.inputs[0])
    return bool(x.produced_by(ops.Conv)) and _may_lose_its_order(pool.output)


def _may_lose_its_order(x: Value) -> bool:
    readers = [node for node in x.users if Trait.ELEMENTWISE in node.op.traits]
    return any(
        node.op not in (ops.Relu, ops.Clamp) or _may_lose_its_order(node.output) for node in readers
    )


def _pool_a_copy(b: Builder, pool: Node) -> Value:
    return b.like(pool, _copy(b, pool.inputs[0]))


def _joins_unstacked_parts_of_unknown_size(concat: Node) -> bool:
    """It tries to make a transposition and a reshape of them, and fails to load the file."""
    squeezes = [x.produced_by(ops.Squeeze) for x in concat.inputs]
    are_parts = all(node and node.inputs[0].produced_by(ops.Split) for node in squeezes)
    return are_parts and concat.output.static_shape is None


def _join_a_copy(b: Builder, concat: Node) -> Value:
    return b.like(concat, _copy(b, concat.inputs[0]))


def _is_an_output_in_shared_memory(reshape: Node) -> bool:
    """It moves the value to the output's buffer, and a convolution may still read the old one."""
    y = reshape.output
    source = behind_reshapes(y)
    is_shared = source.node is not None and len(source.users) > 1
    return is_shared and y.dtype == F32 and y in y.graph.outputs


def _with_a_copy(b: Builder, node: Node) -> Value:
    return _copy(b, b.like(node))


def _gathers_one_known_position(gather: Node) -> bool:
    """It moves a transposition past such a Gather wrongly."""
    positions = gather.inputs[1]
    return positions.data is not None and positions.shape == (1,)


def _slice_it(b: Builder, gather: Node) -> Value:
    x, positions = gather.inputs
    assert positions.data is not None
    position = int(positions.data[0])
    return b.slice(x, gather["axis"], position, position + 1 or None)
