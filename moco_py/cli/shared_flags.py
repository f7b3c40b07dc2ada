"""The flags that several commands take, and the Python arguments that they stand for."""

from __future__ import annotations

import json
import math
import re
from pathlib import Path
from typing import Any

from canonical.errors import Error, UsageError
from canonical.targets import RUNTIMES
from moco_py.cli.arguments import Arguments, Parser, add_switch

VERIFY_FLAGS = ("feeds", "tolerance", "seed")
# The value of --inputs_as_nchw and --outputs_as_nchw when they have no names.
EVERY_IMAGE = "*"
_MODEL_FLAGS = ("signature", "tags", "inputs", "outputs", "fix", "info", "customop")
_ABOUT_KNOBS = """\
Every knob that `moco knobs` lists is a flag too. For example, --batch=4 sets the batch size,
--mean=127.5 --std=127.5 makes the model normalize its input, --quantize_weights stores the
weights as int8, and --nofuse_pad turns one optimization off."""
_JSON_SPELLINGS = {"True": "true", "False": "false", "inf": "Infinity", "nan": "NaN"}


def add_plugin_flag(group: Any) -> None:
    about = "Loads a Python file that converts ops of your own. Repeat it for more."
    group.add_argument("--plugin", action="append", default=[], metavar="FILE", help=about)


def add_json_flag(parser: Parser) -> None:
    add_switch(parser.add_argument_group("printing"), "json", "Prints JSON in place of text.")


def add_source_flags(parser: Parser) -> None:
    group = parser.add_argument_group("reading the model")
    about = "Chooses a SavedModel's signature. Repeat it for a TFLite file with several."
    group.add_argument("--signature", action="append", default=[], metavar="KEY", help=about)
    group.add_argument("--tags", help="Chooses a SavedModel's MetaGraph, as in serve,gpu.")
    add_plugin_flag(group)


def add_model_flags(parser: Parser) -> None:
    add_source_flags(parser)
    about = "Inputs and outputs that you do not name are detected."
    add = parser.add_argument_group("choosing inputs and outputs", about).add_argument
    add("--inputs", metavar="NAMES", help="Names the inputs and any sizes, as in 'x:0[1,?,3],y'.")
    add("--outputs", metavar="NAMES", help="Names the outputs, as in a:0,b.")
    about = "Makes a tensor constant, as in is_training=false. Repeat it for more."
    add("--fix", action="append", default=[], metavar="NAME=JSON", help=about)
    add("--info", metavar="FILE", help="Reads the inputs and outputs from a test.info file of ONE.")
    add("--customop", metavar="FILE", help="Reads the result types of custom ops from a file.")


def given_model_flags(arguments: Arguments) -> list[str]:
    """Those on the command line that only a TensorFlow model can heed."""
    return [f"--{name}" for name in _MODEL_FLAGS if getattr(arguments, name) not in (None, [])]


def converted_already_error(flag: str, path: str | Path) -> UsageError:
    message = f"{flag} applies only to a TensorFlow model, and '{path}' is converted already"
    return UsageError(message, hint="leave it out, or name the model that the file was made from")


def signature_keys(arguments: Arguments) -> list[str]:
    return list(dict.fromkeys(arguments.signature))


def model_arguments(arguments: Arguments) -> dict[str, Any]:
    """The model's flags, as `moco_py.convert` takes them."""
    names = ("inputs", "outputs", "info", "customop", "tags")
    given = {name: getattr(arguments, name) for name in names}
    return given | {
        "fix": dict(map(_fixed, arguments.fix)),
        "signature": _last_signature(arguments),
    }


def _last_signature(arguments: Arguments) -> str | None:
    return arguments.signature[-1] if arguments.signature else None


def add_naming_flags(parser: Parser) -> None:
    group = parser.add_argument_group("naming inputs and outputs")
    add_switch(group, "plain_names", "Drops the :0 from every name.")
    about = "Renames an input or an output. Repeat it for more."
    group.add_argument("--rename", action="append", default=[], metavar="OLD=NEW", help=about)


