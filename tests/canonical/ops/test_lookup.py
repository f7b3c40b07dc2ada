"""Lookup against a Python dictionary, in the interpreter and in both runtimes."""

import numpy as np
import onnx
import pytest

import canonical
from canonical import Builder, ops
from canonical.ir.dims import unknown
from canonical.ir.strings import as_strings
from tests.support.harness import TARGETS, op_counts
from tests.support.runtimes import deploy

RNG = np.random.default_rng(0)
I32, I64 = np.iinfo("int32"), np.iinfo("int64")
KEYS = {
    "one": np.array([7]),
    "from zero": np.arange(50),
    "gaps": RNG.choice(np.arange(-300, 900), 400, replace=False).astype("int32"),
    "far from zero": RNG.permutation(100) + 2**40,
    "sparse i32": np.array([I32.min, -5, 0, 10**6, I32.max], "int32"),
    "sparse i64": np.array([I64.min, -(2**32), -1, 1, 2**32 + 1, 2**53 + 1, I64.max]),
    "at the lower limit": I64.min + np.arange(4),
    "at the upper limit": (I32.max - np.arange(4)).astype("int32"),
    "random": np.unique(RNG.integers(I64.min, I64.max, 5000)),
    "round numbers": np.arange(-2000, 2000) * 10**6,
    "clusters": (np.arange(7)[:, None] * 2**32 + np.arange(500)).ravel(),
    "words": as_strings(["", "a", "A", "a\0", "a b", "naïve", "東京"]),
}


def probes(keys):
    """Every key, and what lies next to one or agrees with it in some bits."""
    if keys.dtype == object:
        return np.concatenate([keys, keys + b"x", as_strings([" ", "aa"])])
    limits = np.iinfo(keys.dtype)
    others = [
        keys + 1,
        keys - 1,
        -keys,
        keys ^ (1 << limits.bits // 2),
        [limits.min, limits.max, 0],
    ]
    return np.concatenate([keys, *others]).astype(keys.dtype)


def graph_of(keys, values, default, shape):
    b = Builder()
    x = b.input("x", keys.dtype, shape)
    return b.finish({"y": b.emit(ops.Lookup, x, b.const(keys), b.const(values), default=default)})


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", KEYS)
def test_agrees_with_a_dictionary(name, dtype):
    keys, limits = KEYS[name], np.iinfo(dtype)
    values = np.random.default_rng(1).integers(limits.min, limits.max, len(keys), dtype)
    table, x = dict(zip(keys.tolist(), values.tolist(), strict=True)), probes(keys)
    want = np.array([table.get(key, limits.min + 3) for key in x.tolist()], dtype)
    for target in TARGETS:
        run = deploy(graph_of(keys, values, limits.min + 3, [unknown()]), target)
        for count in (len(x), 0, 1):
            np.testing.assert_array_equal(run({"x": x[:count]})[0], want[:count], strict=True)


@pytest.mark.parametrize("shape", [(), (2, 1, 2, 1, 2)])
@pytest.mark.parametrize("name", ["gaps", "sparse i64", "words"])
def test_keeps_the_shape(name, shape):
    keys = KEYS[name]
    positions = np.arange(np.prod(shape, dtype=int)).reshape(shape) % len(keys)
    feeds = {"x": np.asarray(keys[positions], keys.dtype)}
    for target in TARGETS:
        (got,) = deploy(graph_of(keys, np.arange(len(keys)), -1, shape), target)(feeds)
        np.testing.assert_array_equal(got, positions, strict=True)


@pytest.mark.parametrize("name", [name for name in KEYS if name != "words"])
def test_integers_take_a_few_operators_and_memory_in_proportion_to_the_keys(name):
    keys = KEYS[name]
    graph = graph_of(keys, np.arange(len(keys)), -1, [3])
    legal = canonical.legalize(graph, "test", lambda node: node.op is ops.Lookup and "is composite")
    assert op_counts(legal).total() <= 11
    assert all(x.shape == (3,) for x in legal.values() if x.data is None)
    assert sum(x.data.size for x in legal.values() if x.data is not None) < 8 * len(keys) + 1100


def test_only_strings_need_label_encoder(tmp_path):
    for name, domains in ("random", [""]), ("words", ["", "ai.onnx.ml"]):
        keys = KEYS[name]
        canonical.save(graph_of(keys, np.arange(len(keys)), -1, [3]), tmp_path / "m.onnx")
        assert [one.domain for one in onnx.load(tmp_path / "m.onnx").opset_import] == domains


def test_tflite_stores_a_table_once_for_all_its_lookups(tmp_path):
    words, values = as_strings([f"word {n:020}" for n in range(1000)]), np.arange(1000)
    b = Builder()
    x = b.input("x", "string", [2])
    found = [b.emit(ops.Lookup, x, b.const(words), b.const(values), default=n) for n in (-1, -2)]
    graph = b.finish({"y": found[0], "z": found[1]})
    canonical.save(graph, tmp_path / "m.tflite")
    assert (tmp_path / "m.tflite").stat().st_size < 40_000
    got = deploy(graph, "tflite")({"x": as_strings([words[5], "other"])})
    assert [y.tolist() for y in got] == [[5, -1], [5, -2]]


def test_circle_refuses_a_table_of_strings(tmp_path):
    with pytest.raises(canonical.UnsupportedError, match=r"Lookup .* has no kernel for str"):
        canonical.save(graph_of(KEYS["words"], np.arange(7), -1, [3]), tmp_path / "m.circle")


def test_openvino_refuses_keys_that_it_would_truncate(tmp_path):
    near, far = (graph_of(np.arange(3) + start, np.arange(3), -1, [3]) for start in (9, 2**40))
    canonical.save(near, tmp_path / "m.onnx", runtime="openvino")
    with pytest.raises(canonical.UnsupportedError, match=r"Lookup .* beyond 32 bits"):
        canonical.save(far, tmp_path / "m.onnx", runtime="openvino")
