"""Converts a model with other flags, as far as the last byte, and keeps nothing."""

from __future__ import annotations

import copy
import gc
import io
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from canonical import Error, Progress
from canonical.errors import UnsupportedError, UnwritableError
from canonical.formats import format_of, write
from canonical.formats.files import OutputFiles
from moco_py.hints.flags import Flags, inputs_text
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface
from moco_py.lowering.leftovers import Leftover, LeftoversError, hints_of
from moco_py.options.request import Request
from moco_py.pipeline import convert, open_request
from moco_py.reader.model import Model

# Of CPU time, so that a busy machine gives the same hints as an idle one.
BUDGET_SECONDS = 20


class OutOfTimeError(Exception):
    pass


class Fault(NamedTuple):
    """A TF node that was refused. An exporter knows only its name."""

    name: str
    op: str | None = None


class Refusal:
    """Why a conversion failed, whichever stage refused it."""

    def __init__(self, error: Error) -> None:
        self.message = error.message
        self.leftovers: Sequence[Leftover] = ()
        self.hints = [error.hint] if error.hint else []
        self.faults: frozenset[Fault] = frozenset()
        if isinstance(error, LeftoversError):
            self.leftovers = error.leftovers
            self.hints = hints_of(error.leftovers)
            self.faults = frozenset(Fault(left.name, left.op) for left in error.leftovers)
        elif isinstance(error, UnwritableError):
            self.faults = frozenset(map(Fault, error.names))
        # The nodes that TensorFlow would reject too.
        self.invalid = {left.name for left in self.leftovers if left.is_invalid}
        self._is_misused = not isinstance(error, UnsupportedError)

    def improves_on(self, earlier: Refusal) -> bool:
        """Whether some fault is gone, and the flags have not made the graph contradict itself."""
        if self._is_misused or self.invalid - earlier.invalid:
            return False
        if not earlier.faults:
            return self.message != earlier.message
        return bool(earlier.faults - self.faults)


class Trials:
    """The flags that no suggestion changes, and the time that is left."""

    def __init__(
        self,
        model: Model,
        formats: Sequence[str],
        *,
        customop: str | None = None,
        runtime: str | None = None,
        state: str | None = None,
    ) -> None:
        """Flags work only if each of the `formats`, such as "onnx", can be written."""
        self._model = model
        self._formats = formats
        self._customop = customop
        self._runtime = runtime
        self._state = state
        self._deadline = time.process_time() + BUDGET_SECONDS

    def for_formats(self, formats: Sequence[str]) -> Trials:
        """Others, which share the time that is left."""
        other = copy.copy(self)
        other._formats = formats
        return other

    def check_time(self) -> None:
        if time.process_time() > self._deadline:
            raise OutOfTimeError
        if not gc.isenabled():  # The command collects nothing, and each trial leaves graphs behind.
            gc.collect()

    def opened(self, flags: Flags) -> tuple[NodeIndex, Interface]:
        return open_request(self._model, Request(**self._request(flags)), Progress())

    def refusal(self, flags: Flags) -> Refusal | None:
        try:
            for format in self._formats:
                self._convert(flags, Path(f"trial.{format}"))
        except Error as error:
            return Refusal(error)
        return None

    def _convert(self, flags: Flags, path: Path) -> None:
        target = format_of(path).target
        request, runtime = self._request(flags), self._runtime
        graph = convert(self._model, **request, knobs=flags.knobs, target=target, runtime=runtime)
        options = {"opset": flags.opset, "runtime": runtime, "state": self._state}
        given = {name: value for name, value in options.items() if value is not None}
        if target != "canon":  # That format holds any graph.
            write(graph, path, _DiscardedFiles(), **given)

    def _request(self, flags: Flags) -> dict[str, Any]:
        """As text, so that a name which the command line cannot spell fails here too."""
        return {
            "inputs": None if flags.inputs is None else inputs_text(flags.inputs),
            "outputs": None if flags.outputs is None else ",".join(flags.outputs),
            "fix": flags.fix,
            "customop": self._customop,
        }


class _DiscardedFiles(OutputFiles):
    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        yield _Sink()


class _Sink(io.BytesIO):
    """Unlike the null device, it keeps its position, which an archive needs."""

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        self.seek(self.tell() + size)
        return size
