"""If and Loop. A subgraph reads what does not change from the graph around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from canonical import ops
from canonical.analysis.axes import behind_reshapes, behind_selections
from canonical.analysis.trip_counts import CountedLoop
from canonical.builder import Builder
from canonical.formats.legalizations.copies import read_copies_of
from canonical.formats.onnx.backend import COMMON, legalizes, writes
from canonical.formats.onnx.file.model import Body, Port, Tensor
from canonical.formats.onnx.layouts import Form, natural, order_of
from canonical.formats.onnx.operators import ALLOWZERO_OPSET
from canonical.formats.onnx.scope import Scope
from canonical.interpreter import Program
from canonical.ir import DType, Graph, Node, Shape, Trait, Value
from canonical.ir.types import BOOL, I32, I64, highest


def _inline(g: Scope, body: Body, region: Graph, arguments: Sequence[Tensor]) -> Scope:
    """Adds the region's operators to `body`."""
    inner = Scope(g.model, body)
    for value, argument in zip(region.inputs, arguments, strict=True):
        inner.bind(value, argument)
    inner.origin = g.origin
    inner.write_nodes(region, [natural(output.rank) for output in region.outputs])
    return inner


def _add_output(inner: Scope, value: Value) -> None:
    """Makes the value the next output of a subgraph."""
    inner.body.outputs.append(Port(inner.result(inner.read(value)), value.dtype, value.shape))


def _add_carried_output(inner: Scope, loop: CountedLoop, position: int) -> None:
    """OpenCV 5 overwrites a loop-carried value before it is handed on in another's place."""
    y = loop.body.outputs[position]
    others = [x for x in loop.state if x is not loop.state[position]]
    tensor = inner.read(y)
    if inner.target.avoids_opencv_faults and behind_reshapes(y) in others and y.dtype in COMMON:
        tensor = inner.op("Max", tensor, tensor)  # An Identity would not copy it.
    inner.body.outputs.append(Port(inner.result(tensor), y.dtype, y.shape))


def _is_dequantized_activation(x: Value) -> bool:
    dequantize = behind_selections(x).produced_by(ops.Dequantize)
    return dequantize is not None and dequantize.inputs[0].data is None


def captured(node: Node) -> Sequence[Value]:
    """What the subgraphs of an If or a While read from the graph around them."""
    return node.inputs[1:] if node.op is ops.If else node.inputs[len(node.outputs) :]


@legalizes(ops.If, ops.While, when=lambda n: any(map(_is_dequantized_activation, captured(n))))
def capture_copies(b: Builder, node: Node) -> list[Value]:
    """ONNX Runtime moves a DequantizeLinear past reshapes, and aborts on reaching a subgraph."""
    return read_copies_of(b, node, filter(_is_dequantized_activation, captured(node)))


@writes(ops.If)
def if_(g: Scope, node: Node) -> None:
    condition, *arguments = map(g.read, node.inputs)

    def branch(name: str) -> Body:
        inner = _inline(g, Body(g.model.unique_name(f"{g.origin}/{name}")), node[name], arguments)
        for output in node[name].outputs:
            _add_output(inner, output)
        return inner.body

    g.emit(node, "If", [condition], then_branch=branch("then"), else_branch=branch("otherwise"))


