"""What a conversion reports as it goes."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from canonical.ir import Graph, Value


class Observer:
    """Override the events of interest."""

    def stage_started(self, stage: str) -> None:
        pass

    def canonicalized(self, knob: str, node_name: str) -> None:
        pass

    def rewrote(self, knob: str, node_name: str) -> None:
        pass

    def warned(self, message: str) -> None:
        pass

    def advanced(self, task: str, done: int, total: int | None) -> None:
        pass


class Tracer(Protocol):
    """Follows the graph itself through a conversion, where an observer hears only names."""

    def imported(self, source: Graph) -> None: ...

    def lowered(self, values: Mapping[Value, object], graph: Graph) -> None:
        """`values` has what each value of the source became in `graph`."""

    def replaced(self, knob: str, replacements: Mapping[Value, Value]) -> None:
        """A rule of the pass has replaced these values."""

    def swept(self, knob: str, count: int) -> None:
        """The pass has made `count` changes, which may be anywhere in the graph."""


class Progress:
    """Counts rewrites, times stages and tells the observers."""

    def __init__(self, *observers: Observer) -> None:
        self.observers = observers
        self.tracer: Tracer | None = None
        self.rewrites: Counter[str] = Counter()
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        for observer in self.observers:
            observer.stage_started(name)
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def canonicalized(self, knob: str, node_name: str) -> None:
        for observer in self.observers:
            observer.canonicalized(knob, node_name)

    def rewrote(self, knob: str, node_name: str, count: int = 1) -> None:
        self.rewrites[knob] += count
        for observer in self.observers:
            observer.rewrote(knob, node_name)

    def advanced(self, task: str, done: int, total: int | None) -> None:
        for observer in self.observers:
            observer.advanced(task, done, total)

    def warn(self, message: str) -> None:
        for observer in self.observers:
            observer.warned(message)
