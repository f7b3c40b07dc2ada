"""Moves a ReLU down to where it has fewer elements, or where one does the work of several."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.rewrite import Pass, Phase

# It is off for runtimes that apply a ReLU for free inside the convolution before it.
SinkRelu = Pass(
    "SinkRelu",
    "Moves a ReLU after a max pool, and the ReLUs of a concat's inputs after the concat.",
    phases=[Phase.RESTRUCTURE],
    default=lambda target: not target.fuses_activations,
)


@SinkRelu.rule(ops.MaxPool, ops.Concat)
def sink_relu(b: Builder, node: Node) -> Value | None:
    """
    Before: max_pool(relu(x)), or concat(relu(x), relu(y))
    After:  relu(max_pool(x)), or relu(concat(x, y))

    Every input comes from the same kind of activation, which may also be a Relu6.
    """
    relus: list[Node] = []
    for x in node.inputs:
        relu = x.produced_only_for_me(ops.Relu, ops.Clamp)
        if relu is None or (relus and (relu.op, relu.attrs) != (relus[0].op, relus[0].attrs)):
            return None
        relus.append(relu)
    return b.like(relus[0], b.like(node, *[relu.inputs[0] for relu in relus]))
