"""Tries ways to quantize a model on the samples, and keeps what measures best."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Sequence

import numpy as np

from canonical.analysis.costs import multiply_adds
from canonical.calibration.assembly import assemble
from canonical.calibration.comparison import Tally, combined_snr, compare, decibels
from canonical.calibration.placement import Placement
from canonical.calibration.plan import Plan, Recipe, Study
from canonical.calibration.ranges import Scheme
from canonical.calibration.samples import Samples, spooled
from canonical.calibration.scores import scores_behind
from canonical.calibration.statistics import Statistics
from canonical.ir import Array, Graph, Node
from canonical.rewrite import Progress
from canonical.runtimes.probe import Probe

# A trial takes as many samples as fit in this many multiply-adds, within the two bounds.
TRIAL_WORK = 1e9
MIN_TRIAL_SAMPLES = 4
MAX_TRIAL_SAMPLES = 64
# At most one sample in this many waits, so that recipes are judged on samples that are new to them.
WAITING_SHARE = 4
# The first recipe is the best on most models. Another must surely lead it, by this many decibels:
# one sample near a decision can outweigh all the rest.
MIN_LEAD = 0.2
RECIPES = (
    Recipe(equalization=0.75, clips=True),
    Recipe(equalization=1, clips=False),
    Recipe(equalization=0.25, clips=False),
)


class Judge:
    """Measures plans against the float model, by the noise in the scores behind its outputs."""

    def __init__(self, graph: Graph, samples: Samples) -> None:
        behind = (x for scores in scores_behind(graph).values() for x in scores)
        self._scores, self._samples = list(dict.fromkeys(behind)) or graph.outputs, samples
        self._answers = spooled(map(Probe(graph, self._scores).run, samples))

    def _tallies(self, plan: Plan, layers: Collection[Node]) -> list[Tally]:
        simulated = assemble(plan, layers, self._scores)
        return compare(Probe(simulated, simulated.outputs).run, self._samples, self._answers)

    def snr(self, plan: Plan, layers: Collection[Node]) -> float:
        return combined_snr(self._tallies(plan, layers))

    def noises(self, plan: Plan) -> Array:
        """For each sample, its share of the ratio of noise to signal."""
        simulated = assemble(plan, plan.study.layers, self._scores)
        run = Probe(simulated, simulated.outputs).run
        pairs = zip(self._samples, self._answers, strict=True)
        tallies = [compare(run, [sample], [answer]) for sample, answer in pairs]
        signals, noises = np.transpose([[(x.signal, x.noise) for x in row] for row in tallies])
        totals = signals.sum(1, keepdims=True)
        return np.asarray((noises / np.where(totals > 0, totals, np.inf)).sum(0))

    def least_snr(self, plan: Plan, layers: Collection[Node]) -> float:
        return min(tally.snr for tally in self._tallies(plan, layers))


def affordable(graph: Graph, samples: Samples) -> Samples:
    """The count follows from the model and not from a clock, so a conversion can be repeated."""
    count = int(TRIAL_WORK / max(multiply_adds(graph), 1))
    return samples.spread(min(max(count, MIN_TRIAL_SAMPLES), MAX_TRIAL_SAMPLES))


def best_plan(
    graph: Graph, placement: Placement, scheme: Scheme, samples: Samples, progress: Progress
) -> Plan:
    """The recipe that measures best, made again once the statistics have every sample."""
    statistics = Statistics(graph, placement, len(samples))
    first, waiting = samples.split(
        min(len(samples) // WAITING_SHARE, len(affordable(graph, samples)))
    )
    statistics.add(first, progress)
    best = RECIPES[0]
    if waiting:
        study, judge = Study.of(graph, placement, statistics, scheme), Judge(graph, waiting)
        noises = {}
        for number, recipe in enumerate(RECIPES):
            progress.advanced("trying methods", number, len(RECIPES))
            # Compensating takes most of the time, and helps every recipe.
            noises[recipe] = judge.noises(Plan(study, recipe, compensates=False))
        leads = {recipe: _sure_lead(own, noises[best]) for recipe, own in noises.items()}
        leads[best] = MIN_LEAD
        best = max(leads, key=leads.__getitem__)
        statistics.add(waiting, progress)
    progress.advanced("rounding weights", 0, None)
    return Plan(Study.of(graph, placement, statistics, scheme), best, compensates=True)


def _sure_lead(noises: Array, rivals: Array) -> float:
    """In decibels, less two of its standard errors, as the jackknife estimates them."""
    if len(noises) < 2:
        return 0
    leads = list(map(decibels, rivals.sum() - rivals, noises.sum() - noises))
    return float(np.mean(leads) - 2 * np.std(leads) * np.sqrt(len(leads) - 1))


def by_harm(plan: Plan, judge: Judge, progress: Progress) -> list[Node]:
    """The layers, with the one first that adds most noise when it alone is quantized."""
    snrs = {}
    for number, layer in enumerate(plan.study.layers):
        progress.advanced("measuring layers", number, len(plan.study.layers))
        snrs[layer] = judge.snr(plan, [layer])
    return sorted(snrs, key=snrs.__getitem__)


def fewest_floats(
    plan: Plan, judge: Judge, ranked: Sequence[Node], min_snr: float, progress: Progress
) -> list[Node]:
    """Layers to keep in floats, none of which could be spared. It may be all of them."""

    def suffices(floats: Collection[Node]) -> bool:
        progress.advanced("choosing layers to keep in floats", len(floats), None)
        return judge.least_snr(plan, [x for x in ranked if x not in floats]) >= min_snr

    count = bisect.bisect_left(range(len(ranked)), True, key=lambda n: suffices(ranked[:n]))
    floats = list(ranked[:count])
    for layer in reversed(ranked[:count]):
        if suffices(fewer := [one for one in floats if one is not layer]):
            floats = fewer
    return floats
