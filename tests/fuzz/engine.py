"""Draws a plan from a seed, judges its conversions, and shrinks a plan that fails."""

import contextlib
import math
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

import canonical
from canonical.passes.pipeline import built_in_passes
from tests.fuzz.cases.case import UnfitError, reasons_of
from tests.fuzz.kinds import KINDS
from tests.fuzz.plans import Plan, exact_passes
from tests.fuzz.tally import FAILURES as FAILURES


class Outcome(NamedTuple):
    # "right" or one of FAILURES. "unfit" and "unstable" say that TensorFlow is no judge, and
    # "skipped" that a known limit kept the graph from every target.
    verdict: str
    detail: str = ""
    fired: frozenset = frozenset()
    # A target and its reason for each.
    refusals: tuple = ()
    # Those in which the results were right.
    targets: tuple = ()

    @property
    def failed_target(self):
        return self.detail.partition(":")[0]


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
    return KINDS[kind].case.completed(Plan(seed, steps, tuple(knobs.items()), kind), rng)


def make_case(plan, folder):
    kind = KINDS[plan.kind]
    return kind.case(plan, kind.draw_feeds, Path(folder))


def judge(plan, targets=None):
    """By default the plan's own case chooses the targets."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            case = make_case(plan, folder)
        except UnfitError as error:
            return Outcome("unfit", str(error))
        with contextlib.closing(case):
            return judge_case(case, targets or case.targets)


def judge_case(case, targets):
    refusals, compared = [], []
    for target in targets:
        try:
            wrong = case.mismatch(target)
        except canonical.UnsupportedError as error:
            if not case.may_refuse(target, error):
                return _failure(case, "REFUSED", f"{target}: {error.message}")
            refusals.append((target, reasons_of(error)[0]))
            continue
        except Exception:
            return _failure(case, "CRASH", f"{target}: {traceback.format_exc(limit=-4)}")
        if wrong:
            return _failure(case, "WRONG", f"{target}: {wrong}")
        compared.append(target)
    verdict = "right" if compared else "skipped"
    return Outcome(verdict, "", frozenset(case.progress.rewrites), tuple(refusals), tuple(compared))


def _failure(case, verdict, detail):
    """Asking whether TensorFlow can judge costs as much as all the rest, so it waits until now."""
    if verdict == "WRONG" and case.is_unfit():
        return Outcome("unfit", detail)
    if verdict == "WRONG" and case.is_unstable():
        return Outcome("unstable", detail)
    return Outcome(verdict, detail)


def shrink(plan, outcome, seconds=math.inf):
    """Drops steps and knobs for as long as the same kind of failure remains, or time runs out."""
    deadline = time.monotonic() + seconds
    for field in ("steps", "knobs", "steps"):
        length = max(len(getattr(plan, field)) // (1 if field == "knobs" else 2), 1)
        while length:
            for start in reversed(range(0, len(getattr(plan, field)), length)):
                if time.monotonic() > deadline:
                    return plan, outcome
                items = getattr(plan, field)
                smaller = plan._replace(**{field: items[:start] + items[start + length :]})
                if (found := judge(smaller, [outcome.failed_target])).verdict == outcome.verdict:
                    plan, outcome = smaller, found
            length //= 2
    return plan, outcome
