"""moco inspect"""

from __future__ import annotations

import json
import os
import textwrap
from pathlib import Path

import canonical
from canonical import Progress
from canonical.errors import aligned_rows
from canonical.formats.exported import is_exported
from moco_py.cli.arguments import Arguments, Parser
from moco_py.cli.shared_flags import (
    add_json_flag,
    add_model_flags,
    converted_already_error,
    given_model_flags,
    model_arguments,
)
from moco_py.cli.terminal import progress_display, show
from moco_py.cli.tried_command import how_to_convert
from moco_py.inspection import Facts, describe_exported, describe_graph, describe_model
from moco_py.options.request import Request
from moco_py.pipeline import open_request
from moco_py.reader.model import NoDefaultSignatureError
from moco_py.sources.location import is_canonical_file

_ABOUT = """\
Shows the inputs, outputs and ops of FILE. For a TensorFlow model, it also finds a command that
converts it. FILE may also be a .onnx, .tflite, .circle, .canon or .txt file."""
_EXAMPLES = ("moco inspect digits.pb", "moco inspect digits.pb --format=tflite --json")


def parser() -> Parser:
    parser = Parser("inspect", "FILE", about=_ABOUT, examples=_EXAMPLES)
    add_json_flag(parser)
    add = parser.add_argument_group("finding the command that converts a model").add_argument
    about = "Tries flags for this format. By default: ONNX, and TFLite too if that costs no layer."
    add("--format", choices=("onnx", "tflite", "circle", "canon"), help=about)
    add("--runtime", metavar="NAME", help="Tries flags for this runtime.")
    add_model_flags(parser)
    return parser


def main(arguments: Arguments) -> int:
    path = Path(arguments.FILE)
    with progress_display() as progress:
        if is_exported(path) and not os.path.isdir(path):
            _refuse_model_flags(arguments, but="--signature")
            facts = describe_exported(path, next(reversed(arguments.signature), None))
        elif is_canonical_file(path):
            _refuse_model_flags(arguments)
            facts = describe_graph(canonical.load(path))
        else:
            facts = _model_facts(arguments, progress)
    show(json.dumps(facts, indent=2) if arguments.json else _in_words(facts))
    return 0


def _refuse_model_flags(arguments: Arguments, but: str | None = None) -> None:
    own = [f"--{name}" for name in ("format", "runtime") if getattr(arguments, name)]
    for flag in (*given_model_flags(arguments), *own):
        if flag != but:
            raise converted_already_error(flag, arguments.FILE)


def _model_facts(arguments: Arguments, progress: Progress) -> Facts:
    request = Request(**model_arguments(arguments))
    try:
        index, interface = open_request(arguments.FILE, request, progress)
    except NoDefaultSignatureError as error:  # All are listed, and the first is described.
        request.signature = error.keys[0]
        index, interface = open_request(arguments.FILE, request, progress)
    with progress.stage("inspect"), index.model.unchanged():
        facts = describe_model(index, interface)
        return facts | how_to_convert(index, interface, facts["training_flags"], arguments)


def _in_words(facts: Facts) -> str:
    counts = ", ".join(f"{op}\N{NO-BREAK SPACE}{count}" for op, count in facts["ops"].items())
    listing = textwrap.fill(counts, 100, initial_indent="  ", subsequent_indent="  ")
    flags = facts.get("training_flags", {})
    flag_rows = [(name, f"is {json.dumps(value)} for inference") for name, value in flags.items()]
    faults = [(x["op"], f"'{x['name']}'", x["reason"]) for x in facts.get("unconvertible", [])]
    about = {key: facts.get(key) for key in ("format", "producer")} | facts.get("versions", {})
    sections = {
        "file": aligned_rows([(key, value) for key, value in about.items() if value]),
        "signatures": "\n".join(map(_signature_line, facts.get("signatures", {}).items())),
        "inputs": _tensor_rows(facts["inputs"]) or "  none",
        "outputs": _tensor_rows(facts["outputs"]),
        "state": _tensor_rows(facts["state"]),
        f"ops ({sum(facts['ops'].values()):,})": listing.replace("\N{NO-BREAK SPACE}", " "),
        "parameters": f"  {facts['parameters']:,}" if "parameters" in facts else "",
        "notes": aligned_rows(list(facts.get("notes", {}).items())),
        "training flags": aligned_rows(flag_rows),
        "cannot be converted": aligned_rows(faults),
        "hints": aligned_rows([(hint,) for hint in facts.get("hints", [])]),
    }
    if facts.get("command"):
        goal = "to convert the rest" if facts["is_cut"] else "to convert"
        sections[f"{goal} (tried for {' and '.join(facts['formats'])})"] = f"  {facts['command']}"
    if "onnx_command" in facts:
        sections["to convert more of it (tried for onnx)"] = f"  {facts['onnx_command']}"
    return "\n".join(f"{title}:\n{body}" for title, body in sections.items() if body)


def _signature_line(entry: tuple[str, Facts]) -> str:
    key, signature = entry
    inputs, outputs = (
        ", ".join(f"{x['name']} {x['dtype']} {_sizes(x)}" for x in signature[kind])
        for kind in ("inputs", "outputs")
    )
    return f"  {key}({inputs}) -> {outputs}"


def _tensor_rows(tensors: list[Facts]) -> str:
    return aligned_rows([(x["name"], x["dtype"], _sizes(x), _scale(x)) for x in tensors])


def _scale(tensor: Facts) -> str:
    if "scale" not in tensor:
        return ""
    return f"scale {tensor['scale']:.9g}, zero point {tensor['zero_point']}"


def _sizes(tensor: Facts) -> str:
    shape = tensor["shape"]
    return "unknown rank" if shape is None else f"[{','.join(map(str, shape))}]"
