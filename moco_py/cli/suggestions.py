"""Puts what a search for flags has found into the words of `convert` and `inspect`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from canonical import Error
from canonical.formats import format_of
from canonical.targets import RUNTIME_TARGETS, target_named
from moco_py.cli.arguments import Arguments
from moco_py.cli.shared_flags import model_arguments, naming_arguments
from moco_py.hints.flags import Flags, for_shell, words_between
from moco_py.hints.search import Advice, advise, checked
from moco_py.hints.trials import Refusal, Trials
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface
from moco_py.options.request import Request
from moco_py.options.tensor_names import parse_names
from moco_py.reader.model import Model


def hint_for(error: Error, model: Model, arguments: Arguments) -> str | None:
    """For a conversion that was refused. The flags in it are to be added to the command."""
    format = format_of(arguments.output).target if arguments.output else "canon"
    others = {name: getattr(arguments, name) for name in ("customop", "runtime", "state")}
    trials = Trials(model, [format], **others)
    given = _given_flags(arguments)._replace(knobs=arguments.knobs, opset=arguments.opset)
    refusal = Refusal(error)
    if not refusal.faults and trials.refusal(given) is None:  # It came later, as from --verify.
        return error.hint
    advice = advise(trials, given, refusal)
    if advice.flags is None:
        return "\nhint: ".join(advice.hints) or None

    index, interface = trials.opened(advice.flags)
    outdated = _flags_that_name_what_is_gone(interface, arguments) if advice.cut else []
    changes_ends = (advice.flags.inputs, advice.flags.outputs) != (given.inputs, given.outputs)
    if arguments.info and changes_ends:
        outdated.append("--info")
        given = given._replace(inputs=None, outputs=None)
    effect = f"without {' and '.join(outdated)}, {advice.effect}" if outdated else advice.effect
    words = for_shell(
        words_between(given.with_feature_keys(index), advice.flags.with_feature_keys(index))
    )
    return "\nhint: ".join([f"{effect} with {words}", *advice.notes, *advice.hints])


def _given_flags(arguments: Arguments) -> Flags:
    request = Request(**model_arguments(arguments))
    return Flags(request.inputs, request.outputs, request.fix)


def _flags_that_name_what_is_gone(interface: Interface, arguments: Arguments) -> list[str]:
    """Those that name an input or an output which a cut has removed."""
    ends = {str(tensor).removesuffix(":0") for tensor in (*interface.inputs, *interface.outputs)}
    ends.update(interface.features.values())
    outdated = []
    for old, new in naming_arguments(arguments)["rename"].items():
        if old.removesuffix(":0") in ends:
            ends.add(new.removesuffix(":0"))
        else:
            outdated.append(f"--rename={old}={new}")
    for flag in ("inputs_as_nchw", "outputs_as_nchw"):
        names = parse_names(getattr(arguments, flag) or "")
        if any(name.removesuffix(":0") not in {*ends, "*"} for name in names):
            outdated.append(f"--{flag}")
    return outdated


def how_to_convert(
    model: Model, interface: Interface, training_flags: Mapping[str, Any], arguments: Arguments
) -> dict[str, Any]:
    """The facts with which `inspect` ends. Its flags are all that the command needs."""
    flags = _given_flags(arguments).with_named_ends(interface).with_fixed(training_flags)
    formats, advice = _advice_for_formats(model, flags, arguments)
    hints = [*advice.notes, *advice.hints]
    if advice.flags is None:
        return {"hints": hints, "flags": [], "formats": [], "is_cut": False, "command": None}

    words = [f"--plugin={path}" for path in arguments.plugin]
    signature = model.signature if len(model.signatures) > 1 else None
    chosen = {"tags": arguments.tags, "signature": signature}
    chosen |= {"customop": arguments.customop, "runtime": arguments.runtime}
    words += [f"--{name}={value}" for name, value in chosen.items() if value is not None]
    words += words_between(Flags(), advice.flags.with_feature_keys(NodeIndex(model)))
    command = ["moco", "convert", arguments.FILE, "-o", f"model.{formats[0]}", *words]
    return {
        "hints": hints,
        "flags": words,
        "formats": formats,
        "is_cut": advice.cut is not None,
        "command": for_shell(command),
    }


def _advice_for_formats(
    model: Model, flags: Flags, arguments: Arguments
) -> tuple[list[str], Advice]:
    """Where no format is asked for, a cut that also suits TFLite wins if it loses nothing."""
    runtime = arguments.runtime
    own_formats = (one.format for one in RUNTIME_TARGETS.values() if one.runtime == runtime)
    format = arguments.format or next(own_formats, "onnx")
    target_named(format, runtime)  # Raises if they do not go together.
    trials = Trials(model, [format], customop=arguments.customop, runtime=runtime)
    advice = checked(trials, flags)
    if advice.cut and not arguments.format and not runtime:
        both = ["onnx", "tflite"]
        other = checked(trials.for_formats(both), flags)
        if other.cut and other.cut.share >= advice.cut.share and other.narrows <= advice.narrows:
            return both, other
    return [format], advice
