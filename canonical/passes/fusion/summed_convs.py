"""Makes one convolution of two whose results are added."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.cancellation import can_move_shift
from canonical.analysis.constants import fitted
from canonical.analysis.layers import is_pointwise
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.rewrite import Pass, Phase, only_with

# In ONNX Runtime and LiteRT, the concat costs no more than the sum that it replaces.
MergeSummedConvs = Pass(
    "MergeSummedConvs",
    "Turns the sum of two 1×1 convolutions into one convolution of their joined inputs.",
    phases=[Phase.RESTRUCTURE],
    default=lambda target: target.has_fast_concat,
)


@MergeSummedConvs.rule(ops.Add)
@only_with(ops.Conv)
def merge_summed_convs(b: Builder, add: Node) -> Value | None:
    """
    Before: conv(x, V) + conv(y, W)
    After:  conv(concat(x, y), concat(V, W))

    Both are 1×1 with stride 1, and the concat is no larger than the sum that it replaces. Residual
    blocks with a projection have this form.
    """
    first, second = (_pointwise_conv(term) for term in add.inputs)
    if first is None or second is None or first is second:
        return None
    filters = [data for conv in (first, second) if (data := conv.inputs[1].data) is not None]
    if first.output.shape != second.output.shape:
        return None
    if sum(data.shape[-2] for data in filters) > filters[0].shape[-1]:
        return None
    shifts = layers.bias_of(first), layers.bias_of(second)
    if not all(can_move_shift(own, 1, other, add.output) for own, other in (shifts, shifts[::-1])):
        return None
    bias = fitted(shifts[0] + shifts[1], add.output.dtype)
    if bias is None:
        return None
    joined = b.concat([first.inputs[0], second.inputs[0]], -1)
    biases = [b.const(bias)] if bias.ndim else []
    return b.conv(joined, b.const(np.concatenate(filters, -2)), *biases)


def _pointwise_conv(term: Value) -> Node | None:
    conv = term.produced_only_for_me(ops.Conv)
    if conv is None or not layers.is_float_layer(conv) or not layers.owns_weights(conv):
        return None
    return conv if is_pointwise(conv) else None
