"""Spells a float model in the ops that quantize best."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.quantization import parameters_of
from canonical.ir import Graph, Node, Value, copy_graph
from canonical.ir.types import F32
from canonical.ops.windows import is_unpadded
from canonical.rewrite import Knobs, Progress, Replacement, Rewriter, expand


def prepared(graph: Graph, progress: Progress) -> Graph:
    """A copy with the same results, but for the rounding of any quantizers that it had."""
    graph = copy_graph(graph)
    b = Rewriter(graph, Knobs())
    was_trained_so = False
    for node in list(graph.nodes):
        b.origin = node.origin
        if replacement := _respelled(b, node):
            was_trained_so |= node.op is ops.FakeQuant
            assert isinstance(replacement, Value)
            b.replace({node.output: replacement})
    if was_trained_so:
        progress.warn("the model has ranges from its training; --quantized would use those")
    return graph


def _respelled(b: Rewriter, node: Node) -> Replacement:
    if node.op is ops.Swish and node["beta"] == 1:
        return expand(b, node)  # Runtimes have integer kernels for its two parts.
    if node.op is ops.MatMul:
        return _as_dense_layer(b, node)
    if node.op is ops.AvgPool:
        return _global_mean(b, node)
    return _clamp_of_quantizer(b, node) if node.op is ops.FakeQuant else None


def _as_dense_layer(b: Rewriter, product: Node) -> Value | None:
    """Integer kernels take the weights second, and the input as rows."""
    x, y, *bias = product.inputs
    if _is_matrix_of_weights(y) and product["transpose_x"]:
        return b.like(product, b.move_axis(x, -2, -1), transpose_x=False)
    if not _is_matrix_of_weights(x):
        return None
    rows = y if product["transpose_y"] else b.move_axis(y, -2, -1)
    columns = b.matmul(rows, x, transpose_y=not product["transpose_x"])
    result = b.move_axis(columns, -2, -1)
    return result + bias[0] if bias else result


def _is_matrix_of_weights(x: Value) -> bool:
    return x.data is not None and x.rank == 2 and x.dtype == F32


def _global_mean(b: Rewriter, pool: Node) -> Value | None:
    """A mean can have a scale of its own, and a pool cannot."""
    (x,) = pool.inputs
    if not is_unpadded(pool["padding"]) or pool["window"] != x.shape[1:-1]:
        return None
    return b.reduce(ops.ReduceMean, x, range(1, x.rank - 1), keep_dims=True)


def _clamp_of_quantizer(b: Rewriter, node: Node) -> Value | None:
    """The model was trained with this clipping, and needs it. Rounding twice would only hurt."""
    parameters = parameters_of(node)
    if parameters is None or any(array.ndim for array in parameters):
        return None
    origin, step, scale, zero = map(float, parameters)
    step = 1 / step if node["inverted"] else step
    is_plain = abs(step - scale) <= 1e-5 * scale and abs(origin + zero * scale) <= 1e-3 * scale
    if not is_plain or node["high"] - node["low"] < 254:
        return None
    low, high = ((node[end] - zero) * scale for end in ("low", "high"))
    return b.emit(ops.Clamp, node.inputs[0], low=low, high=high)
