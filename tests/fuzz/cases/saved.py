"""SavedModels with variables or tables, which are called several times in a row."""

import re

import tensorflow as tf

import canonical
import moco_py
from tests.fuzz.cases import stability
from tests.fuzz.cases.case import PLAIN_TARGETS, Case, UnfitError, first_mismatch, reasons_of
from tests.fuzz.cases.deployment import DEPLOYMENTS, deploy
from tests.fuzz.cases.resources import TF1_FORMS, TF2, Resources, Tf1Model, Tf2Model
from tests.fuzz.recipes.draw import Growth


class SavedCase(Case):
    # TF2 takes several times as long to save a model.
    tf2_share = 0.4
    signature_counts = (1, 1, 1, 2, 2, 3)

    def __init__(self, plan, draw_feeds, folder):
        super().__init__(plan, folder)
        self._rng = rng = plan.rng()
        runs, landmarks = draw_feeds(rng)
        form = TF2 if rng.random() < self.tf2_share else TF1_FORMS[rng.integers(len(TF1_FORMS))]
        self._keys = keys = [f"s{number}" for number in range(rng.choice(self.signature_counts))]
        samples = [{f"x{place}": x for place, x in enumerate(run)} for run in runs]
        order = [*rng.choice(keys, len(samples) - 1).tolist(), *keys, keys[0]]
        # The first are for a file with every signature, and the second for the first one alone.
        self._mixed_calls = [(key, samples[at % len(samples)]) for at, key in enumerate(order)]
        self._lone_calls = [(keys[0], feeds) for feeds in samples]
        self._specs = [_spec(name, [feeds[name] for feeds in samples]) for name in samples[0]]
        resources = Resources(form, folder)

        def builder(number):
            steps = [(name, seed) for name, seed in plan.steps if seed % len(keys) == number]
            return lambda *inputs: Growth(inputs, landmarks, resources).grow(steps)

        builders = {key: builder(number) for number, key in enumerate(keys)}
        self._path, make = folder / "saved_model", Tf2Model if form.is_tf2 else Tf1Model
        try:
            self._model = make(resources, builders, self._specs, self._path)
            self._lone_answers = self._model.answers(self._lone_calls)
            self._mixed_answers = self._model.answers(self._mixed_calls) if keys[1:] else None
        except (tf.errors.OpError, ValueError) as error:
            raise UnfitError(error) from error

    def _holds_all(self, target):
        record = DEPLOYMENTS[target].target
        return len(self._keys) > 1 and record.format == "tflite" and record.has_signatures

    def convert(self, target):
        record = DEPLOYMENTS[target].target
        options = {"knobs": self.knobs, "progress": self.progress}
        if self._holds_all(target):
            return moco_py.convert_signatures(
                self._path, self._keys, runtime=record.runtime, **options
            )
        return moco_py.convert(self._path, signature=self._keys[0], target=record.name, **options)

    def unoptimized_text(self):
        graphs = moco_py.convert_signatures(self._path, self._keys, knobs={"Optimize": False})
        return "\n".join(canonical.to_text(graph, 0) for graph in graphs.values())

    def mismatch(self, target):
        session = deploy(self.convert(target), target, self.folder)
        if self._holds_all(target):
            sessions, calls, answers = session.signatures(), self._mixed_calls, self._mixed_answers
        else:
            sessions, calls, answers = {"s0": session}, self._lone_calls, self._lone_answers
        for number, ((key, feeds), wanted) in enumerate(zip(calls, answers, strict=True)):
            results = _call(sessions[key], feeds)
            if results.keys() != wanted.keys():
                return f"{key} gives {list(results)}, not {list(wanted)}"
            got = [results[name] for name in wanted]
            if wrong := first_mismatch([got], wanted, [wanted.values()], target):
                return f"call {number}, of {key}: {wrong.rpartition(',')[0]}"
        return None

    def close(self):
        self._model.close()


def _call(session, feeds):
    """A file from TF1 names its ends as the tensors are named, such as "s0/x0:0" for "x0"."""

    def key_of(name):
        return name.rpartition("/")[2].removesuffix(":0")

    results = session.run({name: feeds[key_of(name)] for name in session.inputs})
    return dict(zip(map(key_of, session.outputs), results, strict=True))


def _spec(name, arrays):
    """A size that differs between the calls is unknown."""
    by_axis = zip(*(x.shape for x in arrays), strict=True)
    shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in by_axis]
    return tf.TensorSpec(shape, tf.as_dtype(arrays[0].dtype), name)


class StateCase(SavedCase):
    def __init__(self, plan, draw_feeds, folder):
        super().__init__(plan, draw_feeds, folder)
        runs = [*self._lone_answers, *(self._mixed_answers or ())]
        if not all(stability.is_moderate(y) for run in runs for y in run.values()):
            raise UnfitError("a result is empty or very large")
        others = ["onnx/openvino", "tflite/openvino", "onnx/tensorrt"]
        if self._specs[0].shape.is_fully_defined():
            others += ["tflite/micro", "tflite/micro", "tflite/gpu", "onnx/opencv5"]
        self.targets = (*PLAIN_TARGETS, str(self._rng.choice(others + ["tflite+io"] * len(others))))

    def is_unfit(self):
        def moves(calls):
            keys, samples = zip(*calls, strict=True)

            def run_all(samples):
                runs = self._model.answers(zip(keys, samples, strict=True))
                return [list(run.values()) for run in runs]

            return stability.moves_with_a_nudge(run_all, samples)

        return moves(self._lone_calls) or moves(self._mixed_calls)


# The limits of each format that docs/reference/strings.md lists.
_STRING_LIMITS = {
    "onnx": r"String(Length|Strip|Hash) .* no operator|by Unicode's rules|a limit and several",
    "tflite": r"no builtin operator|would join strings|^Unique .* no kernel for string",
}


class TextCase(SavedCase):
    tf2_share = 0.25
    signature_counts = (1, 1, 1, 1, 2)

    def may_refuse(self, target, error):
        limits = _STRING_LIMITS.get(DEPLOYMENTS[target].target.format)
        is_known = limits and all(re.search(limits, reason) for reason in reasons_of(error))
        return is_known or super().may_refuse(target, error)
