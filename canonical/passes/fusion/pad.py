"""Moves explicit padding into the attributes of a window op."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.axes import behind_unit_axis
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ops.windows import Amounts, same_padding
from canonical.rewrite import Pass, Phase, Rewriter, only_with

FusePad = Pass(
    "FusePad",
    "Moves zero padding into the convolution or pool that reads it.",
    phases=[Phase.FOLD],
)
FusePadIntoTransposedConv = Pass(
    "FusePadIntoTransposedConv",
    "Turns zero padding before a transposed convolution into smaller crops.",
    phases=[Phase.FOLD],
)


def _unpadded(b: Builder, x: Value) -> tuple[Value, Amounts] | None:
    """x before known amounts of zeros were put around its spatial axes alone."""
    padded, unit_axis = behind_unit_axis(x)
    pad = padded.produced_by(ops.Pad)
    if pad is None or len(pad.inputs) > 1 or pad.has_runtime_sizes:
        return None
    source, amounts = pad.inputs[0], list(zip(pad["before"], pad["after"], strict=True))
    if amounts[0] != (0, 0) or amounts[-1] != (0, 0) or 0 in source.shape:
        return None
    if unit_axis is not None:
        source = b.unsqueeze(source, [unit_axis])
        amounts.insert(unit_axis, (0, 0))
    return source, tuple(amounts[1:-1])


def _summed(first: Amounts, second: Amounts) -> Amounts:
    return tuple([(a + c, b + d) for (a, b), (c, d) in zip(first, second, strict=True)])


@FusePad.rule(ops.Conv)
@only_with(ops.Pad)
def fuse_pad_into_conv(b: Builder, conv: Node) -> Value | None:
    """
    Before: conv(pad(x))
    After:  conv(x), with more padding

    The pad adds zeros, on the spatial axes only.
    """
    if conv["padding"] == "same" or not (found := _unpadded(b, conv.inputs[0])):
        return None
    x, amounts = found
    return b.like(conv, x, padding=_summed(conv["padding"], amounts))


@FusePad.rule(ops.AvgPool, ops.MaxPool)
def fuse_pad_into_pool(b: Rewriter, pool: Node) -> Value | None:
    """
    Before: pool(pad(x))
    After:  pool(x), with more padding

    Every window still overlaps x. An average must count the new padding, so it may have none of its
    own that it does not count. A max pool ignores its padding, so x must come from a ReLU.
    """
    if pool["padding"] == "same" or not (found := _unpadded(b, pool.inputs[0])):
        return None
    x, amounts = found
    padding = _summed(pool["padding"], amounts)
    if any(max(pair) >= size for pair, size in zip(padding, pool["window"], strict=True)):
        return None
    if pool.op is ops.AvgPool:
        is_counted = pool["counts_padding"] or padding == amounts
        return b.like(pool, x, padding=padding, counts_padding=True) if is_counted else None
    # A target without explicit padding would need a Pad again, with −∞, which is slower than 0.
    is_same = padding == same_padding(x.shape[1:-1], pool["window"], pool["strides"])
    if not b.target.has_explicit_padding and not is_same:
        return None
    clamp = x.produced_by(ops.Clamp)
    is_rectified = x.produced_by(ops.Relu) or (clamp and clamp["low"] >= 0)
    return b.like(pool, x, padding=padding) if is_rectified else None


@FusePadIntoTransposedConv.rule(ops.ConvTranspose)
def fuse_pad_into_transposed_conv(b: Builder, conv: Node) -> Value | None:
    """
    Before: conv_transpose(pad(x, p), crops)
    After:  conv_transpose(x, crops − stride·p)

    The new crops are not negative.
    """
    if not (found := _unpadded(b, conv.inputs[0])):
        return None
    x, amounts = found
    by_axis = zip(amounts, conv["strides"], strict=True)
    changes = tuple((-low * stride, -high * stride) for (low, high), stride in by_axis)
    crops = _summed(conv["crops"], changes)
    return b.like(conv, x, crops=crops) if min(map(min, crops)) >= 0 else None
