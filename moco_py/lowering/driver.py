"""Runs the canonicalizers: each TF node, in order, is built again from canonical ops.

A node that cannot be converted is carried over as a TF node, so the result may be a mixed graph.
Only those that the outputs still need are leftovers.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from canonical.builder import Builder
from canonical.errors import Error, InvalidGraphError, UnsupportedError
from canonical.ir import Graph, Node, TensorType, Value
from canonical.ir.graph import dependencies
from canonical.passes.simplify.constant_folding import ConstantFolding
from canonical.rewrite import Knobs, Progress
from moco_py.importer.functions import MAX_INLINED_NODES
from moco_py.lowering.findings import FindingsTable
from moco_py.lowering.leftovers import Leftover, missing_canonicalizer, unusable_input
from moco_py.lowering.state import check_state, drop_state, unchanged_state, unused_state
from moco_py.lowering.table import Canonicalizer, canonicalizer_for, variant_for
from moco_py.lowering.tf_op import BlockedError, Bundle, Lowered, TFOp, tensors_of
from moco_py.reader import dtypes


class Lowering:
    """The conversion of one TF-dialect graph. `graph` is the result."""

    def __init__(
        self, source: Graph, knobs: Knobs, progress: Progress, constant_state: Collection[str] = ()
    ) -> None:
        self._source = source
        self._is_on = functools.cache(knobs.__getitem__)
        self._progress = progress
        self._b = b = Builder(folds=bool(knobs[ConstantFolding]))
        self._faults: dict[Node, Sequence[Leftover]] = {}
        # Nested loops are traced again and again until their shapes settle, but not forever.
        self._allowance = len(source.nodes) + 2 * MAX_INLINED_NODES
        self.findings = FindingsTable()
        # What each value of the source became.
        self.lowered: dict[Value, Lowered] = {}
        self.graph = b.graph
        self.graph.notes = dict(source.notes)
        inputs = [
            b.graph.add_input(value.type._replace(dtype=dtypes.storage(value.dtype)), name)
            for value, name in zip(source.inputs, source.input_names, strict=True)
        ]
        self.graph.state = dict(source.state)
        arguments = [
            b.const(source.state[name].initial)
            if name in constant_state and name in source.state
            else value
            for name, value in zip(source.input_names, inputs, strict=True)
        ]
        results = self.call(source, arguments)
        self.graph.set_outputs(tensors_of(results), source.output_names)
        drop_state(self.graph, constant_state)
        if b.fold_count:
            progress.rewrote(ConstantFolding.name, "", b.fold_count)

    @functools.cached_property
    def repeating_draws(self) -> dict[Node, str]:
        from moco_py.lowering.seeds import repeating_draws

        return repeating_draws(self._source)

    def call(self, source: Graph, arguments: Sequence[Lowered]) -> list[Lowered]:
        """Builds a graph or region of the TF dialect on `arguments`."""
        b, outer_origin = self._b, self._b.origin
        self._allowance -= len(source.nodes) + 1
        if self._allowance < 0:
            raise UnsupportedError("its nested loops and calls take too long to settle")
        lowered: dict[Value, Lowered] = dict(zip(source.inputs, arguments, strict=True))
        for node in source.nodes:
            b.origin = node.origin
            results = self._lower(node, [lowered[operand] for operand in node.operands])
            if len(results) == 1 == len(node.outputs):
                lowered[node.output] = results[0]
            else:
                lowered.update(zip(node.outputs, results, strict=False))
        b.origin = outer_origin
        self.lowered |= lowered
        return [lowered[output] for output in source.outputs]

    def give_up(self, op: TFOp, culprits: Sequence[Value]) -> list[Value]:
        """Stand-ins for the op's outputs, which report why `culprits` were not converted."""
        return self._keep(op, self.leftovers(culprits))

    def leftovers(self, values: Sequence[Value] | None = None) -> list[Leftover]:
        """The reasons for the TF nodes that `values`, or else the outputs, need."""
        own: list[Leftover] = []
        if values is None:
            own += filter(None, map(unusable_input, self.graph.input_names, self.graph.inputs))
        if not self._faults:
            return own
        nodes = dependencies(self.graph.outputs if values is None else values)
        regions = [region for node in nodes if node.op.regions for region in node.regions]
        nodes += [node for region in regions for node in region.all_nodes()]
        found = [fault for node in nodes for fault in self._faults.get(node, ())]
        return own + list(dict.fromkeys(found))

    def _lower(self, node: Node, arguments: list[Lowered]) -> Sequence[Lowered]:
        if not node.op.is_foreign:
            return self._copy(node, tensors_of(arguments))
        op = TFOp(self, self._b, node, arguments)
        canonicalizer = canonicalizer_for(op.type)
        if canonicalizer is None:
            return self._keep(op, [missing_canonicalizer(op)])
        try:
            results = _checked_results(canonicalizer, self._b, op)
        except BlockedError as blocked:
            return self.give_up(op, blocked.values)
        except Error as error:
            is_invalid = isinstance(error, InvalidGraphError)
            fault = Leftover(op.type, op.name, error.message, error.hint, is_invalid)
            return self._keep(op, [fault])
        knob = canonicalizer.knob
        if not self._is_on(knob):
            fault = Leftover(
                op.type, op.name, f"{knob.name} is off", f"turn it on with --{knob.flag}"
            )
            return self._keep(op, [fault], results)
        self._progress.canonicalized(knob.name, node.name)
        return results

    def _copy(self, node: Node, operands: list[Value]) -> list[Value]:
        """Carries over a node that is canonical already."""
        if (data := node.output.data) is not None:
            return [self._b.const(data)]
        return self._b.copy(node, operands, **self._lowered_regions(node))

    def _lowered_regions(self, node: Node) -> dict[str, Graph]:
        """The regions of a canonical node, which may still hold TF nodes."""

        def lowered(region: Graph) -> Graph:
            types = [x.type for x in region.inputs]
            return self._b.trace(lambda *xs: tensors_of(self.call(region, xs)), types)[0]

        return {name: lowered(node.attrs[name]) for name in node.op.regions}

    def _keep(
        self, op: TFOp, faults: Sequence[Leftover], results: Sequence[Lowered] = ()
    ) -> list[Value]:
        """Carries the node over. Where its types are known, the nodes after it still convert."""
        b, node = self._b, op.node
        types = [TensorType(output.dtype, (), ranked=False) for output in node.outputs]
        for position, result in enumerate(results[: len(types)]):
            if isinstance(result, Value):
                types[position] = result.type
        inputs = [b.local(value) for value in tensors_of(op.arguments)]
        kept = Node(b.graph, node.op, inputs, node.attrs, types, node.origin)
        self._faults[kept] = faults
        return kept.outputs


