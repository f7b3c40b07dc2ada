"""What a conversion reports as it goes."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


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


class Progress:
    """Counts rewrites, times stages and tells the observers."""

    def __init__(self, *observers: Observer) -> None:
        self.observers = observers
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
