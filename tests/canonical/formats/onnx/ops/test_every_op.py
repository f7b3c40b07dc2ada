"""Every canonical op in ONNX Runtime, against the interpreter."""

import numpy as np
import pytest

import canonical
from canonical import ops
from canonical.formats.onnx.backend import BACKEND
from canonical.formats.onnx.file.schema import IR_VERSIONS
from canonical.ir import OPS
from canonical.ir.types import DTYPES, F16, F32, F64
from tests.canonical.formats.onnx.ops.op_cases import CASES
from tests.canonical.formats.onnx.support import assert_runs_alike, exported, graph_of, sample
from tests.support.runtimes import deploy

EVERY_AXIS = range(8)


def inputs_for(case, dtype):
    kind = "extreme" if dtype.kind in case.extreme else "plain"
    return [sample(dtype, shape, kind, seed) for seed, shape in enumerate(case.shapes)]


def takes(case, dtype):
    try:
        graph_of(case.build, *inputs_for(case, dtype))
    except canonical.UnsupportedError:
        return False
    return True


def together(uses, unknown_axes):
    """One graph for several (case, dtype) pairs, since a session is slow to start."""
    arrays = [inputs_for(case, dtype) for case, dtype in uses]

    def build(b, *inputs):
        remaining, results = iter(inputs), []
        for case, _ in uses:
            built = case.build(b, *[next(remaining) for _ in case.shapes])
            results += built if isinstance(built, list) else [built]
        return results

    return graph_of(build, *[x for some in arrays for x in some], unknown_axes=unknown_axes)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_every_dtype(name):
    case = CASES[name]
    dtypes = [d for d in DTYPES.values() if d.name not in case.refused and takes(case, d)]
    assert dtypes
    for opset, unknown_axes in [(case.integers_since, EVERY_AXIS), (21, ())]:
        graph, feeds = together([(case, d) for d in dtypes], unknown_axes)
        assert_runs_alike(
            graph, feeds, opset=opset, runtime="onnxruntime" if "NaN" in name else None
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("opset", IR_VERSIONS)
def test_every_opset(opset):
    runtime = "onnxruntime" if opset % 4 < 2 else None
    cases = [case for name, case in CASES.items() if runtime or "NaN" not in name]
    uses = [(case, F32 if takes(case, F32) else DTYPES["bool"]) for case in cases]
    graph, feeds = together(uses, EVERY_AXIS if opset % 2 else ())
    assert_runs_alike(graph, feeds, opset=opset, runtime=runtime)


@pytest.mark.parametrize(
    "name", [n for n, c in CASES.items() if c.refused or c.integers_since > 13]
)
def test_refusals_name_the_op_and_the_cause(name):
    case = CASES[name]
    dtype = np.dtype(case.refused[0] if case.refused else "int32")
    graph, _ = graph_of(case.build, *inputs_for(case, dtype))
    with pytest.raises(canonical.UnsupportedError, match=f"{name} .*(needs opset 18|f64)"):
        exported(graph, opset=17)


def test_every_op_has_a_way_to_onnx():
    handled = {ops.Const, *BACKEND.writers, *BACKEND.legalizations}
    assert [name for name, op in OPS.items() if op not in handled and not op.expand] == []


@pytest.mark.parametrize("dtype", [F16, F32, F64])
def test_random_ops_have_their_distributions(dtype):
    def build(b, x):
        uniform = {"dtype": dtype, "low": 2.0, "high": 3.0}
        return [
            b.emit(ops.RandomUniform, shape=[9000], **uniform),
            b.emit(ops.RandomUniform, shape=b.sizes(x), **uniform),
            b.emit(ops.RandomNormal, shape=b.sizes(x), dtype=dtype),
            b.emit(ops.RandomNormal, shape=[], dtype=dtype),
        ]

    graph, feeds = graph_of(build, np.zeros(9000, F32), unknown_axes=[0])
    first, second, normal, single = deploy(graph, "onnx")(feeds)
    assert (first.dtype, second.shape, single.shape) == (dtype, (9000,), ())
    assert 2 <= first.min() < 2.01 and 2.99 < first.max() < 3
    assert not np.array_equal(first, second)
    assert abs(normal.astype(float).mean()) < 0.1 and abs(normal.astype(float).std() - 1) < 0.1
