"""Small canonical graphs that between them use every op, in each form that is written otherwise."""

import functools
import math
from typing import NamedTuple

import numpy as np

import canonical
from canonical import ops
from canonical.ir.dims import named
from canonical.ir.types import BOOL, DTYPES, F32, I32, I64

# A shape may name these sizes. A graph is built for the first binding, or for any.
BINDINGS = ({"n": 2, "h": 7, "w": 6}, {"n": 3, "h": 8, "w": 9})

EVERY = tuple(DTYPES)
FLOATS = ("f32", "f16")
SIGNED = ("i32", "i64", "i8", "i16")
INTEGERS = (*SIGNED, "u8", "u16", "u32")
NUMBERS = FLOATS + INTEGERS
WORDS = ("f32", "i32")


class Input(NamedTuple):
    shape: tuple
    low: float = -9
    high: float = 9
    dtype: np.dtype | None = None


def sample(rng, shape, dtype, low=-9, high=9):
    if dtype.kind == "f":
        return np.asarray(rng.uniform(low, high, shape), dtype)
    if dtype == BOOL:
        return np.asarray(rng.integers(0, 2, shape), dtype)
    bounds = max(math.ceil(low), np.iinfo(dtype).min), min(int(high), np.iinfo(dtype).max)
    return np.asarray(rng.integers(*bounds, shape, dtype, endpoint=True))


class Case(NamedTuple):
    build: object
    inputs: list
    dtypes: tuple

    @property
    def has_named_sizes(self):
        return any(isinstance(size, str) for x in self.inputs for size in x.shape)

    def graph(self, dtype, dynamic=False):
        b = canonical.Builder()
        size = (lambda name: named(name)) if dynamic else BINDINGS[0].get
        inputs = [
            b.input(
                f"x{i}", x.dtype or dtype, [size(n) if isinstance(n, str) else n for n in x.shape]
            )
            for i, x in enumerate(self.inputs)
        ]
        results = self.build(b, *inputs)
        results = results if isinstance(results, list) else [results]
        return b.finish({f"y{i}": y for i, y in enumerate(results)})

    def samples(self, dtype, dynamic=False):
        rng = np.random.default_rng(1)
        return [
            {
                f"x{i}": sample(
                    rng, [sizes.get(n, n) for n in x.shape], x.dtype or dtype, x.low, x.high
                )
                for i, x in enumerate(self.inputs)
            }
            for sizes in BINDINGS[: 1 + dynamic]
        ]


CASES = {}


def case(name, build, *inputs, dtypes=("f32",)):
    assert name not in CASES, name
    CASES[name] = Case(build, [x if isinstance(x, Input) else Input(x) for x in inputs], dtypes)


def op_case(op, *inputs, name="", dtypes=("f32",), **attrs):
    case(op.name + name, lambda b, *xs: b.emit_all(op, *xs, **attrs), *inputs, dtypes=dtypes)


def filled(b, like, *shape):
    rng = np.random.default_rng(shape)
    return b.const(sample(rng, shape, like.dtype, -2, 2))


ROWS, IMAGE = ("n", 5), ("n", "h", "w", 4)
DEEP = ("n", 2, 1, 3, 2, 1, 2, 2, 2)
HUGE = 2**62

# Elementwise

for op in ops.Floor, ops.Ceil, ops.Round, ops.Exp, ops.Sin, ops.Cos, ops.Tanh, ops.Sigmoid:
    op_case(op, ROWS, dtypes=FLOATS)
for op in ops.Elu, ops.Softplus, ops.Softsign, ops.HardSwish, ops.Mish:
    op_case(op, ROWS, dtypes=FLOATS)
for op in ops.Erf, ops.Erfc:
    op_case(op, Input(("n", 200), -5, 5), dtypes=FLOATS)
for op in ops.Sqrt, ops.Rsqrt, ops.Log:
    op_case(op, Input(ROWS, 0.1, 9), dtypes=FLOATS)
for op in ops.Abs, ops.Neg, ops.Sign, ops.Relu:
    op_case(op, ROWS, dtypes=NUMBERS)
for op in ops.Add, ops.Sub, ops.Mul, ops.Maximum, ops.Minimum, ops.Less, ops.LessEqual:
    op_case(op, ("n", 1, 5), (3, 5), dtypes=NUMBERS)
for op in ops.Equal, ops.NotEqual:
    op_case(op, Input(("n", 1, 5), 0, 2), Input((3, 5), 0, 2), dtypes=(*NUMBERS, "bool"))
