"""Dense layers on int8 weights, which quantize their float input as they run.

ONNX Runtime fuses what is written here into one DynamicQuantizeMatMul. Convolutions are left in
floats, since its ConvInteger is slower than its Conv.
"""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.layers import weight_axes
from canonical.analysis.quantization import QuantizedValue, stored_weights, varying_axes
from canonical.formats.onnx.backend import writes
from canonical.formats.onnx.scope import Scope
from canonical.ir import Graph, Node, Op, TensorType, Trait, Value, copy_graph
from canonical.ir.types import F32, I8, U8
from canonical.rewrite import Knobs, Rewriter

# The weights are stored unsigned: without VNNI, ONNX Runtime's u8 × i8 kernels saturate.
ZERO_POINT = 128


class DynamicMatMul(Op, abstract=True):
    """x @ ((weights − 128)·scale), with x rounded to eight bits over its own range."""

    traits = (Trait.VOLATILE,)  # It has no kernel to be folded with.

    @staticmethod
    def infer(x: Value, weights: Value, scale: Value) -> TensorType:
        return TensorType(x.dtype, (*x.shape[:-1], weights.shape[1]))


def with_dynamic_products(graph: Graph) -> Graph:
    """A copy with a DynamicMatMul for each dense layer whose weights are stored as int8."""
    graph = copy_graph(graph)
    unsigned: dict[tuple[Value, bool], Value] = {}
    for region in graph.graphs():
        b = Rewriter(region, Knobs())
        for layer in [node for node in region.nodes if node.op is ops.MatMul]:
            if (weights := _symmetric_weights(layer)) is None or weights.q.data is None:
                continue
            b.origin = layer.origin
            key = weights.q, layer["transpose_y"]
            if key not in unsigned:
                matrix = weights.q.data.T if layer["transpose_y"] else weights.q.data
                unsigned[key] = b.const(matrix.view(U8) + np.uint8(ZERO_POINT))
            x, _, *bias = layer.inputs
            scale = b.const(weights.scale.ravel() if weights.scale.ndim else weights.scale, F32)
            product = b.emit(DynamicMatMul, x, unsigned[key], scale)
            b.replace({layer.output: product + bias[0] if bias else product})
    return graph


def _symmetric_weights(layer: Node) -> QuantizedValue | None:
    x, y = layer.inputs[:2]
    weights = stored_weights(y)
    if weights is None or y.rank != 2 or layer["transpose_x"] or x.produced_by(ops.Dequantize):
        return None
    by_output = varying_axes(2, weights.scale) <= {2 + weight_axes(layer)[1]}
    return weights if by_output and weights.q.dtype == I8 and not weights.zero.any() else None


@writes(DynamicMatMul)
def dynamic_matmul(g: Scope, node: Node) -> None:
    x, weights, weights_scale = map(g.read, node.inputs)
    q, scale, zero = g.op_all("DynamicQuantizeLinear", [x], 3, {})
    sums = g.op("MatMulInteger", q, weights, zero, g.const(ZERO_POINT, U8))
    g.emit(node, "Mul", [g.op("Cast", sums, to=F32), g.op("Mul", scale, weights_scale)])
