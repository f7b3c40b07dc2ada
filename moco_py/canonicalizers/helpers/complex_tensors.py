"""A complex tensor as two real ones, since the canonical dialect has no complex dtype."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Self

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.ir import DType, Operand, Value
from canonical.ir.types import F32, F64
from moco_py.lowering.tf_op import Bundle, TFOp
from moco_py.reader import dtypes

# The dtype of the parts of each complex type.
COMPLEX: dict[DType, DType] = {dtypes.BY_NAME["complex64"]: F32, dtypes.BY_NAME["complex128"]: F64}


class Complex(Bundle):
    """Two real tensors of one shape."""

    noun = "a complex tensor"

    def __init__(self, real: Value, imag: Value) -> None:
        self.real = real
        self.imag = imag

    def parts(self) -> Sequence[Value]:
        return self.real, self.imag

    def with_parts(self, parts: Sequence[Value]) -> Self:
        return type(self)(*parts)

    def times(
        self, other: Complex, product: Callable[[Value, Value], Value] = operator.mul
    ) -> Complex:
        return Complex(
            product(self.real, other.real) - product(self.imag, other.imag),
            product(self.real, other.imag) + product(self.imag, other.real),
        )

    def scaled(self, factor: Operand) -> Complex:
        return Complex(self.real * factor, self.imag * factor)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def shifted(self, offset: float) -> Complex:
        return Complex(self.real + offset, self.imag)

    def swapped(self) -> Complex:
        """The mirror image in the diagonal, which turns sin into sinh, and tan into tanh."""
        return Complex(self.imag, self.real)


def complex_input(op: TFOp, position: int = 0) -> Complex:
    argument = op.arguments[position]
    if not isinstance(argument, Complex):
        raise UnsupportedError(f"needs a complex tensor, not {op.input(position).type}")
    return argument


def _scaled_down(b: Builder, z: Complex) -> tuple[Complex, Value]:
    """z divided by its larger part, so that squaring it is safe, and that divisor."""
    larger = b.maximum(b.emit(ops.Abs, z.real), b.emit(ops.Abs, z.imag))
    divisor = b.select(b.less(0, larger) & b.less(larger, math.inf), larger, 1)
    return Complex(z.real / divisor, z.imag / divisor), divisor


def magnitude(b: Builder, z: Complex) -> Value:
    unit, divisor = _scaled_down(b, z)
    return b.emit(ops.Sqrt, unit.real * unit.real + unit.imag * unit.imag) * divisor


def reciprocal(b: Builder, z: Complex) -> Complex:
    unit, divisor = _scaled_down(b, z)
    squared_norm = unit.real * unit.real + unit.imag * unit.imag
    return unit.conjugate().scaled(1 / squared_norm / divisor)


def is_zero(b: Builder, z: Complex) -> Value:
    return b.equal(z.real, 0) & b.equal(z.imag, 0)


def zero_where(b: Builder, condition: Value, z: Complex) -> Complex:
    return Complex(b.select(condition, 0, z.real), b.select(condition, 0, z.imag))