for op in ops.Div, ops.FloorDiv, ops.FloorMod, ops.Rem:
    op_case(op, ("n", 20), Input((20,), 1, 4), dtypes=("f32", *INTEGERS))
    op_case(op, ("n", 20), Input((20,), -4, -1), name=" by negative", dtypes=("f32", *SIGNED))
    for high in 9, 2**31, HUGE:
        large = Input(("n", 50), -2 * HUGE, 2 * HUGE), Input((50,), 1, high)
        op_case(op, *large, name=f" of large by {high}", dtypes=("i32", "i64"))
for op in ops.And, ops.Or, ops.Xor:
    bits = Input(ROWS, -2 * HUGE, 2 * HUGE), Input((5,), -2 * HUGE, 2 * HUGE)
    op_case(op, *bits, dtypes=(*INTEGERS, "bool"))
op_case(ops.Not, ROWS, dtypes=(*INTEGERS, "bool"))
op_case(ops.Pow, Input(ROWS, 0.1, 5), Input((5,), 0, 4), dtypes=NUMBERS)
op_case(ops.Atan2, ROWS, ROWS, dtypes=(*FLOATS, "f64"))
op_case(ops.Atan2, ("n", 1), (5,), name=" broadcast")
op_case(ops.Select, Input(("n", 1), dtype=BOOL), ROWS, (), dtypes=EVERY)
op_case(ops.Add, (), (), name=" of scalars", dtypes=WORDS)
for op in ops.Sub, ops.Less:
    op_case(op, DEEP, (3, 2, 1, 1, 1, 2), name=" deep", dtypes=WORDS)
    op_case(op, ("n", 1, 2, 1, 2, 1, 2), (2, 1, 2, 1, 2, 1), name=" deep and alternating")
    op_case(op, ("n", 1, 2, 1, 3), (2, 1, 2, 1), name=" in five axes")
for op in ops.And, ops.Or, ops.Xor:
    op_case(op, ("n", 1, 2, 1, 3), (2, 1, 2, 1), name=" in five axes", dtypes=("bool",))
case(
    "Cast",
    lambda b, x: [b.cast(x, to) for name, to in DTYPES.items() if name != "u64"],
    Input(ROWS, 0, 99),
    dtypes=(*NUMBERS, "bool", "f64"),
)
case(
    "Cast wraps",
    lambda b, x: [b.cast(x, DTYPES[name]) for name in ("i8", "u8", "i16", "u16", "bool")],
    Input(("n", 20), -99999, 99999),
    dtypes=("i32", "i64", "f32"),
)
case("Cast to u64", lambda b, x: b.cast(b.cast(x, DTYPES["u64"]), I32), ROWS, dtypes=SIGNED)
case("square", lambda b, x, y: [x * x, (d := x - y) * d], ROWS, (5,), dtypes=WORDS)

case(
    "Dequantize",
    lambda b, x: b.emit(ops.Dequantize, x, b.const(0.3, F32), b.const(2, F32)),
    ROWS,
    dtypes=("u8", "i8", "i32"),
)


def _outputs_that_are_read(b, x):
    y = b.emit(ops.Sin, x)
    z = b.emit(ops.Relu, y * 2 + 1) + y * 3
    flat = b.reshape(z, [-1])
    return [z, y, y, x, b.emit(ops.Cos, b.emit(ops.Cos, flat) * flat) + 1, b.reshape(y + 1, [-1])]


case("outputs that are read", _outputs_that_are_read, ROWS)

# Activations and norms

for low, high in (0, 6), (-1, 1), (0, 1), (0, 4), (-2, 3), (0, math.inf), (-math.inf, 2):
    finite = math.isfinite(low + high)
    op_case(ops.Clamp, ROWS, name=f" {low} {high}", low=low, high=high, dtypes=WORDS[: 1 + finite])
for alpha in 0.2, -1.5, 3:
    op_case(ops.LeakyRelu, ROWS, name=f" {alpha}", alpha=alpha)
for slope in 1 / 6, 0.2:
    op_case(ops.HardSigmoid, ROWS, name=f" {slope:.2}", slope=slope)