def _checked_results(canonicalizer: Canonicalizer, b: Builder, op: TFOp) -> Sequence[Lowered]:
    built = (variant_for(op) or canonicalizer.build)(b, op)
    results = [built] if isinstance(built, (Value, Bundle)) else built
    op.refuse_unread_attributes(canonicalizer.ignores)
    for position, output in enumerate(op.node.outputs):
        if position >= len(results):
            if output.users:
                raise UnsupportedError(f"its output {position} is not supported")
        elif isinstance(result := results[position], Value) and result.dtype != output.dtype:
            wanted = dtypes.storage(output.dtype)
            if result.ranked and wanted not in (result.dtype, *dtypes.WILDCARDS):
                raise UnsupportedError(f"cannot give {dtypes.spoken(output.dtype)}")
    return results


def lower(sources: Sequence[Graph], knobs: Knobs, progress: Progress) -> list[Lowering]:
    """Converts a model's signatures together, since what one writes another may read."""
    lowerings = [Lowering(source, knobs, progress) for source in sources]
    if unchanged := unchanged_state([lowering.graph for lowering in lowerings]):
        lowerings = [Lowering(source, knobs, progress, unchanged) for source in sources]
    unused = unused_state([lowering.graph for lowering in lowerings])
    for lowering in lowerings:
        drop_state(lowering.graph, unused)
        check_state(lowering.graph)
    return lowerings


def trial_lowering(source: Graph) -> Lowering:
    """For its types and leftovers alone, so it spends no time on folding weights."""
    return lower([source], Knobs({ConstantFolding.name: False}), Progress())[0]
