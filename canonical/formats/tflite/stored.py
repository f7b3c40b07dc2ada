"""Tensors that stand for floats: quantized values, and constants in half precision."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.analysis.quantization import QuantizedValue, dequantized, varying_axes
from canonical.formats.tflite.file.model import Quantization, Tensor
from canonical.ir import Array, Value
from canonical.ir.types import F16, F32


def quantization_of(source: QuantizedValue, rank: int) -> Quantization | None:
    """None unless the zero point is whole, and the parameters vary along one axis at most."""
    axes = varying_axes(rank, source.scale, source.zero)
    if len(axes) > 1 or not source.is_integral:
        return None
    scales, zeros = np.broadcast_arrays(source.scale.astype(F32), source.zero.astype(int))
    return Quantization(scales.ravel().tolist(), zeros.ravel().tolist(), min(axes, default=0))


def have_equal_quantization(x: QuantizedValue, y: QuantizedValue) -> bool:
    """To the last digit, as the kernels that only copy elements require."""
    return x.has_parameters_of(y) and np.array_equal(x.scale.astype(F32), y.scale.astype(F32))


def quantized_constant(x: Value) -> Tensor | None:
    """The integers behind a dequantized constant, which may have gained leading axes since."""
    source = dequantized(_before_unit_axis(x))
    shape = x.static_shape
    if source is None or source.q.data is None or shape is None:
        return None
    tensor = Tensor(source.q.dtype, shape, x.node.name if x.node else "")
    tensor.data = source.q.data.reshape(shape)
    tensor.quantization = quantization_of(source, x.rank)
    return tensor if tensor.quantization else None


def stored(x: Value) -> Tensor | None:
    """The narrow constant from which DEQUANTIZE gives x."""
    widening = _before_unit_axis(x).produced_by(ops.Widen)
    data = widening.inputs[0].data if widening else None
    if widening and data is not None and (data.dtype, x.dtype) == (F16, F32):
        return Tensor(F16, x.shape, widening.name, data.reshape(x.static_shape or ()))
    constant = quantized_constant(x)
    return constant if constant and constant.dtype.itemsize == 1 else None


def real_values(constant: Tensor) -> Array:
    """The floats that a quantized or half-precision constant stands for."""
    assert constant.data is not None
    floats = constant.data.astype(F32)
    if constant.quantization is None:
        return floats
    scales, zeros, axis = constant.quantization
    shape = [-1, *[1] * (constant.rank - axis - 1)] if len(scales) > 1 else []
    zero, scale = (np.array(numbers, F32).reshape(shape) for numbers in (zeros, scales))
    return np.asarray((floats - zero) * scale)


def transposed_constant(tensor: Tensor, perm: Sequence[int]) -> Tensor:
    assert tensor.data is not None
    data = tensor.data.transpose(perm)
    result = Tensor(tensor.dtype, data.shape, tensor.name, data)
    if (quantization := tensor.quantization) and len(quantization.scales) > 1:
        quantization = quantization._replace(axis=list(perm).index(quantization.axis))
    result.quantization = quantization
    return result


def _before_unit_axis(x: Value) -> Value:
    """A 1-D convolution's filter gains an axis when it is legalized."""
    reshape = x.produced_by(ops.Reshape)
    return reshape.inputs[0] if reshape and x.shape == (1, *reshape.inputs[0].shape) else x
