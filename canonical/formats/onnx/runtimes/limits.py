"""Limits on the attributes and shapes of operators that a runtime has."""

from __future__ import annotations

from collections.abc import Collection

from canonical import ops
from canonical.analysis.elements import may_be_large
from canonical.builder import Builder
from canonical.formats.legalizations.integers import DIVISIONS
from canonical.formats.onnx.backend import BACKEND, legalizes, refuses
from canonical.ir import Node, Value
from canonical.targets import Target


def _divides_large_integers(node: Node, large_arguments: Collection[Value] = ()) -> bool:
    """Of a loop or a branch: whether it does so with the large integers that it is given."""
    if node.op in DIVISIONS:
        return any(may_be_large(x, large_arguments) for x in node.inputs)
    for region in node.regions:
        pairs = zip(reversed(region.inputs), reversed(node.inputs), strict=False)
        large = {inner for inner, outer in pairs if may_be_large(outer, large_arguments)}
        if large and any(_divides_large_integers(inner, large) for inner in region.nodes):
            return True
    return False


refuses(
    *(*DIVISIONS, ops.If, ops.While),
    when=_divides_large_integers,
    targets=lambda target: not target.has_integer_division,
    reason="would divide in float32, and its integers may be too large for that",
)


def _changes_sizes(loop: Node) -> bool:
    body, count = loop["body"], len(loop.outputs)
    return any(
        not isinstance(dim, int) and dim not in initial.shape
        for carried, initial in zip(body.inputs[:count], loop.inputs, strict=False)
        for dim in carried.shape
    )


refuses(
    ops.While,
    when=_changes_sizes,
    targets=lambda target: not target.has_growing_loops,
    reason="changes the shape of a loop-carried value",
)


def _overwrites_with_another_shape(loop: Node) -> bool:
    """OpenVINO keeps the initial shape of a loop-carried value that the body only writes."""
    return any(
        not carried.users and result.shape != initial.shape
        for carried, initial, result in zip(
            loop["body"].inputs, loop.inputs, loop.outputs, strict=False
        )
    )


refuses(
    ops.While,
    when=_overwrites_with_another_shape,
    targets=lambda target: not target.loops_replace_shapes,
    reason="replaces a loop-carried value by one of another shape",
)


@legalizes(
    *(ops.MaxPool, ops.AvgPool),
    when=lambda node: node.output.rank == 3,
    targets=lambda target: not target.has_1d_pools,
)
def pool_as_an_image(b: Builder, node: Node) -> Value:
    padding = node["padding"]
    geometry = {
        "window": (1, *node["window"]),
        "strides": (1, *node["strides"]),
        "padding": padding if padding == "same" else ((0, 0), *padding),
    }
    return b.squeeze(b.like(node, b.unsqueeze(node.inputs[0], [1]), **geometry), [1])


refuses(
    ops.TopK,
    when=lambda node: node.output.dtype.kind != "f" and node.outputs[1].users,
    targets=lambda target: not target.has_stable_top_k,
    reason="would give the positions of equal integers in another order",
)


def _takes_too_many(node: Node, target: Target) -> str | None:
    count = node["k"] if node.op is ops.TopK else None
    is_too_many = isinstance(count, int) and count > (target.max_top_k or count)
    return f"takes more than {target.max_top_k:,} elements" if is_too_many else None


def _has_too_many_axes(node: Node, target: Target) -> str | None:
    limit = target.max_rank
    is_too_deep = limit and any(x.rank > limit for x in node.inputs + node.outputs)
    return f"has more than {limit} axes" if is_too_deep and node.op is not ops.Const else None


def _is_empty(node: Node, target: Target) -> str | None:
    has_empty = node.op is not ops.Const and any(0 in x.shape for x in node.inputs + node.outputs)
    return "has a tensor with no elements" if has_empty else None


BACKEND.limits(_takes_too_many, targets=lambda target: target.max_top_k)
BACKEND.limits(_has_too_many_axes, targets=lambda target: target.max_rank)
BACKEND.limits(_is_empty, targets=lambda target: not target.has_empty_tensors)
