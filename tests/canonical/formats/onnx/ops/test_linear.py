"""Matrix products as a Gemm."""

import pytest

from tests.canonical.formats.onnx.support import checked_operators
from tests.support.harness import floats, weights


def test_a_dense_layer_is_a_gemm():
    def build(b, x):
        return b.matmul(b.transpose(x, [1, 0]), b.const(weights(3, 5)), b.const(weights(5)))

    assert checked_operators(build, floats(3, 2)) == {"Gemm": 1}


@pytest.mark.parametrize(
    ("add", "fuses"),
    [
        (lambda y, z: [z + y], True),
        (lambda y, z: [y + z, y], False),
        (lambda y, z: [y + y], False),
        (lambda y, z: [y + weights(2, 1)], False),
        (lambda y, z: [y + weights(4, 1, 1)], False),
    ],
    ids=["sum", "second reader", "doubled", "a column", "enlarged"],
)
def test_a_gemm_takes_in_an_addition(add, fuses):
    def build(b, x, z):
        return add(b.matmul(x, b.const(weights(3, 5))), z)

    assert ("Add" not in checked_operators(build, floats(2, 3), floats(2, 5))) == fuses
