"""What a loaded file offers, whatever its runtime."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from canonical.analysis.integer_ends import integer_ends, quantized_feed
from canonical.errors import Error, RunError
from canonical.formats.npz import read_arrays
from canonical.formats.state import STATE_ENTRY, state_path
from canonical.ir import Array, TensorType
from canonical.ir.types import F32
from canonical.runtimes import packages

Feeds = Mapping[str, Array]
_Result = TypeVar("_Result")

MAX_CAUSE_LENGTH = 300


class Settings(NamedTuple):
    # None leaves the count to the runtime. moco's interpreter has no threads of its own.
    threads: int | None
    # A guarded call hears signals and prints nothing. That takes a thread, which skews timings.
    guarded: bool


class Session:
    """A file that stays loaded in its runtime from one run to the next.

    Inputs and outputs are in TensorFlow's layout, whatever the file's. For ONNX Runtime and LiteRT,
    `native` is the runtime's own session or interpreter. State is carried from each run to the
    next, and is neither among the inputs nor among the outputs. Those that `--io_type` has made
    integers are floats here: feeds are quantized, and results dequantized.
    """

    runtime: str
    inputs: dict[str, TensorType]
    outputs: list[str]
    notes: dict[str, str]

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path
        self._settings = settings
        # For state that the caller carries: each input's output, and its value for the next run.
        self._updates: dict[str, str] = {}
        self._state: dict[str, Array] = {}
        # What FILE.state.npz has for it.
        self.first_state: dict[str, Array] = {}

    def _set_ends(self, inputs: dict[str, TensorType], outputs: list[str]) -> None:
        """Takes all of the file's inputs and outputs, once `notes` is set."""
        self._all_inputs, self._all_outputs = inputs, outputs
        if STATE_ENTRY in self.notes:
            self._updates = json.loads(self.notes[STATE_ENTRY])
            self.first_state = _read_first_state(self._path, {n: inputs[n] for n in self._updates})
            self._state = dict(self.first_state)
        self.inputs = {name: type for name, type in inputs.items() if name not in self._updates}
        self._integer_ends = integer_ends(self.notes)
        for name in self._integer_ends.keys() & self.inputs.keys():
            self.inputs[name] = inputs[name]._replace(dtype=F32)
        self.outputs = [name for name in outputs if name not in self._updates.values()]

    def signatures(self) -> dict[str, Session]:
        return {"": self}

    def run(self, feeds: Feeds) -> list[Array]:
        with failing_as(f"{self.runtime} cannot run the file"):
            results = dict(zip(self._all_outputs, self._run(self._all_feeds(feeds)), strict=True))
        self._state.update({name: results[output] for name, output in self._updates.items()})
        ends = self._integer_ends
        return [ends[n].dequantize(results[n]) if n in ends else results[n] for n in self.outputs]

    def _all_feeds(self, feeds: Feeds) -> Feeds:
        """As the file takes them, and with its state."""
        quantized = {
            name: quantized_feed(name, feeds[name], end, self._all_inputs[name].dtype)
            for name, end in self._integer_ends.items()
            if name in self.inputs
        }
        return {**feeds, **quantized, **{name: self._state[name] for name in self._updates}}

    def trace(self, feeds: Feeds) -> dict[str, Array]:
        """What each node computes, in order, under the name of the TF nodes that it came from.

        It runs a fresh copy of the file, and so has no effect on later runs.
        """
        with failing_as(f"{self.runtime} cannot run the file"):
            return self._trace(self._all_feeds(feeds))

    def _run(self, feeds: Feeds) -> list[Array]:
        raise NotImplementedError

    def _trace(self, feeds: Feeds) -> dict[str, Array]:
        return {}

    def _call_native(self, call: Callable[[], _Result]) -> _Result:
        if not self._settings.guarded:
            return call()
        with packages.silenced():
            return packages.interruptibly(call)


def _read_first_state(model: Path, types: Mapping[str, TensorType]) -> dict[str, Array]:
    path = state_path(model)
    hint = "put the one that was written with it there, or convert again"
    if not path.exists():
        message = f"'{model.name}' has state, but its first values, '{path.name}', are missing"
        raise RunError(message, hint=hint)
    stored = read_arrays(path)
    for name, type in types.items():
        if name not in stored or not type.admits(
            TensorType(stored[name].dtype, stored[name].shape)
        ):
            message = f"'{path.name}' has no {type} named '{name}', which '{model.name}' needs"
            raise RunError(message, hint=hint)
    return {name: stored[name] for name in types}


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # Each runtime raises its own kinds.
        cause = " ".join(str(error).split())
        raise RunError(f"{what}: {cause[:MAX_CAUSE_LENGTH]}") from error
