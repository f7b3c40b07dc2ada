"""Measures how much of a model a set of its TF nodes is."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator

from canonical.ir import Graph, Node
from moco_py.importer.dialect import tf_name

_LAYER_OPS = re.compile(r"Conv(?!ert)|MatMul|Einsum|XlaDot|XlaCallModule|RNN|LSTM|GRU")
# These compute nothing: they pass values on, arrange them, or ask for their sizes.
_PLUMBING_OPS = re.compile(
    r"TFPu|_|Const$|Identity|Snapshot|StopGradient|Placeholder|EnsureShape|CheckNumerics|Print"
    r"|Shape|Size$|Rank$|Cast$|Reshape|Squeeze|ExpandDims|Transpose|Pack|Unpack|Range$|Fill$"
    r"|TensorArray|TensorList|ReadVariable|(Stateless)?(If|While|Case)$|.*PartitionedCall"
    r"|PreventGradient"
)


def is_plumbing(node: Node) -> bool:
    return _PLUMBING_OPS.match(tf_name(node)) is not None


def with_inner_nodes(node: Node) -> Iterator[Node]:
    """The node, and those of its branches, loop bodies and functions."""
    yield node
    for region in node.regions:
        yield from region.all_nodes()


class Layers:
    """A layer is a convolution, a matrix product or a recurrent op.

    A loop or a call holds the layers inside it. Weights count for the first node that reads them.
    """

    def __init__(self, source: Graph, refused: Collection[Node]) -> None:
        # The nodes that depend on no input and no refused node. They are part of their readers.
        self.constant = _constant_nodes(source, refused)
        self._layers: Counter[Node] = Counter()
        self._weights: Counter[Node] = Counter()
        unclaimed: dict[Node, int] = {}
        for node in source.nodes:
            inner = list(with_inner_nodes(node))
            weights = sum(map(_weights_in, inner))
            weights += sum(unclaimed.pop(x.node, 0) for x in node.inputs if x.node)
            if node in self.constant:
                unclaimed[node] = weights
            else:
                self._weights[node] = weights
                self._layers[node] = sum(bool(_LAYER_OPS.search(tf_name(n))) for n in inner)
        self.total = self._layers.total()
        self._total_weights = self._weights.total()

    def count(self, nodes: Collection[Node]) -> int:
        return sum(self._layers[node] for node in nodes)

    def share(self, nodes: Collection[Node]) -> float:
        """From 0 to 1: half goes by the layers, and half by the weights."""
        if not self.total:
            return 0
        of_layers = self.count(nodes) / self.total
        if not self._total_weights:
            return of_layers
        return (of_layers + sum(self._weights[node] for node in nodes) / self._total_weights) / 2

    def learns(self, node: Node) -> bool:
        """Whether it is a layer, or looks up an embedding."""
        return bool(self._layers[node] or ("Gather" in tf_name(node) and self._weights[node]))


def _constant_nodes(source: Graph, refused: Collection[Node]) -> set[Node]:
    """State counts as constant, since no cut changes where it comes from."""
    inputs = set(source.ends().inputs.values())
    constant: set[Node] = set()
    for node in source.nodes:
        reads_constants = all(
            x.node in constant if x.node else x not in inputs for x in node.inputs
        )
        if reads_constants and node not in refused:
            constant.add(node)
    return constant


def _weights_in(node: Node) -> int:
    value = node.attrs.get("value") if tf_name(node) == "Const" else None
    return int(value.size) if value is not None and value.dtype.kind == "f" else 0