def naming_arguments(arguments: Arguments) -> dict[str, Any]:
    rename = {}
    for assignment in arguments.rename:
        old, equals, new = assignment.partition("=")
        if not equals:
            raise UsageError(
                f"cannot read --rename={assignment:.80}", hint="write --rename=OLD=NEW"
            )
        rename[old.strip()] = new.strip()
    return {"plain_names": arguments.plain_names, "rename": rename}


def add_format_flags(group: Any) -> None:
    add = group.add_argument
    about = f"Tailors the file to one of {', '.join(RUNTIMES)}."
    add("--runtime", metavar="NAME", help=about)
    about = "Keeps state inside a TFLite file (the default), or as inputs and outputs."
    add("--state", choices=("inside", "io"), help=about)
    about = "Sets ONNX's opset, from 13 to 21. The default is 18, or more if strings need it."
    add("--opset", type=int, metavar="N", help=about)
    for kind in ("inputs", "outputs"):
        about = f"Makes these ONNX {kind} channels-first, or without names all of rank 4."
        add(f"--{kind}_as_nchw", nargs="?", const=EVERY_IMAGE, metavar="NAMES", help=about)


def add_calibration_flags(parser: Parser) -> None:
    about = "Add the knob --io_type=int8 for integer inputs and outputs."
    add = parser.add_argument_group("quantizing to int8", about).add_argument
    about = "Quantizes by these sample inputs: an .npz, a .npy, or a folder of arrays or images."
    add("--calibrate", type=Path, metavar="SAMPLES", help=about)
    about = "Gives activations 8 bits (the default) or 16. Weights keep 8."
    add("--activation_bits", type=int, default=8, metavar="BITS", help=about)
    about = "Keeps the fewest layers in floats that give each output this signal-to-noise ratio."
    add("--min_snr", type=float, metavar="DB", help=about)
    about = "Keeps these nodes or name scopes in floats. Repeat it for more."
    add("--keep_float", action="append", default=[], metavar="NODES", help=about)


def calibration_arguments(arguments: Arguments) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("calibrate", "activation_bits", "min_snr")}
    return given | {"keep_float": ",".join(arguments.keep_float)}


def add_knob_help(parser: Parser) -> None:
    parser.add_argument_group("changing the model with knobs", _ABOUT_KNOBS)


def add_verify_flags(parser: Parser) -> Any:
    group = parser.add_argument_group("comparing with TensorFlow")
    add = group.add_argument
    about = "Compares on the inputs in this .npz file, in place of random ones."
    add("--feeds", type=Path, metavar="FILE", help=about)
    about = "Sets the error allowed, as a share of an output's largest value."
    add("--tolerance", type=float, metavar="SHARE", help=about)
    add("--seed", type=int, metavar="N", help="Seeds the random inputs.")
    return group


def verify_arguments(arguments: Arguments) -> dict[str, Any]:
    """The flags of a comparison, as `moco_py.verify` takes them."""
    from canonical.formats.npz import read_arrays

    return {
        "feeds": arguments.feeds and read_arrays(arguments.feeds),
        "tolerance": arguments.tolerance,
        "seed": abs(arguments.seed or 0),
        "signature": arguments.signature,
        "tags": arguments.tags,
    }


def _fixed(assignment: str) -> tuple[str, Any]:
    name, _, value = assignment.partition("=")
    value = re.sub(r"\w+", lambda word: _JSON_SPELLINGS.get(word[0], word[0]), value)
    try:
        return name.strip(), json.loads(value, parse_float=_decimal)
    except (RecursionError, ValueError) as error:
        hint = "write one --fix=NAME=JSON for each, as in --fix=is_training=false --fix='n=[2,3]'"
        raise UsageError(f"cannot read --fix={assignment:.80}", hint=hint) from error


def _decimal(text: str) -> float:
    """`float` alone would make 1e400 infinite, 1e-400 zero, and round an int64 that ends in .0."""
    number, digits = float(text), text.lower().partition("e")[0]
    if math.isinf(number) or (number == 0 and digits.strip("-0.")):
        raise Error(f"--fix gives {text:.30}, which no dtype can hold")
    if 2**53 <= abs(number) <= 2**64:
        from fractions import Fraction

        if (exact := Fraction(text)).denominator == 1:
            return exact.numerator
    return number
