"""Grows a random graph from a plan, judges its conversions, and shrinks a plan that fails."""

import contextlib
import re
import traceback
from collections import Counter
from typing import NamedTuple

import numpy as np

import canonical
from canonical.passes.pipeline import built_in_passes
from tests.fuzz.draw import RECIPES, Draw, Growth, MisfitError
from tests.fuzz.kinds import KINDS
from tests.fuzz.stability import amplifies_rounding, distance, exact_reference, reference
from tests.support.harness import trace
from tests.support.runtimes import deploy

TARGETS = ("canon", "onnx", "tflite")
# These change what the model takes, so its answers are no longer TensorFlow's.
INTERFACE_EDITS = {
    "Uint8Input",
    "FixUnknownBatch",
    "NarrowPositions",
    "ReverseInputChannels",
    "ChangeBatchSize",
    "ConvertPrecision",
}
MAX_ELEMENTS = 20_000
FAILURES = ("WRONG", "CRASH", "REFUSED")
# What onert says of the valid files that docs/reference/tflite.md lists as beyond it.
ONERT_LIMITS = re.compile(
    r"Unsupported (operation|tensor type).*|nsupported data type|dimension is unspecified"
    r"|Cast: Not supported"
)


class Plan(NamedTuple):
    seed: int
    # A recipe and a seed for each.
    steps: tuple
    knobs: tuple
    kind: str = "ordinary"


class Outcome(NamedTuple):
    # "right" or one of FAILURES. "unfit" and "unstable" say that TensorFlow is no judge, and
    # "skipped" that a known limit kept the graph from every target.
    verdict: str
    detail: str = ""
    fired: frozenset = frozenset()
    refusals: tuple = ()
    targets: tuple = ()


def exact_passes():
    return [
        p.name
        for p in built_in_passes()
        if not p.lossy and p.name not in INTERFACE_EDITS and not p.parse
    ]


def _choose(rng, weights, count=None):
    shares = np.array(list(weights.values()))
    return rng.choice(list(weights), count, p=shares / shares.sum())


def make_plan(seed, kind=None):
    rng = np.random.default_rng(seed)
    drawn_kind = str(_choose(rng, {name: KINDS[name].share for name in KINDS}))
    kind = kind or drawn_kind
    names = _choose(rng, KINDS[kind].recipes, rng.choice(KINDS[kind].steps))
    steps = tuple((str(name), int(rng.integers(1 << 30))) for name in names)
    share_set, share_on = [(0, 0), (0, 0), (0.15, 0.5), (1, 0.6), (1, 1)][rng.integers(5)]
    chosen = [name for name in exact_passes() if rng.random() < share_set]
    knobs = {name: bool(rng.random() < share_on) for name in chosen}
    if {"quantized_layer", "after_quantizer"} & dict(steps).keys() and rng.random() < 0.5:
        knobs = {
            "Quantized": True,
            **{p.name: False for p in built_in_passes() if p.lossy and p.follows},
        }
    return Plan(seed, steps, tuple(knobs.items()), kind)


def grow(plan):
    """The model, and the names of the values inside it."""
    rng = np.random.default_rng([plan.seed, 1])
    (first, *others), landmarks = KINDS[plan.kind].draw_feeds(rng)
    inner = []

    def build(*inputs):
        growth = Growth(inputs, landmarks)
        for name, seed in plan.steps:
            with contextlib.suppress(MisfitError, ValueError, TypeError, IndexError):
                y = RECIPES[name][0](Draw(growth, seed))
                sizes = [8 if size is None else size for size in y.shape.as_list()]
                if 0 < np.prod(sizes) <= MAX_ELEMENTS and len(sizes) <= 5:
                    growth.pool.append(y)
        inner.extend(y.name for y in growth.pool)
        unread = [y for y in growth.pool[len(inputs) : -1] if not y.consumers()]
        return [growth.pool[-1], *unread, *growth.extra_outputs]

    return trace(build, *first, also=others, v1_control_flow=rng.random() < 0.5), inner


def knobs_of(plan, model):
    if plan.kind != "batch":
        return dict(plan.knobs)
    return dict(plan.knobs, Batch=sum(len(feeds["x0:0"]) for feeds in model.samples))


def judge(plan, targets=TARGETS):
    model, inner = grow(plan)
    answers = exact_reference(model) if KINDS[plan.kind].is_exact else reference(model, inner)
    if answers is None:
        return Outcome("unfit")
    fired, refusals, compared = Counter(), [], []
    for target in targets:
        if target == "circle" and any(None in shape for shape in model.inputs.values()):
            continue  # onert takes few unknown sizes.
        try:
            conversion = model.convert(target, **knobs_of(plan, model))
            fired += conversion.rewrites
            if plan.kind == "batch":
                runs = _results_by_sample(conversion.graph, target, model.samples, answers)
            else:
                runs = _results(conversion.graph, target, model.samples)
            wrong = _mismatch(runs, model.outputs, answers)
        except canonical.UnsupportedError as error:
            refusal = f"{target}: {' '.join(error.message.splitlines()[-1].split())}"
            if not _may_refuse(target, error):
                return Outcome("REFUSED", refusal)
            refusals.append(refusal)
            continue
        except Exception:
            return Outcome("CRASH", f"{target}: {traceback.format_exc(limit=-4)}")
        if wrong:
            # This test costs as much as all the rest, so it waits until it would matter.
            unstable = amplifies_rounding(lambda: grow(plan)[0], answers)
            return Outcome("unstable" if unstable else "WRONG", f"{target}: {wrong}")
        compared.append(target)
    verdict = "right" if compared else "skipped"
    return Outcome(verdict, "", frozenset(fired), tuple(refusals), tuple(compared))


def _may_refuse(target, error):
    """Recipes use only what TARGETS support, but they are free to mix the samples of a batch."""
    return target not in TARGETS or error.message.startswith("cannot change the batch size")


def _results(graph, target, samples):
    run = deploy(graph, target)
    try:
        return [run(feeds) for feeds in samples]
    except canonical.RunError as error:
        if target == "circle" and (limit := ONERT_LIMITS.search(error.message)):
            raise canonical.UnsupportedError(f"onert says {limit[0]}") from error
        raise


def _results_by_sample(graph, target, samples, answers):
    """Runs the samples as one batch, and cuts each result along the axis that has grown."""
    batch = {name: np.concatenate([feeds[name] for feeds in samples]) for name in samples[0]}
    (results,) = _results(graph, target, [batch])

    def parts(whole, alone):
        for axis in range(min(whole.ndim, alone.ndim)):
            if whole.shape[axis] == alone.shape[axis] * len(samples):
                return np.split(whole, len(samples), axis)
        return [whole] * len(samples)  # Right only for a result that no sample affects.

    return zip(*map(parts, results, answers[0]), strict=True)


def _mismatch(runs, names, answers):
    for run, wanted in zip(runs, answers, strict=True):
        for name, got, want in zip(names, run, wanted, strict=True):
            if not (found := distance(got, want)).is_small:
                return f"{name} {found.text}"
    return None


def shrink(plan, outcome):
    """Drops steps and knobs for as long as the same kind of failure remains."""
    target = outcome.detail.partition(":")[0]
    for field in ("steps", "knobs", "steps"):
        length = max(len(getattr(plan, field)) // 2, 1)
        while length:
            for start in reversed(range(0, len(getattr(plan, field)), length)):
                items = getattr(plan, field)
                smaller = plan._replace(**{field: items[:start] + items[start + length :]})
                if (found := judge(smaller, [target])).verdict == outcome.verdict:
                    plan, outcome = smaller, found
            length //= 2
    return plan, outcome