op_case(ops.PRelu, IMAGE, (4,), dtypes=FLOATS)
case("PRelu constant", lambda b, x: b.emit(ops.PRelu, x, filled(b, x, 3, 1)), ("n", 3, 4))
case("PRelu as high as deep", lambda b, x: b.emit(ops.PRelu, x, filled(b, x, 4)), ("n", 4, "w", 4))
op_case(ops.Swish, ROWS, beta=1.5)
op_case(ops.Gelu, ("n", 50), approximate=False, dtypes=FLOATS)
op_case(ops.Gelu, ("n", 50), name=" approximate", approximate=True)
for op in ops.Softmax, ops.LogSoftmax:
    op_case(op, ROWS, axis=1, dtypes=FLOATS)
    op_case(op, (5,), name=" of a vector", axis=0)
    op_case(op, IMAGE, name=" inner", axis=1)
    op_case(op, DEEP, name=" deep", axis=3)
for epsilon, adds, axes in (
    (1e-12, False, (1,)),
    (1e-12, False, (0,)),
    (1e-12, True, (1,)),
    (1e-9, False, (1,)),
):
    options = {"epsilon": epsilon, "adds_epsilon": adds, "axes": axes}
    op_case(ops.L2Normalize, ROWS, name=f" {options}", **options)
    op_case(ops.L2Normalize, Input(ROWS, -1e-7, 1e-7), name=f" tiny {options}", **options)
op_case(ops.Normalize, IMAGE, (4,), (4,), axes=(1, 2), epsilon=0.01, epsilon_inside=True)
op_case(ops.LocalResponseNorm, IMAGE, radius=1, bias=2, alpha=0.3, beta=0.7)

# Layout

case("Reshape", lambda b, x: b.reshape(x, [-1, 2]), IMAGE, dtypes=EVERY)
case("Reshape by sizes", lambda b, x: b.reshape(x, b.sizes(x)[::-1]), IMAGE)
case("Reshape to a scalar", lambda b, x: b.reshape(x + 1, []) * 2, (1, 1), dtypes=WORDS)
op_case(ops.Squeeze, ("n", 1, "h", 1), axes=(1, 3), dtypes=EVERY)
op_case(ops.Squeeze, DEEP, name=" deep", axes=(2,))
op_case(ops.Unsqueeze, ("n", "h"), axes=(0, 3), dtypes=EVERY)
op_case(ops.Transpose, IMAGE, perm=(2, 0, 3, 1), dtypes=EVERY)
op_case(ops.Transpose, ("n", 2, 3, 4, 2, 3), name=" in six axes", perm=(5, 3, 1, 4, 2, 0))
op_case(ops.Transpose, DEEP, name=" deep", perm=(6, 7, 8, 0, 1, 3, 2, 4, 5))
op_case(ops.Transpose, DEEP, name=" deep and scattered", perm=(8, 6, 4, 2, 0, 7, 5, 3, 1))
op_case(ops.Concat, ROWS, ("n", 2), ROWS, axis=1, dtypes=EVERY)
op_case(ops.Concat, DEEP, DEEP, name=" deep", axis=3)
op_case(ops.Concat, ROWS, ("n", 0), name=" with an empty part", axis=1)
case("stack", lambda b, x, y: b.stack([x, y, x], 1), ROWS, ROWS, dtypes=EVERY)
case(
    "unstack",
    lambda b, x: [b.squeeze(y, [1]) for y in b.split(x, 1, [1] * 5)[1:]],
    ROWS,
    dtypes=EVERY,
)
op_case(ops.Split, ("n", 6), axis=1, lengths=(2, 2, 2), dtypes=EVERY)
op_case(ops.Split, ("n", 6), name=" unevenly", axis=1, lengths=(1, 3, 2), dtypes=EVERY)
op_case(ops.Split, ("n", 6), name=" with an empty part", axis=1, lengths=(2, 0, 4))
op_case(ops.Split, DEEP, name=" deep", axis=3, lengths=(1, 2))
case("Split by sizes", lambda b, x: b.split(x, 1, [2, b.size(x, 1) - 2]), IMAGE)
for name, cuts in {
    "": np.s_[:, 1:5, -3:, :-1],
    " strided": np.s_[::-1, 5:1:-2, 1::3, :],
    " beyond the ends": np.s_[-9:99, 99:-99:-1, -99::2, 1:],
    " to nothing": np.s_[:, 5:-5, :, :],
}.items():
    dtypes = ("f32",) if name else EVERY
    case(
        "Slice" + name,
        lambda b, x, cuts=cuts: b.slices(x, dict(enumerate(cuts))),
        IMAGE,
        dtypes=dtypes,
    )
