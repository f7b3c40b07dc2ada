"""Loosens sizes that were written into a graph for the input that it was frozen with."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.ir import Dim, Graph, Node, Size, Value
from canonical.ir.axes import non_unit_dims
from canonical.ir.copy import attributes_on
from canonical.ir.dims import product
from canonical.rewrite import Knobs, Pass, Phase
from canonical.rewrite.rebuilder import Rebuilder

RelaxFixedShapes = Pass(
    "RelaxFixedShapes",
    "Replaces sizes that were baked into reshapes and constants by the inputs' unknown sizes.",
    phases=[Phase.EDIT],
    default=False,
)


@RelaxFixedShapes.transform
def relax_fixed_shapes(graph: Graph, knobs: Knobs) -> int:
    """
    Before: reshape(x, [1, K])
    After:  reshape(x, [−1, K])

    x has an unknown size. In the same way, a constant 0, …, n − 1 that is broadcast to an unknown
    size becomes a range, and a one-row constant that is joined to an unknown number of rows is
    repeated. The results are the same at every size that worked before.
    """
    relaxer = _Relaxer()
    outputs = relaxer.region(graph, relaxer.inputs(graph, [x.shape for x in graph.inputs]))
    if relaxer.relaxed:
        relaxer.install(graph, outputs)
    return len(relaxer.relaxed)


class _Relaxer(Rebuilder):
    def __init__(self) -> None:
        super().__init__("relax fixed shapes")
        self.relaxed: set[Node] = set()

    def node(self, node: Node, operands: list[Value]) -> list[Value]:
        relax = {ops.Reshape: self.reshape, ops.Broadcast: self.positions, ops.Concat: self.states}
        result = relax[node.op](node, operands) if node.op in relax else None
        if result is None:
            return super().node(node, operands)
        self.relaxed.add(node)
        return [result]

    def reshape(self, node: Node, operands: list[Value]) -> Value | None:
        x, shape = operands[0], node["shape"]
        if x.static_shape is not None or node.has_runtime_sizes or min(shape, default=0) < 1:
            return None
        feeds_product = any(user.op is ops.MatMul for user in node.output.users)
        keeps_rows = product(x.shape[1:]) == product(shape[1:])
        is_loose = len(shape) == 1 or keeps_rows
        if not is_loose and len(shape) == 2 and feeds_product:
            is_loose = self.has_rows_of_one_sample(x, shape[1])
        return self.b.reshape(x, [-1, *shape[1:]]) if is_loose else None

    def has_rows_of_one_sample(self, x: Value, row: Dim) -> bool:
        """Whether rows lie within the known sizes, or else x starts with an input's own size."""
        last_unknown = max(a for a, dim in enumerate(x.shape) if not isinstance(dim, int))
        if isinstance(row, int) and product(x.shape[last_unknown + 1 :]) % row == 0:
            return True
        outermost = non_unit_dims(x.shape)[0]
        is_fed = any(outermost in source.shape for source in self.b.graph.inputs)
        return is_fed and not isinstance(outermost, int)

    def positions(self, node: Node, operands: list[Value]) -> Value | None:
        data, shape = operands[0].data, attributes_on(node, operands)["shape"]
        if data is None or data.size < 2 or data.size not in data.shape or data.dtype.kind == "b":
            return None
        axis = data.shape.index(data.size) - data.ndim
        if isinstance(shape[axis], int) or not np.array_equal(data.flat, np.arange(data.size)):
            return None
        counted = self.b.iota(shape[axis], data.dtype)
        return self.b.broadcast(self.b.along_axis(counted, axis, len(shape)), shape)

    def states(self, node: Node, operands: list[Value]) -> Value | None:
        model = next((x for x in operands if not isinstance(x.shape[0], int)), None)
        fixed = [x for x in operands if x.data is not None and x.shape[0] == 1]
        if node["axis"] == 0 or model is None or not fixed:
            return None
        rows: Size = self.b.size(self.b.local(model), 0)
        repeated = {x: self.b.broadcast(x, [rows, *self.b.sizes(x)[1:]]) for x in fixed}
        return self.b.concat([repeated.get(x, x) for x in operands], node["axis"])
