"""Shorthands for the tables of canonicalizer cases."""

import inspect

import numpy as np
import tensorflow as tf

INF, NAN = np.inf, np.nan


def f32(values):
    return np.array(values, "float32")


def i32(values):
    return np.array(values, "int32")


def i64(values):
    return np.array(values, "int64")


def call(name, *inputs, **attrs):
    """A raw op on positional inputs."""
    function = getattr(tf.raw_ops, name)
    names = inspect.signature(function).parameters
    return function(**dict(zip(names, inputs, strict=False)), **attrs)


def compiled(build):
    """For the ops that TensorFlow runs on a CPU only through XLA."""
    return tf.function(build, jit_compile=True, autograph=False)


def each(*names, **attrs):
    """A function that applies every one of these ops to its arguments."""
    return lambda *inputs: [call(name, *inputs, **attrs) for name in names]
