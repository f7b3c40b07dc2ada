"""Converts one model for each of a command's outputs."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import moco_py
from canonical import Graph, Progress, UnsupportedError, UsageError
from moco_py.cli.arguments import Arguments
from moco_py.cli.conversion.outputs import Output
from moco_py.cli.shared_flags import (
    calibration_arguments,
    converted_already_error,
    given_model_flags,
    model_arguments,
    naming_arguments,
    signature_keys,
)
from moco_py.options.recipe import Recipe
from moco_py.options.request import Request
from moco_py.pipeline import ImportedModel
from moco_py.reader.model import Model
from moco_py.sources import open_model
from moco_py.sources.location import is_canonical_file

if TYPE_CHECKING:
    from canonical.analysis.calibration_figures import Figures
    from canonical.report import History
    from moco_py.reconversion import StoredGraph

_FOR_ONE_SIGNATURE = ("outputs", "info", "customop", "calibrate")


class Converted(NamedTuple):
    # By the signature's key, which is empty unless there are several.
    graphs: dict[str, Graph]
    # It has the rewrites and times of this target alone.
    progress: Progress
    # With --report, the first conversion has what became of each node, and the model as read.
    history: History | None = None
    model: Model | None = None

    @property
    def figures(self) -> Figures | None:
        """What calibration cost."""
        if "calibration" not in self.first.notes:
            return None
        from canonical.analysis.calibration_figures import noted_figures

        return noted_figures(self.first.notes)

    @property
    def first(self) -> Graph:
        return next(iter(self.graphs.values()))


class Converter:
    """It imports the model once, and converts it once for each target that the outputs have."""

    def __init__(
        self,
        path: str | Path,
        outputs: Sequence[Output],
        arguments: Arguments,
        progress: Progress,
        stop_after: str | None = None,
        is_reported: bool = False,
    ) -> None:
        self._is_reported = is_reported
        self._path, self._arguments, self._progress = path, arguments, progress
        self._keys = signature_keys(arguments)
        self.is_from_canonical_file = is_canonical_file(Path(path))
        self._check_flags(outputs)
        given = naming_arguments(arguments) | calibration_arguments(arguments)
        self._recipes = {
            name: Recipe(knobs=arguments.knobs, target=name, stop_after=stop_after, **given)
            for name in (output.target.name for output in outputs)
        }
        self._converted: dict[str, Converted] = {}
        # A Keras file that was opened again could name its nodes otherwise, so hints need this.
        self._model: Model | None = None

    def convert(self, output: Output) -> Converted:
        name = output.target.name
        if name not in self._converted:
            progress = Progress(*self._progress.observers) if self._converted else self._progress
            is_reported = self._is_reported and not self._converted
            self._converted[name] = (self._traced if is_reported else self._plain)(name, progress)
        return self._converted[name]

    @contextmanager
    def finding_flags(self, output: Output) -> Iterator[None]:
        """If the block refuses the model, the error gains flags that have been tried on it."""
        try:
            yield
        except UnsupportedError as error:
            if self._model is not None:
                from moco_py.cli.conversion.suggestions import hint_for

                with self._progress.stage("find flags"), self._model.unchanged():
                    error.hint = hint_for(error, self._model, output, self._arguments)
            raise

    def _plain(self, target: str, progress: Progress) -> Converted:
        return Converted(self._graphs(target, progress), progress)

    def _traced(self, target: str, progress: Progress) -> Converted:
        from canonical.report import History

        progress.tracer = history = History()
        graphs = self._graphs(target, progress)
        progress.tracer = None
        return Converted(graphs, progress, history, self._model)

    def _graphs(self, target: str, progress: Progress) -> dict[str, Graph]:
        if len(self._keys) < 2:
            return {"": self._source.convert(self._recipes[target], progress)}
        arguments = self._arguments
        given = {name: model_arguments(arguments)[name] for name in ("inputs", "fix", "tags")}
        given |= naming_arguments(arguments) | {"knobs": arguments.knobs, "target": target}
        return moco_py.convert_signatures(self._path, self._keys, **given, progress=progress)

    @functools.cached_property
    def _source(self) -> ImportedModel | StoredGraph:
        if self.is_from_canonical_file:
            from moco_py.reconversion import StoredGraph

            return StoredGraph(self._path, self._progress)
        request = Request(**model_arguments(self._arguments))
        with self._progress.stage("read"):
            self._model = open_model(self._path, signature=request.signature, tags=request.tags)
        return ImportedModel(self._model, request, self._progress)

    def _check_flags(self, outputs: Sequence[Output]) -> None:
        if self.is_from_canonical_file and (flags := given_model_flags(self._arguments)):
            raise converted_already_error(flags[0], self._path)
        if len(self._keys) < 2:
            return
        if any(output.path and output.target.format != "tflite" for output in outputs):
            raise several_signatures_error()
        for flag in _FOR_ONE_SIGNATURE:
            if getattr(self._arguments, flag) is not None:
                raise UsageError(f"--{flag} applies only to one signature")


def several_signatures_error() -> UsageError:
    hint = "write a .tflite file, or convert each signature to a file of its own"
    return UsageError("only TFLite holds several signatures", hint=hint)
