"""The forms in which OpenCV 4 and 5 both take an operator. In any other, one of them fails."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.broadcasting import equalize_ranks
from canonical.formats.onnx.backend import BACKEND, legalizes, refuses
from canonical.formats.onnx.ops.activations import sigmoid_by_exp
from canonical.formats.onnx.ops.linear import convolve_spread_input, product_of_taps
from canonical.formats.onnx.ops.recurrent import cell_parts, step_by_step
from canonical.formats.onnx.windows import pad_first
from canonical.interpreter import Program
from canonical.ir import Node, Value
from canonical.ir.types import I32
from canonical.ops.windows import is_unpadded
from canonical.rewrite import expand
from canonical.sliding import crop_afterwards
from canonical.targets import Target

MAX_PADDED_RANK = 5


def _needs_opencv_forms(target: Target) -> bool:
    return target.needs_opencv_forms


def _is_fed(value: Value) -> bool:
    return value.data is None


def _is_no_window(node: Node) -> bool:
    return node.has_runtime_sizes or any(step != 1 for step in node["steps"])


@legalizes(ops.Slice, when=_is_no_window, targets=_needs_opencv_forms, reason="has no fixed length")
def gather_the_slice(b: Builder, node: Node) -> Value | None:
    (x,), lengths = node.inputs, node.output.static_shape
    if lengths is None or x.static_shape is None:
        return None
    cuts = map(slice, node["starts"], node["stops"], node["steps"])
    for axis, (cut, size) in enumerate(zip(cuts, x.static_shape, strict=True)):
        if isinstance(cut.start, Value):
            start = b.select(b.less(cut.start, 0), cut.start + size, cut.start)
            start = b.emit(ops.Clamp, start, low=0, high=size - 1)
            x = b.gather(x, start + np.arange(lengths[axis], dtype=I32) * cut.step, axis)
            continue
        positions = np.arange(size, dtype=I32)[cut.start :: cut.step][: lengths[axis]]
        if cut.step == 1:
            x = b.slice(x, axis, int(positions[0]), int(positions[-1]) + 1)
        else:
            x = b.gather(x, positions, axis)
    return x


@legalizes(ops.MirrorPad, targets=_needs_opencv_forms, reason="needs fixed amounts")
def gather_the_mirrored(b: Builder, node: Node) -> Value | None:
    (x,), shape = node.inputs, node.inputs[0].static_shape
    if node.has_runtime_sizes or shape is None:
        return None
    for axis, amounts in enumerate(zip(node["before"], node["after"], strict=True)):
        if any(amounts):
            positions = np.arange(shape[axis], dtype=I32)
            x = b.gather(x, np.pad(positions, amounts, node["mode"]), axis)
    return x


def _adds_axes(node: Node) -> bool:
    return node.inputs[0].rank < node.output.rank


@legalizes(ops.Broadcast, when=_adds_axes, targets=_needs_opencv_forms)
def add_axes_first(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return b.like(node, b.unsqueeze(x, range(node.output.rank - x.rank)))


def _adds_axes_to_a_product(add: Node) -> bool:
    """Version 5 loses those axes."""
    return any(x.produced_by(ops.MatMul) and x.rank < add.output.rank for x in add.inputs)


legalizes(ops.Add, when=_adds_axes_to_a_product, targets=_needs_opencv_forms)(equalize_ranks)


def _joins_an_input_to_a_constant(concat: Node) -> bool:
    """Version 4 may leave the input's part of the result unwritten."""
    return any(x.node is None for x in concat.inputs) and not all(map(_is_fed, concat.inputs))


@legalizes(ops.Concat, when=_joins_an_input_to_a_constant, targets=_needs_opencv_forms)
def join_copies_of_inputs(b: Builder, concat: Node) -> Value:
    return b.like(concat, *(x if x.node else x * 1 for x in concat.inputs))


def _ends_in_a_unit_axis(node: Node) -> bool:
    shape = node.output.static_shape
    return bool(shape and shape[-1] == 1 and max(shape) > 1)


@legalizes(ops.Broadcast, when=_ends_in_a_unit_axis, targets=_needs_opencv_forms)
def move_the_unit_axis_first(b: Builder, node: Node) -> Value:
    (x,), sizes = node.inputs, node["shape"]
    return b.reshape(b.broadcast(b.reshape(x, [1, *b.sizes(x)[:-1]]), [1, *sizes[:-1]]), sizes)


def _pads_many_axes(node: Node) -> bool:
    return node.output.rank > MAX_PADDED_RANK and not node.has_runtime_sizes