@writes(ops.While)
def while_(g: Scope, node: Node) -> None:
    """A loop that only counts gets a trip count. Any other tests its condition after each step."""
    test, step = node["condition"], node["body"]
    loop = CountedLoop(Builder(), node, (I32, I64))
    has_length = loop.step_count is not None or g.target.has_growing_loops
    rows = _scan_outputs(loop) if has_length and g.opset >= ALLOWZERO_OPSET else {}
    carried = [position for position in range(len(node.outputs)) if position not in rows]
    initial = [g.read(x) for x in node.inputs]
    if loop.bounds:
        limits = [_trip_count(g, loop), g.const(True, BOOL)]
    else:
        limits = [g.const(highest(I64), I64), _first_condition(g, node, initial)]

    body = Body(g.model.unique_name(f"{g.origin}/body"))

    def add_input(dtype: DType, shape: Shape) -> Tensor:
        tensor = Tensor(g.model.unique_name(f"{g.origin}/state"))
        body.inputs.append(Port(tensor, dtype, shape))
        return tensor

    add_input(I64, ())  # The number of the step.
    goes_on = add_input(BOOL, ())
    arguments = list(initial)
    for position in carried:
        arguments[position] = add_input(step.inputs[position].dtype, step.inputs[position].shape)
    inner = _inline(g, body, step, arguments)
    for position in carried:
        arguments[position] = inner.read(step.outputs[position])
    if loop.bounds:
        body.outputs.append(Port(inner.result(goes_on), BOOL, ()))
    else:
        _add_output(_inline(g, body, test, arguments), test.outputs[0])
    for position in carried:
        _add_carried_output(inner, loop, position)
    for row in rows.values():
        _add_output(inner, row)

    inputs = [*limits, *(initial[position] for position in carried)]
    results = g.op_all("Loop", inputs, len(node.outputs), {"body": body})
    if g.target.avoids_opencv_faults:  # Version 5 fails if a Loop's result is the model's own.
        g.body.temporaries.difference_update(results)
    for position, result in zip([*carried, *rows], results, strict=True):
        y = node.outputs[position]
        if position not in rows:
            if g.target.avoids_openvino_faults and _may_lose_initial_value(loop, position):
                enters = _first_condition(g, node, initial)
                result = g.op("Where", enters, result, initial[position])
            g.bind(y, result)
        elif y.static_shape and all(y.shape) and loop.step_count == y.shape[0]:
            # Every row is written, so the scan output is the whole result.
            order = order_of(y.shape, natural(y.rank))
            g.forms[y] = [Form(result, order, (y.shape[0], *rows[position].shape))]
        else:
            g.bind(y, _filled(g, initial[position], result))


def _trip_count(g: Scope, loop: CountedLoop) -> Tensor:
    if loop.step_count is not None:
        return g.const(loop.step_count, I64)
    bounds = [g.read_as(bound, I64) for bound in dict.fromkeys(loop.bounds)]
    least = bounds[0] if len(bounds) == 1 else g.op("Min", *bounds)
    return g.op("Max", least, g.const(0, I64))  # OpenVINO takes −1 for no limit.


def _may_lose_initial_value(loop: CountedLoop, position: int) -> bool:
    """After no step, OpenVINO gives zeros for a value that the body only writes."""
    y, initial = loop.node.outputs[position], loop.node.inputs[position]
    is_only_written = not loop.state[position].users
    return (
        is_only_written and not loop.step_count and y.shape == initial.shape and y.dtype in COMMON
    )


def _scan_outputs(loop: CountedLoop) -> dict[int, Value]:
    """The rows that the Loop can stack. A ScatterND would copy all of them at every step."""
    rows = {position: loop.written_row(position) for position in range(len(loop.state))}
    return {position: row for position, row in rows.items() if row is not None}


def _first_condition(g: Scope, loop: Node, initial: Sequence[Tensor]) -> Tensor:
    """The condition on the initial values: a constant, if it reads only constants."""
    test = loop["condition"]
    pairs = zip(loop.inputs, test.inputs, strict=True)
    settled = all(outer.data is not None or not inner.users for outer, inner in pairs)
    if settled and all(Trait.VOLATILE not in node.op.traits for node in test.nodes):
        arrays: list[Any] = [x.data for x in loop.inputs]
        return g.const(Program(test)(*arrays)[0])
    return _inline(g, g.body, test, initial).read(test.outputs[0])


def _filled(g: Scope, initial: Tensor, rows: Tensor) -> Tensor:
    """`initial` with its leading rows replaced. After no step, `rows` has no trustworthy shape."""
    head, whole = (g.op("Reshape", tensor, g.ints([-1])) for tensor in (rows, initial))
    tail = g.op("Slice", whole, g.op("Shape", head), g.ints([highest(I64)]))
    elements = g.op("Concat", head, tail, axis=0)
    return g.op("Reshape", elements, g.op("Shape", initial), allowzero=1)
