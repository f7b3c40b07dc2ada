"""Gives scalars and vectors two axes for OpenCV 4, whose every tensor is at least a matrix.

It holds a vector as a column, and so broadcasts it along the wrong axis. Reshapes that follow one
another are written as one or none, so the vectors between such ops never come to exist.
"""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.formats.onnx.backend import BACKEND
from canonical.ir import Node, Trait, Value
from canonical.targets import Target

_MAX_UNPACKING_STEPS = 4
_REASON = "has fewer than two axes"


def _as_matrix(b: Builder, x: Value) -> Value:
    return x if x.rank >= 2 else b.unsqueeze(x, range(2 - x.rank))


def _is_elementwise(node: Node) -> bool:
    return Trait.ELEMENTWISE in node.op.traits or node.op is ops.Broadcast


def _is_stored(x: Value, depth: int = _MAX_UNPACKING_STEPS) -> bool:
    """Whether x is a constant, or is unpacked from compressed ones."""
    if x.data is not None or x.node is None or not depth:
        return x.data is not None
    return bool(x.node.inputs) and all(_is_stored(one, depth - 1) for one in x.node.inputs)


def _is_vector(x: Value) -> bool:
    """Sizes are left out, and so are the vectors of a model that OpenCV 4 cannot load anyway."""
    if x.rank != 1 or x.shape == (1,) or x.contents is not None or _is_stored(x):
        return False
    is_settled = x.static_shape or any(x.shape[0] in one.shape for one in x.graph.inputs)
    return bool(is_settled) and not x.graph.is_region


def _broadcasts_a_vector(node: Node, target: Target) -> str | None:
    """These are wrong with no error, so the plain file avoids them too."""
    if node.op is ops.Cast or 1 not in [len(x.shape) for x in node.inputs if x.data is None]:
        return None
    if node.op is ops.MatMul:
        operands = node.inputs[2:]
    elif not _is_elementwise(node) or Trait.KEEPS_CONSTANTS in node.op.traits:
        operands = []
    elif len(node.inputs) == 1 and node.op is not ops.Broadcast:
        # Between two ops on matrices, one on a vector would cost two Reshapes.
        operands = [x for x in node.inputs if x.produced_by(ops.Reshape)]
    else:
        operands = [] if node.op is ops.Quantize else node.inputs
    return _REASON if any(map(_is_vector, operands)) else None


def _has_few_axes(node: Node, target: Target) -> str | None:
    is_in_region = node.output.graph.is_region  # A loop's counter must stay recognizable.
    is_pending = not all(target.has_dtype(x.dtype.name) for x in node.inputs + node.outputs)
    is_pending |= any(x.static_shape is None for x in node.inputs + node.outputs)
    if is_in_region or is_pending or not _is_liftable(node):
        return None
    if Trait.REDUCES in node.op.traits and len(node["axes"]) == node.inputs[0].rank:
        return _REASON
    computed = [x for x in node.inputs + node.outputs if x.data is None]
    return _REASON if any(x.rank < 2 for x in computed) else None


_ALONG_AN_AXIS = (ops.Concat, ops.Split, ops.Softmax, ops.LogSoftmax, ops.CumSum)
_OTHERS = (
    *(ops.MatMul, ops.Gather, ops.ScatterND, ops.ArgMax, ops.ArgMin, ops.TopK),
    *(ops.Slice, ops.Pad, ops.Tile),
)


def _is_liftable(node: Node) -> bool:
    is_reduction = Trait.REDUCES in node.op.traits
    return _is_elementwise(node) or is_reduction or node.op in (*_ALONG_AN_AXIS, *_OTHERS)


def _lift(b: Builder, node: Node) -> list[Value]:
    def restored(new: Value, old: Value) -> Value:
        if old.static_shape is not None:
            return b.reshape(new, old.static_shape)
        return b.squeeze(new, range(new.rank - old.rank))

    return list(map(restored, _lifted(b, node), node.outputs))


def _lifted(b: Builder, node: Node) -> list[Value]:
    """The node's results, with more axes of size 1."""
    op, x = node.op, node.inputs[0]
    matrix = _as_matrix(b, x)
    added = matrix.rank - x.rank
    if op is ops.MatMul:
        return [b.emit(op, *node.inputs[:2], **node.attributes) + _as_matrix(b, node.inputs[2])]
    if op is ops.Broadcast:
        return [b.broadcast(matrix, [1] * (2 - node.output.rank) + list(node["shape"]))]
    if _is_elementwise(node):
        operands = [one if one.data is not None else _as_matrix(b, one) for one in node.inputs]
        if op is ops.PRelu:  # The slope must not enlarge x.
            operands[0] = matrix
        return b.like_all(node, *operands)
    if Trait.REDUCES in op.traits:
        if len(node["axes"]) == x.rank:  # It crashes unless an axis is left.
            return b.like_all(node, b.reshape(x, [1, -1]), axes=(1,), keep_dims=True)
        return b.like_all(node, keep_dims=True)
    if op in (ops.ArgMax, ops.ArgMin):
        extra = max(3 - x.rank, 0)
        return b.like_all(node, b.unsqueeze(x, range(extra)), axis=node["axis"] + extra)
    if op is ops.Gather:
        table = x if x.rank > 1 else b.unsqueeze(x, [1])
        return [b.gather(table, _positions(b, node), node["axis"])]
    if op is ops.ScatterND:
        return [_scatter_rows(b, node)]
    if op is ops.Tile:
        return b.like_all(node, matrix, repeats=(1, *node["repeats"]))
    if op in _ALONG_AN_AXIS:
        operands = [_as_matrix(b, one) for one in node.inputs]
        return b.like_all(node, *operands, axis=node["axis"] + added)
    if op is ops.Slice:
        cut = slice(node["starts"][0], node["stops"][0], node["steps"][0])
        return [b.slices(matrix, {1: cut})]
    if op is ops.Pad:
        return [b.pad(matrix, [(0, 0), (*node["before"], *node["after"])], *node.inputs[1:])]
    return b.like_all(node, matrix)


def _scatter_rows(b: Builder, scatter: Node) -> Value:
    x, positions, updates = scatter.inputs
    depth = b.size(positions, -1)
    assert isinstance(depth, int)
    sizes = b.sizes(x)
    slices = b.reshape(updates, [-1, *sizes[depth:], 1])
    return b.like(scatter, b.reshape(x, [*sizes, 1]), b.reshape(positions, [-1, depth]), slices)


def _positions(b: Builder, gather: Node) -> Value:
    positions = gather.inputs[1]
    if positions.data is None:
        return _as_matrix(b, positions)
    return positions if positions.rank else b.unsqueeze(positions, [0])


BACKEND.limits(_has_few_axes, _lift, targets=lambda target: target.needs_opencv_forms)
BACKEND.limits(_broadcasts_a_vector, _lift, targets=lambda target: target.avoids_opencv_faults)
