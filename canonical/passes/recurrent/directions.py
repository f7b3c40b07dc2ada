"""Gives sequence ops their directions, and takes two-way ones apart."""

from __future__ import annotations

from typing import NamedTuple

from canonical import ops
from canonical.analysis.axes import axis_moves
from canonical.builder import Builder
from canonical.ir import Dim, Node, Value, as_dim
from canonical.ir.types import I32, I64
from canonical.rewrite import Pass, Phase

FuseDirections = Pass(
    "FuseDirections",
    "Merges reversals into an LSTM, GRU or RNN op, and joins the halves of a bidirectional one.",
    phases=[Phase.RECOGNIZE, Phase.FOLD],
)
SplitDirections = Pass(
    "SplitDirections",
    "Turns a bidirectional LSTM, GRU or RNN op into a forward and a backward one.",
    phases=[Phase.EXPAND],
    default=False,
)

SEQUENCE_OPS = (ops.LSTM, ops.GRU, ops.RNN)
MAX_VIEWS = 6


# Where time, the batch and the features lie. An axis of size 1 may have dropped out.
TIME, BATCH, FEATURES = range(3)
Roles = dict[int, int]


class _View(NamedTuple):
    """A value, and the transposes and reshapes of unit axes that link it to another."""

    value: Value
    axes: Roles
    nodes: list[Node]

    def rebuilt(self, b: Builder, value: Value) -> Value:
        for node in self.nodes:
            value = b.like(node, value)
        return value


def _upstream(value: Value, axes: Roles) -> _View:
    nodes: list[Node] = []
    while len(nodes) < MAX_VIEWS and (node := value.node) and (moves := axis_moves(node)):
        back = {new: old for old, new in moves.items()}
        axes = {role: back[axis] for role, axis in axes.items() if axis in back}
        value, nodes = node.inputs[0], [node, *nodes]
    return _View(value, axes, nodes)


def _downstream(layer: Node) -> _View:
    """As far as the layer's y goes through views that nothing else reads."""
    value, axes, nodes = layer.output, {TIME: 0, BATCH: 2, FEATURES: 3}, list[Node]()
    while len(nodes) < MAX_VIEWS and (user := value.only_user) and (moves := axis_moves(user)):
        axes = {role: moves[axis] for role, axis in axes.items() if axis in moves}
        value, nodes = user.output, [*nodes, user]
    return _View(value, axes, nodes)


def _parameters(layer: Node) -> tuple[list[Value], list[Value]]:
    """The inputs that have a direction axis, and the lengths if there are any."""
    assert issubclass(layer.op, ops.Recurrent)
    end = 1 + layer.op.parameters
    return layer.inputs[1:end], layer.inputs[end:]


def _reverses(node: Node, axes: Roles, layer: Node) -> bool:
    """Whether the node reverses time just as the layer would."""
    lengths, steps = _parameters(layer)[1], layer.output.shape[0]
    if node.op is ops.Slice and TIME in axes:
        flip = tuple(-1 if axis == axes[TIME] else 1 for axis in range(node.output.rank))
        unbounded = all(bound is None for bound in node["starts"] + node["stops"])
        return not lengths and unbounded and node["steps"] == flip
    if node.op is not ops.ReverseSequence or node["axis"] != axes.get(TIME):
        return False
    own = node.inputs[1]
    if not lengths:
        return bool(own.scalar == steps)
    if node["batch_axis"] != axes.get(BATCH) and (own.shape, lengths[0].shape) != ((1,), (1,)):
        return False
    if own.data is not None and lengths[0].data is not None:
        return bool(own.data.tolist() == lengths[0].data.tolist())
    return _unclamped(own, steps) is _unclamped(lengths[0], steps)


def _unclamped(lengths: Value, steps: Dim) -> Value:
    """The lengths before they were clamped to 0…steps, which changes none that are valid."""
    while node := lengths.node:
        if node.op in (ops.Minimum, ops.Maximum):
            limit = steps if node.op is ops.Minimum else 0
            others = [x for x in node.inputs if x.rank or as_dim(x) != limit]
        elif (node.op is ops.Clamp and (node["low"], node["high"]) == (0, steps)) or (
            node.op is ops.Cast and (node.inputs[0].dtype, node["dtype"]) == (I32, I64)
        ):
            others = node.inputs
        else:
            others = node.inputs if node.op is ops.Broadcast else []
        if len(others) != 1:
            break
        lengths = others[0]
    return lengths


