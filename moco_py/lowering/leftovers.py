"""Says which TF nodes could not be converted, why, and what to do next."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from canonical.errors import UnsupportedError, aligned_rows
from canonical.ir import Graph, Value
from moco_py.importer.detection import value_for_inference
from moco_py.importer.variables.side_effects import VARIABLE_OPS
from moco_py.importer.variables.writes import REFUSED
from moco_py.lowering.tf_op import TFOp
from moco_py.reader import dtypes
from moco_py.reader.registry import signature_of

NOT_FROZEN = "freeze the graph first, or give moco the SavedModel folder or the checkpoint"
NO_STABLEHLO = (
    "export with jax2tf.convert(f, native_serialization=False), in JAX 0.4.35 or older; "
    "for a Keras model, give moco the .keras file"
)
NO_VALUE = "the graph is not frozen; give moco its SavedModel, or a checkpoint with the variable"
MAX_HINTS = 3


class Leftover(NamedTuple):
    op: str
    name: str
    reason: str
    hint: str | None = None
    # Whether TensorFlow would reject it too, as when shapes clash.
    is_invalid: bool = False


class LeftoversError(UnsupportedError):
    def __init__(
        self, message: str, *, hint: str | None = None, leftovers: Sequence[Leftover] = ()
    ) -> None:
        super().__init__(message, hint=hint)
        self.leftovers = leftovers


def missing_canonicalizer(op: TFOp) -> Leftover:
    if op.type == REFUSED:
        attrs = op.node.attrs
        return Leftover(attrs["op"], op.name.rpartition(":")[0], attrs["reason"], attrs["hint"])
    if op.type in VARIABLE_OPS:
        return Leftover(op.type, op.name, "is a variable without a value", NO_VALUE)
    if op.type in ("Placeholder", "PlaceholderV2"):
        hint = f"add it to --inputs, or give its value with --fix={op.name}=VALUE"
        return Leftover(op.type, op.name, "is neither an input nor fixed", hint)
    if op.type == "XlaCallModule":
        return Leftover(op.type, op.name, "holds a StableHLO program, not TF ops", NO_STABLEHLO)
    if signature_of(op.type) is None:
        hint = "to keep it in the file, write a --plugin, or describe it for --customop"
        return Leftover(op.type, op.name, "is not a TensorFlow op that we know", hint)
    return Leftover(op.type, op.name, "has no canonicalizer")


def unusable_input(tensor: str, value: Value) -> Leftover | None:
    name, kind = tensor.removesuffix(":0"), dtypes.spoken(value.dtype)
    if kind == "resource":
        return Leftover(
            "Placeholder", name, "is a variable, so the graph is not frozen", NOT_FROZEN
        )
    if value.dtype.names:
        return Leftover("Placeholder", name, f"is an input of type {kind}")
    if not value.ranked:
        hint = f"give the sizes, as in --inputs='{tensor}[1,?,3]'; [] is a scalar"
        if (setting := value_for_inference(name, value.dtype)) is not None:
            hint = f"if it only serves training, add --fix={name}={json.dumps(setting)}"
        return Leftover("Placeholder", name, "is an input of unknown rank", hint)
    return None


def report(leftovers: Sequence[Leftover], source: Graph) -> LeftoversError:
    count, them = ("1 op", "it") if len(leftovers) == 1 else (f"{len(leftovers)} ops", "them")
    outputs = list(source.ends().outputs)
    goal = f"'{outputs[0]}'" if len(outputs) == 1 else "the outputs"
    rows = aligned_rows([(left.op, f"'{left.name}'", left.reason) for left in leftovers])
    message = f"{count} on the way to {goal} cannot be converted\n{rows}"
    cut_it_off = f"cut {them} off with --inputs or --outputs; `moco inspect` finds where"
    hint = "\nhint: ".join(hints_of(leftovers)) or cut_it_off
    return LeftoversError(message, hint=hint, leftovers=leftovers)


def hints_of(leftovers: Sequence[Leftover]) -> list[str]:
    return list(dict.fromkeys(left.hint for left in leftovers if left.hint))[:MAX_HINTS]
