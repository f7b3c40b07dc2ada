"""Runs the moco command on one damaged input after another, in a process with limits."""

import contextlib
import faulthandler
import gc
import io
import multiprocessing
import os
import re
import resource
import shutil
import signal
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

from moco_py import cli
from tests.fuzz.parsers.inputs import damaged_input
from tests.support.command import moco

MAX_BYTES = 4 << 30
MAX_CPU_SECONDS = 20
# For a wait that takes no CPU time. A busy machine must not reach it.
MAX_WALL_SECONDS = 200
MAX_MESSAGE_LINES = 40
PASSING = ("accepted", "refused")


class Outcome(NamedTuple):
    verdict: str
    # What the command printed to its standard error.
    message: str = ""
    cpu_seconds: float = 0.0


class Worker:
    """Starts its process again whenever an input kills it."""

    def __init__(self, folder):
        self._folder = folder
        self._start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._folder), daemon=True)
        self._process.start()
        theirs.close()

    def outcome(self, parser, number):
        self._connection.send((parser, number))
        try:
            return self._connection.recv()
        except EOFError:
            self._process.join()
            status = self._process.exitcode
            self._start()
            if status in (-signal.SIGPROF, -signal.SIGALRM):
                return Outcome("hung", cpu_seconds=MAX_CPU_SECONDS)
            return Outcome("died", f"with status {status}")


def write_files(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        # moco tells a file's versions apart by its times, which the kernel's clock is too slow for.
        os.utime(folder / name, ns=(0, time.time_ns()))


def _serve(connection, scratch):
    for limit in (resource.RLIMIT_AS, resource.RLIMIT_FSIZE):
        resource.setrlimit(limit, (MAX_BYTES, MAX_BYTES))
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)  # Shows where it hangs, and then dies.
    warnings.simplefilter("always", RuntimeWarning)
    gc.freeze()
    gc.set_threshold(50_000)
    tempfile.tempdir = str(scratch)
    folder = Path(scratch, "input")
    while True:
        files, words = damaged_input(*connection.recv())
        write_files(folder, files)
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        signal.alarm(MAX_WALL_SECONDS)
        with contextlib.chdir(folder):
            outcome = _run(words)
        signal.alarm(0)
        connection.send(outcome)


def _run(words):
    start = time.process_time()
    try:
        status, _, message = moco(*words)
    except io.UnsupportedOperation:  # It took an OSError for a closed standard output.
        return Outcome("crashed", traceback.format_exc().partition("\nDuring handling")[0])
    return Outcome(_verdict(status, message), message, time.process_time() - start)


def _verdict(status, message):
    if status == cli.OUR_BUG:
        return "crashed"
    if "error: out of memory" in message:
        return "out of memory"
    if re.search(r"\wWarning: ", message) or len(message.splitlines()) > MAX_MESSAGE_LINES:
        return "unclear"
    return "accepted" if status == cli.DONE else "refused"
