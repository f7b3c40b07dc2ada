"""Arithmetic, logic and comparison. Inputs share one dtype and broadcast as in NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from canonical.errors import RunError, require
from canonical.ir import Array, Dim, DType, Op, OpKind, TensorType, Trait, Value
from canonical.ir.dims import may_wrap
from canonical.ir.types import (
    ANY,
    BITS,
    BOOL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    NUMBERS_AND_BOOL,
    STRING,
    broadcast_shapes,
)
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import common_dtype


class Unary(Op, abstract=True):
    traits = (Trait.ELEMENTWISE,)
    kinds: ClassVar[str] = FLOATS
    result: ClassVar[DType | None] = None

    @classmethod
    def infer(cls, x: Value) -> TensorType:
        dtype = common_dtype(cls.kinds, x)
        return TensorType(dtype if cls.result is None else cls.result, x.shape)


class Binary(Op, abstract=True):
    traits: ClassVar[tuple[Trait, ...]] = (Trait.ELEMENTWISE,)
    kinds: ClassVar[str] = NUMBERS
    result: ClassVar[DType | None] = None

    @classmethod
    def infer(cls, x: Value, y: Value) -> TensorType:
        dtype = common_dtype(cls.kinds, x, y)
        shape = broadcast_shapes(x.shape, y.shape)
        return TensorType(dtype if cls.result is None else cls.result, shape)


def _define(base: OpKind, name: str, run: Callable[..., Any], doc: str, **fields: Any) -> OpKind:
    """Makes the class of an op that needs only a NumPy function and a docstring."""
    fields |= {"run": staticmethod(run), "__doc__": doc, "__module__": __name__}
    return type(name, (base,), fields)


def _on_dims(function: Callable[..., Dim | None], arity: int = 2) -> Any:
    """An op's `track`, from a function of sizes. An unknown element gives an unknown one."""

    def element(*dims: Dim | None) -> Dim | None:
        return None if None in dims else function(*dims)

    return np.frompyfunc(element, arity, 1)


def _by_constant(function: Callable[[Any, int], Dim]) -> Any:
    """The `track` of a division: only by a constant, and only of what cannot have overflowed."""

    def element(x: Dim, y: Dim) -> Dim | None:
        return function(x, y) if isinstance(y, int) and y and not may_wrap(x) else None

    return _on_dims(element)


def _on_integers(function: Callable[[int, int], int]) -> Any:
    return _on_dims(lambda x, y: function(x, y) if type(x) is type(y) is int else None)


def _from_math(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """A kernel from a function of Python's math module that NumPy lacks."""

    def run(x: Array) -> Array:
        results = map(function, x.ravel().tolist())
        return np.fromiter(results, float, x.size).reshape(x.shape)

    return run


def _divisor(y: Array) -> Array:
    if y.dtype.kind != "f" and not y.all():
        raise RunError("integer division by zero")
    return y


def _divide(x: Array, y: Array) -> Any:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, _divisor(y))) // y


def _floor_divide(x: Array, y: Array) -> Any:
    return np.floor(x / y) if x.dtype.kind == "f" else x // _divisor(y)


_EITHER_WAY = (Trait.ELEMENTWISE, Trait.COMMUTATIVE)

Abs = _define(Unary, "Abs", np.abs, "The absolute value of x.", kinds=NUMBERS)
Neg = _define(Unary, "Neg", np.negative, "−x.", kinds=NUMBERS, track=_on_dims(operator.neg, 1))
Sign = _define(Unary, "Sign", np.sign, "−1, 0 or 1; NaN stays NaN.", kinds=NUMBERS)
Floor = _define(Unary, "Floor", np.floor, "Rounds down.")
Ceil = _define(Unary, "Ceil", np.ceil, "Rounds up.")
Round = _define(Unary, "Round", np.rint, "Rounds to nearest, and halves to even.")
Sqrt = _define(Unary, "Sqrt", np.sqrt, "√x.")
Exp = _define(Unary, "Exp", np.exp, "eˣ.")
Log = _define(Unary, "Log", np.log, "The natural logarithm.")
Sin = _define(Unary, "Sin", np.sin, "The sine.")
Cos = _define(Unary, "Cos", np.cos, "The cosine.")
Tanh = _define(Unary, "Tanh", np.tanh, "The hyperbolic tangent.")
Erf = _define(Unary, "Erf", _from_math(math.erf), "The error function.")
Not = _define(Unary, "Not", np.invert, "Logical on bool, bitwise on integers.", kinds=BITS)

