"""Moves out of a loop the work that is the same at every step."""

from __future__ import annotations

from canonical import ops
from canonical.ir import Graph, Node, Trait, Value
from canonical.rewrite import Pass, Phase, Rewriter

_DIVISIONS = (ops.Div, ops.FloorDiv, ops.FloorMod, ops.Rem, ops.Pow)

HoistInvariants = Pass(
    "HoistInvariants",
    "Moves a computation out of a loop if its result is the same at every step.",
    phases=[Phase.RECOGNIZE, Phase.FOLD],
)


@HoistInvariants.rule(ops.While)
def hoist_invariants(b: Rewriter, loop: Node) -> list[Value] | None:
    """
    Before: while …: s = g(s, f(x))
    After:  t = f(x); while …: s = g(s, t)

    f cannot fail, since it now runs even if the loop takes no step.
    """
    if len(loop.inputs) == len(loop.outputs):  # It reads nothing but its variables.
        return None
    hoisted = {region: _built_outside(b, loop, region) for region in loop.regions}
    arguments = [outer for values in hoisted.values() for outer in values.values()]
    if not arguments:
        return None
    for region, values in hoisted.items():
        inputs = {outer: region.add_input(outer.type) for outer in dict.fromkeys(arguments)}
        for inner, outer in values.items():
            inputs[outer].contents = inner.contents
        Rewriter(region, b.knobs).replace({x: inputs[outer] for x, outer in values.items()})
    return b.emit_all(ops.While, *loop.inputs, *dict.fromkeys(arguments), **loop.attrs)


def _built_outside(b: Rewriter, loop: Node, region: Graph) -> dict[Value, Value]:
    """The outer copy of each invariant result that the rest of the region reads."""
    count = len(loop.outputs)
    outer = dict(zip(region.inputs[count:], loop.inputs[count:], strict=True))
    moved: dict[Node, None] = {}
    for node in region.nodes:
        operands = node.operands
        if not all(x in outer or x.data is not None for x in operands) or not _is_safe(node):
            continue
        if any(x in outer for x in operands):
            copies = [outer.get(x) or b.const(x.data) for x in operands]
            b.origin = node.origin
            outer.update(zip(node.outputs, b.copy(node, copies), strict=True))
            moved[node] = None
    b.origin = loop.origin
    return {x: outer[x] for node in moved for x in node.outputs if x.users.keys() - moved.keys()}


def _is_safe(node: Node) -> bool:
    """Whether the node runs on any input of its types."""
    op = node.op
    if op in (ops.SizeOf, ops.Transpose, ops.Unsqueeze, ops.Slice):
        return True
    if op in _DIVISIONS and node.output.dtype.kind != "f":
        return False
    if Trait.ELEMENTWISE in op.traits and len({x.shape for x in node.inputs if x.rank}) < 2:
        return True
    is_plain = op is ops.MatMul or Trait.ELEMENTWISE in op.traits or Trait.MOVES in op.traits
    sized = all(x.static_shape is not None for x in node.inputs)
    return is_plain and sized and not node.has_runtime_sizes
