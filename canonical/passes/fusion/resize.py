"""Recognizes repetition as resizing, and merges resizes."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.axes import RESHAPES, axis_groups
from canonical.builder import Builder
from canonical.ir import Dim, Node, Size, Value
from canonical.ir.axes import pick
from canonical.ir.dims import product
from canonical.rewrite import Pass, Phase

FuseNearestUpsample = Pass(
    "FuseNearestUpsample",
    "Recognizes repeated pixels as a nearest-neighbour Resize.",
    phases=[Phase.FOLD],
)
MergeResizes = Pass(
    "MergeResizes",
    "Merges two resizes of different axes into one.",
    phases=[Phase.FOLD],
)
TransposeAroundResize = Pass(
    "TransposeAroundResize",
    "Turns channels-first upsampling into a Resize between two transposes.",
    phases=[Phase.FOLD],
    default=False,
)

# By how much each enlarged axis grows.
Factors = dict[int, int]


def _repeated(node: Node | None) -> Value | None:
    """The value that the node tiles, broadcasts or concatenates with itself."""
    if node is None or node.output.dtype.kind != "f":
        return None
    if node.op is ops.Tile or node.op is ops.Broadcast:
        return node.inputs[0]
    if node.op is ops.Concat:
        return node.inputs[0] if node.inputs[0].users[node] == len(node.inputs) else None
    if node.op is ops.Mul:
        return next((x for x, c in (node.inputs, node.inputs[::-1]) if c.scalar == 1), None)
    return None


def _tiled_pixels(b: Builder, reshape: Node) -> tuple[Value, Factors] | None:
    """The image, where new axes of copies are merged into the axes before them."""
    copies, y = reshape.inputs[0], reshape.output
    x = _repeated(copies.node) if copies.only_user else None
    # If the result is enlarged again, the last step shows which shape the image has.
    if x is None or x.rank != copies.rank or _repeated(y.only_user) is y:
        return None
    factors: Factors = {}
    dims: list[Dim] = list(y.shape)
    for old, new in axis_groups(copies.shape, y.shape):
        grown = [axis for axis in old if x.shape[axis] != copies.shape[axis]]
        if not grown:
            continue
        factor = product(pick(copies.shape, grown))
        if len(new) != 1 or grown != old[-len(grown) :] or not isinstance(factor, int):
            return None
        if any(x.shape[axis] != 1 for axis in grown):
            return None
        (axis,) = new
        factors[axis] = factor
        dims[axis] = product(pick(x.shape, old))
    image = b.reshape_to(x, dims)
    return (image, factors) if image and factors else None


def _repeated_pieces(concat: Node) -> tuple[Value, Factors] | None:
    """The image, where it is cut into single rows or columns that are each joined several times."""
    split, axis = concat.inputs[0].produced_by(ops.Split), concat["axis"]
    if not split or split["axis"] != axis or concat.output.dtype.kind != "f":
        return None
    factor = len(concat.inputs) // len(split.outputs)
    if factor < 2 or concat.inputs != [piece for piece in split.outputs for _ in range(factor)]:
        return None
    if all(piece.shape[axis] == 1 and piece.only_user for piece in split.outputs):
        return split.inputs[0], {axis: factor}
    return None


def _upsampling(b: Builder, node: Node) -> tuple[Value, Factors] | None:
    if node.output.rank not in (3, 4, 5):
        return None
    return _repeated_pieces(node) if node.op is ops.Concat else _tiled_pixels(b, node)


def _resized(b: Builder, x: Value, factors: Factors) -> Value:
    # Sampling at pixel centres keeps the rounding of 1/k away from the pixels' edges.
    shape = [b.product([b.size(x, axis), factors.get(axis, 1)]) for axis in range(1, x.rank - 1)]
    return b.emit(ops.Resize, x, shape=shape, method="nearest", coordinates="half_pixel")


@FuseNearestUpsample.rule(*RESHAPES, ops.Concat)
def fuse_nearest_upsample(b: Builder, node: Node) -> Value | None:
    """
    Before: reshape(tile(unsqueeze(x))), which repeats each pixel k times
    After:  resize(x, method="nearest")

    x holds floats, with the channels last. A broadcast or a product with ones may stand for the
    tile. A split into single rows or columns, with a concat that repeats each, is recognized too.
    """
    if not (found := _upsampling(b, node)):
        return None
    x, factors = found
    repeats_batch_or_channels = 0 in factors or node.output.rank - 1 in factors
    return None if repeats_batch_or_channels else _resized(b, x, factors)


@TransposeAroundResize.rule(*RESHAPES, ops.Concat)
def transpose_around_resize(b: Builder, node: Node) -> Value | None:
    """
    Before: a repetition of each pixel of x, whose channels come first
    After:  transpose(resize(transpose(x)))

    The batch and the channels are not repeated.
    """
    if not (found := _upsampling(b, node)):
        return None
    x, factors = found
    if min(factors) < 2 or node.output.rank - 1 not in factors:
        return None
    y = _resized(b, b.move_axis(x, 1, -1), {axis - 1: k for axis, k in factors.items()})
    return b.move_axis(y, -1, 1)


@MergeResizes.rule(ops.Resize)
def merge_resizes(b: Builder, node: Node) -> Value | None:
    """
    Before: resize(resize(x))
    After:  resize(x)

    Both have the same method and coordinates, and no axis is resized twice.
    """
    inner = node.inputs[0].produced_only_for_me(ops.Resize)
    if not inner or any(inner[name] != node[name] for name in ("method", "coordinates")):
        return None
    (x,) = inner.inputs
    shape: list[Size] = []
    for axis, sizes in enumerate(zip(inner["shape"], node["shape"], strict=True), start=1):
        between = inner.output.shape[axis]
        if between not in (x.shape[axis], node.output.shape[axis]):
            return None
        # The second size may be read from the first result, which would keep that alive.
        shape.append(sizes[0] if between == node.output.shape[axis] else sizes[1])
    return b.like(node, x, shape=shape)
