"""Further cases for ONNX files: the forms of its operators on which consumers disagree."""

import functools

import numpy as np

from canonical import ops
from canonical.ir.types import BOOL, F16, F32, I8, I32, I64, U8
from tests.canonical.formats.tflite.ops.op_cases import Case, Input, filled

CASES = {}
ROWS, IMAGE = (2, 5), (2, 5, 6, 4)


def case(name, build, *inputs, dtype="f32"):
    assert name not in CASES, name
    CASES[name] = Case(build, [x if isinstance(x, Input) else Input(x) for x in inputs], (dtype,))


def convolved(b, x):
    """The image, lying channels-first."""
    return b.conv(x, filled(b, x, 1, 1, 4, 4))


# Recurrent layers

STEPS, BATCH, DEPTH, UNITS = 4, 2, 3, 5
STANDARD = {
    ops.LSTM: ("sigmoid", "tanh", "tanh"),
    ops.GRU: ("sigmoid", "tanh"),
    ops.RNN: ("tanh",),
}


def recurrent(b, x, *fed, op, reverse=(False,), state=None, peepholes=False, **attrs):
    directions, rows = len(reverse), op.gates * UNITS
    shapes = (rows, DEPTH), (rows, UNITS), (2 * rows,)
    parameters = [filled(b, x, directions, *shape) * 0.3 for shape in shapes]
    if state == "fed":
        parameters += [fed[0], fed[0] * 0.5][: op.states]
    else:
        initial = filled(b, x, directions, BATCH, UNITS) if state else b.const(0, F32)
        parameters += [initial, -initial][: op.states]
    if op is ops.LSTM:
        parameters.append(filled(b, x, directions, 3 * UNITS) * float(peepholes))
    lengths = [one for one in fed if one.dtype == I32]
    attrs = {"activations": STANDARD[op], **attrs}
    return b.emit_all(op, x, *parameters, *lengths, reverse=reverse, **attrs)


SEQUENCE, LENGTHS = Input((STEPS, BATCH, DEPTH), -1, 1), Input((BATCH,), 1, 3, I32)
for name, cell in {
    "LSTM": {"op": ops.LSTM},
    "GRU": {"op": ops.GRU, "reset_after": False},
    "GRU reset after": {"op": ops.GRU, "reset_after": True},
    "RNN": {"op": ops.RNN},
}.items():
    hard = ("hard_sigmoid", "relu", "softsign")[: cell["op"].activation_count]
    for variant, (options, *fed) in {
        "": ({},),
        " reversed": ({"reverse": (True,)},),
        " both ways": ({"reverse": (False, True)},),
        " from a constant state": ({"state": "constant"},),
        " from a fed state": ({"state": "fed"}, Input((1, BATCH, UNITS), -1, 1)),
        " with lengths": ({}, LENGTHS),
        " both ways with lengths": ({"reverse": (False, True)}, LENGTHS),
        " with other activations": ({"activations": hard},),
    }.items():
        case(name + variant, functools.partial(recurrent, **cell, **options), SEQUENCE, *fed)
for reverse in False, True:
    case(
        f"LSTM with lengths and no cell state, {reverse=}",
        lambda b, *xs, reverse=reverse: recurrent(b, *xs, op=ops.LSTM, reverse=(reverse,))[:2],
        SEQUENCE,
        LENGTHS,
    )
case("LSTM with peepholes", functools.partial(recurrent, op=ops.LSTM, peepholes=True), SEQUENCE)

# Activations and images

for shape in (4,), (5, 6, 4), (6, 1), (1,):
    case(
        f"PRelu by {shape}",
        lambda b, x, shape=shape: [
            b.emit(ops.PRelu, y, filled(b, x, *shape)) for y in (x, convolved(b, x))
        ],
        IMAGE,
    )
for name, gate in {
    "hard": {"op": ops.HardSigmoid, "slope": 1 / 6},
    "": {"op": ops.Sigmoid},
}.items():
    case(
        f"squeeze and excite {name}".strip(),
        lambda b, x, gate=gate: (
            (y := convolved(b, x))
            * b.emit(
                gate["op"],
                convolved(b, b.reduce(ops.ReduceMean, y, [1, 2], keep_dims=True)),
                **{key: gate[key] for key in gate if key != "op"},
            )
        ),
        Input(IMAGE, -1, 1),
    )
for method in "nearest", "linear":
    for coordinates in "asymmetric", "align_corners", "half_pixel":
        options = {"method": method, "coordinates": coordinates}
        case(
            f"Resize {method} {coordinates} to many sizes",
            lambda b, x, options=options: [
                b.emit(ops.Resize, x, shape=shape, **options)
                for shape in ((10, 12), (15, 6), (3, 4), (7, 11), (2, 3), (1, 1), (13, 17))
            ],
            IMAGE,
        )
