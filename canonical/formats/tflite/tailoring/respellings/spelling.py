"""The table of respellings, and the search in it. All sizes must be known."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from canonical.formats.tflite.file.model import Operator, Quantization, Tensor
from canonical.formats.tflite.file.schema import PADDINGS
from canonical.formats.tflite.tailoring.kernels import Runtime, operands
from canonical.formats.tflite.windows import by_axis
from canonical.formats.tflite.writer import cast_options
from canonical.ir import Dim, DType
from canonical.ir.types import I32, static_shape

# How often a respelling may be respelled in turn.
MAX_DEPTH = 4
IMAGE_RANK = 4

POINTWISE: dict[str, Any] = {
    "padding": PADDINGS["VALID"],
    **by_axis("stride", (1, 1)),
    **by_axis("dilation", (1, 1)),
}


class Spelling:
    """The operators that are to stand for one. A rule that declines leaves it empty."""

    def __init__(self, operator: Operator) -> None:
        self.operators: list[Operator] = []
        self._name = operator.outputs[0].name

    def emit(
        self, builtin: str, inputs: Sequence[Tensor], result: Tensor, **options: Any
    ) -> Tensor:
        self.operators.append(Operator(builtin, inputs, [result], options))
        return result

    def again(
        self,
        operator: Operator,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        **changes: Any,
    ) -> None:
        """The operator on other tensors, or with other options."""
        options = {**operator.options, **changes}
        self.operators.append(operator._replace(inputs=inputs, outputs=outputs, options=options))

    def like(self, x: Tensor, shape: Sequence[Dim] | None = None) -> Tensor:
        """A new tensor with the dtype and quantization of x."""
        tensor = Tensor(x.dtype, tuple(x.shape if shape is None else shape), self._name)
        tensor.quantization = x.quantization
        return tensor

    def retyped(self, x: Tensor, dtype: DType, quantization: Quantization | None = None) -> Tensor:
        """A new tensor with the shape of x."""
        tensor = Tensor(dtype, x.shape, self._name)
        tensor.quantization = quantization
        return tensor

    def constant(self, data: Any, dtype: DType = I32) -> Tensor:
        values = np.asarray(data, dtype)
        return Tensor(dtype, values.shape, self._name, values)

    def reshape(self, x: Tensor, result: Tensor) -> Tensor:
        if not result.rank:
            return self.emit("SQUEEZE", [x], result, squeeze_dims=array("i"))
        return self.emit("RESHAPE", [x, self.constant(result.shape)], result)

    def reshaped(self, x: Tensor, shape: Sequence[Any]) -> Tensor:
        if tuple(shape) == tuple(x.shape):
            return x
        result = self.like(x, shape)
        if x.data is None:
            return self.reshape(x, result)
        result.data = x.data.reshape(shape)
        return result

    def cast(self, x: Tensor, result: Tensor) -> Tensor:
        if x.data is not None:
            return self.constant(x.data, result.dtype)
        return self.emit("CAST", [x], result, **cast_options(x.dtype, result.dtype))


Rule: TypeAlias = Callable[[Spelling, Operator], None]
# Each rule with the builtins that it is for, or with none if it is for all.
_RULES: list[tuple[frozenset[str], Rule]] = []


def respells(builtins: str = "") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.append((frozenset(builtins.split()), rule))
        return rule

    return register


def respelled(operator: Operator, runtime: Runtime, depth: int = 0) -> list[Operator] | None:
    """The operator itself, or else the first of its spellings that the runtime can run."""
    if not runtime.lacks(operator):
        return [operator]
    is_static = all(static_shape(x.shape) is not None for x in operands(operator))
    if depth == MAX_DEPTH or not is_static or not (operator.inputs and operator.outputs):
        return None
    for builtins, rule in _RULES:
        if builtins and operator.builtin not in builtins:
            continue
        spelling = Spelling(operator)
        rule(spelling, operator)
        if runnable := _all_respelled(spelling.operators, runtime, depth + 1):
            return runnable
    return None


def _all_respelled(parts: list[Operator], runtime: Runtime, depth: int) -> list[Operator] | None:
    """It stops at the first part that has no spelling, since the search is exponential."""
    operators = []
    for part in parts:
        if (spelling := respelled(part, runtime, depth)) is None:
            return None
        operators += spelling
    return operators


def sizes(x: Tensor) -> tuple[int, ...]:
    shape = static_shape(x.shape)
    assert shape is not None
    return shape
