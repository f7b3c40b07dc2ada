"""Says which TF nodes could not be converted, why, and what to do next."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from canonical.errors import UnsupportedError, aligned_rows
from canonical.ir import Graph, Node, Value
from canonical.ir.graph import dependencies
from moco_py.importer.detection import value_for_inference
from moco_py.importer.variables.side_effects import VARIABLE_OPS
from moco_py.importer.variables.writes import REFUSED
from moco_py.lowering.tf_op import TFOp
from moco_py.reader import dtypes
from moco_py.reader.registry import signature_of

NOT_FROZEN = "freeze the graph first, or give moco the SavedModel folder or the checkpoint"
NO_VALUE = "the graph is not frozen; give moco its SavedModel, or a checkpoint with the variable"
# A longer list is too much to type, so it is not suggested.
MAX_TENSORS_IN_A_CUT = 6


class Leftover(NamedTuple):
    op: str
    name: str
    reason: str
    hint: str | None = None


class Cut(NamedTuple):
    """Tensors at which to start, or else to stop, so that no leftover is on the way."""

    flag: str
    tensors: list[str]


def missing_canonicalizer(op: TFOp) -> Leftover:
    if op.type == REFUSED:
        attrs = op.node.attrs
        return Leftover(attrs["op"], op.name.rpartition(":")[0], attrs["reason"], attrs["hint"])
    if op.type in VARIABLE_OPS:
        return Leftover(op.type, op.name, "is a variable without a value", NO_VALUE)
    if op.type in ("Placeholder", "PlaceholderV2"):
        hint = f"add it to --inputs, or give its value with --fix={op.name}=VALUE"
        return Leftover(op.type, op.name, "is neither an input nor fixed", hint)
    if signature_of(op.type) is None:
        hint = "write a --plugin, describe it for --customop, or cut it off with --outputs"
        return Leftover(op.type, op.name, "is not a TensorFlow op that we know", hint)
    if any(value.dtype == dtypes.STRING for value in op.node.inputs):
        return Leftover(op.type, op.name, "reads a string")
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


def report(leftovers: Sequence[Leftover], source: Graph) -> UnsupportedError:
    count = "1 op" if len(leftovers) == 1 else f"{len(leftovers)} ops"
    outputs = list(source.ends().outputs)
    goal = f"'{outputs[0]}'" if len(outputs) == 1 else "the outputs"
    rows = aligned_rows([(left.op, f"'{left.name}'", left.reason) for left in leftovers])
    hints = dict.fromkeys(left.hint for left in leftovers if left.hint)
    hint = "\nhint: ".join(list(hints)[:3]) or _cut_hint(leftovers, source)
    return UnsupportedError(f"{count} on the way to {goal} cannot be converted\n{rows}", hint=hint)


def find_cut(leftovers: Sequence[Leftover], source: Graph) -> Cut | None:
    """The cut that keeps the larger part of the graph."""
    names = {left.name for left in leftovers}
    faulty = [node for node in source.nodes if node.name in names]
    before = set(dependencies([operand for node in faulty for operand in node.operands]))
    after: set[Node] = set(faulty)
    for node in source.nodes:
        if any(operand.node in after for operand in node.operands):
            after.add(node)

    def crossings(senders: set[Node], receivers: set[Node]) -> list[str]:
        values = (x for node in source.nodes if node in receivers for x in node.operands)
        return list({_tensor_name(x): None for x in values if x.node in senders and _is_data(x)})

    head, tail = before - after, after - before - set(faulty)
    if len(tail) - len(source.outputs) >= len(head):
        cut = Cut("inputs", crossings(after - tail, tail))
    else:
        cut = Cut("outputs", crossings(head, after))
        if set(cut.tensors) <= set(source.input_names):  # Nothing of the model would be left.
            return None
    return cut if 0 < len(cut.tensors) <= MAX_TENSORS_IN_A_CUT else None


def _is_data(value: Value) -> bool:
    return value.node is not None and value.node.op.name != "tf.Const"


def _tensor_name(value: Value) -> str:
    assert value.node is not None
    return f"{value.node.name}:{value.node.outputs.index(value)}"


def _cut_hint(leftovers: Sequence[Leftover], source: Graph) -> str:
    cut = find_cut(leftovers, source)
    them = "it" if len(leftovers) == 1 else "them"
    if cut is None:
        return f"cut {them} off with --inputs or --outputs; `moco ops` lists what converts"
    if cut.flag == "outputs":
        return f"stop before {them} with --outputs='{','.join(cut.tensors)}'"
    inputs = ",".join(f"{tensor}[SIZES]" for tensor in cut.tensors)
    return f"start after {them} with --inputs='{inputs}'"
