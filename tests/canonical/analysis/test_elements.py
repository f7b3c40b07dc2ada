"""Ranges and wholeness, against what the interpreter computes."""

import numpy as np

import canonical
from canonical import ops
from canonical.analysis.elements import is_whole, may_be_large, value_range
from canonical.ir.types import F32, I8, I32, U8

STEPS = [
    lambda b, x, y: x + y,
    lambda b, x, y: x * y,
    lambda b, x, y: x * -3,
    lambda b, x, y: x % 7,
    lambda b, x, y: b.maximum(x, y),
    lambda b, x, y: b.minimum(x, y),
    lambda b, x, y: b.emit(ops.Abs, x),
    lambda b, x, y: b.emit(ops.Relu, x),
    lambda b, x, y: b.emit(ops.Clamp, x, low=-5, high=9),
    lambda b, x, y: b.select(b.less(x, y), x, y),
    lambda b, x, y: b.slice(b.pad(x, [(1, 0)]), 0, 0, -1),
    lambda b, x, y: b.cast(b.cast(b.cast(x, I32), I8), x.dtype),
    lambda b, x, y: b.cast(b.cast(x, F32) * 0.3, x.dtype),
    lambda b, x, y: b.cast(b.emit(ops.Floor, b.cast(x, F32) * 0.3), x.dtype),
]


def test_what_is_claimed_of_random_graphs_holds():
    rng = np.random.default_rng(0)
    narrowed = whole = 0
    for dtype in [F32, I32] * 60:
        b = canonical.Builder()
        pool = [b.cast(b.input("u", U8, [64]), dtype), b.cast(b.input("s", I8, [64]), dtype)]
        for step in rng.choice(len(STEPS), 4):
            pool.append(STEPS[step](b, pool[-1], pool[rng.integers(len(pool))]))
        feeds = {name: rng.integers(0, 256, 64).astype(d) for name, d in (("u", U8), ("s", I8))}
        (result,) = canonical.run(b.finish({"y": pool[-1]}), feeds).values()
        low, high = value_range(pool[-1])
        assert low - 1e-5 * abs(low) <= result.min() and result.max() <= high + 1e-5 * abs(high)
        narrowed += high < 2**31 - 1
        if dtype == F32 and is_whole(pool[-1]):
            whole += 1
            assert (result == np.floor(result)).all()
    assert narrowed > 60 and 10 < whole < 60


def test_only_fed_words_and_large_constants_may_be_large():
    b = canonical.Builder()
    ids, pixels = b.input("ids", I32, [4]), b.cast(b.input("pixels", U8, [4]), I32)
    peak = b.emit(ops.ArgMax, ids, axis=0, dtype=I32)
    assert may_be_large(ids + 1) and may_be_large(pixels * 2**25)
    assert may_be_large(pixels * 1_000_003 + 7) and not may_be_large(pixels * pixels * 255)
    assert not may_be_large(pixels * 3 + peak) and not may_be_large(b.gather(pixels, ids, 0))
