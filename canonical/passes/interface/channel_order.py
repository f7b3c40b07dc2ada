"""Reverses the colour channels of inputs, and folds such permutations into the first filters."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.axes import axis_after, is_view_of
from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.ir import Array, Dim, Graph, Node, Trait, Value
from canonical.ir.types import I32
from canonical.ops.linear import is_depthwise
from canonical.rewrite import Knobs, Pass, Phase

# How many ops may stand between a permutation and the filters that absorb it.
MAX_CROSSED = 32
_BY_PIXEL = (ops.MaxPool, ops.AvgPool, ops.Resize)

ReverseInputChannels = Pass(
    "ReverseInputChannels",
    "Makes the model take BGR images where it took RGB, or the reverse.",
    phases=[Phase.EDIT],
    lossy=True,
)
FuseChannelReversal = Pass(
    "FuseChannelReversal",
    "Folds a reversal or other permutation of the channels into the filters that read them.",
    phases=[Phase.EDIT, Phase.FOLD],
)


def colour_axis(shape: Sequence[Dim]) -> int | None:
    """The axis of an image's three colours: the last, or else the second of four."""
    if len(shape) >= 3 and shape[-1] == 3:
        return len(shape) - 1
    return 1 if len(shape) == 4 and shape[1] == 3 else None


@ReverseInputChannels.transform
def reverse_input_channels(graph: Graph, knobs: Knobs) -> int:
    """
    Before: model(x)
    After:  model(x[..., ::-1])

    This is done for every input that is an image with three channels.
    """
    b, names = Builder(graph), []
    for name, x in graph.ends().inputs.items():
        if (axis := colour_axis(x.shape)) is not None:
            readers = list(x.users)
            b.origin = name.rpartition(":")[0] or name
            graph.redirect(x, b.slice(x, axis, None, None, -1), readers)
            names.append(name)
    if not names:
        raise UnsupportedError(
            "cannot reverse input channels: no input is an image with 3 channels",
            hint="if their number is unknown, give it with --inputs",
        )
    graph.set_outputs(graph.outputs)
    graph.notes["reverse_input_channels"] = json.dumps(names)
    return len(names)


class Permuted(NamedTuple):
    """The value `source.take(order, axis)`, with the axis counted from the end."""

    source: Value
    order: Array
    axis: int


@FuseChannelReversal.rule(ops.Slice, ops.Gather, ops.Concat)
def fuse_channel_reversal(b: Builder, node: Node) -> dict[Value, Value] | None:
    """
    Before: layer(f(x[..., ::-1]), W)
    After:  layer(f′(x), W′)

    f treats each channel by itself. f′ and W′ have their constants in the permuted order. If any
    path from the permutation leads elsewhere, it stays.
    """
    if not (start := _permutation(node)):
        return None
    fused: dict[Value, Value] = {}
    pending = [(node.output, start)]
    for x, permuted in pending:
        for user in x.users:
            if absorbed := _absorbed(b, user, x, permuted):
                fused[user.output] = absorbed
            elif len(pending) < MAX_CROSSED and (crossed := _crossed(b, user, x, permuted)):
                pending.append((user.output, crossed))
            else:
                return None
    return layers.with_links_renewed(b, fused)


def _permutation(node: Node) -> Permuted | None:
    """What the node does, if it only reorders one axis: by a slice, a gather or a split."""
    x, order = node.inputs[0], None
    if node.op is ops.Slice:
        moved = [axis for axis, step in enumerate(node["steps"]) if step != 1]
        if len(moved) != 1:
            return None
        (axis,) = moved
        if not isinstance(length := x.shape[axis], int):
            return None
        order = np.arange(length)[::-1] if node["steps"][axis] == -1 else None
    elif node.op is ops.Gather:
        axis, order = node["axis"], node.inputs[1].data
    elif node.op is ops.Concat and (split := x.produced_by(ops.Split)):
        axis, x = node["axis"], split.inputs[0]
        places = {part: i for i, part in enumerate(split.outputs[: len(node.inputs)])}
        if split["axis"] == axis and all(part.shape[axis] == 1 for part in places):
            order = np.array([places.get(part, -1) for part in node.inputs])
    if order is None or x.shape != node.output.shape:
        return None
    is_permutation = np.array_equal(np.sort(order), np.arange(order.size))
    return Permuted(x, order, axis - x.rank) if is_permutation else None


def _restored(b: Builder, constant: Value, order: Array, axis: int) -> Value:
    """The constant that does to the source's channels what this one does to the permuted."""
    data = constant.data
    if data is None or data.ndim < -axis or data.shape[axis] == 1 or not data.strides[axis]:
        return constant
    return b.const(data.take(np.argsort(order), axis))


def _absorbed(b: Builder, user: Node, x: Value, permuted: Permuted) -> Value | None:
    """The user's result computed from the unpermuted source, if it can take the permutation in."""
    source, order, axis = permuted
    if user.op is ops.SizeOf:
        return b.like(user, source)
    if layers.reads_as_channels(user, x) and user.attrs.get("groups", 1) == 1:
        if axis != -1 or not layers.owns_weights(user):
            return None
        input_axis, _ = layers.weight_axes(user)
        return b.like(user, source, _restored(b, user.inputs[1], order, input_axis))
    second = _permutation(user) if user.op in (ops.Slice, ops.Gather) else None
    if second is None or second.source is not x or second.axis != axis:
        return None
    both = order[second.order]
    return source if (np.diff(both) == 1).all() else b.gather(source, b.const(both, I32), axis)


def _crossed(b: Builder, user: Node, x: Value, permuted: Permuted) -> Permuted | None:
    """The user's result as a permutation of the same op on the source, if it works by channel."""
    source, order, axis = permuted
    if not user.outputs or any(y is not x and y.data is None for y in user.inputs):
        return None
    traits = user.op.traits
    if Trait.ELEMENTWISE in traits:
        if Trait.KEEPS_CONSTANTS in traits:
            return None
        inputs = [source if y is x else _restored(b, y, order, axis) for y in user.inputs]
        return Permuted(b.like(user, *inputs), order, axis) if len(order) > 1 else None
    if user.inputs[0] is not x:
        return None
    if is_depthwise(user) and axis == -1 and (filters := user.inputs[1].data) is not None:
        outputs = np.arange(filters.shape[-1]).reshape(len(order), -1)[order].ravel()
        constants = [_restored(b, y, outputs, -1) for y in user.inputs[1:]]
        return Permuted(b.like(user, source, *constants), outputs, -1)
    if is_view_of(user, x):
        new_axis = axis_after(user, axis)
    else:
        new_axis = axis if _spares(user, x, axis) else None
    if new_axis is None:
        return None
    return Permuted(layers.rebuilt(b, user, x, source), order, new_axis)


def _spares(node: Node, x: Value, axis: int) -> bool:
    """Whether the node pads, slices or pools along other axes only."""
    if node.op in (ops.Pad, ops.MirrorPad, ops.Slice):
        is_forward = node.op is not ops.Slice or node["steps"][axis] == 1
        return is_forward and x.shape[axis] == node.output.shape[axis]
    return node.op in _BY_PIXEL and axis == -1
