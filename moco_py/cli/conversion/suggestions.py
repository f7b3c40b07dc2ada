"""The hint with which `convert` refuses a model."""

from __future__ import annotations

from canonical import Error, Knobs
from canonical.calibration.pipeline import split_knobs
from moco_py.cli.arguments import Arguments
from moco_py.cli.conversion.outputs import Output
from moco_py.cli.shared_flags import model_arguments, naming_arguments
from moco_py.hints.flags import Flags, for_shell, words_between
from moco_py.hints.search import advise, blames_sizes
from moco_py.hints.trials import Refusal, Trials
from moco_py.importer.interface import Interface
from moco_py.options.request import Request
from moco_py.options.tensor_names import parse_names
from moco_py.reader.model import Model


def hint_for(error: Error, model: Model, output: Output, arguments: Arguments) -> str | None:
    """For a conversion that was refused. The flags in it are to be added to the command."""
    options = {name: output.options.get(name) for name in ("runtime", "state")}
    trials = Trials(model, [output.target.format], customop=arguments.customop, **options)
    knobs = arguments.knobs
    if arguments.calibrate:  # Trials convert to floats.
        knobs = split_knobs(Knobs(knobs))[0].written
    given = given_flags(arguments)._replace(knobs=knobs, opset=output.options.get("opset"))
    refusal = Refusal(error)
    if not refusal.faults and trials.refusal(given) is None:  # It came later.
        return error.hint
    if arguments.calibrate and trials.refusal(given) is None:
        return error.hint or "it converts without --calibrate"
    if blames_sizes(trials, given, refusal):
        return "check that the sizes which you gave are those that the model was made for"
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
    notes = list(advice.notes)
    if arguments.calibrate and advice.cut and advice.cut.new_inputs:
        notes.append("--calibrate then needs samples of the new inputs")
    return "\nhint: ".join([f"{effect} with {words}", *notes, *advice.hints])


def given_flags(arguments: Arguments) -> Flags:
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
