"""Each method on a model that needs it, against the same calibration without it."""

import numpy as np
import pytest
import tensorflow as tf

import moco_py
from canonical.analysis.calibration_figures import noted_figures
from canonical.calibration import matrices, plan, rounding, search, standardization
from canonical.calibration.assembly import assemble
from canonical.calibration.placement import Placement, is_quantizable_layer
from canonical.calibration.ranges import Divisors, Scheme, best_range, quantizer_for
from canonical.calibration.samples import gather
from canonical.calibration.statistics import Extremes
from canonical.interpreter import Program, run
from canonical.rewrite import Progress
from tests.canonical.calibration.support import calibrated, conv, dense, depthwise, image, mlp, row
from tests.canonical.passes.quantization.support import float_operators
from tests.support.harness import assert_same, floats, trace, weights

GAINS = np.geomspace(1, 0.003, 8)
UNBOUNDED = (-np.inf, np.inf)


def only(monkeypatch, equalization=0, clips=False):
    monkeypatch.setattr(search, "RECIPES", (plan.Recipe(equalization, clips),))


def lopsided(between):
    def build(x):
        return conv(depthwise(between(conv(x, 8, gains=GAINS)), gains=1 / GAINS), 4, 1)

    return build


@pytest.mark.parametrize(
    "between",
    [
        tf.nn.relu,
        lambda x: tf.nn.relu6(x * 5),
        lambda x: tf.nn.max_pool(tf.nn.leaky_relu(x), 2, 2, "VALID"),
        lambda x: x + conv(tf.nn.relu(x / GAINS), 8, 1, gains=GAINS),
    ],
)
def test_equalization_saves_small_channels(monkeypatch, between):
    equalized = calibrated(lopsided(between), image).snr
    only(monkeypatch)
    assert equalized > max(calibrated(lopsided(between), image).snr + 10, 28)


@pytest.mark.parametrize(
    "other_reader",
    [tf.identity, tf.sin, lambda x: x * x, lambda x: x + 1, lambda x: tf.reduce_sum(x, -1)],
)
def test_equalization_changes_nothing_that_another_reader_sees(monkeypatch, other_reader):
    def build(x):
        hidden = conv(x, 8, gains=np.geomspace(1, 0.3, 8))
        return other_reader(hidden), conv(hidden, 2)

    only(monkeypatch, equalization=1)
    assert calibrated(build, image).snr > 28


def test_a_small_part_of_a_concatenation_is_scaled_up():
    def build(x):
        parts = tf.concat([conv(x, 4), tf.nn.relu(conv(x, 4, 1, gains=0.004))], -1)
        return depthwise(parts, gains=np.repeat([1, 250], 4))

    assert calibrated(build, image).snr > 28


def test_a_clamped_part_of_a_concatenation_is_not_scaled_past_its_bound(monkeypatch):
    def build(x):
        parts = [tf.nn.relu6(conv(x, 4, gains=6)), tf.nn.relu(conv(x, 4, seed=1, gains=6))]
        return conv(tf.concat(parts, -1), 3)

    only(monkeypatch, equalization=1)
    assert calibrated(build, image).snr > 30


def test_a_tensor_keeps_its_negative_side_where_only_its_relu_is_concatenated():
    def build(x):
        shared = conv(x, 4)
        parts = [tf.nn.relu(shared), tf.nn.relu(conv(x, 4, seed=1, gains=2.5))]
        return conv(shared, 3, seed=2), conv(tf.concat(parts, -1), 3)

    assert calibrated(build, image).snr > 30


def test_the_scores_behind_a_decision_keep_their_scale(monkeypatch):
    def build(x):
        hidden = tf.nn.relu(dense(x, 8) * np.geomspace(1, 0.1, 8))
        return tf.argmax(dense(hidden * tf.cast(dense(x, 8, seed=1) > 0, "float32"), 4), -1)

    only(monkeypatch, equalization=1)
    model = trace(build, row(0))
    graph = moco_py.convert(model.data, target="tflite", calibrate=floats(64, 12))
    (figures,) = noted_figures(graph.notes).outputs.values()
    assert figures.snr > 28


def test_layers_that_stay_in_floats_are_exact_far_outside_the_samples(monkeypatch):
    """Equalization has scaled their weights, and the bound of the clamp between them."""
    only(monkeypatch, equalization=1)
    model = trace(lopsided(tf.nn.relu6), image(0) * 300)
    graph = moco_py.convert(model.data)
    samples = gather(graph, floats(32, 8, 8, 4), Progress())
    placement = Placement(graph, list(filter(is_quantizable_layer, graph.nodes)), (), False)
    best = search.best_plan(graph, placement, Scheme(8), samples, Progress())
    assert best.divisors(placement.layers[0].output).min() < 0.01

    in_floats = assemble(best, (), graph.outputs)
    assert_same(Program(in_floats)(*model.samples[0].values()), model.answers[0], 1e-5)


def test_dead_channels_and_huge_biases_keep_their_integer_kernels():
    def build(x):
        gains = np.float32([1, 1e-20, 0, 1, 1e6, 1])
        bias = np.float32([0, 2, -3, -1e7, -1e9, 0.5])
        hidden = tf.nn.conv2d(x, weights(1, 1, 4, 6) * gains, 1, "SAME") + bias
        return conv(tf.nn.relu(hidden), 3)

    result = calibrated(build, image, knobs={"FindZeroChannels": False})
    assert float_operators(result.graph) == {"DEQUANTIZE"} and result.snr > 30


