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
from moco_py.verification.trial import Trial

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
        # By whether it is the original.
        self._jittering: dict[bool, Reference] = {}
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
        jittered: bool = False,
    ) -> list[Array]:
        """For `tensors`, or else for the file's outputs. `jittered` ones differ each time."""
        trial = call.trial
        tensors = trial.outputs if tensors is None else tensors
        is_exposed = not flat and original_exposes(trial.index.model, tensors)
        reference = self._original if self._original and is_exposed else self._flat
        if jittered:
            reference = self._jittering_like(reference)
        self._bring_to(reference, earlier)
        self._had[reference] = None
        results = trial.answers(reference, tensors, call.feeds)
        if list(tensors) == trial.outputs:  # Other tensors may wait for other writes.
            self._had[reference] = [*earlier, call]
        return results

    def _jittering_like(self, reference: Reference) -> Reference:
        is_original = reference is self._original
        if is_original not in self._jittering:
            made = Reference(self._entries, not is_original, self._draw, jitters=True)
            self._jittering[is_original] = made
        return self._jittering[is_original]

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
        self._run = functools.partial(oracle.answers, earlier, call, tensors, jittered=True)
        self._runs: list[list[Array] | None] = []

    def of(self, position: int, count: int) -> Iterator[Array]:
        """For one of the tensors, from that many runs."""
        for number in range(count):
            if number == len(self._runs):
                try:
                    self._runs.append(self._run())
                except RunError:  # The jitter may fail an assertion. That excuses nothing.
                    self._runs.append(None)
            if (run := self._runs[number]) is not None:
                yield run[position]
