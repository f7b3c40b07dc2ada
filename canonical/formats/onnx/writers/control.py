"""If and Loop. A subgraph reads what does not change from the graph around it."""

from __future__ import annotations

from collections.abc import Sequence

from canonical import ops
from canonical.formats.onnx.layouts import natural
from canonical.formats.onnx.model import Body, Port, Tensor
from canonical.formats.onnx.registry import writes
from canonical.formats.onnx.scope import Scope
from canonical.ir import Graph, Node, Value
from canonical.ir.types import BOOL, I64


def _inline(g: Scope, body: Body, region: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Adds the region's operators to `body`, and gives its results."""
    inner = Scope(g.model, body)
    for value, argument in zip(region.inputs, arguments, strict=True):
        inner.bind(value, argument)
    inner.origin = g.origin
    inner.write_nodes(region, [natural(output.rank) for output in region.outputs])
    return [inner.read(output) for output in region.outputs]


def _finish(g: Scope, body: Body, results: Sequence[Tensor], values: Sequence[Value]) -> Body:
    inner = Scope(g.model, body)
    inner.origin = g.origin
    for result, value in zip(results, values, strict=True):
        body.outputs.append(Port(inner.result(result), value.dtype, value.shape))
    return body


@writes(ops.If)
def if_(g: Scope, node: Node) -> None:
    condition, *arguments = map(g.read, node.inputs)

    def branch(name: str) -> Body:
        body, region = Body(g.model.unique_name(f"{g.origin}/{name}")), node[name]
        return _finish(g, body, _inline(g, body, region, arguments), region.outputs)

    g.emit(node, "If", [condition], then_branch=branch("then"), else_branch=branch("otherwise"))


@writes(ops.While)
def while_(g: Scope, node: Node) -> None:
    """A Loop is given its first verdict, and its body computes each further one."""
    test, step, count = node["condition"], node["body"], len(node.outputs)
    arguments = [g.read(x) for x in node.inputs]
    initial, invariants = arguments[:count], arguments[count:]
    (enters,) = _inline(g, g.body, test, arguments)

    body, carried = Body(g.model.unique_name(f"{g.origin}/body")), step.inputs[:count]
    for dtype, shape in [(I64, ()), (BOOL, ()), *((x.dtype, x.shape) for x in carried)]:
        body.inputs.append(Port(Tensor(g.model.unique_name(f"{g.origin}/state")), dtype, shape))
    state = _inline(g, body, step, [*(port.tensor for port in body.inputs[2:]), *invariants])
    repeats = _inline(g, body, test, [*state, *invariants])
    _finish(g, body, [*repeats, *state], [*test.outputs, *carried])
    g.emit(node, "Loop", [None, enters, *initial], body=body)
