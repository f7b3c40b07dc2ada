"""Changes of the flags that may cure a refusal and still keep the whole model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from canonical.ir.types import F64
from canonical.passes.precision.convert_precision import ConvertPrecision
from moco_py.hints.flags import Flags
from moco_py.hints.shapes import with_shapes
from moco_py.hints.trials import Refusal, Trials
from moco_py.importer import to_dialect
from moco_py.importer.detection import PLACEHOLDERS
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, unfixed_training_flags
from moco_py.importer.specs import Tensor
from moco_py.inference import infer_dtypes
from moco_py.lowering.table import canonicalizer_for
from moco_py.options.tensor_names import InputRequest

# For an unknown size that is not the batch. The second suits what must be unrolled.
EXAMPLE_SIZES = (224, 32)
IMAGE_RANK, IMAGE_CHANNELS = 4, 3
# The default, the first with most ops on strings, and the latest.
OPSETS_TRIED = (18, 20, 21)


class Repair(NamedTuple):
    """Flags, with what the user should know of them."""

    flags: Flags
    guessed_ranks: frozenset[Tensor] = frozenset()
    example_sizes: frozenset[Tensor] = frozenset()
    lowers_precision: bool = False

    def then(self, later: Repair) -> Repair:
        """Forgets the inputs that the later flags no longer have."""
        inputs = {Tensor.parse(one.name) for one in later.flags.inputs or ()}
        return Repair(
            later.flags,
            (self.guessed_ranks | later.guessed_ranks) & inputs,
            (self.example_sizes | later.example_sizes) & inputs,
            self.lowers_precision or later.lowers_precision,
        )


def repairs(trials: Trials, flags: Flags, refusal: Refusal) -> Iterator[Repair]:
    """Those that may help, from the most harmless. None has been tried yet."""
    index, interface = trials.opened(flags)
    named = flags._replace(inputs=flags.with_named_ends(interface).inputs)
    yield from _fixed_training_flags(index, interface, flags)
    if refusal.leftovers and not any(_may_depend_on_inputs(left.op) for left in refusal.leftovers):
        return
    yield from _added_inputs(trials, named, refusal)
    yield from _guessed_ranks(trials, named)
    if not refusal.leftovers:  # The front end has let it through.
        yield from _later_opsets(flags)
        yield from _single_precision(index, interface, flags)
    yield from _example_sizes(named)


def _may_depend_on_inputs(op: str) -> bool:
    return op in PLACEHOLDERS or canonicalizer_for(op) is not None


def _fixed_training_flags(index: NodeIndex, interface: Interface, flags: Flags) -> Iterator[Repair]:
    if values := unfixed_training_flags(index, interface):
        yield Repair(flags.with_fixed(values))


def _added_inputs(trials: Trials, flags: Flags, refusal: Refusal) -> Iterator[Repair]:
    """The placeholders that --inputs left out."""
    inputs = flags.inputs or ()
    named = {Tensor.parse(one.name).node for one in inputs}
    placeholders = [left.name for left in refusal.leftovers if left.op in PLACEHOLDERS]
    if missing := [InputRequest(f"{name}:0") for name in placeholders if name not in named]:
        yield from _guessed_ranks(trials, flags._replace(inputs=[*inputs, *missing]))


def _guessed_ranks(trials: Trials, flags: Flags) -> Iterator[Repair]:
    shaped, guessed = with_shapes(trials, flags, {})
    if shaped != flags:
        yield Repair(shaped, guessed_ranks=guessed)


def _later_opsets(flags: Flags) -> Iterator[Repair]:
    for opset in OPSETS_TRIED:
        if flags.opset is not None and flags.opset < opset:
            yield Repair(flags._replace(opset=opset))


def _single_precision(index: NodeIndex, interface: Interface, flags: Flags) -> Iterator[Repair]:
    given = flags.knobs.get(ConvertPrecision.name) or ""
    source = to_dialect(index, interface)
    infer_dtypes(source)
    results = (result for node in source.all_nodes() for result in node.outputs)
    if "f64" not in given and any(result.dtype == F64 for result in results):
        knobs = {**flags.knobs, ConvertPrecision.name: ",".join(filter(None, [given, "f64:f32"]))}
        yield Repair(flags._replace(knobs=knobs), lowers_precision=True)


def _example_sizes(flags: Flags) -> Iterator[Repair]:
    """First a batch of one alone, then every size."""
    inputs = flags.inputs or ()
    tried = [list(inputs)]
    for size in (None, *EXAMPLE_SIZES):
        sized = [_with_sizes(one, size) for one in inputs]
        if sized not in tried:
            tried.append(sized)
            changed = frozenset(Tensor.parse(new.name) for new in sized if new not in inputs)
            yield Repair(flags._replace(inputs=sized), example_sizes=changed)


def _with_sizes(one: InputRequest, example: int | None) -> InputRequest:
    if not one.shape:
        return one
    examples = [1, *[example] * (len(one.shape) - 1)]
    if example and len(examples) == IMAGE_RANK:
        examples[-1] = IMAGE_CHANNELS
    pairs = zip(one.shape, examples, strict=True)
    return one._replace(shape=tuple(n if isinstance(n, int) else new or n for n, new in pairs))
