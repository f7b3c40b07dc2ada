"""Roots, powers, logarithms and trigonometric functions of complex tensors.

Each gives the principal value. On a branch cut the sign of a zero picks the side, as in C.
"""

from __future__ import annotations

from collections.abc import Callable

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Value
from moco_py.canonicalizers.helpers.complex_tensors import (
    COMPLEX,
    Complex,
    complex_input,
    is_zero,
    magnitude,
    reciprocal,
    zero_where,
)
from moco_py.canonicalizers.math import transcendental as real
from moco_py.lowering.table import variant
from moco_py.lowering.tf_op import TFOp

Formula = Callable[..., Complex]


def complex_formula(*names: str) -> Callable[[Formula], Formula]:
    """Registers a function whose arguments, after the builder, are complex tensors."""

    def register(function: Formula) -> Formula:
        @variant(COMPLEX, *names)
        def build(b: Builder, op: TFOp) -> Complex:
            return function(b, *(complex_input(op, place) for place in range(len(op.arguments))))

        return function

    return register


def _side(b: Builder, x: Value) -> Value:
    """−1 or 1. The reciprocal tells −0 from 0."""
    return b.select(b.less(x + 1 / x, 0), b.const(-1, x.dtype), 1)


def _direction(b: Builder, angle: Value) -> Complex:
    return Complex(b.emit(ops.Cos, angle), b.emit(ops.Sin, angle))


# Roots, powers and logarithms


def _upper_root(b: Builder, x: Value, height: Value) -> Complex:
    """√(x + i·height) for height ≥ 0. The smaller part comes from the larger: nothing cancels."""
    larger = b.emit(ops.Sqrt, b.emit(ops.Abs, x) * 0.5 + magnitude(b, Complex(x, height)) * 0.5)
    smaller = b.select(b.equal(larger, 0), 0, height * 0.5 / larger)
    is_left = b.less(x, 0)
    return Complex(b.select(is_left, smaller, larger), b.select(is_left, larger, smaller))


@complex_formula("Sqrt")
def sqrt(b: Builder, z: Complex) -> Complex:
    root = _upper_root(b, z.real, b.emit(ops.Abs, z.imag))
    return Complex(root.real, root.imag * _side(b, z.imag))


@complex_formula("Rsqrt")
def rsqrt(b: Builder, z: Complex) -> Complex:
    """Here TensorFlow takes −0 for 0."""
    root = _upper_root(b, z.real, b.emit(ops.Abs, z.imag))
    return reciprocal(b, Complex(root.real, b.select(b.less(z.imag, 0), -root.imag, root.imag)))


@complex_formula("Exp")
def exp(b: Builder, z: Complex) -> Complex:
    return _direction(b, z.imag).scaled(b.emit(ops.Exp, z.real))


@complex_formula("Expm1")
def expm1(b: Builder, z: Complex) -> Complex:
    """cos y − 1 is written as −2·sin²(y/2), which keeps its digits near 0."""
    half_sine = b.emit(ops.Sin, z.imag * 0.5)
    grown = real.expm1(b, z.real) * b.emit(ops.Cos, z.imag)
    return Complex(grown - half_sine * half_sine * 2, exp(b, z).imag)


@complex_formula("Log")
def log(b: Builder, z: Complex) -> Complex:
    return Complex(b.emit(ops.Log, magnitude(b, z)), b.emit(ops.Atan2, z.imag, z.real))


@complex_formula("Log1p")
def log1p(b: Builder, z: Complex) -> Complex:
    plain = log(b, z.shifted(1))
    excess = z.real * (z.real + 2) + z.imag * z.imag  # |1 + z|² − 1
    is_small = b.less(b.emit(ops.Abs, excess), 0.5)
    return Complex(b.select(is_small, b.log1p(excess) * 0.5, plain.real), plain.imag)


@complex_formula("Xlogy")
def x_log_y(b: Builder, x: Complex, y: Complex) -> Complex:
    return zero_where(b, is_zero(b, x), x.times(log(b, y)))


@complex_formula("Xlog1py")
def x_log1p_y(b: Builder, x: Complex, y: Complex) -> Complex:
    return zero_where(b, is_zero(b, x), x.times(log1p(b, y)))


@complex_formula("Pow")
def power(b: Builder, base: Complex, exponent: Complex) -> Complex:
    vanishes = is_zero(b, base) & b.less(0, exponent.real)
    return zero_where(b, vanishes, exp(b, exponent.times(log(b, base))))


@complex_formula("Sigmoid")
def sigmoid(b: Builder, z: Complex) -> Complex:
    """1/(1 + e⁻ᶻ) on the right, and eᶻ/(1 + eᶻ) on the left, so that neither overflows."""
    side = _side(b, z.real)
    small, is_left = exp(b, z.scaled(-side)), b.less(side, 0)
    above = Complex(b.select(is_left, small.real, 1), b.select(is_left, small.imag, 0))
    return above.times(reciprocal(b, small.shifted(1)))


