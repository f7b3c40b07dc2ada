"""For runtimes whose DEQUANTIZE reads the first scale alone, and ignores the others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from canonical.formats.tflite.file.model import Operator, Quantization, Subgraph, Tensor
from canonical.ir.types import F32


def with_single_scales(subgraph: Subgraph) -> Subgraph:
    """A constant with a scale for each channel is dequantized by 1, and then scaled in floats."""
    return subgraph._replace(operators=[new for old in subgraph.operators for new in _split(old)])


def _split(operator: Operator) -> list[Operator]:
    q = operator.inputs[0] if operator.builtin == "DEQUANTIZE" else None
    if q is None or q.quantization is None or len(q.quantization.scales) == 1:
        return [operator]
    (y,), (scales, zero_points, axis) = operator.outputs, q.quantization

    def by_channel(numbers: Sequence[float]) -> Tensor:
        data = np.array(numbers, F32).reshape(-1, *[1] * (q.rank - axis - 1))
        return Tensor(F32, data.shape, y.name, data)

    shares_zero = len(set(zero_points)) == 1
    unscaled, floats = Tensor(q.dtype, q.shape, q.name, q.data), Tensor(F32, y.shape, y.name)
    unscaled.quantization = Quantization([1.0], [zero_points[0] if shares_zero else 0])
    operators = [Operator("DEQUANTIZE", [unscaled], [floats], {})]
    if not shares_zero:
        shifted, floats = floats, Tensor(F32, y.shape, y.name)
        operators.append(Operator("SUB", [shifted, by_channel(zero_points)], [floats], {}))
    return [*operators, Operator("MUL", [floats, by_channel(scales)], [y], {})]
