"""moco convert"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import moco_py
from canonical import Error, Graph, Progress, UsageError, Value, formats, to_text
from canonical.analysis.calibration_figures import noted_figures
from canonical.analysis.integer_ends import integer_ends
from canonical.errors import UnsupportedError
from canonical.formats.files import OutputFiles
from canonical.formats.state import state_path
from canonical.passes.interface.batch_size import FixUnknownBatch
from canonical.targets import RUNTIMES
from moco_py.cli.arguments import Arguments, Parser, add_switch
from moco_py.cli.overwrites import refuse_overwrites
from moco_py.cli.shared_flags import (
    VERIFY_FLAGS,
    add_model_flags,
    add_naming_flags,
    add_verify_flags,
    model_arguments,
    naming_arguments,
    verify_arguments,
)
from moco_py.cli.terminal import progress_display, say
from moco_py.options.request import Request
from moco_py.options.tensor_names import parse_names
from moco_py.pipeline import convert
from moco_py.reader.model import Model
from moco_py.sources import model_files, open_model

# Beyond this, weights would drown the text on a terminal.
MAX_PRINTED_WEIGHT_BYTES = 4096
_EVERY_IMAGE = "*"
_CALIBRATION_FLAGS = ("calibrate", "activation_bits", "min_snr")
_FOR_ONE_SIGNATURE = ("outputs", "info", "customop", "report", "calibrate", "min_snr")


def parser() -> Parser:
    parser = Parser("convert", "MODEL", takes_knobs=True)
    add_model_flags(parser)
    add_naming_flags(parser)

    add = parser.add_argument_group("writing the result").add_argument
    about = f"the file to write: {' '.join(formats.FORMATS)}; else text is printed"
    add("-o", "--output", type=_output_path, metavar="FILE", help=about)
    about = f"tailor the file to one of {', '.join(RUNTIMES)}; else it is the plain one"
    add("--runtime", metavar="NAME", help=about)
    about = "inside a TFLite file, which is its default, or as inputs and outputs"
    add("--state", choices=("inside", "io"), help=about)
    add("--opset", type=int, help="ONNX's opset, 13 to 21; if not given, 18 or what strings need")
    for kind in ("inputs", "outputs"):
        about = f"ONNX {kind} to make channels-first; alone, all of rank 4"
        add(f"--{kind}_as_nchw", nargs="?", const=_EVERY_IMAGE, metavar="NAMES", help=about)

    add = parser.add_argument_group("quantizing to int8").add_argument
    about = "an .npz, a .npy, or a folder of arrays or images, to find the model's ranges on"
    add("--calibrate", type=Path, metavar="SAMPLES", help=about)
    about = "8, or 16 for a model that eight bits ruin; weights keep 8"
    add("--activation_bits", type=int, default=8, metavar="BITS", help=about)
    about = "keep the fewest layers in floats that give each output this signal-to-noise ratio"
    add("--min_snr", type=float, metavar="DB", help=about)
    about = "nodes or name scopes to keep in floats; may be repeated"
    add("--keep_float", action="append", default=[], metavar="NODES", help=about)

    group = add_verify_flags(parser)
    add_switch(group, "verify", "write the file only if it gives TensorFlow's results")

    group = parser.add_argument_group("looking inside")
    add = group.add_argument
    add("--stop_after", metavar="STAGE", help="import, infer or canonicalize: write that stage")
    add("--stats", type=Path, metavar="FILE", help="JSON with each pass's count and stage's time")
    add("--report", type=Path, metavar="FILE", help="an HTML page of the graph before and after")
    add_switch(group, "verbose", "show each rule as it fires", "-v")
    return parser


def _output_path(text: str) -> Path:
    """To ovc, --output names tensors. A later -o must not hide that."""
    if not Path(text).suffix:
        hint = f"end the name with one of {', '.join(formats.FORMATS)}; --outputs names tensors"
        raise UsageError(f"cannot tell the format of '{text}'", hint=hint)
    return Path(text)


def main(arguments: Arguments) -> int:
    output, stats, report = arguments.output, arguments.stats, arguments.report
    options = {name: getattr(arguments, name) for name in formats.FORMATS[".onnx"].options}
    options = {name: value for name, value in options.items() if value is not None}
    target = formats.format_of(output or Path("printed.txt"), list(options)).target
    _check_combination(arguments, target)
    weights = Path(f"{output}.data") if target == "onnx" else None
    initial_state = state_path(output) if target != "canon" else None
    header = _header_of(output)
    refuse_overwrites(
        [*model_files(Path(arguments.MODEL)), *arguments.side_files()],
        [output, header, weights, initial_state, stats, report],
    )

    with (
        OutputFiles() as files,
        progress_display(arguments.verbose) as progress,
        _opened_model(arguments, progress) as model,
    ):
        result = _convert(model, arguments, target, progress)
        graphs = [result] if isinstance(result, Graph) else list(result.values())
        for graph in graphs:
            _say_what_was_detected(graph, arguments)
            _say_scales(graph)
        if figures := noted_figures(graphs[0].notes):
            say(str(figures))
        _say_where_state_is(graphs, arguments, target)
        if progress.rewrites[FixUnknownBatch.name]:
            say(f"{arguments.runtime} needs fixed sizes, so the batch size is 1; --batch=N sets it")
        with progress.stage("write"):
            if output is not None:
                formats.write(result, output, files, **_with_names(options, graphs[0]))
        verdict = None
        if arguments.verify:
            given = verify_arguments(arguments)
            del given["signature"]  # The file notes which.
            verdict = moco_py.verify(
                arguments.MODEL, files.draft(output), **given, progress=progress
            )
            say(str(verdict))
        if report is not None:
            with progress.stage("report"):
                page = _page(arguments, graphs[0], progress, verdict)
            # The report is wanted most when the result is wrong, so it is written even then.
            with OutputFiles() as own:
                own.write_text(report, page)
        if verdict is not None and not verdict.matches:
            raise Error(f"'{output}' is not written, since it differs from TensorFlow")
        if stats is not None:
            counts: dict[str, Any] = {
                "rewrites": dict(sorted(progress.rewrites.items())),
                "seconds": progress.seconds,
            }
            if figures:
                counts["calibration"] = figures.as_json()
            files.write_text(stats, json.dumps(counts, indent=2) + "\n")
    if output is None:
        sys.stdout.write(to_text(graphs[0], MAX_PRINTED_WEIGHT_BYTES))
    return 0


def _header_of(output: Path | None) -> Path | None:
    if output is None or output.suffix.lower() not in formats.C_SUFFIXES:
        return None
    from canonical.formats.c_array import header_path

    return header_path(output)


@contextmanager
def _opened_model(arguments: Arguments, progress: Progress) -> Iterator[Model | None]:
    """If the block refuses the model, the error gains flags that have been tried on it.

    A Keras file that was opened again could name its nodes otherwise. With several signatures,
    each is opened apart.
    """
    if len(set(arguments.signature)) > 1:
        yield None
        return
    request = Request(**model_arguments(arguments))
    with progress.stage("read"):
        model = open_model(arguments.MODEL, signature=request.signature, tags=request.tags)
    try:
        yield model
    except UnsupportedError as error:
        from moco_py.cli.suggestions import hint_for

        with progress.stage("find flags"), model.unchanged():
            error.hint = hint_for(error, model, arguments)
        raise


def _convert(
    model: Model | None, arguments: Arguments, target: str, progress: Progress
) -> Graph | dict[str, Graph]:
    given = model_arguments(arguments) | naming_arguments(arguments)
    given |= {"knobs": arguments.knobs, "progress": progress, "runtime": arguments.runtime}
    if model is not None:
        given |= {name: getattr(arguments, name) for name in _CALIBRATION_FLAGS}
        given["keep_float"] = ",".join(arguments.keep_float)
        return convert(model, **given, target=target, stop_after=arguments.stop_after)
    for name in (*_FOR_ONE_SIGNATURE, "signature"):
        given.pop(name, None)
    return moco_py.convert_signatures(arguments.MODEL, arguments.signature, **given)


def _page(
    arguments: Arguments, graph: Graph, progress: Progress, verdict: moco_py.Verdict | None
) -> str:
    from canonical.report import render_report

    model, given = arguments.MODEL, model_arguments(arguments)
    source = convert(model, **given, stop_after="infer")
    lowered = convert(model, **given, knobs={"Optimize": False}, stop_after="canonicalize")
    verification = None if verdict is None else (verdict.matches, str(verdict))
    return render_report(Path(model).name, source, lowered, graph, progress.rewrites, verification)


def _check_combination(arguments: Arguments, target: str) -> None:
    if arguments.stop_after and target != "canon":
        raise UsageError("--stop_after leaves TF nodes, which only .txt and .canon files hold")
    if arguments.verify and (arguments.stop_after or not arguments.output):
        raise UsageError("--verify needs a finished file", hint="give -o, and no --stop_after")
    for flag in VERIFY_FLAGS:
        if getattr(arguments, flag) is not None and not arguments.verify:
            raise UsageError(f"--{flag} applies only with --verify")
    if len(set(arguments.signature)) > 1:
        if target != "tflite":
            hint = "write a .tflite file, or convert each signature to a file of its own"
            raise UsageError("only TFLite holds several signatures", hint=hint)
        for flag in _FOR_ONE_SIGNATURE:
            if getattr(arguments, flag) is not None:
                raise UsageError(f"--{flag} applies only to one signature")


def _listed(values: Mapping[str, Value]) -> str:
    typed = [f"{name} {value.type}" if value.ranked else name for name, value in values.items()]
    return ", ".join(typed) or "none"


def _say_what_was_detected(graph: Graph, arguments: Arguments) -> None:
    of = f" of {graph.notes['signature']}" if len(set(arguments.signature)) > 1 else ""
    for kind, values in graph.ends()._asdict().items():
        if getattr(arguments, kind) is None and arguments.info is None:
            say(f"detected {kind}{of}: {_listed(values)}")


def _say_scales(graph: Graph) -> None:
    inputs, outputs = graph.ends()
    for name, (scale, zero_point) in integer_ends(graph.notes).items():
        role, dtype = (
            ("input", inputs[name].dtype) if name in inputs else ("output", outputs[name].dtype)
        )
        say(f"{role} {name} is {dtype}, with scale {scale:.9g} and zero point {zero_point}")


def _say_where_state_is(graphs: Sequence[Graph], arguments: Arguments, target: str) -> None:
    state = {name: value for graph in graphs for name, value, _ in graph.state_values()}
    if not state:
        return
    say(f"the model keeps state from one call to the next: {_listed(state)}")
    if target == "tflite" and arguments.state != "io":
        say("the file holds it in variables; --state=io makes inputs and outputs of it")
    elif target != "canon":
        first = state_path(arguments.output)
        say(f"feed it first from '{first}', then from the outputs that the metadata 'state' names")


def _with_names(options: dict[str, Any], graph: Graph) -> dict[str, Any]:
    named = dict(options)
    for kind, values in graph.ends()._asdict().items():
        if (given := options.get(f"{kind}_as_nchw")) is not None:
            images = [name for name, value in values.items() if value.rank == 4]
            named[f"{kind}_as_nchw"] = images if given == _EVERY_IMAGE else parse_names(given)
    return named
