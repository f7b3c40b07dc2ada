"""What a loaded file offers, whatever its runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from canonical.analysis.integer_ends import Quantization, quantized_feed
from canonical.errors import Error, RunError
from canonical.formats.exported import Signature
from canonical.formats.npz import read_arrays
from canonical.formats.state import state_path
from canonical.interpreter import checked_arrays
from canonical.ir import Array, TensorType
from canonical.ir.types import F32
from canonical.runtimes import packages

Feeds = Mapping[str, Array]
_Result = TypeVar("_Result")

MAX_CAUSE_LENGTH = 300


class Settings(NamedTuple):
    # None leaves the count to the runtime. moco's interpreter has no threads of its own.
    threads: int | None = None
    # A guarded call hears signals and prints nothing. That takes a thread, which skews timings.
    guarded: bool = True
    # With this, what --inputs_as_nchw or --outputs_as_nchw has moved is fed and given so.
    in_file_layout: bool = False


class Session:
    """A file that stays loaded in its runtime from one run to the next.

    Inputs and outputs are in TensorFlow's layout, whatever the file's. For ONNX Runtime and LiteRT,
    `native` is the runtime's own session or interpreter. State is carried from each run to the
    next, and is neither among the inputs nor among the outputs. Those that `--io_type` or another
    converter has made integers are floats here: feeds are quantized, and results dequantized.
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

    def _set_signature(self, signature: Signature) -> None:
        for name, type in (signature.inputs | signature.outputs).items():
            if type.dtype.names:
                raise RunError(f"'{name}' is of type {type.dtype.names[0]}, which moco cannot run")
        self.notes, self._updates = signature.notes, signature.state
        self._output_types = list(signature.outputs.values())
        if self._updates:
            types = {name: signature.inputs[name] for name in self._updates}
            self.first_state = _read_first_state(self._path, types)
            self._state = dict(self.first_state)
        self._set_ends(signature.inputs, list(signature.outputs), signature.quantization)

    def _set_ends(
        self, inputs: dict[str, TensorType], outputs: list[str], scaled: dict[str, Quantization]
    ) -> None:
        """Takes all of the file's inputs and outputs, once its state is set."""
        self._all_inputs, self._all_outputs, self._integer_ends = inputs, outputs, scaled
        self.inputs = {name: type for name, type in inputs.items() if name not in self._updates}
        for name in self._integer_ends.keys() & self.inputs.keys():
            self.inputs[name] = inputs[name]._replace(dtype=F32)
        self.outputs = [name for name in outputs if name not in self._updates.values()]

    def signatures(self) -> dict[str, Session]:
        return {"": self}

    def run(self, feeds: Feeds) -> list[Array]:
        with failing_as(f"{self.runtime} cannot run the file"):
            results = self._step(self._all_feeds(feeds))
        return [results[name] for name in self.outputs]

    def call(self, feeds: Mapping[str, Any]) -> dict[str, Array]:
        """Runs on a user's feeds, which are checked and cast as `canonical.run` does.

        They may also set the state that the caller carries, and the results include its new value.
        """
        types, fed = self._all_inputs, dict(feeds)
        for key, feed in feeds.items():
            name = key if key in types else f"{key}:0"
            if name in self._integer_ends and name in types:
                fed[key] = quantized_feed(name, feed, self._integer_ends[name], types[name].dtype)
        arrays = checked_arrays(types, fed, self._state)
        with failing_as(f"{self.runtime} cannot run the file"):
            return self._step(dict(zip(types, arrays, strict=True)))

    def _step(self, all_feeds: Feeds) -> dict[str, Array]:
        results = dict(zip(self._all_outputs, self._run(all_feeds), strict=True))
        self._state.update({name: results[output] for name, output in self._updates.items()})
        ends = self._integer_ends
        return {
            name: ends[name].dequantize(y) if name in ends else y for name, y in results.items()
        }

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
