"""Judges plans in processes of their own, since a runtime may abort or hang on a malformed file."""

import gc
import multiprocessing
import multiprocessing.connection
import os
import resource
import signal
import time
import traceback
from typing import NamedTuple

# In seconds. A worker that takes longer over one plan counts as hung.
PATIENCE = 300
SHRINKING_SECONDS = 60
# TensorFlow keeps some of each function that it has run, so a worker is replaced at this size.
RETIREMENT_BYTES = 1500 * 2**20
MAX_BYTES = 8 * 2**30


class Result(NamedTuple):
    seed: int
    kind: str
    # What --replay takes: the shrunk plan if there is one, or else the seed.
    replay: str
    verdict: str
    detail: str = ""
    fired: frozenset = frozenset()
    refusals: tuple = ()
    targets: tuple = ()
    cpu_seconds: float = 0.0


def prepare():
    """Imports the engine, and turns off what costs time and shows nothing."""
    import tensorflow as tf

    from tests.fuzz import engine

    tf.get_logger().setLevel("ERROR")
    tf.debugging.disable_traceback_filtering()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    gc.freeze()  # Else every full collection walks all of TensorFlow's modules.
    gc.set_threshold(100_000)
    return engine


def _work(connection, targets, kind):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The run ends its workers.
    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if ceiling == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, ceiling))
    engine = prepare()
    from tests.fuzz.cases.deployment import cpu_seconds_in_runtimes

    def cpu_seconds():
        return time.process_time() + cpu_seconds_in_runtimes()

    connection.send(engine.exact_passes())
    while True:
        try:
            plan = engine.make_plan(connection.recv(), kind)
        except EOFError:
            os._exit(0)
        signal.alarm(PATIENCE)
        start = cpu_seconds()
        result = _judged(engine, plan, targets, connection.send)
        signal.alarm(0)
        is_full = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 > RETIREMENT_BYTES
        connection.send((result._replace(cpu_seconds=cpu_seconds() - start), is_full))


def _judged(engine, plan, targets, send):
    """Before each risk, it sends what is to be reported if the process dies."""

    def result(plan, outcome):
        return Result(plan.seed, plan.kind, str(tuple(plan)), *outcome)

    send((result(plan, engine.Outcome("CRASH", "the process aborts or hangs")), None))
    try:
        outcome = engine.judge(plan, targets)
        if outcome.verdict in engine.FAILURES:
            send((result(plan, outcome), None))
            plan, outcome = engine.shrink(plan, outcome, SHRINKING_SECONDS)
    except Exception:
        outcome = engine.Outcome("CRASH", f"in the fuzzer: {traceback.format_exc(limit=-4)}")
    return result(plan, outcome)


class Worker:
    def __init__(self, targets, kind):
        self._arguments = targets, kind
        self.seed = None
        self._start()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        self._process = context.Process(target=_work, args=[far_end, *self._arguments], daemon=True)
        self._process.start()
        far_end.close()
        self.passes = self.connection.recv()

    def stop(self):
        self._process.kill()
        self._process.join()
        self.connection.close()

    def give(self, seed):
        self.seed = seed
        self._if_it_dies = Result(seed, "unknown", str(seed), "CRASH", "the process has ended")
        self.connection.send(seed)

    def receive(self):
        """The result for its seed, or None while that is still to come."""
        try:
            result, is_spent = self.connection.recv()
        except (EOFError, ConnectionError):
            result, is_spent = self._if_it_dies, True
        if is_spent is None:
            self._if_it_dies = result
            return None
        if is_spent:
            self.stop()
            self._start()
        self.seed = None
        return result


def results(first_seed, workers):
    """In the order of their seeds, so that a run can be resumed where it stopped."""
    given, wanted, early = first_seed, first_seed, {}
    while True:
        for worker in workers:
            if worker.seed is None:
                worker.give(given)
                given += 1
        ready = multiprocessing.connection.wait([worker.connection for worker in workers])
        for worker in workers:
            if worker.connection in ready and (result := worker.receive()):
                early[result.seed] = result
        while wanted in early:
            yield early.pop(wanted)
            wanted += 1
