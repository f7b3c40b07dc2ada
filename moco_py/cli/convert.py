"""moco convert"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import moco_py
from canonical import Error, Progress, UsageError, formats, to_text
from canonical.formats.files import OutputFiles
from moco_py.cli import shared_flags
from moco_py.cli.arguments import Arguments, Parser, add_switch
from moco_py.cli.conversion import remarks
from moco_py.cli.conversion.converter import Converted, Converter, several_signatures_error
from moco_py.cli.conversion.outputs import Output, output_for, refuse_unused_flags
from moco_py.cli.conversion.reports import report_page, stats_text
from moco_py.cli.overwrites import refuse_overwrites
from moco_py.cli.terminal import progress_display, say
from moco_py.sources import model_files
from moco_py.sources.location import is_canonical_file

# Beyond this, weights would drown the text on a terminal.
MAX_PRINTED_WEIGHT_BYTES = 4096

_ABOUT = """\
Converts a TensorFlow model. MODEL is a frozen graph, a SavedModel, a checkpoint, a TF.js model, a
Keras file or an archive of one. It may also be a .canon or .txt file that moco wrote."""
_EXAMPLES = (
    "moco convert digits.pb -o digits.onnx -o digits.tflite",
    "moco convert digits.pb -o one.onnx --inputs='image[1,8,8,1]' --outputs=probabilities,digit",
)


def parser() -> Parser:
    parser = Parser("convert", "MODEL", takes_knobs=True, about=_ABOUT, examples=_EXAMPLES)
    group = parser.add_argument_group("writing the result")
    about = (
        f"Writes this file, in the format that its suffix names: {' '.join(formats.FORMATS)}. "
        "Repeat it for more files. Without it, the graph is printed as text."
    )
    group.add_argument(
        "-o", "--output", action="append", default=[], type=_output_path, metavar="FILE", help=about
    )
    shared_flags.add_format_flags(group)
    shared_flags.add_model_flags(parser)
    shared_flags.add_naming_flags(parser)
    shared_flags.add_calibration_flags(parser)
    shared_flags.add_knob_help(parser)
    group = shared_flags.add_verify_flags(parser)
    add_switch(group, "verify", "Writes the files only if each gives TensorFlow's results.")

    group = parser.add_argument_group("looking inside")
    add = group.add_argument
    about = "Writes the graph as it is after this stage: import, infer or canonicalize."
    add("--stop_after", metavar="STAGE", help=about)
    about = "Writes JSON with the number of rewrites by each pass, and the time of each stage."
    add("--stats", type=Path, metavar="FILE", help=about)
    about = "Writes an HTML page of the graph before and after, for the first -o."
    add("--report", type=Path, metavar="FILE", help=about)
    add_switch(group, "verbose", "Shows each rewrite as it is made.", "-v")
    return parser


def _output_path(text: str) -> Path:
    """To ovc, --output names tensors."""
    if not Path(text).suffix:
        hint = f"end the name with one of {', '.join(formats.FORMATS)}; --outputs names tensors"
        raise UsageError(f"cannot tell the format of '{text}'", hint=hint)
    return Path(text)


def main(arguments: Arguments) -> int:
    outputs = [output_for(path, arguments) for path in dict.fromkeys(arguments.output)] or [
        Output()
    ]
    _check_flags(arguments, outputs)
    refuse_overwrites(
        [*model_files(Path(arguments.MODEL)), *arguments.side_files()],
        [*(path for one in outputs for path in one.paths()), arguments.stats, arguments.report],
    )
    with OutputFiles() as files, progress_display(arguments.verbose) as progress:
        results = _convert_and_write(outputs, arguments, files, progress)
        verdicts = _verify(outputs, arguments, files, progress) if arguments.verify else []
        if arguments.report is not None:
            with progress.stage("report"):
                page = report_page(arguments, results[0], next(iter(verdicts), None))
            # The report is wanted most when the result is wrong, so it is written even then.
            with OutputFiles() as own:
                own.write_text(arguments.report, page)
        _refuse_mismatch(outputs, verdicts)
        if arguments.stats is not None:
            files.write_text(arguments.stats, stats_text(outputs, results))
    if not arguments.output:
        sys.stdout.write(to_text(results[0].first, MAX_PRINTED_WEIGHT_BYTES))
    return 0


def _check_flags(arguments: Arguments, outputs: Sequence[Output]) -> None:
    refuse_unused_flags(outputs, arguments)
    if arguments.stop_after and any(output.target.format != "canon" for output in outputs):
        raise UsageError("--stop_after leaves TF nodes, which only .txt and .canon files hold")
    if arguments.verify and (arguments.stop_after or not arguments.output):
        raise UsageError("--verify needs a finished file", hint="give -o, and no --stop_after")
    for flag in shared_flags.VERIFY_FLAGS:
        if getattr(arguments, flag) is not None and not arguments.verify:
            raise UsageError(f"--{flag} applies only with --verify")
    if len(shared_flags.signature_keys(arguments)) > 1:
        if not arguments.output:
            raise several_signatures_error()
        if arguments.report:
            raise UsageError("--report applies only to one signature")
    for flag, hint in (
        ("verify", "leave it out, and then run: moco verify MODEL CONVERTED"),
        ("report", "give it to a command that converts the model itself"),
    ):
        if getattr(arguments, flag) and is_canonical_file(Path(arguments.MODEL)):
            message = f"--{flag} needs the TensorFlow model, and '{arguments.MODEL}' is converted"
            raise UsageError(message, hint=hint)


def _convert_and_write(
    outputs: Sequence[Output], arguments: Arguments, files: OutputFiles, progress: Progress
) -> list[Converted]:
    options = {"stop_after": arguments.stop_after, "is_reported": arguments.report is not None}
    converter = Converter(arguments.MODEL, outputs, arguments, progress, **options)
    results: list[Converted] = []
    for output in outputs:
        with converter.finding_flags(output):
            converted = converter.convert(output)
            if not results and not converter.is_from_canonical_file:
                for line in remarks.what_was_detected(converted, arguments):
                    say(line)
            for line in remarks.how_to_use(output, converted, arguments):
                say(f"{output.path}: {line}" if len(outputs) > 1 else line)
            with converted.progress.stage("write"):
                output.write(converted.graphs, files)
        results.append(converted)
    return results


def _verify(
    outputs: Sequence[Output], arguments: Arguments, files: OutputFiles, progress: Progress
) -> list[moco_py.Verdict]:
    given = shared_flags.verify_arguments(arguments)
    del given["signature"]  # The file notes which.
    verdicts = []
    for output in outputs:
        assert output.path is not None
        draft = files.draft(output.path)
        verdicts.append(moco_py.verify(arguments.MODEL, draft, **given, progress=progress))
        say(f"{output.path}:\n{verdicts[-1]}" if len(outputs) > 1 else str(verdicts[-1]))
    return verdicts


def _refuse_mismatch(outputs: Sequence[Output], verdicts: Sequence[moco_py.Verdict]) -> None:
    for output, verdict in zip(outputs, verdicts, strict=False):
        if verdict.matches:
            continue
        if len(outputs) > 1:
            raise Error(f"no file is written, since '{output.path}' differs from TensorFlow")
        raise Error(f"'{output.path}' is not written, since it differs from TensorFlow")