case("Slice deep", lambda b, x: b.slices(x, {3: np.s_[::-2], 8: np.s_[1:]}), DEEP)
case("Slice by values", lambda b, x, i: b.slice(x, 1, i, i + 2), IMAGE, Input((), 0, 4, I32))
case(
    "index",
    lambda b, x: b.squeeze(b.slices(x, {1: np.s_[2:3], 2: np.s_[1::2]}), [1]),
    ("n", 5, 4),
    dtypes=WORDS,
)
case("index a vector", lambda b, x: b.squeeze(b.slice(x, 0, 4, None), [0]), (5,))
op_case(ops.Pad, ROWS, before=(1, 0), after=(2, 3), dtypes=EVERY)
op_case(
    ops.Pad, IMAGE, (), name=" with a fill", before=(0, 1, 2, 0), after=(1, 0, 1, 2), dtypes=EVERY
)
op_case(ops.Pad, DEEP, name=" deep", before=(1, *[0] * 8), after=(*[0] * 7, 2, 0))
case("Pad by sizes", lambda b, x: b.pad(x, [(1, 0), (b.size(x, 0), 2)]), ROWS)
for mode in "reflect", "symmetric":
    op_case(
        ops.MirrorPad,
        IMAGE,
        name=f" {mode}",
        before=(0, 2, 1, 0),
        after=(1, 0, 3, 2),
        mode=mode,
        dtypes=EVERY,
    )
case("Broadcast", lambda b, x: b.broadcast(x, [2, b.size(x, 0), 3]), ("n", 1), dtypes=EVERY)
case("Broadcast a scalar", lambda b, x, y: b.broadcast(y, b.sizes(x)), ROWS, (), dtypes=EVERY)
case("Broadcast deep", lambda b, x: b.broadcast(x, [b.size(x, 0), 2, 2, 3, 2, 3, 2, 2, 2]), DEEP)
op_case(ops.Tile, ROWS, repeats=(2, 3), dtypes=EVERY)
case("Tile by sizes", lambda b, x: b.emit(ops.Tile, x, repeats=(1, b.size(x, 0))), ROWS)
op_case(ops.DepthToSpace, ("n", "h", 3, 8), block=2, depth_first=False, dtypes=EVERY)
op_case(ops.DepthToSpace, ("n", "h", 3, 8), name=" depth first", block=2, depth_first=True)
op_case(ops.SpaceToDepth, ("n", 4, "w", 2), block=1, name=" by 1")
op_case(ops.SpaceToDepth, ("n", 6, "w", 2), block=3, dtypes=EVERY)
for blocks, shape in ((2, 3), ("n", 5, 5, 2)), ((2,), ("n", 5, 2)), ((2,), ("n", 5, 3, 2)):
    amounts = {"blocks": blocks, "before": (1, 0)[: len(blocks)], "after": (0, 1)[: len(blocks)]}
    op_case(ops.SpaceToBatch, shape, name=f" {shape}", dtypes=(*WORDS, "i8"), **amounts)
    op_case(ops.BatchToSpace, (6, "h", *shape[2:]), name=f" {shape}", dtypes=WORDS, **amounts)

FIVE = ("n", 3, 2, 4, 2)
for op in ops.Maximum, ops.Mul, ops.Div, ops.Equal:
    op_case(op, FIVE, (3, 1, 4, 1), name=" in five axes")
case("square in five axes", lambda b, x, y: (d := x - y) * d, FIVE, (3, 1, 4, 1))
case("Slice in five axes", lambda b, x: b.slices(x, {1: np.s_[1:], 4: np.s_[:1]}), FIVE)
case("Slice strided in five axes", lambda b, x: b.slices(x, {1: np.s_[::2], 4: np.s_[1:]}), FIVE)
op_case(ops.Pad, FIVE, name=" in five axes", before=(1, 0, 2, 0, 1), after=(0, 1, 0, 1, 1))
op_case(ops.Tile, FIVE, name=" in five axes", repeats=(2, 1, 2, 1, 2))
op_case(ops.Concat, FIVE, FIVE, name=" in five axes", axis=3)
op_case(ops.Split, FIVE, name=" in five axes", axis=3, lengths=(2, 2))
op_case(ops.Softmax, FIVE, name=" in five axes", axis=4)
op_case(ops.ReduceMean, FIVE, name=" in five axes", axes=(1, 3), keep_dims=False)
case("Reshape to a scalar alone", lambda b, x: b.reshape(x, []), (1,))

# Reductions

