import numpy as np
import pytest
import tensorflow as tf

import canonical
from tests.support.harness import Cases, Model, floats, ints, trace, weights
from tests.support.tables import compiled
from tests.support.xla import assert_refused, conv, dot, messages, xla

cases = Cases()
W = weights(3, 2, 4, 6)


def convolutions(x):
    highest = messages.PrecisionConfig(operand_precision=[messages.PrecisionConfig.HIGHEST] * 2)
    return [
        conv(x, W, strides=[2, 1], padding=[(1, 1), (0, 1)], precision_config=highest),
        conv(x, W, padding=[(-1, 3), (2, -2)], rhs_dilation=[1, 2], use_v2=False),
        conv(x, weights(3, 3, 1, 8), padding=[(1, 1)] * 2, feature_group_count=4),
        conv(x, weights(2, 2, 2, 6), strides=[2, 2], lhs_dilation=[3, 2], feature_group_count=2),
        conv(x, W, padding=[(2, 4), (0, 0)], lhs_dilation=[2, 3], rhs_dilation=[2, 1]),
        conv(x, W, padding=[(3, 0), (-1, 1)], lhs_dilation=[2, 2]),
        conv(x, W, batch_group_count=2),
        conv(tf.transpose(x, [0, 3, 1, 2]), weights(5, 4, 2, 3), "NCHW OIHW NCHW"),
        conv(tf.transpose(x, [1, 3, 2, 0]), weights(4, 2, 5, 3), "HCWN IWOH WNCH"),
        conv(x[:, 0], weights(3, 4, 2), "NWC WIO NWC", lhs_dilation=[2], padding=[(2, 1)]),
        conv(x[..., None], weights(2, 2, 2, 1, 3), "NDHWC DHWIO NDHWC", strides=[1, 2, 1]),
    ]


def padded_by_its_size(x):
    """As jax2tf pads an image whose size is polymorphic."""
    odd = tf.shape(x)[1] % 2
    return conv(x, W, strides=[2, 2], padding=[(odd, 1), (1 - 2 * odd, 0)])


def products(x, y):
    return [
        dot(x, weights(4, 5), ([2], [0])),
        dot(x, weights(5, 3), ([1], [1]), use_v2=False),
        dot(x, y, ([2], [0]), ([0], [2])),
        dot(x, y, ([2, 1], [0, 1]), ([0], [2])),
        dot(x, y, ([], []), ([1, 0], [1, 2])),
        dot(x, y, ([0, 1, 2], [2, 1, 0])),
        dot(x[0, 0], y[0, :, 0], ([], [])),
        xla.einsum(x, y, "abc,cda->dba"),
    ]


def widened(small, half):
    filters = ints(2, 2, 3, 2, low=-128, high=127, dtype="int8")
    return [
        dot(small, filters, ([3], [2]), preferred_element_type=tf.int32),
        conv(small, filters, preferred_element_type=tf.int32),
        dot(half, half, ([1], [1]), preferred_element_type=tf.float32),
        dot(half, weights(3, 2), ([1], [0])),
    ]


IMAGES = floats(2, 6, 7, 4)
cases.add("conv", compiled(convolutions), IMAGES)
cases.add("conv of unknown sizes", compiled(convolutions), IMAGES, also=[[floats(4, 7, 8, 4)]])
cases.add("computed padding", compiled(padded_by_its_size), IMAGES, also=[[floats(2, 7, 7, 4)]])
DOT_FEEDS = floats(2, 3, 4), floats(4, 3, 2)
cases.add("dot", compiled(products), *DOT_FEEDS, also=[(floats(5, 3, 4), floats(4, 3, 5))])
SMALL = ints(1, 3, 3, 3, low=-128, high=127, dtype="int8")
cases.add("preferred types", compiled(widened), SMALL, floats(2, 3, dtype="float16"))

test_matches_tensorflow = cases.test()


def test_a_layer_becomes_one_op():
    def layers(x):
        x = conv(x, W, strides=[2, 2], padding=[(0, 1), (0, 1)]) + weights(6)
        x = conv(tf.tanh(x), weights(4, 4, 6, 3), padding=[(2, 2)] * 2, lhs_dilation=[2, 2])
        return dot(tf.tanh(x), weights(3, 5), ([3], [0])) + weights(5)

    ops = trace(compiled(layers), IMAGES).compare().ops
    assert ops == {"Conv": 1, "ConvTranspose": 1, "MatMul": 1, "Tanh": 2}


def test_floats_are_not_summed_as_integers():
    def build(x):
        return dot(x, x, ([0], [0]), preferred_element_type=tf.int32)

    assert_refused("preferred_element_type=int32 for float32", build, floats(3))


@pytest.mark.parametrize(
    ("numbers", "reason"),
    [
        (b"\x0a\x05", "are no DotDimensionNumbers"),
        (b"\x0a\x01\x07\x12\x01\x00", r"name the axes \[7\] at rank 2"),
        (b"\x0a\x01\x01", "without a partner"),
        (b"\x0a\x01\x01\x12\x01\x00\x78\x01", "a field that we do not know"),
    ],
)
def test_bad_dimension_numbers_are_refused(numbers, reason):
    model = trace(lambda x: dot(x, np.eye(2, dtype="float32"), ([1], [0])), floats(2, 2))
    graph_def = model.graph_def
    next(n for n in graph_def.node if n.op == "XlaDotV2").attr["dimension_numbers"].s = numbers
    with pytest.raises(canonical.UnsupportedError, match=reason):
        Model(graph_def, model.samples, model.outputs).convert()
