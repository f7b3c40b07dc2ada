"""QuantizeLinear and DequantizeLinear, and constants that are stored narrow.

ONNX Runtime fuses an operator with the pair around it only if nothing lies between. So a
change of layout is left to the integers, and weights are stored as their layer reads them.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from canonical import ops
from canonical.analysis.neighbours import MAX_VISITED
from canonical.analysis.quantization import QuantizedValue, dequantized, quantized, varying_axes
from canonical.builder import Builder
from canonical.formats.onnx.backend import Reads, legalizes, needs_opset, writes
from canonical.formats.onnx.layouts import Layout, natural
from canonical.formats.onnx.ops.linear import filter_layout
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node, Trait, Value
from canonical.ir.types import F32, I8, I16, I32, U8, lowest
from canonical.ops.linear import LAYERS
from canonical.rewrite import Replacement, expand
from canonical.targets import Target

_SEEN_THROUGH = (ops.MaxPool, ops.Slice, ops.Transpose)


def _is_linear_quantizer(node: Node | None) -> bool:
    value = quantized(node)
    if node is None or value is None or not value.is_activation:
        return False
    if not value.is_plain:  # Only a calibration asks for the opset that 16 bits need.
        return bool(node["rounding"] == "any")
    return bool(node["rounding"] == "any" or (node["rounding"] == "even" and not node["inverted"]))


def _reads_quantized(layer: Node) -> bool:
    factors = [dequantized(x) for x in layer.inputs[:2]]
    # Beside 16 bits, ONNX Runtime would make a MatMulNBits, which rounds its input to eight.
    is_wide = layer.op is not ops.MatMul and factors[0] and _has_16_bits(factors[0].q.node)
    return len(factors) == 2 and all(
        x and x.is_integral and (x.q.dtype.itemsize == 1 or is_wide) for x in factors
    )


def _varies_by_output(layer: Node, operand: Value, axis: int) -> bool:
    """ONNX Runtime's integer kernels take any vector of scales as one for each output channel."""
    if operand is layer.inputs[0]:
        return False
    if layer.op is ops.MatMul and operand is layer.inputs[1]:
        return operand.rank == 2 and axis == (0 if layer["transpose_y"] else 1)
    return axis == operand.rank - 1


def _meets_float_weights(x: Value, readers: Iterable[Node] | None = None) -> bool:
    """ONNX Runtime would round such weights to eight bits. It looks through data movement."""
    reached = [x]
    for value in reached:
        for user in readers if readers and value is x else value.users:
            if user.inputs[:1] != [value]:
                continue
            if user.op in _SEEN_THROUGH or Trait.RESHAPES in user.op.traits:
                reached.append(user.output)
            elif user.op in LAYERS and user.inputs[1] is not value:
                weights = user.inputs[1].produced_by(ops.Dequantize)
                if weights is None or not _is_linear_in_itself(weights):
                    return True
    return False


def _is_linear_dequantizer(node: Node) -> bool:
    return _is_linear_in_itself(node) and not _meets_float_weights(node.output)


def _is_linear_in_itself(node: Node) -> bool:
    """Whether DequantizeLinear takes the node, and is fused rightly with its direct readers."""
    x = dequantized(node.output)
    if x is None or not x.is_integral:
        return False
    axes = varying_axes(x.q.rank, x.scale, x.zero)
    if len(axes) > 1:
        return False
    layers = (user for user in node.output.users if user.op in LAYERS)
    if not all(_varies_by_output(layer, node.output, axis) for axis in axes for layer in layers):
        return False
    # Beside a float input, ONNX Runtime would quantize that input itself, or else dequantize the
    # weights on each run. It folds plain arithmetic as it loads the file.
    if _is_constant(x.q) and not all(map(_reads_quantized, node.output.users)):
        return False
    # The kernels that ONNX Runtime would fuse other i8 values into saturate on some processors.
    if x.q.dtype == I8:
        only_converts = all(user.op is ops.Quantize for user in node.output.users)
        return only_converts or _is_transposed_filter(node) or _is_linear_quantizer(x.q.node)
    if x.q.dtype == I16:
        return _is_linear_quantizer(x.q.node)
    return x.q.dtype == U8 or (x.q.dtype == I32 and not x.zero.any())


def _is_constant(q: Value) -> bool:
    """Also if it is computed from constants, which ONNX Runtime folds as it loads the file."""
    reached = [q]
    for x in reached:
        if x.data is not None:
            continue
        if x.node is None or len(reached) > MAX_VISITED:
            return False
        reached += x.node.operands
    return True


def _is_transposed_filter(dequantizer: Node) -> bool:
    y = dequantizer.output
    is_filter = all(user.op is ops.ConvTranspose and user.inputs[1] is y for user in y.users)
    return is_filter and dequantizer.inputs[0].data is not None


