"""The functions of scalars that XLA's ops take: reducers, comparators and updates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.interpreter import evaluate
from canonical.ir import DType, Node, OpKind, TensorType, Trait, Value
from canonical.ir.graph import dependencies
from canonical.ir.types import BOOL, highest, lowest
from moco_py.lowering.tf_op import BlockedError, TFOp, tensors_of


class Computation:
    """The function in one of the op's attributes, converted to canonical ops."""

    def __init__(
        self, b: Builder, op: TFOp, attr: str, takes: Sequence[DType], gives: Sequence[DType]
    ) -> None:
        source = op[attr]
        require(len(source.inputs) == len(takes), f"its {attr} must take {len(takes)} scalars")
        types = [TensorType(dtype, ()) for dtype in takes]
        self.graph, _ = b.trace(lambda *xs: tensors_of(op.caller.call(source, xs)), types)
        self.arguments, self.results = self.graph.inputs, self.graph.outputs
        if any(node.op.is_foreign for node in self.graph.all_nodes()):
            raise BlockedError(self.results)
        wanted = [TensorType(dtype, ()) for dtype in gives]
        shown = ", ".join(map(str, wanted))
        require([y.type for y in self.results] == wanted, f"its {attr} must give {shown}")
        for node in self.graph.nodes:
            if not _is_elementwise(node):
                raise UnsupportedError(f"its {attr} holds {node.op.name}, which is not elementwise")

    @property
    def binary_op(self) -> OpKind | None:
        """The op, if the function only applies a commutative one to its two arguments."""
        node = self.results[0].node
        if node is None or set(node.inputs) != set(self.arguments):
            return None
        return node.op if Trait.COMMUTATIVE in node.op.traits else None

    def apply(
        self, b: Builder, tensors: Sequence[Value], wanted: Sequence[Value] | None = None
    ) -> list[Value]:
        """The function's results, or its values `wanted`, for each element of the tensors."""
        wanted = wanted or self.results
        built = dict(zip(self.arguments, tensors, strict=True))
        for node in dependencies(wanted):
            if node.op is ops.Const:
                built[node.output] = b.const(node.output.data)
            else:
                (built[node.output],) = b.copy(node, [built[x] for x in node.operands])
        return [built[value] for value in wanted]


def _is_elementwise(node: Node) -> bool:
    if node.op is ops.Const:
        return True
    is_lookup = node.op is ops.Gather and node.inputs[0].data is not None
    return not node.output.rank and (is_lookup or Trait.ELEMENTWISE in node.op.traits)


class Reducer(NamedTuple):
    """One of the usual reducers."""

    binary: OpKind
    reduction: OpKind
    identity: Any

    @property
    def is_idempotent(self) -> bool:
        return self.binary not in (ops.Add, ops.Mul)


def usual_reducer(computation: Computation) -> Reducer | None:
    dtype = computation.results[0].dtype
    if dtype == BOOL:
        reducers = [Reducer(ops.Or, ops.ReduceAny, False), Reducer(ops.And, ops.ReduceAll, True)]
    else:
        reducers = [
            Reducer(ops.Add, ops.ReduceSum, 0),
            Reducer(ops.Mul, ops.ReduceProd, 1),
            Reducer(ops.Maximum, ops.ReduceMax, lowest(dtype)),
            Reducer(ops.Minimum, ops.ReduceMin, highest(dtype)),
        ]
    return next((one for one in reducers if one.binary is computation.binary_op), None)


def is_always(scalar: Value, number: Any) -> bool:
    array = evaluate(scalar)
    return array is not None and bool(array == number)


def with_initial(b: Builder, reducer: Reducer, y: Value, initial: Value) -> Value:
    return y if is_always(initial, reducer.identity) else b.emit(reducer.binary, y, initial)
