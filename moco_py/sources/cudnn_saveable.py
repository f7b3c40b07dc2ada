"""tf.contrib.cudnn_rnn saves a layer's buffer as plain weights, which its Saver packs again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

RESTORE_OPS = ("Restore", "RestoreSlice", "RestoreV2")


def packs_cudnn_params(write: Any, nodes: Mapping[str, Any]) -> bool:
    value = nodes.get(write.input[1].partition(":")[0])
    return value is not None and value.op.startswith("CudnnRNNCanonicalToParams")


def restore_in_parts(graph_def: Any, nodes: dict[str, Any], variable: Any, write: Any) -> None:
    """Makes a variable of each stored weight, which `write` restores.

    What the Saver would have packed from them takes the place of `variable`.
    """

    def add(name: str, op: str, *inputs: str) -> Any:
        nodes[name] = graph_def.node.add(name=name, op=op, input=inputs)
        return nodes[name]

    packed = write.input[1]
    restores: list[Any] = []
    pending, seen = [packed.partition(":")[0]], set()
    while pending:
        if (name := pending.pop()) in seen or name not in nodes:
            continue
        seen.add(name)
        for position, tensor in enumerate(nodes[name].input):
            source = tensor.partition(":")[0]
            if source not in nodes or nodes[source].op not in RESTORE_OPS:
                pending.append(source)
                continue
            part = add(f"{variable.name}/cudnn_part_{len(restores)}", "VariableV2")
            part.attr["dtype"].type = variable.attr["dtype"].type
            part.attr["shape"].shape.unknown_rank = True
            nodes[name].input[position] = part.name
            restores.append(add(f"{part.name}/restore", "Assign", part.name, tensor))
    _replace(variable, "Identity", [packed])
    _replace(write, "NoOp", [f"^{restore.name}" for restore in restores])


def _replace(node: Any, op: str, inputs: list[str]) -> None:
    node.op, node.input[:] = op, inputs
    node.ClearField("attr")
