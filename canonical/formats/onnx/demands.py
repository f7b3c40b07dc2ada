"""The backward half of layout assignment: the layouts in which each value will be needed."""

from __future__ import annotations

from collections.abc import Sequence

from canonical import ops
from canonical.formats.onnx.backend import BACKEND, Reads
from canonical.formats.onnx.layouts import Layout, channels_first, natural
from canonical.ir import Graph, Node, Value
from canonical.ir.axes import pick
from canonical.targets import Target

# Further layouts for one value would only slow the search.
MAX_DEMANDS = 4


class Demands:
    """`firm` are the layouts that a value's own readers need; `eventual` adds those downstream."""

    def __init__(self, graph: Graph, output_layouts: Sequence[Layout], target: Target) -> None:
        self.firm: dict[Value, list[Layout]] = {}
        self.eventual: dict[Value, list[Layout]] = {}
        for output, layout in zip(graph.outputs, output_layouts, strict=True):
            self._need(output, layout)
        for node in reversed(graph.nodes):
            if node.op is ops.Const or not node.inputs:
                continue
            x, reads = node.inputs[0], BACKEND.reads[node.op]
            if reads is Reads.IMAGE:
                reads = Reads.ANY if target.has_every_axis else Reads.CHANNELS_FIRST
            if node.op is ops.Transpose:
                for table in (self.firm, self.eventual):
                    for layout in table.get(node.output, ()):
                        _add(table, x, pick(node["perm"], layout))
            elif reads is Reads.CHANNELS_FIRST:
                self._need(x, channels_first(x.rank))
            elif reads is Reads.NATURAL:
                for value in node.inputs:
                    self._need(value, natural(value.rank))
            elif reads is Reads.ANY:
                self._pass_back(node)

    def _pass_back(self, node: Node) -> None:
        """A node that works in any layout would like its inputs as its results are wanted."""
        for output in node.outputs:
            for layout in self.eventual.get(output, ()):
                for value in node.inputs:
                    if len(value.shape) == len(layout):
                        _add(self.eventual, value, layout)

    def _need(self, value: Value, layout: Layout) -> None:
        _add(self.firm, value, layout)
        _add(self.eventual, value, layout)


def _add(table: dict[Value, list[Layout]], value: Value, layout: Layout) -> None:
    if value.data is None and len(value.shape) > 1:  # Any layout is free for the others.
        layouts = table.setdefault(value, [])
        if layout not in layouts and len(layouts) < MAX_DEMANDS:
            layouts.append(layout)
