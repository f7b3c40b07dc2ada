"""Fits a file to a runtime that has only some of TFLite's kernels.

Each node is written on trial. An operator that the runtime lacks is respelled in others, and if
that fails, the node is replaced by a substitute. In the end every operator that was really
written is checked against the runtime's list, so nothing that is missing there can reach the file.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from canonical import ops
from canonical.analysis.unrolling import unrolled
from canonical.errors import Refusal, UnwritableError
from canonical.formats.legalizations.static_shapes import require_static_inputs
from canonical.formats.tflite.backend import BACKEND
from canonical.formats.tflite.file.model import Operator, Subgraph
from canonical.formats.tflite.file.schema import TFLITE
from canonical.formats.tflite.ops.indexing import Segments, Sums, UpdateSlice
from canonical.formats.tflite.tailoring import constants
from canonical.formats.tflite.tailoring.kernels import runtime_of
from canonical.formats.tflite.tailoring.respellings import respelled
from canonical.formats.tflite.tailoring.substitutes import substitute
from canonical.formats.tflite.writer import Writer
from canonical.ir import OPS, Graph, Node, Value, copy_graph
from canonical.ir.mapping import unchanged_weights
from canonical.ir.types import dtype_name
from canonical.rewrite import Knobs, Progress, Replacement, Rewriter
from canonical.rewrite.driver import Driver
from canonical.targets import Target

# What these become depends on their neighbours, so only the final check sees them.
_NOT_TRIED = (ops.Const, ops.Quantize, ops.Dequantize, ops.Widen)
_OWN_OPS = (Segments, Sums, UpdateSlice)


class Tailor:
    def __init__(self, target: Target) -> None:
        self.runtime = runtime_of(target)
        self._target = target
        self._backend = BACKEND.for_target(target)
        self._format = f"{TFLITE.name} for {target.runtime}"
        # For each part of a substitute, the node that it stands for. An error names that one.
        self._causes: dict[Node, Refusal] = {}

    def legalize(self, graph: Graph) -> Graph:
        """An equivalent graph, each node of which the runtime can run."""
        if not self._target.has_dynamic_shapes:
            require_static_inputs(graph, self._format)
        graph = copy_graph(graph)
        rule = "Tailor", [*OPS.values(), *_OWN_OPS], self._adapt
        with unchanged_weights(graph):
            Driver([rule], [], Knobs(target=self._target.name), Progress()).run(graph)
        self._refuse(
            self._causes.get(node) or Refusal(node.op.name, node.name, reason)
            for node in graph.all_nodes()
            if (reason := self._obstacle(node))
        )
        return graph

    def fit(self, subgraph: Subgraph) -> Subgraph:
        """The subgraph in operators that the runtime has."""
        folded, others = constants.fold(subgraph)
        spellings = [respelled(operator, self.runtime) for operator in others]
        self._refuse(
            Refusal(one.builtin, next((y.name for y in one.outputs), ""), self._reason(one))
            for one, spelling in zip(others, spellings, strict=True)
            if spelling is None
        )
        operators = [operator for spelling in spellings for operator in spelling or ()]
        operators = constants.unfold(folded, operators, self.runtime)
        return self.runtime.finish(subgraph._replace(operators=operators))

    def _refuse(self, refusals: Iterable[Refusal]) -> None:
        """Raises an error, if there are any."""
        listed, hint = list(refusals), self.runtime.hint
        if not self._target.has_int64 and any(" on i64" in one.reason for one in listed):
            hint = "if 32 bits hold the model's integers, add --convert_precision=i64:i32"
        if listed:
            raise UnwritableError.listing(listed, self._format, hint)

    def _obstacle(self, node: Node) -> str | None:
        if node.op.is_foreign:
            return "is not a canonical op"
        if self._has_unknown_sizes(node.inputs):  # The node where they arise is the one to name.
            return None
        if self._has_unknown_sizes(node.outputs):
            return "has a size that is known only at run time"
        reason = self._backend.obstacle(node, TFLITE) or self.runtime.node_obstacle(node)
        if reason or node.op in _NOT_TRIED:
            return reason
        missing = (one for one in self._trial(node) if respelled(one, self.runtime) is None)
        return next(map(self._reason, missing), None)

    def _adapt(self, b: Rewriter, node: Node) -> Replacement:
        if not (reason := self._obstacle(node)):
            return None
        cause = self._causes.get(node)
        if self._has_unknown_sizes(node.outputs):
            return unrolled(b, node) if node.op is ops.While else None
        if self._backend.obstacle(node, TFLITE):
            replacement = self._backend.adapt(b, node, TFLITE)
        else:
            cause = cause or Refusal(node.op.name, node.name, reason)
            replacement = substitute(b, node) if self._has_dtypes_of(node) else None
        if cause and not node.regions:
            self._causes.update(dict.fromkeys(b.created, cause))
        return replacement

    def _has_dtypes_of(self, node: Node) -> bool:
        variables = [x for x in (*node.inputs, *node.outputs) if x.data is None]
        return all(dtype_name(x.dtype) in self.runtime.types.split() for x in variables)

    def _has_unknown_sizes(self, values: Sequence[Value]) -> bool:
        """Whether they have such sizes, and the runtime takes none."""
        return not self._target.has_dynamic_shapes and any(x.static_shape is None for x in values)

    def _trial(self, node: Node) -> list[Operator]:
        """The operators of the node alone."""
        writer = Writer(node.output.graph, "", self._target, [])
        writer.masked = set()
        for x in filter(_is_constant, node.inputs):
            unknown = np.broadcast_to(np.zeros((), x.dtype), x.static_shape or ())
            writer.tensor(x).data = unknown if x.data is None else x.data
        operators = writer.unfused_operators(node)
        return constants.fold(Subgraph("", [], [], operators))[1]

    def _reason(self, operator: Operator) -> str:
        return f"needs {self.runtime.lacks(operator)}, which {self._target.runtime} lacks"


def _is_constant(x: Value) -> bool:
    """Whether x is a constant, which may be stored in a narrower dtype."""
    while unpacking := x.produced_by(ops.Dequantize, ops.Widen, ops.Reshape):
        x = unpacking.inputs[0]
    return x.data is not None
