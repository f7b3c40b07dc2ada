"""Cancels transposes, and moves those that remain out of the way of fusions."""

from __future__ import annotations

from collections.abc import Iterator

from canonical import ops
from canonical.analysis.axes import (
    RESHAPES,
    aligned_inputs,
    axis_groups,
    keeps_order,
    perm_after,
    permute,
)
from canonical.analysis.neighbours import feeds_window, follows_weights
from canonical.builder import Builder
from canonical.ir import Node, Trait, Value
from canonical.ir.axes import Axes, inverse, pick
from canonical.ir.dims import product
from canonical.passes.layout.permuting import Sources, sink_transpose
from canonical.rewrite import Pass, Phase, Rewriter, only_with

SinkTranspose = Pass(
    "SinkTranspose",
    "Moves transposes toward each other until they cancel, and never adds to their number.",
    phases=[Phase.FOLD, Phase.RESTRUCTURE],
    aliases=(
        "ReorderDecode",
        "ReorderDecodeTensorBiasAdd",
        "ReorderDecodeReLU",
        "SimplifyDomainConversion",
    ),
)


@SinkTranspose.rule(ops.Transpose)
def compose_transposes(b: Builder, node: Node) -> Value | None:
    """
    Before: transpose(transpose(x))
    After:  transpose(x), or x itself
    """
    (x,) = node.inputs
    return permute(b, x, node["perm"]) if x.produced_by(ops.Transpose) else None


@SinkTranspose.rule(ops.Transpose)
def compose_across_reshape(b: Builder, node: Node) -> Value | None:
    """
    Before: transpose(reshape(transpose(x)))
    After:  reshape(transpose(x))

    The reshape only merges axes.
    """
    reshape = node.inputs[0].produced_only_for_me(ops.Reshape)
    if not reshape or not reshape.inputs[0].produced_only_for_me(ops.Transpose):
        return None
    (x,) = reshape.inputs
    groups = axis_groups(x.shape, reshape.output.shape)
    if any(len(after) != 1 for _, after in groups):
        return None
    parts = {after[0]: before for before, after in groups}
    moved = (part for axis in node["perm"] for part in parts.get(axis, ()))
    y = permute(b, x, [axis if dim == 1 else next(moved) for axis, dim in enumerate(x.shape)])
    sizes = pick(reshape["shape"], node["perm"])
    return b.reshape_to(y, node.output.shape) or b.reshape(y, sizes)


@SinkTranspose.rule(ops.SizeOf)
def measure_before_transpose(b: Builder, node: Node) -> Value | None:
    """
    Before: shape(transpose(x, perm))[i]
    After:  shape(x)[perm[i]]

    Only the sizes of the transpose are read.
    """
    transpose = node.inputs[0].produced_by(ops.Transpose)
    if not transpose or any(user.op is not ops.SizeOf for user in transpose.output.users):
        return None
    size = b.like(node, *transpose.inputs, axis=transpose["perm"][node["axis"]])
    if size.data is None:
        size.contents = node.output.contents
    return size


@SinkTranspose.rule(Trait.ELEMENTWISE)
@only_with(ops.Transpose)
def bring_elementwise_to_weights(b: Builder, node: Node) -> list[Value] | None:
    """
    Before: f(transpose(layer(x, W)), c)
    After:  transpose(f(layer(x, W), transpose(c)))

    f is elementwise, such as a bias or an activation, and can then fuse with the layer.
    """
    varying = [x for x in node.inputs if x.data is None]
    transpose = varying[0].produced_by(ops.Transpose) if len(varying) == 1 else None
    if transpose and transpose.output.shape == node.output.shape and follows_weights(varying[0]):
        return sink_transpose(b, node, transpose["perm"], {})
    return None


@SinkTranspose.rule(ops.Transpose)
def bring_pad_to_window(b: Builder, node: Node) -> Value | None:
    """
    Before: conv(transpose(pad(x)))
    After:  conv(pad(transpose(x)))

    FusePad can then absorb the pad. An average pool may stand for the convolution.
    """
    pad = node.inputs[0].produced_only_for_me(ops.Pad)
    if not pad or not feeds_window(node.output):
        return None
    amounts = {name: pick(pad[name], node["perm"]) for name in ("before", "after")}
    return b.like(pad, permute(b, pad.inputs[0], node["perm"]), **amounts)


def _first_flattened_axis(flatten: Node, perm: Axes) -> int | None:
    """Where the axes start that a dense layer contracts, if `perm` moves no others."""
    dense = flatten.output.only_user if flatten.op in RESHAPES else None
    if dense is None or dense.op is not ops.MatMul or dense["transpose_x"]:
        return None
    weights, shape = dense.inputs[1], flatten.inputs[0].shape
    if weights.data is None or weights.rank != 2 or len(weights.users) > 1:
        return None
    depth = weights.shape[1 if dense["transpose_y"] else 0]
    for first in range(len(shape)):
        if perm[:first] == tuple(range(first)) and product(shape[first:]) == depth:
            return first if dense.inputs[0] is flatten.output else None
    return None


