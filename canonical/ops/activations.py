"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from canonical.errors import require
from canonical.ir import Array, Op, TensorType, Trait, Value
from canonical.ir.types import FLOATS, NUMBERS
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import check_axes, check_within, common_dtype, widened
from canonical.ops.elementwise import Abs, Erf, Erfc, Exp, Log, Tanh, Unary
from canonical.ops.reductions import ReduceMax, ReduceSum

GELU_CUBIC = 0.044715


class Relu(Unary):
    """max(x, 0)."""

    kinds = NUMBERS

    @staticmethod
    def run(x: Array) -> Any:
        return np.maximum(x, 0)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        return b.maximum(x, 0)


class Sigmoid(Unary):
    """σ(x) = 1/(1 + e⁻ˣ)."""

    @staticmethod
    def run(x: Array) -> Any:
        return 1 / (1 + np.exp(-widened(x)))

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        return 1 / (1 + b.emit(Exp, -x))


class Activation(Op, abstract=True):
    traits = (Trait.ELEMENTWISE,)
    expanded_by = "ExpandActivations"


class Clamp(Activation):
    """min(max(x, low), high). Relu6 is a Clamp from 0 to 6."""

    @staticmethod
    def infer(x: Value, *, low: float, high: float) -> TensorType:
        require(low <= high, "low must not exceed high")
        return TensorType(common_dtype(NUMBERS, x), x.shape)

    @staticmethod
    def run(x: Array, *, low: float, high: float) -> Any:
        return np.clip(x, x.dtype.type(low), x.dtype.type(high))

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, low: float, high: float) -> Value:
        return b.minimum(b.maximum(x, low), high)


class LeakyRelu(Activation):
    """x where it is positive, and alpha·x elsewhere."""

    @staticmethod
    def infer(x: Value, *, alpha: float) -> TensorType:
        return TensorType(common_dtype(FLOATS, x), x.shape)

    @staticmethod
    def run(x: Array, *, alpha: float) -> Array:
        return np.where(x > 0, x, x * alpha)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, alpha: float) -> Value:
        return b.select(b.less(0, x), x, x * alpha)


class PRelu(Activation):
    """LeakyRelu with a tensor of slopes, which must broadcast to the shape of x."""

    @staticmethod
    def infer(x: Value, slope: Value) -> TensorType:
        check_within(x, "the slope", slope)
        return TensorType(common_dtype(FLOATS, x, slope), x.shape)

    @staticmethod
    def run(x: Array, slope: Array) -> Array:
        return np.where(x > 0, x, x * slope)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, slope: Value) -> Value:
        return b.select(b.less(0, x), x, x * slope)


class Elu(Unary):
    """x where it is positive, and eˣ − 1 elsewhere."""

    expanded_by = "ExpandActivations"

    @staticmethod
    def run(x: Array) -> Array:
        return np.where(x > 0, x, np.expm1(x))

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        return b.select(b.less(0, x), x, b.emit(Exp, x) - 1)


class Softplus(Unary):
    """ln(1 + eˣ), without overflow."""

    expanded_by = "ExpandActivations"

    @staticmethod
    def run(x: Array) -> Any:
        return np.logaddexp(widened(x), 0)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        return b.emit(Relu, x) + b.log1p(b.emit(Exp, -b.emit(Abs, x)))


class Softsign(Unary):
    """x/(1 + abs x)."""

    expanded_by = "ExpandActivations"

    @staticmethod
    def run(x: Array) -> Any:
        return x / (1 + np.abs(x))

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        return x / (b.emit(Abs, x) + 1)


class HardSigmoid(Activation):
    """slope·x + ½, clamped to [0, 1]."""

    @staticmethod
    def infer(x: Value, *, slope: float) -> TensorType:
        return TensorType(common_dtype(FLOATS, x), x.shape)

    @staticmethod
    def run(x: Array, *, slope: float) -> Any:
        return np.clip(x * slope + 0.5, 0, 1)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, slope: float) -> Value:
        return b.emit(Clamp, x * slope + 0.5, low=0.0, high=1.0)


