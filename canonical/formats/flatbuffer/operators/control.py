"""Structured control flow."""

from __future__ import annotations

from canonical import ops
from canonical.formats.flatbuffer.registry import (
    EVERY_DTYPE,
    writes,
)
from canonical.formats.flatbuffer.writer import Writer
from canonical.ir import (
    Node,
)


@writes(ops.If, dtypes=EVERY_DTYPE)
def if_(w: Writer, node: Node) -> None:
    w.emit(
        "IF",
        node.inputs,
        node.outputs,
        then_subgraph_index=w.region(node["then"], "then"),
        else_subgraph_index=w.region(node["otherwise"], "else"),
    )


@writes(ops.While, dtypes=EVERY_DTYPE)
def while_(w: Writer, node: Node) -> None:
    """WHILE has nothing but state, so the body hands the invariants back as they came."""
    invariants = node.inputs[len(node.outputs) :]
    w.emit(
        "WHILE",
        node.inputs,
        [*node.outputs, *(w.scratch(x.dtype, x.shape) for x in invariants)],
        cond_subgraph_index=w.region(node["condition"], "condition"),
        body_subgraph_index=w.region(node["body"], "body", passed_on=len(invariants)),
    )
