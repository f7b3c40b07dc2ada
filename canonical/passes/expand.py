"""Takes ops apart on request. An exporter does so by itself for the ops that its target lacks."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.ir import OPS, Node, Value
from canonical.rewrite import Pass, Phase, Replacement, Rewriter, expand


def expand_composite(b: Builder, node: Node) -> Replacement:
    return expand(b, node)


def expansion(name: str, help: str, before: str, after: str) -> Pass:
    """A pass that expands each op which names it in `expanded_by`."""
    one = Pass(name, help, phases=[Phase.EXPAND], default=False, example=(before, after))
    one.rule(*(op for op in OPS.values() if op.expanded_by == name))(expand_composite)
    return one


ExpandActivations = expansion(
    "ExpandActivations",
    "Writes every activation but Relu, Sigmoid and Tanh as arithmetic.",
    before="softsign(x)",
    after="x/(1 + abs(x))",
)
ExpandSoftmax = expansion(
    "ExpandSoftmax",
    "Writes Softmax and LogSoftmax with Exp and reductions, after subtracting the maximum.",
    before="softmax(x)",
    after="e/sum(e), where e = exp(x − max(x))",
)
ExpandNorms = expansion(
    "ExpandNorms",
    "Writes the normalizations with reductions and arithmetic.",
    before="normalize(x)",
    after="(x − mean)/√(variance + ε)",
)
ExpandSpaceBatch = expansion(
    "ExpandSpaceBatch",
    "Writes SpaceToBatch and BatchToSpace with a pad or a crop, reshapes and a transpose.",
    before="space_to_batch(x)",
    after="reshape(transpose(reshape(pad(x))))",
)
ExpandScalarGather = Pass(
    "ExpandScalarGather",
    "Writes a Gather with a scalar index as a Gather with a vector, and a Squeeze.",
    phases=[Phase.EXPAND],
    default=False,
)
ExpandFakeQuant = Pass(
    "ExpandFakeQuant",
    "Writes a FakeQuant as float arithmetic.",
    phases=[Phase.EXPAND],
    default=False,
)
ExpandPadToConv = Pass(
    "ExpandPadToConv",
    "Writes the zero padding of an image as a depthwise convolution.",
    phases=[Phase.EXPAND],
    default=False,
)


@ExpandScalarGather.rule(ops.Gather)
def expand_scalar_gather(b: Builder, node: Node) -> Value | None:
    """
    Before: gather(x, i)
    After:  squeeze(gather(x, [i]))

    i is a scalar.
    """
    x, position = node.inputs
    if position.rank:
        return None
    return b.squeeze(b.like(node, x, b.unsqueeze(position, [0])), [node["axis"]])


@ExpandPadToConv.rule(ops.Pad)
def expand_pad_to_conv(b: Builder, pad: Node) -> Value | None:
    """
    Before: pad(x)
    After:  depthwise_conv(x, ones), with a 1×1 filter and that padding

    The pad puts zeros around the height and width of a float image.
    """
    x, *fill = pad.inputs
    if fill or x.rank != 4 or x.dtype.kind != "f" or pad.has_runtime_sizes:
        return None
    batch, *spatial, depth = zip(pad["before"], pad["after"], strict=True)
    channels = x.shape[-1]
    if any(batch + depth) or not isinstance(channels, int) or 0 in x.shape:
        return None
    ones = b.const(np.ones((1, 1, 1, channels), x.dtype))
    return b.conv(x, ones, padding=tuple(spatial), groups=channels)


@ExpandFakeQuant.rule(ops.FakeQuant)
def expand_fake_quant(b: Rewriter, node: Node) -> Replacement:
    """
    Before: FQ(x)
    After:  round(clamp((x − origin)/step) − z)·s
    """
    return expand(b, node)
