"""A plan as the graph that would be written, with its accuracy on the samples held out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from canonical.analysis.calibration_figures import Accuracy
from canonical.calibration import measurement
from canonical.calibration.assembly import assemble
from canonical.calibration.comparison import Run, Tally, compare
from canonical.calibration.plan import Plan
from canonical.calibration.samples import Samples, spooled
from canonical.calibration.scores import scores_behind
from canonical.ir import Graph, Node, copy_graph
from canonical.passes import optimize_further
from canonical.passes.quantization.sink_dequantize import SINKS
from canonical.passes.quantization.switches import Quantized
from canonical.rewrite import Progress
from canonical.runtimes.probe import Probe
from canonical.targets import CANON

_MIXING_FAMILIES = ("Norms", "Eltwise")


class Candidate(NamedTuple):
    # Those that are quantized.
    layers: Collection[Node]
    graph: Graph
    rewrites: Counter[str]
    run: Run
    measured_in: str
    accuracies: dict[str, Accuracy]

    @property
    def least_snr(self) -> float:
        snrs = (one.snr for one in self.accuracies.values() if one.snr is not None)
        return min(snrs, default=math.inf)


class Examiner:
    """It compares with the user's own graph, so that what preparing it cost is counted too."""

    def __init__(
        self, original: Graph, plan: Plan, samples: Samples, knobs: Mapping[str, Any]
    ) -> None:
        self.plan, self._original, self._samples = plan, original, samples
        self._knobs = {**knobs, Quantized.name: True}
        if not (original.target or CANON).fuses_qdq:
            # Scales that sank into a sum or a norm could not be restored for another format.
            self._knobs = {SINKS[family].name: False for family in _MIXING_FAMILIES} | self._knobs
        self._exact = Probe(original, original.outputs).run
        self._answers = spooled(map(self._exact, samples))

    def candidate(self, layers: Collection[Node]) -> Candidate:
        original, model = self._original, self.plan.study.graph
        simulated = assemble(self.plan, layers, model.outputs)
        simulated.output_names, simulated.state = list(original.output_names), dict(original.state)
        simulated.notes = dict(original.notes)
        graph, progress = copy_graph(simulated), Progress()
        optimize_further(graph, self._knobs, progress)
        measured_in, run = measurement.runner(graph, simulated)
        accuracies = self._accuracies(
            compare(run, self._samples, self._answers), self._scores(layers)
        )
        return Candidate(layers, graph, progress.rewrites, run, measured_in, accuracies)

    def on_random_inputs(
        self, candidate: Candidate, ranges: dict[str, tuple[float, float]], like: Samples
    ) -> dict[str, Accuracy]:
        tallies = measurement.on_random_inputs(
            self._original, self._exact, candidate.run, ranges, like
        )
        return self._accuracies(tallies, {}) if tallies else {}

    def _accuracies(
        self, tallies: list[Tally], scores: Mapping[str, list[Tally]]
    ) -> dict[str, Accuracy]:
        by_name = dict(zip(self._original.output_names, tallies, strict=True))
        return {
            name: measurement.accuracy(y, by_name[name], scores.get(name, ()))
            for name, y in self._original.ends().outputs.items()
        }

    def _scores(self, layers: Collection[Node]) -> dict[str, list[Tally]]:
        """For each output that is no float, the tensors that decide it, in a simulation."""
        model = self.plan.study.graph
        behind = scores_behind(model)
        wanted = {
            name: behind[y] for name, y in model.ends().outputs.items() if y.dtype.kind != "f"
        }
        values = list(dict.fromkeys(x for scores in wanted.values() for x in scores))
        if not values:
            return {}
        simulated = assemble(self.plan, layers, values)
        answers = map(Probe(model, values).run, self._samples)
        tallies = compare(Probe(simulated, simulated.outputs).run, self._samples, answers)
        return {name: [tallies[values.index(x)] for x in scores] for name, scores in wanted.items()}