# Hyperbolic and trigonometric functions


@complex_formula("Sinh")
def sinh(b: Builder, z: Complex) -> Complex:
    turn = _direction(b, z.imag)
    return Complex(real.sinh(b, z.real) * turn.real, real.cosh(b, z.real) * turn.imag)


@complex_formula("Cosh")
def cosh(b: Builder, z: Complex) -> Complex:
    turn = _direction(b, z.imag)
    return Complex(real.cosh(b, z.real) * turn.real, real.sinh(b, z.real) * turn.imag)


@complex_formula("Tanh")
def tanh(b: Builder, z: Complex) -> Complex:
    """sinh z / cosh z, with both sides of the fraction divided by cosh² x, which may overflow."""
    turn, level, secant = _direction(b, z.imag), b.emit(ops.Tanh, z.real), 1 / real.cosh(b, z.real)
    damped = turn.scaled(secant)
    below = level * level + damped.real * damped.real
    return Complex(level / below, damped.real * damped.imag / below)


@complex_formula("Sin")
def sin(b: Builder, z: Complex) -> Complex:
    return sinh(b, z.swapped()).swapped()


@complex_formula("Cos")
def cos(b: Builder, z: Complex) -> Complex:
    return cosh(b, z.swapped()).conjugate()


@complex_formula("Tan")
def tan(b: Builder, z: Complex) -> Complex:
    return tanh(b, z.swapped()).swapped()


# Their inverses, in Kahan's forms


def _roots_to_branch_points(b: Builder, z: Complex) -> tuple[Complex, Complex, Value]:
    """√(1 − z) and √(1 + z), both mirrored into the upper half-plane, and |Im asin z|."""
    height = b.emit(ops.Abs, z.imag)
    right, left = _upper_root(b, 1 - z.real, height), _upper_root(b, 1 + z.real, height)
    return right, left, real.asinh(b, right.times(left).imag)


@complex_formula("Asin")
def asin(b: Builder, z: Complex) -> Complex:
    right, left, rise = _roots_to_branch_points(b, z)
    angle = b.emit(ops.Atan2, z.real, right.conjugate().times(left).real)
    return Complex(angle, rise * _side(b, z.imag))


@complex_formula("Acos")
def acos(b: Builder, z: Complex) -> Complex:
    right, left, rise = _roots_to_branch_points(b, z)
    return Complex(b.emit(ops.Atan2, right.real, left.real) * 2, -rise * _side(b, z.imag))


@complex_formula("Asinh")
def asinh(b: Builder, z: Complex) -> Complex:
    return asin(b, z.swapped()).swapped()


@complex_formula("Acosh")
def acosh(b: Builder, z: Complex) -> Complex:
    return acos(b, z).conjugate().swapped().scaled(_side(b, z.imag))


@complex_formula("Atanh")
def atanh(b: Builder, z: Complex) -> Complex:
    x, y = b.emit(ops.Abs, z.real), z.imag
    distance = magnitude(b, Complex(1 - x, y))
    size = b.log1p(x * 4 / distance / distance) * 0.25
    angle = b.emit(ops.Atan2, y * 2, (1 - x) * (1 + x) - y * y) * 0.5
    return Complex(size * _side(b, z.real), angle)


@complex_formula("Atan")
def atan(b: Builder, z: Complex) -> Complex:
    return atanh(b, z.swapped()).swapped()


# Gradients, from a function's result y. The first three conjugate the derivative.


@complex_formula("ReciprocalGrad", "InvGrad")
def reciprocal_gradient(b: Builder, y: Complex, gradient: Complex) -> Complex:
    return gradient.times(y.times(y).scaled(-1).conjugate())


@complex_formula("SqrtGrad")
def sqrt_gradient(b: Builder, y: Complex, gradient: Complex) -> Complex:
    return gradient.times(reciprocal(b, y).scaled(0.5).conjugate())


@complex_formula("RsqrtGrad")
def rsqrt_gradient(b: Builder, y: Complex, gradient: Complex) -> Complex:
    return gradient.times(y.times(y).times(y).scaled(-0.5).conjugate())


@complex_formula("SigmoidGrad")
def sigmoid_gradient(b: Builder, y: Complex, gradient: Complex) -> Complex:
    return gradient.times(y.times(y.scaled(-1).shifted(1)))


@complex_formula("TanhGrad")
def tanh_gradient(b: Builder, y: Complex, gradient: Complex) -> Complex:
    return gradient.times(y.times(y).scaled(-1).shifted(1))