def test_features_of_any_size_are_standardized(monkeypatch):
    scales = np.geomspace(0.01, 1000, 12).astype("float32")

    def build(x):
        kernel = weights(12, 8) / scales[:, None]
        return mlp(tf.matmul(x, kernel) - 5 * scales @ kernel)

    def draw(seed):
        return (row(seed) + 5) * scales

    standardized = calibrated(build, draw).snr
    monkeypatch.setattr(standardization, "MIN_GAIN", np.inf)
    assert standardized > 28 > 10 > calibrated(build, draw).snr


def test_rounding_compensates_on_correlated_inputs(monkeypatch):
    def draw(seed):
        return floats(32, 3, seed=seed) @ weights(3, 48)

    def snr():
        return calibrated(lambda x: dense(x, 6), draw, activation_bits=16).snr

    compensated = snr()
    monkeypatch.setattr(rounding, "_rounded_with_feedback", lambda x, _: np.rint(x))
    assert compensated > snr() + 6


def test_the_bias_makes_up_for_rounded_weights(monkeypatch):
    def draw(seed):
        return floats(1, 8, 8, 16, seed=seed) * 0.05 + 5

    def build(x):
        # The mean is taken away again, so that only its error is left.
        kernel = weights(1, 1, 16, 4)
        return tf.nn.conv2d(x, kernel, 1, "SAME") - 5 * kernel.sum((0, 1, 2))

    monkeypatch.setattr(standardization, "MIN_GAIN", np.inf)
    assert calibrated(build, draw, activation_bits=16).snr > 40


def test_scores_far_below_the_top_take_none_of_a_softmaxs_range():
    def build(x):
        return tf.nn.softmax(dense(x, 6) * 2 + np.float32([0, 0, 0, 0, 0, -400]))

    assert calibrated(build, row).snr > 28


@pytest.mark.parametrize("squash", [tf.sigmoid, lambda x: tf.nn.softmax(x) + 1e-30])
def test_scores_keep_their_range_where_a_logarithm_follows(squash):
    assert calibrated(lambda x: tf.math.log(squash(dense(x, 8) * 8)), row).snr > 30


def test_scores_that_hardly_move_are_standardized_before_a_softmax():
    def build(x):
        return tf.nn.softmax(dense(x, 40) * 0.05 + weights(40, seed=3) * 3)

    assert calibrated(build, row).snr > 52


def extremes_of(samples):
    seen = Extremes(samples.shape[-1])
    for sample in samples:
        seen.add(sample.astype("float32"))
    return seen


def range_of(samples, bits=8):
    one = np.ones(())
    return best_range(extremes_of(samples), Divisors(one, one), Scheme(bits), True, UNBOUNDED)


def test_a_range_clips_a_long_tail_but_no_crowded_edge():
    random = np.random.default_rng(0)
    long_tailed = random.exponential(size=(64, 8000, 4))
    assert 8 < range_of(long_tailed)[1] < long_tailed.max()
    assert range_of(long_tailed, bits=16)[1] > long_tailed.max()
    long_tailed[..., 0] = 20 - random.uniform(0, 0.01, (64, 8000))
    assert range_of(long_tailed)[1] > 19.99
    assert range_of(random.uniform(-1, 3, (64, 1, 50))) == pytest.approx((-1, 3), rel=0.05)


def test_a_range_from_few_values_leaves_room_for_more():
    few = np.random.default_rng(0).normal(size=(24, 1, 2))
    low, high = range_of(few)
    assert -6 < low < few.min() - 0.3 and few.max() + 0.3 < high < 6


def test_sixteen_bits_leave_room_for_twice_what_the_samples_showed():
    even = np.random.default_rng(0).uniform(-1, 1, (64, 100, 2))
    low, high = range_of(even, bits=16)
    assert -2.1 < low < -1.99 and 1.99 < high < 2.1


@pytest.mark.parametrize("bounds", [(0, 6), (-1, 1), (-0.3, 2), (-5, 0)])
def test_a_quantizer_keeps_within_a_clamp(bounds):
    scale, low, high = quantizer_for(*bounds, Scheme(8), bounds)
    assert high - low == 255
    assert bounds[0] - 1e-6 <= low * scale < bounds[0] + 0.03
    assert bounds[1] - 0.03 < high * scale <= bounds[1] + 1e-6


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.nn.conv2d(x, weights(3, 2, 4, 5), [2, 1], "SAME"),
        lambda x: tf.nn.conv2d(x, weights(3, 3, 2, 6), 1, "VALID", dilations=2),
        lambda x: tf.nn.depthwise_conv2d(x, weights(2, 3, 4, 2), [1] * 4, "SAME"),
        lambda x: tf.matmul(x, weights(5, 4), transpose_b=True),
    ],
)
def test_rows_times_matrices_are_the_layer(build):
    model = trace(build, image(0))
    graph = moco_py.convert(model.data, inputs=model.inputs, outputs=model.outputs)
    (layer,) = filter(is_quantizable_layer, graph.nodes)
    kernel, (want,) = layer.inputs[1].data, run(graph, model.samples[0]).values()
    rows = matrices.sampled_rows(layer, image(0), 1000, np.random.default_rng(0))
    products = rows @ matrices.as_matrices(layer, kernel)
    np.testing.assert_allclose(products.swapaxes(0, 1).reshape(want.shape), want, atol=1e-4)
    np.testing.assert_array_equal(
        matrices.as_weights(layer, matrices.as_matrices(layer, kernel)), kernel
    )


def test_a_transposed_convolution_does_not_lean_on_its_bias():
    """Its input hardly moves, and its pixels sum different taps."""

    def build(x):
        steady = tf.nn.relu(conv(x, 4, 1) * 0.002 + np.float32([1, 2, 3, 4]))
        return tf.nn.conv2d_transpose(steady, weights(3, 3, 2, 4), [1, 16, 16, 2], 2, "SAME")

    assert calibrated(build, image, count=16).snr > 35