for op in (
    ops.ReduceSum,
    ops.ReduceProd,
    ops.ReduceMax,
    ops.ReduceMin,
    ops.ReduceMean,
    ops.ReduceAny,
    ops.ReduceAll,
):
    dtypes = {"b": ("bool",), "f": FLOATS}.get(op.kinds, NUMBERS)
    op_case(op, Input(("n", 3, 2), -3, 3), axes=(0, 2), keep_dims=False, dtypes=dtypes)
    op_case(
        op, Input(("n", 3), -3, 3), name=" of all", axes=(0, 1), keep_dims=False, dtypes=dtypes[:1]
    )
    op_case(op, DEEP, name=" deep", axes=(1, 7), keep_dims=True, dtypes=dtypes[:1])
for op in ops.ReduceSum, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin, ops.ReduceMean:
    op_case(op, ("n", 0), name=" of nothing", axes=(1,), keep_dims=False)
op_case(ops.ReduceMean, IMAGE, name=" of pixels", axes=(1, 2), keep_dims=True)
for op in ops.ArgMax, ops.ArgMin:
    op_case(op, ("n", 30, 2), axis=1, dtype=I64, dtypes=NUMBERS)
    op_case(op, ("n", 30), name=" on the last axis", axis=1, dtype=I32, dtypes=WORDS)
op_case(ops.CumSum, ROWS, axis=1, exclusive=False, reverse=False, dtypes=("f32", *INTEGERS))
op_case(ops.CumSum, ROWS, name=" backwards", axis=0, exclusive=True, reverse=True)
op_case(ops.TopK, ("n", 30), k=9, dtypes=NUMBERS)
case("TopK by size", lambda b, x: b.emit_all(ops.TopK, x, k=b.size(x, 0)), ROWS)

# Indexing

op_case(ops.Gather, ROWS, Input((2, 3), 0, 4, I32), axis=1, dtypes=EVERY)
op_case(ops.Gather, ROWS, Input((), 0, 1, I64), name=" one", axis=0)
op_case(ops.Gather, (5,), Input((), 0, 4, I32), name=" a scalar", axis=0)
op_case(ops.Gather, ROWS, Input((0,), 0, 1, I32), name=" none", axis=1)
op_case(ops.GatherND, IMAGE, Input((3, 2), 0, 1, I64), dtypes=EVERY)
op_case(ops.GatherND, ROWS, Input((2,), 0, 1, I32), name=" a scalar")
for combine in "add", "mul", "min", "max":
    scattered = Input(("n", 3, 2), -3, 3), Input((2, 3, 2), 0, 1, I64), Input((2, 3, 2), -2, 2)
    dtypes = (*WORDS, "i8", "i64") if combine == "add" else (*WORDS, "i8")
    op_case(ops.ScatterND, *scattered, name=f" {combine}", combine=combine, dtypes=dtypes)
    one = ROWS, Input((2,), 0, 1, I32), ()
    op_case(ops.ScatterND, *one, name=f" {combine} one", combine=combine)
op_case(
    ops.ScatterND,
    ROWS,
    Input((1, 1), 0, 1, I32),
    (1, 5),
    name=" a row",
    combine="replace",
    dtypes=EVERY,
)
op_case(ops.ScatterND, ROWS, Input((2,), 0, 1, I64), (), name=" a scalar", combine="replace")
case(
    "ScatterND rows",
    lambda b, x, rows: b.emit(
        ops.ScatterND, x, b.const([[1, 2], [0, 0]], I32), rows, combine="replace"
    ),
    ("n", 3, 2),
    (2, 2),
    dtypes=EVERY,
)
for axis in 0, 2:
    hot = Input(ROWS, -1, 4, I64 if axis else I32), (), ()
    op_case(ops.OneHot, *hot, name=f" {axis}", depth=4, axis=axis, dtypes=EVERY)
op_case(
    ops.ReverseSequence, (5, "n", 2), Input(("n",), 0, 5, I64), axis=0, batch_axis=1, dtypes=EVERY
)
op_case(ops.NonZero, Input(ROWS, 0, 1), dtype=I32, dtypes=(*NUMBERS, "bool"))
op_case(ops.Unique, Input(("h",), 0, 3), dtypes=NUMBERS)
case("Iota", lambda b, x: b.iota(b.size(x, 1)) + b.size(x, 0), IMAGE)


