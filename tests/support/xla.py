"""XLA's ops, called as jax2tf calls them."""

import re

import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2 as messages

import canonical
from tests.support.harness import trace
from tests.support.tables import compiled

__all__ = ["assert_refused", "conv", "dot", "messages", "on_scalars", "reduce_window", "xla"]


def on_scalars(function, *dtypes):
    specs = [tf.TensorSpec((), dtype) for dtype in dtypes]
    return tf.function(lambda *xs: function(*xs), autograph=False).get_concrete_function(*specs)


def conv(x, w, layouts="NHWC HWIO NHWC", *, strides=None, padding=None, **options):
    """N and C are the batch and the channels, I and O those of the filter."""
    given, kernel, result = layouts.split()
    spatial = [label for label in given if label not in "NC"]
    numbers = messages.ConvolutionDimensionNumbers(
        input_batch_dimension=given.index("N"),
        input_feature_dimension=given.index("C"),
        input_spatial_dimensions=map(given.index, spatial),
        kernel_input_feature_dimension=kernel.index("I"),
        kernel_output_feature_dimension=kernel.index("O"),
        kernel_spatial_dimensions=map(kernel.index, spatial),
        output_batch_dimension=result.index("N"),
        output_feature_dimension=result.index("C"),
        output_spatial_dimensions=map(result.index, spatial),
    )
    ones = tf.ones(len(spatial), tf.int32)
    padding = tf.zeros([len(spatial), 2], tf.int32) if padding is None else padding
    options = {"lhs_dilation": ones, "rhs_dilation": ones, "use_v2": True} | options
    operands = map(tf.convert_to_tensor, (x, w))
    return xla.conv(*operands, strides or ones, padding, dimension_numbers=numbers, **options)


def dot(x, y, contracting, batch=((), ()), **options):
    numbers = messages.DotDimensionNumbers(
        lhs_contracting_dimensions=contracting[0],
        rhs_contracting_dimensions=contracting[1],
        lhs_batch_dimensions=batch[0],
        rhs_batch_dimensions=batch[1],
    )
    operands = map(tf.convert_to_tensor, (x, y))
    return xla.dot_general(*operands, numbers, **{"use_v2": True} | options)


def reduce_window(x, initial, function, window, strides=None, **options):
    reducer = on_scalars(function, x.dtype, x.dtype)
    initial = tf.cast(initial, x.dtype)
    return xla.reduce_window(x, initial, reducer, window, strides, **options)


def assert_refused(reason, build, *feeds, **tracing):
    model = trace(compiled(build), *feeds, **tracing)
    with pytest.raises(canonical.UnsupportedError, match=re.escape(reason)):
        model.convert()
