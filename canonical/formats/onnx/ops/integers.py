"""Exact forms of the integer ops that ONNX lacks, or that ONNX Runtime computes inexactly."""

from __future__ import annotations

import functools
import operator

from canonical import ops
from canonical.analysis.axes import behind_reshapes
from canonical.builder import Builder
from canonical.formats.backend import computed_in
from canonical.formats.legalizations.integers import DIVISIONS, may_overflow, power_by_squaring
from canonical.formats.onnx.backend import for_onnx_runtime, legalizes, opsets_before
from canonical.ir import Node, Value
from canonical.ir.dims import may_wrap, never_negative
from canonical.ir.types import BOOL, I16, I32, I64, U64, highest, lowest

MAX_UNROLLED_FACTORS = 8


def _on_integers(node: Node) -> bool:
    return node.output.dtype.kind in "iu"


def _never_negative(x: Value) -> bool:
    if x.dtype.kind == "u":
        return True
    if x.contents is None:
        return False
    if not x.contents.dtype.hasobject:
        return bool((x.contents >= 0).all())
    if x.produced_by(ops.SizeOf):
        return True
    return all(n is not None and never_negative(n) and not may_wrap(n) for n in x.contents.flat)


def _traps(division: Node) -> bool:
    return may_overflow(division) and not _is_guarded(division.inputs[1])


def _is_guarded(y: Value) -> bool:
    """Whether y is a divisor that `divide_by_one_instead` has built."""
    select = behind_reshapes(y).produced_by(ops.Select)
    if select is None:
        return False
    condition, stand_in, divisor = map(behind_reshapes, select.inputs)
    test = condition.produced_by(ops.Equal)
    if test is None or stand_in.scalar != 1:
        return False
    return behind_reshapes(test.inputs[0]) is divisor and test.inputs[1].scalar == -1


@legalizes(*DIVISIONS, when=_traps, targets=for_onnx_runtime)
def divide_by_one_instead(b: Builder, division: Node) -> Value:
    """x/−1 is −x/1, and the remainders are the same."""
    x, y = division.inputs
    is_minus_one = b.equal(y, -1)
    if division.op in (ops.Div, ops.FloorDiv):
        x = b.select(is_minus_one, -x, x)
    return b.like(division, x, b.select(is_minus_one, 1, y))


@legalizes(ops.FloorDiv, when=_on_integers)
def floor_divide(b: Builder, node: Node) -> Value:
    x, y = node.inputs
    quotient = x / y
    if _never_negative(x) and _never_negative(y):
        return quotient
    # The two remainders differ just where truncating has rounded up.
    rounded_up = b.emit(ops.NotEqual, x % y, x - quotient * y)
    return quotient - b.cast(rounded_up, x.dtype)


@legalizes(ops.Div, when=lambda node: _on_integers(node) and node.inputs[0].scalar == 1)
def integer_reciprocal(b: Builder, node: Node) -> Value:
    """ONNX Runtime's optimizer turns (1/y)·z into z/y, even on integers."""
    one, y = node.inputs
    return b.select(b.equal(b.emit(ops.Abs, y), one), y, 0)


@legalizes(ops.Rem, when=_on_integers)
def integer_remainder(b: Builder, node: Node) -> Value:
    """ONNX Runtime's Mod would compute it in double precision."""
    x, y = node.inputs
    return x - x / y * y


@legalizes(ops.Pow, when=_on_integers)
def integer_power(b: Builder, node: Node) -> Value:
    """By squaring, which wraps as TensorFlow does. ONNX Runtime's Pow rounds to a double."""
    x, y = node.inputs
    if y.scalar is not None and y.scalar > 0 and x.shape == node.output.shape:
        return power_by_squaring(x, y.scalar)

    def unfinished(result: Value, base: Value, exponent: Value) -> Value:
        return b.reduce(ops.ReduceAny, b.less(0, exponent), range(exponent.rank))

    def step(result: Value, base: Value, exponent: Value) -> list[Value]:
        odd = b.equal(exponent % 2, 1)
        return [b.select(odd, result * base, result), base * base, exponent / 2]

    ones = x * y * 0 + 1  # In the shape to which x and y broadcast.
    return b.loop(unfinished, step, [ones, x, y])[0]


