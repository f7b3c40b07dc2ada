"""A script that imports a runtime once, which is slow, and forks a worker on each request.

Its arguments are the runtime's module, a Python file, and that file's function which loads a model.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import runpy
import signal
import socket
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


def answer(connection: Connection, load: Callable[..., Any]) -> None:
    """A request is the arguments of `load`, or feeds for the file that was loaded last."""
    connection.send(os.getpid())
    run: Any = None
    while True:
        request = connection.recv()
        if isinstance(request, dict):
            connection.send(run(request))
        else:
            run = load(*request)
            connection.send(None)


def work(channel: int, log: int, load: Callable[..., Any]) -> None:
    os.dup2(log, sys.stderr.fileno())
    try:
        answer(Connection(channel), load)
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def serve(requests: socket.socket, module: str, script: str, function: str) -> None:
    """A request holds two file descriptors: the worker's channel and its log."""
    load = runpy.run_path(script)[function]
    # With this, OpenVINO finds no package to report its use with.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    with contextlib.suppress(ImportError):  # Each worker will then fail, and log why.
        importlib.import_module(module)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Nobody waits for the workers.
    while descriptors := socket.recv_fds(requests, 1, 2)[1]:
        if os.fork() == 0:
            requests.close()
            channel, log = descriptors
            work(channel, log, load)
        for descriptor in descriptors:
            os.close(descriptor)
    # moco has ended. The group is this process and its workers, which may be in endless loops.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    serve(socket.socket(fileno=sys.stdin.fileno()), *sys.argv[1:])
