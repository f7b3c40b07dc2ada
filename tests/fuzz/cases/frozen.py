"""Frozen graphs, whose results must be TensorFlow's to within rounding."""

import functools

import numpy as np
import tensorflow as tf

import canonical
import moco_py
from canonical.ir import copy_graph
from tests.fuzz.cases import stability
from tests.fuzz.cases.case import Case, UnfitError, first_mismatch, open_session
from tests.fuzz.cases.deployment import DEPLOYMENTS, TAILORED, deploy, in_own_runtime, run_all
from tests.fuzz.recipes.draw import Growth
from tests.support.harness import plain, trace

RUNTIMES_FOR_A_GRAPH = 4
# Limits of the runtimes that the manual states. They are counted among the refusals.
BEYOND_LITERT = "LiteRT is wrong on the logarithm, root or sine of so large a number"
TINY_SIGMOID = "ONNX Runtime needs the tailored file for so small a sigmoid"


def grow(plan, draw_feeds):
    """The model, and the values inside it."""
    rng, inner = plan.rng(), []
    (first, *others), landmarks = draw_feeds(rng)

    def build(*inputs):
        growth = Growth(inputs, landmarks)
        outputs = growth.grow(plan.steps)
        inner.extend(growth.pool)
        return outputs

    return trace(build, *first, also=others, v1_control_flow=rng.random() < 0.5), inner


class FrozenCase(Case):
    def __init__(self, plan, draw_feeds, folder):
        super().__init__(plan, folder)
        self._draw_feeds = draw_feeds
        self.model, self.inner = grow(plan, draw_feeds)
        self.session = open_session(self.inner[0].graph)
        # By the sizes of the inputs. The front end does the same for every target.
        self._canonicalized = {}
        try:
            self.answers = self._answers()
        except (tf.errors.OpError, ValueError) as error:
            raise UnfitError(error) from error

    def run(self, feeds, fetches):
        return [plain(y) for y in self.session.run(fetches, feeds)]

    def _answers(self):
        fetches = [*self.model.outputs, *self.inner]
        runs = [self.run(feeds, fetches) for feeds in self.model.samples]
        if not all(stability.is_moderate(y) for run in runs for y in run):
            raise UnfitError("a value is empty or very large")
        return [run[: len(self.model.outputs)] for run in runs]

    def convert(self, target):
        inputs = self._inputs(target)
        if str(inputs) not in self._canonicalized:
            graph = moco_py.import_graph(self.model.data, inputs=inputs, outputs=self.model.outputs)
            self._canonicalized[str(inputs)] = moco_py.canonicalize(graph, knobs=self.knobs)
        knobs = canonical.Knobs(self.knobs, DEPLOYMENTS[target].target.name)
        graph = copy_graph(self._canonicalized[str(inputs)])
        return canonical.optimize(graph, knobs, self.progress)

    def unoptimized_text(self):
        return canonical.to_text(self.model.convert(Optimize=False).graph, 0)

    def _inputs(self, target):
        """A runtime that takes no unknown sizes gets those of the first sample."""
        if DEPLOYMENTS[target].target.has_dynamic_shapes and target != "circle":
            return self.model.inputs
        return {name: list(x.shape) for name, x in self.model.samples[0].items()}

    def mismatch(self, target):
        wrong = self.mismatch_of_file(target)
        if wrong and target == "onnx" and stability.has_tiny_sigmoid(self.model):
            wrong = self.mismatch_of_file("onnx/onnxruntime")
            if not wrong:
                raise canonical.UnsupportedError(TINY_SIGMOID)
        return wrong

    def may_refuse(self, target, error):
        return error.message in (BEYOND_LITERT, TINY_SIGMOID) or super().may_refuse(target, error)

    def mismatch_of_file(self, target):
        session = deploy(self.convert(target), target, self.folder)
        samples, answers = self.fitting_samples(target)
        return first_mismatch(run_all(session, samples), self.model.outputs, answers, target)

    def fitting_samples(self, target):
        """Those that the target's file takes, and their answers."""
        pairs = zip(self.model.samples, self.answers, strict=True)
        if self._inputs(target) == self.model.inputs:
            return self.model.samples, self.answers
        shape = self.model.samples[0]["x0:0"].shape
        return zip(*(pair for pair in pairs if pair[0]["x0:0"].shape == shape), strict=True)

    def is_unfit(self):
        run = functools.partial(self.run, fetches=[*self.model.outputs, *self.inner])
        return stability.moves_with_a_nudge(lambda all: list(map(run, all)), self.model.samples)

    def is_unstable(self):
        return stability.amplifies_rounding(self.grow_again, self.answers)

    def grow_again(self):
        return grow(self.plan, self._draw_feeds)[0]

    def close(self):
        self.session.close()


class ExactCase(FrozenCase):
    """No value is too large, and no input is nudged off the 0 or 1 that an epsilon guards."""

    def _answers(self):
        answers = [self.run(feeds, self.model.outputs) for feeds in self.model.samples]
        if not all(y.size for run in answers for y in run):
            raise UnfitError("a result is empty")
        if any(np.isnan(y).any() for run in answers for y in run) and self.is_unfit():
            raise UnfitError("it computes on with a NaN")
        return answers

    def is_unfit(self):
        return stability.computes_on_with_nan(self.model)

    def mismatch(self, target):
        wrong = super().mismatch(target)
        if wrong and target == "tflite" and stability.is_beyond_litert(self.model):
            raise canonical.UnsupportedError(BEYOND_LITERT)
        return wrong


class BatchCase(FrozenCase):
    """The samples run as one batch, and each must get the result that it has alone."""

    def __init__(self, plan, draw_feeds, folder):
        super().__init__(plan, draw_feeds, folder)
        self.knobs["Batch"] = sum(len(feeds["x0:0"]) for feeds in self.model.samples)

    def mismatch_of_file(self, target):
        samples = self.model.samples
        batch = {name: np.concatenate([feeds[name] for feeds in samples]) for name in samples[0]}
        (results,) = run_all(deploy(self.convert(target), target, self.folder), [batch])

        def parts(whole, alone):
            for axis in range(min(whole.ndim, alone.ndim)):
                if whole.shape[axis] == alone.shape[axis] * len(samples):
                    return np.split(whole, len(samples), axis)
            return [whole] * len(samples)  # Right only for a result that no sample affects.

        runs = zip(*map(parts, results, self.answers[0]), strict=True)
        return first_mismatch(runs, self.model.outputs, self.answers, target)

    def may_refuse(self, target, error):
        """Recipes are free to mix the samples of a batch."""
        is_mixed = error.message.startswith("cannot change the batch size")
        return is_mixed or super().may_refuse(target, error)


class TailoredCase(FrozenCase):
    """With --runtime."""

    @property
    def targets(self):
        return self.plan.rng().permutation(TAILORED)[:RUNTIMES_FOR_A_GRAPH].tolist()

    def mismatch(self, target):
        """It also says whose fault that is. Either way the tailored file must avoid it."""
        wrong = super().mismatch(target)
        if not wrong or not DEPLOYMENTS[target].consumer:
            return wrong
        session = in_own_runtime(target, self.folder)
        samples, answers = self.fitting_samples(target)
        also = first_mismatch(run_all(session, samples), self.model.outputs, answers, target)
        return f"{wrong}; in {session.runtime} the file is {'wrong too' if also else 'right'}"