@legalizes(ops.Not, when=_on_integers, variants=opsets_before(18))
def complement(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    all_ones: int = highest(x.dtype) if x.dtype.kind == "u" else -1
    return all_ones - x


def _may_exceed_doubles(node: Node) -> bool:
    """Whether the result may be too large for a double, in which ONNX Runtime computes it.

    Small sizes are safe, and so are sums of bools, and of narrow integers cast to i64.
    """
    (x,) = node.inputs
    if x.dtype.kind == "f" or _is_small_size(node.output):
        return False
    if node.op is ops.ReduceProd or not (cast := x.produced_by(ops.Cast)):
        return True
    source = cast.inputs[0].dtype
    is_widened = x.dtype == I64 and source.kind != "f" and source.itemsize < 8
    return not (source == BOOL or is_widened)


def _is_small_size(x: Value) -> bool:
    if x.contents is None or not x.contents.dtype.hasobject:
        return False
    return all(n is not None and not may_wrap(n) for n in x.contents.flat)


def _shaped_as_result(b: Builder, x: Value, node: Node) -> Value:
    return x if node["keep_dims"] else b.squeeze(x, node["axes"])


@legalizes(ops.ReduceSum, when=_may_exceed_doubles, targets=for_onnx_runtime)
def exact_sum(b: Builder, node: Node) -> Value | list[Value]:
    (x,) = node.inputs
    if x.dtype.itemsize < 8 and x.data is None:
        return computed_in(I64, b, node)
    for axis in node["axes"]:
        # CumSum is exact. A zero is appended, so that an empty axis has a sum too.
        x = b.pad(x, [(0, int(one == axis)) for one in range(x.rank)])
        x = b.emit(ops.CumSum, x, axis=axis, exclusive=False, reverse=True)
        x = b.assume(b.slice(x, axis, 0, 1), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return _shaped_as_result(b, x, node)


@legalizes(ops.ReduceProd, when=_may_exceed_doubles, targets=for_onnx_runtime)
def exact_product(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    for axis in node["axes"]:
        x = _product_along(b, x, axis)
    return _shaped_as_result(b, x, node)


def _product_along(b: Builder, x: Value, axis: int) -> Value:
    sizes = b.sizes(x)
    length = sizes[axis]
    sizes[axis] = 1
    if isinstance(length, int) and 0 < length <= MAX_UNROLLED_FACTORS:
        return functools.reduce(operator.mul, b.split(x, axis, [1] * length))

    def step(index: Value, product: Value) -> list[Value]:
        return [product * b.gather(x, b.vector([index]), axis)]

    return b.repeat(length, step, [b.full(sizes, 1, x.dtype)])[0]


@legalizes(ops.ReduceMax, ops.ReduceMin, when=lambda node: node.output.dtype == I16)
def extreme_of_i16(b: Builder, node: Node) -> Value:
    """The clamp keeps the result for an empty axis from wrapping."""
    wide = b.like(node, b.cast(node.inputs[0], I32))
    return b.cast(b.emit(ops.Clamp, wide, low=lowest(I16), high=highest(I16)), I16)


@legalizes(
    *(ops.ReduceMax, ops.ReduceMin, ops.ArgMax, ops.ArgMin, ops.TopK),
    when=lambda node: node.inputs[0].dtype == U64,
)
def rank_as_signed(b: Builder, node: Node) -> list[Value]:
    """Adding 2⁶³ maps u64 onto i64 in order, and back."""
    first, *others = b.like_all(node, b.cast(node.inputs[0] + 2**63, I64))
    return [b.cast(first, U64) + 2**63 if node.output.dtype == U64 else first, *others]
