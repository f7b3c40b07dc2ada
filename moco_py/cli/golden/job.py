"""Converts one model of the folder, with its own flags, to each format that has goldens."""

from __future__ import annotations

import gc
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from canonical import Error, Progress, UsageError
from canonical.formats.files import OutputFiles
from canonical.targets import CANON
from moco_py.cli.arguments import Arguments
from moco_py.cli.conversion.converter import Converter
from moco_py.cli.conversion.outputs import Output, output_for
from moco_py.cli.golden.flags import flags_beside, parser
from moco_py.verification.difference import TOLERANCE
from moco_py.verification.golden.folder import EXPORTED_FORMATS, recorded_formats
from moco_py.verification.golden.subject import Subject


class Job:
    def __init__(self, model: Path, command: Arguments, scratch: Path, progress: Progress) -> None:
        self.model = model
        self.arguments = arguments = parser().parse([*flags_beside(model), *command.words])
        self.tolerance: float = TOLERANCE if arguments.tolerance is None else arguments.tolerance
        if not 0 <= self.tolerance < math.inf:
            raise UsageError(f"--tolerance cannot be {self.tolerance}")
        # By format, the canonical one first.
        self.outputs = {CANON.name: Output()}
        for format in _exported_formats(model, command):
            self.outputs[format] = output_for(scratch / f"{model.stem}.{format}", arguments)
        self._converter = Converter(model, list(self.outputs.values()), arguments, progress)

    def subject(self, format: str) -> Subject:
        output = self.outputs[format]
        graphs = self._converter.convert(output).graphs
        with OutputFiles() as files:
            output.write(graphs, files)
        return Subject(output.target, graphs, output.path)


@contextmanager
def job_for(model: Path, command: Arguments, progress: Progress) -> Iterator[Job]:
    """An error that leaves the block names the model."""
    if not gc.isenabled():  # The command collects nothing, and each model leaves graphs behind.
        gc.collect()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            yield Job(model, command, Path(scratch), progress)
    except Error as error:
        error.message = f"'{model}': {error.message}"
        raise


def _exported_formats(model: Path, command: Arguments) -> list[str]:
    """Where both the model's flags and the command name formats, it gets those that are in both."""
    own = parser().parse([*flags_beside(model), command.ACTION, str(model.absolute())]).formats
    named = [set(formats) for formats in (own, command.formats) if formats is not None]
    chosen = set.intersection(*named) if named else set()
    if command.ACTION == "record" or command.formats is None:
        chosen.update(recorded_formats(model))
    return [format for format in EXPORTED_FORMATS if format in chosen]
