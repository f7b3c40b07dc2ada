"""Every canonical op, in LiteRT against the interpreter."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical import ops
from canonical.ir.types import DTYPES, F16, F32, F64
from tests.canonical.formats.tflite.ops.op_cases import CASES
from tests.support.harness import assert_same, floats, trace
from tests.support.runtimes import deploy


@pytest.mark.parametrize("name", CASES)
def test_matches_the_interpreter(name):
    case = CASES[name]
    for dtype in map(DTYPES.get, case.dtypes):
        for dynamic in {False, case.has_named_sizes}:
            graph = case.graph(dtype, dynamic)
            run = deploy(graph, "tflite")
            for feeds in case.samples(dtype, dynamic):
                want = list(canonical.run(graph, feeds).values())
                assert_same(run(feeds), want, where=f"on {dtype}, {dynamic=}")


def test_the_cases_use_every_op_that_cannot_be_expanded():
    used = {n.op for c in CASES.values() for n in c.graph(DTYPES[c.dtypes[0]], True).all_nodes()}
    tested_elsewhere = {ops.Custom, ops.RandomNormal, ops.RandomUniform}
    primitives = {op for op in canonical.ir.OPS.values() if op.expand is None}
    # TFLite has no kernels for these, and refuses them.
    on_strings = {op for op in primitives if op.__module__ == ops.strings.__name__}
    assert primitives - used - on_strings == tested_elsewhere


@pytest.mark.parametrize(
    ("build", "dtype", "message"),
    [
        (lambda x: x + x, "float64", r"Add +'add' +has no kernel for f64"),
        (tf.nn.softplus, "float64", r"Softplus +'Softplus' +has no kernel for f64"),
        (lambda x: tf.cast(x, tf.float32), "uint64", r"Cast +'Cast' +has no kernel for u64"),
    ],
)
def test_what_no_kernel_computes_is_refused_by_name(tmp_path, build, dtype, message):
    graph = trace(build, floats(3, low=0, dtype=dtype)).convert("tflite").graph
    with pytest.raises(canonical.UnsupportedError, match=message):
        canonical.save(graph, tmp_path / "model.tflite")
    assert not list(tmp_path.iterdir())


def test_float64_is_moved_without_loss():
    x = floats(4, 3, dtype=F64)
    model = trace(lambda x: tf.gather(tf.concat([x, tf.pad(x, [[1, 0], [0, 0]])], 0), [5, 2]), x)
    (got,) = deploy(model.convert("tflite").graph, "tflite")(model.samples[0])
    np.testing.assert_array_equal(got, model.answers[0][0])


def test_erf_has_float32_accuracy_at_every_scale():
    x = np.geomspace(1e-30, 1e30, 2000, dtype=F32)
    x = np.concatenate([x, -x, np.linspace(-5, 5, 2000, dtype=F32), F32.type([np.inf, np.nan])])
    model = trace(tf.math.erf, x)
    (got,) = deploy(model.convert("tflite").graph, "tflite")(model.samples[0])
    np.testing.assert_allclose(got, model.answers[0][0], rtol=1e-6)


def test_rsqrt_of_zero_is_infinite():
    trace(tf.math.rsqrt, F32.type([0, 4, -1, np.inf])).compare("tflite")


def test_floor_division_rounds_the_quotient_first():
    trace(lambda x, y: x // y, F32.type([1, 6, -1]), F32.type([0.1, 0.2, 0.1])).compare("tflite")


def test_float16_is_rounded_after_each_op():
    model = trace(lambda x, y: (x + y) * y, floats(50, dtype=F16), floats(50, seed=1, dtype=F16))
    (got,) = deploy(model.convert("tflite", Optimize=False).graph, "tflite")(model.samples[0])
    np.testing.assert_array_equal(got, model.answers[0][0])


def test_random_ops_draw_from_their_distributions():
    b = canonical.Builder()
    shape = b.sizes(b.input("x", F32, [5000]))
    uniform = b.emit(ops.RandomUniform, shape=shape, dtype=F32, low=2.0, high=5.0)
    normal = b.emit(ops.RandomNormal, shape=shape, dtype=F16)
    run = deploy(b.finish({"uniform": uniform, "normal": normal}), "tflite")
    uniform, normal = run({"x": floats(5000)})
    assert 2 <= uniform.min() < 2.1 and 4.9 < uniform.max() <= 5
    assert abs(normal.astype(F32).mean()) < 0.1 and abs(normal.astype(F32).std() - 1) < 0.1
