"""Calibrates a traced model, and measures it against TensorFlow on fresh samples."""

import json
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import canonical
import moco_py
from tests.support.harness import Model, floats, trace, weights
from tests.support.runtimes import deploy


class Warnings(canonical.Observer):
    def __init__(self):
        self.messages = []

    def warned(self, message):
        self.messages.append(message)


class Calibrated(NamedTuple):
    graph: canonical.Graph
    warnings: list
    # Of the first output, in the target's runtime.
    snr: float

    @property
    def figures(self):
        return json.loads(self.graph.notes["calibration"])


def snr(got, want):
    got, want = np.asarray(got, float), np.asarray(want, float)
    return 10 * np.log10(np.sum(want**2) / np.sum((got - want) ** 2))


def calibrated(build, draw, target="tflite", count=64, **options):
    """`draw(seed)` gives one sample."""
    fresh = [[draw(1000 + seed)] for seed in range(12)]
    model = trace(build, *fresh[0], also=fresh[1:])
    return measured(model, ([draw(seed)] for seed in range(count)), target, **options)


def measured(model: Model, samples, target="tflite", **options):
    warnings = Warnings()
    graph = moco_py.convert(
        model.data,
        inputs=model.inputs,
        outputs=model.outputs,
        target=target,
        calibrate=samples,
        progress=canonical.Progress(warnings),
        **options,
    )
    canonical.verify(graph)
    run = deploy(graph, target)
    got = [run(feeds)[0] for feeds in model.samples]
    flat = [np.concatenate([y.ravel() for y in ys]) for ys in (got, [a[0] for a in model.answers])]
    return Calibrated(graph, warnings.messages, snr(*flat))


def image(seed, channels=4):
    return floats(1, 8, 8, channels, seed=seed)


def row(seed, size=12):
    return floats(1, size, seed=seed)


def conv(x, outputs, size=3, seed=0, gains=1, name=None, **attrs):
    inputs = x.shape[-1]
    kernel = weights(size, size, inputs, outputs, seed=seed) / np.sqrt(size * size * inputs)
    attrs = {"strides": 1, "padding": "SAME"} | attrs
    y = tf.nn.conv2d(x, np.float32(kernel * gains), name=name, **attrs)
    return y + np.float32(weights(outputs, seed=seed) * 0.2 * gains)


def depthwise(x, seed=0, gains=1):
    kernel = weights(3, 3, x.shape[-1], seed=seed) * gains / 3
    return tf.nn.depthwise_conv2d(x, np.float32(kernel[..., None]), [1] * 4, "SAME")


def dense(x, outputs, seed=0, name=None):
    kernel = weights(x.shape[-1], outputs, seed=seed) / np.sqrt(x.shape[-1])
    return tf.matmul(x, np.float32(kernel), name=name) + weights(outputs, seed=seed) * 0.2


def mlp(x):
    hidden = tf.nn.relu(dense(x, 24, name="first"))
    return dense(tf.nn.relu(dense(hidden, 16, name="second")), 5, name="third")