@FuseDirections.rule(*SEQUENCE_OPS)
def absorb_reversals(b: Builder, layer: Node) -> dict[Value, Value] | None:
    """
    Before: reverse(sequence(reverse(x)))
    After:  sequence(x, reverse=True)

    All three ops have the same sequence lengths. In a stack of layers, the reversal moves on to the
    next layer.
    """
    before = _upstream(layer.inputs[0], {TIME: 0, BATCH: 1})
    first = before.value.node
    if len(layer["reverse"]) > 1 or first is None or not _reverses(first, before.axes, layer):
        return None
    after = _downstream(layer)
    last = after.value.only_user
    is_stacked = last is not None and last.op in SEQUENCE_OPS and last.inputs[0] is after.value
    if layer.output.users and not (is_stacked or (last and _reverses(last, after.axes, layer))):
        return None
    if is_stacked and (after.axes.get(TIME), after.axes.get(BATCH, 1)) != (0, 1):
        return None
    x = before.rebuilt(b, first.inputs[0])
    y, *finals = b.like_all(layer, x, reverse=(not layer["reverse"][0],))
    replacements = dict(zip(layer.outputs[1:], finals, strict=True))
    if is_stacked:
        replacements[after.value] = _reversed(b, after.rebuilt(b, y), _parameters(layer)[1])
    elif last:
        replacements[last.output] = after.rebuilt(b, y)
    return replacements


def _reversed(b: Builder, x: Value, lengths: list[Value]) -> Value:
    if not lengths:
        return b.slice(x, 0, None, None, -1)
    return b.emit(ops.ReverseSequence, x, *lengths, axis=0, batch_axis=1)


@FuseDirections.rule(ops.Concat)
def join_directions(b: Builder, concat: Node) -> dict[Value, Value] | None:
    """
    Before: concat(forward(x), backward(x))
    After:  bidirectional(x)

    The weights and the initial states are constant.
    """
    if len(concat.inputs) != 2 or concat.output.rank != 3:
        return None
    ahead, back = (_upstream(x, {}).value.produced_by(*SEQUENCE_OPS) for x in concat.inputs)
    if not ahead or not back or (ahead["reverse"], back["reverse"]) != ((False,), (True,)):
        return None
    if ahead.op is not back.op or ahead.attrs | {"reverse": (True,)} != back.attrs:
        return None
    views = [_downstream(ahead), _downstream(back)]
    axes = views[0].axes
    if [view.value for view in views] != concat.inputs or views[1].axes != axes:
        return None
    (own, lengths), (other, other_lengths) = _parameters(ahead), _parameters(back)
    if [ahead.inputs[0], *lengths] != [back.inputs[0], *other_lengths]:
        return None
    pairs = list(zip(own, other, strict=True))
    if axes.get(FEATURES) != concat["axis"] or not all(_can_stack(*pair) for pair in pairs):
        return None

    stacked = [b.concat(pair, 0) if pair[0].rank else pair[0] for pair in pairs]
    y, *finals = b.like_all(ahead, ahead.inputs[0], *stacked, reverse=(False, True))
    steps, _, batch, units = b.sizes(y)
    joined = b.reshape(b.transpose(y, [0, 2, 1, 3]), [steps, batch, 2 * units])
    spare = iter(role for role in (TIME, BATCH) if role not in axes)
    roles = {axis: role for role, axis in axes.items()}
    perm = [roles[axis] if axis in roles else next(spare) for axis in range(3)]
    replacements = {concat.output: b.transpose(joined, perm)}
    for way, layer in enumerate((ahead, back)):
        halves = [b.slice(final, 0, way, way + 1) for final in finals]
        replacements |= dict(zip(layer.outputs[1:], halves, strict=True))
    return replacements


def _can_stack(x: Value, y: Value) -> bool:
    constant = x.data is not None and y.data is not None and x.type == y.type
    return constant and bool(x.rank or x.scalar == y.scalar)


@SplitDirections.rule(*SEQUENCE_OPS)
def split_directions(b: Builder, layer: Node) -> list[Value] | None:
    """
    Before: bidirectional(x)
    After:  concat(forward(x), backward(x))
    """
    if len(layer["reverse"]) == 1:
        return None

    def one_way(way: int) -> list[Value]:
        own = [b.slice(x, 0, way, way + 1) if x.rank else x for x in _parameters(layer)[0]]
        return b.like_all(layer, layer.inputs[0], *own, reverse=(way == 1,))

    return [b.concat(halves, -3) for halves in zip(one_way(0), one_way(1), strict=True)]