Add = _define(Binary, "Add", np.add, "x + y.", traits=_EITHER_WAY, track=_on_dims(operator.add))
Sub = _define(Binary, "Sub", np.subtract, "x − y.", track=_on_dims(operator.sub))
Mul = _define(Binary, "Mul", np.multiply, "x·y.", traits=_EITHER_WAY, track=_on_dims(operator.mul))
Div = _define(Binary, "Div", _divide, "x/y; integers round toward zero.")
FloorDiv = _define(
    Binary, "FloorDiv", _floor_divide, "⌊x/y⌋.", track=_by_constant(operator.floordiv)
)
FloorMod = _define(
    Binary,
    "FloorMod",
    lambda x, y: np.mod(x, _divisor(y)),
    "The remainder, with the sign of y.",
    track=_by_constant(operator.mod),
)
Rem = _define(
    Binary, "Rem", lambda x, y: np.fmod(x, _divisor(y)), "The remainder, with the sign of x."
)
Pow = _define(Binary, "Pow", np.power, "xʸ.")
Maximum = _define(
    Binary,
    "Maximum",
    np.maximum,
    "The larger of x and y.",
    traits=_EITHER_WAY,
    track=_on_integers(max),
)
Minimum = _define(
    Binary,
    "Minimum",
    np.minimum,
    "The smaller of x and y.",
    traits=_EITHER_WAY,
    track=_on_integers(min),
)
Atan2 = _define(
    Binary, "Atan2", np.arctan2, "The angle whose tangent is x/y, from −π to π.", kinds=FLOATS
)

_LOGIC = {"kinds": BITS, "traits": _EITHER_WAY}
And = _define(Binary, "And", np.bitwise_and, "Logical on bool, bitwise on integers.", **_LOGIC)
Or = _define(Binary, "Or", np.bitwise_or, "Logical on bool, bitwise on integers.", **_LOGIC)
Xor = _define(Binary, "Xor", np.bitwise_xor, "Logical on bool, bitwise on integers.", **_LOGIC)

_EQUALITY = {"kinds": ANY, "traits": _EITHER_WAY, "result": BOOL}
Equal = _define(Binary, "Equal", np.equal, "x = y.", **_EQUALITY)
NotEqual = _define(Binary, "NotEqual", np.not_equal, "x ≠ y.", **_EQUALITY)
Less = _define(Binary, "Less", np.less, "x < y.", result=BOOL)
LessEqual = _define(Binary, "LessEqual", np.less_equal, "x ≤ y.", result=BOOL)


class Rsqrt(Unary):
    """1/√x."""

    @staticmethod
    def run(x: Array) -> Any:
        return 1 / np.sqrt(x)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        return 1 / b.emit(Sqrt, x)


class Erfc(Unary):
    """1 − erf(x), accurate in the far tail too."""

    run = staticmethod(_from_math(math.erfc))

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        """For a large x, 1 − erf(x) loses its digits, so Laplace's continued fraction is used."""
        threshold, depth = (2.5, 18) if x.dtype.itemsize == 8 else (1.5, 8)
        far = b.minimum(b.maximum(x, threshold), 30)
        square = far * far
        fraction = square + (2 * depth + 0.5)
        for k in range(depth, 0, -1):
            fraction = square + (2 * k - 1.5) - k * (k - 0.5) / fraction
        tail = far / math.sqrt(math.pi) / fraction * b.emit(Exp, -square)
        return b.select(b.less(threshold, x), tail, 1 - b.emit(Erf, x))


class Select(Op):
    """x where the condition holds, and y elsewhere. All three broadcast."""

    traits = (Trait.ELEMENTWISE,)
    run = staticmethod(np.where)

    @staticmethod
    def infer(condition: Value, x: Value, y: Value) -> TensorType:
        require(condition.dtype == BOOL, "the condition must be bool")
        shape = broadcast_shapes(broadcast_shapes(x.shape, y.shape), condition.shape)
        return TensorType(common_dtype(ANY, x, y), shape)


class Cast(Op):
    """Converts as C does: floats are truncated, integers wrap, and any non-zero value is true."""

    traits: ClassVar[tuple[Trait, ...]] = (Trait.ELEMENTWISE,)

    @staticmethod
    def infer(x: Value, *, dtype: DType) -> TensorType:
        common_dtype(NUMBERS_AND_BOOL, x)
        require(
            dtype.kind in NUMBERS_AND_BOOL,
            f"cannot cast to {'string' if dtype == STRING else dtype}",
        )
        return TensorType(dtype, x.shape)

    @staticmethod
    def run(x: Array, *, dtype: DType) -> Array:
        if x.dtype.kind == "f" and dtype.kind in INTEGERS and dtype.itemsize < 4:
            x = x.astype(np.int32)  # NumPy leaves the wrapping of narrow integers undefined.
        return x.astype(dtype)

    @staticmethod
    def track(x: Array, *, dtype: DType) -> Array:
        return x
