"""Each way in which the fuzzer writes a graph and runs the file."""

import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

import onnx

import canonical
from canonical import runtimes
from canonical.runtimes.flatbuffer import FlatbufferSession
from canonical.runtimes.isolated import as_declared
from canonical.runtimes.litert import LiteRtSession
from canonical.runtimes.onnx_file import OnnxSession
from canonical.runtimes.onnx_runtime import OnnxRuntimeSession
from canonical.runtimes.session import Settings, failing_as
from canonical.runtimes.worker import Worker
from canonical.targets import Target, target_named
from tests.consumers import tensorrt
from tests.consumers.run import CONSUMERS, MAX_SECONDS

SETTINGS = Settings(threads=1, guarded=False)
# A runtime's process is then replaced, in case it leaks.
MAX_FILES_PER_PROCESS = 300
# What onert says of the valid files that docs/reference/tflite.md lists as beyond it.
ONERT_LIMITS = re.compile(
    r"Unsupported (operation|tensor type).*|nsupported data type|dimension is unspecified"
    r"|Cast: Not supported"
)


class Deployment(NamedTuple):
    target: Target
    # One of tests/consumers/run.py. Without it the file runs in its format's own runtime.
    consumer: str | None = None
    # As --state.
    state: str | None = None

    @property
    def may_refuse(self):
        return self.target.runtime not in (None, "onnxruntime") or self.target.name == "circle"


DEPLOYMENTS = {
    **{name: Deployment(target_named(name)) for name in ("canon", "onnx", "tflite", "circle")},
    "tflite+io": Deployment(target_named("tflite"), state="io"),
    "onnx/onnxruntime": Deployment(target_named("onnx/onnxruntime")),
    "onnx/opencv4": Deployment(target_named("onnx/opencv"), "opencv4"),
    "onnx/opencv5": Deployment(target_named("onnx/opencv"), "opencv5"),
    "onnx/openvino": Deployment(target_named("onnx/openvino"), "openvino"),
    "onnx/tensorrt": Deployment(target_named("onnx/tensorrt")),
    "tflite/gpu": Deployment(target_named("tflite/gpu")),
    "tflite/micro": Deployment(target_named("tflite/micro"), "micro"),
    "tflite/opencv4": Deployment(target_named("tflite/opencv"), "opencv4"),
    "tflite/opencv5": Deployment(target_named("tflite/opencv"), "opencv5"),
    "tflite/openvino": Deployment(target_named("tflite/openvino"), "openvino"),
}
TAILORED = [name for name, one in DEPLOYMENTS.items() if one.target.runtime]


def _path(name, folder):
    return folder / f"{name.replace('/', '_')}.{DEPLOYMENTS[name].target.format}"


def in_own_runtime(name, folder):
    """The session of the file that `deploy` wrote, in ONNX Runtime or LiteRT."""
    return _session(_path(name, folder), DEPLOYMENTS[name].target.format, None)


def deploy(graph, name, folder):
    """The session of a graph's file, or of that of several signatures."""
    target, consumer, state = DEPLOYMENTS[name]
    for one in [graph] if isinstance(graph, canonical.Graph) else graph.values():
        canonical.verify(one)
    path = _path(name, folder)
    canonical.save(graph, path, state=state)
    if target.format == "onnx":
        onnx.checker.check_model(path, full_check=True)
    if target.runtime == "tensorrt":
        tensorrt.check_file(str(path))
    with failing_as(f"cannot load '{path.name}'"):
        return _session(path, target.format, consumer)


def _session(path, format, consumer):
    if consumer:
        return (_RemoteOnnx if format == "onnx" else _RemoteFlatbuffer)(path, _process(consumer))
    if format in ("canon", "circle"):
        return runtimes.load(path, threads=1, guarded=False)
    return (OnnxRuntimeSession if format == "onnx" else LiteRtSession)(path, SETTINGS)


def run_all(session, samples):
    try:
        return [session.run(feeds) for feeds in samples]
    except canonical.RunError as error:
        if session.runtime == "onert" and (limit := ONERT_LIMITS.search(error.message)):
            raise canonical.UnsupportedError(f"onert says {limit[0]}") from error
        raise


class _Process:
    """A runtime that serves file after file, where a user's session starts a process for each."""

    # Those of all such processes, which are no children of this one.
    cpu_seconds = 0.0

    def __init__(self, consumer):
        self.name, self._worker = consumer, None

    def load(self, path, outputs):
        if self._worker is None or self._files == MAX_FILES_PER_PROCESS:
            self._worker = Worker(CONSUMERS[self.name], MAX_SECONDS)
            self._files, self._seconds = 0, 0.0
        self._files += 1
        self._ask(Worker.load, path, outputs, SETTINGS.threads)

    def run(self, feeds):
        return self._ask(Worker.run, feeds)

    def _ask(self, request, *arguments):
        worker, self._worker = self._worker, None  # One that fails is gone.
        answer = request(worker, *arguments)
        before, self._seconds, self._worker = self._seconds, _cpu_seconds_of(worker.pid), worker
        _Process.cpu_seconds += self._seconds - before
        return answer


_process = functools.cache(_Process)


def _cpu_seconds_of(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cpu_seconds_in_runtimes():
    return _Process.cpu_seconds


class _Remote:
    def __init__(self, path, process):
        super().__init__(path, SETTINGS)
        self.runtime, self._process = process.name, process
        process.load(path, self._all_outputs)

    def _run_remotely(self, feeds):
        results = self._process.run({name: feeds[name] for name in self._all_inputs})
        return as_declared(results, self._output_types)


class _RemoteOnnx(_Remote, OnnxSession):
    _run_as_stored = _Remote._run_remotely


class _RemoteFlatbuffer(_Remote, FlatbufferSession):
    _run = _Remote._run_remotely
