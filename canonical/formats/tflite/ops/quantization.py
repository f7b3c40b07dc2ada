"""Quantized tensors and integer kernels.

An integer kernel is the float operator on quantized tensors. So Quantize(f(Dequantize(q))) is
written by the writer for f, with the quantized tensors standing in for the float ones.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from canonical import ops
from canonical.analysis.integer_ends import is_integer_only
from canonical.analysis.quantization import QuantizedValue, dequantized, quantized
from canonical.analysis.quantized_ranges import FIXED_RANGES, Range
from canonical.formats.backend import EVERY_DTYPE
from canonical.formats.tflite.backend import MAX_AXES, writes
from canonical.formats.tflite.file.model import Quantization, Tensor
from canonical.formats.tflite.file.schema import CIRCLE
from canonical.formats.tflite.ops.linear import is_dense_layer
from canonical.formats.tflite.stored import (
    have_equal_quantization,
    quantization_of,
    quantized_constant,
    stored,
)
from canonical.formats.tflite.writer import Port, Writer, cast_options
from canonical.ir import Node, Value
from canonical.ir.types import F32, I8, I16, I32, I64, U8, U64, highest, lowest
from canonical.ops.linear import LAYERS

# For each input of a kernel: the scale and zero point to give it, or its quantized constant.
Inputs: TypeAlias = dict[Value, QuantizedValue | Tensor]

# Quantizing before one of these or after it comes to the same.
_COMMUTING = (
    *(ops.Reshape, ops.Squeeze, ops.Unsqueeze, ops.Transpose, ops.Concat, ops.Slice, ops.Pad),
    *(ops.MirrorPad, ops.DepthToSpace, ops.SpaceToDepth, ops.MaxPool, ops.ReduceMax),
    *(ops.ReduceMin, ops.Relu, ops.Clamp, ops.Maximum, ops.Minimum),
)
# These kernels need the same scale and zero point on the input and the result.
_AVERAGING = (ops.AvgPool, ops.Resize)
# These take any scales and zero points.
_RESCALING = (
    *(ops.Add, ops.Sub, ops.Mul, ops.ReduceMean, ops.ReduceSum),
    *(ops.HardSwish, ops.LeakyRelu, ops.PRelu),
)
# onert has no integer kernel for these, or not for all their forms.
_NOT_IN_CIRCLE = (
    *(ops.ReduceMax, ops.ReduceMin, ops.ReduceSum, ops.Relu, ops.Clamp, ops.LeakyRelu),
    ops.Slice,
)
_NOT_IN_16_BITS = (ops.DepthToSpace, ops.SpaceToDepth, ops.HardSwish, ops.PRelu, ops.ReduceSum)
# Passes leave one op between a Dequantize and a Quantize, and legalization adds a few.
MAX_DEPTH = 6
# XNNPACK claims a layer that scales its sums up by this much, and then fails.
MAX_RESCALING = 256


def _native_result(node: Node | None) -> QuantizedValue | None:
    """The result of a Quantize that QUANTIZE can do, if its readers expect a quantized tensor."""
    y = quantized(node) if node and node.attrs.get("rounding") == "any" else None
    if y is None or not y.is_activation or y.q.rank > MAX_AXES:
        return None
    is_expected = is_integer_only(y.q.graph) or all(one.op is ops.Dequantize for one in y.q.users)
    return y if is_expected else None


def _native_source(w: Writer, x: Value) -> QuantizedValue | None:
    """What x is dequantized from, if that tensor carries the same scale and zero point."""
    source = dequantized(x)
    node = source.q.node if source else None
    if source is None:
        return None
    if node is None or node.op is not ops.Quantize:
        return _adopted(w, source) if is_integer_only(x.graph) else None
    if node not in w.findings:
        w.findings[node] = _native_result(node)
    result: QuantizedValue | None = w.findings[node]
    return result if result and source.has_parameters_of(result) else None


def _adopted(w: Writer, x: QuantizedValue) -> QuantizedValue | None:
    """Gives plain integers, such as an input, the scale and zero point that x reads them with."""
    if not x.is_plain or x.q.data is not None:
        return None
    tensor, quantization = w.tensor(x.q), quantization_of(x, 0)
    tensor.quantization = tensor.quantization or quantization
    return x if tensor.quantization == quantization else None


def _unlike_quantize(node: Node) -> str | None:
    return None if _native_result(node) else "has no kernel for its scale, zero point or rounding"


@writes(ops.Quantize, unless=_unlike_quantize)
def quantize(w: Writer, node: Node) -> None:
    wanted, result = quantized(node), w.tensor(node.output)
    assert wanted is not None
    result.quantization = quantization_of(wanted, 0)
    _write_quantized(w, node.inputs[0], wanted, result, MAX_DEPTH)


def _write_quantized(
    w: Writer, x: Value, wanted: QuantizedValue, result: Tensor, depth: int
) -> None:
    """Computes x, quantized as `wanted` is: by an integer kernel if there is one."""
    inputs = _kernel_inputs(w, x, wanted, depth)
    if inputs is None:
        _convert(w, x, wanted, result)
        return
    assert x.node is not None
    stand_ins = {x: result}
    for value, own in inputs.items():
        if isinstance(own, QuantizedValue):
            stand_ins[value] = _quantized_tensor(w, value, own, depth - 1)
        else:
            stand_ins[value] = own
    *earlier, _ = w.write_with(x.node, stand_ins)
    for operator in earlier:  # The writer's own intermediate results are quantized alike.
        y = operator.outputs[0]
        if y.dtype in (F32, result.dtype):
            y.dtype, y.quantization = result.dtype, result.quantization


def _convert(w: Writer, x: Value, wanted: QuantizedValue, result: Tensor) -> None:
    source = _native_source(w, x)
    given: Port = source.q if source else x
    if w.schema is CIRCLE and given.dtype == result.dtype:
        # onert requantizes only from one kind of byte to the other. Floats round more exactly.
        if is_integer_only(x.graph):
            signed = Quantization([float(wanted.scale)], [int(wanted.zero) + lowest(I8)])
            given = w.compute("QUANTIZE", [given], I8, x.shape)
            given.quantization = signed
        else:
            given = x
    w.emit("QUANTIZE", [given], [result])


def _quantized_tensor(w: Writer, x: Value, wanted: QuantizedValue, depth: int) -> Tensor:
    source = _native_source(w, x)
    if source and (source.q is wanted.q or have_equal_quantization(source, wanted)):
        return w.tensor(source.q)
    constant = quantized_constant(x)
    if constant and (own := dequantized(x)) and have_equal_quantization(own, wanted):
        return constant
    result = w.scratch(wanted.q.dtype, x.shape)
    result.quantization = quantization_of(wanted, 0)
    if x.data is None:
        _write_quantized(w, x, wanted, result, depth)
    else:
        q = np.rint(x.data / wanted.scale) + wanted.zero
        result.data = np.asarray(q.clip(lowest(result.dtype), highest(result.dtype)), result.dtype)
    return result


def _kernel_inputs(w: Writer, x: Value, wanted: QuantizedValue, depth: int) -> Inputs | None:
    """The inputs of an integer kernel that gives x quantized as `wanted`; None if none can."""
    node = x.node
    if node is None or not depth or len(x.users) > 1 or x.rank > 4:
        return None
    if w.schema is CIRCLE and node.op in _NOT_IN_CIRCLE:
        return None
    if wanted.q.dtype == I16 and node.op in _NOT_IN_16_BITS:
        return None
    if node.op in _COMMUTING or node.attrs.get("method") == "nearest":
        variables = [value for value in node.inputs if value.data is None]
        is_worthwhile = any(
            dequantized(v) or _kernel_inputs(w, v, wanted, depth - 1) for v in variables
        )
        return dict.fromkeys(node.inputs, wanted) if is_worthwhile else None
    if node.op in LAYERS:
        return _layer_inputs(w, node, wanted, depth)
    if node.op not in _AVERAGING + _RESCALING and not _has_fixed_range(node, wanted):
        return None
    inputs: Inputs = {}
    for value in node.inputs:
        own = _own_quantization(value, wanted, depth)
        if own is None or (node.op in _AVERAGING and not own.has_parameters_of(wanted)):
            return None
        if node.op in (ops.Add, ops.Sub) and not _can_sum(own, wanted):
            return None
        inputs[value] = own
    return inputs


def _can_sum(term: QuantizedValue, result: QuantizedValue) -> bool:
    """ADD and SUB shift their terms left, and abort if the scales differ by more than that."""
    shift = 15 if result.q.dtype == I16 else 20
    return bool(2 * term.scale < 2**shift * result.scale)


def _has_fixed_range(node: Node, wanted: QuantizedValue) -> bool:
    """Whether the op's kernel takes any input, and gives just what is `wanted`."""
    if wanted.q.dtype == I16:
        return node.op in (ops.Sigmoid, ops.Tanh) and float(wanted.scale) == -1 / lowest(I16)
    zero = int(wanted.zero - lowest(wanted.q.dtype))
    return FIXED_RANGES.get(node.op) == Range(float(wanted.scale), zero)


