"""The plain file's spellings. tests/consumers runs each of them in the runtime that it is for."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from canonical.formats.tflite.portable import MAX_EXACT_FACTOR
from canonical.ops.image import source_positions
from tests.canonical.formats.tflite.files import operator_counts, parsed
from tests.canonical.passes.library_graphs import network
from tests.support.harness import floats, trace, weights

IMAGE = floats(1, 5, 4, 2)


def test_a_whole_upsampling_needs_no_half_pixels():
    model = network(keras.layers.UpSampling2D((2, 3)), IMAGE)
    assert "RESIZE_NEAREST_NEIGHBOR" in operator_counts(model.compare("tflite").graph)

    def triple(x):
        return tf.image.resize(x, tf.shape(x)[1:3] * 3, "nearest")

    graph = trace(triple, IMAGE, also=[[floats(1, 7, 9, 2)]]).compare("tflite").graph
    options = [one.builtinOptions for one in parsed(graph).subgraphs[0].operators]
    assert [one.halfPixelCenters for one in options if hasattr(one, "alignCorners")] == [False]


@pytest.mark.parametrize("factor", range(1, MAX_EXACT_FACTOR + 1))
def test_small_factors_repeat_each_pixel_either_way(factor):
    size = 8192
    for coordinates in "half_pixel", "asymmetric":
        positions = source_positions(size, size * factor, coordinates, "nearest")
        np.testing.assert_array_equal(positions.astype(int), np.arange(size).repeat(factor))


def test_other_nearest_resizes_are_gathers():
    model = trace(lambda x: tf.image.resize(x, [7, 3], "nearest"), IMAGE)
    assert operator_counts(model.compare("tflite").graph) == {"GATHER": 2}


def test_a_transposed_convolution_holds_no_activation():
    def build(x):
        return tf.nn.relu(tf.nn.conv2d_transpose(x, weights(3, 3, 4, 2), [1, 10, 8, 4], 2))

    graph = trace(build, IMAGE).compare("tflite").graph
    assert operator_counts(graph) == {"TRANSPOSE_CONV": 1, "RELU": 1}


def test_a_clamp_to_one_is_still_one_operator():
    model = trace(lambda x: tf.clip_by_value(x, -1, 1), IMAGE)
    assert operator_counts(model.compare("tflite").graph) == {"MUL": 1}