@legalizes(ops.Pad, when=_pads_many_axes, targets=_needs_opencv_forms)
def pad_axis_by_axis(b: Builder, node: Node) -> Value:
    x, *fill = node.inputs
    for axis, (low, high) in enumerate(zip(node["before"], node["after"], strict=True)):
        if low or high:
            sizes = b.sizes(x)
            rows = b.reshape(x, [b.product(sizes[:axis]), sizes[axis], -1])
            sizes[axis] += low + high
            x = b.reshape(b.pad(rows, [(0, 0), (low, high), (0, 0)], *fill), sizes)
    return x


# Its own give infinity once e to the x overflows or underflows.
legalizes(ops.Softplus, ops.LogSoftmax, targets=_needs_opencv_forms)(expand)


def _is_no_image(node: Node) -> bool:
    return node.output.rank != 4


legalizes(ops.Resize, when=_is_no_image, targets=_needs_opencv_forms)(expand)
legalizes(ops.Normalize, when=lambda node: node.output.rank > 4, targets=_needs_opencv_forms)(
    expand
)
legalizes(
    ops.ConvTranspose,
    when=lambda node: _is_no_image(node) or any(map(_is_fed, node.inputs[1:])),
    targets=_needs_opencv_forms,
)(convolve_spread_input)
legalizes(
    ops.ConvTranspose,
    when=lambda node: any(low != high for low, high in node["crops"]),
    targets=_needs_opencv_forms,
)(crop_afterwards)


@legalizes(
    ops.Conv, when=lambda node: any(map(_is_fed, node.inputs[1:])), targets=_needs_opencv_forms
)
def multiply_by_fed_filter(b: Builder, node: Node) -> Value:
    return product_of_taps(b, node) if is_unpadded(node["padding"]) else pad_first(b, node)


def _pads_beyond_its_window(conv: Node) -> bool:
    """Version 4 leaves the results of a depthwise one unwritten where they see only padding."""
    if conv["padding"] == "same":
        return False
    window = conv.inputs[1].static_shape or ()
    return any(max(pair) >= size for pair, size in zip(conv["padding"], window, strict=False))


legalizes(ops.Conv, when=_pads_beyond_its_window, targets=_needs_opencv_forms)(pad_first)


def _has_fed_parameters(node: Node) -> bool:
    states, _, lengths = cell_parts(node)
    return bool(lengths) or any(map(_is_fed, [*node.inputs[1:4], *states]))


legalizes(ops.LSTM, when=_has_fed_parameters, targets=_needs_opencv_forms)(step_by_step)


def _takes_all(node: Node) -> bool:
    return bool(node["k"] == node.inputs[0].shape[-1])


@legalizes(ops.TopK, when=_takes_all, targets=_needs_opencv_forms)
def leave_one_out(b: Builder, node: Node) -> list[Value]:
    """Version 4 needs an element that it does not take."""
    (x,) = node.inputs
    amounts = [(0, 0)] * (x.rank - 1) + [(0, 1)]
    least = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return b.like_all(node, b.pad(x, amounts, b.const(least, x.dtype)))


def _is_constant(node: Node, target: Target) -> str | None:
    is_settled = node.inputs and not any(map(_is_fed, node.operands))
    return "reads only constants" if is_settled and not node.regions else None


def _fold(b: Builder, node: Node) -> list[Value] | None:
    """Version 4 runs few operators on constants alone, so compressed weights are unpacked."""
    if node.op is ops.Custom:
        return None
    region = Builder(folds=False)
    results = region.copy(node, [region.const(x.data) for x in node.operands])
    graph = region.finish({str(place): y for place, y in enumerate(results)})
    return [b.const(array) for array in Program(graph)()]


BACKEND.limits(_is_constant, _fold, targets=_needs_opencv_forms)
refuses(
    *(ops.Broadcast, ops.Iota, ops.Pad, ops.Reshape, ops.Resize, ops.Split, ops.Tile, ops.TopK),
    when=lambda node: node.has_runtime_sizes and None not in [x.static_shape for x in node.outputs],
    targets=_needs_opencv_forms,
    reason="reads a size that is known only at run time",
)


def _is_returned_gate_of_a_swish(sigmoid: Node) -> bool:
    """Version 5 makes one Swish of the two ops, and then has no value for the output."""
    x, gate = sigmoid.inputs[0], sigmoid.output
    is_gate = any(user.op is ops.Mul and x in user.inputs for user in gate.users)
    return is_gate and gate in gate.graph.outputs


legalizes(ops.Sigmoid, when=_is_returned_gate_of_a_swish, targets=_needs_opencv_forms)(
    sigmoid_by_exp
)
