"""Making and taking apart complex tensors, and their arithmetic."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Value
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.complex_tensors import (
    COMPLEX,
    Complex,
    complex_input,
    is_zero,
    magnitude,
    reciprocal,
    zero_where,
)
from moco_py.lowering.table import canonicalizer, variant
from moco_py.lowering.tf_op import TFOp


@canonicalizer("Complex")
def make_complex(b: Builder, op: TFOp) -> Complex:
    real, imag = op.inputs
    if real.shape == imag.shape:
        return Complex(real, imag)
    sizes = b.sizes(real + imag)
    return Complex(b.broadcast(real, sizes), b.broadcast(imag, sizes))


@canonicalizer("Real")
def real_part(b: Builder, op: TFOp) -> Value:
    return complex_input(op).real


@canonicalizer("Imag")
def imaginary_part(b: Builder, op: TFOp) -> Value:
    return complex_input(op).imag


@canonicalizer("ComplexAbs")
def complex_abs(b: Builder, op: TFOp) -> Value:
    return magnitude(b, complex_input(op))


@canonicalizer("Angle")
def angle(b: Builder, op: TFOp) -> Value:
    z = complex_input(op)
    return b.emit(ops.Atan2, z.imag, z.real)


@canonicalizer("Conj")
def conjugate(b: Builder, op: TFOp) -> Complex:
    return complex_input(op).conjugate()


@canonicalizer("ConjugateTranspose")
def conjugate_transpose(b: Builder, op: TFOp) -> Value | Complex:
    z, perm = op.arguments[0], op.numbers(1)
    if not isinstance(z, Complex):
        return b.transpose(op.input(0), perm)
    return Complex(b.transpose(z.real, perm), -b.transpose(z.imag, perm))


@variant(COMPLEX, "Mul", "Square")
def multiply(b: Builder, op: TFOp) -> Complex:
    return complex_input(op, 0).times(complex_input(op, -1))


@variant(COMPLEX, "RealDiv", "Div")
def divide(b: Builder, op: TFOp) -> Complex:
    return complex_input(op, 0).times(reciprocal(b, complex_input(op, 1)))


@variant(COMPLEX, "Reciprocal", "Inv")
def invert(b: Builder, op: TFOp) -> Complex:
    return reciprocal(b, complex_input(op))


@variant(COMPLEX, "MulNoNan")
def multiply_or_zero(b: Builder, op: TFOp) -> Complex:
    return zero_where(b, is_zero(b, complex_input(op, 1)), multiply(b, op))


@variant(COMPLEX, "DivNoNan")
def divide_or_zero(b: Builder, op: TFOp) -> Complex:
    return zero_where(b, is_zero(b, complex_input(op, 1)), divide(b, op))


@variant(COMPLEX, "Xdivy")
def zero_or_divide(b: Builder, op: TFOp) -> Complex:
    return zero_where(b, is_zero(b, complex_input(op, 0)), divide(b, op))


@variant(COMPLEX, "SquaredDifference")
def squared_difference(b: Builder, op: TFOp) -> Complex:
    """TensorFlow conjugates one factor, so the result has no imaginary part."""
    x, y = complex_input(op, 0), complex_input(op, 1)
    difference = Complex(x.real - y.real, x.imag - y.imag)
    square = difference.times(difference.conjugate()).real
    return Complex(square, b.full(b.sizes(square), 0, square.dtype))


@variant(COMPLEX, "Sign")
def sign(b: Builder, op: TFOp) -> Complex:
    z = complex_input(op)
    size = magnitude(b, z)
    return zero_where(b, is_zero(b, z), Complex(z.real / size, z.imag / size))


@variant(COMPLEX, "OnesLike")
def ones_like(b: Builder, op: TFOp) -> Complex:
    x = complex_input(op).real
    return Complex(b.full(b.sizes(x), 1, x.dtype), b.full(b.sizes(x), 0, x.dtype))


@variant(COMPLEX, "Equal", "NotEqual")
def compare(b: Builder, op: TFOp) -> Value:
    x, y = complex_input(op, 0), complex_input(op, 1)
    same = b.equal(x.real, y.real) & b.equal(x.imag, y.imag)
    return same if op.type == "Equal" else ~same


@variant(COMPLEX, "MatMul", "BatchMatMul", "BatchMatMulV2")
def matmul(b: Builder, op: TFOp) -> Complex:
    """The adj flags conjugate as well as transpose."""
    x, y = complex_input(op, 0), complex_input(op, 1)
    if op.type == "MatMul":
        check_rank(x.real, 2, 2)
        check_rank(y.real, 2, 2)
        flags = {"transpose_x": op["transpose_a"], "transpose_y": op["transpose_b"]}
    else:
        flags = {"transpose_x": op["adj_x"], "transpose_y": op["adj_y"]}
        x = x.conjugate() if op["adj_x"] else x
        y = y.conjugate() if op["adj_y"] else y
    return x.times(y, lambda left, right: b.matmul(left, right, **flags))
