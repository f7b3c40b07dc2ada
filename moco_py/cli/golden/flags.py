"""The flags of `moco golden`, from the command line and from the files beside a model."""

from __future__ import annotations

from pathlib import Path

from canonical import UsageError
from moco_py.cli import shared_flags
from moco_py.cli.arguments import Parser, add_switch
from moco_py.options.tensor_names import parse_names
from moco_py.verification.golden.folder import EXPORTED_FORMATS, side_file

CHECK_FLAGS = ("results_only", "json")

_ABOUT = """\
ACTION is record or check. `record` converts each model under DIR, and stores its structure and its
results beside it. `check` converts them again, and fails if either has changed. DIR may also be one
model. A model takes flags of its own from NAME.flags, such as net.flags for net.pb."""
_EXAMPLES = (
    "moco golden record . --formats=onnx,tflite",
    "moco golden check .",
    "moco golden check . --results_only --json",
)


def parser() -> Parser:
    parser = Parser("golden", "ACTION DIR", takes_knobs=True, about=_ABOUT, examples=_EXAMPLES)
    add = parser.add_argument_group("choosing what is recorded").add_argument
    about = (
        f"Also records the files of these formats: {', '.join(EXPORTED_FORMATS)}. "
        "`check` finds the recorded formats by itself, or checks only those named."
    )
    add("--formats", action="extend", type=_formats, metavar="NAMES", help=about)
    about = "Skips the files and folders that match, as in 'data/*'. Repeat it for more."
    add("--exclude", action="append", default=[], type=_pattern, metavar="PATTERN", help=about)
    about = "Records the results on the inputs in this .npz file, in place of random ones."
    add("--feeds", type=Path, metavar="FILE", help=about)

    group = parser.add_argument_group("checking")
    add_switch(group, "results_only", "Passes if the results are the same, as after an upgrade.")
    about = "Sets the change allowed, as a share of an output's largest value. The default is 1e-4."
    group.add_argument("--tolerance", type=float, metavar="SHARE", help=about)
    add_switch(group, "json", "Prints JSON in place of text.")

    shared_flags.add_format_flags(parser.add_argument_group("writing ONNX and TFLite"))
    shared_flags.add_model_flags(parser)
    shared_flags.add_naming_flags(parser)
    shared_flags.add_calibration_flags(parser)
    shared_flags.add_knob_help(parser)
    return parser


def flags_beside(model: Path) -> list[str]:
    """For NAME.flags, NAME.info, and NAME.conf or customop.conf."""
    side_files = (
        ("flagfile", side_file(model, ".flags")),
        ("info", side_file(model, ".info")),
        ("customop", model.with_name("customop.conf")),
        ("customop", side_file(model, ".conf")),
    )
    return [f"--{flag}={path}" for flag, path in side_files if path.is_file()]


def _formats(text: str) -> list[str]:
    names = parse_names(text)
    for name in names:
        if name not in EXPORTED_FORMATS:
            hint = f"use {', '.join(EXPORTED_FORMATS)}; the canonical graph is always recorded"
            raise UsageError(f"--formats cannot have '{name}'", hint=hint)
    return names


def _pattern(text: str) -> str:
    if not Path(text).parts:
        raise UsageError(f"--exclude cannot be '{text}'", hint="name a file or a folder under DIR")
    return text