def _own_quantization(x: Value, wanted: QuantizedValue, depth: int) -> QuantizedValue | None:
    """How x is quantized already, if that is in the `wanted` dtype."""
    for _ in range(depth):
        node = x.produced_by(ops.Reshape, ops.Unsqueeze, ops.Transpose, ops.Pad)
        if node is None or len(node.inputs) > 1:
            break
        x = node.inputs[0]
    own = dequantized(x)
    return own if own and own.is_activation and own.q.dtype == wanted.q.dtype else None


def _layer_inputs(w: Writer, layer: Node, wanted: QuantizedValue, depth: int) -> Inputs | None:
    x, y, *biases = layer.inputs
    own, weights = _own_quantization(x, wanted, depth), quantized_constant(y)
    if own and layer.op is ops.MatMul and not (weights and is_dense_layer(layer)):
        other = _own_quantization(y, wanted, depth) if wanted.q.dtype != U8 else None
        return {x: own, y: other} if other and not is_dense_layer(layer) else None
    is_wide = wanted.q.dtype == I16
    weights_dtype = I8 if is_wide else wanted.q.dtype
    if not (own and weights and weights.quantization) or weights.dtype != weights_dtype:
        return None
    scales, zeros, axis = weights.quantization
    output_axis = 0 if layer.attrs.get("transpose_y") else y.rank - 1
    # LiteRT has kernels with a scale for each channel in i8, and onert in u8.
    by_channel = U8 if w.schema is CIRCLE else I8
    if len(scales) > 1 and (weights.dtype != by_channel or axis != output_axis):
        return None
    products = np.array(scales) * own.scale
    if (weights.dtype == I8 and any(zeros)) or products.max() >= MAX_RESCALING * wanted.scale:
        return None
    if not biases:
        return None if layer.op is ops.Conv else {x: own, y: weights}
    bias = quantized_constant(biases[0])
    if bias is None or bias.dtype != I32 or bias.quantization is None:
        return None
    if is_wide and bias.data is not None:  # These kernels sum in 64 bits.
        bias.dtype, bias.data = I64, bias.data.astype(I64)
    given, offsets, _ = bias.quantization
    fits = len(given) == len(scales) and np.allclose(given, products, rtol=1e-6, atol=0)
    return {x: own, y: weights, biases[0]: bias} if fits and not any(offsets) else None


