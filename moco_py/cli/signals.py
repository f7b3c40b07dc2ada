"""Signals that end the process. Each unwinds the stack first, so that nothing is left behind."""

from __future__ import annotations

import atexit
import os
import signal
import sys


class Stopped(KeyboardInterrupt):
    """Libraries let a KeyboardInterrupt pass, and clean up after it."""

    def __init__(self, number: int) -> None:
        self.number = number

    @property
    def by_a_writer(self) -> bool:
        """Whether another program is waiting to write to a mapped model."""
        return self.number == getattr(signal, "SIGIO", None)


class StopSignals:
    """While the block runs, the signals raise `Stopped`. After it they are too late to matter."""

    def __init__(self) -> None:
        names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGIO")
        present = [getattr(signal, name) for name in names if hasattr(signal, name)]
        # One that is ignored, as under nohup, stays so.
        self._numbers = [n for n in present if signal.getsignal(n) is not signal.SIG_IGN]
        # Whether the process ends as soon as the libraries' exit functions have run.
        self.skips_teardown = False
        # The command's exit status, which is a failure until it returns one.
        self.status = 1

    def __enter__(self) -> StopSignals:
        atexit.register(self._leave)  # Before any library's, so that it runs after them.
        for number in self._numbers:
            signal.signal(number, self._stop)
        return self

    def __exit__(self, *_: object) -> None:
        for number in self._numbers:
            signal.signal(number, signal.SIG_IGN)

    def _stop(self, number: int, _: object) -> None:
        # A runtime may still be computing in a thread, and its destructors would wait for it.
        self.skips_teardown = True
        if not isinstance(sys.exception(), Stopped):  # A second one must not cut clean-up short.
            raise Stopped(number)

    def _leave(self) -> None:
        if self.skips_teardown:
            os._exit(self.status)
