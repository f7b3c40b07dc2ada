"""Builds graphs with TensorFlow, converts them, and compares with what TensorFlow computes."""

import functools
import zlib
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from canonical.ir.strings import as_strings
from tests.support.refusals import assert_refuses, refusals_for_feeds
from tests.support.runtimes import deploy

v1 = tf.compat.v1

TARGETS = ("canon", "onnx", "tflite")
# A float result may be off by this share of its largest finite magnitude.
TOLERANCE = 1e-5


def _rng(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def floats(*shape, low=-2.0, high=2.0, dtype="float32", seed=0):
    """The same arguments give the same values, so vary `seed` for two tensors of one shape."""
    return np.asarray(_rng(shape, low, high, seed).uniform(low, high, shape), dtype)


def ints(*shape, low=-9, high=9, dtype="int32", seed=0):
    return np.asarray(_rng(shape, low, high, seed).integers(low, high, shape, endpoint=True), dtype)


def bools(*shape, seed=0):
    return ints(*shape, low=0, high=1, dtype="bool", seed=seed)


WORDS = ["", "a", "A", "b", "a\0", "two words", " Pad\t", "naïve", "ÉCOLE", "東京", "x" * 70]


def strings(*shape, words=WORDS, seed=0):
    """UTF-8 only, since ONNX Runtime's Python API takes and gives nothing else."""
    choices = as_strings(words)
    return as_strings(choices[_rng("strings", shape, seed).integers(len(choices), size=shape)])


def weights(*shape, seed=0, dtype="float32"):
    """Values of both signs, over two orders of magnitude."""
    rng = _rng("weights", shape, seed)
    return np.asarray(rng.choice([-1, 1], shape) * 10 ** rng.uniform(-1.7, 0.3, shape), dtype)


def plain(result):
    """An array, with a quantized dtype as the integer that holds it."""
    array = as_strings(result) if isinstance(result, bytes) else np.asarray(result)
    return array.view(array.dtype[0]) if array.dtype.names else array


def assert_same(got, want, tolerance=TOLERANCE, where=""):
    assert len(got) == len(want), where
    for position, (x, y) in enumerate(zip(got, want, strict=True)):
        label = f"output {position} {where}"
        assert (x.dtype, x.shape) == (y.dtype, y.shape), label
        if y.dtype.kind != "f":
            np.testing.assert_array_equal(x, y, label)
            continue
        scale = float(np.abs(y[np.isfinite(y)]).max(initial=0)) or 1.0
        limit = max(tolerance, 4 * float(np.finfo(y.dtype).eps)) * scale
        np.testing.assert_allclose(x.astype(float), y.astype(float), 0, limit, err_msg=label)


def has_nan(feeds):
    return any(x.dtype.kind == "f" and np.isnan(x).any() for x in feeds.values())


def op_counts(graph):
    """The ops of a graph and its regions by name, constants aside."""
    return Counter(node.op.name for node in graph.all_nodes() if node.op.name != "Const")


class Conversion(NamedTuple):
    graph: canonical.Graph
    rewrites: Counter

    @property
    def ops(self):
        return op_counts(self.graph)


class Model:
    """A frozen GraphDef with sample feeds. `samples` holds one dict of feeds for each run."""

    def __init__(self, graph_def, samples, outputs, shapes=None, fix=None):
        self.data = graph_def.SerializeToString()
        self.samples = samples
        self.outputs = outputs
        self.inputs = shapes or {name: feed.shape for name, feed in samples[0].items()}
        self.fix = fix or {}

    @property
    def graph_def(self):
        return v1.GraphDef.FromString(self.data)

    @functools.cached_property
    def answers(self):
        config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Graph().as_default(), v1.Session(config=config) as session:
            tf.import_graph_def(self.graph_def, name="")
            results = [session.run(self.outputs, feeds | self.fix) for feeds in self.samples]
        return [[plain(result) for result in run] for run in results]

    def convert(self, target="canon", **knobs):
        progress = canonical.Progress()
        signature = {"inputs": self.inputs, "outputs": self.outputs, "fix": self.fix}
        graph = moco_py.convert(
            self.data, **signature, knobs=knobs, target=target, progress=progress
        )
        canonical.verify(graph)
        return Conversion(graph, progress.rewrites)

    def compare(self, target="canon", tolerance=TOLERANCE, **knobs):
        """Converts once, and requires TensorFlow's answers from the target's runtime."""
        conversion = self.convert(target, **knobs)
        # A plain ONNX file leaves it to the runtime what a maximum makes of NaN.
        is_guarded = target == "onnx" and any(map(has_nan, self.samples))
        run = deploy(conversion.graph, target, **{"runtime": "onnxruntime"} if is_guarded else {})
        for feeds, want in zip(self.samples, self.answers, strict=True):
            assert_same(run(feeds), want, tolerance, f"as {target} with {knobs}")
        return conversion

    def check(self, refused=None, tolerance=TOLERANCE, **knobs):
        """Compares unoptimized and in every target, and gives the canonical conversion.

        `refused` maps each target that must refuse the graph to a pattern for its reason.
        """
        if refused is None:
            refused = refusals_for_feeds(self.samples[0].values())
        assert set(refused) <= set(TARGETS[1:]), refused
        self.compare("canon", tolerance, Optimize=False)
        for target in TARGETS[1:]:
            compare = functools.partial(self.compare, target, tolerance, **knobs)
            if target in refused:
                assert_refuses(compare, refused[target])
            else:
                compare()
        return self.compare("canon", tolerance, **knobs)

    def fires(self, name, **options):
        conversion = self.check(**{name: True} | options)
        assert conversion.rewrites[name], canonical.to_text(conversion.graph, 0)
        return conversion

    def holds_back(self, name, **options):
        conversion = self.check(**{name: True} | options)
        assert not conversion.rewrites[name], canonical.to_text(conversion.graph, 0)
        return conversion


def _samples_and_shapes(feeds, also):
    """A size that differs between the samples is unknown."""
    samples = [{f"x{i}:0": np.asarray(x) for i, x in enumerate(run)} for run in (feeds, *also)]
    shapes = {}
    for name in samples[0]:
        by_axis = zip(*(sample[name].shape for sample in samples), strict=True)
        shapes[name] = [sizes[0] if len(set(sizes)) == 1 else None for sizes in by_axis]
    return samples, shapes


def trace(build, *feeds, also=(), fix=None, v1_control_flow=False):
    """The graph that `build` makes from one placeholder for each feed, as TF1 would save it.

    `also` lists further tuples of feeds, which may have other sizes.
    """
    samples, shapes = _samples_and_shapes(feeds, also)
    (v1.disable_control_flow_v2 if v1_control_flow else v1.enable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph:
            inputs = [v1.placeholder(x.dtype, shapes[n], n[:-2]) for n, x in samples[0].items()]
            results = tf.nest.flatten(build(*inputs))
            outputs = [tf.identity(y, f"y{i}").name for i, y in enumerate(results)]
    finally:
        v1.enable_control_flow_v2()
    return Model(graph.as_graph_def(), samples, outputs, shapes, fix)


def freeze(function, *feeds, also=(), lower_control_flow=False):
    """A Keras model or any function of variables, frozen as TF2 does it."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    samples, shapes = _samples_and_shapes(feeds, also)
    specs = [tf.TensorSpec(shapes[n], x.dtype, n[:-2]) for n, x in samples[0].items()]
    traced = tf.function(lambda *xs: function(*xs), autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=lower_control_flow)
    return Model(frozen.graph.as_graph_def(), samples, [y.name for y in frozen.outputs], shapes)


class Cases:
    """A table of graphs to compare with TensorFlow. The manual's list of ops is made from these."""

    def __init__(self):
        self.entries = {}

    def add(self, name, build, *feeds, refused=None, tolerance=TOLERANCE, **tracing):
        assert name not in self.entries, name
        make = functools.partial(trace, build, *feeds, **tracing)
        self.entries[name] = make, {"refused": refused, "tolerance": tolerance}

    def add_model(self, make):
        """A decorator, for a function that makes the Model and may give it answers of its own."""
        self.entries[make.__name__] = make, {}
        return make

    def test(self):
        @pytest.mark.parametrize("name", self.entries)
        def test_matches_tensorflow(name):
            make, options = self.entries[name]
            make().check(**options)

        return test_matches_tensorflow
