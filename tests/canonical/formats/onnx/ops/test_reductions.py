"""A mean as a global pool."""

from canonical import ops
from tests.canonical.formats.onnx.support import checked_operators, on_channels_first
from tests.support.harness import floats


def test_global_pools():
    mean = on_channels_first(lambda b, x: b.reduce(ops.ReduceMean, x, [1, 2], keep_dims=True))
    assert mean == {"GlobalAveragePool": 1}


def test_a_mean_over_four_axes_is_no_pool():
    def build(b, x):
        return b.reduce(ops.ReduceMean, x, [2, 3, 4, 5])

    assert checked_operators(build, floats(2, 3, 2, 2, 3, 2)).keys() == {"ReduceMean"}
