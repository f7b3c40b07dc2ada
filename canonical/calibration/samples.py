"""The samples that calibrate a model: checked once, and then read from disk as often as needed."""

from __future__ import annotations

import json
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from canonical.calibration.sample_files import Batch, read_batches
from canonical.errors import Error, RunError, UsageError
from canonical.interpreter import Program, checked_feeds
from canonical.ir import Array, Graph, Value
from canonical.ir.types import format_shape, shapes_may_equal
from canonical.rewrite import Progress

Source: TypeAlias = (
    str | os.PathLike[str] | Array | Mapping[str, Any] | Iterable[Any] | Callable[[], Iterable[Any]]
)
# An array for each input of the graph, those of its state too.
Sample: TypeAlias = list[Array]

HELD_OUT_SHARE = 8
MAX_HELD_OUT = 256
ENOUGH_SAMPLES = 32
# Samples that differ by less than this share of their largest value are alike.
ALIKE = 1e-3


class _Scratch:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - the finalizer closes it
        weakref.finalize(self, self._file.close)

    def append(self, sample: Sample) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(sample, self._file)
        return offset

    def read(self, offset: int) -> Sample:
        self._file.seek(offset)
        sample: Sample = pickle.load(self._file)
        return sample


class Samples:
    """A list of samples in a temporary file, which goes when no list needs it any more."""

    def __init__(self, file: _Scratch, offsets: Sequence[int]) -> None:
        self._file, self._offsets = file, offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Sample]:
        for offset in self._offsets:
            yield self._file.read(offset)

    def spread(self, count: int) -> Samples:
        """At most `count` of them, from all over the list."""
        places = np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)
        return Samples(self._file, [self._offsets[place] for place in places])

    def split(self, count: int) -> tuple[Samples, Samples]:
        """The rest, and `count` of them from all over the list."""
        chosen = self.spread(count)
        taken = set(chosen._offsets)
        return Samples(self._file, [one for one in self._offsets if one not in taken]), chosen


def spooled(samples: Iterable[Sample]) -> Samples:
    file = _Scratch()
    return Samples(file, [file.append(sample) for sample in samples])


