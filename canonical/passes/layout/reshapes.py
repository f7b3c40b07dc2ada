"""Merges reshapes, and moves those that remain out of the way of fusions."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.axes import (
    RESHAPES,
    keeps_order,
    moves_only_unit_axes,
    regrouped_axes,
    regrouped_constant,
    reshape_like,
    source_axes,
)
from canonical.analysis.neighbours import feeds_window, follows_weights, is_reshaped_soon
from canonical.builder import Builder
from canonical.ir import Node, Size, Trait, Value
from canonical.ir.axes import non_unit_axes
from canonical.rewrite import EVERY_PHASE, Pass, Phase, only_with

# Mobile runtimes broadcast slowly beyond this rank, or not at all.
HIGHEST_CHEAP_RANK = 4

MergeReshapes = Pass(
    "MergeReshapes",
    "Keeps only the last reshape of a chain.",
    phases=EVERY_PHASE,
    aliases=("ResolveDuplicateReshape",),
)
SinkReshape = Pass(
    "SinkReshape",
    "Moves a reshape aside, so that a layer can fuse with its padding, bias or activation.",
    phases=[Phase.FOLD, Phase.RESTRUCTURE],
)
MoveReshapeAcrossReduce = Pass(
    "MoveReshapeAcrossReduce",
    "Lets a reduction keep or drop its axes itself, without a reshape.",
    phases=[Phase.RECOGNIZE, Phase.FOLD],
    aliases=("SqueezeReduceNode",),
)
ReplaceTransposeByReshape = Pass(
    "ReplaceTransposeByReshape",
    "Replaces a transpose that moves only axes of size 1 by a reshape.",
    phases=[Phase.FOLD, Phase.RESTRUCTURE],
)


@MergeReshapes.rule(*RESHAPES)
def merge_reshapes(b: Builder, node: Node) -> Value | None:
    """
    Before: reshape(reshape(x))
    After:  reshape(x), or x itself

    Squeeze and Unsqueeze count as reshapes.
    """
    if not (inner := node.inputs[0].produced_by(*RESHAPES)):
        return None
    (x,) = inner.inputs
    y = reshape_like(b, x, node)
    # With several unknown sizes, a Squeeze and an Unsqueeze may be the shortest spelling.
    is_one_op = y and y.node and y.node.inputs[:1] == [x]
    return y if y is x or is_one_op else None


@MergeReshapes.rule(*RESHAPES)
def merge_reshape_into_fill(b: Builder, node: Node) -> Value | None:
    """
    Before: reshape(broadcast(s))
    After:  broadcast(s)

    s is a scalar, and the reshape brings no new unknown size.
    """
    fill = node.inputs[0].produced_only_for_me(ops.Broadcast)
    if not fill or fill.inputs[0].rank:
        return None
    sizes = dict(zip(fill.output.shape, fill["shape"], strict=True))
    shape = [dim if isinstance(dim, int) else sizes.get(dim) for dim in node.output.shape]
    return None if None in shape else b.like(fill, shape=shape)


@MergeReshapes.rule(ops.Gather)
def replace_gather_by_reshape(b: Builder, node: Node) -> Value | None:
    """
    Before: gather(x, 0)
    After:  reshape(x)

    The axis has size 1.
    """
    x, positions = node.inputs
    if x.shape[node["axis"]] == 1 and positions.scalar == 0 and not non_unit_axes(positions.shape):
        return b.reshape_to(x, node.output.shape)
    return None


@MergeReshapes.rule(ops.Reshape)
def merge_reshapes_around_transpose(b: Builder, node: Node) -> Value | None:
    """
    Before: reshape(transpose(squeeze(x)))
    After:  reshape(transpose(x))

    An Unsqueeze in place of the Squeeze is removed in the same way.
    """
    transpose = node.inputs[0].produced_only_for_me(ops.Transpose)
    inner = transpose and transpose.inputs[0].produced_only_for_me(*RESHAPES)
    if not transpose or not inner or not moves_only_unit_axes(inner):
        return None
    (x,) = inner.inputs
    if x.rank > max(inner.output.rank, HIGHEST_CHEAP_RANK):
        return None
    sources = source_axes(inner)
    moved = iter([sources[axis] for axis in transpose["perm"] if axis in sources])
    perm = [axis if dim == 1 else next(moved) for axis, dim in enumerate(x.shape)]
    return reshape_like(b, b.transpose(x, perm), node)


@SinkReshape.rule(Trait.ELEMENTWISE)
@only_with(*RESHAPES)
def sink_reshape_below_elementwise(b: Builder, node: Node) -> Value | None:
    """
    Before: f(reshape(x), c)
    After:  reshape(f(x, reshape(c)))

    f is elementwise, and can then fuse with the layer that makes x, or the reshape can merge with
    another. f may have several reshaped inputs, all of one shape.
    """
    varying = [x for x in node.inputs if x.data is None]
    reshapes = [reshape for x in varying if (reshape := x.produced_by(*RESHAPES))]
    if not reshapes or len(reshapes) < len(varying) or node.output.contents is not None:
        return None
    old, new = node.output.shape, reshapes[0].inputs[0].shape
    if any((reshape.output.shape, reshape.inputs[0].shape) != (old, new) for reshape in reshapes):
        return None
    freed = {x for x in varying if len(x.users) == 1}
    if not freed or len(new) > max(len(old), HIGHEST_CHEAP_RANK):
        return None
    merges = len(freed) > 1 or is_reshaped_soon(node.output)
    if not merges and not any(map(follows_weights, freed)):
        return None
    inputs = []
    for x in node.inputs:
        reshape = x.produced_by(*RESHAPES)
        moved = reshape.inputs[0] if reshape else regrouped_constant(b, x, old, new)
        if moved is None:
            return None
        # A constant that varies over pixels fuses with no filter, but may with what follows.
        spreads = len(non_unit_axes(moved.shape)) > len(non_unit_axes(x.shape))
        if spreads and not reshape and not merges:
            return None
        inputs.append(moved)
    return b.like(reshapes[0], b.like(node, *inputs))


@SinkReshape.rule(*RESHAPES)
def bring_pad_to_window(b: Builder, node: Node) -> Value | None:
    """
    Before: conv(unsqueeze(pad(x)))
    After:  conv(pad(unsqueeze(x)))

    FusePad can then absorb the pad. An average pool may stand for the convolution.
    """
    pad = node.inputs[0].produced_only_for_me(ops.Pad)
    if not pad or not moves_only_unit_axes(node) or not feeds_window(node.output):
        return None
    x, dims = pad.inputs[0], list(node.output.shape)
    before: list[Size] = [0] * len(dims)
    after = list(before)
    for new, old in source_axes(node).items():
        dims[new] = x.shape[old]
        before[new], after[new] = pad["before"][old], pad["after"][old]
    y = None if 0 in x.shape else b.reshape_to(x, dims)
    return y and b.like(pad, y, before=before, after=after)


@MoveReshapeAcrossReduce.rule(*RESHAPES)
def fuse_reshape_into_reduction(b: Builder, node: Node) -> Value | None:
    """
    Before: reshape(reduce(x))
    After:  reduce(x), with the other value of keep_dims

    The reshape only restores or drops the reduced axes.
    """
    reduction = node.inputs[0].node
    if not reduction or Trait.REDUCES not in reduction.op.traits or not reduction.output.only_user:
        return None
    y = b.like(reduction, keep_dims=not reduction["keep_dims"])
    return y if y.shape == node.output.shape else None


@MoveReshapeAcrossReduce.rule(Trait.REDUCES)
def sink_reshape_below_reduction(b: Builder, node: Node) -> Value | None:
    """
    Before: reduce(unsqueeze(x))
    After:  unsqueeze(reduce(x))

    Any other reshape is removed if the reduction can give the same result without it.
    """
    if not (reshape := node.inputs[0].produced_only_for_me(*RESHAPES)):
        return None
    (x,) = reshape.inputs
    if not (axes := regrouped_axes(node["axes"], reshape.output.shape, x.shape)):
        return None
    for keep_dims in (True, False):
        y = b.like(node, x, axes=axes, keep_dims=keep_dims)
        if y.shape == node.output.shape:
            return y
    inserts = moves_only_unit_axes(reshape) and x.rank < reshape.output.rank
    return b.reshape_to(b.like(node, x, axes=axes), node.output.shape) if inserts else None


@ReplaceTransposeByReshape.rule(ops.Transpose)
def replace_transpose_by_reshape(b: Builder, node: Node) -> Value | None:
    """
    Before: transpose(x)
    After:  reshape(x)

    The axes whose size is not 1 keep their order.
    """
    shape = node.output.shape
    return b.reshape_to(node.inputs[0], shape) if keeps_order(node["perm"], shape) else None
