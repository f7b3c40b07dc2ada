"""moco verify"""

from __future__ import annotations

import json
from pathlib import Path

from canonical.errors import UsageError
from canonical.formats.exported import is_exported
from moco_py.cli.arguments import Arguments, Parser
from moco_py.cli.shared_flags import (
    add_json_flag,
    add_source_flags,
    add_verify_flags,
    verify_arguments,
)
from moco_py.cli.terminal import progress_display, show
from moco_py.verification.comparison import verify
from moco_py.verification.file_interface import InterfaceError
from moco_py.verification.verdict import misfit_as_json

_ABOUT = """\
Runs MODEL in TensorFlow and CONVERTED in its runtime, on the same inputs, and compares the results.
If they differ, it looks for the cause."""
_EXAMPLES = (
    "moco convert digits.pb -o digits.onnx",
    "moco verify digits.pb digits.onnx --feeds=feeds.npz",
)


def parser() -> Parser:
    parser = Parser("verify", "MODEL CONVERTED", about=_ABOUT, examples=_EXAMPLES)
    add_source_flags(parser)
    about = "Runs the file in onnxruntime, opencv, openvino or micro, in place of its own runtime."
    add_verify_flags(parser).add_argument("--runtime", metavar="NAME", help=about)
    add_json_flag(parser)
    return parser


def main(arguments: Arguments) -> int:
    model, converted = Path(arguments.MODEL), Path(arguments.CONVERTED)
    if model.is_file() and is_exported(model) and not is_exported(converted):
        raise UsageError(
            f"'{model}' is a converted file", hint="name the TensorFlow model first, then the file"
        )
    try:
        with progress_display() as progress:
            verdict = verify(
                arguments.MODEL,
                arguments.CONVERTED,
                **verify_arguments(arguments),
                runtime=arguments.runtime,
                progress=progress,
            )
    except InterfaceError as error:
        if arguments.json:
            show(json.dumps(misfit_as_json(error), indent=2))
        raise
    show(json.dumps(verdict.to_json(), indent=2) if arguments.json else str(verdict))
    return 0 if verdict.matches else 1
