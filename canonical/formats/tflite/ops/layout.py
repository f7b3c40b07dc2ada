"""Ops that move elements without changing them."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import EVERY_DTYPE
from canonical.formats.tflite.backend import COMPARABLE, MAX_AXES, MOVABLE, fallback, fuses, writes
from canonical.formats.tflite.file.model import Tensor
from canonical.formats.tflite.file.schema import MIRROR_MODES, TFLITE
from canonical.formats.tflite.ranks import around, merged, restored, runs
from canonical.formats.tflite.writer import MAX_REPEATED_BYTES, Port, Writer
from canonical.ir import Node, Size, Trait, Value
from canonical.ir.types import BOOL, I16, I32

_MAX_PADDED_AXES = 5
_MAX_SQUEEZED_OR_BROADCAST_AXES = 8
_MAX_STRIDED_AXES = 5


@writes(ops.Reshape, dtypes=EVERY_DTYPE)
def reshape(w: Writer, node: Node) -> None:
    """LiteRT reshapes in place, and then does not tell the next operators of a new shape.

    That matters only if the shape can change while no tensor before it does. A slice whose bounds
    are computed does tell them, so one follows, with masks that make it take everything.
    """
    x, y, shape = node.inputs[0], node.output, w.sizes(node["shape"])
    open_axes = [dim for dim in y.shape if not isinstance(dim, int)]
    may_go_stale = len(open_axes) > 1 and _follows_from_elements(node.operands[1:])
    if may_go_stale and w.schema is TFLITE and y.rank <= _MAX_STRIDED_AXES:
        reshaped = w.compute("RESHAPE", [x, shape], y.dtype, y.shape)
        reshaped.quantization = w.tensor(y).quantization
        masks = dict.fromkeys(("begin_mask", "end_mask"), 2**y.rank - 1)
        w.emit("STRIDED_SLICE", [reshaped, shape, shape, w.constant([1] * y.rank)], [y], **masks)
    else:
        w.reshape(x, shape, y)


def _follows_from_elements(sizes: Sequence[Value]) -> bool:
    """Whether these depend on more than constants and the shapes of tensors."""
    seen, pending = set(sizes), list(sizes)
    for value in pending:
        if value.node is None or Trait.VOLATILE in value.node.op.traits:
            return True
        if value.node.op is not ops.SizeOf:
            pending += [x for x in value.node.operands if x not in seen]
            seen.update(value.node.operands)
    return False


@writes(ops.Squeeze, dtypes=EVERY_DTYPE, max_rank=_MAX_SQUEEZED_OR_BROADCAST_AXES)
def squeeze(w: Writer, node: Node) -> None:
    w.emit("SQUEEZE", node.inputs, node.outputs, squeeze_dims=array("i", node["axes"]))


@fallback(ops.Squeeze)
def squeeze_by_reshaping(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    sizes = [b.size(x, axis) for axis in range(x.rank) if axis not in node["axes"]]
    return b.emit(ops.Reshape, x, shape=sizes)


@writes(ops.Unsqueeze, dtypes=EVERY_DTYPE)
def unsqueeze(w: Writer, node: Node) -> None:
    x = w.tensor(node.inputs[0])
    *others, last = node["axes"]
    for axis in others:
        shape = (*x.shape[:axis], 1, *x.shape[axis:])
        x = w.compute("EXPAND_DIMS", [x, w.constant(axis)], x.dtype, shape)
    w.emit("EXPAND_DIMS", [x, w.constant(last)], node.outputs)


@writes(ops.Transpose, dtypes=EVERY_DTYPE, max_rank=MAX_AXES)
def transpose(w: Writer, node: Node) -> None:
    w.emit("TRANSPOSE", [*node.inputs, w.constant(node["perm"])], node.outputs)


@fallback(ops.Transpose)
def transpose_in_fewer_axes(b: Builder, node: Node, max_rank: int = MAX_AXES) -> Value:
    """Axes that travel together are merged. If too many are left, they move one at a time."""
    (x,), perm = node.inputs, node["perm"]
    sizes = b.sizes(x)
    # `wanted` is the groups of axes in the result's order, and `order` as x has them so far.
    steps = runs([source - place for place, source in enumerate(perm)])
    wanted = [[perm[place] for place in run] for run in steps]
    order = sorted(wanted)

    def counts(*spans: list[list[int]]) -> list[Size]:
        return [b.product([sizes[axis] for group in span for axis in group]) for span in spans]

    if len(order) <= max_rank:
        x = b.transpose(merged(b, x, order), [order.index(group) for group in wanted])
    else:
        for place, group in enumerate(wanted):
            if (source := order.index(group)) != place:
                shape = counts(order[:place], order[place:source], [group], order[source + 1 :])
                x = b.transpose(b.reshape(x, shape), [0, 2, 1, 3])
                order.insert(place, order.pop(source))
    return b.reshape(x, [sizes[axis] for axis in perm])


@writes(ops.Concat, dtypes=MOVABLE, max_rank=MAX_AXES)
def concat(w: Writer, node: Node) -> None:
    w.emit("CONCATENATION", node.inputs, node.outputs, axis=node["axis"])


@fallback(ops.Concat)
def concat_in_three_axes(b: Builder, node: Node) -> Value:
    axis = node["axis"]
    joined = b.concat([around(b, x, axis) for x in node.inputs], 1)
    return restored(b, joined, node.inputs[0], axis)


@fuses(ops.Concat)
def pack(w: Writer, node: Node) -> bool:
    """A stack: each part is a constant, or a tensor that was given the axis just for this."""
    axis, shape = node["axis"], node.output.shape
    part_shape = shape[:axis] + shape[axis + 1 :]
    parts: list[Port] = []
    for x in node.inputs:
        grown = x.produced_by(ops.Reshape, ops.Unsqueeze)
        if x.shape[axis] != 1 or x.dtype == BOOL:
            return False
        if x.data is not None and x.data.nbytes <= MAX_REPEATED_BYTES:
            parts.append(w.constant(x.data.squeeze(axis), None))
        elif grown and grown.inputs[0].shape == part_shape:
            parts.append(grown.inputs[0])
        else:
            return False
    w.emit("PACK", parts, node.outputs, values_count=len(parts), axis=axis)
    return True


@writes(ops.Pad, dtypes=COMPARABLE, max_rank=_MAX_PADDED_AXES)
def pad(w: Writer, node: Node) -> None:
    x, *fill = node.inputs
    w.emit("PADV2" if fill else "PAD", [x, pairs(w, node), *fill], node.outputs)


@writes(ops.MirrorPad, dtypes=COMPARABLE, max_rank=_MAX_PADDED_AXES)
def mirror_pad(w: Writer, node: Node) -> None:
    mode = MIRROR_MODES[node["mode"]]
    w.emit("MIRROR_PAD", [*node.inputs, pairs(w, node)], node.outputs, mode=mode)


def pairs(w: Writer, node: Node) -> Tensor:
    """The attributes `before` and `after`, as the columns of a matrix."""
    before, after = node["before"], node["after"]
    if not node.has_runtime_sizes:
        return w.constant(list(zip(before, after, strict=True)))
    columns = [w.sizes(before), w.sizes(after)]
    return w.compute("PACK", columns, I32, [len(before), 2], values_count=2, axis=1)


@fallback(ops.Pad, ops.MirrorPad)
def pad_axis_by_axis(b: Builder, node: Node) -> Value:
    x = node.inputs[0]
    for axis, (low, high) in enumerate(zip(node["before"], node["after"], strict=True)):
        if low or high:
            padded = b.like(node, around(b, x, axis), before=(0, low, 0), after=(0, high, 0))
            x = restored(b, padded, x, axis)
    return x


@writes(ops.Broadcast, dtypes=MOVABLE, max_rank=_MAX_SQUEEZED_OR_BROADCAST_AXES)
def broadcast(w: Writer, node: Node) -> None:
    (x,), shape = node.inputs, w.sizes(node["shape"])
    if x.rank:
        w.emit("BROADCAST_TO", [x, shape], node.outputs)
    else:
        w.emit("FILL", [shape, x], node.outputs)


@fallback(ops.Broadcast)
def broadcast_axis_by_axis(b: Builder, node: Node) -> Value:
    x = b.unsqueeze(node.inputs[0], range(node.output.rank - node.inputs[0].rank))
    for axis, size in enumerate(node["shape"]):
        if x.shape[axis] != node.output.shape[axis]:
            rows = around(b, x, axis)
            repeated = b.broadcast(rows, [b.size(rows, 0), size, b.size(rows, 2)])
            x = restored(b, repeated, x, axis)
    return x


@writes(ops.Tile, dtypes=MOVABLE - {I16})
def tile(w: Writer, node: Node) -> None:
    w.emit("TILE", [*node.inputs, w.sizes(node["repeats"])], node.outputs)


def _depth_first(node: Node) -> str | None:
    return "orders the channels otherwise" if node.attrs.get("depth_first") else None


@writes(ops.DepthToSpace, ops.SpaceToDepth, dtypes=COMPARABLE - {I16}, unless=_depth_first)
def move_blocks_to_or_from_depth(w: Writer, node: Node) -> None:
    builtin = "DEPTH_TO_SPACE" if node.op is ops.DepthToSpace else "SPACE_TO_DEPTH"
    w.emit(builtin, node.inputs, node.outputs, block_size=node["block"])


def _other_blocks(node: Node) -> str | None:
    fits = 0 < len(node["blocks"]) == node.output.rank - 2
    return None if fits else "needs a block for each spatial axis"


@writes(ops.SpaceToBatch, ops.BatchToSpace, dtypes=COMPARABLE, max_rank=4, unless=_other_blocks)
def move_blocks_to_or_from_batch(w: Writer, node: Node) -> None:
    builtin = "SPACE_TO_BATCH_ND" if node.op is ops.SpaceToBatch else "BATCH_TO_SPACE_ND"
    w.emit(builtin, [*node.inputs, w.constant(node["blocks"]), pairs(w, node)], node.outputs)
