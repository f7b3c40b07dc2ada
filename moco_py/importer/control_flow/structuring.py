"""Turns TF1's dataflow control flow into If, Case and While."""

from __future__ import annotations

from canonical.errors import InvalidGraphError, UnsupportedError
from moco_py.importer.specs import Body, NodeSpec

# How many inputs each takes; None for any number.
_DATAFLOW_OPS = {
    "Switch": 2,
    "_SwitchN": 2,
    "Merge": None,
    "Enter": 1,
    "Exit": 1,
    "NextIteration": 1,
    "LoopCond": 1,
}
_ARRAY_WRITES = {
    f"TensorArray{verb}{version}"
    for verb in ("Write", "Scatter", "Split", "Unpack")
    for version in ("", "V2", "V3")
}
_NOTABLE = {*_DATAFLOW_OPS, *(f"Ref{op}" for op in _DATAFLOW_OPS), *_ARRAY_WRITES}


def structured(body: Body) -> Body:
    notable = [spec for spec in body.nodes.values() if spec.op in _NOTABLE]
    if writes := [spec for spec in notable if spec.op in _ARRAY_WRITES]:
        _refuse_hidden_writes(body, writes)
    if len(writes) == len(notable):
        return body
    # Imported here to keep start-up short: few graphs have these ops.
    from moco_py.importer.control_flow.branches import with_branches
    from moco_py.importer.control_flow.loops import with_loops

    for spec in notable:
        spec.op = spec.op.removeprefix("Ref")
        if (count := _DATAFLOW_OPS.get(spec.op)) not in (None, len(spec.inputs)):
            message = f"{spec} takes {count} inputs, not {len(spec.inputs)}"
            raise InvalidGraphError(message, hint="export the model again")
    return with_branches(with_loops(body), {})


def _refuse_hidden_writes(body: Body, writes: list[NodeSpec]) -> None:
    """We follow an array along its flow, so we would miss a write that only a control edge asks."""
    flows = {tensor.node for spec in body.nodes.values() for tensor in spec.inputs}
    flows.update(tensor.node for tensor in body.outputs)
    for spec in writes:
        if spec.name not in flows:
            raise UnsupportedError(
                f"{spec} changes an array through a control edge alone",
                hint="go on with the array that the write returns, and export the model again",
            )
