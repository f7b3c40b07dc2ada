"""Grows a random graph from a plan, judges its conversions, and shrinks a plan that fails."""

import contextlib
import traceback
from collections import Counter
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import canonical
from canonical.rewrite.passes import PASSES
from moco_py.samples import TOLERANCE, difference
from tests.fuzz import control, formulas, layers, movement  # noqa: F401 - they register recipes
from tests.fuzz.draw import RECIPES, Draw, Growth, MisfitError
from tests.harness import Model, trace
from tests.runtimes import deploy

TARGETS = ("canon", "onnx", "tflite")
# These change what the model takes, so its answers are no longer TensorFlow's.
INTERFACE_EDITS = {"ReverseInputChannels", "ChangeBatchSize", "ConvertPrecision"}
MOST_ELEMENTS = 20_000
LARGEST_VALUE = 1e3
# An input is nudged by this share. A graph whose results move by more than half the tolerance
# amplifies rounding so much that TensorFlow is no judge of it.
NUDGE = 2e-6


class Plan(NamedTuple):
    seed: int
    # A recipe and a seed for each.
    steps: tuple
    knobs: tuple


class Outcome(NamedTuple):
    # "right", "WRONG" or "CRASH"; "unfit" where TensorFlow gives no answer to compare with.
    verdict: str
    detail: str = ""
    fired: frozenset = frozenset()
    refusals: tuple = ()


def exact_passes():
    return [p.name for p in PASSES if not p.lossy and p.name not in INTERFACE_EDITS and not p.parse]


def make_plan(seed):
    rng = np.random.default_rng(seed)
    weights = np.array([weight for _, weight in RECIPES.values()])
    names = rng.choice(list(RECIPES), rng.integers(2, 8), p=weights / weights.sum())
    steps = tuple((str(name), int(rng.integers(1 << 30))) for name in names)
    share_set, share_on = [(0, 0), (0, 0), (0.15, 0.5), (1, 0.6), (1, 1)][rng.integers(5)]
    chosen = [name for name in exact_passes() if rng.random() < share_set]
    return Plan(seed, steps, tuple((name, bool(rng.random() < share_on)) for name in chosen))


def grow(plan):
    """The model, and the names of the values inside it."""
    rng = np.random.default_rng([plan.seed, 1])
    shape = [
        rng.integers(1, 4),
        *rng.integers(3, 8, rng.choice([0, 1, 2, 2, 2])),
        rng.integers(2, 5),
    ]
    unknown = [[], [], [0], range(len(shape) - 1)][rng.integers(4)]
    other = [size + rng.integers(1, 4) * (axis in unknown) for axis, size in enumerate(shape)]
    count = rng.integers(1, 3)
    first, second = (
        [rng.uniform(-2, 2, sizes).astype(np.float32) for _ in range(count)]
        for sizes in (shape, other)
    )
    inner = []

    def build(*inputs):
        growth = Growth(inputs)
        for name, seed in plan.steps:
            with contextlib.suppress(MisfitError, ValueError, TypeError, IndexError):
                y = RECIPES[name][0](Draw(growth, seed))
                sizes = [8 if size is None else size for size in y.shape.as_list()]
                if 0 < np.prod(sizes) <= MOST_ELEMENTS and len(sizes) <= 5:
                    growth.pool.append(y)
        inner.extend(y.name for y in growth.pool)
        unread = [y for y in growth.pool[len(inputs) : -1] if not y.consumers()]
        return [growth.pool[-1], *unread, *growth.extra_outputs]

    return trace(build, *first, also=[second], v1_control_flow=rng.random() < 0.5), inner


def reference(model, inner):
    """TensorFlow's answers, or None if it fails or its values are extreme or unstable."""
    rng = np.random.default_rng(0)
    samples = []
    for feeds in model.samples:
        nudges = {
            n: x * rng.choice([-NUDGE, NUDGE], x.shape).astype(x.dtype) for n, x in feeds.items()
        }
        samples += [{n: x + sign * nudges[n] for n, x in feeds.items()} for sign in (0, 1, -1)]
    try:
        runs = Model(model.graph_def, samples, [*model.outputs, *inner]).answers
    except (tf.errors.OpError, ValueError):
        return None
    if not all(y.size and np.abs(y).max() <= LARGEST_VALUE for run in runs for y in run):
        return None
    for position, run in enumerate(runs):
        plain = runs[position - position % 3]
        if not all(
            difference(x, y, TOLERANCE / 2).is_small for x, y in zip(run, plain, strict=True)
        ):
            return None
    return [run[: len(model.outputs)] for run in runs[::3]]


def judge(plan, targets=TARGETS):
    model, inner = grow(plan)
    answers = reference(model, inner)
    if answers is None:
        return Outcome("unfit")
    fired, refusals = Counter(), []
    for target in targets:
        try:
            conversion = model.convert(target, **dict(plan.knobs))
            fired += conversion.rewrites
            wrong = _mismatch(conversion.graph, target, model, answers)
        except canonical.UnsupportedError as error:
            refusals.append(f"{target}: {' '.join(error.message.splitlines()[-1].split())}")
            continue
        except Exception:
            return Outcome("CRASH", f"{target}: {traceback.format_exc(limit=-4)}")
        if wrong:
            return Outcome("WRONG", f"{target}: {wrong}")
    return Outcome("right", "", frozenset(fired), tuple(refusals))


def _mismatch(graph, target, model, answers):
    run = deploy(graph, target)
    for feeds, wanted in zip(model.samples, answers, strict=True):
        for name, got, want in zip(model.outputs, run(feeds), wanted, strict=True):
            if not (found := difference(got, want)).is_small:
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
