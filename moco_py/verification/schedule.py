"""Chooses the calls on which a file is compared, and gets TensorFlow's answers to them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from canonical import Graph, RunError
from canonical.interpreter import checked_feeds
from canonical.ir import Array
from canonical.runtimes import Feeds
from moco_py.importer.specs import Tensor
from moco_py.verification.calibrated import MIN_DECISIONS, drawn_in_range
from moco_py.verification.feeds.branches.coverage import Coverage
from moco_py.verification.feeds.further_runs import sweeps, varied_runs
from moco_py.verification.feeds.generator import FeedGenerator
from moco_py.verification.feeds.numbers import PLAIN, Style
from moco_py.verification.feeds.sizes import Sizes, Types, admitted_sizes, types_at, types_of
from moco_py.verification.feeds.unoptimized import tf_nodes, unoptimized
from moco_py.verification.oracle import Call, Oracle
from moco_py.verification.samples import all_finite
from moco_py.verification.trial import Trial

# At a random rate, TensorFlow's Mfcc logs an error and goes on with an empty filterbank.
SAMPLE_RATE = np.array(44100, np.int32)
# A runtime's sigmoid or tanh has an absolute error, which would swamp a result that has died away.
FADED = 1e-2
MAX_REFUSALS_PER_BRANCH, MAX_NAMED = 4, 5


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
        self._generators = {
            t: FeedGenerator(unoptimized(t, graph), seed) for t, graph in graphs.items()
        }
        nodes = {
            trial: tf_nodes(trial, generator.graph) for trial, generator in self._generators.items()
        }
        state: dict[str, Array] | None = {} if oracle.keeps_state and any(nodes.values()) else None
        self._coverage = {t: Coverage(self._generators[t], nodes[t], state) for t in graphs}
        if feeds is None:
            self._add_random()
        else:
            self._add_given(_checked(graphs, feeds))
        untaken = dict.fromkeys(name for one in self._coverage.values() for name in one.untaken)
        if untaken:
            self._warn_unchecked(f"no run took {_listed(list(untaken))}")

    @property
    def caveats(self) -> list[str]:
        """Warnings that matter only if the results differ."""
        return [
            f"'{cast.name}' casts a float that {cast.output.dtype} cannot hold; the result is "
            "undefined, so the file may be right: clip the float, or give inputs with --feeds"
            for coverage in self._coverage.values()
            for cast in coverage.screen.overflowed
        ]

    def _order(self, trials: Sequence[Trial], repeated: Sequence[Trial]) -> list[Trial]:
        """With state, each signature runs after another and after itself, four times in all."""
        if self._oracle.keeps_state:
            return [*trials, *(trial for trial in trials for _ in range(2)), *reversed(trials)]
        return [*trials, *repeated]

    def _add_random(self) -> None:
        """At one size, then once at another if any size is unknown, and then the further runs."""
        sizes = {trial: admitted_sizes(graph, 0) for trial, graph in self._graphs.items()}
        types = {trial: types_at(graph, sizes[trial]) for trial, graph in self._graphs.items()}
        for trial in self._order(list(types), [trial for trial in types if types[trial]]):
            self._add(trial, self._safest_first(trial, types[trial]))
        for trial, graph in self._graphs.items():
            if (others := types_at(graph, admitted_sizes(graph, 1))) != types[trial]:
                try:
                    drawn = self._safest_first(trial, others)
                    self._keep(self._first_accepted(trial, drawn, self.samples))
                except RunError:
                    self.warnings.append("TensorFlow ran the model at only one of the sizes tried")
        for trial in self._graphs:
            # A calibrated file's figures hold only for the kind of draw that they were measured on.
            if types[trial] and not trial.figures:
                self._add_further(trial, sizes[trial])
            elif types[trial]:
                self._add_decisions(trial, types[trial])
            self._warn_of_weak_outputs(trial, self._answers_to(trial))

    def _add_further(self, trial: Trial, sizes: Sizes) -> None:
        graph, generator = self._graphs[trial], self._generators[trial]
        usual = [max(map(_peak, runs)) for runs in zip(*self._answers_to(trial), strict=True)]
        # Quantized ranges are made for inputs of one scale, and lose more on any other.
        keeps_scale = "lossy" in trial.file.notes or bool(trial.losses)
        for types, style in varied_runs(graph, sizes, keeps_scale):
            self._add_if_sound(trial, self._drawn(trial, types, style), usual)
        for types in sweeps(graph, sizes, generator):
            self._add_if_sound(trial, self._drawn(trial, types), usual)
        unread = [(name, rows) for name, rows in generator.tables if rows.unseen]
        if counts := [f"{rows.unseen} of {rows.size} for '{name}'" for name, rows in unread]:
            self._warn_unchecked(f"some rows of a table were never read ({_listed(counts)})")
        for found in self._coverage[trial].searches():
            self._add_if_sound(trial, itertools.islice(found, MAX_REFUSALS_PER_BRANCH))

    def _add_decisions(self, trial: Trial, types: Types) -> None:
        sizes = [y.size for y in self._answers_to(trial)[0] if y.dtype.kind != "f" and y.size]
        for _ in range(MIN_DECISIONS // min(sizes, default=MIN_DECISIONS + 1)):
            self._add_if_sound(trial, self._drawn(trial, types))

    def _add_given(self, given: Mapping[Trial, Feeds]) -> None:
        for trial in self._order(list(given), []):
            self._add(trial, [given[trial]])
        for trial, feeds in given.items():
            drawn = self._drawn(trial, types_of(feeds))
            safe = filter(self._coverage[trial].screen.is_safe, drawn)
            try:
                nearby = self._first_accepted(trial, safe, [])
            except RunError:
                continue
            self._warn_of_weak_outputs(trial, [*self._answers_to(trial), nearby.answers])

    def _add(self, trial: Trial, candidates: Iterable[Feeds]) -> None:
        try:
            self._keep(self._first_accepted(trial, candidates, self.samples))
        except RunError as error:
            # A cache may be full by now, but a signature that never ran has not been compared.
            if not self._oracle.keeps_state or not self._answers_to(trial):
                hint = "if it needs particular inputs, give them with --feeds"
                raise RunError(error.message, hint=hint) from error
            warning = f"a call after run {len(self.samples)} is left out: {error.message}"
            self.warnings += [warning] * (warning not in self.warnings)

    def _add_if_sound(
        self, trial: Trial, candidates: Iterable[Feeds], usual: Sequence[float] = ()
    ) -> None:
        """The first whose results are finite, and have not faded from their `usual` peaks."""
        earlier = [sample.call for sample in self.samples]
        for feeds in filter(self._coverage[trial].screen.is_safe, candidates):
            call = Call(trial, feeds)
            try:
                answers = self._oracle.answers(earlier, call)
            except RunError:
                continue
            if all_finite(answers):
                peaks = zip(map(_peak, answers), usual, strict=False)
                if not any(0 < peak < min(FADED, before / 4) for peak, before in peaks):
                    self._keep(Sample(call, answers))
                return

    def _keep(self, sample: Sample) -> None:
        self.samples.append(sample)
        self._generators[sample.call.trial].mark_last_draw_seen()
        self._coverage[sample.call.trial].record(sample.call.feeds)

    def _first_accepted(
        self, trial: Trial, candidates: Iterable[Feeds], earlier: Sequence[Sample]
    ) -> Sample:
        """The first feeds that TensorFlow accepts, best with finite results."""
        accepted, failure = [], RunError("there are no inputs to try")
        try:
            for call in (Call(trial, feeds) for feeds in candidates):
                try:
                    answers = self._oracle.answers([sample.call for sample in earlier], call)
                except RunError as error:
                    failure = error
                    continue
                if all_finite(answers):
                    return Sample(call, answers)
                accepted.append(Sample(call, answers))
        except RunError as runaway:
            failure = runaway
        if not accepted:
            raise failure
        return accepted[0]

    def _safest_first(self, trial: Trial, types: Types) -> Iterator[Feeds]:
        return self._coverage[trial].screen.safest_first(self._drawn(trial, types))

    def _answers_to(self, trial: Trial) -> list[list[Array]]:
        return [sample.answers for sample in self.samples if sample.call.trial is trial]

    def _warn_unchecked(self, what: str) -> None:
        advice = "try --feeds" if self.is_random else "try other feeds"
        self.warnings.append(f"{what}, so that part is unchecked; {advice}")

    def _warn_of_weak_outputs(self, trial: Trial, answers: Sequence[list[Array]]) -> None:
        """Outputs that stay within the tolerance whatever is fed would match by luck."""
        if len(answers) < 2 or not trial.file.inputs:
            return
        for name, first, *others in zip(trial.file.outputs, *answers, strict=True):
            # A larger batch is compared with the first run's rows, over and over.
            pairs = ((np.resize(first, other.shape), other) for other in others)
            found = (trial.judge(name, *pair, self.is_random) for pair in pairs)
            is_pooled = trial.judges_by_figures and self.is_random and first.dtype.kind != "f"
            if all(one.error <= (0 if is_pooled else 2 * one.limit) for one in found):
                cause = "hardly depends on the inputs"
                if trial.judges_by_figures:
                    cause = "depends on these inputs less than quantization may change it"
                self.warnings.append(f"'{name}' {cause}, so a match proves little; try --feeds")

    def _drawn(self, trial: Trial, types: Types, style: Style = PLAIN) -> Iterator[Feeds]:
        seed = self._seed + len(self.samples) * self.is_random
        readers = (node for node in trial.index.node_defs.values() if node.op == "Mfcc")
        names = [trial.file_name(str(Tensor.parse(n))) for node in readers for n in node.input[1:2]]
        rates = {name: SAMPLE_RATE for name in names if name in types}
        in_range = drawn_in_range(trial.figures, types, seed) if trial.figures else {}
        for drawn in self._generators[trial].candidates(types, seed, style):
            if not style.is_natural:
                drawn = {name: trial.as_raw(name, feed) for name, feed in drawn.items()}
            yield drawn | rates | in_range


def _peak(result: Array) -> float:
    return float(np.abs(result).max(initial=0)) if result.dtype.kind == "f" else 0


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - MAX_NAMED} more" if len(items) > MAX_NAMED else ""
    return ", ".join(items[:MAX_NAMED]) + more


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