case("Tile by many", lambda b, x: b.emit(ops.Tile, x, repeats=(1, 20)), ROWS)
case("Pad in six axes", lambda b, x: b.pad(x, [(0, 0), (1, 0), (0, 2)] * 2), (2, 1, 2, 3, 1, 2))
case("Slice by steps", lambda b, x: b.slices(x, {1: np.s_[1::2], 2: np.s_[::3]}), IMAGE)
case("Slice backwards", lambda b, x: b.slices(x, {1: np.s_[::-1]}), IMAGE)
for axes in (1,), (2,), (3,), (1, 2), (0, 1, 2):
    case(
        f"Normalize over {axes}",
        lambda b, x, axes=axes: b.emit(
            ops.Normalize, x, *[filled(b, x, 4)] * 2, axes=axes, epsilon=0.01, epsilon_inside=True
        ),
        IMAGE,
    )
case(
    "LocalResponseNorm gentle",
    lambda b, x: b.emit(ops.LocalResponseNorm, x, radius=1, bias=2, alpha=1e-3, beta=0.7),
    IMAGE,
)

case(
    "reductions over three axes",
    lambda b, x: [
        b.reduce(ops.ReduceSum, x, [1, 2, 3]),
        b.reduce(ops.ReduceMean, x, [0, 1, 2], keep_dims=True),
        b.reduce(ops.ReduceMax, convolved(b, x), [0, 1, 2]),
    ],
    (3, 5, 6, 4),
)
case(
    "not quite activations",
    lambda b, x, y: [
        b.emit(ops.Log, b.emit(ops.Exp, x) + b.emit(ops.Exp, y)),
        b.emit(ops.Log, b.emit(ops.Exp, -x) + 0.25),
        y * (b.emit(ops.Erf, x / 2**0.5) + 1) * 0.5,
        y * b.emit(ops.Tanh, b.emit(ops.Softplus, x)),
        y * b.emit(ops.Elu, x / 3),
    ],
    Input(ROWS, -2, 2),
    Input(ROWS, -2, 2),
)

# Vectors and scalars


def along_a_vector(b, x):
    return [
        b.emit(ops.Softmax, x, axis=0),
        b.emit(ops.ArgMax, x, axis=0, dtype=I64),
        b.emit(ops.CumSum, x, axis=0, exclusive=False, reverse=True),
        b.concat([x, x * 2], 0),
        *b.split(x, 0, [2, 3]),
        b.slice(x, 0, 1, 4),
        b.pad(x, [(1, 2)]),
        b.emit(ops.Tile, x, repeats=(2,)),
        b.gather(x, [3, 0], 0),
        *b.emit_all(ops.TopK, x, k=2),
        x * filled(b, x, 5),
    ]


case("a vector along its axis", along_a_vector, (5,))
case("a square by its row sums", lambda b, x: x / b.reduce(ops.ReduceSum, x * x, [1]), (4, 4))
case("a square plus a fed vector", lambda b, x, y: x + y, (4, 4), (4,))
case("a vector scaled", lambda b, x: b.emit(ops.Cos, b.reshape(x, [-1])) * 2 + 1, ROWS)
case("row sums scaled", lambda b, x: b.reduce(ops.ReduceSum, x, [1]) * 2 + 1, (4, 3))
case("a vector by its mean", lambda b, x: x - b.reduce(ops.ReduceMean, x, [0]), (5,))
case("an image by its maximum", lambda b, x: x / b.reduce(ops.ReduceMax, x, range(4)), IMAGE)
case("dense plus a fed matrix", lambda b, x, y: b.matmul(x, filled(b, x, 5, 5)) + y, ROWS, ROWS)
case("dense plus a column", lambda b, x, y: b.matmul(x, filled(b, x, 5, 2)) + y, ROWS, (2, 1))
case("dense plus a fed row", lambda b, x, y: b.matmul(x, filled(b, x, 5, 2)) + y, ROWS, (2,))
case("dense plus a scalar", lambda b, x: b.matmul(x, filled(b, x, 5, 2)) + 3, ROWS)
for shape in (4,), (6, 1), (5, 1, 4), ():
    case(
        f"dense on an image plus {shape}",
        lambda b, x, shape=shape: b.matmul(x, filled(b, x, 4, 4)) + filled(b, x, *shape),
        IMAGE,
    )
