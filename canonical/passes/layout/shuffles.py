"""Recognizes the rearrangements that are spelled with reshapes and transposes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.analysis.axes import swap_last_axes
from canonical.builder import Builder
from canonical.ir import Dim, Node, Value
from canonical.ir.axes import Axes, inverse, non_unit_axes, pick
from canonical.ir.dims import product
from canonical.ir.types import I32, static_shape
from canonical.rewrite import Pass, Phase

FuseDepthToSpace = Pass(
    "FuseDepthToSpace",
    "Turns the reshapes and transpose of a pixel shuffle into DepthToSpace or SpaceToDepth.",
    phases=[Phase.RECOGNIZE, Phase.FOLD],
)
FuseChannelShuffle = Pass(
    "FuseChannelShuffle",
    "Turns the reshapes and transpose of a channel shuffle into one Gather.",
    phases=[Phase.RESTRUCTURE],
    default=lambda target: target.has_fast_channel_gather,
)
FuseSpaceBatch = Pass(
    "FuseSpaceBatch",
    "Recognizes a SpaceToBatch or BatchToSpace that is built from SpaceToDepth or DepthToSpace.",
    phases=[Phase.RECOGNIZE],
    default=False,
)

SWAP_BATCH_AND_CHANNELS = (3, 1, 2, 0)


def _element_order(shape: Sequence[Dim], perm: Sequence[int]) -> tuple[list[Dim], Axes]:
    """A transpose without unit axes, and with the axes that travel together merged.

    Two transposes move the elements alike if, and only if, these are equal.
    """
    places = {axis: place for place, axis in enumerate(non_unit_axes(shape))}
    runs: list[list[int]] = []
    for axis in filter(places.__contains__, perm):
        if runs and places[axis] == places[runs[-1][-1]] + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return [product(pick(shape, run)) for run in runs], inverse([run[0] for run in runs])


def _shuffled(reshape: Node) -> tuple[Value, Node] | None:
    """x and the transpose, in reshape(transpose(reshape(x)))."""
    transpose = reshape.inputs[0].produced_only_for_me(ops.Transpose)
    split = transpose and transpose.inputs[0].produced_only_for_me(ops.Reshape)
    return (split.inputs[0], transpose) if transpose and split else None


@FuseDepthToSpace.rule(ops.Reshape)
def fuse_depth_to_space(b: Builder, node: Node) -> Value | None:
    """
    Before: reshape(transpose(reshape(x)))
    After:  depth_to_space(x), or space_to_depth(x)

    The three ops put every element where the one op would.
    """
    if node.output.rank != 4 or not (found := _shuffled(node)) or found[0].rank != 4:
        return None
    x, transpose = found
    depths = static_shape([x.shape[3], node.output.shape[3]])
    if not depths or 0 in depths:
        return None
    block = round((max(depths) / min(depths)) ** 0.5)
    if block == 1 or min(depths) * block * block != max(depths):
        return None
    order = _element_order(transpose.inputs[0].shape, transpose["perm"])

    def matches(split: list[Dim], perm: list[int], merged: list[Dim]) -> bool:
        return tuple(merged) == node.output.shape and _element_order(split, perm) == order

    if depths[0] < depths[1]:
        alike = matches(*ops.SpaceToDepth.shuffle(x.shape, block))
        return b.emit(ops.SpaceToDepth, x, block=block) if alike else None
    for depth_first in (False, True):
        if matches(*ops.DepthToSpace.shuffle(x.shape, block, depth_first)):
            return b.emit(ops.DepthToSpace, x, block=block, depth_first=depth_first)
    return None


@FuseChannelShuffle.rule(ops.Reshape)
def fuse_channel_shuffle(b: Builder, node: Node) -> Value | None:
    """
    Before: reshape(transpose(reshape(x, […, groups, n])))
    After:  gather(x, order, axis=−1)

    The transpose swaps the last two axes, and the result has the shape of x, as in ShuffleNet.
    """
    if not (found := _shuffled(node)) or found[0].shape != node.output.shape:
        return None
    x, transpose = found
    groups_and_size = static_shape(transpose.inputs[0].shape[-2:])
    if transpose["perm"] != swap_last_axes(transpose.output.rank) or not groups_and_size:
        return None
    if x.shape[-1:] != (product(groups_and_size),):
        return None
    order = np.arange(math.prod(groups_and_size), dtype=I32).reshape(groups_and_size).T.ravel()
    return b.gather(x, b.const(order), -1)


def _before_swap(x: Value) -> Value | None:
    swap = x.produced_only_for_me(ops.Transpose)
    return swap.inputs[0] if swap and swap["perm"] == SWAP_BATCH_AND_CHANNELS else None


@FuseSpaceBatch.rule(ops.Transpose)
def fuse_space_to_batch(b: Builder, node: Node) -> Value | None:
    """
    Before: transpose(space_to_depth(pad(transpose(x))))
    After:  space_to_batch(x)

    Both transposes swap the batch with the channels, and the pad adds zeros on the spatial axes.
    """
    blocks = node.inputs[0].produced_only_for_me(ops.SpaceToDepth)
    if not blocks or node["perm"] != SWAP_BATCH_AND_CHANNELS:
        return None
    y, before, after = blocks.inputs[0], (0,) * 4, (0,) * 4
    if (pad := y.produced_only_for_me(ops.Pad)) and len(pad.inputs) == 1:
        y, before, after = pad.inputs[0], pad["before"], pad["after"]
    pads_batch_or_channels = any((before[0], after[0], before[3], after[3]))
    if not (x := _before_swap(y)) or pads_batch_or_channels:
        return None
    amounts = {"before": before[1:3], "after": after[1:3]}
    return b.emit(ops.SpaceToBatch, x, blocks=(blocks["block"],) * 2, **amounts)


@FuseSpaceBatch.rule(ops.Transpose)
def fuse_batch_to_space(b: Builder, node: Node) -> Value | None:
    """
    Before: transpose(slice(depth_to_space(transpose(x))))
    After:  batch_to_space(x)

    Both transposes swap the batch with the channels, and the slice crops the spatial axes.
    """
    if node["perm"] != SWAP_BATCH_AND_CHANNELS:
        return None
    y, crops = node.inputs[0], [(0, 0)] * 4
    if crop := y.produced_only_for_me(ops.Slice):
        y, sizes = crop.inputs[0], crop.inputs[0].static_shape
        if sizes is None or crop.has_runtime_sizes or set(crop["steps"]) != {1}:
            return None
        cuts = zip(sizes, map(slice, crop["starts"], crop["stops"]), strict=True)
        crops = [(range(size)[cut].start, size - range(size)[cut].stop) for size, cut in cuts]
    blocks = y.produced_only_for_me(ops.DepthToSpace)
    if not blocks or blocks["depth_first"] or any(crops[0] + crops[3]):
        return None
    x = _before_swap(blocks.inputs[0])
    before, after = zip(*crops[1:3], strict=True)
    amounts = {"before": before, "after": after}
    return x and b.emit(ops.BatchToSpace, x, blocks=(blocks["block"],) * 2, **amounts)
