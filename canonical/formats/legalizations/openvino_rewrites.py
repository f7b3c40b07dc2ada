"""Patterns that OpenVINO rewrites wrongly as it loads a file, in either format."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from canonical import ops
from canonical.analysis.axes import behind_reshapes
from canonical.analysis.neighbours import MAX_VISITED, reaches
from canonical.builder import Builder
from canonical.formats.backend import Backend, Condition
from canonical.formats.legalizations import openvino_quantization as quantized
from canonical.formats.legalizations.broadcasting import equalize_ranks, gets_axes_from_a_constant
from canonical.formats.legalizations.casts import cuts_off_fractions, truncate_first
from canonical.formats.legalizations.copies import copy_of, read_a_copy, read_copies_of
from canonical.ir import Node, OpKind, Trait, Value
from canonical.ir.types import F32
from canonical.ops.windows import extents, is_unpadded
from canonical.rewrite import Replacement
from canonical.sliding import padded, unpadded
from canonical.targets import Target

# How far from a Gelu's √(2/π) a constant may be, for OpenVINO to take it for that.
GELU_TOLERANCE = 0.02
# With a constant, these become a layer's weights or bias.
_MERGED_INTO_LAYERS = (ops.Add, ops.Sub, ops.Mul, ops.Div)
_MERGED_INTO_DENSE = (*_MERGED_INTO_LAYERS, ops.PRelu)
_CONVOLUTIONS = (ops.Conv, ops.ConvTranspose)


def is_for_openvino(target: Target) -> bool:
    return target.avoids_openvino_rewrites


def avoid_openvino_rewrites(backend: Backend) -> None:
    table: list[tuple[OpKind, Condition, Callable[[Builder, Node], Replacement]]] = [
        # It drops a cast to an integer that another cast follows.
        (ops.Cast, cuts_off_fractions, truncate_first),
        (ops.Add, _resembles_a_gelu, _doubled_sigmoid),
        (ops.Mul, _resembles_slopes_for_axis_1, equalize_ranks),
        # It moves the constant into a layer's weights or bias, and loses those axes.
        *((op, gets_axes_from_a_constant, equalize_ranks) for op in _MERGED_INTO_LAYERS),
        *((op, _has_constant_rows_after_dense, _copy_the_activations) for op in _MERGED_INTO_DENSE),
        (ops.Add, _adds_to_one_channel_of_unknown_size, _copy_the_activations),
        (ops.Select, _selects_its_condition, read_a_copy),
        (ops.Reshape, _is_an_output_in_shared_memory, _with_a_copy),
        (ops.Gather, _gathers_one_known_position, _slice_it),
        (ops.Conv, _has_strides_that_move_wrongly, _skip_them_first),
        (ops.Conv, _pads_a_pad_by_unknown_amounts, _pad_before),
        (ops.AvgPool, _pads_a_pad_by_unknown_amounts, read_a_copy),
        (ops.Conv, _reads_pixels_with_factors, read_a_copy),
        # It takes the Pad's amounts off the crops, as if the strides were 1.
        (ops.ConvTranspose, _follows_a_pad, read_a_copy),
        (ops.MaxPool, _is_between_conv_and_activation, read_a_copy),
        (ops.Concat, _joins_unstacked_parts_of_unknown_size, read_a_copy),
        (ops.Concat, _repeats_parts_along_another_axis, read_a_copy),
        (ops.Split, _resembles_lstm_gates, read_a_copy),
        (ops.Quantize, quantized.requantizes_a_concat, read_a_copy),
        (ops.Quantize, quantized.quantizes_an_extreme, read_a_copy),
        (ops.Pad, quantized.misplaces_a_border, read_a_copy),
        *((op, quantized.has_computed_weights, quantized.copy_the_weights) for op in _CONVOLUTIONS),
        *((op, quantized.scales_a_shared_layer, read_a_copy) for op in (ops.Neg, ops.Mul)),
        (ops.MatMul, quantized.has_scales_along_its_depth, quantized.multiply_by_float_weights),
    ]
    for op, when, rewrite in table:
        backend.legalizes(op, when=when, targets=is_for_openvino)(rewrite)


def _before_constant_steps(x: Value) -> Value:
    while step := (x := quantized.behind_wide_quantizers(x)).produced_by(*_MERGED_INTO_LAYERS):
        x = next((one for one in step.inputs if one.data is None), step.inputs[0])
    return x


def _follows_a_pad(node: Node) -> bool:
    return bool(quantized.behind_wide_quantizers(node.inputs[0]).produced_by(ops.Pad))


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


def _has_constant_rows_after_dense(node: Node) -> bool:
    """It merges the constant into a dense layer of many axes, as if axis 1 held the channels."""
    has_rows = any(set(x.shape[:-1]) - {1} for x in node.inputs if quantized.is_constant(x))
    layer = quantized.merged_into(node) if has_rows and node.output.static_shape is None else None
    return layer is not None and layer.op is ops.MatMul and layer.output.rank > 3


def _adds_to_one_channel_of_unknown_size(add: Node) -> bool:
    """The convolution adds into its partner's buffer, which may be stale once the sizes change."""
    if add.output.static_shape is not None or add.output.shape[-1:] != (1,):
        return False
    is_residual = not any(map(quantized.is_constant, add.inputs))
    return is_residual and any(x.produced_by(ops.Conv) for x in add.inputs)


def _copy_the_activations(b: Builder, node: Node) -> list[Value]:
    return read_copies_of(b, node, [x for x in node.inputs if not quantized.is_constant(x)])