def held_out_count(total: int) -> int:
    """A lone sample must calibrate, so then none is held out."""
    return min(-(-total // HELD_OUT_SHARE), MAX_HELD_OUT, total - 1)


def gather(graph: Graph, source: Source, progress: Progress) -> Samples:
    """Checks every sample. A model with state meets them in order, as one sequence of calls."""
    samples = spooled(_samples(graph, source, progress))
    if not samples:
        raise UsageError("there is no sample to calibrate with")
    if len(samples) < ENOUGH_SAMPLES:
        few = "1 sample is" if len(samples) == 1 else f"{len(samples)} samples are"
        progress.warn(f"{few} too few to find the model's ranges; give {ENOUGH_SAMPLES} or more")
    first = next(iter(samples))
    fed = [place for place, name in enumerate(graph.input_names) if name not in graph.state]
    if len(samples) > 1 and all(_are_alike(first[at], one[at]) for one in samples for at in fed):
        progress.warn("the samples are all alike, so the model will clip any other input")
    return samples


def _samples(graph: Graph, source: Source, progress: Progress) -> Iterator[Sample]:
    state: dict[str, Array] = {}
    for count, (where, feeds) in enumerate(_feeds(graph, source, progress), start=1):
        sample = _checked(graph, where, feeds | state)
        state = _state_after(graph, sample)
        progress.advanced("reading samples", count, None)
        yield sample


class _Feeds(NamedTuple):
    where: str
    arrays: dict[str, Array]


def _feeds(graph: Graph, source: Source, progress: Progress) -> Iterator[_Feeds]:
    """Single rows are stacked until they fill the model's batch."""
    inputs = graph.ends().inputs
    if not inputs:
        raise UsageError("the model has no input, so there is nothing to calibrate")
    aliases = _aliases(graph)
    rows: list[dict[str, Array]] = []
    count = 0
    for batch in _batches(source, graph, progress):
        arrays = _by_name(batch, inputs, aliases)
        unbatched = [name for name, x in arrays.items() if _lacks_batch(x, inputs[name])]
        if unbatched and not batch.is_stack:
            rows.append(arrays)
            size = inputs[unbatched[0]].shape[0]
            if isinstance(size, int) and len(rows) < size:
                continue
            arrays, rows = arrays | _stacked(batch, rows, unbatched), []
        for feeds in _taken_apart(batch._replace(arrays=arrays), inputs):
            count += 1
            yield feeds
    if rows and not count:
        raise UsageError(f"{len(rows)} samples do not fill one batch of the model")


def _batches(source: Source, graph: Graph, progress: Progress) -> Iterator[Batch]:
    if isinstance(source, str | os.PathLike):
        yield from read_batches(Path(source), graph, progress)
    elif isinstance(source, np.ndarray | Mapping):
        yield Batch("the samples", source, is_stack=True)
    else:
        # TensorFlow Lite's representative_dataset is a function that yields lists.
        for number, feeds in enumerate(source() if callable(source) else source):
            yield Batch(f"sample {number}", feeds, is_stack=False)


def _aliases(graph: Graph) -> dict[str, str]:
    """An input goes by its name in the file and by that in the model, with or without its :0."""
    names = {name: name for name in graph.ends().inputs}
    renamed = json.loads(graph.notes.get("renamed", "{}"))
    names = {renamed.get(name, name): name for name in names} | names
    return {alias.removesuffix(":0"): name for alias, name in names.items()} | names


def _by_name(
    batch: Batch, inputs: Mapping[str, Value], aliases: Mapping[str, str]
) -> dict[str, Array]:
    given, listed = batch.arrays, ", ".join(inputs)
    if not isinstance(given, Mapping):
        given = given if isinstance(given, list | tuple) else [given]
        if len(given) != len(inputs):
            message = f"{batch.where} must have an array for each input, but has {len(given)}"
            raise UsageError(message, hint=f"name them in a dict or an .npz file: {listed}")
        given = dict(zip(inputs, given, strict=True))
    if len(given) == len(inputs) == 1 and "arr_0" in given:  # As numpy.savez names it.
        given = dict(zip(inputs, given.values(), strict=True))
    for name in given:
        if name not in aliases:
            message = f"'{name}' in {batch.where} is no input of the model"
            raise UsageError(message, hint=f"the inputs are: {listed}")
    arrays = {aliases[name]: x for name, x in given.items()}
    for name in inputs:
        if name not in arrays:
            raise UsageError(f"the input '{name}' is missing from {batch.where}")
    return {name: np.asanyarray(x) for name, x in arrays.items()}


def _lacks_batch(array: Array, value: Value) -> bool:
    return array.ndim == value.rank - 1 and shapes_may_equal(array.shape, value.shape[1:])


def _stacked(batch: Batch, rows: list[dict[str, Array]], names: list[str]) -> dict[str, Array]:
    try:
        return {name: np.stack([row[name] for row in rows]) for name in names}
    except ValueError as error:
        raise UsageError(f"{batch.where} differs in shape from others of its batch") from error


def _taken_apart(batch: Batch, inputs: Mapping[str, Value]) -> Iterator[_Feeds]:
    """An input that is given once, such as a threshold, goes with every sample."""
    parts = {name: _parts(batch, name, value) for name, value in inputs.items()}
    counts = {name: len(one) for name, one in parts.items()}
    if len(set(counts.values()) - {1}) > 1:
        told = ", ".join(f"{count} for '{name}'" for name, count in counts.items())
        raise UsageError(f"the inputs differ in their number of samples in {batch.where}: {told}")
    total = 0 if 0 in counts.values() else max(counts.values())
    for number in range(total):
        where = f"sample {number} of {batch.where}" if total > 1 else batch.where
        arrays = {}
        for name, indices in parts.items():
            arrays[name] = batch.read(name, indices[number if len(indices) > 1 else 0])
        yield _Feeds(where, arrays)


def _parts(batch: Batch, name: str, value: Value) -> Sequence[Any]:
    """The index of each sample in the array."""
    shape = batch.arrays[name].shape
    if len(shape) == value.rank + 1 and shapes_may_equal(shape[1:], value.shape):
        return range(shape[0])
    fits = len(shape) == value.rank and shapes_may_equal(shape, value.shape)
    if fits and not (batch.is_stack and shape):
        return [...]
    for axis in _batch_axes(value) if len(shape) == value.rank else ():
        size = value.shape[axis]
        step = size if isinstance(size, int) else 1
        one = (*shape[:axis], step, *shape[axis + 1 :])
        if shapes_may_equal(one, value.shape):
            if 0 < shape[axis] < step:
                break
            starts = range(0, shape[axis] - step + 1, step or 1)
            return [(*[slice(None)] * axis, slice(start, start + step)) for start in starts]
    message = f"'{name}' is {value.type}, but {format_shape(shape)} in {batch.where}"
    raise UsageError(message, hint="put samples along the batch axis, or one more axis in front")


def _batch_axes(value: Value) -> list[int]:
    """The likelier first. A sequence may have its steps before its batch."""
    if value.rank != 3:
        return [0] if value.rank else []
    first, second, _ = value.shape
    has_steps_first = isinstance(first, int) and first > 1 and not isinstance(second, int)
    return [1, 0] if has_steps_first else [0, 1]


def _checked(graph: Graph, where: str, feeds: Mapping[str, Array]) -> Sample:
    for name, array in feeds.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            what = "NaN" if np.isnan(array).any() else "an infinity"
            raise UsageError(f"'{name}' has {what} in {where}")
    try:
        return checked_feeds(graph, feeds)
    except Error as error:
        raise UsageError(f"in {where}, {error.message}", hint=error.hint) from error


def _state_after(graph: Graph, sample: Sample) -> dict[str, Array]:
    if not graph.state:
        return {}
    try:
        results = dict(zip(graph.output_names, Program(graph)(*sample), strict=True))
    except RunError as error:
        raise RunError(f"the model cannot run on a sample: {error.message}") from error
    return {name: results[state.output] for name, state in graph.state.items()}


def _are_alike(x: Array, y: Array) -> bool:
    if x.shape != y.shape or x.dtype.kind != "f":
        return np.array_equal(x, y)
    return bool(np.abs(x - y).max(initial=0) <= ALIKE * np.abs(x).max(initial=0))