def _is_symmetric_int8(node: Node) -> bool:
    """Whether the node is in a pair with nothing between, or dequantizes a constant."""
    if node.op is ops.Quantize:
        readers = [
            user.op is ops.Dequantize and _reads_symmetric(user) for user in node.output.users
        ]
        is_symmetric = node.output.dtype == I8 and node.inputs[2].scalar == 0
        return is_symmetric and _is_linear_quantizer(node) and all(readers)
    q = node.inputs[0]
    quantizer = q.produced_by(ops.Quantize)
    return (
        _is_symmetric_int8(quantizer)
        if quantizer
        else q.data is not None and _reads_symmetric(node)
    )


def _reads_symmetric(dequantizer: Node) -> bool:
    x = dequantized(dequantizer.output)
    if x is None or x.q.dtype != I8 or x.zero.any():
        return False
    return len(varying_axes(x.q.rank, x.scale)) <= 1


def _has_zero_points(target: Target) -> bool:
    return target.has_zero_points


def _has_16_bits(node: Node | None) -> bool:
    return node is not None and node.output.dtype == I16 and _is_linear_quantizer(node)


needs_opset(21, ops.Quantize, when=_has_16_bits, what="for 16 bits")
legalizes(ops.Quantize, when=lambda node: not _is_linear_quantizer(node))(expand)
legalizes(
    *(ops.Quantize, ops.Dequantize),
    when=lambda node: not _is_symmetric_int8(node),
    targets=lambda target: not target.has_zero_points,
)(expand)


@legalizes(
    ops.Dequantize, when=lambda node: not _is_linear_dequantizer(node), targets=_has_zero_points
)
def as_arithmetic(b: Builder, node: Node) -> Replacement:
    """Readers that would keep their integer kernels get a Dequantize of their own."""
    y = node.output
    layers = [user for user in y.users if user.op in LAYERS or user.op is ops.Add]
    integer_readers = [user for user in layers if not _meets_float_weights(y, [user])]
    if integer_readers and _is_linear_in_itself(node):
        b.graph.redirect(y, b.like(node), integer_readers)
    return expand(b, node)


def _is_centred_u8_filter(dequantizer: Node) -> bool:
    x = dequantized(dequantizer.output) if _is_transposed_filter(dequantizer) else None
    return x is not None and x.q.dtype == U8 and bool((x.zero == -lowest(I8)).all())


@legalizes(
    ops.Dequantize, when=_is_centred_u8_filter, targets=lambda target: target.avoids_openvino_faults
)
def signed_transposed_filter(b: Builder, node: Node) -> Value:
    """OpenVINO gets a transposed convolution wrong if its filter has zero points."""
    x = dequantized(node.output)
    assert x is not None
    return QuantizedValue(b.const(x.offsets(), I8), x.scale, np.zeros(())).real(b)


def _write_linear(g: Scope, node: Node, kind: str, value: QuantizedValue, layout: Layout) -> None:
    axes = [layout.index(axis) for axis in varying_axes(len(layout), value.scale, value.zero)]
    scale, zero = (x.ravel() if axes else x for x in np.broadcast_arrays(value.scale, value.zero))
    inputs = [g.read(node.inputs[0], layout), g.const(scale, F32), g.const(zero, value.q.dtype)]
    attributes = {"axis": axes[0]} if axes else {}
    g.emit(node, kind, inputs, layout, **attributes)


def _layout_for_reader(g: Scope, y: Value, x: Value) -> Layout:
    """The layout in which to make y from x."""
    reader = next(iter(y.users))
    if reader.op in (ops.Conv, ops.ConvTranspose) and reader.inputs[1] is y:
        return filter_layout(reader)
    wanted = g.demands.firm.get(y) or g.demands.eventual.get(y)
    if wanted and (y in g.demands.firm or x.data is not None):
        return wanted[0]
    return g.layout(x) if y.rank > 1 else natural(y.rank)


@writes(ops.Quantize, reads=Reads.ANY)
def quantize(g: Scope, node: Node) -> None:
    value = quantized(node)
    assert value is not None
    _write_linear(g, node, "QuantizeLinear", value, g.layout(node.inputs[0]))


@writes(ops.Dequantize, reads=Reads.ANY)
def dequantize(g: Scope, node: Node) -> None:
    value = dequantized(node.output)
    assert value is not None
    # TensorRT's int8 exists only between the two operators.
    stays = value.q.data is None and not g.target.has_zero_points
    layout = g.layout(value.q) if stays else _layout_for_reader(g, node.output, value.q)
    _write_linear(g, node, "DequantizeLinear", value, layout)


@writes(ops.Widen, reads=Reads.ANY)
def widen(g: Scope, node: Node) -> None:
    (x,), y = node.inputs, node.output
    layout = _layout_for_reader(g, y, x)
    g.emit(node, "Cast", [g.read(x, layout)], layout, to=y.dtype)
