"""Chooses the calls on which a file is compared, and gets TensorFlow's answers to them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from canonical import Graph, RunError
from canonical.interpreter import checked_feeds
from canonical.ir import Array, TensorType
from canonical.runtimes import Feeds
from moco_py.importer.specs import Tensor
from moco_py.verification.calibrated import drawn_in_range
from moco_py.verification.oracle import Call, Oracle
from moco_py.verification.samples import all_finite, random_feeds, sample_types
from moco_py.verification.trial import Trial

# At a random rate, TensorFlow's Mfcc logs an error and goes on with an empty filterbank.
SAMPLE_RATE = np.array(44100, np.int32)


class Sample(NamedTuple):
    call: Call
    answers: list[Array]


class Schedule:
    """Calls in a row, from the first state. One that TensorFlow refuses is left out."""

    def __init__(
        self,
        oracle: Oracle,
        graphs: Mapping[Trial, Graph],
        feeds: Mapping[str, Any] | None,
        seed: int,
    ) -> None:
        """Each graph has the inputs of its trial."""
        self._oracle, self._graphs, self._seed = oracle, graphs, seed
        self.is_random = feeds is None
        self.samples: list[Sample] = []
        self.warnings: list[str] = []
        if feeds is None:
            self._add_random(graphs)
        else:
            self._add_given(_checked(graphs, feeds))

    def _order(self, trials: Sequence[Trial], repeated: Sequence[Trial]) -> list[Trial]:
        """With state, each signature runs after another and after itself, four times in all."""
        if self._oracle.keeps_state:
            return [*trials, *(trial for trial in trials for _ in range(2)), *reversed(trials)]
        return [*trials, *repeated]

    def _add_random(self, graphs: Mapping[Trial, Graph]) -> None:
        """At one size, and then once at another if any size is unknown."""
        types = {trial: sample_types(graph) for trial, graph in graphs.items()}
        for trial in self._order(list(types), [trial for trial in types if types[trial]]):
            self._add(trial, self._drawn(trial, types[trial], self._seed + len(self.samples)))
        for trial in graphs:
            self._warn_of_weak_outputs(trial, self._answers_to(trial))
        for trial, graph in graphs.items():
            if (others := sample_types(graph, variant=1)) != types[trial]:
                drawn = self._drawn(trial, others, self._seed + len(self.samples))
                try:
                    self.samples.append(self._first_accepted(trial, drawn, self.samples))
                except RunError:
                    self.warnings.append("TensorFlow ran the model at only one of the sizes tried")

    def _add_given(self, given: Mapping[Trial, Feeds]) -> None:
        for trial in self._order(list(given), []):
            self._add(trial, [given[trial]])
        for trial, feeds in given.items():
            types = {name: TensorType(x.dtype, x.shape) for name, x in feeds.items()}
            try:
                nearby = self._first_accepted(trial, self._drawn(trial, types, self._seed), [])
            except RunError:
                continue
            self._warn_of_weak_outputs(trial, [*self._answers_to(trial), nearby.answers])

    def _add(self, trial: Trial, candidates: Iterable[Feeds]) -> None:
        try:
            self.samples.append(self._first_accepted(trial, candidates, self.samples))
        except RunError as error:
            # A cache may be full by now, but a signature that never ran has not been compared.
            if not self._oracle.keeps_state or not self._answers_to(trial):
                hint = "if it needs particular inputs, give them with --feeds"
                raise RunError(error.message, hint=hint) from error
            warning = f"a call after run {len(self.samples)} is left out: {error.message}"
            self.warnings += [warning] * (warning not in self.warnings)

    def _first_accepted(
        self, trial: Trial, candidates: Iterable[Feeds], earlier: Sequence[Sample]
    ) -> Sample:
        """The first feeds that TensorFlow accepts, best with finite results."""
        accepted, failures = [], []
        for call in (Call(trial, feeds) for feeds in candidates):
            try:
                answers = self._oracle.answers([sample.call for sample in earlier], call)
            except RunError as error:
                failures.append(error)
                continue
            if all_finite(answers):
                return Sample(call, answers)
            accepted.append(Sample(call, answers))
        if not accepted:
            raise failures[-1]
        return accepted[0]

    def _answers_to(self, trial: Trial) -> list[list[Array]]:
        return [sample.answers for sample in self.samples if sample.call.trial is trial]

    def _warn_of_weak_outputs(self, trial: Trial, answers: Sequence[list[Array]]) -> None:
        """Outputs that stay within the tolerance whatever is fed would match by luck."""
        if len(answers) < 2 or not trial.file.inputs:
            return
        for name, first, *others in zip(trial.file.outputs, *answers, strict=True):
            found = [trial.judge(name, first, other, self.is_random) for other in others]
            if all(one.error <= 2 * one.limit for one in found):
                cause = "hardly depends on the inputs"
                if trial.judges_by_figures:
                    cause = "depends on these inputs less than quantization may change it"
                self.warnings.append(f"'{name}' {cause}, so a match proves little; try --feeds")

    def _drawn(self, trial: Trial, types: Mapping[str, TensorType], seed: int) -> Iterable[Feeds]:
        readers = (node for node in trial.index.node_defs.values() if node.op == "Mfcc")
        names = [trial.file_name(str(Tensor.parse(n))) for node in readers for n in node.input[1:2]]
        rates = {name: SAMPLE_RATE for name in names if name in types}
        in_range = drawn_in_range(trial.figures, types, seed) if trial.figures else {}
        for drawn in random_feeds(self._graphs[trial], types, seed):
            raw = {name: trial.as_raw(name, feed) for name, feed in drawn.items()}
            yield raw | rates | in_range


def _checked(graphs: Mapping[Trial, Graph], feeds: Mapping[str, Any]) -> dict[Trial, Feeds]:
    """Each signature takes the feeds that it has inputs for. One that none has is refused."""
    given: dict[Trial, Feeds] = {}
    taken = {
        trial: {name for name in feeds if {name, f"{name}:0"} & trial.file.inputs.keys()}
        for trial in graphs
    }
    for trial, graph in graphs.items():
        of_others = set().union(*taken.values()) - taken[trial]
        own = {name: feed for name, feed in feeds.items() if name not in of_others}
        arrays = dict(zip(graph.input_names, checked_feeds(graph, own), strict=True))
        given[trial] = {name: arrays[name] for name in graph.ends().inputs}
    return given
