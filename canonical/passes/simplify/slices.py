"""Merges slices, and undoes splits that are joined again."""

from __future__ import annotations

import itertools

from canonical import ops
from canonical.analysis.axes import RESHAPES, moves_only_unit_axes, permute, source_axes
from canonical.builder import Builder
from canonical.ir import Node, Value
from canonical.ir.axes import non_unit_axes, non_unit_dims
from canonical.ir.types import with_dim
from canonical.rewrite import Pass, Phase, Rewriter, only_with

SimplifySlices = Pass(
    "SimplifySlices",
    "Merges nested slices, and turns slices that together cover an axis into one Split.",
    phases=[Phase.FOLD],
)
FuseSplitConcat = Pass(
    "FuseSplitConcat",
    "Replaces a split whose pieces are all joined again by a transpose, or by nothing.",
    phases=[Phase.FOLD],
)


def _cuts(node: Node) -> dict[int, slice]:
    """The Python slice on each axis that a Slice does not take whole."""
    cuts = enumerate(map(slice, node["starts"], node["stops"], node["steps"]))
    return {axis: cut for axis, cut in cuts if cut != slice(None, None, 1)}


@SimplifySlices.rule(ops.Slice)
def merge_slices(b: Builder, node: Node) -> Value | None:
    """
    Before: x[2:8][1:3]
    After:  x[3:5]

    Where both cut the same axis, its size and their bounds are known, or both only reverse it.
    """
    if not (inner := node.inputs[0].produced_only_for_me(ops.Slice)):
        return None
    (x,) = inner.inputs
    first, second = _cuts(inner), _cuts(node)
    cuts = first | second
    for axis in first.keys() & second.keys():
        if first[axis] == second[axis] == slice(None, None, -1):
            del cuts[axis]
            continue
        length = x.shape[axis]
        if not isinstance(length, int) or inner.has_runtime_sizes or node.has_runtime_sizes:
            return None
        taken = range(length)[first[axis]][second[axis]]
        if not taken:
            return None
        cuts[axis] = slice(taken.start, None if taken.stop < 0 else taken.stop, taken.step)
    return b.slices(x, cuts)


@SimplifySlices.rule(ops.Slice)
def slice_before_squeezing(b: Builder, node: Node) -> Value | None:
    """
    Before: squeeze(x[a])[b]
    After:  squeeze(x[a][b])

    The two slices can then merge.
    """
    squeeze = node.inputs[0].produced_only_for_me(*RESHAPES)
    if not squeeze or not squeeze.inputs[0].produced_only_for_me(ops.Slice):
        return None
    (x,), cuts = squeeze.inputs, _cuts(node)
    if not moves_only_unit_axes(squeeze):
        return None
    sources = source_axes(squeeze)
    if not sources.keys() >= cuts.keys():
        return None
    y = b.slices(x, {sources[axis]: cut for axis, cut in cuts.items()})
    return b.reshape_to(y, node.output.shape)


@SimplifySlices.sweep
@only_with(ops.Slice)
def split_instead_of_slicing(b: Rewriter) -> None:
    """
    Before: x[:a], x[a:b], x[b:]
    After:  split(x)

    The slices cover one axis exactly, and cut no other.
    """
    pieces: dict[tuple[Value, int], dict[range, Value]] = {}
    for node in b.graph.nodes:
        if node.op is ops.Slice and not node.has_runtime_sizes and node.output.contents is None:
            (x,), cuts = node.inputs, _cuts(node)
            for axis, cut in cuts.items():
                length = x.shape[axis]
                if len(cuts) == 1 and cut.step == 1 and isinstance(length, int):
                    pieces.setdefault((x, axis), {})[range(length)[cut]] = node.output
    for (x, axis), by_range in pieces.items():
        spans = sorted(by_range, key=lambda span: span.start)
        edges = [0, *itertools.accumulate(map(len, spans))]
        if len(spans) > 1 and edges == [*(span.start for span in spans), x.shape[axis]]:
            outputs = [by_range[span] for span in spans]
            assert outputs[0].node is not None
            b.origin = outputs[0].node.origin
            # An earlier split may have replaced x.
            parts = b.split(outputs[0].node.inputs[0], axis, [len(span) for span in spans])
            b.replace(dict(zip(outputs, parts, strict=True)))


def _before_squeeze(x: Value) -> Value:
    squeeze = x.produced_only_for_me(*RESHAPES)
    return squeeze.inputs[0] if squeeze and moves_only_unit_axes(squeeze) else x


@FuseSplitConcat.rule(ops.Concat)
def fuse_split_concat(b: Builder, concat: Node) -> Value | None:
    """
    Before: concat(unstack(x))
    After:  reshape(transpose(x))

    All the pieces are joined, in order. Pieces of any length that are joined along the axis of the
    split give x itself.
    """
    first, axis = concat.inputs[0], concat["axis"]
    split = _before_squeeze(first).produced_by(ops.Split)
    if not split or len(split.outputs) != len(concat.inputs):
        return None
    (x,), cut = split.inputs, split["axis"]
    if concat.inputs == split.outputs and axis == cut:
        return x
    if list(map(_before_squeeze, concat.inputs)) != split.outputs:
        return None
    if any(len(piece.users) > 1 or piece.shape[cut] != 1 for piece in split.outputs):
        return None
    if any(part.shape != first.shape for part in concat.inputs):
        return None
    # The split axis moves to just after the non-unit axes that come before the concat's axis.
    axes_of_piece = non_unit_axes(with_dim(x.shape, cut, 1))
    leading = axes_of_piece[: len(non_unit_dims(first.shape[:axis]))]
    perm = [other for other in range(x.rank) if other != cut]
    perm.insert(perm.index(leading[-1]) + 1 if leading else 0, cut)
    return b.reshape_to(permute(b, x, perm), concat.output.shape)
