"""Ops that rearrange, join, repeat or pad."""

from __future__ import annotations

import functools
import operator

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import OpKind, Size, Value
from canonical.ir.types import normalize_axis
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp


@canonicalizer("Reshape", aliases=["ResolveReshapeWildcardDim"])
def reshape(b: Builder, op: TFOp) -> Value:
    return b.reshape(op.input(0), op.sizes(1))


@canonicalizer("Squeeze")
def squeeze(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    if not op["squeeze_dims"] and x.static_shape is None:
        hint = "give the sizes of the inputs with --inputs"
        raise UnsupportedError(f"cannot tell which sizes of {x.type} will be 1", hint=hint)
    return b.squeeze(x, op["squeeze_dims"] or [a for a, dim in enumerate(x.shape) if dim == 1])


@canonicalizer("ExpandDims")
def expand_dims(b: Builder, op: TFOp) -> Value:
    return b.unsqueeze(op.input(0), [op.number(1)])


@canonicalizer("Transpose")
def transpose(b: Builder, op: TFOp) -> Value:
    return b.transpose(op.input(0), op.numbers(1))


@canonicalizer("ConcatV2", "Concat")
def concat(b: Builder, op: TFOp) -> Value:
    parts = op.inputs
    position = 0 if op.type == "Concat" else len(parts) - 1
    del parts[position]
    require(parts, "has nothing to join")
    return b.concat(parts, op.number(position))


@canonicalizer("Pack")
def pack(b: Builder, op: TFOp) -> Value:
    require(op.inputs, "has nothing to stack")
    return b.stack(op.inputs, op["axis"])


@canonicalizer("Unpack")
def unpack(b: Builder, op: TFOp) -> list[Value]:
    axis = op["axis"]
    return [b.squeeze(part, [axis]) for part in b.split(op.input(0), axis, [1] * op["num"])]


@canonicalizer("Split")
def split(b: Builder, op: TFOp) -> list[Value]:
    x, count = op.input(1), op["num_split"]
    axis = normalize_axis(op.number(0), x.rank)
    return b.split(x, axis, [b.size(x, axis) // count] * count)


@canonicalizer("SplitV")
def split_unevenly(b: Builder, op: TFOp) -> list[Value]:
    x, lengths = op.input(0), op.sizes(1, op["num_split"])
    axis = normalize_axis(op.number(2), x.rank)
    # A length of −1 takes what the others leave, which is the surplus less one.
    surplus = functools.reduce(operator.sub, lengths, b.size(x, axis))

    def settled(length: Size) -> Size:
        if isinstance(length, int):
            return surplus - 1 if length == -1 else length
        if length.contents is not None and length.contents.item() is not None:
            return length
        return b.select(b.less(length, 0), surplus - 1, length)

    return b.split(x, axis, [settled(length) for length in lengths])


@canonicalizer("Tile")
def tile(b: Builder, op: TFOp) -> Value:
    x = op.input(0)
    repeats = op.sizes(1, x.rank)
    return b.emit(ops.Tile, x, repeats=repeats) if any(n != 1 for n in repeats) else x


@canonicalizer("BroadcastTo")
def broadcast_to(b: Builder, op: TFOp) -> Value:
    return b.broadcast(op.input(0), op.sizes(1))


@canonicalizer("Pad", "PadV2")
def pad(b: Builder, op: TFOp) -> Value:
    x, _, *fill = op.inputs
    return b.pad(x, op.size_pairs(1, x.rank), *fill)


@canonicalizer("MirrorPad")
def mirror_pad(b: Builder, op: TFOp) -> Value:
    x, mode = op.input(0), op.choice("mode", "REFLECT", "SYMMETRIC").lower()
    sizes = op.sizes(1, 2 * x.rank)
    return b.emit(ops.MirrorPad, x, before=sizes[::2], after=sizes[1::2], mode=mode)


def _block_op(kind: OpKind) -> None:
    @canonicalizer(f"{kind.name}ND", kind.name)
    def rearrange(b: Builder, op: TFOp) -> Value:
        blocks = op.numbers(1) if op.type.endswith("ND") else [op["block_size"]] * 2
        sizes = op.sizes(-1, 2 * len(blocks))
        return b.emit(kind, op.input(0), blocks=tuple(blocks), before=sizes[::2], after=sizes[1::2])


_block_op(ops.SpaceToBatch)
_block_op(ops.BatchToSpace)


@canonicalizer("DepthToSpace")
def depth_to_space(b: Builder, op: TFOp) -> Value:
    x = b.move_axis(op.input(0), op.channel_axis, -1)
    y = b.emit(ops.DepthToSpace, x, block=op["block_size"], depth_first=False)
    return b.move_axis(y, -1, op.channel_axis)


@canonicalizer("SpaceToDepth")
def space_to_depth(b: Builder, op: TFOp) -> Value:
    x = b.move_axis(op.input(0), op.channel_axis, -1)
    return b.move_axis(b.emit(ops.SpaceToDepth, x, block=op["block_size"]), -1, op.channel_axis)
