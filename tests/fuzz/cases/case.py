"""What the engine asks of a plan's model, whatever its kind."""

import re

import tensorflow as tf

import canonical
from tests.fuzz.cases.deployment import DEPLOYMENTS
from tests.fuzz.cases.stability import distance

PLAIN_TARGETS = ("canon", "onnx", "tflite")


class UnfitError(Exception):
    """TensorFlow's answers for this model cannot judge a conversion."""


class Case:
    """A model that was grown from a plan, with TensorFlow's answers. Its files go in `folder`."""

    targets = PLAIN_TARGETS

    def __init__(self, plan, folder):
        self.plan, self.folder = plan, folder
        self.knobs = dict(plan.knobs)
        self.progress = canonical.Progress()

    @staticmethod
    def completed(plan, rng):
        """The plan with any steps and knobs that this kind adds."""
        return plan

    def convert(self, target):
        """A graph, or one for each signature's key."""
        raise NotImplementedError

    def unoptimized_text(self):
        raise NotImplementedError

    def mismatch(self, target):
        """Converts and runs the model, and says how its results differ from TensorFlow's."""
        raise NotImplementedError

    def may_refuse(self, target, error):
        """Recipes use only what the plain files support."""
        return DEPLOYMENTS[target].may_refuse

    def is_unfit(self):
        return False

    def is_unstable(self):
        return False

    def close(self):
        pass


def reasons_of(refusal):
    """A refusal of several ops has a heading, and then a line for each of the first few."""
    heading, *lines = (" ".join(line.split()) for line in refusal.message.splitlines())
    return [line for line in lines if not re.fullmatch(r"and \d+ more", line)] or [heading]


def open_session(graph):
    """It runs each op as it is written, on the caller's thread."""
    v1 = tf.compat.v1
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    config.graph_options.place_pruned_graph = True
    config.experimental.disable_optimize_for_static_graph = True
    return v1.Session(graph=graph, config=config)


def first_mismatch(runs, names, answers, target):
    has_int64 = DEPLOYMENTS[target].target.has_int64
    for number, (run, wanted) in enumerate(zip(runs, answers, strict=True)):
        for name, got, want in zip(names, run, wanted, strict=True):
            if not has_int64 and (got.dtype, want.dtype) == ("int32", "int64"):
                got = got.astype("int64")  # Such a runtime gives positions as int32.
            if not (found := distance(got, want)).is_small:
                return f"{name} {found.text}, in run {number}"
    return None