@SinkTranspose.rule(ops.MatMul)
def fold_transpose_into_weights(b: Builder, dense: Node) -> Value | None:
    """
    Before: flatten(transpose(x)) @ W
    After:  flatten(x) @ W′

    W′ has the rows of W in the order of x's own elements.
    """
    flatten = dense.inputs[0].produced_only_for_me(*RESHAPES)
    transpose = flatten and flatten.inputs[0].produced_by(ops.Transpose)
    if not flatten or not transpose or flatten.op is not ops.Reshape:
        return None
    first = _first_flattened_axis(flatten, transpose["perm"])
    if first is None:
        return None
    matrix = b.transpose(dense.inputs[1], (1, 0) if dense["transpose_y"] else (0, 1))
    order = inverse(transpose["perm"][first:])
    rows = b.reshape(matrix, [*b.sizes(transpose.output)[first:], -1])
    weights = b.reshape(b.transpose(rows, [*order, len(order)]), b.sizes(matrix))
    return b.like(dense, b.like(flatten, *transpose.inputs), weights, transpose_y=False)


@SinkTranspose.sweep
@only_with(ops.Transpose)
def cancel_transposes(b: Rewriter) -> None:
    """
    Before: to_nhwc(f(to_nchw(x), …))
    After:  f(x, …)

    f is any connected group of elementwise ops, concats, splits, slices, pads, tiles, gathers,
    reductions, softmaxes and norms. It may have reshapes that merge no axes that the transpose
    separates. A group changes as a whole, and only if that leaves fewer transposes. Any other pair
    of opposite transposes cancels too.
    """
    plan = Plan(b.graph.nodes)
    chosen: set[Node] = set()
    claimed: set[Node] = set()
    for members, values in plan.groups():
        # A transpose between two groups can cancel only once, so the later waits for another sweep.
        neighbours = {node for x in values for node in (x.node, *x.users) if node}
        transposes = {node for node in neighbours if node.op is ops.Transpose}
        if claimed.isdisjoint(transposes) and plan.saving(members, values) > 0:
            chosen |= members
            claimed |= transposes
    sources: Sources = {}
    for node, perm in plan.crossed.items():
        if node in chosen:
            b.origin = node.origin
            b.replace(dict(zip(node.outputs, sink_transpose(b, node, perm, sources), strict=True)))


class Plan:
    """Finds the nodes that transposes can move below, on their way to cancel or to merge."""

    def __init__(self, nodes: list[Node]) -> None:
        # The perm that each value would have, and the one under which each node would be rebuilt.
        self.perms: dict[Value, Axes] = {}
        self.crossed: dict[Node, Axes] = {}
        for node in nodes:
            if node.op is ops.Transpose:
                self._note(node, node["perm"])
            elif self.perms:
                self._cross(node)
        for node in reversed(list(self.crossed)):
            if not self._leads_somewhere(node):
                del self.crossed[node]
                for y in node.outputs:
                    del self.perms[y]

    def _note(self, node: Node, perm: Axes) -> None:
        self.perms |= {y: perm for y in node.outputs if not keeps_order(perm, y.shape)}

    def _cross(self, node: Node) -> None:
        for x in aligned_inputs(node):
            if x in self.perms and (after := perm_after(node, self.perms[x])) is not None:
                self.crossed[node] = self.perms[x]
                self._note(node, after)
                return

    def _leads_somewhere(self, node: Node) -> bool:
        """Whether transposes merge at the node, or one vanishes at or after it."""
        if len(self.perms.keys() & node.inputs) > 1:
            return True
        return any(
            y not in self.perms
            or any(
                user in self.crossed or user.op is ops.Transpose or self._absorbs(user, y)
                for user in y.users
            )
            for y in node.outputs
        )

    def _absorbs(self, user: Node, x: Value) -> bool:
        return user.op is ops.Reshape and _first_flattened_axis(user, self.perms[x]) is not None

    def groups(self) -> Iterator[tuple[set[Node], list[Value]]]:
        """Each connected set of crossed nodes, with the transposed values that they touch."""
        seen: set[Node | Value] = set()
        for start in self.crossed:
            if start in seen:
                continue
            seen.add(start)
            members, values = [start], []
            for node in members:
                for x in (*node.inputs, *node.outputs):
                    if x in self.perms and x not in seen:
                        seen.add(x)
                        values.append(x)
                        for other in (x.node, *x.users):
                            if other in self.crossed and other not in seen:
                                seen.add(other)
                                members.append(other)
            yield set(members), values

    def saving(self, members: set[Node], values: list[Value]) -> int:
        """At least how many fewer transposes there are once the group is rebuilt."""
        entries = {x.node for x in values if x.produced_by(ops.Transpose)}
        cancelled = 0
        # The values that are still needed as they are, and the sources that must be made.
        kept: set[Value] = set()
        made: set[tuple[Value, Axes]] = set()
        for x in values:
            for user in x.users:
                if user.op is ops.Transpose and user.output in self.perms and user not in entries:
                    cancelled += keeps_order(pick(self.perms[x], user["perm"]), user.output.shape)
                elif not (user in members or user.op is ops.SizeOf or self._absorbs(user, x)):
                    kept.add(x)
        for node in members:
            perm = self.crossed[node]
            for x in aligned_inputs(node):
                own = self.perms.get(x) if x.rank == len(perm) else None
                if own is None and x in self.perms:
                    kept.add(x)
                back = inverse(perm)
                shape = pick((1,) * (len(perm) - x.rank) + x.shape, back)
                if x.data is None and not keeps_order(pick(own, back) if own else back, shape):
                    made.add((x, perm))
        return len(entries) + cancelled - len(kept) - len(made)
