"""Finds the ops that write a table: while the model is loaded, and while it serves."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable

from canonical.errors import UnsupportedError
from moco_py.importer.functions import Library
from moco_py.importer.index import NodeIndex
from moco_py.importer.specs import NodeSpec, Tensor
from moco_py.importer.tables.handles import Nodes, inline_calls, table_id, tables_among
from moco_py.reader.table_ops import INITIALIZERS, MUTABLE_TABLES, STATIC_TABLES, TABLES, WRITES

# What tf.compat.v1.tables_initializer is called, which is all that a frozen graph has to go by.
TABLES_INITIALIZER = "init_all_tables"


class Writers:
    def __init__(self, index: NodeIndex, given: Container[Tensor] = ()) -> None:
        """`given` are the tensors that are fed or fixed."""
        self._index = index
        self._given = given
        self.library = Library(index.model.graph_def.library, keeps_writes=False)

    def needed_by(self, names: Iterable[str]) -> Nodes:
        """In the file's order, which is that in which TensorFlow's loader fills the tables."""
        found = self._index.needed_by(map(Tensor.parse, names), self._given)
        nodes = {name: found[name] for name in self._index.node_defs if name in found}
        inline_calls(nodes, self.library, TABLES | WRITES)
        return nodes

    def init_ops(self) -> list[str]:
        """What is run once the model is restored."""
        names = self._index.model.init_ops or [TABLES_INITIALIZER]
        return [name for name in names if Tensor.parse(name).node in self._index.node_defs]

    def static_initializers(self) -> list[str]:
        """The nodes that fill a static table, whether or not an init op waits for them."""
        node_defs = self._index.node_defs
        candidates = [n for n, node in node_defs.items() if self.library.holds(node, INITIALIZERS)]
        nodes = self.needed_by(candidates)
        fillers = {
            writer.name.partition(":")[0]
            for writer in nodes.values()
            if writer.op in INITIALIZERS
            and any(table.op in STATIC_TABLES for table in tables_among(writer.inputs[:1], nodes))
        }
        return [name for name in candidates if name in fillers]

    def while_serving(self, outputs: Iterable[str]) -> dict[Hashable, NodeSpec]:
        """By table, a node on the way to the outputs that may change it."""
        nodes = self.needed_by(outputs)
        writers: dict[Hashable, NodeSpec] = {}
        for spec in filter(self.may_write, nodes.values()):
            tables = tables_among(spec.inputs, nodes)
            if not tables:
                raise UnsupportedError(f"cannot tell which table {spec} writes")
            writers |= {table_id(table): spec for table in tables if table.op in MUTABLE_TABLES}
        return writers

    def may_write(self, spec: NodeSpec) -> bool:
        """Whether the node writes a table, itself or in a function that it calls."""
        return spec.op in WRITES or self.library.calls_one_of(spec, WRITES)

    def of_table(self, table: NodeSpec, nodes: Nodes) -> list[NodeSpec]:
        """Those of the nodes that write it."""
        return [
            spec
            for spec in filter(self.may_write, nodes.values())
            if table_id(table) in map(table_id, tables_among(spec.inputs, nodes))
        ]