def _after_filtering(b, x, keep):
    """`keep` is all false or all true, so each op meets a size that is 0 only at run time."""
    rows = b.gather(x, b.squeeze(b.emit(ops.NonZero, keep, dtype=I32), [1]), 0)
    return [
        b.emit(ops.Relu, rows * 2 + 1),
        b.concat([rows, x], 0),
        b.matmul(rows, filled(b, x, 5, 3)),
        b.pad(rows, [(1, 0), (0, 1)]),
        b.reduce(ops.ReduceSum, rows, [0]),
        b.transpose(rows, [1, 0]),
        b.slice(rows, 1, 1, 3),
        b.gather(rows, b.const([1, 0], I32), 1),
        b.gather(rows, b.iota(b.size(rows, 0)), 0),
        b.emit(ops.GatherND, rows, b.unsqueeze(b.iota(b.size(rows, 0)), [1])),
        b.emit(ops.Softmax, rows, axis=1),
        b.emit(ops.ArgMax, rows, axis=1, dtype=I32),
        b.emit(ops.Tile, rows, repeats=(2, 2)),
        b.emit(ops.CumSum, rows, axis=1, exclusive=False, reverse=False),
        *b.emit_all(ops.TopK, rows, k=2),
        *b.split(rows, 1, [2, 3]),
    ]


case("no rows", _after_filtering, ROWS, Input(("n",), 0, 0, I32))
case("all rows", _after_filtering, ROWS, Input(("n",), 1, 1, I32))

# Windows and products


