"""Spells a float model in the ops that quantize best."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.quantization import parameters_of
from canonical.ir import Graph, Node, Value, copy_graph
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
    if node.op is ops.AvgPool:
        return _global_mean(b, node)
    return _clamp_of_quantizer(b, node) if node.op is ops.FakeQuant else None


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
