"""moco golden"""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from canonical import Error, Progress, UsageError
from canonical.formats.files import OutputFiles
from canonical.formats.npz import read_arrays
from canonical.runtimes.packages import MissingPackageError
from canonical.targets import CANON
from moco_py.cli.arguments import Arguments
from moco_py.cli.conversion.outputs import Output, refuse_unused_flags
from moco_py.cli.golden.flags import CHECK_FLAGS, parser
from moco_py.cli.golden.job import Job, job_for
from moco_py.cli.golden.summary import Summary
from moco_py.cli.overwrites import refuse_overwrites
from moco_py.cli.terminal import progress_display, say, show
from moco_py.verification.golden import folder, records

__all__ = ["main", "parser"]


def main(arguments: Arguments) -> int:
    if arguments.ACTION not in ("record", "check"):
        raise UsageError(f"unknown action '{arguments.ACTION}'", hint="use record or check")
    models = folder.find_models(Path(arguments.DIR), arguments.exclude)
    return _record(models, arguments) if arguments.ACTION == "record" else _check(models, arguments)


def _record(models: Sequence[Path], arguments: Arguments) -> int:
    for flag in CHECK_FLAGS:
        if getattr(arguments, flag):
            raise UsageError(f"--{flag} applies only to `moco golden check`")
    read, written = [*models, *arguments.side_files()], []
    outputs: list[Output] = []
    with OutputFiles() as files, progress_display() as progress:
        for model in models:
            with job_for(model, arguments, progress) as job:
                read += job.arguments.side_files()
                outputs += job.outputs.values()
                written += _record_model(job, files)
        refuse_unused_flags(outputs, arguments)
        refuse_overwrites(read, written)
    for path in written:
        say(f"wrote {path}")
    show(f"recorded {len(models)} model{'s' * (len(models) > 1)}")
    return 0


def _record_model(job: Job, files: OutputFiles) -> list[Path]:
    feeds, written = job.arguments.feeds and read_arrays(job.arguments.feeds), []
    for format in job.outputs:
        try:
            golden = folder.files_of(job.model, format)
            written += records.record(job.subject(format), golden, job.tolerance, feeds, files)
        except (UsageError, MissingPackageError):
            raise
        except Error as error:
            flags = folder.side_file(job.model, ".flags")
            way_out = f"to leave {format} out for this model, name its --formats in '{flags}'"
            if format == CANON.name:
                way_out = f"give it flags in '{flags}', or leave it out with --exclude"
            error.hint = "\nhint: ".join(filter(None, [error.hint, way_out]))
            raise
    return written


def _check(models: Sequence[Path], arguments: Arguments) -> int:
    summary = Summary(folder.orphans(Path(arguments.DIR), arguments.exclude))
    with progress_display() as progress:
        for model in folder.expected_to_have_goldens(models):
            _check_model(model, arguments, progress, summary)
    if arguments.json:
        show(json.dumps(summary.to_json(), indent=2))
    else:
        show("\n".join(summary.lines()))
        if not summary.matches:
            show(f"if the changes are meant, run: {_record_command(arguments)}")
    return 0 if summary.matches else 1


def _check_model(model: Path, arguments: Arguments, progress: Progress, summary: Summary) -> None:
    checks = {}
    with job_for(model, arguments, progress) as job:
        for format in job.outputs:
            try:
                golden = folder.files_of(model, format)
                checks[format] = records.check(job.subject(format), golden, job.tolerance)
            except (UsageError, MissingPackageError):
                raise
            except Error as error:
                checks[format] = records.Check(error=str(error))
                if format == CANON.name:  # The others would only repeat it.
                    break
    summary.add(model, checks, job.arguments.results_only)


def _record_command(arguments: Arguments) -> str:
    """With the flags of this check."""
    names = (word.lstrip("-").partition("=")[0].replace("-", "_") for word in arguments.words)
    words = [w for w, name in zip(arguments.words, names, strict=True) if name not in CHECK_FLAGS]
    words.remove("check")
    return shlex.join(["moco", "golden", "record", *words])
