"""Files without any float tensor, as `--io_type` asks for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.analysis.integer_ends import integer_ends
from canonical.analysis.quantization import dequantized, quantized
from canonical.analysis.quantized_ranges import looked_up, lookup_input
from canonical.errors import UnsupportedError, aligned_rows
from canonical.formats.tflite.file.model import Operator, Quantization, Subgraph
from canonical.formats.tflite.file.schema import CIRCLE, Schema
from canonical.formats.tflite.stored import have_equal_quantization
from canonical.ir import Graph, Node, Trait, Value, copy_graph
from canonical.ir.types import F32, I8, I32, U8, highest, lowest
from canonical.rewrite import Knobs, Rewriter

# The functions of one number that have an integer kernel. Any other is looked up in a table.
_WITH_KERNELS = (
    *(ops.Add, ops.Sub, ops.Mul, ops.Maximum, ops.Minimum, ops.Sigmoid, ops.Tanh),
    *(ops.Relu, ops.Clamp, ops.LeakyRelu, ops.PRelu, ops.HardSwish),
)


def on_integers(graph: Graph, schema: Schema) -> Graph:
    """A copy in which the ops that have no quantized kernel work on the integers themselves."""
    b = Rewriter(copy_graph(graph), Knobs())
    for node in list(b.graph.nodes):
        if node.is_erased:
            continue
        b.origin = node.origin
        if node.op is ops.Quantize:
            # onert cannot cast quantized values to positions.
            replacements = {} if schema is CIRCLE else _by_table(b, node)
        elif node.op in (ops.ArgMax, ops.ArgMin, ops.SizeOf):
            source = dequantized(node.inputs[0])
            replacements = {node.output: b.like(node, source.q)} if source else {}
        else:
            replacements = _moved(b, node) if _moves_only_raw_values(node, schema) else {}
        b.replace(replacements)
    return b.graph


def _moves_only_raw_values(node: Node, schema: Schema) -> bool:
    """Whether the node only copies elements, and its writer takes no quantized tensors."""
    if node.op in (ops.Split, ops.Tile, ops.Broadcast, ops.BatchToSpace, ops.Gather):
        return True
    if node.op is ops.Resize:  # It may be written as gathers.
        return bool(node["method"] == "nearest")
    return Trait.MOVES in node.op.traits and (schema is CIRCLE or node.output.rank > 4)


def _moved(b: Rewriter, node: Node) -> dict[Value, Value]:
    """Q(f(D(q))) → f(q), where f only copies elements and no scale changes."""
    sources = {x: dequantized(x) for x in node.inputs if x.dtype == F32}
    results = {y: quantized(y.only_user) for y in node.outputs if y.users}
    known = [one for one in (*sources.values(), *results.values()) if one]
    if len(known) < len(sources) + len(results):
        return {}
    # The tensors in the file get their scales from the nodes on the far side.
    makers = [quantized(x.q.node) for x in known]
    readers = [dequantized(user.output) for x in known for user in x.q.users if user.outputs]
    if not all(have_equal_quantization(known[0], x) for x in (*known, *makers, *readers) if x):
        return {}
    inputs = [source.q if (source := sources.get(x)) else x for x in node.inputs]
    pairs = zip(node.outputs, b.like_all(node, *inputs), strict=True)
    return {result.q: moved for y, moved in pairs if (result := results.get(y))}


def _by_table(b: Rewriter, quantizer: Node) -> dict[Value, Value]:
    """Q(f(D(q))) → table[q]."""
    function, y = quantizer.inputs[0].node, quantized(quantizer)
    if y is None or function is None or function.op in _WITH_KERNELS:
        return {}
    argument = lookup_input(function)
    if argument is None or (x := dequantized(argument)) is None:
        return {}
    first, last = lowest(x.q.dtype), highest(x.q.dtype)
    numbers = looked_up(function, np.asarray((np.arange(first, last + 1) - x.zero) * x.scale, F32))
    table = np.rint(np.nan_to_num(numbers) / y.scale + y.zero)
    table = table.clip(lowest(y.q.dtype), highest(y.q.dtype))
    positions = b.cast(x.q, I32) - first if first else b.cast(x.q, I32)
    return {y.q: b.gather(b.const(table, y.q.dtype), positions, 0)}


def add_scales(subgraph: Subgraph, graph: Graph) -> None:
    """Gives every quantized tensor its scale."""
    ends = integer_ends(graph.notes)
    for tensor in (*subgraph.inputs, *subgraph.outputs):
        if tensor.quantization is None and (end := ends.get(tensor.name)):
            tensor.quantization = Quantization([end.scale], [end.zero_point])
    for operator in (*subgraph.operators, *reversed(subgraph.operators)):
        _share_quantization(operator)


def refuse_floats(subgraph: Subgraph, format: str) -> None:
    if rows := _float_operators(subgraph.operators):
        message = f"--io_type allows no float tensor, but in {format} these need one"
        hint = "stop before it with --outputs, or leave --io_type out to keep it in floats"
        raise UnsupportedError(f"{message}\n{aligned_rows(rows)}", hint=hint)


def _share_quantization(operator: Operator) -> None:
    """An operator that copies integers has the same scale on both sides."""
    tensors = [x for x in (*operator.inputs, *operator.outputs) if x and x.dtype in (I8, U8)]
    known = next((x.quantization for x in tensors if x.quantization), None)
    for x in tensors:
        x.quantization = x.quantization or known


def _float_operators(operators: Sequence[Operator]) -> list[tuple[str, str, str]]:
    """Those that compute in floats, without the conversions around them if there are such."""
    with_floats = [
        operator
        for operator in operators
        if any(x and x.dtype.kind == "f" for x in (*operator.inputs, *operator.outputs))
    ]
    causes = [one for one in with_floats if one.builtin not in ("QUANTIZE", "DEQUANTIZE")]
    # Of a node's operators the last does its work, and the others prepare the operands.
    by_node = {one.outputs[0].name: one.builtin for one in causes or with_floats}
    reason = "has no integer kernel for its shapes and scales"
    return [(builtin, f"'{name}'", reason) for name, builtin in by_node.items()]
