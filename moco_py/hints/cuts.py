"""The places at which a graph can be cut, so that no refused node lies in the part that is kept.

Each refused node goes before that part or after it. The user then runs three things in a row:
their own code, the file, and their own code again.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from canonical.ir import Graph, Node, Value
from canonical.ir.graph import dependencies
from moco_py.hints.boundaries import cut_point, gives_parts
from moco_py.hints.layers import Layers, is_plumbing, with_inner_nodes
from moco_py.hints.trials import Fault
from moco_py.importer.dialect import tf_name
from moco_py.importer.index import NodeIndex
from moco_py.input_shapes import stated_shape

# A file with less of the model than this is not worth having.
MIN_SHARE = 0.25
# Nodes to be fed that depend on no input of the model. If there are more, they hold its weights.
MAX_NEW_SOURCES = 16
# With more, as the columns of a CSV are, they are better fed where they have been joined.
MAX_SEPARATE_RESULTS = 16
MAX_SPLITS = 8
# Orders the nodes between two layers.
_SHARE_OF_ANY_NODE = 1e-9
_SIZE_OPS = ("Shape", "ShapeN", "Size", "Rank")
_SHAPING_OPS = ("Reshape", "EnsureShape")


class Cut(NamedTuple):
    # The model's own inputs that are still needed.
    old_inputs: list[str]
    new_inputs: dict[str, Value]
    outputs: list[str]
    # The nodes that are left to the user, in order, and those among them that were refused.
    before: list[Node]
    after: list[Node]
    refused: list[Node]
    share: float
    layers_kept: int
    layers_in_all: int
    # The nodes that are kept and compute something.
    work: int

    @property
    def merit(self) -> tuple[float, int, int]:
        return round(self.share, 6), self.work, -len(self.new_inputs)


def find_cuts(index: NodeIndex, source: Graph, faults: Collection[Fault]) -> list[Cut]:
    """Those worth having. The values of `source` have their shapes, where these are known."""
    holders = _refused_nodes(source, faults)
    return _Cutter(index, source, holders).cuts() if holders else []


def _refused_nodes(source: Graph, faults: Collection[Fault]) -> dict[Node, Node]:
    """Each refused node, with the outermost loop, branch or call that holds it, or else itself."""
    holders = {}
    for holder in source.nodes:
        for node in with_inner_nodes(holder):
            op = "Placeholder" if tf_name(node) == "TFPull" else tf_name(node)
            if Fault(node.name, op) in faults or (Fault(node.name) in faults and op != "TFPush"):
                holders[node] = holder
    return holders


class _Cutter:
    def __init__(self, index: NodeIndex, source: Graph, holders: dict[Node, Node]) -> None:
        self._index = index
        self._source = source
        self._nodes = source.nodes
        self._refused = list(holders)
        self._holders = set(holders.values())
        self._layers = Layers(source, self._holders)
        self._sizes = self._nodes_that_compute_sizes()
        inputs = source.ends().inputs.values()
        self._from_inputs = self._descendants(user for x in inputs for user in x.users)

    def cuts(self) -> list[Cut]:
        """The refused nodes are split where the most layers lie between two of them."""
        position = self._positions_among_layers()
        in_order = sorted(filter(self._holders.__contains__, self._nodes), key=position.__getitem__)
        marks = [min(position.values()), *(position[n] for n in in_order), max(position.values())]
        gaps = [end - start for start, end in itertools.pairwise(marks)]
        splits = sorted(range(len(gaps)), key=gaps.__getitem__, reverse=True)[:MAX_SPLITS]
        cuts = (self._cut(in_order[:split], in_order[split:]) for split in splits)
        return [cut for cut in cuts if cut is not None]

    def _cut(self, first: list[Node], last: list[Node]) -> Cut | None:
        behind = self._descendants(last)
        ahead = self._advanced(first, behind)
        outputs = self._outputs_before(behind, ahead, last)
        kept, new_inputs = _between(outputs.values(), ahead)

        # The user needs these to compute the new inputs, even if the file computes them too.
        before = set(dependencies(new_inputs))
        gained = kept - before - self._layers.constant
        work = sum(not all(map(is_plumbing, with_inner_nodes(node))) for node in gained)
        new_sources = {x.node for x in new_inputs} - self._from_inputs
        if not work or len(new_sources) > MAX_NEW_SOURCES or not self._has_enough_layers(gained):
            return None
        inputs = self._source.ends().inputs
        return Cut(
            old_inputs=[name for name, x in inputs.items() if not kept.isdisjoint(x.users)],
            new_inputs={str(cut_point(self._index, x)): x for x in new_inputs},
            outputs=list(outputs),
            before=[node for node in self._nodes if node in before],
            after=[node for node in self._nodes if node not in before and node not in kept],
            refused=self._refused,
            share=self._layers.share(gained),
            layers_kept=self._layers.count(gained),
            layers_in_all=self._layers.total,
            work=work,
        )

    def _has_enough_layers(self, nodes: set[Node]) -> bool:
        """Where what is refused is the heart of the model, as a recurrent loop is, no cut helps."""
        layers = self._layers
        outweighs_refused = layers.count(nodes) > layers.count(self._holders)
        return not layers.total or (outweighs_refused and layers.share(nodes) >= MIN_SHARE)

    # Where the file starts

    def _advanced(self, first: list[Node], behind: set[Node]) -> set[Node]:
        """The nodes, and those after them as far as tensors that a user can sensibly feed."""
        pending = [*first, *self._not_to_repeat(first)]
        ahead = set(pending)
        while pending:
            node = pending.pop()
            is_in_pieces = gives_parts(node) or len(node.outputs) > MAX_SEPARATE_RESULTS
            passed = self._until_dense(node) if is_in_pieces else []
            for result in node.outputs:
                if result.users and not self._can_feed(result):
                    passed += (user for user in result.users if user.outputs)
            passed = [one for one in passed if one not in ahead and one not in behind]
            ahead.update(passed)
            pending += passed
        return ahead

    def _not_to_repeat(self, first: list[Node]) -> set[Node]:
        """Of the nodes that the user must compute anyway, those whose results are better fed.

        The file should not run the same layers again, nor make half of a sparse tensor.
        """
        earlier = dependencies([operand for node in first for operand in node.inputs])
        after_layers = self._descendants(node for node in earlier if self._layers.learns(node))
        return {node for node in earlier if node in after_layers or gives_parts(node)}

    def _can_feed(self, value: Value) -> bool:
        """Where the graph says the shape of a tensor only in its next node, that one is better."""
        tensor = cut_point(self._index, value)
        if tensor is None:
            return False
        reader = value.only_user
        if reader is None or tf_name(reader) not in _SHAPING_OPS or reader.inputs[0] is not value:
            return True
        return value.ranked or stated_shape(self._index, tensor) is not None

    def _until_dense(self, start: Node) -> list[Node]:
        """The nodes that make one tensor of the parts that `start` gives, unless one is a layer."""
        unread = {y: set(y.users) for y in start.outputs if y.users}
        passed: list[Node] = []
        for node in self._nodes:
            if len(unread) <= 1:
                return passed
            operands = [x for x in dict.fromkeys(node.inputs) if x in unread]
            if not operands:
                continue
            if self._layers.learns(node):
                return []
            passed.append(node)
            unread |= {y: set(y.users) for y in node.outputs if y.users}
            for x in operands:
                unread[x].remove(node)
                if not unread[x]:
                    del unread[x]
        return []

    # Where it ends

    def _outputs_before(
        self, behind: set[Node], ahead: set[Node], last: list[Node]
    ) -> dict[str, Value]:
        """The model's outputs that are left, and what the user needs to compute the others."""
        outputs = {
            name: value
            for name, value in self._source.ends().outputs.items()
            if value.node not in behind and not _is_given(value, ahead)
        }
        arguments = {x for node in last if not node.regions for x in node.inputs}
        pending = [x for node in reversed(self._nodes) if node in behind for x in node.inputs[::-1]]
        seen: set[Value] = set()
        while pending:
            value = pending.pop()
            node = value.node
            if value in seen or node is None or node in behind or node in self._layers.constant:
                continue
            seen.add(value)
            # The user can tell sizes, but should not have to work out a refused op's arguments.
            if _is_given(value, ahead) or (node in self._sizes and value not in arguments):
                continue
            if tensor := cut_point(self._index, value):
                outputs.setdefault(str(tensor), value)
            else:
                pending += node.inputs[::-1]
        return outputs

    def _descendants(self, nodes: Iterable[Node]) -> set[Node]:
        found = set(nodes)
        for node in self._nodes:
            if any(x.node in found for x in node.inputs):
                found.add(node)
        return found

    def _nodes_that_compute_sizes(self) -> set[Node]:
        """Those whose results follow from shapes and constants alone."""
        found: set[Node] = set()
        for node in self._nodes:
            sources = [x.node for x in node.inputs if x.node not in self._layers.constant]
            if tf_name(node) in _SIZE_OPS or (sources and found.issuperset(sources)):
                found.add(node)
        return found

    def _positions_among_layers(self) -> dict[Node, float]:
        """For each node, the share of the model on the longest way to it, less that from it."""
        own = {node: self._layers.share([node]) + _SHARE_OF_ANY_NODE for node in self._nodes}
        to: dict[Node, float] = {}
        for node in self._nodes:
            to[node] = own[node] + max((to[x.node] for x in node.inputs if x.node), default=0)
        onward: dict[Node, float] = {}
        for node in reversed(self._nodes):
            readers = (user for result in node.outputs for user in result.users)
            onward[node] = own[node] + max((onward.get(user, 0) for user in readers), default=0)
        return {node: to[node] - onward[node] for node in self._nodes}


def _between(outputs: Iterable[Value], ahead: set[Node]) -> tuple[set[Node], list[Value]]:
    """The nodes that `outputs` need, as far back as the results of `ahead`; and those results."""
    kept: set[Node] = set()
    fed: dict[Value, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        value = pending.pop()
        if value.node in ahead:
            fed[value] = None
        elif value.node is not None and value.node not in kept:
            kept.add(value.node)
            pending += value.node.inputs[::-1]
    return kept, list(fed)


def _is_given(value: Value, ahead: set[Node]) -> bool:
    """Whether the value is only another name for one that the user feeds."""
    while value.node and value.node not in ahead:
        if tf_name(value.node) not in ("Identity", "IdentityN", "TFPull", "TFPush"):
            return False
        value = value.node.inputs[value.node.outputs.index(value)]
    return True
