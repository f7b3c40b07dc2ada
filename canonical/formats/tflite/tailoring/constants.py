"""Operators that only unpack constants, such as the DEQUANTIZE of weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from canonical.formats.tflite.file.model import Operator, Subgraph
from canonical.formats.tflite.stored import real_values
from canonical.formats.tflite.tailoring.kernels import Runtime, is_constant, operands
from canonical.ir import Array

# Each takes the data of the inputs. The result is then cast to the dtype of the output.
_EVALUATORS: dict[str, Callable[..., Array]] = {
    "BROADCAST_TO": np.broadcast_to,
    "CAST": np.asarray,
    "MUL": np.multiply,
    "RESHAPE": np.reshape,
    "SUB": np.subtract,
    "TRANSPOSE": np.transpose,
}


def fold(subgraph: Subgraph) -> tuple[list[Operator], list[Operator]]:
    """Gives each such result its data. Returns the operators that did so, and the others."""
    folded, others = [], []
    for operator in subgraph.operators:
        if _is_foldable(operator) and operator.outputs[0] not in subgraph.outputs:
            (result,) = operator.outputs
            result.data = np.asarray(_evaluated(operator), result.dtype)
            folded.append(operator)
        else:
            others.append(operator)
    return folded, others


def _is_foldable(operator: Operator) -> bool:
    if operator.builtin not in (*_EVALUATORS, "DEQUANTIZE") or operator.options.get("activation"):
        return False
    return all(map(is_constant, operator.inputs)) and not operator.outputs[0].quantization


def _evaluated(operator: Operator) -> Array:
    if operator.builtin == "DEQUANTIZE":
        return real_values(operands(operator)[0])
    return _EVALUATORS[operator.builtin](*[x.data for x in operands(operator)])


def unfold(
    folded: Sequence[Operator], others: Sequence[Operator], runtime: Runtime
) -> list[Operator]:
    """Puts back the folded operators that the runtime has, since they keep the file small."""
    read = {x for operator in others for x in operator.inputs}
    restored = []
    for operator in reversed(folded):
        if operator.outputs[0] in read and not runtime.lacks(operator):
            operator.outputs[0].data = None
            read.update(operator.inputs)
            restored.append(operator)
    return [*reversed(restored), *others]