class HardSwish(Unary):
    """x·HardSigmoid(x), with slope 1/6."""

    expanded_by = "ExpandActivations"

    @staticmethod
    def run(x: Array) -> Any:
        return x * HardSigmoid.run(x, slope=1 / 6)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        return x * b.emit(HardSigmoid, x, slope=1 / 6)


class Swish(Activation):
    """x·σ(beta·x)."""

    @staticmethod
    def infer(x: Value, *, beta: float) -> TensorType:
        return TensorType(common_dtype(FLOATS, x), x.shape)

    @staticmethod
    def run(x: Array, *, beta: float) -> Any:
        return x * Sigmoid.run(x * beta)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, beta: float) -> Value:
        return x * b.emit(Sigmoid, x if beta == 1 else x * beta)


class Mish(Unary):
    """x·tanh(Softplus(x))."""

    expanded_by = "ExpandActivations"

    @staticmethod
    def run(x: Array) -> Any:
        return x * np.tanh(Softplus.run(x))

    @staticmethod
    def expand(b: AbstractBuilder, x: Value) -> Value:
        # tanh(Softplus(x)) is n/(n + 2) with n = eˣ(eˣ + 2). It rounds to 1 beyond `limit`, and
        # stopping x there keeps n from overflowing.
        limit = -math.log(np.finfo(x.dtype).eps / 4) / 2
        power = b.emit(Exp, b.minimum(x, limit))
        n = power * (power + 2)
        return x * (n / (n + 2))


class Gelu(Activation):
    """½x(1 + erf(x/√2)), or if approximate ½x(1 + tanh(√(2/π)(x + 0.044715x³)))."""

    @staticmethod
    def infer(x: Value, *, approximate: bool) -> TensorType:
        return TensorType(common_dtype(FLOATS, x), x.shape)

    @staticmethod
    def run(x: Array, *, approximate: bool) -> Any:
        x = widened(x)
        if approximate:
            return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + GELU_CUBIC * x * x * x)))
        return x / 2 * Erfc.run(np.asarray(-x / math.sqrt(2)))

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, approximate: bool) -> Value:
        if approximate:
            step = b.emit(Tanh, (x + x * x * x * GELU_CUBIC) * math.sqrt(2 / math.pi))
        else:
            step = b.emit(Erf, x / math.sqrt(2))
        return x * ((step + 1) * 0.5)


class Softmax(Op):
    """eˣ/Σeˣ along one axis."""

    expanded_by = "ExpandSoftmax"

    @staticmethod
    def infer(x: Value, *, axis: int) -> TensorType:
        check_axes([axis], x.rank)
        return TensorType(common_dtype(FLOATS, x), x.shape)

    @staticmethod
    def run(x: Array, *, axis: int) -> Any:
        powers = np.exp(widened(x) - x.max(axis, keepdims=True, initial=-np.inf))
        return powers / ReduceSum.run(powers, axes=(axis,), keep_dims=True)

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, axis: int) -> Value:
        powers = b.emit(Exp, x - b.reduce(ReduceMax, x, [axis], keep_dims=True))
        return powers / b.reduce(ReduceSum, powers, [axis], keep_dims=True)


class LogSoftmax(Op):
    """x − ln Σeˣ along one axis."""

    expanded_by = "ExpandSoftmax"
    infer = staticmethod(Softmax.infer)

    @staticmethod
    def run(x: Array, *, axis: int) -> Any:
        shifted = widened(x) - x.max(axis, keepdims=True, initial=-np.inf)
        return shifted - np.log(ReduceSum.run(np.exp(shifted), axes=(axis,), keep_dims=True))

    @staticmethod
    def expand(b: AbstractBuilder, x: Value, *, axis: int) -> Value:
        shifted = x - b.reduce(ReduceMax, x, [axis], keep_dims=True)
        total = b.reduce(ReduceSum, b.emit(Exp, shifted), [axis], keep_dims=True)
        return shifted - b.emit(Log, total)
