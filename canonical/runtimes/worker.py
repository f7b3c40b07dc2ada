"""A runtime in a process of its own, for those that abort or crash on what they cannot run."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from canonical.ir import Array

_SERVER = Path(__file__).with_name("server.py")


class Engine(NamedTuple):
    title: str
    module: str
    # What pip calls it.
    package: str
    # The function of `script` that loads a file.
    function: str
    script: Path = Path(__file__).with_name("engines.py")
    python: str = sys.executable


class Worker:
    """It ends when a request fails, or when nothing refers to it any more."""

    def __init__(self, engine: Engine, timeout: float | None = None) -> None:
        self._timeout = timeout
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lives with the worker
        weakref.finalize(self, self._log.close)
        self._connection, theirs = multiprocessing.Pipe()
        _, server = _server(engine)
        with theirs:
            socket.send_fds(server, [b"."], [theirs.fileno(), self._log.fileno()])
        self.pid: int = self._connection.recv()

    def load(self, path: Path, outputs: list[str], threads: int | None) -> None:
        self._ask((str(path), outputs, threads))

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        results: list[Array] = self._ask(dict(feeds))
        return results

    def _ask(self, request: object) -> Any:
        said_before = self._log.seek(0, os.SEEK_END)
        try:
            self._connection.send(request)
            if not self._connection.poll(self._timeout):
                raise RuntimeError(f"it gave no answer in {self._timeout} seconds")
            return self._connection.recv()
        except (EOFError, OSError) as error:
            self._log.seek(said_before)
            said = self._log.read().decode(errors="replace").strip()
            raise RuntimeError(said or "it crashed") from error
        except BaseException:  # Such as a signal, which must not leave the runtime running.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            raise


@functools.cache
def _server(engine: Engine) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """The process that starts the workers, and its socket. It ends them all when that closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [engine.python, "-P", _SERVER, engine.module, engine.script, engine.function],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    return process, ours