def _selects_its_condition(select: Node) -> bool:
    """It changes the dtype of that value for one of its two uses, and fails to load the file."""
    return select.inputs[0] in select.inputs[1:]


def _padded_input(b: Builder, conv: Node) -> Value:
    x, weights = conv.inputs[:2]
    spans = extents(b.sizes(weights)[:-2], conv["dilations"])
    return padded(b, x, spans, conv["strides"], conv["padding"])


def _has_strides_that_move_wrongly(conv: Node) -> bool:
    """It moves the strides of a pointwise convolution to the ops before it.

    It leaves the padding behind, and takes any part of a split for the first.
    """
    weights = conv.inputs[1]
    if any(size != 1 for size in weights.shape[:-2]) or max(conv["strides"]) == 1:
        return False
    pads = conv["padding"] != "same" and not is_unpadded(conv["padding"])
    return pads or _follows_a_pad(conv) or _follows_a_split(conv)


def _follows_a_split(conv: Node) -> bool:
    reached = [conv.inputs[0]]
    for x in itertools.islice(reached, MAX_VISITED):
        if x.node and len(x.node.outputs) > 1:
            return True
        if x.node and (x.node.op is ops.Conv or Trait.ELEMENTWISE in x.node.op.traits):
            reached += [one for one in x.node.inputs if one.data is None]
    return False


def _skip_them_first(b: Builder, conv: Node) -> Value:
    cuts = {axis: slice(None, None, step) for axis, step in enumerate(conv["strides"], start=1)}
    x = b.slices(_padded_input(b, conv), cuts)
    return b.like(conv, x, strides=(1,) * len(cuts), padding=unpadded(x.rank))


def _pads_a_pad_by_unknown_amounts(node: Node) -> bool:
    """It merges the Pad into the window, and forgets a padding that the file gives as SAME."""
    x = node.inputs[0]
    has_unknown_sizes = not all(isinstance(size, int) for size in x.shape[1:-1])
    return not is_unpadded(node["padding"]) and has_unknown_sizes and _follows_a_pad(node)


def _pad_before(b: Builder, conv: Node) -> Value:
    return b.like(conv, _padded_input(b, conv), padding=unpadded(conv.output.rank))


def _reads_pixels_with_factors(conv: Node) -> bool:
    """It multiplies the filter by them instead, if their shape happens to fit it."""
    scaling = quantized.behind_wide_quantizers(conv.inputs[0]).produced_by(ops.Mul, ops.Div)
    factors = [x for x in scaling.inputs if x.data is not None] if scaling else []
    return any(size != 1 for x in factors for size in x.shape[:-1])


def _is_between_conv_and_activation(pool: Node) -> bool:
    """It moves the activation before the pool, even one that dips, as Gelu and Abs do."""
    follows_conv = _before_constant_steps(pool.inputs[0]).produced_by(ops.Conv)
    return bool(follows_conv) and reaches(pool.output, _may_dip, _is_rectifier)


def _is_rectifier(node: Node) -> bool:
    return node.op in (ops.Relu, ops.Clamp)


def _may_dip(node: Node, _: Value) -> bool:
    return Trait.ELEMENTWISE in node.op.traits and not _is_rectifier(node)


def _joins_unstacked_parts_of_unknown_size(concat: Node) -> bool:
    """It tries to make a transposition and a reshape of them, and fails to load the file."""
    squeezes = [x.produced_by(ops.Squeeze) for x in concat.inputs]
    are_parts = all(node and node.inputs[0].produced_by(ops.Split) for node in squeezes)
    return are_parts and concat.output.static_shape is None


def _repeats_parts_along_another_axis(concat: Node) -> bool:
    """It makes a resize of them, along the axis of the split."""
    split = concat.inputs[0].produced_by(ops.Split)
    if split is None or split["axis"] == concat["axis"]:
        return False
    return len(concat.inputs) > len(split.outputs) and all(x.node is split for x in concat.inputs)


def _resembles_lstm_gates(split: Node) -> bool:
    """It makes an LSTM cell of them, and takes the gates to be in TensorFlow's order."""
    product = _before_constant_steps(split.inputs[0]).produced_by(ops.MatMul)
    if len(split.outputs) != 4 or not (product and product.inputs[0].produced_by(ops.Concat)):
        return False
    input_gate, candidate = (_readers_of_activation(y) for y in split.outputs[:2])
    is_in_order = any(user.op is ops.Tanh for user in split.outputs[1].users)
    is_in_order &= any(user.op is ops.Add for user in split.outputs[2].users)
    return not (is_in_order and input_gate & candidate)


def _readers_of_activation(x: Value) -> set[Node]:
    return {reader for user in x.users for y in user.outputs for reader in y.users}


def _is_an_output_in_shared_memory(reshape: Node) -> bool:
    """It moves the value to the output's buffer, and a convolution may still read the old one."""
    y = reshape.output
    source = behind_reshapes(y)
    is_shared = source.node is not None and len(source.users) > 1
    return is_shared and y.dtype == F32 and y in y.graph.outputs


def _with_a_copy(b: Builder, node: Node) -> Value:
    return copy_of(b, b.like(node))


def _gathers_one_known_position(gather: Node) -> bool:
    """It moves a transposition past such a Gather wrongly."""
    positions = gather.inputs[1]
    return positions.data is not None and positions.shape == (1,)


def _slice_it(b: Builder, gather: Node) -> Value:
    x, positions = gather.inputs
    assert positions.data is not None
    position = int(positions.data[0])
    return b.slice(x, gather["axis"], position, position + 1 or None)
