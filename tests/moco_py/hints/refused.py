"""Refused models, and a check of the flags that are suggested for them against TensorFlow."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tests.support.command import moco
from tests.support.harness import assert_same, floats, v1, weights
from tests.support.runtimes import load

# A node with this in its name becomes an op that nobody knows, once TensorFlow has run it.
MYSTERY = "mystery"


def dense(x, units, name):
    kernel = weights(int(x.shape[-1]), units, seed=len(name))
    return tf.tanh(tf.matmul(x, kernel) + weights(units), name=name)


def convolution(x, channels, name, given=3):
    return tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, given, channels), 1, "SAME"), name=name)


def python(x, name="python"):
    return v1.py_func(lambda array: array * 2 + 1, [x], x.dtype, name=name)


def mystery(x):
    return tf.sin(x, name=MYSTERY)


def jpeg(seed=0):
    pixels = floats(6, 5, 3, low=0, high=255, seed=seed).astype("uint8")
    return tf.io.encode_jpeg(pixels).numpy()


class Suggested(NamedTuple):
    """What `convert` says of a model that it refuses."""

    hints: list[str]
    flags: list[str]

    def __contains__(self, words):
        return any(words in hint for hint in self.hints)


def suggested(model, output, *given):
    result = moco("convert", model, "-o", output, *given)
    assert result.status == 1, result.err
    hints = re.findall(r"^hint: (.*)", result.err, re.MULTILINE)
    flags = re.search(r" with (--\w+=.*)", hints[0]) if hints else None
    assert not re.search("SIZES|Traceback", result.err)
    return Suggested(hints, shlex.split(flags[1]) if flags else [])


def converted(model, output, *flags):
    """The file in its runtime."""
    result = moco("convert", model, "-o", output, *flags)
    assert result.status == 0, result.err
    return load(output)


class Frozen:
    """A frozen graph. `build` takes no arguments, and gives a feed for each placeholder."""

    def __init__(self, folder, build, v1_control_flow=True):
        if v1_control_flow:
            v1.disable_control_flow_v2()
        try:
            with tf.Graph().as_default() as self._graph:
                self._feeds = build()
        finally:
            v1.enable_control_flow_v2()
        graph_def = self._graph.as_graph_def()
        for node in graph_def.node:
            if MYSTERY in node.name and node.op == "Sin":
                node.op = "Mystery"
        self.folder, self.path = folder, folder / "model.pb"
        self.path.write_bytes(graph_def.SerializeToString())

    def follow_hint(self, *given, suffix="onnx"):
        """Converts with the suggested flags. The file must agree with the uncut model."""
        output = self.folder / f"model.{suffix}"
        found = suggested(self.path, output, *given)
        assert found.flags, found.hints
        self.compare(converted(self.path, output, *given, *found.flags))
        return found

    def compare(self, file):
        with v1.Session(graph=self._graph) as session:
            fed, wanted = session.run([list(file.inputs), file.outputs], self._feeds)
        feeds = {name: np.asarray(x) for name, x in zip(file.inputs, fed, strict=True)}
        assert_same(file.run(feeds), wanted, 1e-4)
