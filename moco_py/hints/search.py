"""Looks for the flags that convert the most of a refused model."""

from __future__ import annotations

from typing import NamedTuple

from canonical import Error, Graph
from moco_py.hints import wording
from moco_py.hints.cuts import Cut, find_cuts
from moco_py.hints.flags import Flags, request_for
from moco_py.hints.repairs import Repair, repairs
from moco_py.hints.shapes import with_shapes
from moco_py.hints.trials import BUDGET_SECONDS, Fault, OutOfTimeError, Refusal, Trials
from moco_py.importer import to_dialect
from moco_py.importer.interface import Interface
from moco_py.importer.specs import Tensor
from moco_py.inference import infer_dtypes, infer_shapes
from moco_py.lowering.leftovers import NO_VALUE, NOT_FROZEN

NO_CUT = "no cut with --inputs and --outputs works without losing most of the model"
OUT_OF_TIME = f"no flags that convert it were found in {BUDGET_SECONDS} seconds of trying"


class Advice(NamedTuple):
    """What a search has found. `flags` have been tried, and are None if none work."""

    flags: Flags | None
    # What the refused ops say for themselves, unless the flags cure that.
    hints: list[str]
    # The start of a sentence that ends in "with" and the flags.
    effect: str = "it converts"
    notes: tuple[str, ...] = ()
    cut: Cut | None = None
    # Whether the file takes fewer sizes than the model, or is less exact.
    narrows: bool = False


def _advice_of(repair: Repair, hints: list[str]) -> Advice:
    notes = wording.what_a_repair_assumes(repair)
    narrows = bool(repair.example_sizes) or repair.lowers_precision
    return Advice(repair.flags, hints, notes=notes, narrows=narrows)


def checked(trials: Trials, flags: Flags) -> Advice:
    """The flags themselves if they work, or else what a search finds."""
    refusal = trials.refusal(flags)
    return Advice(flags, []) if refusal is None else advise(trials, flags, refusal)


def blames_sizes(trials: Trials, given: Flags, refusal: Refusal) -> bool:
    """Whether the graph contradicts itself only at the sizes that were given."""
    if not refusal.invalid or not given.inputs:
        return False
    unsized = given._replace(inputs=[one._replace(shape=None) for one in given.inputs])
    remaining = trials.refusal(unsized)
    return remaining is None or not refusal.invalid <= remaining.invalid


def advise(trials: Trials, given: Flags, refusal: Refusal) -> Advice:
    """`refusal` is that of a conversion with the `given` flags."""
    if {NO_VALUE, NOT_FROZEN} & set(refusal.hints):  # The weights are missing, wherever it is cut.
        return Advice(None, refusal.hints)
    try:
        whole, remaining = _repaired(trials, Repair(given), refusal)
        if remaining is None:
            return _advice_of(whole, [])
        if not remaining.faults:
            return Advice(None, refusal.hints)
        advice = _best_cut(trials, whole, remaining)
        return advice if advice.flags else Advice(None, [*refusal.hints, *advice.hints])
    except OutOfTimeError:
        return Advice(None, [*refusal.hints, OUT_OF_TIME])
    except Error:  # The graph cannot even be imported, and the refusal says why.
        return Advice(None, refusal.hints)


def _repaired(trials: Trials, start: Repair, refusal: Refusal) -> tuple[Repair, Refusal | None]:
    """Applies each repair that helps, and gives what is still refused."""
    for repair in repairs(trials, start.flags, refusal):
        trials.check_time()
        remaining = trials.refusal(repair.flags)
        if remaining is None or remaining.improves_on(refusal):
            both = start.then(repair)
            return (both, None) if remaining is None else _repaired(trials, both, remaining)
    return start, refusal


def _best_cut(trials: Trials, whole: Repair, refusal: Refusal) -> Advice:
    """A trial may show faults that others hid. The cuts that also avoid those are then tried."""
    index, interface = trials.opened(whole.flags)
    source = _typed(to_dialect(index, interface))
    pending = [(cut, refusal.faults) for cut in find_cuts(index, source, refusal.faults)]
    tried: set[tuple[str, ...]] = set()
    failures: list[str] = []
    while pending:
        trials.check_time()
        pending.sort(key=lambda entry: entry[0].merit, reverse=True)
        cut, faults = pending.pop(0)
        if (ends := (*cut.new_inputs, *cut.outputs)) in tried:
            continue
        tried.add(ends)
        try:
            found, remaining = _try_cut(trials, whole, interface, cut)
        except Error as error:  # As when it opens a branch of a conditional.
            found, remaining = whole, Refusal(error)
        if remaining is None:
            advice = _advice_of(found, refusal.hints)
            effect = wording.what_a_cut_does(cut, len(refusal.faults))
            notes = (*wording.what_a_cut_leaves(cut), *advice.notes)
            return advice._replace(effect=effect, notes=notes, cut=cut)
        if not remaining.faults:
            failures.append(remaining.message.partition("\n")[0])
        elif not remaining.faults <= faults:
            more: frozenset[Fault] = faults | remaining.faults
            pending += [(cut, more) for cut in find_cuts(index, source, more)]
    if failures:
        return Advice(None, [f"no cut works; the best fails with: {failures[0]}"])
    return Advice(None, [NO_CUT])


def _typed(source: Graph) -> Graph:
    infer_dtypes(source)
    infer_shapes(source)
    return source


def _try_cut(
    trials: Trials, whole: Repair, interface: Interface, cut: Cut
) -> tuple[Repair, Refusal | None]:
    new_inputs = {Tensor.parse(name): value for name, value in cut.new_inputs.items()}
    flags, guessed = with_shapes(trials, _flags_of(cut, whole, interface), new_inputs)
    start = whole._replace(guessed_ranks=frozenset()).then(Repair(flags, guessed))
    refusal = trials.refusal(flags)
    return (start, None) if refusal is None else _repaired(trials, start, refusal)


def _flags_of(cut: Cut, whole: Repair, interface: Interface) -> Flags:
    """Inputs and outputs that stay as they are need no flag.

    A rank is guessed anew, since the nodes that tell it may have been blocked by a refused one.
    """
    flags, named = whole.flags, whole.flags.with_named_ends(interface)
    if cut.outputs != named.outputs:
        flags = flags._replace(outputs=cut.outputs)
    inputs = []
    for one in named.inputs or ():
        tensor = Tensor.parse(one.name)
        if str(tensor) in cut.old_inputs:
            inputs.append(one._replace(shape=None) if tensor in whole.guessed_ranks else one)
    inputs += [request_for(name, value.type) for name, value in cut.new_inputs.items()]
    return flags if inputs == named.inputs else flags._replace(inputs=inputs)
