"""What the commands show a person."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from canonical import Observer, Progress

# Work that ends sooner shows no progress.
PATIENCE_SECONDS = 1.0
LOG_SECONDS = 5.0


def printable(text: str) -> str:
    """Names come from the model, and must not steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(text: str) -> None:
    print(printable(text))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Wrapped to the terminal; one line a row when piped."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


class _Narrator(Observer):
    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.has_spinner = not verbose and sys.stderr.isatty()
        self.stage = ""
        self._last_said = time.monotonic()
        self._warnings: set[str] = set()

    def stage_started(self, stage: str) -> None:
        if self.verbose and stage != self.stage:
            say(f"{stage}:")
        self.stage = stage

    def rewrote(self, knob: str, node_name: str) -> None:
        if self.verbose:
            say(f"  {knob} at '{node_name}'" if node_name else f"  {knob}")

    canonicalized = rewrote

    def advanced(self, task: str, done: int, total: int | None) -> None:
        self.stage = f"{task} {done}/{total}" if total else f"{task} {done or ''}".strip()
        # A log has no spinner, so it gets a line now and then.
        if not self.has_spinner and time.monotonic() - self._last_said > LOG_SECONDS:
            self._last_said = time.monotonic()
            say(f"{self.stage} …")

    def warned(self, message: str) -> None:
        if message not in self._warnings:  # Each target of one model would repeat it.
            self._warnings.add(message)
            say(f"warning: {message}")


@contextmanager
def progress_display(verbose: bool = False) -> Iterator[Progress]:
    narrator = _Narrator(verbose)
    if not narrator.has_spinner:
        yield Progress(narrator)
        return
    import threading

    start, finished = time.monotonic(), threading.Event()

    def spin() -> None:
        if finished.wait(PATIENCE_SECONDS):
            return
        from rich.console import Console

        with Console(stderr=True).status(narrator.stage) as status:
            while not finished.wait(0.1):
                status.update(f"{narrator.stage} ({time.monotonic() - start:.0f} s)")

    spinner = threading.Thread(target=spin, daemon=True)
    spinner.start()
    try:
        yield Progress(narrator)
    finally:
        finished.set()
        spinner.join()
