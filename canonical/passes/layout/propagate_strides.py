"""Moves a stride up, so that earlier layers skip the pixels that nothing reads."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Node, Trait, Value
from canonical.ir.axes import non_unit_axes
from canonical.ops.windows import Steps, is_unpadded, same_padding
from canonical.rewrite import Pass, Phase, Rewriter

# How many elementwise ops a stride may be lifted through.
MAX_LIFTED = 6

PropagateStrides = Pass(
    "PropagateStrides",
    "Moves the stride of 1×1 convolutions into earlier layers, which then compute fewer pixels.",
    phases=[Phase.RESTRUCTURE],
)


@PropagateStrides.rule(ops.Conv, ops.MaxPool)
def propagate_strides(b: Rewriter, node: Node) -> dict[Value, Value] | None:
    """
    Before: conv(f(conv(x), y), strides=s)
    After:  conv(f(conv(x, strides=s), y[:, ::s, ::s]))

    f is elementwise, and all its readers are unpadded 1×1 windows with the same stride. For TFLite
    and Circle, the earlier filter gains a last row and column of zeros if that saves a PAD.
    """
    x, strides = node.inputs[0], _subsampling(node)
    if strides is None or next(iter(x.users)) is not node:
        return None
    if any(user.inputs[0] is not x or _subsampling(user) != strides for user in x.users):
        return None
    if any(count > 1 for count in x.users.values()) or not _reaches_conv(x, 0):
        return None
    sparse, ones = _subsampled(b, x, strides, 0), (1,) * len(strides)
    return {
        user.output: b.like(user, sparse, strides=ones) if user.op is ops.Conv else sparse
        for user in x.users
    }


def _subsampling(node: Node) -> Steps | None:
    """The strides of a window op that reads single pixels and skips others."""
    if node.op not in (ops.Conv, ops.MaxPool) or max(node["strides"]) == 1:
        return None
    window = node.inputs[1].shape[:-2] if node.op is ops.Conv else node["window"]
    is_pointwise = set(window) == {1} and is_unpadded(node["padding"])
    return node["strides"] if is_pointwise else None


def _takes_stride(x: Value) -> bool:
    conv = x.produced_by(ops.Conv)
    return conv is not None and conv["padding"] != "same" and set(conv["dilations"]) == {1}


def _spatial_operands(x: Value, depth: int) -> list[Value]:
    """The operands with pixels of the elementwise op that makes x; none if it blocks a stride."""
    node = x.node
    if node is None or depth == MAX_LIFTED or Trait.ELEMENTWISE not in node.op.traits:
        return []
    if Trait.KEEPS_CONSTANTS in node.op.traits:
        return []
    pixels = slice(1 - x.rank, -1)
    spatial = [y for y in dict.fromkeys(node.inputs) if non_unit_axes(y.shape[pixels])]
    return spatial if all(y.shape == x.shape and y.dtype.kind == "f" for y in spatial) else []


def _reaches_conv(x: Value, depth: int) -> bool:
    if depth and len(x.users) > 1:
        return False
    return _takes_stride(x) or any(_reaches_conv(y, depth + 1) for y in _spatial_operands(x, depth))


def _subsampled(b: Rewriter, x: Value, strides: Steps, depth: int) -> Value:
    node = x.node
    if node is None or not _reaches_conv(x, depth):
        ones, padding = (1,) * len(strides), ((0, 0),) * len(strides)
        return b.emit(ops.MaxPool, x, window=ones, strides=strides, padding=padding)
    if node.op is ops.Conv:
        strides = tuple(m * n for m, n in zip(node["strides"], strides, strict=True))
        widened = None if b.target.has_explicit_padding else _widened(b, node, strides)
        return widened or b.like(node, strides=strides)
    sparse = {y: _subsampled(b, y, strides, depth + 1) for y in _spatial_operands(x, depth)}
    return b.like(node, *[sparse.get(y, y) for y in node.inputs])


def _widened(b: Builder, conv: Node, strides: Steps) -> Value | None:
    """The convolution with these strides and one more tap, if only that makes its padding SAME."""
    x, weights, padding = conv.inputs[0], conv.inputs[1].data, conv["padding"]
    if weights is None or len(conv.inputs[1].users) > 1 or min(weights.shape[:-2]) < 3:
        return None
    sizes, window = x.shape[1:-1], weights.shape[:-2]
    if conv.output.shape[1:-1] != sizes or same_padding(sizes, window, strides) == padding:
        return None
    if same_padding(sizes, tuple(n + 1 for n in window), strides) != padding:
        return None
    one_more_tap = [(0, 1)] * len(window) + [(0, 0), (0, 0)]
    return b.like(conv, x, np.pad(weights, one_more_tap), strides=strides)
