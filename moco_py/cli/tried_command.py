"""The command with which `inspect` ends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from canonical.targets import RUNTIME_TARGETS, target_named
from moco_py.cli.arguments import Arguments
from moco_py.cli.conversion.suggestions import given_flags
from moco_py.hints.flags import Flags, for_shell, words_between
from moco_py.hints.search import Advice, checked
from moco_py.hints.trials import Trials
from moco_py.hints.wording import what_inputs_leave
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface

# Of the model, what a cut may lose so as to suit a second format: some constants, but no layer.
MAX_SHARE_GIVEN_UP = 0.05


def how_to_convert(
    index: NodeIndex, interface: Interface, training_flags: Mapping[str, Any], arguments: Arguments
) -> dict[str, Any]:
    """Where no format is asked for, the flags suit ONNX, and TFLite too if that costs no layer."""
    runtime = arguments.runtime
    own_formats = (one.format for one in RUNTIME_TARGETS.values() if one.runtime == runtime)
    format = arguments.format or next(own_formats, "onnx")
    target_named(format, runtime)  # Raises if they do not go together.

    flags = given_flags(arguments).with_named_ends(interface).with_fixed(training_flags)
    trials = Trials(index.model, [format], customop=arguments.customop, runtime=runtime)
    best = advice = checked(trials, flags)
    formats = [format] if best.flags else []
    if best.flags and not arguments.format and not runtime:
        is_portable = trials.for_formats(["tflite"]).refusal(best.flags) is None
        portable = best if is_portable else checked(trials.for_formats(["onnx", "tflite"]), flags)
        if _is_as_good(portable, best):
            formats, advice = ["onnx", "tflite"], portable

    words = _words(advice.flags, index, arguments) if advice.flags else []
    chores = what_inputs_leave(index, interface) if advice.flags else ()
    facts = {
        "hints": [*chores, *advice.notes, *advice.hints],
        "flags": words,
        "formats": formats,
        "is_cut": advice.cut is not None,
        "command": _command(words, format, arguments) if advice.flags else None,
    }
    if best.flags and best.flags != advice.flags:
        facts["onnx_command"] = _command(_words(best.flags, index, arguments), format, arguments)
    return facts


def _is_as_good(portable: Advice, best: Advice) -> bool:
    if portable.flags is None or portable.narrows > best.narrows:
        return False
    cut = portable.cut
    if cut is None:
        return True
    layers, share = (best.cut.layers_kept, best.cut.share) if best.cut else (cut.layers_in_all, 1)
    return cut.layers_kept >= layers and cut.share >= share - MAX_SHARE_GIVEN_UP


def _words(flags: Flags, index: NodeIndex, arguments: Arguments) -> list[str]:
    """With those that chose the model, so that they are all that a conversion needs."""
    model = index.model
    chosen = {
        "tags": arguments.tags,
        "signature": model.signature if len(model.signatures) > 1 else None,
        "customop": arguments.customop,
        "runtime": arguments.runtime,
    }
    return [
        *(f"--plugin={path}" for path in arguments.plugin),
        *(f"--{name}={value}" for name, value in chosen.items() if value is not None),
        *words_between(Flags(), flags.with_feature_keys(index)),
    ]


def _command(words: list[str], format: str, arguments: Arguments) -> str:
    return for_shell(["moco", "convert", arguments.FILE, "-o", f"model.{format}", *words])