def _conv(b, x, *, window, outputs=6, groups=1, bias=True, **geometry):
    weights = filled(b, x, *window, x.shape[-1] // groups, outputs)
    y = b.conv(x, weights, *[filled(b, x, outputs)] * bias, groups=groups, **geometry)
    return [y, b.emit(ops.Relu, b.like(y.node))]


LINE, VOLUME = ("n", "h", 4), ("n", 5, "h", "w", 4)
for name, (shape, options) in {
    "valid": (IMAGE, {"window": (3, 2), "bias": False}),
    "same": (IMAGE, {"window": (3, 4), "strides": (2, 3), "padding": "same"}),
    "explicit": (IMAGE, {"window": (3, 3), "strides": (2, 1), "padding": ((2, 0), (1, 3))}),
    "dilated": (IMAGE, {"window": (2, 3), "dilations": (3, 2), "padding": "same"}),
    "dilated and strided": (IMAGE, {"window": (2, 2), "dilations": (2, 3), "strides": (2, 2)}),
    "depthwise": (IMAGE, {"window": (3, 2), "groups": 4, "outputs": 8, "padding": "same"}),
    "depthwise dilated": (
        IMAGE,
        {"window": (2, 2), "groups": 4, "outputs": 4, "dilations": (2, 3)},
    ),
    "grouped": (IMAGE, {"window": (2, 2), "groups": 2}),
    "1-D": (LINE, {"window": (3,), "strides": (2,), "padding": "same"}),
    "1-D causal": (LINE, {"window": (3,), "dilations": (2,), "padding": ((4, 0),), "groups": 2}),
    "3-D": (VOLUME, {"window": (2, 3, 4), "strides": (1, 2, 3), "padding": "same"}),
    "3-D dilated": (VOLUME, {"window": (2, 2, 2), "dilations": (3, 1, 2), "bias": False}),
    "3-D grouped": (
        VOLUME,
        {"window": (2, 1, 2), "groups": 2, "padding": ((1, 0), (0, 2), (1, 1))},
    ),
    "4-D": (
        ("n", 3, 3, "h", 3, 2),
        {"window": (2, 1, 2, 2), "strides": (1, 2, 2, 1), "padding": "same"},
    ),
}.items():
    dtypes = (*FLOATS, "i32") if name == "same" else ("f32",)
    case(f"Conv {name}", functools.partial(_conv, **options), shape, dtypes=dtypes)
case("Conv by a fed filter", lambda b, x, w: b.conv(x, w), IMAGE, (2, 3, 4, 5))
case("Conv depthwise by a fed filter", lambda b, x, w: b.conv(x, w, groups=4), IMAGE, (2, 3, 1, 8))


def _conv_transpose(b, x, *, window, strides, crops, dilations=None):
    weights, bias = filled(b, x, *window, x.shape[-1], 3), filled(b, x, 3)
    geometry = {"strides": strides, "crops": crops, "dilations": dilations or (1,) * len(window)}
    plain = b.emit(ops.ConvTranspose, x, weights, **geometry)
    return [plain, b.emit(ops.Relu, b.emit(ops.ConvTranspose, x, weights, bias, **geometry))]


for name, (shape, window, strides, crops, dilations) in {
    "valid": (IMAGE, (3, 2), (2, 3), ((0, -1), (0, 0)), None),
    "same": (IMAGE, (3, 4), (2, 2), ((0, 1), (1, 1)), None),
    "same and odd": (IMAGE, (3, 1), (2, 2), ((1, 1), (0, -1)), None),
    "cropped": (IMAGE, (3, 3), (2, 1), ((2, 0), (1, -2)), None),
    "dilated": (IMAGE, (2, 3), (1, 2), ((1, 1), (0, 0)), (2, 3)),
    "1-D": (LINE, (4,), (2,), ((1, 1),), None),
    "3-D": (VOLUME, (2, 3, 3), (2, 1, 2), ((0, 0), (1, 1), (0, 1)), None),
    "3-D valid": (VOLUME, (2, 3, 3), (3, 1, 2), ((0, -1), (0, 0), (0, 0)), None),
}.items():
    geometry = {"window": window, "strides": strides, "crops": crops, "dilations": dilations}
    case(f"ConvTranspose {name}", functools.partial(_conv_transpose, **geometry), shape)

for name, (shape, window, strides, padding) in {
    "valid": (IMAGE, (3, 2), (2, 1), ((0, 0), (0, 0))),
    "same": (IMAGE, (3, 4), (2, 3), "same"),
    "explicit": (IMAGE, (3, 3), (2, 2), ((2, 0), (1, 2))),
    "of one pixel": (IMAGE, (1, 1), (2, 2), ((0, 0), (0, 0))),
    "wider than the image": (IMAGE, (11, 11), (1, 1), "same"),
    "1-D": (LINE, (3,), (2,), "same"),
    "3-D": (VOLUME, (2, 3, 2), (2, 1, 3), "same"),
    "3-D explicit": (VOLUME, (3, 2, 2), (1, 2, 1), ((2, 0), (0, 1), (1, 1))),
}.items():
    geometry = {"window": window, "strides": strides, "padding": padding}
    op_case(
        ops.MaxPool,
        shape,
        name=f" {name}",
        dtypes=NUMBERS if name == "same" else ("f32",),
        **geometry,
    )
    op_case(ops.AvgPool, shape, name=f" {name}", counts_padding=False, **geometry)
    op_case(ops.AvgPool, shape, name=f" {name} counted", counts_padding=True, **geometry)

for name, shape in {"": ROWS, " of a batch": ("n", "h", 5), " deep": (*DEEP[:-1], 5)}.items():
    case(
        f"dense{name}",
        lambda b, x: [
            b.matmul(x, filled(b, x, 5, 3), filled(b, x, 3)),
            b.matmul(x, filled(b, x, 4, 5), transpose_y=True),
        ],
        shape,
        dtypes=(*FLOATS, "i32", "i64"),
    )
case(
    "dense of a flattened image",
    lambda b, x: b.matmul(b.reshape(x, [-1, 6]), filled(b, x, 6, 3)),
    ("n", 3, "h", 4),
)
for flip_x in False, True:
    for flip_y in False, True:
        flips = {"transpose_x": flip_x, "transpose_y": flip_y}
        op_case(
            ops.MatMul, ("n", 1, 4, 4), (3, 4, 4), (4,), name=f" {flips}", dtypes=WORDS, **flips
        )
        op_case(ops.MatMul, (4, 4), (4, 4), name=f" of matrices {flips}", **flips)
op_case(
    ops.MatMul,
    ("n", 1, 2, 1, 2, 3, 4),
    (2, 1, 2, 1, 4, 2),
    name=" deep",
    transpose_x=False,
    transpose_y=False,
)
op_case(ops.MatMul, ("n", 0), (0, 3), name=" of nothing", transpose_x=False, transpose_y=False)

# Images

for method in "nearest", "linear":
    for coordinates in "asymmetric", "align_corners", "half_pixel":
        options = {"method": method, "coordinates": coordinates}
        dtypes = EVERY if (method, coordinates) == ("nearest", "asymmetric") else ("f32",)
        op_case(
            ops.Resize,
            IMAGE,
            name=f" {method} {coordinates}",
            shape=(13, 4),
            dtypes=dtypes,
            **options,
        )
        op_case(
            ops.Resize, IMAGE, name=f" {method} {coordinates} to a row", shape=(1, 12), **options
        )
    op_case(ops.Resize, LINE, name=f" {method} 1-D", shape=(10,), **options)
    case(
        f"Resize {method} by sizes",
        lambda b, x, o=options: b.emit(ops.Resize, x, shape=[n * 2 for n in b.sizes(x)[1:3]], **o),
        IMAGE,
    )
    crops = IMAGE, Input((3, 4), -0.2, 1.2), Input((3,), 0, 1, I32)
    op_case(ops.CropAndResize, *crops, name=f" {method}", shape=(3, 4), method=method, fill=2.0)


def _suppress(b, boxes, scores, *, overlap, least=1.0):
    """Whole coordinates and scores make ties, and overlaps that equal the bound."""
    boxes, scores = b.cast(boxes, F32), b.cast(scores, F32)
    return b.emit(ops.NonMaxSuppression, boxes, scores, overlap, least, limit=25)


for overlap in 0.0, 0.25, 0.5, 1.0:
    boxes = Input((60, 4), 0, 3), Input((60,), 0, 5)
    case(
        f"NonMaxSuppression {overlap}",
        functools.partial(_suppress, overlap=overlap),
        *boxes,
        dtypes=("i32",),
    )
for name, count, least in ("some", "h", -math.inf), ("none", "h", 99.0), ("no boxes", 0, 0.0):
    case(
        f"NonMaxSuppression {name}",
        functools.partial(_suppress, overlap=0.3, least=least),
        (count, 4),
        (count,),
    )

# Control flow


def _branch(b, x, flag):
    return b.cond(
        flag,
        lambda: [x * 2, x, b.const(1, I32), x],
        lambda: [b.concat([x, x], 0), -x, b.scalar(b.size(x, 0)), x],
    )


def _count_to(b, limit, step, *state):
    def body(i, *values):
        return [i + 1, *step(i, *values)]

    return b.loop(lambda i, *_: b.less(i, limit), body, [b.const(0, I32), *state])


def _write_rows(b, x, limit):
    def step(i, rows):
        row = b.unsqueeze(b.gather(x, i, 0) * 2, [0])
        return [b.emit(ops.ScatterND, rows, b.reshape(i, [1, 1]), row, combine="replace")]

    zeros = b.full(b.sizes(x), 0, x.dtype)
    return [*_count_to(b, limit, step, zeros), *_count_to(b, limit, step, x), x + zeros]


def _nested(b, x, limit):
    def step(i, y):
        return b.cond(
            b.less(i, 2), lambda: _count_to(b, i + 1, lambda _, z: [z + x], y)[1:], lambda: [-y]
        )

    return _count_to(b, limit, step, x)


def _leaves_inputs_unread(b, x, *, bound):
    y, z = b.emit(ops.Sin, x), b.emit(ops.Cos, x)
    positive = b.less(bound, b.reduce(ops.ReduceSum, x, [0, 1]))
    return [
        *b.cond(positive, lambda: [y * z], lambda: [z + 1]),
        *b.cond(positive, lambda: [y * z], lambda: [y + 1]),
        *_count_to(b, 2, lambda i, _: [z], y),
    ]


for bound in -999, 999:
    case(f"unread inputs {bound}", functools.partial(_leaves_inputs_unread, bound=bound), ROWS)
case(
    "OneHot of i64",
    lambda b, x: b.emit(ops.OneHot, x, b.const(2, F32), b.const(1, F32), depth=4, axis=2),
    Input(ROWS, -1, 4, I64),
)
for verdict in 0, 1:
    case(
        f"If {verdict}",
        lambda b, x, flag: _branch(b, x, b.less(0, flag)),
        ROWS,
        Input((), verdict, verdict, I32),
    )
for count in 0, 3:
    limit = Input((), count, count, I32)
    for name, build in {
        "sums": lambda b, x, n: _count_to(b, n, lambda i, y: [y * 0.5 + x], x),
        "grows": lambda b, x, n: _count_to(b, n, lambda i, y: [b.concat([y, x * 2], 0)], x),
        "grows from nothing": lambda b, x, n: _count_to(
            b, n, lambda i, y: [b.concat([y, x], 0)], b.const(np.zeros((0, 5), F32))
        ),
        "swaps": lambda b, x, n: _count_to(b, n, lambda i, y, z, u: [z, y, u], x, x * 2, x * 3),
        "repeats": lambda b, x, n: _count_to(
            b, n, lambda i, y, z, u, k: [(s := y + z), s, x, b.const(7, I32)], x, x, -x, n
        ),
        "writes rows": _write_rows,
        "nests": _nested,
    }.items():
        case(f"While {name} {count}", build, ("h", 5), limit)
