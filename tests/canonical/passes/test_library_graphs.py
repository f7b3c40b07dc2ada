"""A pass that is on by default earns its place on a graph that a real library emits."""

from collections import Counter, defaultdict

import keras
import numpy as np
import pytest
import tensorflow as tf

import canonical
from canonical.passes.pipeline import built_in_passes
from tests.canonical.passes.library_graphs import GRAPHS, IMAGE, spectrogram_and_back
from tests.support.harness import TARGETS, floats, trace
from tests.support.reports import check_history
from tests.support.runtimes import deploy

# It fires on deepmorphy, a trained model of the public corpus, which is not in the repository.
ONLY_IN_THE_CORPUS = {"SimplifyScatter"}
# No pass makes one of these out of other ops, unless it takes a recurrent layer apart.
LAYER_OPS = ("Conv", "ConvTranspose", "MatMul", "AvgPool", "Relu", "Sigmoid", "Tanh", "Resize")
EXPANDING_PASSES = ("ExpandSequenceToLoop", "ExpandCells")


def default_passes(target):
    knobs = canonical.Knobs(target=target)
    return {one.name for one in built_in_passes() if knobs[one]}


def names_by_op(graph):
    names = defaultdict(set)
    for node in graph.all_nodes():
        names[node.op.name].add(node.name)
    return names


def check_origins(conversion, lowered):
    """Each operator comes from the model's nodes, and a layer from a layer of its own kind."""
    sources = names_by_op(lowered)
    known = set().union(*sources.values())
    operators = [node for node in conversion.graph.all_nodes() if node.op.name != "Const"]
    for node in operators:
        assert node.origins and set(node.origins) <= known, (node, node.origins)
    if any(conversion.rewrites[name] for name in EXPANDING_PASSES):
        return
    for op in LAYER_OPS:
        heirs = [node for node in operators if node.op.name == op and sources[op]]
        inherited = [sources[op].intersection(node.origins) for node in heirs]
        assert all(inherited), (op, [node.origins for node in heirs])
        if op == "Conv" and not conversion.rewrites["MergeSummedConvs"]:
            assert sorted(name for names in inherited for name in names) == sorted(sources[op])
            assert all(len(names) == 1 for names in inherited), inherited


@pytest.mark.parametrize("make", GRAPHS, ids=lambda make: make.__name__)
def test_the_passes_fire_by_default_and_keep_results_and_origins(make):
    model, rewrites = make(), Counter()
    lowered = model.convert(Optimize=False).graph
    for target in TARGETS:
        conversion = model.compare(target)
        check_origins(conversion, lowered)
        rewrites += conversion.rewrites
    check_history(model)
    assert [name for name in GRAPHS[make] if not rewrites[name]] == []


# These passes have no rewrites of their own to count, or no one right result to compare.


def check_fuse_random_range():
    model = trace(lambda x: x + tf.random.uniform([20_000], -3, 5), np.float32(1))
    quantiles = np.linspace(0, 1, 11)
    want = np.quantile(model.answers[0][0], quantiles)
    for target in TARGETS:
        conversion = model.convert(target)
        assert conversion.rewrites["FuseRandomRange"]
        (samples,) = deploy(conversion.graph, target)(model.samples[0])
        # The medians of two such samples differ by 0.04, as a standard deviation.
        np.testing.assert_allclose(np.quantile(samples, quantiles), want, atol=0.3)


def check_find_zero_channels():
    model = spectrogram_and_back()
    assert model.compare().rewrites["RemoveZeroChannels"]
    assert not model.compare(FindZeroChannels=False).rewrites["RemoveZeroChannels"]


def check_track_origins():
    model = trace(keras.activations.mish, IMAGE)
    (tracked,) = model.compare().graph.nodes
    assert tracked.origins
    assert set(tracked.origins) <= {node.name for node in model.graph_def.node}
    (stripped,) = model.compare(TrackOrigins=False).graph.nodes
    assert not stripped.origins


def check_mark_precision_sensitive():
    """Half precision cannot hold the height, from which TensorFlow computes the new one."""
    tall, taller = floats(4099, 4, 1), floats(5003, 4, 1)
    model = trace(
        lambda x: tf.image.resize(x, [9001, 8], preserve_aspect_ratio=True), tall, also=[[taller]]
    )
    model.compare(tolerance=1e-2, ComputeInHalf=True)
    unprotected = model.convert(ComputeInHalf=True, MarkPrecisionSensitive=False).graph
    (result,) = deploy(unprotected, "canon")(model.samples[0])
    assert result.shape != model.answers[0][0].shape


CHECKS = {
    "FuseRandomRange": check_fuse_random_range,
    "FindZeroChannels": check_find_zero_channels,
    "TrackOrigins": check_track_origins,
    "MarkPrecisionSensitive": check_mark_precision_sensitive,
}


@pytest.mark.parametrize("name", CHECKS)
def test_a_pass_with_a_check_of_its_own(name):
    CHECKS[name]()


def test_every_default_pass_has_a_library_graph():
    """For a new pass, add one to library_graphs.py, or leave the pass off by default."""
    shown = [name for names in GRAPHS.values() for name in names]
    on_by_default = set().union(*map(default_passes, (*TARGETS, "circle")))
    assert sorted([*shown, *CHECKS, *ONLY_IN_THE_CORPUS]) == sorted(on_by_default)