case(
    "dense that is read before its bias",
    lambda b, x: [
        (y := b.matmul(x, filled(b, x, 4, 3))) + filled(b, x, 3),
        y,
        (z := b.matmul(x, filled(b, x, 4, 2))) * (z + filled(b, x, 2)),
    ],
    IMAGE,
)
case(
    "a hard gate that is read",
    lambda b, x: [(gate := b.emit(ops.HardSigmoid, x, slope=1 / 6)), x * gate],
    ROWS,
)
case(
    "Broadcast before a unit axis",
    lambda b, x: [b.broadcast(x, shape) for shape in ((2, 2, 3, 1), (2, 2, 3, 4), (2, 3, 4))],
    (2, 3, 1),
)
case(
    "a hard gate into a Swish",
    lambda b, x: b.emit(ops.Swish, b.emit(ops.HardSigmoid, x, slope=1 / 6), beta=1),
    ROWS,
)
case(
    "Normalize a convolved volume",
    lambda b, x: b.emit(
        ops.Normalize,
        b.conv(x, filled(b, x, 1, 1, 1, 4, 4)),
        axes=(1, 2, 3),
        epsilon=0.01,
        epsilon_inside=True,
    ),
    (2, 3, 2, 3, 4),
)
case(
    "one unit plus a constant for each row",
    lambda b, x: b.matmul(x, filled(b, x, 4, 1)) + filled(b, x, 5, 1, 1),
    IMAGE,
)
case("an unread input", lambda b, x, y, z: y + 1, ROWS, ROWS, ROWS)
case("a constant output", lambda b, x: [x + 1, filled(b, x, 2, 3)], ROWS)

# Integers and truths


def keypoints(b, x):
    peaks = b.emit(ops.ArgMax, b.reshape(x, [2, 30, 4]), axis=1, dtype=I32)
    return [b.cast(y, F32) for y in (peaks // 6, peaks % 6, (peaks - 15) // 4, (peaks - 15) / 4)]


case("keypoints", keypoints, IMAGE)
case(
    "remainders of int64",
    lambda b, x: [b.cast(y, F32) for i in [b.cast(x, I64)] for y in (i % 3, i % -3, i // 2)],
    ROWS,
)
case(
    "MaxPool of a whole volume",
    lambda b, x: b.emit(ops.MaxPool, x, window=(3, 2, 3), strides=(1, 1, 1), padding=((0, 0),) * 3),
    (2, 3, 2, 3, 4),
)
case("Cast truncates", lambda b, x: b.cast(b.cast(x, I32), F32) * 2, ROWS)
case("Cast to a truth", lambda b, x: b.cast(b.cast(b.emit(ops.Relu, x), BOOL), F32), ROWS)
case(
    "an image in bytes", lambda b, x: convolved(b, b.cast(x, F32)), Input(IMAGE, 0, 255), dtype="u8"
)
case("bytes moved", lambda b, x: b.slice(b.transpose(x, [1, 0]), 0, 1, 3), ROWS, dtype="u8")
case("bytes that wrap", lambda b, x: b.cast(x + x, F32), Input(ROWS, 0, 255), dtype="u8")
case(
    "an image to bytes", lambda b, x: b.cast(b.emit(ops.Clamp, x * 40, low=0, high=255), U8), IMAGE
)
case(
    "an embedding", lambda b, i: b.gather(b.const(np.eye(9, 3), F32), i, 0), Input(ROWS, 0, 8, I32)
)
for dtype in U8, I8, F16:
    case(
        f"weights in {dtype}",
        lambda b, x, dtype=dtype: b.matmul(
            x, b.emit(ops.Widen, b.const(np.arange(15).reshape(5, 3) * 8, dtype), dtype=F32)
        ),
        ROWS,
    )


def logic(b, x, y):
    p, q = b.less(x, 0), b.less(y, 0)
    mask = b.const(np.arange(5) % 2 == 0)
    truths = [p & q, p | q, b.emit(ops.Xor, p, q), b.emit(ops.Not, p), b.equal(p, q), p & mask]
    truths += [b.reduce(op, p, [1], keep_dims=True) for op in (ops.ReduceAny, ops.ReduceAll)]
    return [b.select(truth, x, y) for truth in (*truths, mask)] + truths[:1]


case("logic", logic, ROWS, ROWS)

# Control flow


def scan(b, x):
    def step(i, rows, total):
        total = b.emit(ops.Tanh, total + b.gather(x, i, 0))
        row = b.unsqueeze(total, [0])
        return [b.emit(ops.ScatterND, rows, b.reshape(i, [1, 1]), row, combine="replace"), total]

    return b.repeat(4, step, [b.full([4, *ROWS], 0, F32), b.full(ROWS, 0, F32)])


case("a counted loop", scan, (4, *ROWS))
case(
    "a loop that keeps the previous value",
    lambda b, x: b.repeat(3, lambda i, y, z: [b.emit(ops.Relu, z) * 2 - 1, y], [x + 1, -x]),
    ROWS,
)
for sign in -1, 1:
    case(
        f"a branch on {sign}",
        lambda b, x: b.cond(
            b.less(0, b.reduce(ops.ReduceSum, x, [0, 1])), lambda: [x * 2], lambda: [x - 1]
        ),
        Input(ROWS, sign - 0.5, sign + 0.5),
    )
