"""What TensorFlow answers to a call, after the calls that came before it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from canonical.errors import RunError, UnsupportedError
from canonical.ir import Array
from canonical.runtimes import Feeds
from moco_py.verification.reference import Reference
from moco_py.verification.reference.programs import is_flattened, original_exposes
from moco_py.verification.trial import JitteredResults, Trial

# A value that lies within a rounding error of a step crosses it in about every second run.
MAX_JITTERED_RUNS = 16
# Enough once the verdict is settled.
FEW_JITTERED_RUNS = 4


class Call(NamedTuple):
    trial: Trial
    # By the file's names.
    feeds: Feeds


class Oracle:
    """It runs the model as it was saved, unless that lacks a tensor which is asked for."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._entries = {trial.key: trial.entry for trial in trials}
        self._model = trials[0].index.model
        self._draw = trials[0].draw
        # By whether it is the original, and by the least move.
        self._jittering: dict[tuple[bool, float], Reference] = {}
        self.warnings: list[str] = []
        self._original = self._load_original()
        reference = self._original or self._flat
        self.keeps_state = reference.writes
        self.warnings += [
            f"TensorFlow skips the writes that need {source}, which it is not given"
            for source in reference.refused_sources
        ]
        # The calls that each session has had since its first state; None after a failure.
        self._had: dict[Reference, list[Call] | None] = {}

    def _load_original(self) -> Reference | None:
        if not is_flattened(self._model):
            return Reference(self._entries, draw=self._draw)
        reason = "the file names tensors inside its functions"
        if all(
            original_exposes(e.nodes.model, [*e.fed, *e.outputs]) for e in self._entries.values()
        ):
            try:
                return Reference(self._entries, draw=self._draw)
            except UnsupportedError as error:  # A function runs whole, or not at all.
                reason = error.message
        self.warnings.append(f"TensorFlow runs the model as moco has inlined it: {reason}")
        return None

    @functools.cached_property
    def _flat(self) -> Reference:
        if self._original and not is_flattened(self._model):
            return self._original
        return Reference(self._entries, flat=True, draw=self._draw)

    def answers(
        self,
        earlier: Sequence[Call],
        call: Call,
        tensors: Sequence[str] | None = None,
        flat: bool = False,
        jitter: float | None = None,
    ) -> list[Array]:
        """For `tensors`, or else for the file's outputs. With `jitter`, they differ each time."""
        trial = call.trial
        tensors = trial.outputs if tensors is None else tensors
        is_exposed = not flat and original_exposes(trial.index.model, tensors)
        reference = self._original if self._original and is_exposed else self._flat
        if jitter is not None:
            reference = self._jittering_like(reference, jitter)
        self._bring_to(reference, earlier)
        self._had[reference] = None
        results = trial.answers(reference, tensors, call.feeds)
        if list(tensors) == trial.outputs:  # Other tensors may wait for other writes.
            self._had[reference] = [*earlier, call]
        return results

    def _jittering_like(self, reference: Reference, jitter: float) -> Reference:
        is_original = reference is self._original
        if (key := (is_original, jitter)) not in self._jittering:
            self._jittering[key] = Reference(self._entries, not is_original, self._draw, jitter)
        return self._jittering[key]

    def first_value(self, trial: Trial, variable: str) -> Array:
        self._bring_to(self._flat, [])
        self._had[self._flat] = []
        return self._flat.variable(trial.key, variable)

    def _bring_to(self, reference: Reference, calls: Sequence[Call]) -> None:
        had = self._had.get(reference, [])
        is_there = had is not None and len(had) == len(calls) and all(map(operator.is_, had, calls))
        if reference.writes and not is_there:
            self._had[reference] = None
            reference.restart()
            for trial, feeds in calls:
                trial.answers(reference, trial.outputs, feeds)


class Jittered:
    """TensorFlow's answers to one call, each rounded differently. They are made as needed."""

    def __init__(
        self, oracle: Oracle, earlier: Sequence[Call], call: Call, tensors: Sequence[str]
    ) -> None:
        self._run = functools.partial(oracle.answers, earlier, call, tensors)
        # By the least move.
        self._runs: dict[float, list[list[Array] | None]] = {}

    def of(self, position: int, count: int) -> JitteredResults:
        """For one of the tensors, from that many runs."""
        return functools.partial(self._results, position, count)

    def _results(self, position: int, count: int, least_move: float) -> Iterator[Array]:
        runs = self._runs.setdefault(least_move, [])
        for number in range(count):
            if number == len(runs):
                try:
                    runs.append(self._run(jitter=least_move))
                except RunError:  # The jitter may fail an assertion. That excuses nothing.
                    runs.append(None)
            if (run := runs[number]) is not None:
                yield run[position]