def _unknown_parameters(node: Node) -> str | None:
    is_known = dequantized(node.output) and node.output.rank <= MAX_AXES
    return None if is_known else "has no kernel for its scale and zero point"


@writes(ops.Dequantize, dtypes=EVERY_DTYPE - {U64}, unless=_unknown_parameters)
def dequantize(w: Writer, node: Node) -> None:
    (q, scale, zero), y = node.inputs, node.output
    source = stored(y) or (q if _native_source(w, y) else None)
    if source:
        w.emit("DEQUANTIZE", [source], [y])
        return
    if (own := _native_result(q.node)) and (wanted := dequantized(y)):
        _dequantize_and_rescale(w, own, wanted, y)
        return
    centred: Port = w.cast(w.tensor(q), F32)
    if zero.scalar != 0:
        centred = w.compute("SUB", [centred, zero], F32, y.shape)
    w.emit("MUL", [centred, scale], [y])


def _dequantize_and_rescale(
    w: Writer, own: QuantizedValue, wanted: QuantizedValue, y: Value
) -> None:
    """For a tensor with a scale of its own, which neither onert nor Micro can always CAST."""
    real = w.compute("DEQUANTIZE", [own.q], F32, y.shape)
    if (offset := (own.zero - wanted.zero) * own.scale).any():
        real = w.compute("ADD", [real, w.constant(offset, F32)], F32, y.shape)
    w.emit("MUL", [real, w.constant(wanted.scale / own.scale, F32)], [y])


@writes(ops.Widen, dtypes=EVERY_DTYPE - {U64})
def widen(w: Writer, node: Node) -> None:
    """Delegates take a constant behind DEQUANTIZE for a constant, but not one behind CAST."""
    (x,), y = node.inputs, node.output
    if narrow := stored(y):
        w.emit("DEQUANTIZE", [narrow], [y])
    else:
        w.emit("CAST", [x], [y], **cast_options(x.dtype, y.dtype))
