"""Tries ways to quantize a model on the samples, and keeps what measures best."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Sequence

from canonical.analysis.costs import multiply_adds
from canonical.calibration.assembly import assemble
from canonical.calibration.comparison import Tally, combined_snr, compare
from canonical.calibration.placement import Placement
from canonical.calibration.plan import Plan, Recipe, Study
from canonical.calibration.ranges import Scheme
from canonical.calibration.samples import Samples, spooled
from canonical.calibration.scores import scores_behind
from canonical.calibration.statistics import Statistics
from canonical.ir import Graph, Node
from canonical.rewrite import Progress
from canonical.runtimes.probe import Probe

# A trial takes as many samples as fit in this many multiply-adds, within the two bounds.
TRIAL_WORK = 1e9
MIN_TRIAL_SAMPLES = 4
MAX_TRIAL_SAMPLES = 64
# At most one sample in this many waits, so that recipes are judged on samples that are new to them.
WAITING_SHARE = 4
# The first recipe is the best on most models. Another must lead it by this many decibels, since
# a smaller lead is often chance.
MIN_LEAD = 1.0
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
        snrs = {}
        for number, recipe in enumerate(RECIPES):
            progress.advanced("trying methods", number, len(RECIPES))
            # Compensating takes most of the time, and helps every recipe.
            snrs[recipe] = judge.snr(Plan(study, recipe, compensates=False), study.layers)
        snrs[best] += MIN_LEAD
        best = max(snrs, key=snrs.__getitem__)
        statistics.add(waiting, progress)
    progress.advanced("rounding weights", 0, None)
    return Plan(Study.of(graph, placement, statistics, scheme), best, compensates=True)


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
