"""Graphs that are converted with --calibrate, and so cannot give TensorFlow's very results.

A file must meet two demands. Its figures must be true, when measured again against TensorFlow.
And it may lose little more than TensorFlow itself does when each op's result is rounded to 8 bits.
"""

import functools

import numpy as np
import tensorflow as tf

import moco_py
from canonical.analysis.calibration_figures import noted_figures
from canonical.calibration.measurement import SIMULATION
from canonical.calibration.samples import held_out_count
from canonical.rewrite.knobs import find_knob
from tests.fuzz.cases import stability
from tests.fuzz.cases.deployment import DEPLOYMENTS, deploy, run_all
from tests.fuzz.cases.frozen import FrozenCase
from tests.support.harness import Model

TARGET_SHARES = {
    "tflite": 0.36,
    "onnx": 0.25,
    "canon": 0.07,
    "tflite/micro": 0.12,
    "onnx/tensorrt": 0.06,
    "onnx/openvino": 0.07,
    "onnx/opencv5": 0.07,
}
# In decibels. The file may be this much worse than TensorFlow with rounded results.
ROUNDING_MARGIN = 12
# What one rounding leaves of a signal that fills its range. No file is held to more.
BEST_ROUNDED_SNR = 50
# A figure may be off by this much. One from a simulation rounds a few values the other way.
FIGURE_MARGIN = 0.5
SIMULATED_FIGURE_MARGIN = 3
# Beyond this, float rounding decides a figure.
MAX_SNR = 70


def snr(got, want):
    """Over several runs, in decibels."""
    got, want = (np.concatenate([y.ravel() for y in ys]).astype(float) for ys in (got, want))
    signal, noise = np.sum(want**2), np.sum((got - want) ** 2)
    if not np.isfinite(noise) or (noise and not signal):
        return -MAX_SNR
    return np.clip(10 * np.log10(signal / noise), -MAX_SNR, MAX_SNR) if noise else MAX_SNR


class CalibratedCase(FrozenCase):
    @staticmethod
    def completed(plan, rng):
        layer = "layer", int(rng.integers(1 << 30))
        options = [(), (), (("IoType", "int8"),), (("IoType", "uint8"),), (("ActivationBits", 16),)]
        knobs = options[rng.choice(len(options), p=[0.25, 0.25, 0.2, 0.1, 0.2])]
        # The passes that follow --quantized are what --calibrate asks for.
        others = tuple(pair for pair in plan.knobs if not find_knob(pair[0]).follows)
        return plan._replace(steps=(layer, *plan.steps), knobs=others + knobs)

    def __init__(self, plan, draw_feeds, folder):
        super().__init__(plan, draw_feeds, folder)
        self._bits = self.knobs.pop("ActivationBits", 8)

    @property
    def targets(self):
        target = str(self.plan.rng().choice(list(TARGET_SHARES), p=list(TARGET_SHARES.values())))
        takes_the_bits = self._bits == 8 or DEPLOYMENTS[target].target.has_dtype("int16")
        return [target if takes_the_bits else "onnx"]

    def convert(self, target):
        samples, _ = self.fitting_samples(target)
        return moco_py.convert(
            self.model.data,
            inputs=self._inputs(target),
            outputs=self.model.outputs,
            knobs=self.knobs,
            target=DEPLOYMENTS[target].target.name,
            calibrate=list(samples),
            activation_bits=self._bits,
            progress=self.progress,
        )

    def mismatch(self, target):
        session = deploy(self.convert(target), target, self.folder)
        figures = noted_figures(session.notes)
        samples, answers = self.fitting_samples(target)
        runs = run_all(session, samples)
        held_out = np.linspace(0, len(samples) - 1, held_out_count(len(samples))).astype(int)
        seen = np.setdiff1d(range(len(samples)), held_out)
        margin = SIMULATED_FIGURE_MARGIN if figures.measured_in == SIMULATION else FIGURE_MARGIN
        rounded = functools.cache(lambda: self._with_rounding(samples))

        def snr_of(results, place, numbers):
            return snr([results[n][place] for n in numbers], [answers[n][place] for n in numbers])

        for place, name in enumerate(self.model.outputs):
            pairs = ((run[place], answer[place]) for run, answer in zip(runs, answers, strict=True))
            if any((got.dtype, got.shape) != (want.dtype, want.shape) for got, want in pairs):
                return f"{name} has another type"
            reported, true = figures.outputs[name].snr, snr_of(runs, place, held_out)
            if abs(np.clip(reported, -MAX_SNR, MAX_SNR) - true) > margin:
                return f"{name} has {true:.1f} dB, but the file says {reported:.1f}"
            if (found := snr_of(runs, place, seen)) >= BEST_ROUNDED_SNR - ROUNDING_MARGIN:
                continue
            if found < (expected := snr_of(rounded(), place, seen)) - ROUNDING_MARGIN:
                return f"{name} has {found:.1f} dB, where rounding explains {expected:.1f}"
        return None

    def _with_rounding(self, samples):
        """TensorFlow's results when every tensor is rounded to 256 values over its range."""
        floats = stability.computed_floats(self.session.graph, self.model.outputs)
        runs = [self.run(feeds, floats) for feeds in samples]
        ranges = {
            y.name: (min(x.min(initial=0) for x in seen), max(x.max(initial=0) for x in seen))
            for y, seen in zip(floats, zip(*runs, strict=True), strict=True)
        }
        model = stability.with_op_callback(_rounding(ranges), self.grow_again)
        return Model(model.graph_def, samples, model.outputs).answers

    def may_refuse(self, target, error):
        if "no convolution or dense layer" in error.message or "IoType" in self.knobs:
            return True
        return super().may_refuse(target, error)


# TFLite prescribes the ranges of these, however little of them a model uses.
_FIXED_SPANS = {"Sigmoid": 1, "Softmax": 1, "Tanh": 2, "LogSoftmax": 16}
# Their integer kernels give their results with the scale of their inputs.
_KEEPING_SCALE = {"AvgPool", "AvgPool3D", "ResizeBilinear"}


def _rounding(ranges):
    """Equal values must get equal errors, so each run rounds to steps at a random offset."""
    steps = {}

    def rounded(op_type, inputs, attrs, outputs, op_name=None, graph=None):
        if not outputs or outputs[0].name not in ranges or graph.building_function:
            return None
        y, *others = outputs
        low, high = ranges[y.name]
        step = max(high - low, _FIXED_SPANS.get(op_type, 0)) / 255
        if op_type in _KEEPING_SCALE:
            step = max(step, steps.get(inputs[0].name, 0))
        if not step:
            return None
        with tf.name_scope("rounding"):
            seed = len(graph.get_operations())
            offset = tf.raw_ops.RandomUniform(
                shape=tf.zeros([0], tf.int32), dtype=y.dtype, seed=seed
            )
            moved = (tf.round(y / step + offset) - offset) * step
            # What is never negative stays so, or a square root after it would excuse anything.
            moved = tf.ensure_shape(tf.abs(moved) if low == 0 else moved, y.shape)
        steps[moved.name] = step
        return [moved, *others]

    return rounded
