"""moco inspect"""

from __future__ import annotations

import json
import textwrap
from pathlib import Path

import canonical
from canonical.errors import aligned_rows
from moco_py.cli.arguments import Arguments, Parser, add_switch
from moco_py.cli.shared_flags import add_model_flags, model_arguments
from moco_py.cli.terminal import progress_display, show
from moco_py.cli.tried_command import how_to_convert
from moco_py.inspection import Facts, describe_graph, describe_model
from moco_py.options.request import Request
from moco_py.pipeline import open_request
from moco_py.reader.model import NoDefaultSignatureError


def parser() -> Parser:
    parser = Parser("inspect", "FILE")
    add_switch(parser, "json", "print JSON")
    about = "the format for which flags are tried; else ONNX, and TFLite too if that costs no layer"
    parser.add_argument("--format", choices=("onnx", "tflite", "circle", "canon"), help=about)
    parser.add_argument("--runtime", metavar="NAME", help="the runtime for which flags are tried")
    add_model_flags(parser)
    return parser


def main(arguments: Arguments) -> int:
    path = arguments.FILE
    with progress_display() as progress:
        if Path(path).suffix.lower() in (".canon", ".txt"):
            facts = describe_graph(canonical.load(path))
        else:
            request = Request(**model_arguments(arguments))
            try:
                index, interface = open_request(path, request, progress)
            except NoDefaultSignatureError as error:  # All are listed, and the first is described.
                request.signature = error.keys[0]
                index, interface = open_request(path, request, progress)
            with progress.stage("inspect"), index.model.unchanged():
                facts = describe_model(index, interface)
                facts |= how_to_convert(index, interface, facts["training_flags"], arguments)
    show(json.dumps(facts, indent=2) if arguments.json else _in_words(facts))
    return 0


def _in_words(facts: Facts) -> str:
    counts = ", ".join(f"{op}\N{NO-BREAK SPACE}{count}" for op, count in facts["ops"].items())
    listing = textwrap.fill(counts, 100, initial_indent="  ", subsequent_indent="  ")
    flags = facts.get("training_flags", {})
    flag_rows = [(name, f"is {json.dumps(value)} for inference") for name, value in flags.items()]
    faults = [(x["op"], f"'{x['name']}'", x["reason"]) for x in facts.get("unconvertible", [])]
    sections = {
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
    return aligned_rows([(tensor["name"], tensor["dtype"], _sizes(tensor)) for tensor in tensors])


def _sizes(tensor: Facts) -> str:
    shape = tensor["shape"]
    return "unknown rank" if shape is None else f"[{','.join(map(str, shape))}]"
